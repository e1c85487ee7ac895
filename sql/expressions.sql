-- Expressions on vectors give the values and the errors that they give on a heap table.
CREATE SCHEMA expressions;
SET search_path = expressions;
SET timezone = 'America/Sao_Paulo';
SET max_parallel_workers_per_gather = 0;
SET jit = off;

CREATE FUNCTION pick(n int, salt int, choices anyarray) RETURNS anyelement LANGUAGE sql
AS $$ SELECT choices[1 + abs(hashint4extended(n, salt) % cardinality(choices))] $$;

-- Part 1 has the edges of each type, part 2 few ordinary values, and part 3 many.
CREATE TABLE oracle USING heap AS
SELECT n AS id, 1 AS part,
       pick(n, 1, '{-32768,-1,0,7,32767,NULL}'::int2[]) AS i2,
       pick(n, 2, '{-2147483648,-1,0,7,2147483647,NULL}'::int4[]) AS i4,
       pick(n, 3, '{-9223372036854775808,-1,0,7,9223372036854775807,NULL}'::int8[]) AS i8,
       pick(n, 4, '{-Infinity,-0,1e-45,0.1,3e38,NaN,NULL}'::float4[]) AS f4,
       pick(n, 5, '{-1.5,-0,0,5e-324,1e308,Infinity,NaN,NULL}'::float8[]) AS f8,
       pick(n, 6, '{-9999999999999999.99,-0.05,0,0.5,7,NULL}'::numeric[])::numeric(18, 2) AS d64,
       pick(n, 7, ARRAY[-1e33 + 1, -0.05, 0, 7, 1e33 - 0.00001, NULL])::numeric(38, 5) AS d128,
       pick(n, 8, '{-Infinity,0,0.050,7,1e40,NaN,NULL}'::numeric[]) AS num,
       pick(n, 9, '{-infinity,0044-03-15 BC,0001-01-01,1899-12-31,9999-12-31,infinity,NULL}'::date[]) AS day,
       pick(n, 10, '{-infinity,0001-01-01,1999-12-31 23:59:59.9,294276-12-31,NULL}'::timestamp[]) AS ts,
       pick(n, 11, '{1899-12-31 12:00,1910-05-05 01:02:03,2200-01-01,infinity,NULL}'::timestamptz[]) AS tz,
       pick(n, 12, '{t,f,NULL}'::bool[]) AS flag,
       pick(n, 13, ARRAY['', 'a', 'A', 'aéb', repeat('é', 21), NULL]) AS txt,
       pick(n, 14, '{a,"a ",7,NULL}'::text[])::varchar(9) AS vc
FROM generate_series(1, 300) n;
INSERT INTO oracle
SELECT n, part, nullif(k % 90, 5), nullif(k, 3), k * 1000003::int8, k / 7.0, nullif(k, 2) / 10.0,
       nullif(k, 4) / 8.0, k / 100.0 + 1e20 * (k % 2), round(k / 100.0, 3),
       date '2017-10-15' + nullif(k, 6), timestamp '2000-01-01' + k * interval '31 h 7.654321 s',
       timestamptz '2017-10-15' + k * interval '7 h 1.001 s', nullif(n % 3, 2) = 0,
       nullif(left(md5(k::text), k % 33), ''), k
FROM generate_series(301, 3000) n,
     LATERAL (SELECT CASE WHEN n <= 600 THEN 2 ELSE 3 END) p (part),
     LATERAL (SELECT CASE WHEN n <= 600 THEN n % 11 - 3 ELSE n - 1800 END) v (k);

CREATE TABLE subject (LIKE oracle) USING fuse;
INSERT INTO subject SELECT * FROM oracle WHERE part = 1;
INSERT INTO subject SELECT * FROM oracle WHERE part = 2;
INSERT INTO subject SELECT * FROM oracle WHERE part = 3 AND id <= 2980;
INSERT INTO subject SELECT * FROM oracle WHERE id > 2980;
DELETE FROM subject WHERE id % 41 = 0;
DELETE FROM oracle WHERE id % 41 = 0;

-- A query's one value, or its error.
CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
    EXECUTE query INTO result;
    RETURN result;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    RETURN 'error ' || SQLSTATE;
END $$;

-- A digest of each row's value as text.
CREATE FUNCTION digest(expr text, tab text, qual text) RETURNS text LANGUAGE sql
RETURN outcome(format('SELECT sum(hashtext(concat_ws('' '', id, %s))) FROM %s WHERE %s', expr, tab, qual));

