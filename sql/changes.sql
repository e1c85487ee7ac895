-- The CHANGES clause
\set VERBOSITY terse
CREATE SCHEMA changes;
SET search_path = changes, public;
CREATE FUNCTION head(t regclass) RETURNS text LANGUAGE sql AS
    'SELECT snapshot_id FROM fuse_snapshot(t) ORDER BY "timestamp" DESC LIMIT 1';

CREATE TABLE t (id int PRIMARY KEY, gone int, v text) USING fuse;
ALTER TABLE t DROP COLUMN gone;
INSERT INTO t VALUES (0, 'untracked');
SELECT head('t') AS untracked \gset
CREATE STREAM tracker ON TABLE t;
INSERT INTO t VALUES (1, 'a'), (2, 'b');
SELECT head('t') AS first \gset
CREATE STREAM s ON TABLE t;
UPDATE t SET v = 'changed' WHERE id = 1;
INSERT INTO t VALUES (3, 'c'), (4, 'd');
SELECT head('t') AS second \gset
DELETE FROM t WHERE id IN (2, 4);
\set since 'CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => ''' :first ''')'

-- A stream's columns and rows, row ids included.
SELECT id, v, metadata$action, t.metadata$isupdate FROM t :since ORDER BY 1, 3;
SELECT * FROM t :since LIMIT 0;
(SELECT * FROM t :since EXCEPT ALL TABLE s) UNION ALL (TABLE s EXCEPT ALL SELECT c.* FROM t :since c);
SELECT id, v FROM t CHANGES (INFORMATION => APPEND_ONLY) AT (SNAPSHOT => :'first') ORDER BY 1;

-- AT omits the commit and BEFORE reports it; END includes its own.
SELECT id, v, metadata$action FROM t :since END (SNAPSHOT => :'second') ORDER BY 1, 3;
SELECT a, b FROM changes.t CHANGES (INFORMATION => DEFAULT) BEFORE (SNAPSHOT => :'first')
    END (SNAPSHOT => :'first') AS c (a, b) ORDER BY 1;

-- It consumes nothing, and shows only commits.
CREATE TABLE copy AS SELECT id, v FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's');
SELECT (SELECT count(*) FROM copy) AS copied, count(*) FROM s;
BEGIN;
INSERT INTO t VALUES (9, 'own');
SELECT count(*) FROM t :since;
ROLLBACK;

-- The table's key says nothing about its changes.
SELECT id, v FROM t :since GROUP BY id, v ORDER BY 1, 2;
SELECT count(*) FROM (VALUES (1)) one (id) LEFT JOIN t :since USING (id);
SELECT id, v FROM t :since GROUP BY id;
SELECT n, metadata$action FROM generate_series(0, 2) n LEFT JOIN t :since c ON id = n ORDER BY 1, 2;
EXPLAIN (COSTS OFF) SELECT id FROM t :since;

-- Views, parameters, functions and the plain form.
CREATE VIEW recent AS SELECT id, metadata$action FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's');
SELECT pg_get_viewdef('recent') AS definition \gset
CREATE VIEW restored AS :definition
SELECT * FROM restored ORDER BY 1, 2;
SELECT count(metadata$row_id) FROM (t TABLESAMPLE fuse.changes('default', fuse.at(snapshot => :'first'), NULL)
    CROSS JOIN fuse.change_columns()) c;
PREPARE counted (text) AS SELECT count(*) FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => $1);
SET plan_cache_mode = force_generic_plan;
EXECUTE counted(:'first');
EXECUTE counted(:'second');
RESET plan_cache_mode;
CREATE FUNCTION counted(since text) RETURNS bigint LANGUAGE plpgsql AS
    'BEGIN RETURN (SELECT count(*) FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => since)); END';
CREATE FUNCTION inlined(since text) RETURNS SETOF text LANGUAGE sql STABLE AS
    'SELECT metadata$action FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => since)';
SELECT counted(:'first'), count(*) FROM inlined(:'second');
SELECT (SELECT count(*) FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => point))
FROM (VALUES (:'first'), (:'second')) points (point);
SELECT n, count(*) FROM (VALUES (1, :'first'), (2, :'second')) p (n, point),
    LATERAL (SELECT * FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => point)) c
GROUP BY n ORDER BY n;
WITH mark AS MATERIALIZED (SELECT :'second' AS point)
SELECT id FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => (SELECT point FROM mark)) ORDER BY 1;
SELECT id FROM t WHERE EXISTS (SELECT FROM t :since c WHERE c.id = t.id AND metadata$isupdate);
SELECT count(*) FROM (SELECT id FROM t :since UNION ALL SELECT id FROM t :since) u WHERE id = 1;
MERGE INTO copy USING t :since c ON copy.id = c.id AND copy.v = c.v
WHEN MATCHED AND metadata$action = 'DELETE' THEN DELETE;
SELECT * FROM copy ORDER BY id;

-- Privileges, column grants and row security are the table's.
CREATE ROLE regress_changes;
GRANT USAGE ON SCHEMA changes TO regress_changes;
SET ROLE regress_changes;
SELECT metadata$action FROM t :since;
RESET ROLE;
GRANT SELECT (id) ON t TO regress_changes;
SET ROLE regress_changes;
SELECT id, metadata$action FROM t :since ORDER BY 1, 2;
SELECT v FROM t :since;
SELECT c FROM t :since c;
RESET ROLE;
CREATE VIEW shown AS SELECT v FROM t :since;
GRANT SELECT ON shown TO regress_changes;
SET ROLE regress_changes;
SELECT count(v) FROM shown;
RESET ROLE;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON t USING (v IN (SELECT 'b' UNION SELECT 'c'));
SET ROLE regress_changes;
SELECT id, metadata$action FROM generate_series(1, 1), t :since ORDER BY 1, 2;
RESET ROLE;

-- Refusals.
SELECT * FROM t CHANGES (INFORMATION => DEFAULT) BEFORE (SNAPSHOT => :'untracked');
SELECT * FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => :'second') END (SNAPSHOT => :'first');
SELECT * FROM t CHANGES (INFORMATION => ALL) AT (OFFSET => 0);
SELECT * FROM t CHANGES (INFORMATION => DEFAULT);
SELECT * FROM copy CHANGES (INFORMATION => DEFAULT) AT (OFFSET => 0);
SELECT * FROM t :since FOR UPDATE;
DELETE FROM t CHANGES (INFORMATION => DEFAULT) AT (OFFSET => 0);
SELECT * FROM t TABLESAMPLE fuse.changes('default', fuse.at(snapshot => :'first'), NULL);
SELECT * FROM fuse.change_columns();

SET client_min_messages = warning;
DROP SCHEMA changes CASCADE;
DROP ROLE regress_changes;
