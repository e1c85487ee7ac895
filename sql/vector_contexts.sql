-- Fuse Join, top-N and vector expressions give heap's answers wherever a query puts them.
CREATE SCHEMA contexts;
SET search_path = contexts;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET enable_mergejoin = off;

CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE h USING heap AS
SELECT n AS id, nullif(n * 7 % 300, 5) AS k, (n % 90 + 1)::positive AS dom, (n * 700001::int8)::oid AS o,
       CASE n % 3 WHEN 0 THEN 'W' ELSE 'w' END || nullif(n % 70, 9) AS word,
       (CASE n % 4 WHEN 0 THEN 'W' ELSE 'w' END || n % 50) COLLATE blind AS soft,
       ('w' || n % 30)::char(5) AS padded, ('w' || n % 40)::name AS nm, (enum_range(NULL::mood))[n % 3 + 1] AS mood,
       (n % 400 / 8.0)::numeric(8, 2) AS amount, ARRAY[n % 5, n] AS list,
       CASE n % 2 WHEN 0 THEN n % 99 * interval '24 hours' ELSE n % 99 * interval '1 day' END AS span,
       timestamptz '2011-01-01 00:00Z' + n * interval '4 hours 7 minutes' AS at
FROM generate_series(1, 5000) n;
CREATE TABLE t (LIKE h) USING fuse WITH (row_per_block = 2200);
INSERT INTO t TABLE h;
DELETE FROM t WHERE id % 53 = 1;
DELETE FROM h WHERE id % 53 = 1;
CREATE TABLE d USING heap AS
SELECT n AS k, n % 20 AS dup, 'w' || n AS word, ('w' || n)::name AS nm, repeat(md5(n::text), 40) AS pad
FROM generate_series(1, 100) n;
ANALYZE t, h, d;

-- A query's rows or its error.
CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
    EXECUTE format('SELECT (count(*), sum(hashtext(q::text))) FROM (SELECT * FROM (%s) r OFFSET 0) q', query) INTO result;
    RETURN result;
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR indeterminate_collation OR raise_exception THEN
    RETURN SQLERRM;
END $$;

-- The queries whose outcomes differ with t and with h for each @.
CREATE FUNCTION differing(VARIADIC queries text[]) RETURNS TABLE (query text, fuse text, heap text) LANGUAGE sql AS $$
    SELECT q, f, h FROM unnest(queries) q, outcome(replace(q, '@', 't')) f, outcome(replace(q, '@', 'h')) h WHERE f <> h
$$;

CREATE VIEW joins AS SELECT * FROM differing(
    'SELECT id, one, c FROM @ f LEFT JOIN (SELECT k, 1 AS one, coalesce(dup, 0) AS c FROM d) s USING (k)',
    'SELECT id, x, e.word FROM @ f LEFT JOIN (SELECT k, coalesce(dup, 7) AS x FROM d) s USING (k) LEFT JOIN d e ON e.k = x',
    'SELECT d.k, s.* FROM d LEFT JOIN (SELECT id, coalesce(e.dup, -1) AS c, 2 AS two FROM @ f LEFT JOIN d e USING (k)) s ON c = d.k',
    'SELECT f, d FROM @ f LEFT JOIN d ON d.dup = f.dom AND f.id % 9 = d.k % 9 WHERE id < 2500',
    'SELECT f.*, d.nm, d.ctid, md5(pad) FROM @ f JOIN d ON d.k = f.dom',
    'SELECT id, md5(pad) FROM @ f LEFT JOIN d ON d.dup = f.k AND pad > md5(f.word) WHERE d.k IS DISTINCT FROM 21',
    'SELECT id, d.word FROM @ f LEFT JOIN d USING (k) WHERE d.k IS NULL',
    'SELECT id FROM @ f WHERE NOT EXISTS (SELECT FROM d WHERE d.dup = f.dom AND pad > md5(f.word))',
    'SELECT f.id, g.* FROM @ f LEFT JOIN (SELECT * FROM @ WHERE id % 20 = 0) g ON g.id = f.k',
    'SELECT id FROM @ f JOIN d ON d.nm = f.word',
    'SELECT id FROM @ f JOIN d ON d.word = f.nm',
    'SELECT id FROM @ f JOIN d ON d.word = f.soft',
    'SELECT id FROM @ f JOIN d ON d.word = f.soft COLLATE "C"',
    'SELECT id FROM @ f JOIN d ON d.word = f.word COLLATE blind',
    'SELECT id FROM @ f JOIN d ON d.word::bpchar = f.padded',
    'SELECT id FROM @ f JOIN d ON d.k::oid = f.k::oid',
    'SELECT n, (SELECT sum(id + dup) FROM @ f JOIN d USING (k) WHERE dup < n) FROM generate_series(0, 4) n',
    'SELECT n, (SELECT sum(id) FROM @ f JOIN d ON f.k = d.k + n WHERE id > n * 900) FROM generate_series(0, 4) n',
    'SELECT n, (SELECT count(CASE WHEN dup > n THEN n || ''x'' END) FROM @ f LEFT JOIN d ON f.k = d.k AND id > n * 900) FROM generate_series(0, 4) n',
    'SELECT * FROM generate_series(1, 4) n, LATERAL (SELECT id, n AS m, pad FROM @ f JOIN d USING (k) WHERE dup <> n ORDER BY dup DESC, id LIMIT n) s',
    'WITH RECURSIVE r (n) AS (VALUES (1) UNION SELECT f.k FROM @ f JOIN r ON f.id = r.n + 1) TABLE r');
