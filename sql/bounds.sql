-- Pruning never loses a row: every comparison of edge values, across each family's types, as on heap.
CREATE SCHEMA bounds;
SET search_path = bounds, public;
SET synchronous_commit = off;
SET timezone = 'America/New_York';
CREATE TABLE samples (family text, type text, literals text[]) USING heap;
INSERT INTO samples VALUES
    ('bool', 'bool', '{f,t}'),
    ('integer', 'int2', '{-32768,0,32767}'),
    ('integer', 'int4', '{-2147483648,-32769,0,65536}'),
    ('integer', 'int8', '{-9223372036854775808,0,4294967296,9223372036854775807}'),
    ('float', 'float4', '{-Infinity,-0,0.1,NaN,Infinity}'),
    ('float', 'float8', '{-1e300,0,0.1,NaN,Infinity}'),
    ('numeric', 'numeric(10,2)', '{-1.01,-1,1,1.01,NaN}'),
    ('numeric', 'numeric', '{-Infinity,-1e40,-1.005,1e-50,1.000,1.005,1e30,Infinity}'),
    ('moment', 'date', '{-infinity,4714-11-24 BC,1999-12-31,2024-03-10,5874897-12-31,infinity}'),
    ('moment', 'timestamp', '{-infinity,4714-11-24 BC,1999-12-31 12:00,2024-03-10,2024-03-10 02:30,2024-03-10 03:00,294276-12-31 23:59,infinity}'),
    ('moment', 'timestamptz', '{-infinity,4714-11-24 00:00+00 BC,2024-03-10,2024-03-10 03:15,294276-12-31 23:59+00,infinity}'),
    ('time', 'time', '{00:00,12:00,24:00}'),
    ('text', 'text COLLATE "C"', ARRAY['', 'a', 'a ', 'B', repeat('z', 70) || '1', repeat('z', 70) || '2', repeat(U&'\+10FFFF', 30)]),
    ('text', 'varchar', ARRAY['a', 'B', U&'\00E9']),
    ('text', 'name', '{a,B}'),
    ('padded', 'char(4)', ARRAY['', 'a', E'a\t', 'a b', 'a!']),
    ('padded', 'bpchar COLLATE "C"', ARRAY['a', 'a      ', E'a\t']),
    ('bytea', 'bytea', ARRAY['', '\x00', '\x80', '\x' || repeat('ff', 70), '\x' || repeat('ff', 71)]),
    ('uuid', 'uuid', '{00000000-0000-0000-0000-000000000001,80000000-0000-0000-0000-000000000000}'),
    ('interval', 'interval', '{-1 day,1 mon,30 days}');

CREATE TABLE results (family text, type text, condition text, heap bigint, fuse bigint) USING heap;

-- Each value has a block alone, and one with the next value and NULLs.
DO $$
DECLARE
    s record;
    condition text;
BEGIN
    FOR s IN SELECT * FROM samples LOOP
        EXECUTE format('CREATE TABLE h (v %s) USING heap', s.type);
        CREATE TABLE f (LIKE h) USING fuse;
        FOR i IN 2 .. 2 * cardinality(s.literals) + 1 LOOP
            EXECUTE format('WITH added AS (INSERT INTO h SELECT ($1[n %% 3 + 1])::%s
                FROM generate_series(1, 150) n RETURNING *) INSERT INTO f TABLE added', s.type)
            USING CASE i % 2 WHEN 0 THEN array_fill(s.literals[i / 2], '{3}') ELSE s.literals[i / 2:i / 2 + 1] END;
            COMMIT;
        END LOOP;

        FOR condition IN
            SELECT format('v %s %L::%s', operator, literal, type)
            FROM samples, unnest(literals) literal, unnest('{<,<=,=,>=,>}'::text[]) operator
            WHERE family = s.family
            UNION ALL
            SELECT format('v %s ANY (%L::%s[])', operator, literals[2:3], split_part(type, ' ', 1))
            FROM samples, unnest('{<,=,>}'::text[]) operator WHERE family = s.family
            UNION ALL VALUES ('v IS NULL'), ('v IS NOT NULL')
        LOOP
            EXECUTE format('INSERT INTO results SELECT $1, $2, $3,
                (SELECT count(*) FROM h WHERE %1$s), (SELECT count(*) FROM f WHERE %1$s)', condition)
            USING s.family, s.type, condition;
        END LOOP;
        DROP TABLE f, h;
    END LOOP;
END $$;
SELECT family, count(*) AS conditions FROM results GROUP BY 1 ORDER BY 1;
SELECT * FROM results WHERE heap <> fuse;

-- Row groups and pages: values at their edges, and pages of NULLs, NaN and long strings.
CREATE TABLE h USING heap AS
SELECT n AS i, CASE WHEN n = 5000 THEN 'NaN' ELSE n::float8 END AS x, n * 0.5 AS half,
    CASE WHEN n NOT BETWEEN 20000 AND 40000 THEN date '1970-01-01' + n END AS d,
    (repeat('p', CASE WHEN n > 90000 THEN 70 ELSE 0 END) || to_char(n, 'FM000000')) COLLATE "C" AS t
FROM generate_series(0, 104999) n;
CREATE TABLE f USING fuse AS TABLE h;
CREATE FUNCTION found(condition text, OUT rows bigint, OUT same bool) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*), sum(i) = (SELECT sum(i) FROM h WHERE %1$s) FROM f WHERE %1$s', condition)
        INTO rows, same;
END $$;
SELECT condition, found.* FROM unnest(ARRAY[
    'i IN (2047, 2048, 8191, 8192, 100351, 100352, 104999)', 'i <= 8192', 'i >= 100351', 'x > 104998',
    'half BETWEEN 4095.25 AND 4096.25', 'd IS NULL', $$d < date '1970-01-01' + 40002$$,
    $$d = date '1970-01-01' + 100352$$, $$t = repeat('p', 70) || '100352'$$,
    $$t > repeat('p', 70) || '104997'$$]) condition, found(condition);

-- And it does prune: of ten blocks, those that each condition rules out.
CREATE TABLE ten (i int, x float8, n numeric(12, 2), d date, tz timestamptz, t text, c char(8), u uuid,
    rare int) USING fuse WITH (row_per_block = 1000);
INSERT INTO ten SELECT n, CASE n WHEN 1 THEN 'NaN' ELSE n::float8 END, n / 100.0, date '2000-01-01' + n,
    date '2000-01-01' + n, to_char(n, 'FM0000'), to_char(n, 'FM0000'), lpad(to_hex(n), 32, '0')::uuid,
    CASE n WHEN 5 THEN n END
FROM generate_series(0, 9999) n;
ALTER TABLE ten ADD added int DEFAULT 3;

CREATE FUNCTION pruned(condition text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) SELECT * FROM ten WHERE ' || condition INTO plan;
    RETURN jsonb_path_query_first(plan, '$.**."Blocks Pruned by Range"');
END $$;
SELECT condition, pruned(condition) FROM unnest(ARRAY[
    'i < 1000', 'i <= 1000', 'i = 5000000000', 'i IN (9999, 5, 6)', 'x > 9000', $$x = 'NaN'$$,
    'n > 89.995', 'n < 1e-9', $$d >= timestamp '2027-01-01 12:00'$$, $$tz < date '2000-01-02'$$,
    $$t = '4321'$$, $$t COLLATE "C" > '9'$$, $$c = '4321'$$, $$u = '00000000000000000000000000000001'$$,
    'rare IS NOT NULL', 'i IS NULL', 'added = 3', 'added = 4']) condition;

SET client_min_messages = warning;
DROP SCHEMA bounds CASCADE;
