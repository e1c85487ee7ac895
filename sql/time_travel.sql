-- Each kind of point, and the range of a history.  Details hold times, so errors are terse.
\set VERBOSITY terse
SELECT clock_timestamp() AS unborn \gset
CREATE TABLE t (id int, v text) USING fuse;
SELECT clock_timestamp() AS empty \gset
INSERT INTO t VALUES (1, 'a'), (2, 'b');
SELECT last_query_id() AS inserting \gset
CREATE STREAM s ON TABLE t;
UPDATE t SET v = 'B' WHERE id = 2;
SELECT last_query_id() AS updating \gset
SELECT snapshot_id AS updated, "timestamp" AS updated_at FROM fuse_snapshot('t') LIMIT 1 \gset
DELETE FROM t WHERE id = 1;
TRUNCATE t;
INSERT INTO t SELECT n, 'bulk' FROM generate_series(1, 5000) n;

-- TIMESTAMP, SNAPSHOT, STATEMENT, STREAM
SELECT * FROM t AT (TIMESTAMP => :'empty');
SELECT * FROM t AT (TIMESTAMP => :'updated_at') ORDER BY id;
SELECT * FROM t BEFORE (TIMESTAMP => :'updated_at') ORDER BY id;
SELECT * FROM t AT (SNAPSHOT => :'updated') ORDER BY id;
SELECT * FROM t BEFORE (SNAPSHOT => :'updated') ORDER BY id;
SELECT * FROM t AT (STATEMENT => :'updating') ORDER BY id;
SELECT * FROM t BEFORE (STATEMENT => :'updating') ORDER BY id;
SELECT * FROM t BEFORE (STATEMENT => :'inserting');
SELECT * FROM t AT (STREAM => s) ORDER BY id;
SELECT * FROM t BEFORE (STREAM => 'public.s') ORDER BY id;
SELECT row_count, (SELECT count(*) FROM t AT (SNAPSHOT => snapshot_id)) FROM fuse_snapshot('t');

-- OFFSET counts from the statement's start.
SELECT count(*) FROM t AT (OFFSET => 0);
SELECT count(*) FROM t AT (OFFSET => -60*5);
SELECT count(*) FROM t AT (OFFSET => 0.5);
SELECT count(*) FROM t AT (OFFSET => '-infinity');
SELECT count(*) FROM t AT (OFFSET => 'nan');
CREATE TABLE other (id int) USING fuse;
SELECT replace(fuse.at("offset" => -90.5)::text, 'at timestamp', '')::timestamptz + '90.5 s'
    BETWEEN statement_timestamp() AND clock_timestamp();

-- Out of range, with the range in the detail.
SELECT * FROM t AT (TIMESTAMP => :'unborn');
SELECT * FROM t BEFORE (TIMESTAMP => '-infinity');
SELECT * FROM t AT (TIMESTAMP => now() + interval '1 hour');
SELECT * FROM t AT (TIMESTAMP => TO_TIMESTAMP_TZ('02/02/2019 01:02:03', 'mm/dd/yyyy hh24:mi:ss'));
SELECT to_timestamp_tz('02/02/2019 01:02:03 +02', 'mm/dd/yyyy hh24:mi:ss tzh') = '2019-02-01 23:02:03+00';
CREATE FUNCTION history_begins(tab regclass) RETURNS timestamptz LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE format('SELECT FROM %s AT (TIMESTAMP => ''epoch'')', tab);
EXCEPTION WHEN datetime_field_overflow THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN substring(detail FROM 'from (.*) to');
END $$;
SELECT history_begins('t') BETWEEN :'unborn' AND :'empty';
SELECT count(*) FROM t AT (TIMESTAMP => history_begins('t'));
SELECT count(*) FROM t BEFORE (TIMESTAMP => history_begins('t'));

