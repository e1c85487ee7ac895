-- The native statements on tables, and the names of settings
CREATE SCHEMA table_statements;
SET search_path = table_statements, public;
\pset format unaligned
\pset tuples_only on

CREATE OR REPLACE TABLE t1 (id INT)
  enable_auto_vacuum = 1
  data_retention_num_snapshots_to_keep = 5;
create table t2 (id int) engine = Fuse COMPRESSION = 'ZSTD', Row_Per_Block = 10 fillfactor = 50;
ALTER TABLE t1 SET OPTIONS(data_retention_num_snapshots_to_keep = 3, data_retention_period_in_hours = 2160);
ALTER TABLE t2 UNSET OPTIONS (ROW_PER_BLOCK, fillfactor);
SHOW CREATE TABLE t1;
SHOW CREATE TABLE t2;

-- Mistakes
ALTER TABLE t1 SET OPTIONS (data_retention_period_in_hours = 0);
ALTER TABLE t1 SET OPTIONS (data_retention_period_in_hours = 2161);
ALTER TABLE t1 SET OPTIONS (data_retention_num_snapshots_to_keep = -1);
ALTER TABLE t1 SET OPTIONS (enable_auto_vacuum = 2);
CREATE TABLE bad (a int) snapshot_loc = 'x';
CREATE TABLE bad (a int) ENGINE = MEMORY;
CREATE TABLE bad (a int) USING heap compression = lz4;
CREATE OR REPLACE TABLE IF NOT EXISTS bad (a int);
CREATE TABLE bad (a int) AS DELETE FROM t1;
OPTIMIZE TABLE t1;
\set VERBOSITY terse
ALTER TABLE t1 UNSET OPTIONS (compresion);

-- Settings
SET enable_auto_vacuum = 1;
SHOW enable_auto_vacuum;
RESET enable_auto_vacuum;
SHOW fuse.enable_auto_vacuum;
SET data_retention_time_in_days = 91;
SET data_retention_time_in_days_max = 1;
SELECT count(*) FROM t1;
RESET data_retention_time_in_days_max;
BEGIN;
SET GLOBAL enable_auto_vacuum = 1;
ROLLBACK;

-- A query, which may read the table that it replaces
CREATE OR REPLACE TABLE r AS SELECT 1 AS a;
CREATE OR REPLACE TABLE r compression = none AS SELECT a + 1 AS a FROM r;
CREATE OR REPLACE TABLE r (a bigint PRIMARY KEY, d date, n serial) AS SELECT a + 1, '2020-01-02' FROM r;
CREATE OR REPLACE TABLE r (a bigint PRIMARY KEY, d date, n serial) AS SELECT a + 1, d FROM r;
CREATE TABLE IF NOT EXISTS r (a int) ENGINE = FUSE AS SELECT 9;
CREATE OR REPLACE TABLE r (a int CHECK (a < 0)) AS SELECT a FROM r;
SELECT a, d = '2020-01-02', n FROM r;
SHOW CREATE TABLE r;
DO $$
BEGIN
    FOR i IN 1..2 LOOP
        CREATE OR REPLACE TABLE p (a int) AS SELECT i;
        CREATE OR REPLACE TABLE q AS SELECT a + i AS b FROM p;
        ALTER TABLE q SET OPTIONS (compression = zstd);
        SET LOCAL data_retention_time_in_days = 2;
    END LOOP;
END $$;
SELECT * FROM p, q;
CREATE OR REPLACE TEMP TABLE tmp (a int) AS VALUES (1);
CREATE OR REPLACE TEMP TABLE tmp (a int) AS SELECT a + 1 FROM tmp;
TABLE tmp;
CREATE VIEW v AS TABLE p;
CREATE OR REPLACE TABLE p (a int);
CREATE OR REPLACE TABLE v (a int);
CREATE STREAM s ON TABLE q;
CREATE OR REPLACE TABLE q AS SELECT 1 AS b;
SELECT relname FROM pg_class WHERE relname LIKE 'fuse\_replacing%';

-- What SHOW CREATE TABLE returns makes the same table again.
CREATE TABLE "Odd one" (
    id int GENERATED ALWAYS AS IDENTITY (START 5 INCREMENT 2) PRIMARY KEY,
    "a b" text COLLATE "C" NOT NULL DEFAULT 'it''s' UNIQUE,
    twice int GENERATED ALWAYS AS (id * 2) STORED,
    parent int REFERENCES "Odd one" CHECK (parent > 0)
) block_size_threshold = '1MB';
SHOW CREATE TABLE "Odd one" \gset
\echo :statement
DROP TABLE "Odd one";
:statement;
SELECT statement = :'statement' FROM fuse.show_create_table('"Odd one"');

