-- Fuse Scan: plans, pruning, the order of quals, rescans, cursors and system columns.
CREATE SCHEMA scan;
SET search_path = scan;
SET max_parallel_workers_per_gather = 0;

-- The counters of the Fuse Scans in a query.
CREATE FUNCTION counters(query text)
RETURNS TABLE (rows int, loops int, removed int, read int, by_range int, by_bloom int)
LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY
    SELECT (n -> 'Actual Rows')::int, (n -> 'Actual Loops')::int, (n -> 'Rows Removed by Filter')::int,
           (n -> 'Blocks Read')::int, (n -> 'Blocks Pruned by Range')::int,
           (n -> 'Blocks Pruned by Bloom')::int
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Scan")') n;
END $$;

-- Ten blocks, in the order of id and day.
CREATE TABLE t (id int, day date, kind text, amount numeric(8, 2), rare int)
USING fuse WITH (row_per_block = 3000, block_per_segment = 4);
INSERT INTO t
SELECT n, date '2020-01-01' + n / 100, 'kind ' || n % 5, n % 1000 / 4.0, CASE WHEN n = 4000 THEN 1 END
FROM generate_series(1, 30000) n;
ANALYZE t;

EXPLAIN (COSTS OFF) SELECT id FROM t;
EXPLAIN (COSTS OFF) SELECT id + 1 FROM t WHERE id % 2 = 0 AND kind = 'kind 1';
SET fuse.enable_vectorization = off;
EXPLAIN (COSTS OFF) SELECT id + 1 FROM t WHERE id % 2 = 0 AND kind = 'kind 1';
RESET fuse.enable_vectorization;

-- Other kinds of scan stay.
EXPLAIN (COSTS OFF) SELECT id FROM t WHERE ctid = '(0,1)';

-- Projection.
SELECT amount, id, id, kind FROM t WHERE id IN (1, 2049, 30000) ORDER BY 2;
SELECT t, tableoid::regclass FROM t WHERE id = 4000;
SELECT id, upper(kind) FROM t WHERE t::text LIKE '(4000,%';
SELECT count(*), count(DISTINCT ctid), count(DISTINCT xmin::text) FROM t;
SELECT id FROM t WHERE ctid::text = (SELECT ctid::text FROM t WHERE id = 12345);

-- Pruning.
SELECT qual, (SELECT read FROM counters(query)), (SELECT by_range FROM counters(query)),
       (SELECT rows FROM counters(query))
FROM unnest(ARRAY['true', 'id = 4500', 'id > 27000::int8', 'id BETWEEN 3000 AND 3001', 'id < 0',
                  'id IN (1, 29999)', 'id <> 1', 'rare IS NOT NULL', 'id IS NULL', 'amount > 250',
                  'day < timestamp ''2020-01-02''', 'day > current_date', 'id = (SELECT 4500)',
                  'id = (SELECT NULL::int)', 'id + 0 = 4500']) qual,
     concat('SELECT * FROM t WHERE ', qual) query;

-- An operand that could fail prunes once a row has reached it.
SELECT rows, read, by_range FROM counters('SELECT * FROM t WHERE kind > ''kind 3'' AND id > (SELECT 27000)');

-- Rows removed on vectors and by ExecQual add up, and LIMIT stops the scan.
SELECT * FROM counters('SELECT * FROM t WHERE kind <> ''kind 1'' AND id % 2 = 0');
SELECT * FROM counters('SELECT * FROM t LIMIT 3');

-- Parameters: of a cached plan, and of rescans.
SET plan_cache_mode = force_generic_plan;
PREPARE between_ids(int, int) AS SELECT count(*), sum(id) FROM t WHERE id BETWEEN $1 AND $2;
EXECUTE between_ids(1, 10);
EXECUTE between_ids(29991, 40000);
EXECUTE between_ids(NULL, 10);
SELECT rows, read, by_range FROM counters('EXECUTE between_ids(5000, 7000)');
SELECT wanted, (SELECT kind FROM t WHERE id = wanted), (SELECT count(*) FROM t WHERE kind = 'kind ' || wanted)
FROM unnest('{1,29999,NULL,2,0}'::int[]) wanted;
SELECT loops, read, by_range
FROM counters('SELECT (SELECT kind FROM t WHERE id = wanted) FROM unnest(''{1,29999,2}''::int[]) wanted')
WHERE loops > 0;
SELECT wanted, id FROM (VALUES (10), (20000)) v (wanted),
     LATERAL (SELECT id FROM t WHERE id > wanted AND id % 2 = 0 LIMIT 2) next;

