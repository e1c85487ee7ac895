-- Vectorized filters select exactly the rows that a heap table does.
CREATE SCHEMA scan_filters;
SET search_path = scan_filters;
SET timezone = 'America/New_York';
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE DOMAIN small_count AS int;
CREATE FUNCTION pick(n int, salt int, choices anyarray) RETURNS anyelement LANGUAGE sql
AS $$ SELECT choices[1 + abs(hashint4extended(n, salt) % cardinality(choices))] $$;

-- Few distinct values, all at the edges, in the first rows; many distinct values in the rest.
CREATE TABLE oracle USING heap AS
SELECT n AS id,
       pick(n, 1, '{-32768,-1,0,1,7,32767,NULL}'::int2[]) AS i2,
       pick(n, 2, '{-2147483648,-1,0,1,7,2147483647,NULL}'::int4[]) AS i4,
       pick(n, 3, '{-9223372036854775808,-1,0,7,2147483648,9223372036854775807,NULL}'::int8[]) AS i8,
       pick(n, 4, '{-Infinity,-1.5,-0,0,1e-45,0.1,7,Infinity,NaN,NULL}'::float4[]) AS f4,
       pick(n, 5, '{-Infinity,-1.5,-0,0,5e-324,0.1,7,Infinity,NaN,NULL}'::float8[]) AS f8,
       pick(n, 6, '{-9999999999.99,-0.06,-0.05,0,0.05,0.06,7,NULL}'::numeric[])::numeric(12, 2) AS d64,
       pick(n, 7, ARRAY[-1e33 + 1, -0.05, 0, 0.05, 7, 1e33 - 0.00001, NULL])::numeric(38, 5) AS d128,
       pick(n, 8, '{-Infinity,-0.05,0,0.050,7,1e40,Infinity,NaN,NULL}'::numeric[]) AS num,
       pick(n, 9, '{-infinity,1999-12-31,2000-01-01,2024-03-10,300000-01-01,infinity,NULL}'::date[]) AS day,
       pick(n, 10, '{-infinity,1999-12-31 12:00,2000-01-01,2024-03-10 02:30,infinity,NULL}'::timestamp[]) AS ts,
       pick(n, 11, '{-infinity,1999-12-31 12:00,2000-01-01,2024-03-10 03:30,infinity,NULL}'::timestamptz[]) AS tz,
       pick(n, 12, '{00:00,12:00,24:00,NULL}'::time[]) AS tm,
       pick(n, 13, '{1 day,24 hours,1 month,NULL}'::interval[]) AS span,
       pick(n, 14, '{t,f,NULL}'::bool[]) AS flag,
       md5(pick(n, 15, '{a,b,c,NULL}'::text[]))::uuid AS uid,
       pick(n, 16, ARRAY['', 'a', 'A', 'ab', 'aba', 'abab', 'a%b', 'a_b', 'a\b', 'é', 'aéb',
                         repeat('ab', 200) || 'c', NULL]) AS txt,
       pick(n, 17, '{a,"a ",b,NULL}'::text[])::varchar(5) AS vc,
       pick(n, 18, '{a,"a ",b,NULL}'::text[])::char(3) AS ch,
       pick(n, 19, ARRAY['', '\x00', '\x0001', NULL]::bytea[]) AS bin,
       pick(n, 20, '{0,7,NULL}'::int[])::small_count AS dom
FROM generate_series(1, 700) n;
INSERT INTO oracle
SELECT n, n - 2000, nullif(n - 2000, 5), n - 2000, (n - 2000) / 4.0, (n - 2000) / 10.0,
       (n - 2000) / 100.0, (n - 2000) / 100.0 + 1e20 * (n % 2), round((n - 2000) / 100.0, 3),
       date '2000-01-01' + (n - 2000), timestamp '2000-01-01' + (n - 2000) * interval '1 hour',
       timestamptz '2000-01-01' + (n - 2000) * interval '1 hour', time '00:00' + n * interval '30 s',
       n * interval '1 minute', n % 3 = 0, md5(n::text)::uuid, left(md5(n::text), n % 33), n, n % 1000,
       int4send(n), n
