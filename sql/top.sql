-- Top-N and the keys of hash joins: a Fuse Scan leaves out rows, and the answers stay heap's.
CREATE SCHEMA top;
SET search_path = top;
SET max_parallel_workers_per_gather = 0;

-- What the Fuse Scans of a query did.
CREATE FUNCTION counters(query text)
RETURNS TABLE (rows int, bound int, unjoined int, read int, pruned int)
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY
    SELECT (n -> 'Actual Rows')::int, (n -> 'Top-N Bound')::int,
           (n -> 'Rows Removed by Join Keys')::int, (n -> 'Blocks Read')::int,
           (n -> 'Blocks Pruned by Range')::int + (n -> 'Blocks Pruned by Bloom')::int
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Scan")') n;
END $$;

-- Whether a query gives the same rows, in the same order, with t and with h for each @.
CREATE FUNCTION agrees(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE rows text := 'SELECT array_agg(q::text) FROM (' || query || ') q'; fuse text; heap text;
BEGIN
    EXECUTE replace(rows, '@', 't') INTO fuse;
    EXECUTE replace(rows, '@', 'h') INTO heap;
    RETURN fuse = heap;
END $$;

CREATE TABLE h AS
SELECT n AS id, (hashint4(n) % 300)::int2 AS small, timestamp '2020-01-01' + n / 7 * interval '1 hour' AS at,
       CASE WHEN n % 4001 <> 0 THEN hashint8(n)::int8 * 1000 END AS big,
       CASE n % 5003 WHEN 0 THEN 'NaN' WHEN 1 THEN '-Infinity' WHEN 2 THEN NULL ELSE hashint4(n) % 999 / 8.0 END::float8 AS real,
       CASE WHEN n = 7000 THEN 'NaN' WHEN n < 9000 THEN round(hashint4(n) / 1e6, 2) ELSE round(hashint4(n) / 1e6, 3) END AS amount,
       CASE WHEN n % 6007 <> 0 THEN translate(left(md5((n % 900)::text), 4), 'ab', 'AB') END AS word,
       md5(n::text)::uuid AS key, n % 50 * interval '1 day' AS span, CASE WHEN n > 17990 THEN n END AS rare
FROM generate_series(1, 18000) n;
CREATE TABLE t (LIKE h) USING fuse WITH (row_per_block = 3000, block_per_segment = 4);
INSERT INTO t SELECT * FROM h;
ANALYZE t, h;

-- Only the winners become tuples, and the best block comes first.
SELECT query, c.* FROM unnest(ARRAY[
    'SELECT * FROM t ORDER BY at DESC, id DESC LIMIT 10',
    'SELECT * FROM t ORDER BY id LIMIT 5 OFFSET 3000',
    'SELECT * FROM t WHERE word LIKE ''A%'' ORDER BY id DESC LIMIT 3',
    'SELECT * FROM t ORDER BY rare NULLS LAST LIMIT 3',
    'SELECT * FROM t ORDER BY rare DESC LIMIT 3',
    'SELECT * FROM t ORDER BY word, id LIMIT 3',
    -- Whatever can fail, or is volatile, sees every row.
    'SELECT 1 / id FROM t ORDER BY id LIMIT 3',
    'SELECT id FROM t WHERE random() < 2 ORDER BY id LIMIT 3',
    'SELECT id FROM t ORDER BY id, random() LIMIT 3',
    -- These Sorts have no bound.
    'SELECT id FROM t ORDER BY at FETCH FIRST 3 ROWS WITH TIES',
    'SELECT id FROM t ORDER BY id LIMIT 3 FOR UPDATE']) query, counters(query) c;
SELECT 1 / (id - 17000) FROM t ORDER BY id LIMIT 1;
SELECT id FROM t WHERE 1 / (id - 17000) = 0 ORDER BY id LIMIT 1;

CREATE VIEW orders AS
SELECT count(*) AS queries, array_agg(query) FILTER (WHERE agrees(query) IS NOT TRUE) AS wrong
FROM unnest(ARRAY['small', 'at', 'big', 'real', 'real::float4', 'amount', 'word', 'word COLLATE "C"', 'key',
                  'span', 'rare', 'small > 0', 'id % 1000']) key,
     unnest(ARRAY['', 'DESC', 'NULLS FIRST', 'DESC NULLS LAST']) direction,
     unnest(ARRAY['SELECT * FROM @ ORDER BY %s %s, id DESC LIMIT 12',
                  'SELECT %1$s FROM @ WHERE small > -200 ORDER BY 1 %2$s LIMIT 2 OFFSET 150']) shape,
     format(shape, key, direction) query
WHERE key <> 'amount' OR shape LIKE '%id DESC%';
SELECT * FROM orders;

-- Rescans with other bounds and parameters; partitions of a union; a cursor.
SELECT query, agrees(query) FROM unnest(ARRAY[
    'SELECT * FROM (VALUES (3), (NULL), (1), (40)) v (n),
        LATERAL (SELECT id FROM @ WHERE small = coalesce(n, 0) ORDER BY id DESC LIMIT n) s',
    'SELECT * FROM (SELECT id, big FROM @ UNION ALL SELECT small::int, id::int8 FROM @) u ORDER BY 2, 1 LIMIT 9',
    'SELECT word FROM @ ORDER BY word USING ~>~ NULLS LAST LIMIT 30',
    'SELECT id FROM @ WHERE md5(word) < ''1'' ORDER BY big, id LIMIT 7']) query;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id FROM t ORDER BY id DESC LIMIT 3;
FETCH ALL c;
FETCH BACKWARD 2 c;
COMMIT;

-- Winners that outgrow work_mem go out in rounds; a bound that can't fit isn't used.
SET work_mem = 64;
SELECT agrees('SELECT id FROM @ ORDER BY repeat(word, 40), id LIMIT 500'),
       agrees('SELECT id FROM @ ORDER BY key, word, amount LIMIT 600');
SELECT rows > bound AS in_rounds FROM counters('SELECT id FROM t ORDER BY key, word, amount LIMIT 600');
SELECT * FROM counters('SELECT id FROM t ORDER BY id LIMIT 5000');
RESET work_mem;

-- Hash joins.
SET enable_mergejoin = off;
SET enable_nestloop = off;
CREATE TABLE d AS SELECT * FROM h WHERE id BETWEEN 3901 AND 4100;
ANALYZE d;
CREATE VIEW joins AS
SELECT clause, 'SELECT x.id, d.id FROM @ x ' || clause || ' ORDER BY 1, 2' AS query FROM unnest(ARRAY[
    'JOIN d USING (id)', 'JOIN d ON x.id = d.id::int8', 'JOIN d ON x.id = d.small', 'JOIN d USING (big)',
    'JOIN d USING (at)', 'JOIN d USING (key)', 'JOIN d USING (word)', 'JOIN d USING (small, word)',
    'JOIN d USING (amount)', 'JOIN d ON x.id = d.id AND d.id IN (3901, 4100)', 'JOIN d USING (rare, id) RIGHT JOIN d e ON e.id = d.id',
    'RIGHT JOIN d USING (big)', 'LEFT JOIN d USING (id)', 'FULL JOIN d USING (id)',
    'JOIN d USING (id) JOIN d e ON e.word = x.word']) clause;
SELECT clause, agrees(query), c.rows, c.read, c.pruned
FROM joins LEFT JOIN counters(replace(query, '@', 't')) c ON true;
SELECT query, agrees(query) FROM unnest(ARRAY[
    'SELECT id FROM @ x WHERE NOT EXISTS (SELECT FROM d WHERE d.id = x.id) ORDER BY 1',
    'SELECT id FROM @ WHERE word IN (SELECT word FROM d) ORDER BY 1',
    'SELECT (SELECT array_agg(x.id ORDER BY x.id) FROM @ x JOIN d ON d.small = x.id WHERE d.id % 5 = n)
        FROM generate_series(0, 5) n']) query;

-- Deleted, updated and buffered rows, an added column, and parallel plans.
DELETE FROM t WHERE id > 17995 OR id % 20 = 0;
DELETE FROM h WHERE id > 17995 OR id % 20 = 0;
ALTER TABLE t ADD extra int DEFAULT 5;
ALTER TABLE h ADD extra int DEFAULT 5;
BEGIN;
UPDATE t SET extra = id % 11, amount = amount * 2, big = -big WHERE id % 170 = 1;
UPDATE h SET extra = id % 11, amount = amount * 2, big = -big WHERE id % 170 = 1;
CREATE VIEW changed AS
SELECT bool_and(agrees(format('SELECT * FROM @ ORDER BY %s, id LIMIT 25', key)) IS TRUE) AS agree
FROM unnest(ARRAY['extra', 'extra DESC', 'at DESC', 'amount', 'big DESC', 'real', 'word']) key;
SELECT * FROM changed;
COMMIT;
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT * FROM t ORDER BY real, id LIMIT 25;
SELECT * FROM changed;
EXPLAIN (COSTS OFF) SELECT x.id FROM t x JOIN t y USING (id) WHERE y.small = 7;
SELECT agrees('SELECT x.id FROM @ x JOIN @ y USING (id) WHERE y.small = 7 ORDER BY 1');
SELECT unjoined > 10000 AS filtered
FROM counters('SELECT x.id FROM t x JOIN t y USING (id) WHERE y.small = 7') LIMIT 1;

SET client_min_messages = warning;
DROP SCHEMA top CASCADE;
