-- Cluster keys: sorted writes, RECLUSTER and clustering_information().
CREATE SCHEMA clustering;
SET search_path = clustering, public;

-- A write is sorted, with NULLs last.
CREATE TABLE w (a int, b text) USING fuse WITH (cluster_by = 'A%3, upper(b)', row_per_block = 5);
INSERT INTO w VALUES (NULL, 'n'), (2, 'x'), (4, 'b'), (1, 'a'), (3, 'z');
SELECT ctid, * FROM w;

-- The key follows its columns, and the block stays clustered under a new name.
ALTER TABLE w RENAME a TO "Long name";
INSERT INTO w VALUES (NULL, 'z');
SELECT * FROM clustering_information('w');
ALTER TABLE w ALTER "Long name" TYPE bigint;
SELECT * FROM w;
\set VERBOSITY sqlstate
ALTER TABLE w ALTER "Long name" TYPE text;
\set VERBOSITY terse
ALTER TABLE w DROP b;
SELECT * FROM clustering_information('w');

-- The key and bloom_index_columns follow one column together, in either order, and in children.
CREATE TABLE parent (a int, b int) USING fuse WITH (cluster_by = 'a + 1', bloom_index_columns = 'a, b');
CREATE TABLE child (c int) INHERITS (parent) USING fuse
WITH (bloom_index_columns = 'c, a', cluster_by = 'c, a', row_per_block = 2);
CREATE TABLE grandchild () INHERITS (child) USING fuse
WITH (cluster_by = 'b', bloom_index_columns = 'a', row_per_block = 2);
CREATE VIEW family AS
SELECT relname, reloptions FROM pg_class
WHERE oid IN ('parent'::regclass, 'child'::regclass, 'grandchild'::regclass) ORDER BY 1;
ALTER TABLE parent RENAME a TO "A z";
TABLE family;
ALTER TABLE parent ALTER "A z" TYPE bigint, ALTER "A z" SET NOT NULL;
INSERT INTO child VALUES (2, 0, 0), (1, 0, 0);
TABLE parent;
ALTER TABLE parent DROP "A z";
TABLE family;
INSERT INTO grandchild VALUES (2, 0), (1, 0);
TABLE parent;

-- What a key can't be.
CREATE TABLE r (a int, j json) USING fuse;
CREATE FUNCTION mine(int) RETURNS int IMMUTABLE RETURN $1;
SELECT fuse.cluster_by('r', 'nothing');
SELECT fuse.cluster_by('r', 'a + random()');
SELECT fuse.cluster_by('r', 'mine(a)');
SELECT fuse.cluster_by('r', 'j');
SELECT fuse.cluster_by('r', 'ctid');
SELECT fuse.cluster_by('r', '1');
SELECT fuse.cluster_by('r', 'sum(a)');
SELECT fuse.cluster_by('r', 'a FROM r');
SELECT fuse.cluster_by('r', 'a; DROP TABLE r');
ALTER TABLE r SET (cluster_by = '(SELECT 1)');

-- An expression's error fails the write and nothing else.
SELECT fuse.cluster_by('r', '1 / a');
INSERT INTO r VALUES (0);
INSERT INTO r VALUES (1);
SELECT fuse.cluster_by('r', NULL);
INSERT INTO r VALUES (0);
SELECT a FROM r;

