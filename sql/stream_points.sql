-- Streams that start at a point, and the change_tracking option.
CREATE SCHEMA sp;
SET search_path = sp, public;
CREATE TABLE t (id int) USING fuse;
INSERT INTO t VALUES (1);
SELECT snapshot_id AS first FROM fuse_snapshot('t') LIMIT 1 \gset
INSERT INTO t VALUES (2);
CREATE STREAM s ON TABLE t AT (SNAPSHOT => :'first');
SELECT clock_timestamp() AS untracked \gset
ALTER TABLE t SET (change_tracking = true);
CREATE STREAM s ON TABLE t AT (TIMESTAMP => :'untracked'::timestamptz);
CREATE STREAM s ON TABLE t AT (SNAPSHOT => :'first');

-- AT omits a commit, and BEFORE reports it
INSERT INTO t VALUES (3);
SELECT snapshot_id AS third, "timestamp" AS third_time FROM fuse_snapshot('t') LIMIT 1 \gset
INSERT INTO t VALUES (4);
CREATE STREAM s ON TABLE t BEFORE (SNAPSHOT => :'third');
CREATE STREAM by_time ON TABLE t AT (TIMESTAMP => :'third_time'::timestamptz) APPEND_ONLY = true;
SELECT fuse.create_stream('plain', 't', point => fuse.before("timestamp" => :'third_time'));
SELECT array(SELECT id FROM s ORDER BY id) AS s, array(SELECT id FROM by_time) AS by_time,
       array(SELECT id FROM plain ORDER BY id) AS plain;

-- AT (STREAM) copies only the offset, also from the stream being replaced
CREATE OR REPLACE STREAM by_time ON TABLE t AT (STREAM => by_time);
SELECT id, mode FROM by_time, fuse.describe_stream('by_time');
DO $$
DECLARE moment timestamptz := (SELECT max("timestamp") FROM fuse_snapshot('t'));
BEGIN
    CREATE OR REPLACE STREAM plain ON TABLE t BEFORE (TIMESTAMP => moment);
END $$;
SELECT id FROM plain;

-- Tracking stays on while there is a stream, and begins anew after it was off
ALTER TABLE t SET (change_tracking = false);
ALTER TABLE t RESET (change_tracking);
DROP STREAM s;
DROP STREAM by_time;
DROP STREAM plain;
ALTER TABLE t SET (change_tracking = false);
INSERT INTO t VALUES (5);
CREATE STREAM s ON TABLE t;
CREATE STREAM late ON TABLE t AT (SNAPSHOT => :'third');

-- A table that was created with the option has had it all along
CREATE TABLE u (id int) USING fuse WITH (change_tracking = true);
INSERT INTO u VALUES (1);
SELECT snapshot_id AS first FROM fuse_snapshot('u') LIMIT 1 \gset
CREATE STREAM us ON TABLE u BEFORE (SNAPSHOT => :'first');
SELECT id FROM us;

SET client_min_messages = warning;
DROP SCHEMA sp CASCADE;
