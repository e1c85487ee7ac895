-- Each form of ALTER TABLE, with rows in blocks, rows still buffered and deletions pending.
-- Expected errors: 23502, 23514, 23505.
\set VERBOSITY sqlstate
CREATE TABLE t (id int, a int, b text, c numeric(8,2));
CREATE TABLE parent (id int);
CREATE TYPE row_type AS (id bigint, v text);
INSERT INTO t SELECT g, g % 7, 'b' || g, g / 4.0 FROM generate_series(1, 3000) g;
\set show 'SELECT count(*), md5(string_agg(t::text, '','' ORDER BY id)) FROM t;'
BEGIN;
INSERT INTO t VALUES (3001, NULL, 'buffered', 1);
DELETE FROM t WHERE id % 100 = 0;
SAVEPOINT s;
ALTER TABLE t DROP COLUMN b, ADD COLUMN d text DEFAULT 'undone';
INSERT INTO t VALUES (3002, 1, 2, 'undone too');
ALTER TABLE t ALTER a TYPE text;
:show
ROLLBACK TO s;
:show
ALTER TABLE t ALTER a SET NOT NULL;
ROLLBACK TO s;
ALTER TABLE t ADD CHECK (b <> 'buffered');
ROLLBACK TO s;
ALTER TABLE t ADD CHECK (id % 100 <> 0), ADD PRIMARY KEY (id);
INSERT INTO t VALUES (3001, 0, 'twin', 0);
ROLLBACK TO s;
ALTER TABLE t ADD COLUMN n serial, ADD COLUMN twice int GENERATED ALWAYS AS (id * 2) STORED;
ALTER TABLE t DROP COLUMN n;
UPDATE t SET id = -id WHERE id < 5;
ALTER TABLE t ALTER c TYPE float8 USING c * 2, ALTER b TYPE varchar(20), ALTER twice DROP EXPRESSION;
INSERT INTO t VALUES (3003, 3, 'after', 0.5, 1);
ALTER TABLE t RENAME a TO renamed;
ALTER TABLE t INHERIT parent;
SELECT count(*), sum(id) FROM parent;
ALTER TABLE t NO INHERIT parent, ALTER b SET STORAGE plain, ALTER b SET STATISTICS 5;
COMMIT;
:show
BEGIN;
INSERT INTO t VALUES (3004, 4, 'to heap', 0, 0);
ALTER TABLE t SET ACCESS METHOD heap;
INSERT INTO t VALUES (3005, 5, 'and back', 0, 0);
DO $$ BEGIN
  EXECUTE format('ALTER TABLE t SET ACCESS METHOD %I', current_setting('default_table_access_method'));
END $$;
DELETE FROM t WHERE id = 3004;
ALTER TABLE t SET UNLOGGED;
ALTER TABLE t SET LOGGED;
ALTER TABLE t REPLICA IDENTITY FULL, SET (fillfactor = 50);
COMMIT;
:show
CREATE TABLE typed OF row_type;
BEGIN;
INSERT INTO typed SELECT g, 'v' || g FROM generate_series(1, 300) g;
ALTER TYPE row_type ADD ATTRIBUTE w int CASCADE;
INSERT INTO typed VALUES (0, 'wider', 1);
ALTER TYPE row_type DROP ATTRIBUTE v CASCADE, ALTER ATTRIBUTE id TYPE text CASCADE;
COMMIT;
SELECT count(*), max(id COLLATE "C"), sum(w) FROM typed;
