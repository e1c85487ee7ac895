-- Compaction.  Dead rows go only once no snapshot sees them, so the tests of that use temporary
-- tables, whose horizon no other session holds back.
\set VERBOSITY terse
CREATE SCHEMA compact;
SET search_path = compact, public;
CREATE FUNCTION layout(t regclass, OUT segments bigint, OUT blocks bigint[]) LANGUAGE sql AS
    'SELECT (SELECT count(*) FROM fuse_segment(t)),
            (SELECT array_agg(row_count ORDER BY row_count DESC) FROM fuse_block(t))';
CREATE FUNCTION snapshots(t regclass) RETURNS bigint LANGUAGE sql AS
    'SELECT count(*) FROM fuse_snapshot(t)';
CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
    EXECUTE format('SELECT count(*) || md5(string_agg(q::text, '','' ORDER BY q::text)) FROM (%s) q',
                   query) INTO result;
    RETURN result;
END $$;
CREATE PROCEDURE trickle(t regclass, first int, last int) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN first..last LOOP
        EXECUTE format('INSERT INTO %s (id, v) VALUES ($1, ''v'' || $1)', t) USING i;
        COMMIT;
    END LOOP;
END $$;
SET synchronous_commit = off;

-- Nothing that can be read changes.
CREATE TEMP TABLE t (id int PRIMARY KEY, gone int, v text) USING fuse WITH (row_per_block = 20);
CREATE STREAM whole ON TABLE t;
CALL trickle('t', 1, 30);
INSERT INTO t SELECT i, i, repeat('x', i) FROM generate_series(31, 70) i;
SELECT snapshot_id AS early FROM fuse_snapshot('t') ORDER BY "timestamp" DESC LIMIT 1 \gset
CREATE STREAM standard ON TABLE t;
CREATE STREAM appended ON TABLE t APPEND_ONLY = true;
ALTER TABLE t DROP COLUMN gone, ADD COLUMN added numeric DEFAULT 1.50;
CALL trickle('t', 71, 75);
UPDATE t SET v = NULL WHERE id IN (2, 31, 72);
DELETE FROM t WHERE id IN (3, 73) OR id BETWEEN 51 AND 60;
CREATE TEMP TABLE reads AS SELECT query FROM (VALUES
    ('SELECT ctid, * FROM t'),
    ('SELECT (SELECT t FROM t WHERE id = i) FROM generate_series(1, 80) i'),
    ('SELECT * FROM whole'), ('SELECT * FROM standard'), ('SELECT * FROM appended'),
    (format('SELECT * FROM t AT (SNAPSHOT => %L)', :'early'))) v(query);
SELECT array_agg(digest(query)) AS digests FROM reads \gset
CREATE TEMP VIEW changed AS SELECT query FROM reads WHERE digest(query) = ANY (:'digests') IS NOT TRUE;
SET enable_seqscan = off;
SELECT segments, cardinality(blocks) FROM layout('t');

BEGIN;
SELECT fuse.optimize('t', 'compact');
SELECT * FROM layout('t');
TABLE changed;
ROLLBACK;
SELECT segments, cardinality(blocks) FROM layout('t');
TABLE changed;

BEGIN;
DECLARE c CURSOR FOR SELECT id, v, added FROM t WHERE id % 25 < 4 AND id + 0 < 52;
FETCH 2 FROM c;
SELECT fuse.optimize('t', 'COMPACT');
FETCH ALL FROM c;
COMMIT;
SELECT * FROM layout('t');
TABLE changed;
SELECT operation, row_count FROM fuse_snapshot('t') ORDER BY "timestamp" DESC LIMIT 1;
RESET enable_seqscan;

-- A second run does nothing, and row ids have stayed.
SELECT snapshots('t') AS before \gset
SELECT fuse.optimize('t', 'compact'), fuse.optimize('t', 'compact segment');
SELECT snapshots('t') - :before AS new_snapshots;
CREATE TEMP TABLE ids AS SELECT id, metadata$row_id AS row_id FROM whole;
UPDATE t SET v = 'again' WHERE id IN (2, 4);
SELECT id, v, metadata$action, metadata$isupdate, metadata$row_id = row_id AS same_id
FROM standard JOIN ids USING (id) WHERE id IN (2, 4) ORDER BY 1, 3;
INSERT INTO t VALUES (4);
INSERT INTO t VALUES (3);

-- The transaction's own writes are left alone, and it can compact twice.
BEGIN;
INSERT INTO t VALUES (100);
DELETE FROM t WHERE id < 10;
SELECT fuse.optimize('t', 'compact', 2), fuse.optimize('t', 'compact');
SELECT count(*), sum(id) FROM t;
COMMIT;
SELECT count(*), sum(id) FROM t;

-- Dead blocks go.  A few deletions are only merged.
CREATE TEMP TABLE d (id int, v text) USING fuse WITH (row_per_block = 100);
INSERT INTO d SELECT generate_series(1, 300);
DELETE FROM d WHERE id = 1;
DELETE FROM d WHERE id = 2;
DELETE FROM d WHERE id > 200;
SELECT fuse.optimize('d', 'compact');
SELECT * FROM layout('d');
SELECT count(*), sum(id) FROM d;
SELECT row_count FROM fuse.deletion
WHERE retired = '0' AND storage = (SELECT storage FROM fuse.storage WHERE relid = 'd'::regclass);
DELETE FROM d;
SELECT fuse.optimize('d', 'compact');
SELECT * FROM layout('d');
SELECT row_count FROM fuse_snapshot('d') ORDER BY "timestamp" DESC LIMIT 1;

-- Segments, and LIMIT.
CREATE TEMP TABLE s (id int, v text) USING fuse WITH (block_per_segment = 4);
CALL trickle('s', 1, 10);
SELECT fuse.optimize('s', 'compact segment', 3);
SELECT * FROM layout('s');
SELECT fuse.optimize('s', 'compact segment');
SELECT * FROM layout('s');
SELECT fuse.optimize('s', 'compact', 2);
SELECT * FROM layout('s');
SELECT array_agg(id ORDER BY id) FROM s;

-- With a cluster key the rows are sorted across the new blocks.
CREATE TEMP TABLE k (id int, v text) USING fuse WITH (row_per_block = 4, cluster_by = '(-id)');
CALL trickle('k', 1, 10);
SELECT fuse.optimize('k', 'compact');
SELECT array_agg(id) FROM k;

-- Partitions, and what is refused.
CREATE TABLE p (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (4) USING fuse;
CREATE TABLE p2 PARTITION OF p DEFAULT USING heap;
SELECT fuse.optimize('p', 'compact');
CALL trickle('p', 1, 5);
SELECT fuse.optimize('p', 'compact');
SELECT * FROM layout('p1');
SELECT fuse.optimize('p2', 'compact');
SELECT fuse.optimize('p1', 'shrink');
SELECT fuse.optimize('p1', 'compact', 0);
SELECT fuse.optimize(NULL, 'compact');
BEGIN READ ONLY;
SELECT fuse.optimize('p1', 'compact');
ROLLBACK;
CREATE ROLE regress_compact;
GRANT USAGE ON SCHEMA compact TO regress_compact;
GRANT ALL ON p1 TO regress_compact;
SET ROLE regress_compact;
SELECT fuse.optimize('p1', 'compact');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA compact CASCADE;
DISCARD TEMP;
DROP ROLE regress_compact;
