-- fuse_snapshot, fuse_segment, fuse_block and fuse.block_bytes
CREATE SCHEMA inspect;
SET search_path = inspect, public;
CREATE TABLE t (id int, note text) USING fuse
    WITH (row_per_block = 2000, block_per_segment = 2, compression = zstd, autovacuum_enabled = off);
CREATE VIEW snapshots AS SELECT operation, segment_count, block_count, row_count FROM fuse_snapshot('t');
CREATE VIEW blocks AS SELECT format, compression, row_count, deleted_count FROM fuse_block('t');

-- Nothing before the first write.
TABLE snapshots;
SELECT * FROM fuse_segment('t');
SELECT * FROM fuse_block('t');

-- A snapshot for each commit; none for a rollback, and locks delete nothing.
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 6000) i;
INSERT INTO t VALUES (0, 'alone');
DELETE FROM t WHERE id BETWEEN 1991 AND 2005;
SELECT count(*) FROM (SELECT FROM t WHERE id < 50 FOR UPDATE) locked;
BEGIN;
SET LOCAL debug_discard_caches = 0; -- too slow for so many rows
DELETE FROM t;
ROLLBACK;
UPDATE t SET note = 'changed' WHERE id = 6000;
TABLE snapshots;
TABLE blocks;
SELECT format_version, block_count, row_count FROM fuse_segment('inspect', 't');

-- The three agree, and snapshots form a chain.
SELECT s.row_count = b.live AS rows, s.bytes_compressed = b.stored AS stored,
       s.bytes_uncompressed = b.plain AS plain, s.bytes_compressed = g.stored AS segments,
       b.names = s.block_count AND g.names = s.segment_count AS distinct_names
FROM (SELECT * FROM fuse_snapshot('inspect', 't') LIMIT 1) s,
     (SELECT sum(row_count - deleted_count) AS live, sum(file_size) AS stored,
             sum(block_size) AS plain, count(DISTINCT block_location) AS names
      FROM fuse_block('inspect', 't')) b,
     (SELECT sum(bytes_compressed) AS stored, count(DISTINCT file_location) AS names
      FROM fuse_segment('t')) g;
SELECT snapshot_id ~ '^[0-9a-f]{32}$' AS id, snapshot_location LIKE '%/' || snapshot_id AS location,
       previous_snapshot_id IS NOT DISTINCT FROM lag(snapshot_id) OVER (ORDER BY "timestamp") AS chain
FROM fuse_snapshot('t');

-- A transaction sees its own blocks, but has a snapshot only once it commits.
BEGIN;
TRUNCATE t;
INSERT INTO t VALUES (1, 'a'), (2, 'b');
DELETE FROM t WHERE id = 1;
SELECT sum(row_count - deleted_count) FROM blocks;
TABLE snapshots LIMIT 1;
INSERT INTO t VALUES (3, 'c');
SAVEPOINT s;
SELECT sum(row_count - deleted_count) FROM blocks;
SELECT sum(row_count) = (SELECT sum(row_count) FROM blocks) AS agree FROM fuse_segment('t');
COMMIT;
SELECT operation, row_count FROM snapshots;

-- A Parquet block is a whole file.
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 2000) i;
SELECT block_location AS parquet FROM fuse_block('t') WHERE format = 'parquet' \gset
SELECT length(file) = file_size AS whole, encode(substr(file, 1, 4), 'escape') AS head,
       encode(substr(file, length(file) - 3), 'escape') AS tail,
       file = fuse.block_bytes('inspect', 't', block_location) AS same
FROM fuse_block('t'), fuse.block_bytes('t', block_location) file WHERE block_location = :'parquet';
SELECT fuse.block_bytes('t', 'nowhere');
\set VERBOSITY sqlstate
SELECT fuse.block_bytes('t', min(block_location)) FROM fuse_block('t') WHERE format = 'inline';
CREATE TABLE other (id int) USING fuse;
SELECT fuse.block_bytes('other', :'parquet');
\set VERBOSITY default

-- Bad arguments.
CREATE TABLE parted (id int) PARTITION BY LIST (id);
SELECT * FROM fuse_snapshot('pg_class');
SELECT * FROM fuse_segment('parted');
SELECT * FROM fuse_block('inspect', 'missing');
SELECT * FROM fuse_block(0);
SELECT count(*) FROM fuse_block(NULL);

-- SELECT on the whole table describes it; only its owner reads files, and not past a policy.
CREATE ROLE regress_inspect;
GRANT USAGE ON SCHEMA inspect TO regress_inspect;
GRANT SELECT (id) ON t TO regress_inspect;
SET ROLE regress_inspect;
SELECT count(*) FROM fuse_snapshot('t');
SELECT count(*) FROM fuse_segment('t');
SELECT count(*) FROM fuse_block('inspect', 't');
RESET ROLE;
GRANT SELECT ON t TO regress_inspect;
SET ROLE regress_inspect;
SELECT count(*) FROM fuse_snapshot('t');
SELECT fuse.block_bytes('t', :'parquet');
RESET ROLE;
ALTER TABLE t OWNER TO regress_inspect;
SET ROLE regress_inspect;
SELECT length(fuse.block_bytes('t', :'parquet')) > 0 AS readable;
ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT fuse.block_bytes('t', :'parquet');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA inspect CASCADE;
DROP ROLE regress_inspect;
