-- A stream follows changes to its table's columns, and rewrites.
CREATE SCHEMA sf;
SET search_path = sf, public;
CREATE ROLE regress_sf_owner;
GRANT USAGE, CREATE ON SCHEMA sf TO regress_sf_owner;
CREATE TABLE t (id int, name varchar(5), gone int) USING fuse;
CREATE TABLE sink (id int) USING heap;
ALTER TABLE t OWNER TO regress_sf_owner;
CREATE STREAM s ON TABLE t;
CREATE FUNCTION show(stream regclass) RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT to_jsonb(s) - ''{metadata$row_id,metadata$isupdate}''::text[] FROM %s s ORDER BY id', stream);
END $$;
INSERT INTO t VALUES (1, 'a', 10);

-- The table's owner does not own the stream
SET ROLE regress_sf_owner;
ALTER TABLE t ADD more int DEFAULT 7;
ALTER TABLE t RENAME name TO label;
ALTER TABLE t DROP gone, ADD gone text, ALTER label TYPE text COLLATE "C";
ALTER TABLE t ADD metadata$action text;
ALTER TABLE t RENAME more TO metadata$row_id;
RESET ROLE;
INSERT INTO t VALUES (2, 'longer than five', 8, 'back');
SELECT attname, format_type(atttypid, atttypmod), attcollation::regcollation
FROM pg_attribute WHERE attrelid = 's'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;
SELECT show('s');

-- Views on the stream are like views on a table
CREATE VIEW v AS SELECT id, label FROM s;
ALTER TABLE t RENAME label TO name;
SELECT * FROM v ORDER BY id;
ALTER TABLE t ALTER name TYPE varchar;
ALTER TABLE t DROP name;
ALTER TABLE t DROP name CASCADE;
DROP TABLE t;

-- Columns that go with their type, or come and go with a parent's or a row type's
CREATE TYPE mood AS ENUM ('ok');
ALTER TABLE t ADD mood mood DEFAULT 'ok';
DROP TYPE mood CASCADE;
CREATE TABLE parent (id int) USING heap;
ALTER TABLE t INHERIT parent;
ALTER TABLE parent ADD a varchar(3) DEFAULT 'x', ADD b int;
ALTER TABLE parent RENAME a TO c;
ALTER TABLE parent DROP b, ALTER c TYPE varchar(9);
SELECT show('s');
ALTER TABLE t NO INHERIT parent;
CREATE TYPE pair AS (id int, a int);
CREATE TABLE typed OF pair USING fuse;
CREATE STREAM ts ON TABLE typed;
INSERT INTO typed VALUES (1, 2);
ALTER TYPE pair ADD ATTRIBUTE b int CASCADE, DROP ATTRIBUTE a CASCADE;
ALTER TYPE pair RENAME ATTRIBUTE b TO c CASCADE;
ALTER TABLE typed SET SCHEMA public;
SELECT show('ts');
DROP TABLE typed CASCADE;

-- No rewrite while there are unread changes
\set VERBOSITY terse
ALTER TABLE t ALTER id TYPE bigint;
ALTER TABLE t ADD r float8 DEFAULT random();
ALTER TABLE t ADD n serial;
ALTER TABLE t SET UNLOGGED;
INSERT INTO sink SELECT id FROM s;

-- The transaction's own count, also those buffered outside a savepoint
BEGIN;
INSERT INTO t VALUES (3);
SAVEPOINT p;
ALTER TABLE t ALTER id TYPE bigint;
ROLLBACK;
BEGIN;
DELETE FROM t;
ALTER TABLE t ALTER id TYPE bigint;
ROLLBACK;

-- So do initial rows
CREATE STREAM i ON TABLE t SHOW_INITIAL_ROWS = true;
ALTER TABLE t SET UNLOGGED;
DROP STREAM i;

-- Otherwise nothing is skipped or replayed
ALTER TABLE t SET UNLOGGED;
ALTER TABLE t SET LOGGED;
SELECT system$stream_has_data('s'), count(*) FROM s;
INSERT INTO t VALUES (3);
BEGIN;
INSERT INTO sink SELECT id FROM s;
ALTER TABLE t ALTER id TYPE bigint, DROP gone, DROP c, DROP more, ADD n serial;
INSERT INTO t VALUES (4);
DELETE FROM t WHERE id = 1;
COMMIT;
SELECT show('s');
SELECT id FROM sink ORDER BY id;

SET client_min_messages = warning;
DROP SCHEMA sf CASCADE;
DROP ROLE regress_sf_owner;
