-- Statements for which a rewrite or one of our nodes must give way to PostgreSQL's plan.
CREATE SCHEMA plan_fallbacks;
SET search_path = plan_fallbacks;
CREATE TABLE t USING fuse AS
SELECT g AS id, g % 10 AS k, date '2020-01-01' + g % 30 AS day, ARRAY[g, -g] AS pair, jsonb_build_object('key' || g % 2, g) AS doc
FROM generate_series(1, 300) g;
CREATE TABLE few USING fuse AS SELECT g AS id FROM generate_series(1, 3) g;
ANALYZE t, few;
CREATE FUNCTION plan(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY EXECUTE 'EXPLAIN (VERBOSE, COSTS OFF) ' || query;
END $$;
\pset format unaligned
\pset tuples_only on

-- NOT IN is hashed in one way or another, and never compares all pairs.
SELECT bool_or(line ~ 'Not In|hashed SubPlan') AND NOT bool_or(line ~ 'IS NOT FALSE'), query FROM unnest(ARRAY[
  'SELECT id FROM t WHERE id NOT IN (SELECT k FROM t)',
  'SELECT id FROM t WHERE id NOT IN (SELECT k FROM t) AND day < current_date LIMIT 5',
  'SELECT id FROM t WHERE id NOT IN (SELECT k FROM t) AND EXISTS (SELECT FROM few)',
  'SELECT EXISTS (SELECT FROM t WHERE id NOT IN (SELECT k FROM t) AND day < now())',
  'SELECT x.* FROM few LEFT JOIN LATERAL (SELECT t.id, few.id FROM t WHERE id NOT IN (SELECT k FROM t)) x ON true'
]) WITH ORDINALITY q(query, n), plan(query) line GROUP BY n, query ORDER BY n;
SELECT count(*) FROM t WHERE id NOT IN (SELECT k FROM t) AND EXISTS (SELECT FROM few);

-- EXPLAIN names the fields of a record.
SELECT bool_or(line ~ '\)\.key'), query FROM unnest(ARRAY[
  'SELECT (e).key FROM (SELECT id, jsonb_each(doc) AS e FROM t) x JOIN few USING (id)',
  'SELECT count(*) FROM (SELECT jsonb_each(doc) AS e FROM t) x JOIN few ON (e).key = few.id::text',
  'SELECT (e).key, count(*) FROM (SELECT jsonb_each(doc) AS e FROM t) x GROUP BY 1',
  'SELECT max((e).key) FROM (SELECT jsonb_each(doc) AS e FROM t) x'
]) WITH ORDINALITY q(query, n), plan(query) line GROUP BY n, query ORDER BY n;

-- A recursion without an end is read only as far as its LIMIT.
SET statement_timeout = '20s';
WITH RECURSIVE r(n) AS (SELECT 8 UNION ALL SELECT n + 1 FROM r)
SELECT n, (SELECT count(*) FROM t WHERE k = n), EXISTS (SELECT FROM t WHERE k = n) FROM r LIMIT 3;
RESET statement_timeout;

-- We order a long list of joins, also if it has lateral references or may stop early.
SELECT string_agg(format('JOIN t t%s USING (id)', n), ' ') AS joins FROM generate_series(1, 10) n \gset
SELECT count(*), sum(u) FROM few :joins, unnest(t3.pair || t7.k) u;
SELECT count(*), sum(x.n) FROM few :joins LEFT JOIN LATERAL (SELECT t1.k + t9.k AS n WHERE t2.k > 1 OFFSET 0) x ON true;
SELECT count(*) FROM generate_series(1, 2) g, LATERAL (SELECT g AS id OFFSET 0) x :joins;
SELECT id FROM few :joins WHERE t1.day < now() AND t5.k = 2 LIMIT 5;

SET client_min_messages = warning;
DROP SCHEMA plan_fallbacks CASCADE;
