-- ALTER TABLE ... FLASHBACK TO
\set VERBOSITY terse
CREATE SCHEMA flashback;
SET search_path = flashback, public;
CREATE FUNCTION head(t regclass) RETURNS text LANGUAGE sql AS
    'SELECT snapshot_id FROM fuse_snapshot(t) ORDER BY "timestamp" DESC LIMIT 1';

CREATE TABLE t (id int PRIMARY KEY, v text, twice int GENERATED ALWAYS AS (id * 2) STORED) USING fuse;
CREATE STREAM whole ON TABLE t;
INSERT INTO t SELECT i, 'v' || i FROM generate_series(1, 5) i;
SELECT head('t') AS first \gset
CREATE TABLE ids AS SELECT id, metadata$row_id AS row_id FROM whole;
DELETE FROM t WHERE id = 1;
UPDATE t SET v = 'changed' WHERE id = 2;
UPDATE t SET v = v WHERE id = 3;
INSERT INTO t VALUES (1, 'another'), (6, 'new');
SELECT head('t') AS second \gset
CREATE STREAM s ON TABLE t;
CREATE STREAM appended ON TABLE t APPEND_ONLY = true;

-- Only the difference is written, under the old row ids, and no user's trigger fires.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
CREATE TRIGGER refuse AFTER INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION refuse();
SELECT ctid AS untouched FROM t WHERE id = 3 \gset
ALTER TABLE t FLASHBACK TO (SNAPSHOT => :'first');
DROP TRIGGER refuse ON t;
SELECT *, ctid = :'untouched' AS untouched FROM t ORDER BY id;
SELECT operation, row_count FROM fuse_snapshot('t') ORDER BY "timestamp" DESC LIMIT 1;
SELECT s.id, v, metadata$action, metadata$isupdate, ids.id AS first_id
FROM s LEFT JOIN ids ON row_id = metadata$row_id ORDER BY 1, 3;
SELECT count(*) AS since_first FROM whole;
SELECT count(*) FROM appended;
SET enable_seqscan = off;
SELECT * FROM t WHERE id IN (1, 6);
RESET enable_seqscan;
INSERT INTO t VALUES (1, 'duplicate');

-- It can be undone, here by the plain form.
SELECT fuse.flashback('t', fuse.at(snapshot => :'second'));
SELECT * FROM t ORDER BY id;
SELECT count(*) FROM s;

-- The transaction's own writes are undone too, and a rollback undoes FLASHBACK.
BEGIN;
INSERT INTO t VALUES (7, 'own');
UPDATE t SET v = 'own' WHERE id IN (4, 7);
ALTER TABLE t FLASHBACK TO (SNAPSHOT => :'first');
SELECT * FROM t ORDER BY id;
ALTER TABLE t FLASHBACK TO (STREAM => 's');
SELECT * FROM t ORDER BY id;
DELETE FROM t;
SAVEPOINT a;
ALTER TABLE t FLASHBACK TO (SNAPSHOT => :'first');
ROLLBACK;
SELECT count(*) FROM t;

-- Across TRUNCATE and changes of columns, with a parameter.
TRUNCATE t;
ALTER TABLE t ADD COLUMN added int DEFAULT 42, DROP COLUMN twice;
INSERT INTO t VALUES (2, 'after', 0);
CREATE PROCEDURE back(id text) LANGUAGE plpgsql AS
    $$BEGIN EXECUTE 'ALTER TABLE t FLASHBACK TO (SNAPSHOT => $1)' USING id; END$$;
CALL back(:'first');
SELECT * FROM t ORDER BY id;

BEGIN;
UPDATE t SET v = 'own';
TRUNCATE t;
INSERT INTO t VALUES (1, 'own');
SAVEPOINT a;
RELEASE a;
CALL back(:'second');
COMMIT;
SELECT * FROM t ORDER BY id;

