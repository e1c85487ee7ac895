-- What PostgreSQL's own commands and views make of a fuse table.
CREATE SCHEMA core_commands;
SET search_path = core_commands, public;

-- Each pass of a Fuse Scan counts, with the rows that it read: neither deleted nor pruned ones.
BEGIN;
CREATE TABLE counted USING fuse WITH (row_per_block = 1000) AS SELECT generate_series(1, 3000) AS n;
CREATE VIEW counts AS
SELECT seq_scan, seq_tup_read, n_tup_ins, n_tup_upd, n_tup_del
FROM pg_stat_xact_user_tables WHERE relid = 'counted'::regclass;
SELECT sum(n) FROM counted;
SELECT * FROM counts;
DELETE FROM counted WHERE n % 3 = 0;
SELECT * FROM counts;
UPDATE counted SET n = 0 WHERE n > 2990;
SELECT * FROM counts;
SELECT n FROM counted WHERE n < 0;
SELECT * FROM counts;
COMMIT;

-- CLUSTER refuses a fuse table by name. Among others, it warns and goes on.
CREATE TABLE parent (n int PRIMARY KEY) PARTITION BY RANGE (n);
CREATE TABLE on_fuse PARTITION OF parent FOR VALUES FROM (0) TO (10) USING fuse;
CREATE TABLE on_heap PARTITION OF parent FOR VALUES FROM (10) TO (20) USING heap;
INSERT INTO parent VALUES (3), (1), (2), (13), (11), (12);
CLUSTER on_fuse USING on_fuse_pkey;
CLUSTER parent USING parent_pkey;
SELECT array_agg(n) FROM parent;
INSERT INTO parent VALUES (0), (10);
CLUSTER;
SELECT array_agg(n) FROM parent;
INSERT INTO parent VALUES (2);

-- COPY ignores FREEZE, but checks it like any option.
COPY on_fuse FROM STDIN (FREEZE);
4
\.
COPY on_fuse FROM '/dev/null' (FREEZE off, FREEZE on);
COPY on_fuse FROM '/dev/null' (FREEZE perhaps);
SELECT n FROM on_fuse WHERE n > 3;

-- psql's sizes are those of the file, which holds the blocks.
SELECT pg_table_size('counted') >= sum(file_size) AS holds_blocks FROM fuse_block('counted');
\set HIDE_TABLEAM off
\d+ counted

-- PostgreSQL's rules for its own functions.
SELECT oid::regprocedure FROM pg_proc p
WHERE pronamespace = 'fuse'::regnamespace
  AND (provolatile = 'i' AND proparallel = 'u'
       OR EXISTS (SELECT FROM pg_proc q WHERE q.pronamespace = 'pg_catalog'::regnamespace
                  AND (q.proname, q.proargtypes) = (p.proname, p.proargtypes)));

SET client_min_messages = warning;
DROP SCHEMA core_commands CASCADE;
