-- A WITH query that is materialized: by several scans, beside stock ones, spilled, and shared with workers.
CREATE TABLE t (id int, k int, amount numeric, word text);
INSERT INTO t SELECT n, nullif(n % 700, 5), round(n / 7.0, n % 3), 'w' || n % 90 FROM generate_series(1, 9000) n;
ANALYZE t;

CREATE VIEW results AS
WITH c AS MATERIALIZED (SELECT k, id % 9 AS part, sum(amount) AS total, max(word) AS word FROM t GROUP BY 1, 2),
     d AS MATERIALIZED (SELECT k, avg(total) AS mean FROM c GROUP BY k),
     nothing AS MATERIALIZED (SELECT * FROM t WHERE id < 0)
SELECT (SELECT sum(a.total - b.total) FROM c a JOIN c b ON a.k = b.k AND a.part = b.part + 1) AS self_join,
       (SELECT count(*) FROM c JOIN d USING (k) WHERE total > mean) AS chained,
       (SELECT sum(t.amount) FROM t JOIN c ON c.k = t.id AND c.word = t.word) AS with_table,
       (SELECT count(*) FROM t FULL JOIN c ON c.k = t.id AND c.part = 2) AS full_join,
       (SELECT count(*) FROM c) AS no_columns,
       (SELECT count(*) FROM t LEFT JOIN nothing USING (id)) AS empty,
       (SELECT sum((SELECT count(*) FROM c WHERE k < n)) FROM generate_series(1, 5) n) AS rescans;
CREATE VIEW mixed AS
WITH c AS MATERIALIZED (SELECT id, word FROM t WHERE k < 400)
SELECT (SELECT count(*) FROM (SELECT id FROM c LIMIT 3) s), (SELECT sum(id) FROM c), (SELECT max(c::text) FROM c);

TABLE results;
TABLE mixed;
SET work_mem = '64kB';
TABLE results;
SET min_parallel_table_scan_size = 0;
SET parallel_setup_cost = 0;
TABLE results;
RESET work_mem;
TABLE results;
TABLE mixed;
RESET ALL;

-- It runs again for each value of an outer query, and only as far as it is read.
SELECT n, (WITH c AS MATERIALIZED (SELECT id FROM t WHERE k = n) SELECT sum(a.id) FROM c a JOIN c b USING (id))
FROM generate_series(1, 3) n;
WITH c AS MATERIALIZED (SELECT 1 / (id - 8000) AS x FROM t) SELECT x FROM c LIMIT 1;

BEGIN;
DECLARE cursor SCROLL CURSOR FOR
WITH c AS MATERIALIZED (SELECT id FROM t WHERE id < 6) SELECT a.id FROM c a JOIN c b USING (id) ORDER BY 1;
FETCH 3 cursor;
FETCH BACKWARD 2 cursor;
COMMIT;

WITH c AS MATERIALIZED (SELECT k, min(id) AS id FROM t GROUP BY k)
UPDATE t SET amount = 0 FROM c WHERE t.id = c.id AND c.k > (SELECT avg(k) FROM c);
SELECT count(*) FROM t WHERE amount = 0;
