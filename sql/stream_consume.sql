-- Which statements consume a stream, and when.
CREATE TABLE t (id int) USING fuse;
CREATE STREAM s ON TABLE t;
CREATE TABLE sink (id int) USING heap;
INSERT INTO sink VALUES (0);
CREATE VIEW through_view AS SELECT id FROM s;
CREATE FUNCTION unread() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RETURN count(*) FROM public.s; END';
CREATE FUNCTION inlined() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT id FROM s';
CREATE TABLE triggered (id int) USING heap;
CREATE FUNCTION read_stream() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM FROM s; RETURN NULL; END';
CREATE TRIGGER read_stream AFTER INSERT ON triggered FOR EACH ROW EXECUTE FUNCTION read_stream();
CREATE TABLE draining (id int) USING heap;
CREATE FUNCTION drain_stream() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN INSERT INTO sink SELECT unread(); RETURN NULL; END';
CREATE TRIGGER drain_stream AFTER INSERT ON draining EXECUTE FUNCTION drain_stream();
CREATE TABLE guarded (id int) USING heap;
CREATE TRIGGER read_stream BEFORE INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION read_stream();
CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql
    AS 'BEGIN EXECUTE statement; RETURN 1; END';
CREATE FUNCTION mislabelled() RETURNS SETOF int LANGUAGE sql IMMUTABLE AS 'SELECT id FROM s';
CREATE TABLE watched (id int) USING heap;
CREATE TRIGGER read_stream BEFORE INSERT ON watched FOR EACH ROW WHEN (unread() > 0)
    EXECUTE FUNCTION read_stream();
CREATE TABLE checked (id int CHECK (unread() >= 0)) USING heap;
CREATE DOMAIN while_unread AS int CHECK (unread() >= 0);
CREATE TABLE defaulted (id int, n bigint DEFAULT 1 + unread(), d while_unread) USING heap;
CREATE TABLE policed (id int) USING heap;
ALTER TABLE policed ENABLE ROW LEVEL SECURITY;
CREATE POLICY unread ON policed USING (id NOT IN (SELECT -id FROM s) AND unread() >= 0);
CREATE ROLE regress_policed;
GRANT ALL ON t, s, policed TO regress_policed;
PREPARE cached_option (boolean) AS INSERT INTO sink SELECT id FROM s WITH (consume = $1);
PREPARE cached_read AS SELECT id FROM s;
PREPARE cached_write AS INSERT INTO sink SELECT id FROM s;

