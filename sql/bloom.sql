-- Bloom filters: what they prune, that they lose no row, and bloom_index_columns.
CREATE SCHEMA bloom;
SET search_path = bloom, public;
SET max_parallel_workers_per_gather = 0;
SET TimeZone = 'UTC';

-- The rows of t that meet a condition, whether the heap table h agrees, and whether filters pruned.
CREATE FUNCTION try(condition text, OUT rows int, OUT as_heap bool, OUT pruned bool)
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT FROM t WHERE ' || condition INTO plan;
    rows := (plan #> '{0,Plan,Actual Rows}')::numeric;
    pruned := (plan #> '{0,Plan,Blocks Pruned by Bloom}')::int > 0;
    EXECUTE 'SELECT count(*) = $1 FROM h WHERE ' || condition INTO as_heap USING rows;
END $$;

-- Ten blocks, each of which spans nearly all values.
CREATE TABLE h AS
SELECT k::int2 AS small, k, k::int8 AS big, k / 200 * 10 + k % 10 AS few, (k / 4.0)::float4 AS f,
       (k / 100.0)::numeric(9, 2) AS cents, (k + 1e25)::numeric(30, 1) AS wide,
       trim_scale(k / 100.0) AS mixed, date '2000-01-01' + k AS day,
       timestamp '2000-01-01' + k * interval '1 day' AS at, ('v' || k)::varchar(9) AS s,
       k::char(6) AS padded, md5(k::text)::uuid AS u, k > 0 AS flag,
       jsonb_build_object('s', 'v' || k, 'n', k * 0.10, 'b', k = 7, 'a', ARRAY[k], 'z', NULL) AS j
FROM generate_series(0, 1999) n, LATERAL (SELECT n % 200 * 10 + n / 200 - 500) v(k);
INSERT INTO h (k, f, mixed, day, j)
VALUES (-900, '-0', 'NaN', 'infinity', '["s"]'), (9000, '-NaN', 1.5, '1999-01-01', '"s"');
CREATE TABLE t USING fuse WITH (row_per_block = 200) AS TABLE h;

SELECT c, (try(c)).* FROM unnest(ARRAY[
    'k = 507', 'k = 507::int8', 'small = 507::int8', 'big = -7::int2', 'k IN (507, 517, NULL)',
    'k = ANY (''{507, 4294967803}''::int8[])', 'k = (SELECT 507)', 'k <> 507', 'few = 25',
    'f = 0', 'f = 100.25::float8', 'f = 100.1::float8', 'f = ''NaN''',
    'cents = 5.0700', 'cents = 5.075', 'wide = 1e25 + 507', 'mixed = 5.1000', 'mixed = ''NaN''',
    'day = ''2001-01-01''', 'day = timestamp ''2001-01-01''', 'day = timestamptz ''2001-01-01''',
    'day = ''infinity''', 'at = date ''2001-01-01''', 'at = timestamptz ''2001-01-01''',
    's = ''v507''', 's = ''v507''::name', 's = ''v507  ''::bpchar', 'padded = ''507 ''',
    'u = md5(''507'')::uuid', 'j ->> ''s'' = ''v507''', '''50.70'' = j ->> ''n''',
    'j ->> ''n'' = ''50.7''', 'j ->> ''b'' = ''true''', 'j ->> ''a'' = ''[507]''',
    'j ->> ''s'' IN (''v1'', ''v2'')', 'j ->> ''z'' = ''null''', 'j ->> ''s'' <> ''v1''']) c;

-- Each value is found, as a parameter.
SELECT count(*) FROM h
WHERE (SELECT count(*) FROM t
       WHERE (t.k, t.few, t.f, t.cents, t.wide, t.mixed, t.day, t.at, t.s, t.padded, t.u) =
             (h.k, h.few, h.f, h.cents, h.wide, h.mixed, h.day, h.at, h.s, h.padded, h.u)
         AND t.j ->> 'n' = h.j ->> 'n') = 1;

-- Types that change without a rewrite.
ALTER TABLE t ALTER at TYPE timestamptz, ALTER s TYPE bpchar, ALTER cents TYPE numeric;
ALTER TABLE h ALTER at TYPE timestamptz, ALTER s TYPE bpchar, ALTER cents TYPE numeric;
SELECT c, (try(c)).* FROM unnest(ARRAY['at = ''2001-01-01''', 's = ''v507 ''', 'cents = 5.070']) c;

-- The option.
SELECT sum(bloom_filter_size) AS bytes FROM fuse_block('t') \gset
SELECT :bytes > 0 AS has_filters, index_size = :bytes AS agrees FROM fuse_snapshot('t') LIMIT 1;
DROP TABLE t;
CREATE TABLE t USING fuse WITH (row_per_block = 200, bloom_index_columns = '') AS TABLE h;
SELECT sum(bloom_filter_size) FROM fuse_block('t');
ALTER TABLE t SET (bloom_index_columns = 'K,u , k');
TRUNCATE t;
INSERT INTO t TABLE h;
SELECT c, (try(c)).* FROM unnest(ARRAY['k = 507', 'big = 507']) c;
ALTER TABLE t SET (bloom_index_columns = 'nope');
ALTER TABLE t SET (bloom_index_columns = 'k u');
ALTER TABLE t ALTER k TYPE bool USING k > 0;
CREATE TABLE bad (a int, b bool) USING fuse WITH (bloom_index_columns = 'b');
ALTER TABLE t RENAME k TO "The Key";
ALTER TABLE t DROP u;
SELECT reloptions FROM pg_class WHERE oid = 't'::regclass;

-- Under a nondeterministic collation equal strings differ in their bytes, so no filter may answer.
CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
DROP TABLE t, h;
CREATE TABLE h AS
SELECT 'v' || k AS s, ('v' || k) COLLATE caseless AS loose, ('v' || k)::char(6) AS padded,
       jsonb_build_object('s', 'v' || k) AS j
FROM generate_series(0, 1999) n, LATERAL (SELECT n % 200 * 10 + n / 200) v(k);
CREATE TABLE t USING fuse WITH (row_per_block = 200) AS TABLE h;
SELECT c, (try(c)).* FROM unnest(ARRAY[
    's = ''v507''', 's = ''V507'' COLLATE caseless', 's COLLATE caseless IN (''V507'', ''V8'')',
    'loose = ''V507''', 'loose = (SELECT ''V507'')', 'loose = ''V507'' COLLATE "C"',
    'padded = ''V507'' COLLATE caseless', 'j ->> ''s'' = ''V507'' COLLATE caseless']) c;

-- A large chunk that ascends has no filter. One that only seems to still gives up its strays.
DROP TABLE t, h;
CREATE TABLE h AS
SELECT n * 2 AS up, n * 7919 % 100000 * 2 AS mixed,
       CASE n WHEN 77777 THEN 5 WHEN 333 THEN 150001 ELSE n * 2 END AS nearly
FROM generate_series(0, 99999) n;
CREATE TABLE t USING fuse WITH (bloom_index_columns = 'up, nearly') AS TABLE h;
SELECT sum(bloom_filter_size) FROM fuse_block('t');
SELECT c, (try(c)).* FROM unnest(ARRAY[
    'up = 5000', 'up = 5001', 'up IN (0, 7, 199998)', 'nearly = 5', 'nearly = 150001', 'nearly = 666']) c;
DROP TABLE t;
CREATE TABLE t USING fuse WITH (bloom_index_columns = 'mixed') AS TABLE h;
SELECT sum(bloom_filter_size) > 0 AS has_filters FROM fuse_block('t');
SELECT c, (try(c)).* FROM unnest(ARRAY['mixed = 5000', 'mixed = 5001']) c;

SET client_min_messages = warning;
DROP SCHEMA bloom CASCADE;
