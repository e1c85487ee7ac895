-- Consuming through cursors, COPY and deferred triggers.
CREATE SCHEMA stream_cursors;
SET search_path = stream_cursors;
\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int) USING fuse;
CREATE TABLE sink (id int) USING heap;
CREATE STREAM s ON TABLE t;
CREATE VIEW unread AS SELECT ARRAY(SELECT id FROM s ORDER BY id);
INSERT INTO t VALUES (1), (2);

-- A cursor consumes when it is fetched from, unless that is rolled back
BEGIN;
DECLARE never CURSOR FOR SELECT id FROM s WITH CONSUME;
DECLARE undone CURSOR FOR SELECT id FROM s WITH CONSUME;
SAVEPOINT a;
FETCH undone;
ROLLBACK TO a;
COMMIT;
TABLE unread;
BEGIN;
DECLARE resumed CURSOR FOR SELECT id FROM s WITH CONSUME;
SAVEPOINT a;
FETCH resumed;
ROLLBACK TO a;
FETCH resumed;
COMMIT;
TABLE unread;

-- It must be fetched to its last row, as must a query for PL/pgSQL's INTO
INSERT INTO t VALUES (-1), (-2);
BEGIN;
DECLARE cut_short CURSOR FOR SELECT id FROM s WITH CONSUME ORDER BY id;
FETCH cut_short;
COMMIT;
DO 'DECLARE n int; BEGIN SELECT id INTO n FROM s WITH CONSUME; END';
TABLE unread;

-- Catching the error doesn't help, and neither does a COMMIT before the loop has seen them all
BEGIN;
DECLARE cut_short CURSOR FOR SELECT id FROM s WITH CONSUME ORDER BY id;
FETCH cut_short;
SAVEPOINT a;
CLOSE cut_short;
ROLLBACK TO a;
COMMIT;
BEGIN;
DECLARE failing CURSOR FOR SELECT 2 / (id + 2) FROM s WITH CONSUME;
FETCH failing;
SAVEPOINT a;
FETCH failing;
ROLLBACK TO a;
COMMIT;
DO 'DECLARE n int; BEGIN FOR n IN SELECT id FROM s WITH CONSUME LOOP COMMIT; END LOOP; END';
TABLE unread;
DO 'DECLARE n int; BEGIN SELECT count(*) INTO n FROM s WITH CONSUME; END';
TABLE unread;

-- Nor may a held cursor keep unfetched rows past its commit
INSERT INTO t VALUES (3);
DECLARE held CURSOR WITH HOLD FOR SELECT id FROM s WITH CONSUME;
TABLE unread;
BEGIN;
DECLARE held SCROLL CURSOR WITH HOLD FOR SELECT id FROM s WITH CONSUME;
FETCH ALL held;
COMMIT;
FETCH FIRST held;
CLOSE held;
TABLE unread;

-- COPY consumes only as its query does
INSERT INTO t VALUES (4);
COPY s (id) TO STDOUT;
TABLE unread;
COPY (INSERT INTO sink SELECT id FROM s RETURNING id) TO STDOUT;
TABLE unread;

-- A deferred trigger consumes during the commit
CREATE FUNCTION drain() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO sink SELECT id FROM s; RETURN NULL; END';
CREATE CONSTRAINT TRIGGER drain AFTER INSERT ON t INITIALLY DEFERRED
    FOR EACH ROW WHEN (new.id = 6) EXECUTE FUNCTION drain();
INSERT INTO t VALUES (5);
INSERT INTO t VALUES (6);
SELECT ARRAY(SELECT id FROM sink ORDER BY id), * FROM unread;

SET client_min_messages = warning;
DROP SCHEMA stream_cursors CASCADE;
