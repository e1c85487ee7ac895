-- WITH CONSUME, max_batch_size and COPY TO, in native and in plain form.
CREATE SCHEMA stream_batches;
SET search_path = stream_batches;
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
CREATE TABLE t (id int) USING fuse;
CREATE TABLE sink (id int) USING heap;
CREATE STREAM s ON TABLE t;
DO $$ BEGIN FOR i IN 0..11 LOOP INSERT INTO t VALUES (2 * i + 1), (2 * i + 2); COMMIT; END LOOP; END $$;

-- A batch is whole commits, at least one; alone it consumes nothing
SELECT array_agg(id) FROM s WITH (max_batch_size = 5);
SELECT array_agg(id) FROM s WITH (consume = false, max_batch_size = 1);
COPY (SELECT id FROM s x WITH (consume = true, max_batch_size = 2) WHERE x.id > 0) TO STDOUT;
SELECT array_agg(id) FROM s WHERE fuse.read_stream('s', max_batch_size => 2, consume => true);

-- The first read decides the window, and the offset moves that far
BEGIN;
SELECT array_agg(id) FROM s WITH (max_batch_size = 2);
INSERT INTO sink SELECT id FROM s RETURNING id;
SELECT array_agg(id) FROM s WITH (max_batch_size = 100);
COMMIT;
BEGIN;
SAVEPOINT p;
SELECT count(*) FROM s WITH CONSUME;
ROLLBACK TO p;
COMMIT;
SELECT id FROM s WITH (consume = true, max_batch_size = 2) WHERE false;
SELECT min(id) FROM s;

-- Views, cached plans, variables, inlined functions and MERGE
CREATE VIEW batch AS SELECT id FROM s WITH (consume = true, max_batch_size = 2);
SELECT array_agg(id) FROM batch;
SET plan_cache_mode = force_generic_plan;
PREPARE next(bool, int) AS SELECT array_agg(id) FROM s WITH (consume = $1, max_batch_size = $2);
EXECUTE next(false, 4);
EXECUTE next(true, 2);
EXECUTE next(true, 0);
DO $$
DECLARE n int := 1; ids int[];
BEGIN
    ids := (SELECT array_agg(id) FROM s WITH (consume = true, max_batch_size = n + 1));
    RAISE NOTICE '%', ids;
END $$;
CREATE FUNCTION take(n int) RETURNS SETOF int STABLE LANGUAGE sql
    AS 'SELECT id FROM s WITH (consume = true, max_batch_size = n)';
SELECT array_agg(take) FROM take(2);
MERGE INTO sink USING s WITH (max_batch_size = 2) ON sink.id = s.id
    WHEN NOT MATCHED THEN INSERT VALUES (s.id);
SELECT array_agg(id ORDER BY id) FROM sink;
COPY s (id, metadata$action) TO STDOUT;
WITH consume AS (SELECT id FROM s WITH CONSUME) SELECT array_agg(id) FROM consume;
SELECT count(*) FROM s;

-- Mistakes
SELECT * FROM t WITH CONSUME;
SELECT fuse.read_stream('s', consume => true);
SELECT * FROM s WITH (max_batch_size = id);
BEGIN READ ONLY;
SELECT * FROM s WITH CONSUME;
ROLLBACK;

-- Filters and pruning leave updates paired, and a row updated to itself stays out
CREATE TABLE big (id int, v int, n numeric) USING fuse;
INSERT INTO big SELECT g, 0, g FROM generate_series(1, 20000) g;
CREATE STREAM b ON TABLE big;
SET debug_discard_caches = 0; -- too slow for so many rows
UPDATE big SET v = id % 2;
RESET debug_discard_caches;
SELECT metadata$action, metadata$isupdate, count(*) FROM b GROUP BY 1, 2 ORDER BY 1, 2;
SELECT metadata$action, metadata$isupdate, count(*) FROM b WHERE v = 0 GROUP BY 1, 2;
SELECT metadata$action, metadata$isupdate, count(*) FROM b WHERE v = 1 AND id < 100 GROUP BY 1, 2;

-- The other tables of a query may be read in parallel
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT (SELECT count(*) FROM sink), (SELECT count(*) FROM b);

-- Every spelling of a boolean
DO $$
DECLARE
    word text;
BEGIN
    FOREACH word IN ARRAY ARRAY['ON', 'off', '1', '0', '"True"', '"0"', $q$'OFF'$q$, '1 = 1'] LOOP
        CREATE OR REPLACE STREAM spelled ON TABLE t;
        INSERT INTO t VALUES (0);
        COMMIT;
        EXECUTE format('SELECT FROM spelled WITH (consume = %s)', word);
        COMMIT;
        RAISE NOTICE '% consumes: %', word, NOT public.system$stream_has_data('spelled');
    END LOOP;
END $$;

SET client_min_messages = warning;
DROP SCHEMA stream_batches CASCADE;
