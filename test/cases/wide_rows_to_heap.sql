-- Rows that outgrow a page need a TOAST table once their table is heap.
CREATE TABLE t (id int PRIMARY KEY, body text);
INSERT INTO t SELECT n, (SELECT string_agg(md5((n * m)::text), '') FROM generate_series(1, 1000) m)
  FROM generate_series(1, 3) n;
CREATE MATERIALIZED VIEW v AS TABLE t;
BEGIN;
ALTER TABLE t SET ACCESS METHOD heap;
ROLLBACK;
ALTER TABLE t SET ACCESS METHOD heap;
ALTER MATERIALIZED VIEW v SET ACCESS METHOD heap;
SELECT id, length(body), md5(body) FROM t UNION ALL SELECT id, length(body), md5(body) FROM v ORDER BY 1;
UPDATE t SET body = body || body;
SELECT sum(length(body)) FROM t;

-- The only wide column may come or go in the same statement.
CREATE TABLE grows (id int);
INSERT INTO grows VALUES (1);
ALTER TABLE grows SET ACCESS METHOD heap, ADD body text DEFAULT repeat('x', 2000000 + (random() * 0)::int);
SELECT id, length(body) FROM grows;
CREATE TABLE shrinks (id int, body text);
INSERT INTO shrinks VALUES (1, 'x');
ALTER TABLE shrinks SET ACCESS METHOD heap, DROP body;
TABLE shrinks;
SELECT relname, reltoastrelid <> 0 AS has_toast FROM pg_class WHERE relname IN ('t', 'v', 'grows') ORDER BY 1;