-- Reclustering moves rows between blocks and changes nothing else.
CREATE TABLE t (k int, v int, note text) USING fuse WITH (row_per_block = 200);
CREATE INDEX ON t (v);
INSERT INTO t SELECT i * 37 % 1000, i, repeat('x', i % 200) FROM generate_series(1, 1000) i;
SELECT snapshot_id AS loaded FROM fuse_snapshot('t') LIMIT 1 \gset
CREATE STREAM s ON TABLE t APPEND_ONLY = false;
UPDATE t SET note = 'changed' WHERE v % 10 = 0;
DELETE FROM t WHERE v % 7 = 0;
CREATE TABLE rows_before AS SELECT ctid AS tid, * FROM t;
CREATE TEMP VIEW changes AS SELECT count(*), md5(string_agg(s::text, '' ORDER BY s::text)) FROM s;
SELECT md5 AS changes_before FROM changes \gset
SELECT fuse.recluster('t');
SELECT fuse.cluster_by('t', 'k');
SELECT total_block_count, average_overlaps, average_depth FROM clustering_information('t');
SELECT fuse.recluster('t', true, 'k < 0');
SELECT fuse.recluster('t', true, 'true; DROP TABLE t');
SELECT fuse.recluster('t', true, "limit" => 0);
SELECT fuse.recluster('t', true, 'v BETWEEN 1 AND 400', 2);
SELECT average_depth > 1 AS overlapping FROM clustering_information('t');
SELECT fuse.recluster('t', true);
SELECT average_overlaps, average_depth FROM clustering_information('clustering', 't');
SELECT count(*) AS snapshots FROM fuse_snapshot('t') \gset
SELECT fuse.recluster('t', true);
SELECT count(*) = :snapshots AS nothing_to_do FROM fuse_snapshot('t');
(SELECT ctid, * FROM t EXCEPT ALL TABLE rows_before) UNION ALL (TABLE rows_before EXCEPT ALL SELECT ctid, * FROM t);
SELECT count > 0 AS some, md5 = :'changes_before' AS same FROM changes;
SELECT count(*), sum(k) FROM t AT (SNAPSHOT => :'loaded');
SET enable_seqscan = off;
SELECT count(*), count((SELECT 1 FROM t WHERE t.v = b.v AND t.ctid = b.tid AND t.k = b.k)) FROM rows_before b;
RESET enable_seqscan;

-- Blocks that share one key only touch.
CREATE TABLE d (k int) USING fuse WITH (row_per_block = 200, cluster_by = 'k');
INSERT INTO d SELECT i % 2 FROM generate_series(1, 1000) i;
SELECT fuse.recluster('d', true);
SELECT * FROM clustering_information('d');

-- Three piles in one segment, around a block that overlaps none, with deleted rows in each.
CREATE TABLE p (k int) USING fuse WITH (row_per_block = 4, cluster_by = 'k');
INSERT INTO p SELECT base + i FROM unnest('{0, 10, 30}'::int[]) base, unnest('{1, 3, 5, 7, 2, 4, 6, 8}'::int[]) i
ORDER BY base, i % 2;
INSERT INTO p VALUES (20), (21);
DELETE FROM p WHERE k % 10 = 3;
SELECT fuse.recluster('p', true);
SELECT total_block_count, average_overlaps FROM clustering_information('p');
SELECT array_agg(k ORDER BY k), (SELECT row_count FROM fuse.tables WHERE relid = 'p'::regclass) FROM p;

-- Compaction sorts what it merges.
CREATE TABLE m (k int) USING fuse WITH (cluster_by = '-k');
INSERT INTO m VALUES (1), (3);
INSERT INTO m VALUES (2), (4);
SELECT fuse.optimize('m', 'compact');
SELECT array_agg(k) FROM m;

CREATE ROLE regress_cluster_other;
GRANT USAGE ON SCHEMA clustering TO regress_cluster_other;
SET ROLE regress_cluster_other;
SELECT fuse.cluster_by('r', 'a');
SELECT fuse.recluster('t');
SELECT * FROM clustering_information('clustering', 'r');
RESET ROLE;

-- RECLUSTER goes through a partitioned table to the partitions that have a key.
CREATE TABLE parts (p int, k int) PARTITION BY LIST (p);
CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1) USING fuse
    WITH (row_per_block = 200, cluster_by = 'k');
CREATE TABLE part_2 PARTITION OF parts FOR VALUES IN (2) USING fuse;
INSERT INTO parts SELECT g % 2 + 1, g * 37 % 1200 FROM generate_series(1, 1200) g;
SELECT total_block_count, average_overlaps FROM clustering_information('part_1');
ALTER TABLE parts RECLUSTER FINAL;
SELECT total_block_count, average_overlaps FROM clustering_information('part_1');
DROP TABLE parts;

SET client_min_messages = warning;
DROP SCHEMA clustering CASCADE;
DROP ROLE regress_cluster_other;