-- No error that a sequential scan would not raise.
PREPARE divide(int) AS SELECT count(*) FROM t WHERE kind = 'none' AND id = 1 / $1;
EXECUTE divide(0);
SELECT count(*) FROM t WHERE id + 0 < 0 AND amount = (SELECT amount FROM t) * 2 + 1;
SELECT count(*) FROM t WHERE id > 0 OR id = (SELECT id FROM t);
SELECT count(*) FROM t WHERE id <> 5 AND 10 / (id - 5) > 0;
SELECT id FROM t WHERE 10 / (id - 5) < 0 LIMIT 2;
-- But here a row does get to the subquery.
SELECT count(*) FROM t WHERE kind = 'kind 1' AND id = (SELECT id FROM t);
RESET plan_cache_mode;
DEALLOCATE ALL;

CREATE TABLE emptied (n int) USING fuse;
INSERT INTO emptied SELECT generate_series(0, 999);
DELETE FROM emptied WHERE n = 0;
SELECT count(*) FROM emptied WHERE 1000 / n > 0;
DELETE FROM emptied;
SELECT count(*) FROM emptied WHERE n = (SELECT id FROM t);

-- A volatile qual sees every row that comes its way in the planner's order.
CREATE SEQUENCE calls;
SELECT count(*) FROM t WHERE nextval('calls') > 0 AND id IN (1, 2, 3, 4, 5, 6, 7, 8);
SELECT currval('calls');

-- Row security comes first, and a qual that isn't leakproof doesn't even prune.
CREATE ROLE regress_scan_reader;
GRANT USAGE ON SCHEMA scan TO regress_scan_reader;
GRANT SELECT ON t TO regress_scan_reader;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON t USING (id % 10000 = 0);
CREATE FUNCTION leak(int) RETURNS bool LANGUAGE plpgsql STABLE COST 0.0001
AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SET ROLE regress_scan_reader;
SELECT id FROM t WHERE leak(id);
EXPLAIN (COSTS OFF) SELECT id FROM t WHERE kind LIKE '%0' AND id > 15000;
SELECT rows, read FROM counters('SELECT id FROM t WHERE amount > 250');
RESET ROLE;
ALTER TABLE t DISABLE ROW LEVEL SECURITY;

-- Cursors move both ways, over the edges of batches and blocks and off both ends.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id, kind FROM t WHERE id IN (1, 2048, 2049, 3001, 30000) AND id + 0 > 0;
FETCH 3 FROM c;
FETCH BACKWARD ALL FROM c;
FETCH LAST FROM c;
FETCH NEXT FROM c;
FETCH BACKWARD 3 FROM c;
UPDATE t SET kind = 'current' WHERE CURRENT OF c RETURNING id;
FETCH ABSOLUTE 3 FROM c;
DECLARE locking CURSOR FOR SELECT id FROM t WHERE id > 29998 FOR UPDATE;
FETCH locking;
DELETE FROM t WHERE CURRENT OF locking RETURNING id;
ROLLBACK;

-- As the source of changes.
UPDATE t SET amount = -1 WHERE id BETWEEN 2999 AND 3001 AND kind <> 'kind 0' RETURNING id, amount;
MERGE INTO t USING (SELECT id + 1 AS id FROM t WHERE amount < 0) s ON t.id = s.id WHEN MATCHED THEN DELETE;
SELECT id, amount FROM t WHERE id BETWEEN 2998 AND 3003 ORDER BY id;

-- Partitions, inheritance children with other column numbers, and materialized views.
CREATE TABLE parted (id int, note text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (500) USING heap;
CREATE TABLE high (gone int, note text, id int) USING fuse;
ALTER TABLE high DROP gone;
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (500) TO (1000);
INSERT INTO parted SELECT n, 'note ' || n FROM generate_series(0, 999) n;
EXPLAIN (COSTS OFF) SELECT * FROM parted WHERE note LIKE '%99';
SELECT tableoid::regclass, parted FROM parted WHERE id IN (499, 500);
CREATE TABLE parent (id int) USING fuse;
CREATE TABLE child (extra text) INHERITS (parent) USING fuse;
INSERT INTO parent VALUES (1), (2);
INSERT INTO child VALUES (2, 'child');
EXPLAIN (COSTS OFF) SELECT * FROM parent WHERE id = 2;
SELECT tableoid::regclass, * FROM parent WHERE id = 2;
CREATE MATERIALIZED VIEW frozen USING fuse AS SELECT * FROM parted;
SELECT rows, read FROM counters('SELECT * FROM frozen WHERE id < 10');

-- Values too long to share a window of Datums, in both directions.
CREATE TABLE wide (id int, body text) USING fuse;
INSERT INTO wide SELECT n, repeat(n::text, CASE WHEN n % 50 = 0 THEN 100000 ELSE 1000 END)
FROM generate_series(100, 399) n;
SELECT count(*), sum(length(body)), bool_and(right(body, 3) = id::text) FROM wide;
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id, left(body, 3), length(body) FROM wide;
FETCH ABSOLUTE 252 FROM c;
FETCH BACKWARD 2 FROM c;
COMMIT;

SET client_min_messages = warning;
DROP SCHEMA scan CASCADE;
DROP ROLE regress_scan_reader;
