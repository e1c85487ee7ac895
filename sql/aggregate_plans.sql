-- Where Fuse Aggregate is planned, and that it gives heap's answers there.
CREATE SCHEMA aggregate_plans;
SET search_path = aggregate_plans;

-- Runs a query in which %1$s is a table, on "t" and on "oracle".  "nodes" counts the Fuse Aggregates
-- that ran, and "shared" those of them that are parallel.
CREATE FUNCTION compare(query text, tested text DEFAULT 't',
                        OUT nodes bigint, OUT shared bigint, OUT rows int, OUT same bool)
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) ' || format(query, tested) INTO plan;
    SELECT count(*), count(*) FILTER (WHERE (n -> 'Parallel Aware')::bool) INTO nodes, shared
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Aggregate"
                                                && @."Actual Loops" > 0)') n;
    -- Unlike a loop over the query itself, this may run in parallel.
    EXECUTE 'CREATE TEMP TABLE got USING heap AS SELECT q::text FROM (' || format(query, tested) || ' ) q';
    EXECUTE 'CREATE TEMP TABLE wanted USING heap AS SELECT q::text FROM (' || format(query, 'oracle') || ' ) q';
    rows = (SELECT count(*) FROM got);
    same = ARRAY(TABLE got ORDER BY 1) = ARRAY(TABLE wanted ORDER BY 1);
    DROP TABLE got, wanted;
END $$;

CREATE TABLE oracle USING heap AS
SELECT n AS id, n % 7 AS small, nullif('tag ' || n % 50, 'tag 0') AS tag,
       (n % 1000 / 8.0)::numeric(8, 2) AS price
FROM generate_series(1, 12000) n;
CREATE TABLE t (LIKE oracle) USING fuse WITH (row_per_block = 3000);
INSERT INTO t TABLE oracle;
CREATE TABLE parts (LIKE oracle) PARTITION BY RANGE (id);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (1) TO (5000) USING fuse;
CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (5000) TO (6000) USING heap;
CREATE TABLE part3 (price numeric(8, 2), tag text, small int, id int) USING fuse;
ALTER TABLE parts ATTACH PARTITION part3 DEFAULT;
INSERT INTO parts TABLE oracle;
CREATE TABLE names USING heap AS SELECT n AS small, 'name ' || n % 3 AS name FROM generate_series(0, 5) n;
ANALYZE oracle, t, parts, names;
SET max_parallel_workers_per_gather = 0;

EXPLAIN (COSTS OFF) SELECT tag, small + 1, sum(price) FROM t GROUP BY 1, 2 HAVING count(*) > 34;
EXPLAIN (COSTS OFF) SELECT DISTINCT small FROM parts WHERE id > 5500;

