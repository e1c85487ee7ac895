-- Subqueries that become joins give the same rows, and raise no error that they would not have.
\set VERBOSITY sqlstate
CREATE TABLE o (id int, k int, big bigint, n numeric, s text, z int);
INSERT INTO o VALUES (1, 1, 1, 1.0, 'a', 1), (2, 2, 2, 2.00, 'B', 0), (3, NULL, NULL, NULL, NULL, NULL),
  (4, 4, 4, 4, 'd', 2), (5, 1, 1, 1, 'A', 1), (6, 6, 5000000000, 6, 'f', 0);
CREATE TABLE i (k int, small smallint, n numeric, s varchar(5), v int, f float8);
INSERT INTO i VALUES (1, 1, 1.00, 'a', 10, 1), (1, 1, 1, 'A', 20, 2), (2, 2, 2, 'b', NULL, 3), (NULL, NULL, NULL, NULL, 5, 4),
  (6, 6, 6.0, 'f', 1, 5), (9, 9, 9, 'x', 0, 1e308), (9, 9, 9, 'x', 0, 1e308);
CREATE TABLE nothing (k int, v int);

-- Scalar subqueries
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k), (SELECT count(v) FROM i WHERE i.k = o.k), (SELECT sum(v) FROM i WHERE i.k = o.k),
  (SELECT 0.5 * avg(v) + o.id FROM i WHERE o.k = i.k), (SELECT max(s) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) + 1 FROM nothing WHERE k = o.k), (SELECT coalesce(min(v), -1) FROM nothing WHERE k = o.k) FROM o ORDER BY 1;
