-- A query that stops early meets no error in the rows after, and a cursor keeps what it can do.
CREATE TABLE t (id int, k int);
INSERT INTO t SELECT g, g % 10 FROM generate_series(1, 3000) g;
CREATE TABLE few AS SELECT g AS id FROM generate_series(1, 5) g;
ANALYZE t, few;

WITH a AS MATERIALIZED (SELECT id, 1 / (id - 1000) FROM t), b AS MATERIALIZED (TABLE a) SELECT id FROM b LIMIT 3;
WITH a AS MATERIALIZED (SELECT id, 1 / (id - 1000) FROM t)
SELECT x.id FROM (SELECT id FROM a OFFSET 0) x, (VALUES (1), (2)) v LIMIT 1;
SELECT id FROM (SELECT id FROM t WHERE 1 / (id - 1000) < 5 OFFSET 0) x WHERE id NOT IN (TABLE few) LIMIT 3;
SELECT id, (SELECT count(*) FROM t WHERE k = x.id) FROM (SELECT id FROM t WHERE 1 / (id - 1000) < 5 OFFSET 0) x LIMIT 3;
SELECT EXISTS (SELECT FROM (SELECT id FROM t WHERE 1 / (id - 1000) < 5 OFFSET 0) x WHERE id NOT IN (TABLE few));

BEGIN;
DECLARE counted CURSOR FOR SELECT id, (SELECT count(*) FROM t WHERE k = few.id) FROM few;
DECLARE others CURSOR FOR SELECT id FROM t WHERE id NOT IN (TABLE few);
FETCH 3 counted;
FETCH PRIOR counted;
FETCH 3 others;
FETCH PRIOR others;
DELETE FROM few WHERE CURRENT OF counted RETURNING id;
DELETE FROM t WHERE CURRENT OF others RETURNING id;
COMMIT;
