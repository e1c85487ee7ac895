-- Set operations that become groupings, and WITH queries that are inlined or trimmed.
\set VERBOSITY sqlstate
CREATE TABLE a (x int, s text);
CREATE TABLE b (x bigint, s varchar(5));
CREATE TABLE c (x numeric(5, 1), s text);
CREATE TABLE nothing (x int, s text);
INSERT INTO a VALUES (0, 'z'), (1, 'a'), (1, 'a'), (1, 'a'), (2, 'b'), (2, 'B'), (NULL, NULL), (NULL, NULL), (3, NULL), (5, 'e');
INSERT INTO b VALUES (0, 'z'), (1, 'a'), (1, 'a'), (NULL, NULL), (4, 'd'), (2, 'b'), (4, 'd');
INSERT INTO c VALUES (1.5, 'a'), (NULL, NULL), (7, 'g'), (7, 'g');

CREATE VIEW operations AS SELECT unnest('{UNION, UNION ALL, INTERSECT, INTERSECT ALL, EXCEPT, EXCEPT ALL}'::text[]) AS op;
CREATE FUNCTION rows_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
  EXECUTE format('SELECT string_agg(q::text, '' '' ORDER BY q::text) FROM (%s) q', query) INTO result;
  RETURN result;
END $$;
SELECT l, op, r, rows_of(format('TABLE %s %s TABLE %s', l, op, r))
FROM operations, (VALUES ('a', 'b'), ('b', 'a'), ('a', 'a'), ('a', 'nothing'), ('nothing', 'a')) t(l, r) ORDER BY 1, 2, 3;
SELECT p.op, q.op, rows_of(format('(TABLE a %s SELECT x::int, s::text FROM b) %s SELECT * FROM a WHERE x IS DISTINCT FROM 2 AND s IS DISTINCT FROM ''z''', p.op, q.op)),
  rows_of(format('TABLE a %s (SELECT x::int, s::text FROM b %s SELECT DISTINCT * FROM a WHERE x < 2)', p.op, q.op)),
  rows_of(format('SELECT x::numeric(5, 1), s FROM ((TABLE a %s TABLE b) %s TABLE c) u', p.op, q.op))
FROM operations p, operations q ORDER BY 1, 2;
SELECT rows_of(string_agg(format('SELECT x FROM a WHERE x IS DISTINCT FROM %s', n), ' INTERSECT ')) FROM generate_series(2, 14) n;

SELECT x FROM a UNION SELECT x FROM b ORDER BY 1 DESC LIMIT 3 OFFSET 1;
(SELECT DISTINCT x FROM a ORDER BY 1 LIMIT 3) EXCEPT (SELECT x FROM b ORDER BY s DESC LIMIT 2) ORDER BY 1;
SELECT x, 'one' FROM a WHERE x = 1 UNION SELECT NULL, NULL UNION SELECT 2, 'two' UNION VALUES (3, 'three') ORDER BY 1;
SELECT FROM a UNION SELECT FROM b;
SELECT x::bit(3) FROM a EXCEPT SELECT x::bit(3) FROM b ORDER BY 1;
SELECT ARRAY[x], (x, x) FROM a INTERSECT SELECT ARRAY[x::int], (x::int, x::int) FROM b ORDER BY 1;
SELECT count(*), count(s) FROM (TABLE a UNION TABLE b) u;
SELECT (2 ^ 24 + 1)::int FROM a UNION ALL SELECT 1::real WHERE false UNION ALL SELECT 1::float8 ORDER BY 1 DESC LIMIT 1;
SELECT x, ARRAY(SELECT x FROM b WHERE b.x <= a.x EXCEPT SELECT a.x UNION SELECT -a.x ORDER BY 1) FROM a ORDER BY 1;
SELECT a.x, l.x FROM a, LATERAL (SELECT x FROM b WHERE b.x = a.x UNION SELECT a.x + 1) l WHERE a.x > 1 ORDER BY 1, 2;
SELECT x FROM a WHERE x IN (SELECT x FROM b INTERSECT SELECT x FROM a) AND EXISTS (SELECT s FROM b EXCEPT SELECT a.s) ORDER BY 1;
WITH w AS MATERIALIZED (TABLE a) SELECT x FROM w EXCEPT (WITH v AS (TABLE w) SELECT x + 1 FROM v UNION ALL SELECT x FROM b) ORDER BY 1;
WITH RECURSIVE r(x) AS ((SELECT x FROM a INTERSECT SELECT 1) UNION SELECT x + 1 FROM r WHERE x < 4) SELECT * FROM r ORDER BY 1;

