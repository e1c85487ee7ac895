-- Parallel Fuse Scans return each row once, and count each block once.
CREATE SCHEMA scan_parallel;
SET search_path = scan_parallel;

-- The counters of the parallel Fuse Scans in a query.
CREATE FUNCTION counters(query text) RETURNS TABLE (read int, by_range int, by_bloom int)
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY
    SELECT (n -> 'Blocks Read')::int, (n -> 'Blocks Pruned by Range')::int,
           (n -> 'Blocks Pruned by Bloom')::int
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Scan"
                                                && @."Parallel Aware" == true)') n;
END $$;

-- Two blocks of several row groups each, then an inline block.
CREATE TABLE oracle USING heap AS
SELECT n AS id, n % 7 AS small, 'tag ' || n % 100 AS tag FROM generate_series(1, 300010) n;
CREATE TABLE t (LIKE oracle) USING fuse WITH (row_per_block = 150000);
INSERT INTO t SELECT * FROM oracle WHERE id <= 300000;
INSERT INTO t SELECT * FROM oracle WHERE id > 300000;
DELETE FROM t WHERE id % 1000 = 0;
DELETE FROM oracle WHERE id % 1000 = 0;
ANALYZE t;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;

EXPLAIN (COSTS OFF) SELECT count(*) FROM t WHERE small = 3;
SELECT count(*), sum(id), max(tag) FROM t WHERE small = 3 AND tag LIKE '%7' AND id % 2 = 1
UNION ALL
SELECT count(*), sum(id), max(tag) FROM oracle WHERE small = 3 AND tag LIKE '%7' AND id % 2 = 1;
SELECT count(*), count(DISTINCT ctid) FROM t;

-- A block counts as read if any of its groups is, whoever reads it.  The inline block has no bounds.
SELECT * FROM counters('SELECT sum(id) FROM t');
SELECT * FROM counters('SELECT count(*) FROM t WHERE id = 299999');
SELECT * FROM counters('SELECT count(*) FROM t WHERE id < (SELECT 5)');
SET parallel_leader_participation = off;
SELECT * FROM counters('SELECT count(*) FROM t WHERE id BETWEEN 149000 AND 151000');
SELECT count(*) FROM t WHERE id BETWEEN 149000 AND 151000;
RESET parallel_leader_participation;

-- Rescans of a Gather.
SET enable_material = off;
SET fuse.enable_join = off;
SELECT * FROM (SELECT count(*) FROM t WHERE small = 0) s RIGHT JOIN (VALUES (1), (2), (3)) v ON true;
SELECT * FROM counters(
    'SELECT * FROM (SELECT count(*) FROM t WHERE small = 0) s RIGHT JOIN (VALUES (1), (2), (3)) v ON true');
RESET enable_material;
RESET fuse.enable_join;

-- Workers would keep the first value of a LIMIT that an outer query raises, so it gets none.
SET parallel_leader_participation = off;
SELECT n, (SELECT count(*) FROM (SELECT id FROM t WHERE small = 1 ORDER BY id % 97 LIMIT n) s)
FROM unnest(ARRAY[1, 40]) n;
SELECT n, count(*) FROM unnest(ARRAY[1, 40]) n,
    LATERAL (SELECT id FROM t WHERE small = 1 ORDER BY id % 97 LIMIT n) s GROUP BY n ORDER BY n;
RESET parallel_leader_participation;

-- A parallel plan that gets no workers, and one that stops early.
SET max_parallel_workers = 0;
SELECT count(*) FROM t WHERE small <> -1;
RESET max_parallel_workers;
SELECT count(*) FROM (SELECT id FROM t WHERE small = 1 LIMIT 5) s;

-- Both sides of a join.
SELECT count(*) FROM t a JOIN t b ON a.id = b.id + 1 WHERE a.small = 1 AND b.tag = 'tag 5'
UNION ALL
SELECT count(*) FROM oracle a JOIN oracle b ON a.id = b.id + 1 WHERE a.small = 1 AND b.tag = 'tag 5';

-- Workers see the transaction's own changes.
BEGIN;
INSERT INTO t VALUES (0, 9, 'mine');
SET debug_discard_caches = 0; -- too slow for so many rows
DELETE FROM t WHERE id BETWEEN 2 AND 299998;
RESET debug_discard_caches;
SET LOCAL parallel_leader_participation = off;
SELECT count(*), min(id), max(small) FROM t WHERE small <> -1;
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA scan_parallel CASCADE;
