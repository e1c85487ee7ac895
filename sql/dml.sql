-- Every kind of write, on inline blocks, Parquet blocks, and rows that are still buffered.
CREATE TABLE item (id int, amount numeric(12,2), note text) USING fuse;
CREATE VIEW totals AS SELECT count(*), sum(id) AS ids, sum(amount) AS amounts, count(note) AS notes FROM item;
TABLE totals;

-- A write of up to 128 rows is inline, and a larger one is Parquet.
INSERT INTO item VALUES (1, 1.50, 'one'), (2, NULL, NULL) RETURNING *;
INSERT INTO item SELECT n, n, 'small' FROM generate_series(101, 228) n;
INSERT INTO item SELECT n, n, 'large' FROM generate_series(1001, 1129) n;
COPY item FROM STDIN;
3	3.25	copied
4	\N	tab\there
5	-0.01	\N
\.
INSERT INTO item SELECT * FROM item WHERE false;
SELECT format, row_count FROM fuse_block('item') ORDER BY row_count;
COPY (SELECT * FROM item WHERE id < 100 ORDER BY id) TO STDOUT;
TABLE totals;

-- A failed statement leaves nothing.
COPY item FROM STDIN;
6	6	good
7	seven	bad
\.
INSERT INTO item SELECT n, 1 / (5000 - n) FROM generate_series(2001, 5000) n;
UPDATE item SET amount = 1 / (1129 - id);
DELETE FROM item WHERE 1 / (1129 - id) = 0;
TABLE totals;

-- A statement doesn't see its own rows.
CREATE TABLE twice USING fuse AS SELECT id FROM item;
INSERT INTO twice SELECT id + 10000 FROM twice;
UPDATE twice SET id = id + 1;
SELECT count(*), sum(id) FROM twice;
CREATE TABLE empty USING fuse AS SELECT * FROM item WITH NO DATA;
SELECT count(*) FROM empty;
DROP TABLE twice, empty;

-- UPDATE and DELETE
UPDATE item SET amount = amount * 2, note = note || '!' WHERE id = 1 RETURNING *;
UPDATE item SET note = NULL WHERE id = 1001 RETURNING *;
DELETE FROM item WHERE id = 2 RETURNING *;
DELETE FROM item WHERE id = 1002 RETURNING *;
DELETE FROM item WHERE id = 1002 RETURNING *;
TABLE totals;

-- A row that a join finds twice is written once.
WITH u AS (UPDATE item SET amount = amount + 1 FROM (VALUES (3), (3), (1003), (1003)) v(n)
           WHERE id = n RETURNING item.*)
SELECT * FROM u ORDER BY id;
WITH d AS (DELETE FROM item USING (VALUES (4), (4), (1004), (1004)) v(n) WHERE id = n RETURNING id)
SELECT * FROM d ORDER BY id;
WITH moved AS (DELETE FROM item WHERE id BETWEEN 101 AND 110 RETURNING *)
INSERT INTO item SELECT -id, amount, 'moved' FROM moved;
TABLE totals;

-- MERGE
MERGE INTO item USING (VALUES (1, 10), (5, 0), (6, 60), (1005, 10), (1006, 0)) v(id, amount)
   ON item.id = v.id
 WHEN MATCHED AND v.amount = 0 THEN DELETE
 WHEN MATCHED THEN UPDATE SET amount = item.amount + v.amount
 WHEN NOT MATCHED THEN INSERT VALUES (v.id, v.amount, 'merged');
SELECT * FROM item WHERE id IN (1, 5, 6, 1005, 1006) ORDER BY id;
MERGE INTO item USING (VALUES (1007), (1007)) v(id) ON item.id = v.id
 WHEN MATCHED THEN UPDATE SET amount = 0;
TABLE totals;

-- A transaction changes its own rows, and a cursor keeps what it saw.
BEGIN;
INSERT INTO item VALUES (7, 7, 'mine'), (8, 8, 'mine');
DECLARE earlier CURSOR FOR SELECT * FROM item WHERE note = 'mine' ORDER BY id;
INSERT INTO item VALUES (9, 9, 'mine');
UPDATE item SET amount = amount + 1 WHERE id = 7;
UPDATE item SET amount = amount + 1 WHERE id = 7;
DELETE FROM item WHERE id = 8;
FETCH ALL earlier;
COMMIT;
SELECT * FROM item WHERE note = 'mine' ORDER BY id;

-- Savepoints
TABLE totals;
BEGIN;
DELETE FROM item;
INSERT INTO item SELECT n FROM generate_series(1, 500) n;
ROLLBACK;
TABLE totals;
BEGIN;
INSERT INTO item VALUES (20, 20, 'kept');
SAVEPOINT outer_level;
INSERT INTO item SELECT n, 1, 'undone' FROM generate_series(3001, 3500) n;
UPDATE item SET note = 'undone' WHERE id IN (20, 1010);
SAVEPOINT inner_level;
DELETE FROM item WHERE id IN (1011, 3001);
RELEASE inner_level;
SELECT count(*) FROM item WHERE note = 'undone';
ROLLBACK TO outer_level;
UPDATE item SET note = 'kept' WHERE id = 1010;
RELEASE outer_level;
COMMIT;
SELECT * FROM item WHERE note IN ('kept', 'undone') OR id = 1011 ORDER BY id;
TABLE totals;

-- ANALYZE counts live rows only. It samples all of a table this small.
ANALYZE item;
SELECT reltuples FROM pg_class WHERE oid = 'item'::regclass;
SELECT most_common_vals FROM pg_stats WHERE tablename = 'item' AND attname = 'note';

-- TRUNCATE and DROP are transactional.
BEGIN;
TRUNCATE item;
TABLE totals;
INSERT INTO item VALUES (1);
DROP TABLE item CASCADE;
ROLLBACK;
TABLE totals;
TRUNCATE item;
INSERT INTO item VALUES (1, 1, 'again');
TABLE item;

-- A new table of the same name starts empty.
DROP VIEW totals;
BEGIN;
INSERT INTO item VALUES (2, 2, 'dropped with the table');
DROP TABLE item;
CREATE TABLE item (id int) USING fuse;
COMMIT;
TABLE item;
DROP TABLE item;