-- Compares expressions on each part, on a few rows, and on harmless rows among those that would fail.
CREATE FUNCTION compare(VARIADIC exprs text[], OUT compared bigint, OUT errors bigint, OUT wrong text)
LANGUAGE sql AS $$
    SELECT count(*), count(*) FILTER (WHERE expected LIKE 'error%'),
           string_agg(format('%s WHERE %s: %s, not %s', expr, qual, got, expected), E'\n')
               FILTER (WHERE got IS DISTINCT FROM expected)
    FROM unnest(exprs) expr,
         unnest(ARRAY['part = 1', 'part = 2', 'part = 3 AND i4 IS DISTINCT FROM 0',
                      'part = 3 AND id % 19 = 0', 'i2 <> 0 AND i4 BETWEEN 1 AND 7']) qual,
         digest(expr, 'oracle', qual) expected, digest(expr, 'subject', qual) got
$$;

EXPLAIN (COSTS OFF) SELECT sum(hashtext(concat_ws(' ', id, i2 + i4))) FROM subject WHERE id % 7 = 0;

-- Arithmetic and comparisons.
SELECT * FROM compare(VARIADIC ARRAY(
    SELECT concat_ws(' ', a, op, b)
    FROM unnest('{+,-,*,/,<,=,>=}'::text[]) op,
         (VALUES ('i2', 'i2'), ('i4', 'i2'), ('i8', 'i4'), ('7', 'i8'), ('f4', 'f4'), ('f4', 'f8'),
                 ('f8', '0.1'), ('d64', 'd64'), ('1', 'd64'), ('d64', 'd128'), ('d128', 'd128'),
                 ('num', 'd64'), ('d64', 'i8')) pair (a, b)));
SELECT * FROM compare('i4 % i2', 'i8 % -1', 'i8 / -1', 'd64 % 0.3', 'd128 % d64', '-i2', '-i8', '-f4',
    '-d64', '-d128', 'abs(i4)', 'abs(f8)', 'abs(d64)', 'd64 * d64 * d64', 'd64 * 1e-17 + 1',
    'd64 * (1 - d64) * (1 + d64)', 'd64 + NULL', 'd64 + ''NaN''', 'i4 + (SELECT 2)', 'txt = vc', 'txt < vc');

-- Casts.
SELECT * FROM compare(VARIADIC ARRAY(
    SELECT a || '::' || b
    FROM unnest('{i4,i8,f4,f8,d64,d128}'::text[]) a,
         unnest('{int2,int8,float4,float8,numeric,"numeric(5,1)"}'::text[]) b));
SELECT * FROM compare('round(d64, 1)', 'round(d128, 7)', 'round(d64, -1)', 'd64::numeric(9,-2)',
    'flag::int', 'i4::oid', 'vc::int', 'day::timestamp', 'day::timestamptz', 'ts::date', 'tz::date',
    'tz::timestamp', 'round(d64, -2147483647)');

-- Logic, and arms that only their own rows reach.
SELECT * FROM compare('flag AND i4 > 0', 'flag OR i4 > 0 OR txt = ''a''', 'NOT flag', 'flag IS NOT TRUE',
    'flag IS UNKNOWN', '(i4 / 2) IS NULL', 'i4 / 2 IN (0, 3, NULL)', 'i4 / 2 NOT IN (0, 3)',
    'i4 IN (i2, i8)', 'i4 IS DISTINCT FROM i2', 'd64 IS NOT DISTINCT FROM 7', 'i4 = 0 OR 7 / i4 > 0',
    'CASE WHEN i4 <> 0 AND 7 / i4 > 0 THEN 1 END', 'CASE WHEN flag AND 7 / i4 > 0 THEN 1 END',
    'CASE WHEN i4 = 0 THEN 0 ELSE 7 / i4 END', 'CASE WHEN id < 0 THEN 1 / (SELECT 0) ELSE 2 END',
    'CASE WHEN flag THEN d64 ELSE 0 END', 'CASE WHEN flag THEN d64 ELSE 0 END * d64 + 0.1',
    '-CASE WHEN flag THEN d64 WHEN i4 > 0 THEN d128 END', 'CASE WHEN flag THEN d64 ELSE num END',
    'CASE WHEN flag THEN d128 ELSE 1e-9 END', 'CASE WHEN flag THEN 1.50 ELSE 2 END > 1.5',
    'CASE i2 WHEN 0 THEN ''zero'' WHEN 7 THEN ''seven'' END', 'CASE vc WHEN ''a'' THEN txt ELSE vc END',
    'upper(CASE WHEN flag THEN ''x'' WHEN i4 > 0 THEN NULL ELSE ''y'' END)', 'coalesce(txt, vc, ''-'')',
    'coalesce(d64, i4, 0.5)', 'coalesce(i4, 1 / (id - id))', 'nullif(d64, 7)', 'nullif(txt, vc)',
    'greatest(i2, i4, 3)', 'least(f4, f8)', 'greatest(d64, 7, d128)', 'least(txt, vc)');

