-- VACUUM removes the index entries of dead rows.  The table is temporary, so that no other
-- session holds back its horizon.
CREATE TEMP TABLE vacuumed (id int PRIMARY KEY, tags int[]) USING fuse WITH (row_per_block = 2000);
CREATE INDEX vacuumed_tags ON vacuumed USING hash (tags);
INSERT INTO vacuumed SELECT i, ARRAY[i % 10] FROM generate_series(1, 5000) i;
DELETE FROM vacuumed WHERE id % 5 = 0;
UPDATE vacuumed SET tags = '{11}' WHERE id <= 10;
BEGIN;
INSERT INTO vacuumed SELECT i, '{12}' FROM generate_series(6001, 6100) i;
ROLLBACK;

VACUUM (VERBOSE, INDEX_CLEANUP off) vacuumed;
VACUUM (VERBOSE) vacuumed;
VACUUM (VERBOSE) vacuumed;
SELECT relname, reltuples FROM pg_class WHERE relname IN ('vacuumed', 'vacuumed_pkey') ORDER BY 1;

SET enable_seqscan = off;
SELECT count(*) FROM vacuumed WHERE id BETWEEN 1 AND 7000;
SELECT count(*) FROM vacuumed WHERE tags = '{11}';
RESET enable_seqscan;

-- Every row still has its entry.
DO $$
BEGIN
    IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'amcheck') THEN
        CREATE EXTENSION amcheck;
        PERFORM bt_index_check('vacuumed_pkey', heapallindexed => true);
        DROP EXTENSION amcheck;
    END IF;
END $$;

-- relfrozenxid advances.
SELECT relfrozenxid AS before FROM pg_class WHERE relname = 'vacuumed' \gset
INSERT INTO vacuumed VALUES (0);
VACUUM vacuumed;
SELECT age(relfrozenxid) < age(:'before'::xid) AS advanced FROM pg_class WHERE relname = 'vacuumed';
DROP TABLE vacuumed;

-- A hash index holds on to its cached metapage while it asks about rows in no block, which can
-- accept invalidations.  A server with assertions can force them.
CREATE TEMP TABLE hashed (id int) USING fuse;
CREATE INDEX hashed_id ON hashed USING hash (id);
INSERT INTO hashed SELECT generate_series(1, 100);
BEGIN;
INSERT INTO hashed SELECT generate_series(101, 110);
ROLLBACK;
SELECT set_config(name, least(max_val::int, 1)::text, false) FROM pg_settings
WHERE name = 'debug_discard_caches' \gset
VACUUM (VERBOSE) hashed;
RESET debug_discard_caches;
SET enable_seqscan = off;
SELECT count(*) FROM generate_series(1, 110) n WHERE (SELECT true FROM hashed WHERE id = n);
DROP TABLE hashed;