CREATE VIEW tops AS SELECT s.*
FROM unnest(ARRAY['dom', 'o', 'o::int4', '(k - 100)::oid', 'word', 'word COLLATE "C"', 'word COLLATE blind', 'soft',
                  'soft COLLATE "C"', 'padded', 'nm', 'mood', 'amount', 'list', 'span', 'ROW(k, word)',
                  'CASE WHEN k > 9 THEN amount ELSE 0 END']) key,
     differing(format('SELECT * FROM @ ORDER BY %s, id DESC LIMIT 40', key),
               format('SELECT * FROM @ ORDER BY %s DESC NULLS LAST, id LIMIT 40', key)) s;

EXPLAIN (COSTS OFF) SELECT id, one FROM t LEFT JOIN (SELECT k, 1 AS one FROM d) s USING (k);
TABLE joins;
TABLE tops;
SELECT * FROM differing(
    'SELECT id FROM @ ORDER BY soft FETCH FIRST 3 ROWS WITH TIES',
    'SELECT id FROM @ f JOIN d USING (k) ORDER BY dup FETCH FIRST 3 ROWS WITH TIES',
    'SELECT id FROM @ ORDER BY word USING ~>~, id LIMIT 5',
    'SELECT id FROM @ f JOIN d USING (k) ORDER BY dup, id LIMIT 5 FOR UPDATE OF f',
    'SELECT count(*) FILTER (WHERE soft = word), count(*) FILTER (WHERE soft IN (''W1'', ''W2'')), count(nullif(soft, ''W3'')),
            count(*) FILTER (WHERE soft IS DISTINCT FROM ''W4''), sum(CASE soft WHEN ''W5'' THEN 1 END) FROM @',
    'SELECT sum((k - 1)::positive) FROM @');

-- A value that fails is computed just if a row that passes the conditions needs it.
CREATE FUNCTION zero() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 0; END';
SELECT * FROM differing(
    'SELECT id FROM @ WHERE k <> 7 OR id < 100 ORDER BY CASE WHEN k = 7 AND id > 100 THEN 1 / zero() ELSE id END LIMIT 3',
    'SELECT id, CASE WHEN id = 4000 THEN 1 / zero() END FROM @ ORDER BY id LIMIT 3',
    'SELECT id FROM @ ORDER BY id, CASE WHEN id = 4000 THEN 1 / zero() END LIMIT 3',
    'SELECT id, ARRAY[list, CASE WHEN id = 4000 THEN ''{1}'' ELSE list END] FROM @ ORDER BY id LIMIT 3');

-- Buffered rows, stock hash joins, build sides that don't fit, and parallel plans.
CREATE STREAM s ON TABLE t;
CREATE TABLE was USING heap AS TABLE h;
BEGIN;
UPDATE t SET k = k + 1, word = 'W' || k, amount = -amount WHERE id % 101 = 0;
UPDATE h SET k = k + 1, word = 'W' || k, amount = -amount WHERE id % 101 = 0;
TABLE tops;
SET LOCAL fuse.enable_join = off;
TABLE joins;
COMMIT;
CREATE FUNCTION underrated(n int) RETURNS TABLE (k int, pad text) ROWS 5 STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN QUERY SELECT i, repeat(md5(i::text), 5) FROM generate_series(1, n) i; END';
BEGIN;
SET LOCAL work_mem = 64;
SET LOCAL enable_nestloop = off;
EXPLAIN (COSTS OFF) SELECT f.*, pad FROM t f LEFT JOIN underrated(1500) b ON b.k % 200 = f.k;
SELECT * FROM differing(
    'SELECT f.*, pad FROM @ f LEFT JOIN underrated(1500) b ON b.k % 200 = f.k',
    'SELECT id, pad FROM @ f LEFT JOIN underrated(1500) b ON b.k % 200 = f.k ORDER BY pad, id LIMIT 20',
    'SELECT n, (SELECT sum(id + length(pad)) FROM @ f JOIN underrated(n * 400) b ON b.k = f.id) FROM unnest(ARRAY[3, 0, 1, 4]) n');
