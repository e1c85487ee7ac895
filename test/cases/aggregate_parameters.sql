-- A statement's parameters and those of its subqueries are numbered apart.
CREATE TABLE t (a int, b int);
INSERT INTO t SELECT g, g % 3 FROM generate_series(1, 3000) g;
SET plan_cache_mode = force_generic_plan;
PREPARE q (int, int) AS
SELECT b + $2, sum(a + (SELECT 1)) FILTER (WHERE a > $1) FROM t GROUP BY 1 ORDER BY 1;
EXECUTE q (10, 1);
EXECUTE q (2990, 2);