-- Strings, and functions without a kernel.
SELECT * FROM compare('length(txt)', 'length(txt || vc)', 'octet_length(vc)', 'txt LIKE ''%a%''',
    'lower(txt) LIKE ''a_b''', 'txt NOT LIKE ''a\''', 'lower(txt) = ''a''', 'concat(txt, ''!'')',
    'substring(txt FROM ''a.'')', 'ARRAY[i2, i4]', 'ROW(txt, d64)', 'md5(txt)::uuid', 'sqrt(f8)',
    'ts - tz', 'to_jsonb(vc) ->> 0');

SELECT * FROM compare('substr(txt, i2)', 'substr(txt, i4, 3)', 'substr(txt, 2, i2)', 'substr(txt, -1, 14)',
    'left(txt, i2)', 'right(txt, i2)', 'left(txt, 17)', 'right(txt, -9)', 'upper(txt)', 'lower(upper(txt) || id)',
    'btrim(vc)', 'ltrim(txt, ''0123a'')', 'rtrim(txt, ''éb'')', 'btrim(txt, vc)', 'replace(txt, ''a'', ''éé'')',
    'replace(txt, vc, '''')', 'split_part(txt, ''a'', i2)', 'split_part(txt, vc, -1)', 'strpos(txt, vc)',
    'position(''b'' IN txt)', 'starts_with(txt, left(vc, 1))', 'txt::varchar(2)', 'txt::char(5) || ''.''',
    'concat(txt::char(4), ''-'', i8, vc)', 'i2::text', 'length(vc::char(4))', 'vc::char(4) = txt::char(2)',
    'vc::char(4) <= txt::char(2)', 'vc::char(3) IN (''a'', ''7 '')', 'vc::char(3) LIKE ''% ''',
    'txt ILIKE ''%A%B%''', '(txt || id) NOT ILIKE ''a%''', 'md5(left(txt, 2))');

-- Regular expressions, whose outlines must let every match through.
SELECT * FROM compare(VARIADIC ARRAY(
    SELECT format(call, regex)
    FROM unnest(ARRAY['ab', '^a.*b$', 'a1?b|^c', 'é+$', 'a[]0-9]*b', 'a(b|c){0,2}\d', 'a{0}1', '[[:alpha:]]1\.?',
                      '(?i)A', 'a(?#b)*1', '(.)\1a', '\x61', '1|', 'a%|_', 'zz[9-0]', '***=a']) regex,
         unnest(ARRAY['txt ~ %L', 'regexp_replace(txt || id, %L, ''-'', ''g'')', 'regexp_match(txt, %L)']) call));

-- Dates and times, in a zone whose summer time skips midnight.
SELECT * FROM compare(VARIADIC ARRAY(
    SELECT format('date_trunc(%L, %s)', unit, arg)
    FROM unnest('{milliseconds,second,minute,hour,Day,week,month,quarter,year,decade}'::text[]) unit,
         unnest('{ts,tz}'::text[]) arg));
SELECT * FROM compare(VARIADIC ARRAY(
    SELECT format(call, unit)
    FROM unnest('{microseconds,ms,second,minute,hour,day,dow,isodow,doy,week,month,quarter,year,epoch}'::text[]) unit,
         unnest(ARRAY['extract(%L FROM ts)', 'extract(%L FROM day)', 'date_part(%L, tz)']) call));
SELECT * FROM compare('day + i2', 'day - i4', 'day - date ''2000-01-01''', 'day + interval ''1 day 1 s''',
    'ts - interval ''36 hours''', 'ts + interval ''1 month''', 'tz + interval ''1 day''',
    'tz - interval ''90 minutes''', 'ts < day', 'ts::date = day', 'date_trunc(txt, ts)');
SELECT * FROM compare('date_bin(''5 min'', ts, ''2001-01-01 00:00:00.5'')', 'date_bin(''3 days'', tz, ts)',
    'date_bin(''0 s'', ts, ts)', 'to_timestamp(f8)', 'to_timestamp(floor(extract(epoch FROM tz) / 300) * 300)',
    'extract(epoch FROM tz - ts)', 'to_char(date_trunc(''month'', ts), ''YYYY Mon'')', 'floor(f8)', 'ceil(f8)',
    'round(f8)', 'trunc(f8)');

-- A qual that can fail keeps its place, and no row past a LIMIT reaches it.
EXPLAIN (COSTS OFF) SELECT id FROM subject WHERE i2 < i4 AND 1 / (id - 9) < 1 AND i8 IN (1, 2, 3, 4, 5, 6, 7);
SELECT id FROM subject WHERE 1 / (id - 9) < 1 LIMIT 1;
SELECT id FROM subject WHERE 1 / (id - 9) < 1 AND id NOT IN (2, 3, 4, 5, 6, 7, 8, 9);
SELECT count(*) FROM subject WHERE id <> 9 AND 1 / (id - 9) < 1;

-- Parameters change at a rescan.
SELECT k, (SELECT sum(length(repeat(txt, k)) + k) FROM subject WHERE i2 + k > 7) =
          (SELECT sum(length(repeat(txt, k)) + k) FROM oracle WHERE i2 + k > 7) AS same
FROM generate_series(1, 3) k;

SET client_min_messages = warning;
DROP SCHEMA expressions CASCADE;