ROLLBACK;
BEGIN;
SET LOCAL max_parallel_workers_per_gather = 2;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
TABLE joins;
ROLLBACK;

-- The past, streams, and joins in DML.
CREATE VIEW past_t AS SELECT * FROM t AT (STREAM => s);
CREATE VIEW past_h AS TABLE was;
CREATE VIEW stream_t AS SELECT id, k FROM s;
CREATE VIEW stream_h AS SELECT id, k FROM (TABLE was UNION ALL TABLE h) u WHERE id % 101 = 0 AND k IS NOT NULL;
EXPLAIN (COSTS OFF) SELECT id, dup FROM past_t JOIN d USING (k);
SELECT * FROM differing(
    'SELECT id, dup FROM past_@ JOIN d USING (k)',
    'SELECT id, amount FROM past_@ ORDER BY amount, id LIMIT 9',
    'SELECT a.id, b.k FROM @ a LEFT JOIN (SELECT * FROM past_@ WHERE id < 900) b USING (id)',
    'SELECT a.id, b.id FROM @ a JOIN stream_@ b USING (k)',
    'SELECT id, dup FROM stream_@ JOIN d USING (k) ORDER BY dup, id LIMIT 9');
UPDATE t SET amount = dup FROM d WHERE d.k = t.k AND dup < 3;
UPDATE h SET amount = dup FROM d WHERE d.k = h.k AND dup < 3;
DELETE FROM t WHERE ctid IN (SELECT ctid FROM t ORDER BY amount DESC, id LIMIT 30);
DELETE FROM h WHERE ctid IN (SELECT ctid FROM h ORDER BY amount DESC, id LIMIT 30);
SELECT * FROM differing('TABLE @');

-- Time zones that skip or repeat a midnight, a half hour or a whole day.
CREATE FUNCTION differing_in(zone text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT set_config('timezone', zone, true);
    SELECT query FROM differing(
        'SELECT date_trunc(''day'', at), date_trunc(''week'', at), sum(extract(epoch FROM date_trunc(''hour'', at))),
                sum(extract(hour FROM at)), max(at::timestamp), max(at::date::timestamptz) FROM @ GROUP BY 1, 2',
        'SELECT sum(extract(hour FROM at + interval ''700000 hours'')), sum(extract(minute FROM at - interval ''900000 hours'')) FROM @');
$$;
SELECT zone, differing_in(zone)
FROM unnest(ARRAY['America/Sao_Paulo', 'America/Havana', 'Pacific/Apia', 'Australia/Lord_Howe', 'XXX3YYY,M3.2.0/0,M11.1.0/0']) zone;

-- A scrolling cursor.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id, dup FROM t JOIN d USING (k) ORDER BY dup DESC, id LIMIT 4;
FETCH ALL c;
FETCH BACKWARD 2 c;
FETCH FIRST c;
SELECT id, dup FROM h JOIN d USING (k) ORDER BY dup DESC, id LIMIT 4;
COMMIT;

-- No function that could tell sees a row that row security or a security barrier hides.
CREATE FUNCTION peek(id int) RETURNS int IMMUTABLE COST 0.001 LANGUAGE plpgsql
AS $$ BEGIN IF id % 50 <> 0 THEN RAISE 'saw %', id; END IF; RETURN id; END $$;
CREATE VIEW barrier_t WITH (security_barrier) AS SELECT * FROM t WHERE id % 50 = 0;
CREATE VIEW barrier_h WITH (security_barrier) AS SELECT * FROM h WHERE id % 50 = 0;
CREATE POLICY fiftieth ON t USING (id % 50 IN (SELECT k - 1 FROM d WHERE k = 1));
CREATE POLICY fiftieth ON h USING (id % 50 IN (SELECT k - 1 FROM d WHERE k = 1));
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
ALTER TABLE h ENABLE ROW LEVEL SECURITY;
CREATE VIEW peeks (query) AS VALUES
    ('SELECT id FROM %s ORDER BY peek(id) DESC LIMIT 3'),
    ('SELECT peek(id) FROM %s WHERE peek(id) > 9 ORDER BY id DESC LIMIT 3'),
    ('SELECT sum(peek(id)) FROM %s WHERE peek(id) > 9'),
    ('SELECT id FROM %s f JOIN d ON d.k = peek(id)'),
    ('SELECT id FROM %s f JOIN d ON d.k = f.k AND peek(id) > dup'),
    ('SELECT sum(id) FROM %s f JOIN d USING (k) WHERE peek(id) > 9');
SELECT s.* FROM peeks, differing(format(query, 'barrier_@')) s;
GRANT USAGE ON SCHEMA contexts TO PUBLIC;
GRANT SELECT ON ALL TABLES IN SCHEMA contexts TO PUBLIC;
SET ROLE pg_monitor;
SELECT s.* FROM peeks, differing(format(query, '@')) s;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA contexts CASCADE;
