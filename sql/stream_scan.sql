-- Stream Scan gives batches and prunes, and neither changes which rows cancel or pair up.
CREATE SCHEMA stream_scan;
SET search_path = stream_scan, public;
\pset format unaligned
\pset tuples_only on
SET debug_discard_caches = 0;
SET max_parallel_workers_per_gather = 0;
CREATE TABLE t (gone int, id int NOT NULL, k int, amount numeric, note text) USING fuse
    WITH (change_tracking = true);
ALTER TABLE t DROP COLUMN gone;
CREATE PROCEDURE add_rows(first int) LANGUAGE sql AS
    $$INSERT INTO t SELECT g, g / 1000, g / 4.0, 'n' || g % 7 FROM generate_series(first, first + 4999) g$$;
CALL add_rows(0);
CALL add_rows(5000);
CALL add_rows(10000);
CREATE TABLE old USING heap AS TABLE t;
CREATE STREAM s ON TABLE t;
CREATE VIEW c AS SELECT * FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's');

-- Updates that leave their block's bounds, and some that change nothing in blocks with wider bounds
UPDATE t SET k = k + 100 WHERE id < 4000;
UPDATE t SET note = CASE WHEN id % 3 = 0 THEN NULL ELSE note END WHERE id BETWEEN 6000 AND 7999 OR id >= 13000;
DELETE FROM t WHERE id BETWEEN 9000 AND 10999;
CALL add_rows(20000);
UPDATE t SET amount = 'NaN' WHERE id = 20001;
CREATE TABLE model USING heap AS
    SELECT id, k, amount, note, 'DELETE' AS metadata$action, id IN (SELECT id FROM t) AS metadata$isupdate
    FROM (TABLE old EXCEPT TABLE t) q
    UNION ALL
    SELECT *, 'INSERT', id IN (SELECT id FROM old) FROM (TABLE t EXCEPT TABLE old) q;
CREATE TABLE keys USING heap AS SELECT * FROM (VALUES (6), (101)) v (k);
ANALYZE keys, t;

CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN plan;
END $$;
CREATE FUNCTION node(plan jsonb, provider text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_path_query_first(plan, 'strict $.** ? (@."Custom Plan Provider" == $p)', jsonb_build_object('p', provider)) $$;
CREATE FUNCTION answer(query text, source text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
    EXECUTE format('SELECT string_agg(q::text, '''' ORDER BY q::text) FROM (%s) q', replace(query, '@', source))
        INTO result;
    RETURN result;
END $$;

-- Each line: whether the stream and CHANGES agree with heap, and the blocks that each has read and pruned
CREATE FUNCTION try(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s %s/%s', answer(query, source) IS NOT DISTINCT FROM answer(query, 'model'),
                             scan -> 'Blocks Read', scan -> 'Blocks Pruned'), ', ')
    FROM unnest('{s,c}'::text[]) source, node(plan_of(replace(query, '@', source)), 'Stream Scan') scan $$;
SELECT try(format('SELECT id, k, amount, note, metadata$action FROM @ WHERE %s', condition)),
       try(format('SELECT id, k, amount, note, metadata$action, metadata$isupdate FROM @ WHERE %s', condition)),
       try(format('SELECT metadata$action, metadata$isupdate, count(note), sum(amount) FROM @ WHERE %s GROUP BY 1, 2',
                  condition)),
       condition
FROM (VALUES ('true'), ('k = 1'), ('k = 101'), ('k = 6'), ('k = 13'), ('k = 9'), ('k > 20'), ('k = 50'),
             ('k = (SELECT 14)'), ('note IS NULL'), ('id IS NULL'), ('k = 7 AND 1 / (id + 1) = 0'),
             ('metadata$action = ''INSERT'''), ('metadata$action <> ''INSERT'''), ('metadata$action = ''x'''),
             ('metadata$action = ''DELETE'' AND k = 7'), ('NOT (metadata$action = ''DELETE'' AND metadata$isupdate)'),
             ('random() >= 0 AND k = 1'), ('k IN (TABLE keys)')) v (condition);
SELECT try('SELECT id, metadata$action FROM @ ORDER BY amount DESC, 2 LIMIT 3'),
       try('SELECT n, (SELECT count(*) FROM @ WHERE k = n AND metadata$isupdate) FROM generate_series(5, 8) n');

-- Row ids are the same on vectors and on rows, and CHANGES has the stream's
SELECT count(*), count(DISTINCT metadata$row_id) FROM s;
SELECT count(*) FROM s JOIN c USING (metadata$row_id, metadata$action, id);
SELECT count(*) FROM (SELECT * FROM s EXCEPT ALL SELECT * FROM c WHERE now() IS NOT NULL) q;

SELECT n, CASE WHEN id = n THEN to_jsonb(c) - 'metadata$row_id' END, (SELECT metadata$action), l
FROM (VALUES (9000), (9001), (5000)) v (n) LEFT JOIN t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's') c ON id = n,
    LATERAL lower(metadata$action) l ORDER BY 1;