CREATE MATERIALIZED VIEW "Odd view" ("a b") USING fuse WITH (compression = zstd, cluster_by = '"a b"')
    AS SELECT a FROM p;
SHOW CREATE TABLE "Odd view" \gset
DROP MATERIALIZED VIEW "Odd view";
:statement;
SELECT statement = :'statement', split_part(statement, E'\n', 1) FROM fuse.show_create_table('"Odd view"');
SELECT "a b" FROM "Odd view";
REFRESH MATERIALIZED VIEW "Odd view" WITH NO DATA;
SELECT statement = :'statement' || ' WITH NO DATA' FROM fuse.show_create_table('"Odd view"');

-- SET and UNSET without parentheses
CREATE TABLE bare (a text) USING fuse;
ALTER TABLE bare SET change_tracking = true;
ALTER TABLE IF EXISTS bare SET COMPRESSION = 'zstd', fillfactor = 70 row_per_block = 500; ALTER TABLE bare SET LOGGED;
SELECT reloptions FROM pg_class WHERE oid = 'bare'::regclass;
ALTER TABLE bare UNSET change_tracking, fillfactor;
SELECT reloptions FROM pg_class WHERE oid = 'bare'::regclass;
ALTER TABLE bare SET no_such = 1;
ALTER TABLE bare SET compression =;
ALTER TABLE bare SET compression = lz4,;
ALTER TABLE bare UNSET no_such;
ALTER TABLE bare SET ACCESS METHOD heap;
ALTER TABLE bare SET fillfactor = 60, toast.autovacuum_enabled = off;
SELECT c.reloptions, t.reloptions FROM pg_class c JOIN pg_class t ON t.oid = c.reltoastrelid
WHERE c.oid = 'bare'::regclass;
DROP TABLE bare;

-- Options on tables that can't have them
\set VERBOSITY default
CREATE TABLE parts (a int) PARTITION BY LIST (a) WITH (compression = zstd);
CREATE TABLE parts (a int) PARTITION BY LIST (a);
ALTER TABLE parts SET OPTIONS (compression = zstd);
ALTER TABLE parts CLUSTER BY (a);
ALTER TABLE parts DROP CLUSTER KEY;
CREATE TABLE plain WITH (row_per_block = 5) AS SELECT 1 AS a;
CREATE TABLE plain (a int);
ALTER TABLE plain CLUSTER BY (a);
\set VERBOSITY terse

-- The condition of RECLUSTER can use variables and parameters.
CREATE TABLE mixed (k int, half text) CLUSTER BY (k) row_per_block = 200;
INSERT INTO mixed SELECT n * 37 % 400, 'low' FROM generate_series(1, 400) n;
INSERT INTO mixed SELECT n * 37 % 400 + 400, 'high' FROM generate_series(1, 400) n;
CREATE FUNCTION sort_half(wanted text) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    ALTER TABLE mixed RECLUSTER FINAL WHERE half = wanted;
    RETURN (clustering_information('mixed')).block_depth_histogram;
END $$;
SELECT sort_half('neither');
SELECT sort_half('low');
DO $$ BEGIN EXECUTE 'ALTER TABLE mixed RECLUSTER WHERE k >= $1 -- the rest' USING 400; END $$;
SELECT sort_half(NULL);
ALTER TABLE mixed RECLUSTER WHERE k = $1;
ALTER TABLE mixed RECLUSTER WHERE k = 1, 2;
ALTER TABLE mixed RECLUSTER WHERE k IN (SELECT 1);
ALTER TABLE mixed RECLUSTER LIMIT many;

-- It takes IF EXISTS and ONLY
INSERT INTO mixed SELECT n * 37 % 400, 'low' FROM generate_series(1, 400) n;
ALTER TABLE IF EXISTS ONLY mixed RECLUSTER FINAL;
SELECT sort_half(NULL);
ALTER TABLE IF EXISTS missing RECLUSTER WHERE k > 0;
CREATE TABLE unsorted (k int) PARTITION BY LIST (k);
ALTER TABLE ONLY unsorted RECLUSTER;
DROP TABLE unsorted;

-- Slips in a point
\set VERBOSITY default
SELECT * FROM mixed m AT (OFFSET => -1);
SELECT * FROM mixed AT (OFFSET = -1);
\set VERBOSITY terse

-- Privileges
CREATE ROLE regress_table_statements;
GRANT ALL ON SCHEMA table_statements TO regress_table_statements;
SET ROLE regress_table_statements;
SHOW CREATE TABLE t1;
CREATE OR REPLACE TABLE t1 (a int);
ALTER TABLE t1 SET OPTIONS (enable_auto_vacuum = 0);
SET data_retention_time_in_days_max = 100;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA table_statements CASCADE;
DROP ROLE regress_table_statements;