CREATE TABLE trial (n serial, statement text, consumed boolean) USING heap;
INSERT INTO trial (statement) VALUES
    ('SELECT * FROM s'),
    ('SELECT unread()'),
    ('EXECUTE cached_read'),
    ('EXPLAIN INSERT INTO sink SELECT id FROM s'),
    ('EXPLAIN ANALYZE SELECT * FROM s'),
    ('CREATE TABLE made AS SELECT * FROM s WITH NO DATA'),
    ('EXPLAIN ANALYZE CREATE TABLE made AS SELECT * FROM s WITH NO DATA'),
    ('CREATE MATERIALIZED VIEW materialized AS SELECT * FROM s'),
    ('REFRESH MATERIALIZED VIEW materialized'),
    ('WITH unused AS (SELECT * FROM s) INSERT INTO sink VALUES (0)'),
    ('INSERT INTO sink SELECT unread() WHERE false'),
    ('INSERT INTO triggered SELECT 1 WHERE false'),
    ('INSERT INTO triggered VALUES (1)'),
    ('INSERT INTO guarded VALUES (1)'),
    ('INSERT INTO watched VALUES (1)'),
    ('INSERT INTO checked SELECT id FROM s WITH (consume = false)'),
    ('INSERT INTO defaulted (id, d) VALUES (1, 1)'),
    ('INSERT INTO defaulted VALUES (1, DEFAULT), (2, 0)'),
    ('UPDATE defaulted SET n = DEFAULT'),
    ('SET LOCAL ROLE regress_policed; INSERT INTO policed VALUES (1)'),
    ('SET LOCAL ROLE regress_policed; UPDATE policed SET id = 2'),
    ('SET LOCAL ROLE regress_policed; INSERT INTO policed SELECT id FROM s WITH (consume = false)'),
    ('INSERT INTO sink SELECT id FROM s WITH (consume = false)'),
    ('CREATE TABLE made AS SELECT * FROM s WITH (consume = false)'),
    ('INSERT INTO sink SELECT run(''SELECT * FROM s WITH (consume = false)'')'),
    ('EXECUTE cached_option(false)'),
    ('INSERT INTO sink SELECT run(''REFRESH MATERIALIZED VIEW materialized'')'),
    ('CREATE MATERIALIZED VIEW called AS SELECT unread()'),
    ('CREATE MATERIALIZED VIEW told AS SELECT * FROM s WITH CONSUME'),
    ('REFRESH MATERIALIZED VIEW told'),
    ('EXPLAIN ANALYZE CREATE MATERIALIZED VIEW explained AS SELECT * FROM s'),
    ('CREATE MATERIALIZED VIEW nested AS SELECT run(''CREATE TABLE public.made AS TABLE public.s'')'),
    ('DROP MATERIALIZED VIEW called, told, explained, nested; INSERT INTO draining VALUES (1)'),
    ('INSERT INTO sink SELECT id FROM s WITH (max_batch_size = 1000)'),
    ('EXECUTE cached_option(NULL)'),
    ('INSERT INTO sink SELECT id FROM s'),
    ('INSERT INTO sink SELECT id FROM s WHERE false'),
    ('INSERT INTO sink SELECT id FROM s LIMIT 0'),
    ('INSERT INTO sink SELECT id FROM through_view WHERE false'),
    ('INSERT INTO sink SELECT * FROM (SELECT max(id) FROM s) q WHERE false'),
    ('INSERT INTO sink SELECT unread()'),
    ('INSERT INTO sink SELECT * FROM inlined()'),
    ('INSERT INTO sink SELECT * FROM mislabelled()'),
    ('INSERT INTO checked SELECT unread()'),
    ('INSERT INTO defaulted (id) SELECT run(''SELECT 1'') FROM s'),
    ('INSERT INTO sink SELECT ndoc FROM ts_stat(''SELECT id::text::tsvector FROM s'')'),
    ('SET LOCAL ROLE regress_policed; INSERT INTO policed SELECT id FROM s'),
    ('UPDATE sink SET id = s.id FROM s WHERE s.id = sink.id'),
    ('DELETE FROM sink WHERE id IN (SELECT id FROM s)'),
    ('DELETE FROM sink WHERE false AND EXISTS (SELECT FROM s)'),
    ('DELETE FROM sink WHERE false AND id NOT IN (SELECT id FROM through_view)'),
    ('MERGE INTO sink USING s ON sink.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id)'),
    ('WITH c AS MATERIALIZED (SELECT id FROM s) INSERT INTO sink SELECT * FROM c WHERE false'),
    ('WITH w AS (INSERT INTO sink SELECT id FROM s) SELECT 1'),
    ('CREATE TABLE made AS SELECT * FROM s'),
    ('CREATE TABLE made AS EXECUTE cached_read'),
    ('EXPLAIN ANALYZE INSERT INTO sink SELECT id FROM s'),
    ('EXECUTE cached_write'),
    ('EXECUTE cached_write');
SET client_min_messages = warning;
DO $$
DECLARE
    r record;
    left_over bigint;
BEGIN
    FOR r IN SELECT * FROM trial ORDER BY n LOOP
        INSERT INTO t VALUES (r.n);
        COMMIT;
        EXECUTE r.statement;
        COMMIT;
        left_over := unread();
        UPDATE trial SET consumed = left_over = 0 WHERE n = r.n;
        DROP TABLE IF EXISTS made;
    END LOOP;
END $$;
SELECT consumed, statement FROM trial ORDER BY n;

