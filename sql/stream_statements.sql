-- The statements on streams, each beside its plain form.
CREATE SCHEMA st;
SET search_path = st, public;
CREATE TABLE t (id int) USING fuse;
CREATE TABLE sink (id int) USING heap;
CREATE ROLE regress_st_reader;
CREATE ROLE regress_st_other;
GRANT USAGE, CREATE ON SCHEMA st TO regress_st_reader;
CREATE VIEW listed AS
SELECT name, comment, table_name, mode, show_initial_rows, has_data, stale, invalid_reason
FROM fuse.streams WHERE schema_name = 'st' ORDER BY name;

-- CLONE copies source, mode, comment and offset, and then goes its own way
CREATE STREAM s ON TABLE t APPEND_ONLY = true COMMENT = 'first';
INSERT INTO t VALUES (1);
CREATE STREAM c CLONE s;
SELECT fuse.clone_stream('c2', 's');
CREATE STREAM i ON TABLE t SHOW_INITIAL_ROWS = true;
INSERT INTO sink SELECT id FROM s;
SELECT * FROM listed;
SELECT id FROM c;
CREATE STREAM IF NOT EXISTS c CLONE s;
CREATE OR REPLACE STREAM c CLONE c;
SELECT id FROM c;
CREATE STREAM bad CLONE t;
CREATE STREAM bad CLONE nothing;
CREATE STREAM bad ON TABLE sink;
DROP STREAM c2;
DROP STREAM i;

-- COPY GRANTS: from the replaced stream, else from the cloned one
GRANT SELECT ON STREAM s, c TO regress_st_reader;
REVOKE SELECT ON STREAM c FROM regress_st_reader;
GRANT SELECT (id) ON STREAM c TO regress_st_other;
GRANT SELECT ON STREAM t TO regress_st_reader;
CREATE STREAM with_grants CLONE s COPY GRANTS;
CREATE STREAM without_grants CLONE s;
CREATE OR REPLACE STREAM c CLONE s COPY GRANTS;
CREATE OR REPLACE STREAM s COPY GRANTS ON TABLE t;
SELECT fuse.create_stream('s', 't', or_replace => true, copy_grants => true);
SELECT name, has_table_privilege('regress_st_reader', name::text, 'SELECT') AS reader,
       has_column_privilege('regress_st_other', name::text, 'id', 'SELECT') AS other
FROM listed;
DROP ROLE regress_st_other;
CREATE OR REPLACE STREAM c ON TABLE t;
DROP ROLE regress_st_other;
DROP STREAM with_grants;
DROP STREAM without_grants;

-- A table may be called "stream"
CREATE TABLE stream (id int) USING heap;
GRANT SELECT ON stream TO regress_st_reader \; DROP STREAM IF EXISTS nothing;
DROP TABLE stream;

-- ALTER
ALTER STREAM c SET COMMENT = 'second';
ALTER STREAM c RENAME TO "C 2";
ALTER STREAM "C 2" OWNER TO regress_st_reader;
SELECT name, owner, comment FROM fuse.describe_stream('"C 2"');
ALTER STREAM IF EXISTS "C 2" UNSET COMMENT;
ALTER STREAM IF EXISTS nothing UNSET COMMENT;
ALTER STREAM nothing UNSET COMMENT;
ALTER STREAM t RENAME TO u;
ALTER STREAM s SET APPEND_ONLY = true;

-- SHOW and DESCRIBE are queries
CREATE FUNCTION shown(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE r record;
BEGIN
    FOR r IN EXECUTE statement LOOP
        IF r.schema_name = 'st' THEN RETURN NEXT concat_ws(' ', r.name, r.comment, r.mode); END IF;
    END LOOP;
END $$;
SELECT q, array(SELECT shown(q))
FROM unnest(ARRAY['SHOW STREAMS', 'show streams like ''c%''', 'SHOW STREAMS IN SCHEMA st',
                  'SHOW STREAMS LIKE ''s'' IN st', 'SHOW STREAMS IN public', 'DESC STREAM s',
                  'DESCRIBE STREAM st."C 2"', 'SELECT * FROM fuse.show_streams(''S'', ''st'')']) q;
SHOW STREAMS \gdesc
DESC STREAM nothing;
DESC STREAM t;
SHOW STREAMS IN nowhere;

-- has_data: committed DML only, and for an append-only stream only what adds rows
CREATE STREAM a ON TABLE t APPEND_ONLY = true;
CREATE VIEW has AS SELECT system$stream_has_data('s') AS s, system$stream_has_data('a') AS a;
BEGIN;
INSERT INTO t VALUES (2);
SELECT * FROM has;
ROLLBACK;
SELECT id FROM t FOR UPDATE;
VACUUM FULL t;
SELECT * FROM has;
DELETE FROM t;
SELECT * FROM has;
INSERT INTO sink SELECT id FROM s;
SELECT * FROM has;
BEGIN;
INSERT INTO t VALUES (3);
SELECT fuse.create_stream('between_writes', 't'), fuse.create_stream('untouched', 't');
INSERT INTO t VALUES (4);
SELECT fuse.create_stream('untouched', 't', or_replace => true);
COMMIT;
SELECT system$stream_has_data('between_writes'), system$stream_has_data('untouched');
SELECT system$stream_has_data('t');

-- stale_after counts from the oldest unread commit
SET fuse.max_data_extension_time_in_days = 2;
SELECT stale_after - (SELECT max("timestamp") FROM fuse_snapshot('t')) FROM fuse.describe_stream('s');
SELECT stale_after >= now() + '48 hours' FROM fuse.describe_stream('untouched');
RESET fuse.max_data_extension_time_in_days;

-- Privileges
SET ROLE regress_st_reader;
SET fuse.max_data_extension_time_in_days = 0;
SELECT system$stream_has_data('a');
SELECT system$stream_has_data('s');
SELECT has_data, stale, stale_after FROM fuse.describe_stream('s');
CREATE STREAM mine CLONE a;
CREATE STREAM mine CLONE s;
ALTER STREAM s SET COMMENT = 'mine';
RESET ROLE;
GRANT SELECT (id) ON t TO regress_st_reader;
SET ROLE regress_st_reader;
SELECT system$stream_has_data('s');
RESET ROLE;

-- A stale stream says why, and can only be replaced
UPDATE fuse.stream SET stale = 'e' WHERE relid = 's'::regclass;
SELECT * FROM listed WHERE name = 's';
SELECT id FROM s;
CREATE STREAM bad CLONE s;

-- Event triggers
CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%: %', tg_tag, array(SELECT object_identity FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER regress_st_report ON ddl_command_end EXECUTE FUNCTION report();
CREATE STREAM e ON TABLE t;
ALTER STREAM e RENAME TO f;
ALTER TABLE t ADD more int;
SELECT fuse.drop_stream('f');
DROP EVENT TRIGGER regress_st_report;

SET client_min_messages = warning;
DROP SCHEMA st CASCADE;
DROP ROLE regress_st_reader;
