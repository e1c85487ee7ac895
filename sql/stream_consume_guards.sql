-- Who may consume a stream, and the reads that would consume more than they return.
CREATE SCHEMA consume_guards;
SET search_path = consume_guards, public;
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_consumer;
GRANT ALL ON SCHEMA consume_guards TO regress_consumer;
CREATE TABLE t (tenant name, id int) USING fuse;
CREATE STREAM s ON TABLE t;
CREATE VIEW changes AS SELECT * FROM s;
CREATE VIEW backlog AS SELECT count(*) FROM s;
CREATE TABLE sink (id int) USING heap;
GRANT SELECT ON t, s, changes, backlog TO regress_consumer;
GRANT INSERT ON sink TO regress_consumer;
INSERT INTO t VALUES ('regress_consumer', 1), ('other', 2), ('other', 3);

-- SELECT is not enough, by any route, and neither is pg_read_all_data
SET ROLE regress_consumer;
CREATE TEMP TABLE peek AS SELECT * FROM s LIMIT 0;
\echo :LAST_ERROR_SQLSTATE
\set VERBOSITY terse
SELECT id FROM s WITH CONSUME;
INSERT INTO sink SELECT id FROM changes;
INSERT INTO sink SELECT id FROM s WHERE false;
SET ROLE pg_read_all_data;
SELECT id FROM s WITH CONSUME;

-- It is enough to look, and takes no lock that a consumer would wait for
SET ROLE regress_consumer;
BEGIN;
INSERT INTO sink SELECT id FROM s WITH (consume = false);
CREATE TEMP TABLE peek AS SELECT * FROM s WITH (consume = false);
EXPLAIN (COSTS OFF) INSERT INTO sink SELECT id FROM s;
SELECT mode FROM pg_locks WHERE relation = 's'::regclass;
COMMIT;
TABLE backlog;

-- Under row security, CONSUME is not enough either, but a stream of one's own is
RESET ROLE;
GRANT CONSUME ON STREAM s TO regress_consumer;
SELECT has_table_privilege('regress_consumer', 's', 'DELETE');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON t USING (tenant = current_user);
SET ROLE regress_consumer;
\set VERBOSITY default
SELECT id FROM s WITH CONSUME;
\set VERBOSITY terse
INSERT INTO sink SELECT id FROM changes;
CREATE STREAM mine CLONE s;
SELECT id FROM mine WITH CONSUME;
SELECT count(*), (TABLE backlog) FROM mine;
CREATE VIEW filtered AS SELECT * FROM s;
RESET ROLE;
INSERT INTO sink SELECT id FROM filtered;
ALTER TABLE t DISABLE ROW LEVEL SECURITY;

-- WITH CONSUME is refused under LIMIT and OFFSET, wherever they stand
CREATE VIEW consuming AS SELECT id FROM s WITH CONSUME;
CREATE FUNCTION inlined() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT id FROM s WITH CONSUME';
PREPARE first_row (boolean) AS SELECT id FROM s WITH (consume = $1) ORDER BY id LIMIT 1;
\set VERBOSITY default
SELECT id FROM s WITH CONSUME LIMIT 1;
\set VERBOSITY terse
SELECT id FROM s WITH CONSUME OFFSET 1;
SELECT * FROM consuming FETCH FIRST ROW ONLY;
SELECT * FROM inlined() LIMIT 1;
WITH c AS (SELECT id FROM s WITH CONSUME) SELECT * FROM (SELECT * FROM c LIMIT 1) q;
INSERT INTO sink SELECT id FROM s WITH CONSUME LIMIT 1;
EXECUTE first_row(true);
EXECUTE first_row(false);
SELECT EXISTS (SELECT FROM s WITH CONSUME);
SELECT * FROM consuming, s WITH (consume = false);
TABLE backlog;

