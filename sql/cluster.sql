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

CREATE ROLE regress_cluster_other;
GRANT USAGE ON SCHEMA clustering TO regress_cluster_other;
SET ROLE regress_cluster_other;
SELECT fuse.cluster_by('r', 'a');
SELECT * FROM clustering_information('clustering', 'r');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA clustering CASCADE;
DROP ROLE regress_cluster_other;