-- A condition meets no row that it would not have met.
SELECT * FROM (SELECT x FROM a EXCEPT SELECT 0) u WHERE 10 / x > 2 ORDER BY 1;
SELECT * FROM (SELECT x FROM a INTERSECT SELECT x FROM b WHERE x > 0) u WHERE 10 / x > 2 ORDER BY 1;
SELECT * FROM (SELECT a.x FROM a JOIN c USING (s) UNION ALL SELECT 5::bigint) u WHERE 10 / x > 1 ORDER BY 1;
CREATE COLLATION nocase (provider = icu, locale = '@colStrength=secondary', deterministic = false);
SELECT count(*) FROM (SELECT s COLLATE nocase FROM a UNION SELECT upper(s) FROM b) u;
SELECT * FROM (SELECT s COLLATE nocase FROM a EXCEPT SELECT upper(s) FROM b) u WHERE s COLLATE "C" IN ('a', 'e');
CREATE TABLE kept AS SELECT x, s::varchar(5) FROM c UNION SELECT x, s::varchar(5) FROM c;
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'kept'::regclass AND attnum > 0 ORDER BY attnum;

-- WITH queries
WITH w AS (SELECT x, s, count(*) AS n, 'a' AS t FROM a GROUP BY x, s UNION ALL SELECT x, s, count(*), 'b' FROM b GROUP BY x, s)
SELECT * FROM w p JOIN w q USING (x, s) WHERE p.t = 'a' AND q.t = 'b' AND p.n / q.n > 0 ORDER BY 1, 2;
WITH w AS (SELECT x, count(*) AS n FROM a GROUP BY x) SELECT * FROM w p LEFT JOIN w q ON q.x = 9 WHERE p.x = 1;
WITH w AS (SELECT a.x FROM a JOIN c USING (s)) SELECT * FROM w p, w q WHERE 10 / p.x > 1 AND 10 / q.x > 1;
WITH w AS (SELECT a.x, s, 10 / a.x AS r FROM a JOIN c USING (s) WHERE c.x > 1)
SELECT p.r FROM w p, w q WHERE p.s = 'a' AND q.s = 'a' AND p.r = 10;
WITH w AS (SELECT a.x, 1 AS one, 10 / a.x AS r FROM a JOIN c USING (s))
SELECT * FROM (SELECT p.r FROM w p, w q WHERE p.one = 1 AND q.one = 1) u WHERE r = 10;
WITH w AS (TABLE a) SELECT x, (SELECT count(*) FROM w q WHERE q.x < p.x) FROM w p WHERE x IN (SELECT x + 1 FROM w) ORDER BY 1;
SELECT x, (WITH w AS (SELECT b.x FROM b WHERE b.x <= a.x) SELECT count(*) FROM w, (SELECT * FROM w) v) FROM a ORDER BY 1;
CREATE SEQUENCE counter;
WITH w AS (SELECT x, nextval('counter') AS n, nextval('counter') AS unused FROM a) SELECT count(*) FROM w p, w q WHERE p.x = 1 AND q.x = 1 AND p.n = q.n;
SELECT nextval('counter');
WITH w AS MATERIALIZED (SELECT x, s, 1 / x FROM a) SELECT s FROM w;
WITH w AS MATERIALIZED (SELECT x, s FROM a) SELECT w FROM w ORDER BY w::text;
WITH w AS MATERIALIZED (SELECT x, s FROM a) SELECT j FROM (w JOIN c USING (s)) j ORDER BY j::text;
WITH w AS MATERIALIZED (SELECT x, s FROM a) SELECT x FROM w FULL JOIN b USING (x) ORDER BY 1;
WITH w AS MATERIALIZED (SELECT DISTINCT x, s FROM a) SELECT count(x) FROM w;
WITH w AS MATERIALIZED (SELECT count(*), max(s) FROM a) SELECT count(*) FROM w;
WITH w AS MATERIALIZED (TABLE a UNION ALL TABLE a), v AS MATERIALIZED (SELECT s, x FROM w) SELECT (SELECT v.x), count(*) FROM v GROUP BY v.x ORDER BY 1;
WITH w AS MATERIALIZED (TABLE a UNION ALL TABLE a ORDER BY 2 DESC, 1 LIMIT 7) SELECT x FROM w ORDER BY 1;
WITH w AS MATERIALIZED (TABLE a) UPDATE c SET s = 'new' FROM w WHERE w.x = 5 AND c.x = 1.5 RETURNING w.s;

-- A view's privileges are still checked, and its owner's still apply.
BEGIN;
CREATE ROLE regress_set_operations;
CREATE VIEW open AS SELECT x FROM a EXCEPT SELECT x FROM b;
CREATE VIEW closed AS SELECT x FROM a UNION SELECT x FROM b;
GRANT SELECT ON open TO regress_set_operations;
GRANT SELECT (x) ON a TO regress_set_operations;
SET ROLE regress_set_operations;
\set ON_ERROR_ROLLBACK on
SELECT * FROM open ORDER BY 1;
SELECT * FROM closed;
SELECT x FROM a UNION SELECT x FROM b;
WITH w AS (TABLE a) SELECT p.x FROM w p, w q;
WITH w AS MATERIALIZED (TABLE a) SELECT x FROM w;
ROLLBACK;
