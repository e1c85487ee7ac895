-- A stream that copies another's offset neither repeats nor skips what its transaction consumed.
CREATE SCHEMA stream_copies;
SET search_path = stream_copies;
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int) USING fuse;
INSERT INTO t VALUES (1);
CREATE STREAM s ON TABLE t SHOW_INITIAL_ROWS = true;
INSERT INTO t VALUES (2);
INSERT INTO t VALUES (3);
INSERT INTO t VALUES (4);

-- The initial rows
BEGIN;
CREATE STREAM earlier CLONE s;
SELECT id FROM s WITH CONSUME;
CREATE STREAM later CLONE s;
COMMIT;
SELECT ARRAY(SELECT id FROM earlier), ARRAY(SELECT id FROM later ORDER BY id);

-- One batch, and then the stream replaces itself
BEGIN;
SELECT id FROM s WITH (consume = true, max_batch_size = 1);
SELECT count(*) FROM t AT (STREAM => s);
CREATE OR REPLACE STREAM s ON TABLE t AT (STREAM => s) APPEND_ONLY = true;
COMMIT;
SELECT ARRAY(SELECT id FROM s ORDER BY id);

-- Consuming that was undone doesn't count
BEGIN;
SAVEPOINT a;
SELECT count(*) FROM s WITH CONSUME;
ROLLBACK TO a;
CREATE OR REPLACE STREAM s CLONE s;
COMMIT;
SELECT ARRAY(SELECT id FROM s ORDER BY id);

-- The transaction's own writes come next time
BEGIN;
INSERT INTO t VALUES (5);
SELECT count(*) FROM s WITH CONSUME;
CREATE OR REPLACE STREAM s CLONE s;
COMMIT;
SELECT ARRAY(SELECT id FROM s ORDER BY id);

SET client_min_messages = warning;
DROP SCHEMA stream_copies CASCADE;