CREATE TABLE queries (name text, query text) USING heap;
INSERT INTO queries VALUES
    ('plain', 'SELECT count(*), sum(price), min(tag), avg(small) FROM %s'),
    ('no rows', 'SELECT count(*), sum(price) FROM %s WHERE small > 9'),
    ('no groups', 'SELECT small, count(*) FROM %s WHERE small + 0 = 9 GROUP BY 1'),
    ('keys', 'SELECT tag, small, sum(price) / count(*) FROM %s GROUP BY 2, 1'),
    ('computed key', 'SELECT id / 100 + 1, sum(id / 100) FROM %s GROUP BY id / 100'),
    ('constant key', 'SELECT ''c''::text, count(*) FROM %s GROUP BY 1'),
    ('fixed key', 'SELECT small, tag, count(*) FROM %s WHERE small = 2 GROUP BY 1, 2'),
    ('volatile key', 'SELECT small + (random() * 0)::int, count(*) FROM %s GROUP BY 1'),
    ('set as key', 'SELECT generate_series(1, small), count(*) FROM %s GROUP BY 1'),
    ('row filter', 'SELECT small, count(*) FROM %s WHERE id + random() * 0 > 7 GROUP BY 1'),
    ('having', 'SELECT tag FROM %s GROUP BY 1 HAVING sum(id) > 1440000'),
    ('having, plain', 'SELECT 1 FROM %s HAVING count(*) < 0'),
    ('having, NULL guard', 'SELECT tag FROM %s GROUP BY 1
                            HAVING max(length(tag)) > 5 AND sum(id) / count(tag) > 6000'),
    ('late prune key', 'SELECT sum(small) FROM %s WHERE small >= 0 AND id > (SELECT 7000) AND small < 20000'),
    ('having by rows', 'SELECT small FROM %s a GROUP BY 1
                        HAVING EXISTS (SELECT FROM names WHERE small = min(a.id) OFFSET 0)'),
    ('distinct', 'SELECT DISTINCT tag, small > 2 FROM %s'),
    ('distinct call', 'SELECT small, count(DISTINCT tag) FROM %s GROUP BY 1'),
    ('first groups', 'SELECT id / 3, sum(price) FROM %s GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5 OFFSET 2'),
    ('first, having', 'SELECT id / 3 FROM %s GROUP BY 1 HAVING sum(price) + random() * 0 < 9
                       ORDER BY sum(price) DESC, 1 LIMIT 5'),
    ('first, ties', 'SELECT tag, small FROM %s GROUP BY 1, 2 ORDER BY count(*) DESC FETCH FIRST 3 ROWS WITH TIES'),
    ('first, window', 'SELECT id, count(*) OVER () FROM %s GROUP BY 1 ORDER BY 1 LIMIT 3'),
    ('first, distinct', 'SELECT DISTINCT count(*) FROM %s GROUP BY id / 7 ORDER BY 1 DESC LIMIT 2'),
    ('first, set', 'SELECT id, generate_series(11990, id) FROM %s GROUP BY 1 ORDER BY 1 LIMIT 3'),
    ('nested', 'SELECT n, count(*) FROM (SELECT id / 7, count(*) n FROM %s GROUP BY 1) s GROUP BY 1'),
    ('union', 'SELECT k, sum(id) FROM (SELECT 1 k, id, tag FROM %1$s WHERE small = 1
               UNION ALL SELECT 2, small, tag FROM %1$s WHERE id > 9) s GROUP BY 1'),
    ('join', 'SELECT name, sum(price) FROM %s JOIN names USING (small) GROUP BY 1'),
    ('placeholder', 'SELECT one, count(one), sum(price) FROM %s
                     LEFT JOIN (SELECT small, 1 AS one FROM names) n USING (small) GROUP BY 1'),
    ('one-time filter', 'SELECT small, count(*) FROM %s WHERE (SELECT true) GROUP BY 1'),
    ('closed gate', 'SELECT count(*) FROM %s WHERE (SELECT false)'),
    ('init plan', 'SELECT id / (SELECT 5000), sum(id + (SELECT 1)) FROM %s GROUP BY 1'),
    ('outer in call', 'SELECT n, s.* FROM generate_series(1, 3) n,
                       LATERAL (SELECT small, sum(id * n) FROM %s GROUP BY 1 ORDER BY 2) s'),
    ('outer as key', 'SELECT s.* FROM generate_series(1, 3) n,
                      LATERAL (SELECT n AS k, count(*) FROM %s GROUP BY 1 ORDER BY 2) s'),
    ('outer in quals', 'SELECT n, s.* FROM generate_series(1, 3) n, LATERAL (SELECT small, count(*)
                        FROM %s WHERE id > n * 3000 GROUP BY 1 HAVING min(id) > n * 3001 ORDER BY 1 LIMIT 2) s'),
    ('rescan', 'SELECT * FROM (SELECT small, count(*) FROM %s GROUP BY 1) s
                RIGHT JOIN (VALUES (1), (2), (3)) v (n) ON small < n');
SET enable_material = off;
SELECT name, rows, nodes, same FROM queries, compare(query);

-- These are left to PostgreSQL.
SELECT c.* FROM unnest(ARRAY[
    'SELECT count(*) FROM %s WHERE id < 9 GROUP BY CUBE (id, id + 1, id + 2, id + 3, id + 4, id + 5, id + 6, id + 7)',
    'SELECT DISTINCT ON (small) small FROM %s',
    'SELECT small, sum(id + (random() * 0)::int) FROM %s GROUP BY 1',
    'SELECT sum((SELECT count(*) FROM names WHERE small = id OFFSET 0)) FROM %s WHERE id < 9'
]) query, compare(query) c;

-- So is a key that the planner flattens into an output, before PostgreSQL 18.
SELECT rows, same
FROM compare('SELECT count(*) > 0 AND (id > 9 AND small = 1) FROM %s GROUP BY id > 9 AND small = 1');
SET enable_hashagg = off;
SELECT * FROM compare('SELECT small, count(*) FROM %s GROUP BY 1');
SELECT * FROM compare('SELECT count(*) FROM %s');
RESET enable_hashagg;
SET fuse.enable_vectorization = off;
SELECT * FROM compare('SELECT count(*) FROM %s');
RESET fuse.enable_vectorization;

-- Nodes that batches pass through count their rows.
CREATE FUNCTION actual_rows(query text) RETURNS TABLE (node text, rows int, removed int)
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY
    SELECT coalesce(n ->> 'Custom Plan Provider', n ->> 'Node Type'), (n -> 'Actual Rows')::int,
           (n -> 'Rows Removed by Filter')::int
    FROM jsonb_path_query(plan, 'strict $.** ? (exists (@."Node Type"))') n;
END $$;
SELECT * FROM actual_rows('SELECT small FROM parts WHERE (SELECT true) GROUP BY 1 HAVING min(id) > 2');

-- Only the groups that may come first become tuples.
SELECT node, rows < 6000 AS few FROM actual_rows('SELECT id FROM t GROUP BY 1 ORDER BY max(price), 1 LIMIT 3');

-- A cursor goes on where it stopped.
BEGIN;
DECLARE c CURSOR FOR SELECT count(*) > 0 AS found FROM t GROUP BY small;
FETCH 2 FROM c;
MOVE ALL IN c;
FETCH c;
DECLARE s SCROLL CURSOR FOR SELECT count(*) FROM t;
FETCH ALL FROM s;
FETCH BACKWARD FROM s;
COMMIT;

-- Columns that depend on a primary key, which doesn't hold across inheritance children.
CREATE TABLE keyed (id int PRIMARY KEY, tag text) USING fuse;
INSERT INTO keyed SELECT id, tag FROM oracle;
ANALYZE keyed;
SET enable_indexscan = off;
SELECT * FROM compare('SELECT id, tag, count(*) FROM %s GROUP BY 1, 2', 'keyed');
EXPLAIN (COSTS OFF) SELECT id, tag, count(*) FROM keyed GROUP BY id;
CREATE TABLE keyed_child () INHERITS (keyed) USING fuse;
INSERT INTO keyed_child VALUES (1, 'other');
SELECT count(*), count(tag) FROM (SELECT id, tag FROM keyed GROUP BY id) s;
RESET enable_indexscan;

-- Row security, and the privilege to call an aggregate.
CREATE ROLE regress_aggregator;
GRANT USAGE ON SCHEMA aggregate_plans TO regress_aggregator;
GRANT SELECT ON t TO regress_aggregator;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY nonzero ON t USING (small <> 0);
BEGIN;
REVOKE EXECUTE ON FUNCTION max(int) FROM PUBLIC;
SET LOCAL ROLE regress_aggregator;
SELECT count(*), sum(6 / small) FROM t;
SELECT max(id) FROM t;
ROLLBACK;
DROP OWNED BY regress_aggregator;
DROP ROLE regress_aggregator;

-- Small inputs stay serial.
SET max_parallel_workers_per_gather = 2;
SET min_parallel_table_scan_size = 0;
SELECT * FROM compare('SELECT small, count(*) FROM %s GROUP BY 1');

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
EXPLAIN (COSTS OFF) SELECT tag, count(*) FROM t GROUP BY 1;
EXPLAIN (COSTS OFF) SELECT id, count(*) FROM parts GROUP BY 1 ORDER BY 2, 1 LIMIT 3;
SELECT name, shared, same FROM queries, compare(query, 'parts')
WHERE name IN ('plain', 'no rows', 'having', 'distinct', 'distinct call', 'first groups', 'nested',
               'union', 'join', 'one-time filter', 'init plan', 'rescan');
SELECT * FROM compare('SELECT true FROM (SELECT tag FROM %s GROUP BY 1 LIMIT 2) s');
SET parallel_leader_participation = off;
SELECT c.* FROM queries, compare(query) c WHERE name IN ('plain', 'rescan');
RESET parallel_leader_participation;
SET max_parallel_workers = 0;
SELECT c.* FROM queries, compare(query) c WHERE name IN ('plain', 'rescan');
RESET max_parallel_workers;

SET enable_partitionwise_aggregate = on;
SELECT same FROM compare('SELECT id, count(*) FROM %s GROUP BY 1 HAVING max(small) > 2', 'parts');
SELECT same FROM compare('SELECT small, count(*) FROM %s GROUP BY 1', 'parts');
RESET enable_partitionwise_aggregate;

-- The past.
SELECT clock_timestamp() AS before \gset
SET debug_discard_caches = 0; -- too slow for so many rows
DELETE FROM t WHERE small > 2;
RESET debug_discard_caches;
SELECT * FROM compare('SELECT small, sum(price) FROM %s GROUP BY 1', format('t AT (TIMESTAMP => %L)', :'before'));

SET client_min_messages = warning;
DROP SCHEMA aggregate_plans CASCADE;