-- A statement that writes is refused too, where its limit would leave changes out
CREATE FUNCTION first_ids(n int) RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT id FROM s LIMIT n';
CREATE FUNCTION all_ids() RETURNS SETOF int LANGUAGE plpgsql AS 'BEGIN RETURN QUERY SELECT id FROM s; END';
CREATE FUNCTION first_id() RETURNS int LANGUAGE plpgsql
    AS 'DECLARE n int; BEGIN SELECT id INTO n FROM s; RETURN n; END';
\set VERBOSITY default
INSERT INTO sink SELECT id FROM s LIMIT 2;
\set VERBOSITY terse
INSERT INTO sink SELECT id FROM changes OFFSET 1;
INSERT INTO sink SELECT id FROM s WITH (max_batch_size = 2) LIMIT 2;
INSERT INTO sink SELECT count(*) FROM (SELECT FROM s LIMIT 2) q;
INSERT INTO sink SELECT id FROM s GROUP BY id LIMIT 2;
INSERT INTO sink VALUES ((SELECT id FROM s ORDER BY id LIMIT 1));
WITH c AS MATERIALIZED (TABLE s) INSERT INTO sink SELECT id FROM c LIMIT 2;
DELETE FROM t WHERE id IN (SELECT id FROM s LIMIT 2);
MERGE INTO t USING (SELECT DISTINCT ON (id) * FROM s LIMIT 2) c ON t.id = c.id WHEN MATCHED THEN DELETE;
CREATE TABLE sample AS SELECT * FROM s FETCH FIRST ROW ONLY;
INSERT INTO sink SELECT * FROM first_ids(2);
INSERT INTO sink SELECT * FROM all_ids() LIMIT 2;
INSERT INTO sink SELECT all_ids() LIMIT 2;
INSERT INTO sink SELECT first_id();
INSERT INTO sink SELECT q.id FROM (SELECT min(id) FROM t) m, LATERAL (SELECT id FROM s WHERE id >= m.min LIMIT 2) q;
WITH w AS (INSERT INTO sink SELECT id FROM s LIMIT 2) SELECT FROM t LIMIT 0;
WITH w AS (INSERT INTO sink SELECT count(*) FROM s) INSERT INTO sink SELECT id FROM s LIMIT 2;
TABLE backlog;

-- So is one whose changes are packed into one value, and unpacked under the limit
CREATE FUNCTION id_array() RETURNS int[] LANGUAGE sql STABLE AS 'SELECT array_agg(id) FROM s';
CREATE FUNCTION id_json() RETURNS jsonb LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT jsonb_agg(id) FROM s); END';
CREATE FUNCTION pending() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM s';
CREATE VIEW packed AS SELECT array_agg(id) AS ids, jsonb_agg(id) AS doc FROM s;
INSERT INTO sink SELECT unnest(id_array()) LIMIT 2;
INSERT INTO sink SELECT * FROM unnest(id_array()) OFFSET 1;
INSERT INTO sink SELECT jsonb_array_elements(id_json())::int LIMIT 2;
INSERT INTO sink SELECT id FROM id_array() ids, unnest(ids) id LIMIT 2;
INSERT INTO sink SELECT id FROM id_array() ids, LATERAL (SELECT unnest(ids) AS id LIMIT 2) q;
INSERT INTO sink SELECT id FROM t WHERE id = ANY (id_array()) LIMIT 2;
INSERT INTO sink SELECT unnest(array_agg(id)) FROM s LIMIT 2;
INSERT INTO sink SELECT unnest((SELECT ids FROM packed)) LIMIT 2;
INSERT INTO sink SELECT id FROM packed, unnest(ids) id LIMIT 2;
INSERT INTO sink SELECT id::int FROM packed, jsonb_array_elements(doc) id LIMIT 2;
INSERT INTO sink SELECT id FROM packed, t WHERE id = ANY (ids) LIMIT 2;
INSERT INTO sink SELECT id FROM packed, LATERAL (SELECT unnest(ids) AS id LIMIT 2) q;
INSERT INTO sink SELECT unnest(ARRAY(SELECT unnest(ids) LIMIT 2)) FROM packed;
WITH c AS MATERIALIZED (TABLE packed) INSERT INTO sink SELECT unnest(ids) FROM c LIMIT 2;
WITH c AS MATERIALIZED (SELECT ARRAY(SELECT id FROM s) AS ids)
    INSERT INTO sink SELECT id FROM c, LATERAL (SELECT * FROM unnest(ids) id LIMIT 2) q;
