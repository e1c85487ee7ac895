-- What a stream reports for each kind of change, in both modes.
CREATE TABLE t (id int, v text) USING fuse;
INSERT INTO t SELECT i, 'old' FROM generate_series(1, 7) i;
CREATE STREAM standard ON TABLE t;
CREATE STREAM appended ON TABLE t APPEND_ONLY = true;
CREATE VIEW both_modes AS
    SELECT 'standard' AS mode, * FROM standard UNION ALL SELECT 'append-only', * FROM appended;
CREATE VIEW report AS
    SELECT mode, id, v, metadata$action AS action, metadata$isupdate AS isupdate,
           dense_rank() OVER (PARTITION BY mode, id ORDER BY metadata$row_id) AS nth_row_id
    FROM both_modes ORDER BY mode DESC, id, action;
CREATE TABLE sink (n bigint) USING heap;
PREPARE consume AS INSERT INTO sink SELECT count(*) FROM both_modes;
SELECT * FROM standard;

CREATE PROCEDURE change_rows(apart boolean) LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY[
        $s$ INSERT INTO t VALUES (11, 'inserted'), (12, 'first'), (13, 'short-lived') $s$,
        $s$ UPDATE t SET v = 'last' WHERE id = 12 $s$,
        $s$ DELETE FROM t WHERE id = 13 $s$,
        $s$ UPDATE t SET v = 'between' WHERE id IN (1, 3, 5) $s$,
        $s$ UPDATE t SET v = 'updated twice' WHERE id = 1 $s$,
        $s$ UPDATE t SET v = 'old' WHERE id IN (2, 3) $s$,
        $s$ DELETE FROM t WHERE id IN (4, 5, 6) $s$,
        $s$ INSERT INTO t VALUES (6, 'old') $s$,
        $s$ SELECT FROM t WHERE id = 7 FOR UPDATE $s$]
    LOOP
        EXECUTE statement;
        IF apart THEN COMMIT; END IF;
    END LOOP;
END $$;

-- Inline blocks, a transaction for each statement
CALL change_rows(apart => true);
SELECT * FROM report;
CREATE TABLE first_report USING heap AS TABLE report;
SELECT * FROM report;

-- TRUNCATE deletes each old row, with its values at the offset
UPDATE t SET v = 'never seen' WHERE id = 1;
DELETE FROM t WHERE id = 2;
INSERT INTO t VALUES (20, 'truncated');
TRUNCATE t;
INSERT INTO t VALUES (21, 'after');
SELECT * FROM report;
EXECUTE consume;
BEGIN;
INSERT INTO t VALUES (22, 'truncated at once');
TRUNCATE t;
INSERT INTO t VALUES (23, 'truncated again');
TRUNCATE t;
COMMIT;
SELECT * FROM report;

-- Old rows in a Parquet block, and all statements in one transaction: the same report
INSERT INTO t SELECT i, 'old' FROM generate_series(-300, 7) i;
EXECUTE consume;
CALL change_rows(apart => false);
(TABLE report EXCEPT ALL TABLE first_report) UNION ALL (TABLE first_report EXCEPT ALL TABLE report);

-- A filter applies after pairing, and so does a narrow select list
SELECT id, metadata$action, metadata$isupdate FROM standard WHERE v = 'updated twice';
SELECT count(*) FROM standard;
SELECT id FROM standard WHERE metadata$isupdate;

-- A row has one id for life, the same in every stream
SELECT count(*) FROM standard s JOIN appended a USING (metadata$row_id) WHERE s.id = a.id;
CREATE TABLE ids USING heap AS SELECT id, metadata$row_id FROM both_modes WHERE id = 12;
UPDATE t SET id = 120 WHERE id = 12;
SELECT DISTINCT s.id, metadata$action FROM standard s JOIN ids USING (metadata$row_id) ORDER BY 1;

-- Whole rows, rescans and scrolling
SELECT to_jsonb(s) - 'metadata$row_id' AS whole FROM standard s ORDER BY id;
SELECT x, (SELECT count(*) FROM standard WHERE id > x) FROM (VALUES (0), (12), (120)) v (x);
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT id, tableoid::regclass FROM standard;
FETCH 2 FROM c;
FETCH PRIOR FROM c;
COMMIT;
EXPLAIN (COSTS OFF) SELECT id FROM standard WHERE v = 'x';
DEALLOCATE consume;
DROP VIEW report, both_modes;
DROP STREAM standard;
DROP STREAM appended;
DROP TABLE t, sink, first_report, ids;
DROP PROCEDURE change_rows;

