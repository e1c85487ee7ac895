-- The source's column grants and row security hold for its streams.
CREATE SCHEMA stream_security;
SET search_path = stream_security;
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
CREATE ROLE regress_policy_reader;
CREATE ROLE regress_policy_owner;
CREATE ROLE regress_policy_group;
GRANT USAGE ON SCHEMA stream_security TO PUBLIC;
CREATE TABLE t (gone int, id int, team text) USING fuse;
ALTER TABLE t DROP COLUMN gone;
ALTER TABLE t OWNER TO regress_policy_owner;
CREATE TABLE teams (name text) USING heap;
INSERT INTO teams VALUES ('a');
INSERT INTO t VALUES (1, 'a');
CREATE STREAM s ON TABLE t;
UPDATE t SET team = 'b';
INSERT INTO t VALUES (2, 'a'), (3, 'b'), (4, 'a');
CREATE VIEW as_owner AS SELECT id FROM s;
ALTER VIEW as_owner OWNER TO regress_policy_owner;
CREATE FUNCTION leak(int) RETURNS bool STABLE COST 0.001 LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
CREATE FUNCTION inlined() RETURNS SETOF int STABLE LANGUAGE sql AS 'SELECT id FROM s';
GRANT SELECT ON s, teams, as_owner TO PUBLIC;
SET plan_cache_mode = force_generic_plan;
PREPARE ids AS SELECT array_agg(id ORDER BY id) FROM s;

-- Column grants
SET ROLE regress_policy_reader;
SELECT count(*) FROM s;
RESET ROLE;
GRANT SELECT (id) ON t TO regress_policy_reader;
SET ROLE regress_policy_reader;
EXECUTE ids;
SELECT id FROM s WHERE team = 'a';
SELECT s FROM s;

-- No policy shows no row; a policy may use a subquery, and a column that the reader may not
RESET ROLE;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
SET ROLE regress_policy_reader;
EXECUTE ids;
RESET ROLE;
CREATE POLICY own ON t FOR SELECT USING (EXISTS (SELECT FROM teams WHERE name = team));
EXECUTE ids;
SET ROLE regress_policy_reader;
EXECUTE ids;
SELECT id, metadata$action, metadata$isupdate FROM s WHERE leak(id) ORDER BY id;
SELECT array_agg(i ORDER BY i) FROM (SELECT inlined FROM inlined() UNION ALL SELECT id FROM s) u(i);
SET row_security = off;
EXECUTE ids;
RESET row_security;

-- Uncorrelated subqueries, one on a view, also under the planning of min() and max()
RESET ROLE;
CREATE VIEW team_names AS SELECT name FROM teams;
GRANT SELECT ON team_names TO PUBLIC;
ALTER POLICY own ON t USING (team IN (TABLE team_names) AND id < (SELECT count(*) + 9 FROM teams));
SET ROLE regress_policy_reader;
SELECT min(id), max(id) FROM s;
SELECT g, (SELECT count(*) FROM s WHERE id = g) FROM generate_series(2, 4) g;

-- A view's owner, and FORCE
SELECT count(*) FROM as_owner;
RESET ROLE;
ALTER TABLE t FORCE ROW LEVEL SECURITY;
SELECT count(*) FROM as_owner;

-- A restrictive policy on the whole row, and changes to roles under a cached plan
CREATE POLICY small ON t AS RESTRICTIVE TO regress_policy_group USING ((to_jsonb(t) ->> 'id') < '4');
SET ROLE regress_policy_reader;
EXECUTE ids;
RESET ROLE;
GRANT regress_policy_group TO regress_policy_reader;
SET ROLE regress_policy_reader;
EXECUTE ids;
RESET ROLE;
ALTER ROLE regress_policy_reader BYPASSRLS;
SET ROLE regress_policy_reader;
EXECUTE ids;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA stream_security CASCADE;
DROP ROLE regress_policy_reader, regress_policy_owner, regress_policy_group;