INSERT INTO sink SELECT 0 UNION ALL SELECT count(*) FROM s LIMIT 1;
INSERT INTO sink SELECT count(*) FROM s OFFSET 1;
-- Our own nodes hide neither a second row nor a packed value
INSERT INTO sink SELECT count(*) FROM s GROUP BY GROUPING SETS ((), ()) LIMIT 1;
INSERT INTO sink SELECT n FROM (SELECT count(*) AS n FROM s) q GROUP BY ROLLUP (n) LIMIT 1;
INSERT INTO sink SELECT n FROM (SELECT count(*) AS n FROM s) q
    FULL JOIN (SELECT max(id) + 1 AS m FROM t) r ON n = m LIMIT 1;
INSERT INTO sink SELECT s.id FROM s JOIN t USING (id) LIMIT 1;
INSERT INTO sink SELECT rank() OVER (ORDER BY id) FROM s ORDER BY 1 LIMIT 1;
INSERT INTO sink SELECT id FROM s ORDER BY id OFFSET 1;
INSERT INTO sink SELECT q.id::int FROM (SELECT max(id::text) AS ids FROM s) p,
    LATERAL (SELECT string_to_table(ids, ',') AS id LIMIT 2) q;
INSERT INTO sink SELECT max(cardinality(id_array())) FROM t GROUP BY id LIMIT 2;
WITH c AS MATERIALIZED (TABLE s) INSERT INTO sink SELECT id FROM c ORDER BY id LIMIT 2;
WITH c AS MATERIALIZED (SELECT t.id FROM t JOIN all_ids() a ON a = t.id)
    INSERT INTO sink SELECT id FROM c ORDER BY id LIMIT 2;
-- XMLTABLE needs a server with libxml
DO $$ BEGIN
    INSERT INTO sink SELECT x.id FROM (SELECT xmlelement(name r, xmlagg(xmlforest(id))) AS doc FROM s) q,
        XMLTABLE('/r/id' PASSING doc COLUMNS id int PATH '.') x LIMIT 2;
EXCEPTION WHEN feature_not_supported THEN END $$;
TABLE backlog;