-- Where the statement and its table both have a function, a query in one must say whether it consumes
INSERT INTO t VALUES (99);
\set VERBOSITY terse
CREATE TABLE indirect (id int CHECK (run('SELECT unread()') = 1));
INSERT INTO indirect VALUES (run('SELECT 1'));
INSERT INTO watched VALUES (run('SELECT 1'));
INSERT INTO defaulted (id) VALUES (run('SELECT 1'));
INSERT INTO sink VALUES (run('SELECT 1')::while_unread);
CREATE TABLE routed (id int) PARTITION BY LIST (id);
ALTER TABLE routed ATTACH PARTITION checked DEFAULT;
INSERT INTO routed VALUES (run('SELECT 1'));
SET ROLE regress_policed;
INSERT INTO policed VALUES (run('SELECT 1'));
RESET ROLE;
\set VERBOSITY default
\set SHOW_CONTEXT never
INSERT INTO checked VALUES (run('SELECT 1'));
\set SHOW_CONTEXT errors
SELECT unread();
INSERT INTO checked VALUES (run('SELECT * FROM s WITH CONSUME'));
SELECT unread();
DROP FUNCTION mislabelled;
DROP TABLE indirect, watched, routed, checked, defaulted, policed;
DROP DOMAIN while_unread;
DROP OWNED BY regress_policed;
DROP ROLE regress_policed;

INSERT INTO t VALUES (100);
COPY (SELECT id FROM s) TO STDOUT;
SELECT id INTO made FROM s;
SELECT (SELECT id FROM made), unread();

-- A rollback undoes consuming, as does an error, and a rollback to a savepoint
INSERT INTO t VALUES (101);
BEGIN;
EXECUTE cached_write;
ROLLBACK;
INSERT INTO sink SELECT 1 / (id - 101) FROM s;
BEGIN;
SAVEPOINT a;
SAVEPOINT b;
EXECUTE cached_write;
RELEASE b;
ROLLBACK TO a;
COMMIT;
SELECT id FROM s;

-- A later savepoint's rollback does not
BEGIN;
SAVEPOINT a;
EXECUTE cached_write;
RELEASE a;
SAVEPOINT b;
EXECUTE cached_write;
ROLLBACK TO b;
COMMIT;
SELECT id FROM s;

-- Every read of a transaction returns the same rows; its own writes come next time
INSERT INTO t VALUES (102);
BEGIN;
INSERT INTO t VALUES (103);
SELECT id FROM s;
INSERT INTO t SELECT id + 100 FROM s;
DELETE FROM t WHERE id = 102;
SELECT id FROM s;
COMMIT;
SELECT id, metadata$action FROM s ORDER BY id;

-- Streams of one table are independent, and consuming a new one keeps its starting point
BEGIN;
INSERT INTO t VALUES (104);
CREATE STREAM second ON TABLE t;
INSERT INTO t VALUES (105);
INSERT INTO sink SELECT id FROM second RETURNING id;
COMMIT;
INSERT INTO sink SELECT id FROM second RETURNING id;
SELECT (SELECT count(*) FROM second), unread();

-- A stream can be dropped or replaced after it is consumed
BEGIN;
INSERT INTO sink SELECT id FROM second;
CREATE OR REPLACE STREAM second ON TABLE t;
INSERT INTO t VALUES (106);
COMMIT;
SELECT id FROM second;
BEGIN;
INSERT INTO sink SELECT id FROM second;
DROP STREAM second;
COMMIT;

-- A read-only transaction may fill a temporary table, but not by consuming
CREATE TEMP TABLE scratch (id int) USING heap;
BEGIN READ ONLY;
INSERT INTO scratch SELECT id FROM s;
ROLLBACK;

-- A held cursor outlives the end point
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT count(*) FROM s;
EXECUTE cached_write;
COMMIT;
FETCH held;
CLOSE held;
SELECT unread();

DROP TABLE t, sink, trial, triggered, draining, guarded, made CASCADE;
DROP FUNCTION unread, inlined, read_stream, drain_stream, run;
