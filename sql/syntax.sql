-- The grammar of CREATE STREAM and DROP STREAM, and stock SQL beside it
CREATE SCHEMA syntax;
SET search_path = syntax, public;
CREATE TABLE t (id int) USING fuse;
CREATE VIEW made AS
    SELECT relname, append_only, obj_description(c.oid, 'pg_class') AS comment
    FROM fuse.stream s JOIN pg_class c ON c.oid = s.relid
    WHERE relnamespace = 'syntax'::regnamespace ORDER BY 1;

-- Spellings, and the command tags.
\set QUIET off
CREATE STREAM plain ON TABLE t;
create /* a; b */ stream syntax."Mixed; Case" -- c
    on table syntax.t comment='it''s' append_only='ON';
CREATE STREAM stream ON TABLE t APPEND_ONLY = 1 COMMENT = $q$DROP STREAM plain;$q$;
CREATE STREAM if ON TABLE t APPEND_ONLY = off COMMENT = E'a\x41'
    'b';
CREATE STREAM syntax.table ON TABLE U&"\0074" COMMENT = U&'!0041' UESCAPE '!';
CREATE STREAM IF NOT EXISTS plain ON TABLE t APPEND_ONLY = true;
TABLE made;
CREATE OR REPLACE STREAM plain ON TABLE t APPEND_ONLY = TRUE;
DROP STREAM "Mixed; Case";
DROP STREAM if RESTRICT;
DROP STREAM IF EXISTS syntax.table;
DROP STREAM IF EXISTS missing;
CREATE VIEW on_stream AS TABLE stream;
DROP STREAM stream CASCADE;
TABLE made;

-- Several statements in a string are one transaction.
CREATE TABLE u (id int) USING fuse \; CREATE STREAM a ON TABLE u \; \; INSERT INTO u VALUES (1) \; CREATE STREAM b ON TABLE u;
DROP STREAM a \; DROP STREAM b \; SELECT 1 / 0;
\set QUIET on
SELECT id, metadata$action FROM a;
DROP STREAM a \; DROP STREAM b;

-- The extended protocol (\gdesc prepares), and a failed transaction.
CREATE STREAM described ON TABLE t \gdesc
BEGIN;
SELECT 1 / 0;
DROP STREAM plain;
ROLLBACK;

-- In functions, run more than once from a cached plan.
CREATE FUNCTION cycle() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    CREATE OR REPLACE STREAM inner_stream ON TABLE t COMMENT = 'inner';
    EXECUTE 'CREATE STREAM dynamic ON TABLE t; DROP STREAM dynamic';
    SELECT count(*) INTO n FROM made WHERE comment = 'inner';
    DROP STREAM inner_stream;
    RETURN n;
END $$;
SELECT cycle(), cycle();
CREATE FUNCTION in_sql() RETURNS void LANGUAGE sql AS 'CREATE STREAM from_sql ON TABLE t';
SELECT in_sql();
DO $$ BEGIN
    CREATE STREAM s ON TABLE t APPEND_ONLY = perhaps;
END $$;
CREATE FUNCTION in_body() RETURNS void LANGUAGE sql BEGIN ATOMIC SELECT 1; DROP STREAM plain; END;
CREATE RULE r AS ON INSERT TO t DO (SELECT 1; DROP STREAM plain;);

-- Errors point at their cause, counting characters.
CREATE STREAM;
CREATE STREAM ON TABLE t;
CREATE STREAM s ON t;
CREATE STREAM s ON TABLE 't';
CREATE STREAM a.b.c.d ON TABLE t;
CREATE STREAM IF NOT s ON TABLE t;
CREATE STREAM s ON TABLE t APPEND_ONLY true;
CREATE STREAM s ON TABLE t APPEND_ONLY = 2;
CREATE STREAM s ON TABLE t COMMENT = bare;
CREATE STREAM s ON TABLE t COMMENT = 'é' COMMENT = 'b';
CREATE STREAM s ON TABLE t "comment" = 'a';
CREATE STREAM s ON TABLE t COMMENT = U&'\00';
CREATE STREAM "" ON TABLE t;
CREATE OR REPLACE STREAM IF NOT EXISTS s ON TABLE t;
CREATE STREAM s ON TABLE t AT (OFFSET -1);
DROP STREAM plain, from_sql;
DROP STREAM plain CASCADE now;
CREATE STREAM "ééé" ON TABLE t \; SELECT FROM FROM;
CREATE STREAM "ééé" ON TABLE t \; SELECT missing;
DO $$ BEGIN EXECUTE 'CREATE STREAM s ON TABLE'; END $$;
DO $$ BEGIN EXECUTE 'DROP STREAM plain ''open'; END $$;
SELECT 'ééé' FROM t AT (OFFSET => 1 +* FROM);
SELECT 'ééé' \; CREATE TABLE "ééé" (a int int) ENGINE = FUSE;
CREATE STREAM s ON TABLE t COMMENT = U&'a' UESCAPE;
DO $$ BEGIN EXECUTE 'ALTER TABLE t RECLUSTER WHERE true) WHERE (false'; END $$;
TABLE made;

-- Wherever the scanner gives up, so do we.
DO $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY ARRAY[
        'SELECT FROM s WITH ( consume = ( true ) , max_batch_size = 1 )',
        'SELECT FROM t CHANGES ( INFORMATION => DEFAULT ) AT ( OFFSET => ( 1 ) ) END ( STREAM => s )',
        'CREATE OR REPLACE TABLE x ( a int ) CLUSTER BY ( a , a ) compression = lz4 AS SELECT ( 1 )',
        'ALTER TABLE t RECLUSTER WHERE ( true ) LIMIT 1',
        'ALTER TABLE t SET OPTIONS ( a = 1 , b = 2 )',
        'SET GLOBAL a = 1'] LOOP
        FOR words IN 1 .. cardinality(string_to_array(statement, ' ')) LOOP
            BEGIN
                EXECUTE array_to_string((string_to_array(statement, ' '))[:words], ' ') || ' "open';
                RAISE 'accepted';
            EXCEPTION WHEN syntax_error THEN
            END;
        END LOOP;
    END LOOP;
END $$;

-- Nesting has a limit, and the memory for a script grows only with its length.
SELECT repeat('(SELECT 0 FROM t AT (OFFSET => ', 33) || '0' || repeat('))', 33) AS nested \gset
:nested;
SELECT $$SELECT sum(total_bytes) < 20e6 AS bounded, length(current_query()) > 50000 AS whole
         FROM pg_backend_memory_contexts;$$ ||
    repeat('PREPARE p AS TABLE t AT (OFFSET => 0); DEALLOCATE p;', 1000) AS script \gset
SELECT replace(:'script', ';', '\;') AS script \gset
:script;

-- Stock SQL keeps its meaning, and its errors.
CREATE TABLE stream (stream int, append_only int);
SELECT 'x; DROP STREAM plain' AS stream, count(a) FROM stream at (a, b);
DROP TABLE stream;
CREATE STREAMS s;
EXPLAIN DROP STREAM plain;
DO $$ BEGIN EXECUTE 'SELEC 1; SELECT ''open'; END $$;

-- A database without the extension.
SELECT current_database() AS home \gset
CREATE DATABASE regress_syntax TEMPLATE template0;
\c regress_syntax
CREATE TABLE t (id int) WITH (fillfactor = 50);
ALTER TABLE t SET (compression = lz4);
TRUNCATE t;
CREATE STREAM s ON TABLE t;
\c :home
DROP DATABASE regress_syntax;

SET client_min_messages = warning;
DROP SCHEMA syntax CASCADE;