-- Constraints newer than the rows hold, or nothing changes.
CREATE DOMAIN small AS int;
CREATE TABLE c (a int, b int, d small) USING fuse;
INSERT INTO c VALUES (1, NULL, 100), (1, 2, 1);
SELECT head('c') AS loose \gset
DELETE FROM c WHERE b IS NULL;
\set back 'ALTER TABLE c FLASHBACK TO (SNAPSHOT => ''' :loose ''')'
BEGIN; ALTER TABLE c ADD UNIQUE (a); :back; ROLLBACK;
BEGIN; ALTER TABLE c ADD UNIQUE (a) DEFERRABLE; :back; ROLLBACK;
BEGIN; ALTER TABLE c ADD EXCLUDE (a WITH =); :back; ROLLBACK;
BEGIN; ALTER TABLE c ALTER b SET NOT NULL; :back; ROLLBACK;
BEGIN; ALTER TABLE c ADD CHECK (d < 10); :back; ROLLBACK;
BEGIN; ALTER DOMAIN small ADD CHECK (VALUE < 10); :back; ROLLBACK;
CREATE TABLE parted (LIKE c) PARTITION BY LIST (b);
ALTER TABLE parted ATTACH PARTITION c FOR VALUES IN (2);
:back;
SELECT * FROM c;

-- Foreign keys hold in both directions, and none of their actions runs.
CREATE TABLE parent (id int PRIMARY KEY, v text) USING fuse;
CREATE TABLE child (id int CONSTRAINT fk REFERENCES parent ON DELETE CASCADE) USING fuse;
BEGIN; INSERT INTO parent VALUES (1, 'a'), (2, 'b'); INSERT INTO child VALUES (1), (2); COMMIT;
SELECT head('parent') AS parent, head('child') AS child \gset
UPDATE parent SET v = 'changed';
ALTER TABLE parent FLASHBACK TO (SNAPSHOT => :'parent');
SELECT * FROM parent JOIN child USING (id) ORDER BY id;
DELETE FROM parent WHERE id = 2;
INSERT INTO parent VALUES (3, 'c');
INSERT INTO child VALUES (3);
ALTER TABLE parent FLASHBACK TO (SNAPSHOT => :'parent');
ALTER TABLE child FLASHBACK TO (SNAPSHOT => :'child');
ALTER TABLE child DROP CONSTRAINT fk,
    ADD CONSTRAINT fk FOREIGN KEY (id) REFERENCES parent DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE parent FLASHBACK TO (SNAPSHOT => :'parent');
BEGIN;
ALTER TABLE parent FLASHBACK TO (SNAPSHOT => :'parent');
ALTER TABLE child FLASHBACK TO (SNAPSHOT => :'child');
COMMIT;
SELECT * FROM parent FULL JOIN child USING (id) ORDER BY id;

-- A difference larger than work_mem.
CREATE TABLE big USING fuse AS SELECT i, md5(i::text) AS v FROM generate_series(1, 20000) i;
SELECT head('big') AS big \gset
SET debug_discard_caches = 0; -- too slow for so many rows
UPDATE big SET v = 'x' WHERE i % 2 = 0;
DELETE FROM big WHERE i % 3 = 0;
RESET debug_discard_caches;
SET work_mem = '64kB';
ALTER TABLE big FLASHBACK TO (SNAPSHOT => :'big');
RESET work_mem;
SELECT count(*), count(DISTINCT i), bool_and(v = md5(i::text)) FROM big;

-- Refusals.
ALTER TABLE ids FLASHBACK TO (OFFSET => 0);
ALTER TABLE t FLASHBACK (OFFSET => 0);
SELECT fuse.flashback('t', NULL);
BEGIN READ ONLY; SELECT fuse.flashback('t', fuse.at(snapshot => :'first')); ROLLBACK;
CREATE ROLE regress_flashback;
GRANT USAGE ON SCHEMA flashback TO regress_flashback;
GRANT ALL ON t TO regress_flashback;
ALTER TABLE big OWNER TO regress_flashback, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SET ROLE regress_flashback;
ALTER TABLE t FLASHBACK TO (SNAPSHOT => :'first');
ALTER TABLE big FLASHBACK TO (SNAPSHOT => :'big');
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA flashback CASCADE;
DROP ROLE regress_flashback;
