-- DDL neither changes values nor discards changes without a word to a stream's consumers.
CREATE SCHEMA unreported;
SET search_path = unreported;
SET timezone = 'UTC';
\pset format unaligned
\pset tuples_only on
CREATE DOMAIN coarse AS numeric(9, 1);
CREATE FUNCTION retype(old text, value text, new text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE t USING fuse AS SELECT v::%s FROM unnest(ARRAY[NULL, %L]) v', old, value);
    CREATE STREAM s ON TABLE t;
    EXECUTE 'ALTER TABLE t ALTER v TYPE ' || new;
    DROP STREAM s;
    DROP TABLE t;
    RETURN 'done';
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN 'refused';
END $$;

-- Each type change is refused for the first value, and done for the second
SELECT retype(old, changed, new), retype(old, kept, new), old, new FROM (VALUES
    ('numeric(9,2)', '1.25', '1.20', 'numeric(9,1)'),
    ('numeric(9,2)', '1.25', '1.20', 'coarse'),
    ('coarse', '1.5', '2', 'int'),
    ('numeric[]', '{1.25}', '{1.20}', 'numeric(9,1)[]'),
    ('float8', '0.1', '0.5', 'real'),
    ('bigint', '9007199254740993', '7', 'float8'),
    ('int', '2', '1', 'boolean USING v::boolean'),
    ('text', 'abc', 'ab', 'varchar(2) USING v::varchar(2)'),
    ('text', '1.25', '01.20', 'numeric(9,1) USING v::numeric'),
    ('text', '1.25', '01.20', 'coarse USING v::coarse'),
    ('varchar(9)', 'ab  ', 'ab', 'varchar(2)'),
    ('timestamptz', '2020-01-01 1:02:03.4', '2020-01-01 1:02:03', 'timestamptz(0)'),
    ('timestamp', '2020-01-01 1:02', '2020-01-01', 'date'),
    ('timestamp', '2020-01-01 1:02', NULL, 'time'),
    ('interval', '1 day 1 hour', '1 day', 'interval day')
) v (old, changed, kept, new);

-- These lose nothing
SELECT retype(old, value, new), old, new FROM (VALUES
    ('int', '7', 'bigint'),
    ('real', '0.1', 'float8'),
    ('numeric(9,2)', '1.25', 'numeric(12,4)'),
    ('numeric', '1.25', 'text'),
    ('text', '007', 'int USING v::int'),
    ('json', '{"a":  1}', 'jsonb'),
    ('varchar(9)', 'ab', 'char(9)'),
    ('date', '2020-01-01', 'timestamptz')
) v (old, value, new);

CREATE TABLE t USING fuse AS SELECT 1.25 AS v;
CREATE STREAM s ON TABLE t;
ALTER TABLE t ALTER v TYPE numeric(9, 1);

-- Replacing a stream warns only if it loses changes
CREATE OR REPLACE STREAM s ON TABLE t;
CREATE STREAM earlier CLONE s;
INSERT INTO t VALUES (2);
CREATE OR REPLACE STREAM s ON TABLE t AT (STREAM => s);
CREATE OR REPLACE STREAM s CLONE s;
CREATE OR REPLACE STREAM s CLONE earlier;
BEGIN;
SELECT v FROM s WITH CONSUME;
CREATE OR REPLACE STREAM s ON TABLE t;
ROLLBACK;
CREATE OR REPLACE STREAM s ON TABLE t;
CREATE OR REPLACE STREAM earlier CLONE s;

SET client_min_messages = warning;
DROP SCHEMA unreported CASCADE;