SELECT k, (SELECT count(*) FROM i WHERE i.k = nothing.k) FROM nothing;
SELECT id FROM o WHERE (SELECT count(*) FROM i WHERE i.k = o.k) = 0 ORDER BY 1;
SELECT id FROM o WHERE (SELECT sum(v) FROM i WHERE i.k = o.k) IS NULL ORDER BY 1;
SELECT id FROM o WHERE id < (SELECT 0.2 * avg(v) FROM i WHERE i.k = o.k) ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE small = big), (SELECT count(*) FROM i WHERE i.n = o.n), (SELECT count(*) FROM i WHERE i.k = o.n),
  (SELECT count(*) FROM i WHERE i.s = o.s AND i.k = o.k), (SELECT count(*) FROM i WHERE i.k = o.k AND i.k = o.z) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k AND o.z = 0), (SELECT count(*) FROM i WHERE i.k = o.k HAVING count(*) <> 1),
  (SELECT count(DISTINCT k) FILTER (WHERE v > 1) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE (i.k = o.k AND v = 10) OR (i.k = o.k AND s = 'b')),
  (SELECT count(*) FROM i WHERE i.k = o.k OR v = 5), (SELECT count(*) FROM i WHERE i.k < o.k), (SELECT sum(v + o.id) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT z, sum((SELECT count(*) FROM i WHERE i.k = o.k)), (SELECT count(*) FROM i WHERE i.k = o.z) FROM o GROUP BY z
  HAVING max((SELECT count(*) FROM i WHERE i.k = o.k)) >= 0 ORDER BY 1;
SELECT z, k, sum((SELECT count(*) FROM i WHERE i.k = o.k)) FROM o GROUP BY ROLLUP (z, k) ORDER BY 1, 2, 3;
SELECT (SELECT count(*) FROM i WHERE i.k = o.k), count(*) FROM o GROUP BY 1 ORDER BY 1;
SELECT z, (SELECT sum(o.id) + count(*) FROM i WHERE i.k = o.z) FROM o GROUP BY z ORDER BY 1;
SELECT DISTINCT (SELECT count(*) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, rank() OVER (ORDER BY (SELECT sum(v) FROM i WHERE i.k = o.k)), generate_series(1, (SELECT count(*) FROM i WHERE i.k = o.k)) FROM o ORDER BY 1, 3;

-- Errors, and their absence. The rows of key 9 would fail, but nobody asks for them.
SELECT id, (SELECT v FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, (SELECT sum(v) FROM i WHERE i.k = o.k GROUP BY s) FROM o ORDER BY 1;
SELECT id, (SELECT 10 / count(*) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, CASE WHEN k <= 2 THEN (SELECT 10 / count(*) FROM i WHERE i.k = o.k) END FROM o ORDER BY 1;
SELECT id, (SELECT sum(100 / v) FROM i WHERE i.k = o.k), (SELECT sum(f) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k AND 100 / v + 1 > 0) FROM o ORDER BY 1;
SELECT id FROM o WHERE 100 / (SELECT sum(v) FROM i WHERE i.k = o.k) > 5 ORDER BY 1;
SELECT id FROM o WHERE id = (SELECT 30 / sum(v) FROM i WHERE i.k = o.k) ORDER BY 1;
SELECT id FROM o WHERE (SELECT max(v) FROM i WHERE i.k = o.k) >= 0 AND 100 / (SELECT sum(v) FROM i WHERE i.k = o.k) > 5 ORDER BY 1;
SELECT id FROM (SELECT id, (SELECT sum(v) FROM i WHERE i.k = o.k) AS total FROM o) q WHERE 100 / total > 5 ORDER BY 1;
SELECT id, CASE WHEN z <> 0 THEN (SELECT count(*) FROM i WHERE i.k = 2 / o.z) END FROM o ORDER BY 1;
SELECT id, CASE WHEN z <> 0 THEN (SELECT count(*) FROM i WHERE i.k = q.r) END FROM (SELECT id, z, 2 / z AS r FROM o) q ORDER BY 1;
SELECT id, 10 / (SELECT count(*) FROM i WHERE i.k = o.k) FROM o ORDER BY id LIMIT 2;

-- EXISTS and IN
SELECT id, EXISTS (SELECT FROM i WHERE i.k = o.k), NOT EXISTS (SELECT 1 / 0 FROM i WHERE i.k = o.k AND v > 5 LIMIT 1),
  EXISTS (SELECT FROM i WHERE i.k = o.k LIMIT 0), EXISTS (SELECT FROM i WHERE i.k = o.k OFFSET 1),
  EXISTS (SELECT count(*) FROM i WHERE i.k = o.k), EXISTS (SELECT DISTINCT v FROM i WHERE i.k = o.k ORDER BY 1) FROM o ORDER BY 1;
SELECT id FROM o WHERE EXISTS (SELECT FROM i WHERE i.k = o.k AND v > 5) OR NOT EXISTS (SELECT FROM i WHERE i.s = o.s) ORDER BY 1;
SELECT id FROM o WHERE z = 2 OR EXISTS (SELECT FROM nothing WHERE k = o.k) ORDER BY 1;
SELECT id FROM o WHERE z = 2 OR k IN (SELECT k FROM i) ORDER BY 1;
SELECT id FROM o WHERE z = 0 OR NOT (k IN (SELECT k FROM i)) ORDER BY 1;
SELECT id FROM o WHERE z = 2 OR (k, s) IN (SELECT small, s FROM i) ORDER BY 1;
SELECT id FROM o WHERE z = 2 OR k IN (SELECT k FROM i GROUP BY k HAVING count(*) > 1) OR k IN (SELECT k FROM i ORDER BY 1 LIMIT 1 OFFSET 2) ORDER BY 1;
SELECT id FROM o WHERE z IN (SELECT v FROM i WHERE i.k = o.k) OR 1 IN (SELECT v FROM i WHERE i.k = o.k) OR k > ANY (SELECT k FROM i WHERE v = 1) ORDER BY 1;
SELECT id FROM o WHERE k IN (SELECT small FROM i WHERE i.s = o.s) ORDER BY 1;
SELECT id, k IN (SELECT k FROM i), CASE WHEN k IN (SELECT k FROM i) THEN 'in' ELSE 'out' END,
  CASE k IN (SELECT k FROM i) WHEN false THEN 'out' WHEN true THEN 'in' END FROM o ORDER BY 1;
SELECT count(*) FILTER (WHERE k IN (SELECT k FROM i)), count(k IN (SELECT k FROM i)) FROM o;

-- NOT IN
SELECT id FROM o WHERE k NOT IN (SELECT k FROM i) ORDER BY 1;
SELECT id FROM o WHERE k NOT IN (SELECT k FROM i WHERE k > 1) ORDER BY 1;
SELECT id FROM o WHERE k NOT IN (SELECT k FROM nothing) ORDER BY 1;
SELECT id FROM o WHERE big NOT IN (SELECT max(small) FROM i WHERE v <> 5 GROUP BY s) AND s NOT IN (SELECT s FROM i WHERE v = 20) ORDER BY 1;
SELECT id FROM o WHERE (k, s) NOT IN (SELECT k, s FROM i WHERE k > 0) ORDER BY 1;
SELECT o.id FROM o LEFT JOIN i ON i.k = o.k WHERE i.v NOT IN (SELECT z FROM o WHERE z > 0) ORDER BY 1;
SELECT id FROM o WHERE k NOT IN (SELECT 1 FROM i) AND k NOT IN (SELECT b.k FROM i a LEFT JOIN i b ON a.k = b.k WHERE a.v = 1) ORDER BY 1;

-- Joins, and several levels
SELECT a.id, b.id, (SELECT count(*) FROM i WHERE i.k = b.k) FROM o a LEFT JOIN o b ON b.id = a.id + 3 ORDER BY 1;
SELECT k, (SELECT count(*) FROM i x WHERE x.k = j.k) FROM (o FULL JOIN i USING (k)) j ORDER BY 1, 2;
SELECT a.id, q.* FROM o a LEFT JOIN (SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k), EXISTS (SELECT FROM i WHERE i.k = o.k) FROM o) q ON q.id = a.id + 2 ORDER BY 1;
SELECT a.id, b.id FROM o a, o b WHERE (SELECT count(*) FROM i WHERE i.k = a.k AND i.v = b.z) > 0 ORDER BY 1, 2;
SELECT id, l.c FROM o, LATERAL (SELECT (SELECT count(*) + o.id FROM i WHERE i.k = x.k) AS c FROM i x WHERE x.v = o.z) l ORDER BY 1, 2;
SELECT id, (SELECT count(*) FROM i WHERE i.k = l.z) FROM o, LATERAL (SELECT o.z FROM i WHERE i.k = o.k LIMIT 1) l ORDER BY 1;
SELECT id, (SELECT sum(v) FROM i WHERE i.k = o.k AND v >= (SELECT avg(v) FROM i x WHERE x.k = i.k AND
  (x.v = 1 OR EXISTS (SELECT FROM o y WHERE y.s = x.s)))) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k AND v > (SELECT count(*) FROM i x WHERE x.k = i.k AND x.v = o.z)) FROM o ORDER BY 1;
SELECT id FROM o WHERE EXISTS (SELECT FROM i WHERE i.k = o.k AND v > (SELECT avg(v) FROM i x WHERE x.k = i.k)) ORDER BY 1;
WITH c AS (SELECT k, sum(v) AS total FROM i GROUP BY k, s) SELECT * FROM c WHERE total >= (SELECT avg(total) FROM c d WHERE d.k = c.k) ORDER BY 1, 2;
SELECT id, (WITH c AS MATERIALIZED (SELECT * FROM i) SELECT count(*) FROM c WHERE c.k = o.k) FROM o ORDER BY 1;
SELECT x, (SELECT count(*) FROM i WHERE k = x) FROM (VALUES (1), (3), (NULL)) t(x) ORDER BY 1;

-- Collations
CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false);
CREATE TABLE words (w text COLLATE nocase);
INSERT INTO words VALUES ('a'), ('A'), ('b');
SELECT id, (SELECT count(*) FROM words WHERE w = o.s), (SELECT count(*) FROM words WHERE w = o.s COLLATE "C"),
  (SELECT count(*) FROM i WHERE i.s = o.s COLLATE nocase), EXISTS (SELECT FROM i WHERE i.s COLLATE nocase = o.s) FROM o ORDER BY 1;

-- Parameters, volatile functions, and statements that write
SET plan_cache_mode = force_generic_plan;
PREPARE p(int) AS SELECT id, (SELECT count(*) * $1 FROM i WHERE i.k = o.k AND v > $1) FROM o ORDER BY 1;
EXECUTE p(1);
EXECUTE p(15);
RESET plan_cache_mode;
CREATE SEQUENCE counter;
SELECT count((SELECT max(nextval('counter')) FROM i WHERE i.k = o.k)), nextval('counter') FROM o;
SELECT count(*), nextval('counter') FROM o WHERE nextval('counter') > (SELECT max(v) FROM i WHERE i.k = o.k);
CREATE TABLE totals AS SELECT id, (SELECT sum(v)::numeric(6, 1) FROM i WHERE i.k = o.k HAVING count(*) > 0) AS total FROM o;
INSERT INTO totals SELECT -id, (SELECT count(*) FROM i WHERE i.k = o.k) FROM o;
UPDATE totals SET total = total + (SELECT count(*) FROM i WHERE i.k = totals.id);
SELECT *, (SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'totals'::regclass AND attnum = 2) FROM totals ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k) FROM o ORDER BY 1 FOR UPDATE;

-- Views, privileges and row security
BEGIN;
CREATE ROLE regress_unnesting;
CREATE VIEW counted WITH (security_barrier) AS SELECT id, (SELECT sum(v) FROM i WHERE i.k = o.k) FROM o WHERE id < 6;
GRANT SELECT ON o, counted TO regress_unnesting;
GRANT SELECT (k, small) ON i TO regress_unnesting;
ALTER TABLE i ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON i USING (v <> 20);
SET ROLE regress_unnesting;
\set ON_ERROR_ROLLBACK on
SELECT * FROM counted ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k), (SELECT sum(small) FROM i WHERE i.k = o.k), EXISTS (SELECT FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, (SELECT count(*) FROM i WHERE i.k = o.k), (SELECT sum(v) FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id, EXISTS (SELECT v FROM i WHERE i.k = o.k) FROM o ORDER BY 1;
SELECT id FROM o WHERE k NOT IN (SELECT v FROM i);
ROLLBACK;
