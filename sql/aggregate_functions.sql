-- Every aggregate function gives heap's result, to the last digit, on every kind of vector.
CREATE SCHEMA aggregate_functions;
SET search_path = aggregate_functions, public;
SET max_parallel_workers_per_gather = 0;
SET enable_sort = off;
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');

-- "part" numbers the inserts below, "few" and "many" are keys, and the rest are arguments.
CREATE TABLE h AS
SELECT i / 2500 AS part, i % 5 AS few, i % 701 AS many,
       nullif(i * 7 % 200 - 100, 3)::smallint AS i2,
       CASE WHEN i % 5 > 0 THEN 2147483647 - i * 7919 % 10007 END AS i4,
       CASE WHEN i < 5000 THEN i * 31 ELSE 9223372036854775807 - i END AS i8,
       (i % 97 / 7.0)::real AS f4,
       CASE WHEN i % 5 = 0 THEN (ARRAY[0, '-0'::float8])[1 + i / 5 % 2]
            WHEN i = 4001 THEN 'NaN' WHEN i = 4002 THEN 'Infinity' ELSE sin(i) * 1e6 END AS f8,
       (nullif(i % 1000, 1) / 7.0 - 50)::numeric(12, 2) AS cents,
       (9e35 + i)::numeric(38, 2) AS wide,
       round(i % 3, i / 2500) AS scaled,
       CASE i WHEN 11 THEN 'NaN' WHEN 12 THEN 'Infinity' WHEN 13 THEN '-Infinity'
              WHEN 18 THEN 'Infinity' WHEN 14 THEN 1e50 WHEN 19 THEN 1e-45
              ELSE round(i % 11, i % 4) END AS odd,
       (CASE i WHEN 11 THEN 'NaN' WHEN 14 THEN 1e50 WHEN 19 THEN 1e-45 ELSE i % 11 END)::numeric(99, 45) AS vast,
       nullif(i % 5 > 1 OR (i % 5 = 1 AND i % 2 = 0), i % 7 = 0 AND i % 5 = 4) AS b,
       CASE i WHEN 77 THEN '-infinity' ELSE date '2020-01-01' + i % 900 END AS d,
       timestamptz '2020-01-01 00:00Z' + i * interval '1 min' AS ts,
       nullif(left(md5((i % 300)::text), i % 4), '') AS t,
       (i % 13 || repeat(' ', i % 3))::bpchar AS padded,
       (ARRAY[interval '1 day', '24 hours', '1 mon', '30 days'])[1 + i % 4] AS span,
       (enum_range(NULL::mood))[1 + i % 3] AS m, ARRAY[i % 4, i % 9] AS a, (i % 77)::money AS cash
FROM generate_series(0, 7519) i;

-- Three blocks, and inline rows.
CREATE TABLE f (LIKE h) USING fuse;
INSERT INTO f SELECT * FROM h WHERE part = 0;
INSERT INTO f SELECT * FROM h WHERE part = 1;
INSERT INTO f SELECT * FROM h WHERE part = 2;
INSERT INTO f SELECT * FROM h WHERE part = 3;
ANALYZE f;

-- Lists what goes wrong when each function is applied to each argument, in queries of each shape.
CREATE FUNCTION faults(functions text[], arguments text[],
                       shapes text[] DEFAULT '{"", WHERE many > 20, WHERE many < 0, GROUP BY few,
                                               "WHERE many > 20 GROUP BY few, part", GROUP BY many}')
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    calls text;
    shape text;
    query text;
    plan json;
    got text[];
    wanted text[];
BEGIN
    FOR calls IN SELECT string_agg(format('%s(%s)', fn, arg), ', ')
                 FROM unnest(functions) fn, unnest(arguments) arg GROUP BY arg LOOP
        FOREACH shape IN ARRAY shapes LOOP
            query := format('SELECT %s FROM %%s %s', calls, shape);
            EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '%s', 'f') INTO plan;
            query := format('SELECT array_agg(q::text ORDER BY q::text) FROM (%s) q', query);
            EXECUTE replace(query, '%s', 'f') INTO got;
            EXECUTE replace(query, '%s', 'h') INTO wanted;
            IF plan::text NOT LIKE '%Fuse Aggregate%' THEN
                RETURN NEXT 'not vectorized: ' || query;
            ELSIF got IS DISTINCT FROM wanted THEN
                RETURN QUERY SELECT format('%s: %s instead of %s', query, g, w)
                             FROM unnest(got, wanted) u(g, w) WHERE g IS DISTINCT FROM w LIMIT 1;
            END IF;
        END LOOP;
    END LOOP;
END $$;

\set numbers 'ARRAY[''i2'', ''i4'', ''i8'', ''cents'', ''wide'', ''scaled'', ''odd'', ''cents * cents'', ''CASE WHEN few = 1 OR many = 7 THEN cents ELSE 0 END'']'
SELECT faults('{count, sum, avg, min, max}', :numbers || '{f4, f8, span}');
SELECT faults('{var_pop, variance, stddev_pop, stddev}', '{i2, i4, i8, cents, wide, vast, "(cents * cents)::numeric(20, 4)", f4, f8}',
              '{GROUP BY few, WHERE many < 60 GROUP BY many}');
SELECT faults('{var_samp, stddev_samp}', '{i4, f8}');
SELECT faults('{bool_and, bool_or, every}', '{b}');
SELECT faults('{count, min, max}', '{d, ts, t, "t COLLATE \"C\"", padded, m, a, cash}');

-- States pass between processes, and through files.  Ties and float sums then depend on the order.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET work_mem = '64kB';
SELECT faults('{sum, avg}', '{odd}', '{"", GROUP BY many}');
SELECT faults('{sum, avg, stddev}', '{i4, i8, wide, vast}', '{"", GROUP BY many}');
SELECT faults('{min, max}', '{i2, f4, wide, trim_scale(odd), t, m}', '{"", GROUP BY many}');
RESET work_mem;
SET max_parallel_workers_per_gather = 0;

-- Overflow is an error just where it is on heap: real sums in real, and avg minds the squares.
CREATE TABLE huge (f4 real, f8 float8, span interval) USING fuse;
INSERT INTO huge VALUES (3e38, 1e200, '2000000000 days'), (3e38, -1e200, '2000000000 days');
SELECT sum(f4) FROM huge;
SELECT avg(f4), sum(f8) FROM huge;
SELECT avg(f8) FROM huge;
SELECT sum(f8 * 1e108) FROM huge;
SELECT sum(abs(f8) * 1e108) FROM huge;
SELECT sum(span) FROM huge;

-- The squares of a numeric without a precision may be too large or too fine for a numeric.
CREATE DOMAIN free AS numeric;
CREATE DOMAIN fixed AS numeric(1000, 1000);
CREATE TABLE extreme USING fuse AS
SELECT 7e100000 + n AS large, (7e100000 + n)::free AS in_domain,
       (2 * n - 3) * (15e-501 - 1e-9000) AS fine, (n * 1e-400)::fixed AS declared
FROM generate_series(1, 2) n;
SELECT var_pop(large), stddev_pop(large), var_pop(in_domain) FROM extreme;
SELECT trim_scale(variance(fine) * 1e1000) FROM extreme; -- just under 4.5
SELECT trim_scale(var_pop(declared) * 1e800) FROM extreme;

SET client_min_messages = warning;
DROP SCHEMA aggregate_functions CASCADE;
