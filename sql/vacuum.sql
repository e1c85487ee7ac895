-- Retention and vacuum.  The table is temporary, so that no other connection's snapshot matters.
-- test/test_vacuum.py covers the reuse of pages.
CREATE TEMP TABLE t (id int, v text) USING fuse
    WITH (data_retention_num_snapshots_to_keep = 3);
CREATE TEMP VIEW kept AS SELECT row_count, operation FROM fuse_snapshot('t');
INSERT INTO t SELECT g, 'first' FROM generate_series(1, 1000) g;
SELECT snapshot_id AS first FROM fuse_snapshot('t') \gset
TRUNCATE t;
INSERT INTO t VALUES (1, 'a');
SELECT snapshot_id AS third FROM fuse_snapshot('t') LIMIT 1 \gset
INSERT INTO t VALUES (2, 'b');
UPDATE t SET v = 'c' WHERE id = 2;

-- Nothing expires until vacuum runs, and a dry run only reports.
VACUUM TABLE t DRY RUN;
TABLE kept;
SELECT count(*) FROM t AT (SNAPSHOT => :'first');
VACUUM TABLE t;
TABLE kept;
SELECT * FROM t AT (SNAPSHOT => :'third');
\set VERBOSITY terse
SELECT count(*) FROM t AT (SNAPSHOT => :'first');
SELECT count(*) FROM t BEFORE (SNAPSHOT => :'third');

-- Stock VACUUM and VACUUM FULL apply the same retention.
INSERT INTO t VALUES (3, 'd');
VACUUM t;
TABLE kept;
INSERT INTO t VALUES (4, 'e');
VACUUM FULL t;
TABLE kept;
SELECT * FROM t ORDER BY id;

-- So does PURGE, which can be rolled back.
INSERT INTO t VALUES (5, 'f');
BEGIN;
OPTIMIZE TABLE t PURGE;
SELECT count(*) FROM kept;
ROLLBACK;
BEGIN;
SAVEPOINT before_purge;
OPTIMIZE TABLE t PURGE;
ROLLBACK TO before_purge;
COMMIT;
SELECT count(*) FROM kept;
OPTIMIZE TABLE t PURGE;
SELECT count(*) FROM kept;

-- A stream keeps what it has not read, though time travel no longer reaches it.
ALTER TABLE t SET (data_retention_num_snapshots_to_keep = 1);
CREATE STREAM pg_temp.s ON TABLE t;
CREATE STREAM pg_temp.inserts ON TABLE t APPEND_ONLY = true;
INSERT INTO t SELECT g, 'gone' FROM generate_series(11, 510) g;
TRUNCATE t;
INSERT INTO t VALUES (6, 'g');
VACUUM TABLE t;
TABLE kept;
SELECT id, v, metadata$action FROM s ORDER BY id;
SELECT count(*) FROM inserts;
SELECT count(*) FROM t AT (STREAM => s);
SELECT count(*) FROM inserts WITH (max_batch_size = 1);

-- Past its limit it goes stale, unless it has nothing to read.
SELECT count(*) FROM inserts WITH CONSUME;
DELETE FROM t;
SET fuse.max_data_extension_time_in_days = 0;
VACUUM t;
RESET fuse.max_data_extension_time_in_days;
SELECT name, stale FROM fuse.streams ORDER BY name;
\set VERBOSITY default
SELECT * FROM s;
\set VERBOSITY terse
INSERT INTO t VALUES (7, 'h');
SELECT id FROM inserts;
CREATE OR REPLACE STREAM pg_temp.s ON TABLE t;
SELECT count(*) FROM s;
DROP STREAM s;
DROP STREAM inserts;

-- With enable_auto_vacuum every write trims the history, and so does ALTER TABLE.
ALTER TABLE t SET (enable_auto_vacuum = 1, data_retention_num_snapshots_to_keep = 3);
INSERT INTO t VALUES (8, 'i');
INSERT INTO t SELECT g, 'j' FROM generate_series(101, 600) g;
DELETE FROM t WHERE id = 8;
UPDATE t SET v = 'k' WHERE id > 100;
TABLE kept;
ALTER TABLE t SET (data_retention_num_snapshots_to_keep = 2);
TABLE kept;

-- By time, all that is recent stays.
ALTER TABLE t RESET (data_retention_num_snapshots_to_keep);
INSERT INTO t VALUES (9, 'l');
VACUUM t;
TABLE kept;

-- What is refused.
BEGIN;
VACUUM TABLE t;
ROLLBACK;
CALL fuse.vacuum('kept');
CALL fuse.vacuum(NULL);
CREATE ROLE regress_vacuumer;
SET ROLE regress_vacuumer;
VACUUM TABLE t;
RESET ROLE;

DROP ROLE regress_vacuumer;
DROP VIEW kept;
DROP TABLE t;