-- Other limits lose nothing
CREATE FUNCTION rows_of(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE n bigint;
BEGIN
    EXECUTE statement;
    GET DIAGNOSTICS n = ROW_COUNT;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
    RETURN n;
END $$;
SELECT rows_of(statement), statement FROM (VALUES
    ('INSERT INTO sink SELECT id FROM s LIMIT ALL OFFSET 0'),
    ('INSERT INTO sink SELECT * FROM first_ids(2) LIMIT 0'),
    ('INSERT INTO sink SELECT id FROM s WITH (consume = false) LIMIT 2'),
    ('INSERT INTO sink SELECT max(id) FROM s LIMIT 1'),
    ('INSERT INTO sink SELECT DISTINCT cardinality(ids) FROM packed, pending() ORDER BY 1 LIMIT 1'),
    ('INSERT INTO sink SELECT DISTINCT n FROM (SELECT count(*) AS n FROM s) q ORDER BY 1 LIMIT 1'),
    ('INSERT INTO sink SELECT rank() OVER (ORDER BY count(*)) FROM s LIMIT 1'),
    ('INSERT INTO sink SELECT n FROM (SELECT count(*) AS n FROM s) q JOIN (SELECT max(id) AS m FROM t) r ON n = m LIMIT 1'),
    ('INSERT INTO sink SELECT n FROM (SELECT count(*) AS n FROM s) q WHERE n IN (SELECT id FROM t) LIMIT 1'),
    ('WITH c AS MATERIALIZED (SELECT count(*) FROM s) INSERT INTO sink SELECT * FROM c ORDER BY 1 LIMIT 1'),
    ('INSERT INTO sink SELECT cardinality(id_array()) LIMIT 1'),
    ('INSERT INTO sink SELECT pending() FROM t LIMIT 2'),
    ('INSERT INTO sink SELECT unnest(id_array()) FROM (SELECT FROM t LIMIT 1) q'),
    ('INSERT INTO sink SELECT id FROM packed, unnest(ids) id, (SELECT FROM t LIMIT 1) q'),
    ('INSERT INTO sink SELECT id FROM s, LATERAL (SELECT string_to_table(tenant::text, NULL) LIMIT 2) q'),
    ('INSERT INTO sink SELECT id FROM s, (SELECT FROM t LIMIT 1) q'),
    ('INSERT INTO sink SELECT all_ids() FROM (SELECT FROM generate_series(1, 9) LIMIT 1) q'),
    ('INSERT INTO sink SELECT (SELECT s.id FROM s WHERE s.tenant = t.tenant LIMIT 1) FROM t'),
    ('INSERT INTO sink SELECT q.id FROM t, LATERAL (SELECT id FROM s WHERE s.id > t.id LIMIT 1) q'),
    ('INSERT INTO sink SELECT 1 WHERE EXISTS (SELECT FROM s LIMIT 1)'),
    ('WITH w AS (INSERT INTO sink SELECT id FROM s RETURNING id) SELECT * FROM w LIMIT 1'),
    ('WITH w AS (INSERT INTO sink SELECT id FROM s) INSERT INTO sink SELECT id FROM s ORDER BY id LIMIT 1'),
    ('SET LOCAL plan_cache_mode = force_generic_plan;'
     'PREPARE p (int) AS INSERT INTO sink SELECT id FROM s LIMIT $1; EXECUTE p (NULL)'),
    ('INSERT INTO sink SELECT id FROM s; INSERT INTO sink SELECT id FROM s ORDER BY id LIMIT 1')
) v (statement);

-- A look from a view doesn't stop the statement's other read from consuming unnoticed
CREATE VIEW look AS SELECT count(*) FROM s WITH (consume = false);
INSERT INTO sink SELECT id FROM s WHERE id < (TABLE look);
SELECT count(*) FROM s WHERE id < (TABLE look);

-- A materialized view doesn't consume by way of a function either
CREATE FUNCTION called() RETURNS SETOF int LANGUAGE sql AS 'SELECT id FROM consume_guards.s WITH CONSUME';
CREATE MATERIALIZED VIEW stored AS SELECT * FROM called();
REFRESH MATERIALIZED VIEW stored;
TABLE backlog;

-- A stream has data until its consumer commits, so a loop that doesn't commit is stopped
TRUNCATE sink;
DO $$ BEGIN
    WHILE system$stream_has_data('s') LOOP INSERT INTO sink SELECT id FROM s; END LOOP;
END $$;
SELECT count(*), (TABLE backlog) FROM sink;

-- A limit on something else is no obstacle
SET ROLE regress_consumer;
SELECT id FROM s WITH CONSUME WHERE id > (SELECT 1 LIMIT 1) ORDER BY id LIMIT ALL OFFSET 0;
TABLE backlog;
RESET ROLE;
REVOKE CONSUME ON STREAM s FROM regress_consumer;
SELECT has_table_privilege('regress_consumer', 's', 'DELETE');

-- The plain form of CONSUME is DELETE
INSERT INTO t VALUES ('other', 9);
SET ROLE regress_consumer;
INSERT INTO sink SELECT id FROM s;
RESET ROLE;
GRANT DELETE ON s TO regress_consumer;
SET ROLE regress_consumer;
INSERT INTO sink SELECT id FROM s;
TABLE backlog;
RESET ROLE;

SET client_min_messages = warning;
DROP TABLE peek;
DROP SCHEMA consume_guards CASCADE;
DROP ROLE regress_consumer;
