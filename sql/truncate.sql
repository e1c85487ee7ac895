-- TRUNCATE of fuse tables, alone and beside others
CREATE SCHEMA truncation;
SET search_path = truncation, public;

-- It is a snapshot like any other, in the same file.
CREATE TABLE t (id serial PRIMARY KEY, note text) USING fuse WITH (autovacuum_enabled = off);
INSERT INTO t (note) SELECT 'row ' || i FROM generate_series(1, 5000) i;
DELETE FROM t WHERE id <= 10;
ANALYZE t;
SELECT pg_relation_filenode('t') AS filenode \gset
BEGIN;
TRUNCATE t RESTART IDENTITY;
SELECT count(*) FROM t;
ROLLBACK;
SELECT count(*), (SELECT reltuples FROM pg_class WHERE oid = 't'::regclass), nextval('t_id_seq') FROM t;
TRUNCATE t RESTART IDENTITY;
SELECT reltuples, pg_relation_filenode(oid) = :filenode AS same_file FROM pg_class WHERE oid = 't'::regclass;
INSERT INTO t (note) VALUES ('first again') RETURNING *;
SELECT operation, row_count FROM fuse_snapshot('t');
SET enable_seqscan = off;
SELECT * FROM t WHERE id < 100;
RESET enable_seqscan;

-- The transaction's own rows go too, and come back with a savepoint.
BEGIN;
INSERT INTO t VALUES (2, 'buffered');
SAVEPOINT s;
TRUNCATE t;
INSERT INTO t VALUES (2, 'after');
TABLE t;
ROLLBACK TO s;
COMMIT;
TABLE t ORDER BY id;

-- Foreign keys, across access methods; all BEFORE triggers, then all AFTER triggers.
CREATE TABLE heap_ref (id int PRIMARY KEY REFERENCES t, filler text) USING heap;
CREATE TABLE fuse_ref (id int REFERENCES heap_ref) USING fuse;
INSERT INTO heap_ref SELECT 1, string_agg(md5(i::text), '') FROM generate_series(1, 1000) i;
INSERT INTO fuse_ref VALUES (1);
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE NOTICE '% %: %, %, %', TG_WHEN, TG_TABLE_NAME,
        (SELECT count(*) FROM t), (SELECT count(*) FROM heap_ref), (SELECT count(*) FROM fuse_ref);
    RETURN NULL;
END $$;
CREATE TRIGGER b BEFORE TRUNCATE ON heap_ref EXECUTE FUNCTION report();
CREATE TRIGGER a AFTER TRUNCATE ON heap_ref EXECUTE FUNCTION report();
CREATE TRIGGER b BEFORE TRUNCATE ON fuse_ref EXECUTE FUNCTION report();
CREATE TRIGGER a AFTER TRUNCATE ON fuse_ref EXECUTE FUNCTION report();
TRUNCATE t;
TRUNCATE t, heap_ref;
BEGIN;
TRUNCATE t, heap_ref, fuse_ref, t;
ROLLBACK;
TRUNCATE heap_ref CASCADE;
SELECT operation, row_count FROM fuse_snapshot('fuse_ref');
SELECT pg_relation_size(reltoastrelid) AS toast_size FROM pg_class WHERE oid = 'heap_ref'::regclass;

-- Privileges: on what is named or cascaded to, and ownership of sequences.
CREATE ROLE regress_truncate;
GRANT USAGE ON SCHEMA truncation TO regress_truncate;
GRANT SELECT ON ALL TABLES IN SCHEMA truncation TO regress_truncate;
GRANT TRUNCATE ON t, heap_ref TO regress_truncate;
SET ROLE regress_truncate;
TRUNCATE fuse_ref;
TRUNCATE t CASCADE;
RESET ROLE;
DROP TABLE fuse_ref, heap_ref;
SET ROLE regress_truncate;
TRUNCATE t RESTART IDENTITY;
RESET ROLE;

-- Partitions and inheritance children, which need no privilege of their own.
CREATE TABLE parted (id int) PARTITION BY LIST (id);
CREATE TABLE part_fuse PARTITION OF parted FOR VALUES IN (1) USING fuse;
CREATE TABLE part_heap PARTITION OF parted FOR VALUES IN (2) USING heap;
CREATE TABLE base (id int) USING heap;
CREATE TABLE derived () INHERITS (base) USING fuse;
INSERT INTO parted VALUES (1), (2);
INSERT INTO base VALUES (1);
INSERT INTO derived VALUES (2);
TRUNCATE derived, ONLY parted;
TRUNCATE ONLY base;
TABLE base;
GRANT TRUNCATE ON parted, base TO regress_truncate;
SET ROLE regress_truncate;
TRUNCATE parted, base;
RESET ROLE;
TABLE parted UNION ALL TABLE base;
SELECT operation, row_count FROM fuse_snapshot('part_fuse');
SELECT operation, row_count FROM fuse_snapshot('derived');

-- What can't be truncated stops the whole statement.
CREATE VIEW v AS SELECT 1;
TRUNCATE t, v;
TRUNCATE t, pg_class;
TRUNCATE t, missing;
BEGIN READ ONLY;
TRUNCATE t;
ROLLBACK;
BEGIN;
DECLARE c CURSOR FOR TABLE t;
TRUNCATE t;
ROLLBACK;
SELECT count(*) FROM t;

-- Loaders follow it with COPY FREEZE.
BEGIN;
CREATE TABLE frozen (n int) USING fuse;
SAVEPOINT s;
TRUNCATE frozen;
COPY frozen FROM STDIN (FREEZE);
7
\.
COMMIT;
TABLE frozen;
DROP TABLE frozen;

-- The statistics learn of it.
TRUNCATE t;
SELECT pg_stat_force_next_flush();
SELECT pg_stat_get_live_tuples('t'::regclass);

SET client_min_messages = warning;
DROP SCHEMA truncation CASCADE;
DROP ROLE regress_truncate;
