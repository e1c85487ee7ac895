-- Which queries are rewritten. test/cases compares their results with heap's.
CREATE SCHEMA rewrites;
SET search_path = rewrites;
CREATE TABLE o USING fuse AS SELECT g AS id, g % 50 AS k, g % 7 AS z FROM generate_series(1, 3000) g;
CREATE TABLE i USING fuse AS SELECT g % 500 AS k, g % 10 AS v, g::bigint AS big, g::float8 AS f FROM generate_series(1, 5000) g;
CREATE TABLE indexed USING fuse AS TABLE i;
CREATE INDEX ON indexed (k);
CREATE TABLE h USING heap AS TABLE i;
CREATE TABLE parted (LIKE i) PARTITION BY RANGE (k);
CREATE TABLE part PARTITION OF parted DEFAULT USING fuse;
ANALYZE o, i, indexed, h;
CREATE STREAM changes ON TABLE i;

CREATE FUNCTION plan(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE result jsonb;
BEGIN
  EXECUTE 'EXPLAIN (VERBOSE, FORMAT JSON) ' || query INTO result;
  RETURN result -> 0 -> 'Plan';
END $$;
CREATE FUNCTION nodes(query text) RETURNS SETOF jsonb LANGUAGE sql AS $$
  SELECT jsonb_path_query(plan(query), 'strict $.** ? (exists (@."Node Type"))')
$$;
-- What is left in a plan of the things that the rewrites remove
CREATE FUNCTION remains(query text) RETURNS text LANGUAGE sql AS $$
  SELECT coalesce(string_agg(DISTINCT what, ', '), 'nothing') FROM nodes(query) node,
    LATERAL (SELECT CASE WHEN node ->> 'Parent Relationship' = 'SubPlan' THEN 'SubPlan'
                         WHEN node ->> 'Subplan Name' LIKE 'CTE%' THEN 'CTE'
                         WHEN node ->> 'Node Type' = 'SetOp' THEN 'SetOp' END) t(what)
$$;
\pset format unaligned
\pset tuples_only on

-- Rewritten
SELECT remains(query), query FROM unnest(ARRAY[
  'SELECT * FROM o WHERE z < (SELECT 0.2 * avg(v) FROM i WHERE i.k = o.k)',
  'SELECT (SELECT 1 / count(*) FROM i WHERE i.k = o.k AND v BETWEEN 1 AND 1 + 3) FROM o',
  'SELECT sum((SELECT max(v) FROM i WHERE (i.k = o.k AND v = 1) OR (i.k = o.k AND big = 2))) FROM o',
  'SELECT (SELECT count(*) FROM i WHERE i.k = o.k AND v > (SELECT avg(v) FROM i x WHERE x.k = i.k)) FROM o',
  'SELECT (SELECT count(*) FROM indexed WHERE indexed.k = o.k) FROM o',
  'SELECT (SELECT count(*) FROM parted WHERE parted.k = h.k) FROM h',
  'INSERT INTO h SELECT (SELECT count(*) FROM i WHERE i.k = o.k) FROM o',
  'SELECT NOT EXISTS (SELECT FROM i WHERE i.k = o.k) FROM o',
  'SELECT * FROM h WHERE k IN (SELECT id FROM o WHERE z < (SELECT avg(v) / 2 FROM i WHERE i.k = o.k))',
  'SELECT * FROM o WHERE z = 1 OR EXISTS (SELECT FROM i WHERE i.k = o.k) OR id IN (SELECT big FROM i)',
  'SELECT * FROM o WHERE k NOT IN (SELECT v FROM i)',
  'SELECT k FROM o INTERSECT SELECT big FROM i EXCEPT SELECT v FROM i',
  'SELECT k FROM o INTERSECT ALL SELECT k FROM i EXCEPT ALL SELECT v FROM i',
  'WITH w AS (SELECT k, z, count(*) FROM o GROUP BY 1, 2) SELECT * FROM w a JOIN w b USING (k) WHERE a.z = 1 AND b.z = 2',
  'WITH w AS (SELECT id, v FROM o JOIN i USING (k)) SELECT * FROM w a JOIN w b USING (id)'
]) query;

-- Declined
SELECT remains(query), query FROM unnest(ARRAY[
  'SELECT (SELECT count(*) FROM h x WHERE x.k = h.k) FROM h',
  'SELECT (SELECT v FROM i WHERE i.k = o.k) FROM o',
  'SELECT (SELECT count(*) FROM i WHERE i.k < o.k) FROM o',
  'SELECT (SELECT sum(1 / v) FROM i WHERE i.k = o.k) FROM o',
  'SELECT (SELECT sum(f) FROM i WHERE i.k = o.k) FROM o',
  'SELECT (SELECT count(*) FROM i WHERE i.k = o.k AND f < random()) FROM o',
  'SELECT (SELECT count(*) FROM changes WHERE changes.k = o.k) FROM o',
  'SELECT (SELECT count(*) FROM indexed WHERE indexed.k = o.k) FROM o WHERE id = 1',
  'SELECT (SELECT count(*) FROM i WHERE i.k = o.k) FROM o FOR UPDATE',
  'UPDATE o SET z = (SELECT count(*) FROM i WHERE i.k = o.k)',
  'SELECT k IN (SELECT v FROM i) FROM o',
  'SELECT * FROM o WHERE k + 1 NOT IN (SELECT v FROM i)',
  'SELECT (SELECT max(k) FROM o) FROM h WHERE k NOT IN (SELECT v FROM h)',
  'SELECT k FROM h EXCEPT SELECT v FROM h',
  'SELECT k::bit(3) FROM o EXCEPT SELECT v::bit(3) FROM i',
  'WITH w AS (SELECT k, z, count(*) FROM o GROUP BY 1, 2) SELECT * FROM w a JOIN w b USING (k) WHERE a.z = 1',
  'WITH w AS MATERIALIZED (TABLE o) SELECT * FROM w a JOIN w b USING (id)',
  'WITH w AS (SELECT id, random() FROM o) SELECT * FROM w a JOIN w b USING (id)',
  'WITH w AS (TABLE h) SELECT * FROM w a JOIN w b USING (k) JOIN o USING (k)'
]) query;
SELECT node ->> 'Node Type' FROM unnest(ARRAY['SELECT v FROM i', 'SELECT 5 FROM h']) subquery,
  nodes(format('SELECT * FROM o WHERE k NOT IN (%s)', subquery)) node WHERE node ? 'Hash Cond';
SET fuse.enable_join = off;
SELECT remains('SELECT * FROM o WHERE k NOT IN (SELECT v FROM i)');
RESET fuse.enable_join;
SET fuse.enable_vectorization = off;
SELECT remains('SELECT (SELECT count(*) FROM i WHERE i.k = o.k) FROM o');
RESET fuse.enable_vectorization;

-- Two subqueries share a scan, a UNION is our own grouping, a copy of a WITH query has only its
-- own arms, and a stored WITH query loses a column.
SELECT count(*) FROM nodes('SELECT (SELECT count(*) FROM i WHERE i.k = o.k), (SELECT max(v) FROM i WHERE i.k = o.k) FROM o') node
WHERE node ->> 'Relation Name' = 'i';
SELECT count(*) FROM nodes('SELECT k FROM o UNION SELECT v FROM i UNION SELECT k FROM i') node
WHERE node ->> 'Custom Plan Provider' = 'Fuse Aggregate';
SELECT count(*) AS arms_left FROM nodes('WITH w AS (SELECT 1 AS t, k FROM o GROUP BY k UNION ALL SELECT 2, k FROM i GROUP BY k)
  SELECT * FROM w a JOIN w b USING (k) WHERE a.t = 1 AND b.t = 2') node WHERE node ? 'Group Key';
SELECT node -> 'Output' ->> 0 FROM nodes('WITH w AS MATERIALIZED (TABLE o) SELECT k FROM w') node WHERE node ? 'Subplan Name';

-- Estimates are within a factor of two: for columns of subqueries, and for tables without statistics.
CREATE FUNCTION is_close(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE actual float8;
BEGIN
  EXECUTE format('SELECT count(*) FROM (%s) q', query) INTO actual;
  RETURN (plan(query) ->> 'Plan Rows')::float8 BETWEEN actual / 2 AND actual * 2;
END $$;
CREATE TABLE fresh USING fuse WITH (autovacuum_enabled = off) AS
SELECT g AS id, g / 4 AS sorted, 'kind ' || g % 9 AS kind, nullif(g % 3, 0) AS sparse, (g % 1000 / 10.0)::numeric(6, 1) AS price,
  date '2020-01-01' + g % 1000 AS day
FROM generate_series(1, 40000) g;
BEGIN;
CREATE TEMP TABLE buffered USING fuse ON COMMIT DROP AS SELECT id, kind FROM fresh WHERE id <= 5000;
SELECT is_close(query), query FROM unnest(ARRAY[
  'WITH w AS MATERIALIZED (SELECT k, z, count(*) FROM o GROUP BY 1, 2) SELECT * FROM w a JOIN w b USING (z)',
  'WITH w AS MATERIALIZED (SELECT DISTINCT k, z FROM o) SELECT * FROM w WHERE z = 3',
  'WITH w AS MATERIALIZED (SELECT id, z FROM o WHERE z IN (1, 2) GROUP BY 1, 2) SELECT * FROM w WHERE z = 1',
  'SELECT * FROM (SELECT z FROM o UNION ALL SELECT v FROM i) a JOIN (SELECT z, k FROM o GROUP BY 1, 2) b USING (z)',
  'SELECT * FROM fresh WHERE id < 400',
  'SELECT * FROM fresh WHERE day BETWEEN ''2020-03-01'' AND ''2020-05-01''',
  'SELECT * FROM fresh WHERE price > 95',
  'SELECT * FROM fresh WHERE sparse IS NULL',
  'SELECT * FROM fresh WHERE sparse = 1',
  'SELECT kind FROM fresh GROUP BY 1',
  'SELECT sorted FROM fresh GROUP BY 1',
  'SELECT * FROM fresh a JOIN fresh b USING (id)',
  'SELECT kind FROM buffered GROUP BY 1',
  'SELECT * FROM buffered a JOIN fresh b USING (id) WHERE a.id > 4500'
]) query;
COMMIT;

-- Under row security, an operator that isn't leakproof doesn't get to see the bounds.
BEGIN;
CREATE ROLE regress_rewrites;
GRANT USAGE ON SCHEMA rewrites TO regress_rewrites;
GRANT SELECT ON fresh TO regress_rewrites;
ALTER TABLE fresh ENABLE ROW LEVEL SECURITY;
CREATE POLICY everything ON fresh USING (true);
SET LOCAL ROLE regress_rewrites;
SELECT plan('SELECT * FROM fresh WHERE price > 95') -> 'Plan Rows' = plan('SELECT * FROM fresh WHERE price > 5') -> 'Plan Rows';
ROLLBACK;

SET client_min_messages = warning;
DROP SCHEMA rewrites CASCADE;