-- Points that name nothing.
SELECT * FROM t AT (TIMESTAMP => NULL);
SELECT * FROM t AT (SNAPSHOT => 'latest');
SELECT * FROM t AT (SNAPSHOT => repeat('0', 32));
SELECT * FROM t AT (STATEMENT => '8e5d0ca9-005e-44e6-b858-a8f5b37c5726');
SELECT * FROM t AT (STREAM => other);
SELECT * FROM t AT (STREAM => missing);
\set VERBOSITY sqlstate
SELECT * FROM other AT (SNAPSHOT => :'updated');
SELECT * FROM t AT (SNAPSHOT => left(:'updated', 16) || '0fffffffffffffff');
SELECT * FROM other AT (STREAM => s);
\set VERBOSITY terse

-- Each statement has one id, also in a string of several, and whatever it runs.
CREATE TABLE u (id int) USING fuse;
CREATE TABLE ids (name text, id uuid) USING heap;
INSERT INTO u VALUES (1) \; INSERT INTO ids VALUES ('first', last_query_id()) \;
INSERT INTO u VALUES (2) \; INSERT INTO ids VALUES ('second', last_query_id());
SELECT cardinality(query_ids), query_ids = ARRAY(SELECT id FROM ids ORDER BY name) FROM fuse_snapshot('u');
DO $$
DECLARE
    n int;
BEGIN
    FOR n IN SELECT generate_series(3, 4) LOOP
        INSERT INTO u VALUES (n);
        COMMIT;
    END LOOP;
END $$;
SELECT last_query_id() AS looping \gset
SELECT count(*) FROM fuse_snapshot('u') WHERE query_ids = ARRAY[:'looping'::uuid];
SELECT (SELECT count(*) FROM u BEFORE (STATEMENT => :'looping')) AS before,
       (SELECT count(*) FROM u AT (STATEMENT => :'looping')) AS at;

-- A statement stands for its transaction's commit; one that wrote nothing, for the time it ran.
BEGIN;
INSERT INTO other VALUES (2);
SELECT last_query_id() AS writing \gset
SELECT last_query_id() AS reading \gset
INSERT INTO u VALUES (5);
SELECT count(*) AS without_own_writes FROM u AT (TIMESTAMP => clock_timestamp());
SAVEPOINT open;
\set VERBOSITY sqlstate
SELECT count(*) FROM u AT (STATEMENT => :'writing');
\set VERBOSITY terse
ROLLBACK TO open;
COMMIT;
SELECT last_query_id() AS committing \gset
BEGIN;
INSERT INTO u VALUES (6);
SELECT last_query_id() AS undone \gset
ROLLBACK;
INSERT INTO u VALUES (7);
SELECT name, (SELECT max(id) FROM u BEFORE (STATEMENT => statement)) AS before,
       (SELECT max(id) FROM u AT (STATEMENT => statement)) AS at
FROM (VALUES ('wrote another table', :'writing'::uuid), ('read', :'reading'), ('commit', :'committing'),
             ('rolled back', :'undone')) AS statements (name, statement);

-- A rewrite begins a new history, at its commit.
BEGIN;
ALTER TABLE u ALTER id TYPE bigint;
SELECT count(*) FROM u AT (OFFSET => 0);
ROLLBACK;
ALTER TABLE u ALTER id TYPE bigint;
SELECT last_query_id() AS rewriting \gset
SELECT count(*) FROM u AT (STATEMENT => :'rewriting');
SELECT count(*) FROM u BEFORE (STATEMENT => :'rewriting');

-- History before kept_since is out of range, but for a stream's offset.
UPDATE fuse.storage SET kept_since = :'updated_at' WHERE relid = 't'::regclass;
SELECT history_begins('t') = :'updated_at';
SELECT count(*) FROM t AT (SNAPSHOT => :'updated');
SELECT count(*) FROM t BEFORE (SNAPSHOT => :'updated');
SELECT count(*) FROM t AT (STATEMENT => :'inserting');
SELECT count(*) FROM t AT (STREAM => s);

-- The text form of a point.
SELECT point::text::fuse.point FROM (VALUES (fuse.at("timestamp" => '2020-01-01 00:00+00')),
    (fuse.before(statement => '8e5d0ca9-005e-44e6-b858-a8f5b37c5726')),
    (fuse.at(snapshot => repeat('1', 32))), (fuse.before(stream => 's'))) AS points (point);
SELECT 'at noon'::fuse.point;

DROP STREAM s;
DROP TABLE t, u, other, ids;
DROP FUNCTION history_begins;
