-- A row that is updated again with the same keys gets its index entries without a unique check.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
CREATE TABLE t (id int PRIMARY KEY, code text, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
CREATE UNIQUE INDEX ON t (code) INCLUDE (n) NULLS NOT DISTINCT;
CREATE INDEX ON t (twice DESC, id);
INSERT INTO t VALUES (1, 'a', 0), (2, NULL, 0);
DO $$ BEGIN FOR i IN 1..1500 LOOP UPDATE t SET n = i + id; END LOOP; END $$;
SELECT code, n FROM t WHERE code = 'a';
SELECT * FROM t WHERE twice = 3004;
SELECT * FROM t ORDER BY id;
INSERT INTO t VALUES (1, 'x', 0);
INSERT INTO t VALUES (3, NULL, 0);
UPDATE t SET code = 'a' WHERE id = 2;
UPDATE t SET id = 1 WHERE id = 2;

-- Each version stays in reach of the commands that see it.
BEGIN;
UPDATE t SET n = -1 WHERE id = 1;
DECLARE c CURSOR FOR SELECT n FROM t WHERE id = 1;
SAVEPOINT s;
UPDATE t SET n = -2 WHERE id = 1;
SELECT n FROM t WHERE id = 1;
ROLLBACK TO s;
SELECT n FROM t WHERE id = 1;
UPDATE t SET n = -3 WHERE id = 1;
FETCH ALL c;
COMMIT;

-- The columns of these indexes can change while the keys stay.
CREATE UNIQUE INDEX other ON t (abs(n));
UPDATE t SET n = 3 WHERE id = 2;
DROP INDEX other;
CREATE UNIQUE INDEX other ON t (n) WHERE n < 0;
UPDATE t SET n = -3 WHERE id = 2;
DROP INDEX other;
ALTER TABLE t ADD CONSTRAINT other EXCLUDE (n WITH =);
UPDATE t SET n = -3 WHERE id = 2;
ALTER TABLE t DROP CONSTRAINT other;

-- A deferred check follows the row to its last version.
ALTER TABLE t ADD CONSTRAINT other UNIQUE (n) INITIALLY DEFERRED;
BEGIN;
UPDATE t SET n = -3 WHERE id = 2;
UPDATE t SET n = -3 WHERE id = 2;
COMMIT;
SELECT * FROM t ORDER BY id;
