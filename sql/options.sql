-- Table options in CREATE and ALTER
CREATE SCHEMA options;
SET search_path = options, public;
CREATE FUNCTION options_of(regclass) RETURNS text[] LANGUAGE sql
    AS 'SELECT reloptions FROM pg_class WHERE oid = $1';
CREATE FUNCTION layout(regclass, OUT compression text, OUT blocks bigint, OUT most_rows bigint)
    RETURNS SETOF record LANGUAGE sql
    AS 'SELECT compression, count(*), max(row_count) FROM fuse_block($1) GROUP BY 1 ORDER BY 1';

-- Names and values ignore case, and heap's parameters are accepted.
CREATE TABLE t (id int, note text) USING fuse
    WITH ("COMPRESSION" = 'ZSTD', row_per_block = '2000', fillfactor = 70, block_per_segment = 2,
          block_size_threshold = '10MB', change_tracking, autovacuum_enabled = off,
          toast.autovacuum_enabled = off);
SELECT unnest(options_of('t'));
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 10000) i;
SELECT * FROM layout('t');
SELECT max(block_count) FROM fuse_segment('t');

-- A change holds for blocks written from then on.
ALTER TABLE t SET (compression = snappy, fillfactor = 80, row_per_block = 5000),
    RESET (block_per_segment, block_size_threshold, autovacuum_enabled, change_tracking);
SELECT options_of('t');
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 10000) i;
SELECT * FROM layout('t');

-- TOAST parameters are checked, though they have no effect.
ALTER TABLE t SET (toast.compression = zstd);
ALTER TABLE t SET (toast.autovacuum_enabled = maybe);
ALTER TABLE t SET (toast.autovacuum_enabled = off);

-- Core's own changes and rewrites leave the options alone, and follow them.
ALTER TABLE t SET (autovacuum_enabled = off);
ALTER TABLE t RESET (fillfactor, autovacuum_enabled);
ALTER TABLE t ALTER id TYPE bigint, SET (compression = none);
SELECT * FROM layout('t');
VACUUM FULL t;
SELECT options_of('t');
BEGIN;
ALTER TABLE t RESET (compression, row_per_block);
SELECT options_of('t');
SELECT mode FROM pg_locks WHERE relation = 't'::regclass AND pid = pg_backend_pid();
ROLLBACK;

-- Bad input changes nothing.
ALTER TABLE t SET (compression = gzip);
ALTER TABLE t SET (compression);
ALTER TABLE t SET (row_per_block = 0);
ALTER TABLE t SET (row_per_block = 99999999999999999999);
ALTER TABLE t SET (block_per_segment = many);
ALTER TABLE t SET (block_size_threshold = -1);
ALTER TABLE t SET (change_tracking = maybe);
ALTER TABLE t SET (compression = lz4, compression = zstd);
ALTER TABLE t SET (compression = lz4, rows_per_block = 5);
ALTER TABLE t SET (compression = lz4, fillfactor = 5);
ALTER TABLE t SET (other.compression = lz4);
ALTER TABLE t RESET (compression = lz4);
ALTER TABLE t SET (compression = lz4), DROP COLUMN missing;
ALTER TABLE IF EXISTS missing SET (compression = lz4);
CREATE TABLE bad (id int) USING fuse WITH (compression = gzip);
CREATE TABLE bad (id int) USING fuse WITH (colour = red);
CREATE TABLE bad (id int) USING heap WITH (compression = lz4);
CREATE TABLE IF NOT EXISTS t (id int) USING fuse WITH (compression = lz4);
BEGIN READ ONLY;
ALTER TABLE t SET (compression = lz4);
ROLLBACK;
CREATE ROLE regress_options;
GRANT USAGE ON SCHEMA options TO regress_options;
GRANT ALL ON t TO regress_options;
SET ROLE regress_options;
ALTER TABLE t SET (compression = lz4);
RESET ROLE;
SELECT options_of('t'), to_regclass('bad');

-- A stream turns change_tracking on, whoever makes it, and keeps it on.
GRANT CREATE ON SCHEMA options TO regress_options;
SET ROLE regress_options;
SELECT fuse.create_stream('s', 't');
RESET ROLE;
ALTER TABLE t SET (change_tracking = off);
ALTER TABLE t RESET (change_tracking);
ALTER TABLE t SET ACCESS METHOD heap;
SELECT options_of('t');
SELECT fuse.drop_stream('s');
ALTER TABLE t SET (change_tracking = 0);

-- They go when the table leaves the access method, and can come with it.
ALTER TABLE t SET ACCESS METHOD heap, SET (fillfactor = 60);
SELECT options_of('t');
ALTER TABLE t SET (compression = zstd);
ALTER TABLE t SET ACCESS METHOD fuse, SET (compression = zstd, row_per_block = 4000);
SELECT options_of('t');
SELECT * FROM layout('t');

-- They hold for the rows that the creating statement writes.
CREATE TABLE copied USING fuse WITH (compression = snappy, row_per_block = 2500) AS TABLE t;
SELECT * FROM layout('copied');
CREATE TABLE small USING fuse WITH (block_size_threshold = 200000) AS TABLE t;
SELECT count(*) > 3 AS split, max(block_size) <= 200000 AS within FROM fuse_block('small');
DO $$ BEGIN
    EXECUTE 'EXPLAIN ANALYZE CREATE TABLE explained USING fuse WITH (compression = none) AS TABLE t';
END $$;
SELECT * FROM layout('explained');
CREATE MATERIALIZED VIEW m USING fuse WITH (compression = zstd) AS TABLE t;
SELECT * FROM layout('m');
ALTER MATERIALIZED VIEW m SET (row_per_block = 10000);
REFRESH MATERIALIZED VIEW m;
SELECT * FROM layout('m');

-- The default access method, as in a dump; partitions; a table with a sequence and an index.
SET default_table_access_method = fuse;
CREATE TABLE parent (id int CHECK (id > 0)) PARTITION BY RANGE (id);
CREATE TABLE child PARTITION OF parent DEFAULT WITH (compression = 'snappy');
CREATE TABLE keyed (id serial PRIMARY KEY) WITH (compression = 'zstd');
RESET default_table_access_method;
SELECT relname, reloptions FROM pg_class
WHERE relnamespace = 'options'::regnamespace AND relname ~ '^(parent|child|keyed)' ORDER BY 1;

-- A cached statement keeps its options.
DO $$ BEGIN
    FOR i IN 1..2 LOOP
        CREATE TEMP TABLE scratch (id int) USING fuse WITH (compression = zstd);
        ALTER TABLE scratch SET (row_per_block = 7);
        RAISE NOTICE '%', options_of('scratch');
        DROP TABLE scratch;
    END LOOP;
END $$;

SET client_min_messages = warning;
DROP SCHEMA options CASCADE;
DROP ROLE regress_options;