FROM generate_series(701, 3000) n;

-- Blocks with dictionaries, without, and inline; then rows hidden from each.
CREATE TABLE subject (LIKE oracle) USING fuse;
INSERT INTO subject SELECT * FROM oracle WHERE id BETWEEN 61 AND 700;
INSERT INTO subject SELECT * FROM oracle WHERE id > 700;
INSERT INTO subject SELECT * FROM oracle WHERE id <= 60;
DELETE FROM subject WHERE id % 41 = 0;
DELETE FROM oracle WHERE id % 41 = 0;

CREATE FUNCTION is_vectorized(qual text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) SELECT id FROM subject WHERE ' || qual INTO plan;
    RETURN coalesce(plan #> '{0,Plan,Vectorized Filter}' = plan #> '{0,Plan,Filter}', false);
END $$;

-- Compares the rows where a qual is true, and those where it is false.
CREATE FUNCTION agrees(qual text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    query constant text := 'ARRAY(SELECT id FROM %I WHERE %s (%s) ORDER BY id)';
    polarity text;
    same bool;
BEGIN
    FOREACH polarity IN ARRAY ARRAY['', 'NOT'] LOOP
        EXECUTE 'SELECT ' || format(query, 'subject', polarity, qual) || ' = '
                          || format(query, 'oracle', polarity, qual) INTO same;
        IF NOT same THEN RETURN false; END IF;
    END LOOP;
    RETURN true;
END $$;

-- Every operator, for every pair of a column and a constant.
CREATE TABLE operands (columns text[], types text[], constants text[]) USING heap;
INSERT INTO operands VALUES
    ('{i2,i4,i8,dom}', '{int2}', '{-32768,7}'),
    ('{i2,i4,i8}', '{int4}', '{0,2147483647}'),
    ('{i2,i4,i8}', '{int8}', '{-9223372036854775808,2147483648,9223372036854775807}'),
    ('{f4,f8}', '{float4,float8}', '{-Infinity,-0,0.1,Infinity,NaN}'),
    ('{d64,d128,num}', '{numeric}', '{-Infinity,-1e50,-0.055,-0.05,0,1e-60,0.0500000,7,1e33,NaN}'),
    ('{day,ts,tz}', '{date}', '{-infinity,2000-01-01,300000-01-01}'),
    ('{day,ts,tz}', '{timestamp,timestamptz}', '{1999-12-31 12:00,2000-01-01,2024-03-10 02:30,infinity}'),
    ('{tm}', '{time}', '{12:00,24:00}'),
    ('{span}', '{interval}', '{1 day}'),
    ('{uid}', '{uuid}', ARRAY[md5('a'), md5('900')]),
    ('{txt,vc}', '{text}', '{"",a,é}'),
    ('{ch}', '{bpchar}', '{"a "}'),
    ('{bin}', '{bytea}', ARRAY['', '\x00']);
SELECT col, count(*) AS quals, count(*) FILTER (WHERE is_vectorized(qual)) AS vectorized,
       array_agg(qual) FILTER (WHERE NOT agrees(qual)) AS wrong
FROM operands, unnest(columns) col, unnest(types) type, unnest(constants) constant,
     unnest('{<,=,>}'::text[]) op, format('%s %s %L::%s', col, op, constant, type) qual
GROUP BY col ORDER BY col COLLATE "C";

-- Lists, short and long, with NULLs and without elements.
SELECT col, count(*) AS quals, count(*) FILTER (WHERE is_vectorized(qual)) AS vectorized,
       array_agg(qual) FILTER (WHERE NOT agrees(qual)) AS wrong
FROM operands, unnest(columns) col, unnest(types) type,
     LATERAL (VALUES (constants), (constants || NULL::text), ('{}')) lists (list),
     format('%s = ANY (%L::%s[])', col, list, type) qual
GROUP BY col ORDER BY col COLLATE "C";
SELECT col, is_vectorized(qual), agrees(qual)
FROM unnest('{i2,i4,i8,f8,d64,d128,num}'::text[]) col,
     format('%s IN (7, -1, 0, 3, 3, 100, -200, 5, 9, 12, -7, 999)', col) qual;

-- Patterns.
SELECT op, count(*) AS quals, count(*) FILTER (WHERE is_vectorized(qual)) AS vectorized,
       array_agg(qual) FILTER (WHERE NOT agrees(qual)) AS wrong
FROM unnest(ARRAY['', '%', '%%', 'a', 'a%', '%b', '%ab%', 'a%a', 'ab%ab', 'ab%ba', '%a%b%a%', '%bc%',
                  '%é%', '_', 'a_b', '%a_', 'a\%b', 'a\_b', '%\\%', '\a%', '%0%%f%']) pattern,
     unnest('{LIKE,ILIKE}'::text[]) op, format('txt %s %L', op, pattern) qual
GROUP BY op ORDER BY op;

-- Three-valued logic, and what is left to ExecQual.
CREATE TABLE quals (qual text) USING heap;
INSERT INTO quals VALUES
    ('flag'), ('flag < true'), ('flag IN (true, NULL)'), ('flag IS TRUE'), ('flag IS NOT FALSE'),
    ('i4 IS NULL'), ('txt IS NOT NULL'), ('7 > i4'), ('i4 BETWEEN -1 AND 7'),
    ('i4 > 0 OR txt = ''a'''), ('i4 > 0 AND (flag OR f8 < 0)'),
    ('(i4 > 0 OR flag) IS NOT TRUE'), ('(i4 > 0 AND flag) IS FALSE'),
    ('(i2 = 7 AND d64 > 0) OR (i2 = 0 AND d64 < 0) OR txt IS NULL'),
    ('i4 NOT IN (0, NULL) OR flag'), ('vc IN (''a'', ''b'')'), ('tz < now()'),
    ('txt < ''b'' COLLATE "C"'), ('i4 = ANY (NULL::int[]) OR flag'),
    ('flag IS UNKNOWN'), ('i4 < i8'), ('i4 % 2 = 0 AND flag'), ('i4 % 2 = 0 OR flag'),
    ('i4 < ANY (''{0,7}'')'), ('i4 = ALL (''{7,7}'')'), ('i4 <> ANY (''{0,7}'')'),
    ('txt LIKE ANY (''{a%,%b}'')'), ('''ab'' LIKE vc');
SELECT qual, is_vectorized(qual), agrees(qual) FROM quals;

SET fuse.enable_vectorization = off;
SELECT bool_or(is_vectorized(qual)) AS any_vectorized, bool_and(agrees(qual)) AS all_agree FROM quals;
RESET fuse.enable_vectorization;

-- A pattern that ends in an escape fails only if a row matches that far.
SELECT count(*) FROM subject WHERE txt LIKE 'zz\';
SELECT count(*) FROM subject WHERE txt LIKE 'a\';

-- Equal bytes are not the test under a nondeterministic collation.
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
SELECT qual, is_vectorized(qual), agrees(qual)
FROM unnest(ARRAY['txt = ''A'' COLLATE caseless', 'txt COLLATE caseless IN (''AB'', ''É'')']) qual;

-- Columns that the blocks lack.
ALTER TABLE subject ADD price numeric DEFAULT 1.50, ADD label text DEFAULT 'new', ADD nothing int;
ALTER TABLE oracle ADD price numeric DEFAULT 1.50, ADD label text DEFAULT 'new', ADD nothing int;
SELECT qual, is_vectorized(qual), agrees(qual)
FROM unnest(ARRAY['price = 1.5', 'price > 2', 'label LIKE ''n%''', 'nothing = 1', 'nothing IS NULL']) qual;

SET client_min_messages = warning;
DROP SCHEMA scan_filters CASCADE;