-- A cancelled row meets no condition, and a row past a LIMIT raises no error
SELECT count(*) FROM s WHERE 1 / (id - 6001) < 5 AND id IN (5001, 5002, 5003, 5004, 5005, 5006, 5007, 5008);
SELECT id FROM s WHERE 1 / (id - 5) < 5 LIMIT 1;

-- A cursor's condition sees the settings of each FETCH
BEGIN;
SET LOCAL stream_scan.id = 10;
DECLARE cur CURSOR FOR SELECT id, metadata$action FROM s WHERE id >= current_setting('stream_scan.id')::int;
FETCH 1 FROM cur;
SET LOCAL stream_scan.id = 500;
FETCH 1 FROM cur;
SET LOCAL stream_scan.id = 0;
FETCH 1 FROM cur;
COMMIT;

-- Changes don't obey the table's constraints
ALTER TABLE t ADD CHECK (id NOT BETWEEN 9000 AND 10999);
SET constraint_exclusion = on;
SELECT count(*) FROM c WHERE id = 9000;
RESET constraint_exclusion;

-- A policy comes before a function that leaks, also one on the whole row
CREATE ROLE regress_stream_scan;
GRANT USAGE ON SCHEMA stream_scan TO regress_stream_scan;
GRANT SELECT ON t, s TO regress_stream_scan;
CREATE FUNCTION is_shown(t) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1.id = 9000; END';
CREATE POLICY shown ON t USING (is_shown(t) AND tableoid = 't'::regclass);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SET ROLE regress_stream_scan;
SELECT count(*) FROM s WHERE 1 / (id - 9001) < 0;
SELECT count(*) FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's') WHERE 1 / (id - 9001) < 0;
RESET ROLE;

-- Over a policy that is tested once, a Result computes the metadata
ALTER POLICY shown ON t USING (current_user = 'regress_stream_scan');
SET ROLE regress_stream_scan;
SELECT count(*) FROM s JOIN t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's') c
    USING (metadata$row_id, metadata$action, metadata$isupdate, id);
RESET ROLE;
ALTER TABLE t DISABLE ROW LEVEL SECURITY;

-- Operators read both
SELECT node(node(node(plan, 'Fuse Aggregate'), 'Fuse Join'), 'Stream Scan') -> 'Vectorized Filter'
FROM unnest('{s,c}'::text[]) source,
    plan_of(format('SELECT count(*) FROM %s JOIN keys USING (k) WHERE id > 5', source)) plan;

-- Estimates go by the window, and by the source's statistics
SELECT (plan_of(query) #> '{0,Plan,Plan Rows}')::numeric BETWEEN 5000 AND 30000, query
FROM (VALUES ('TABLE s'), ('SELECT FROM s WHERE metadata$action = $$INSERT$$'), ('SELECT DISTINCT id FROM s')) v (query);

-- Without updates, an action that no row may have is not read
CREATE STREAM later ON TABLE t;
DELETE FROM t WHERE id = 4500;
CALL add_rows(30000);
SELECT node(plan_of(format('SELECT id FROM later WHERE metadata$action %s', test)), 'Stream Scan') -> 'Blocks Read'
FROM unnest(ARRAY['IS NOT NULL', '= ''INSERT''', '= ''DELETE''']) test;

-- MERGE hashes the stream, whose keys prune the target
CREATE TABLE target (LIKE t) USING fuse;
SELECT format('INSERT INTO target (id) SELECT generate_series(%s, %s)', n * 20000, n * 20000 + 19999)
FROM generate_series(0, 3) n \gexec
ANALYZE target;
SELECT node(plan, 'Fuse Join') #>> '{Plans,1,Custom Plan Provider}', node(plan, 'Fuse Scan') -> 'Blocks Read'
FROM plan_of($$MERGE INTO target USING (SELECT * FROM later WHERE metadata$action = 'INSERT') d ON target.id = d.id
    WHEN MATCHED THEN UPDATE SET k = d.k WHEN NOT MATCHED THEN INSERT (id) VALUES (d.id)$$) plan;
SELECT count(k), (SELECT count(*) FROM later) FROM target;

SET client_min_messages = warning;
DROP SCHEMA stream_scan CASCADE;
DROP ROLE regress_stream_scan;