-- "The same" means the same bytes.  Dropped columns don't count.
CREATE TABLE t (id int, gone int, n numeric, j json, f float8, long text) USING fuse;
INSERT INTO t SELECT i, i, 1.0, '{"a": 1}', 0, repeat('x', 10000) FROM generate_series(1, 200) i;
ALTER TABLE t DROP COLUMN gone, ADD COLUMN added int DEFAULT 7;
CREATE STREAM s ON TABLE t;
UPDATE t SET n = 1.00 WHERE id = 1;
UPDATE t SET j = '{"a":1}' WHERE id = 2;
UPDATE t SET f = '-0' WHERE id = 3;
UPDATE t SET long = NULL WHERE id = 4;
UPDATE t SET long = repeat('x', 10000), added = 7;
UPDATE t SET long = NULL WHERE id = 5;
SELECT id, n, j, f, length(long), added, metadata$action FROM s ORDER BY id, metadata$action;
DROP TABLE t CASCADE;

-- A stream starts between the commands of its own transaction, in inline and Parquet blocks
CREATE TABLE t (id int) USING fuse;
INSERT INTO t VALUES (-1), (-2);
BEGIN;
INSERT INTO t VALUES (1), (2), (3);
DELETE FROM t WHERE id IN (-1, 1);
SELECT fuse.create_stream('small', 't');
INSERT INTO t SELECT generate_series(101, 400);
SELECT fuse.create_stream('large', 't');
INSERT INTO t SELECT generate_series(401, 600);
DELETE FROM t WHERE id IN (-2, 2, 101, 401);
COMMIT;
CREATE VIEW report AS
    SELECT stream, metadata$action, count(*), min(id), max(id)
    FROM (SELECT 'small' AS stream, * FROM small UNION ALL SELECT 'large', * FROM large) s
    GROUP BY 1, 2 ORDER BY 1, 2;
TABLE report;
TRUNCATE t;
TABLE report;
SET client_min_messages = warning;
DROP TABLE t CASCADE;

-- Random statements over many blocks, in little memory, against the difference of two copies.
-- "born" identifies a row for life.
CREATE TABLE t (born serial, v int, pad text) USING fuse WITH (row_per_block = 3000);
CREATE STREAM s ON TABLE t;
CREATE TABLE before (LIKE t) USING heap;
CREATE VIEW model AS
    WITH d AS (TABLE before EXCEPT TABLE t), i AS (TABLE t EXCEPT TABLE before)
    SELECT d.*, 'DELETE' AS action, i.born IS NOT NULL AS isupdate FROM d LEFT JOIN i USING (born)
    UNION ALL
    SELECT i.*, 'INSERT', d.born IS NOT NULL FROM i LEFT JOIN d USING (born);
CREATE VIEW actual AS SELECT born, v, pad, metadata$action, metadata$isupdate FROM s;
SET work_mem = '64kB';
DO $$
DECLARE
    total bigint := 0;
BEGIN
    PERFORM setseed(0.25);
    FOR round IN 1..12 LOOP
        FOR step IN 1..6 LOOP
            DECLARE
                dice float8 := random();
                every int := 2 + (random() ^ 3 * 900)::int;
            BEGIN
                SET debug_discard_caches = 0; -- too slow for so many rows
                IF round % 5 = 0 AND step = 3 THEN
                    TRUNCATE t;
                ELSIF dice < 0.35 THEN
                    INSERT INTO t (v, pad)
                        SELECT i % 2, md5(i::text) FROM generate_series(1, 16000 / every) i;
                ELSIF dice < 0.8 THEN
                    UPDATE t SET v = 1 - v WHERE born % every = 0;
                ELSE
                    DELETE FROM t WHERE born % every = 1;
                END IF;
                RESET debug_discard_caches;
            END;
            IF random() < 0.5 THEN COMMIT; END IF;
        END LOOP;
        COMMIT;
        ASSERT NOT EXISTS (TABLE model EXCEPT ALL TABLE actual), 'a change is missing';
        ASSERT NOT EXISTS (TABLE actual EXCEPT ALL TABLE model), 'a change is wrong';
        total := total + (SELECT count(*) FROM s);
        TRUNCATE before;
        INSERT INTO before SELECT * FROM t UNION ALL SELECT born, v, pad FROM s WHERE false;
        COMMIT;
    END LOOP;
    ASSERT total > 10000, 'too few changes were checked';
END $$;
DROP TABLE t, before CASCADE;

-- Deletions so far apart that their set does not fit in memory
CREATE TABLE t (id int) USING fuse;
INSERT INTO t SELECT generate_series(1, 700000);
CREATE STREAM s ON TABLE t;
DELETE FROM t WHERE id % 50000 = 0;
UPDATE t SET id = -id WHERE id % 50000 = 1;
SELECT metadata$action, metadata$isupdate, count(*), sum(id) FROM s GROUP BY 1, 2 ORDER BY 1, 2;
DROP TABLE t CASCADE;

-- A condition whose value is computed late prunes by that value, and not by its neighbor's
CREATE TABLE t (id int, day date) USING fuse WITH (row_per_block = 1000);
CREATE STREAM s ON TABLE t;
INSERT INTO t SELECT n, '2000-01-01' FROM generate_series(1, 4000) n;
SELECT id FROM s WHERE day <= current_date AND id IN (1, 2, 1500, 2500, 3500, 3501) ORDER BY 1;
DROP TABLE t CASCADE;
