-- Fuse Aggregate finds the groups that heap does: in memory, through files, and among processes.
CREATE SCHEMA aggregate_groups;
SET search_path = aggregate_groups;

-- Compares a query on t and on oracle, and tells how its Fuse Aggregate ran.
CREATE FUNCTION compare(query text, OUT groups bigint, OUT same bool, OUT parallel bool, OUT spilled bool)
LANGUAGE plpgsql AS $$
DECLARE
    digest text := 'SELECT count(*), md5(string_agg(q::text, '';'' ORDER BY q::text COLLATE "C")) FROM (%s) q';
    got text;
    wanted text;
    plan jsonb;
BEGIN
    EXECUTE format(digest, replace(query, '@', 'oracle')) INTO groups, wanted;
    digest := format(digest, replace(query, '@', 't'));
    EXECUTE digest INTO groups, got;
    same := got IS NOT DISTINCT FROM wanted;
    EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || replace(query, '@', 't') INTO plan;
    plan := jsonb_path_query_first(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Aggregate")');
    parallel := plan -> 'Parallel Aware';
    spilled := (plan -> 'Disk Usage')::int > 0;
END $$;

CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN label AS text;

-- Equal values in several forms, of which a group shows the first.
CREATE TABLE oracle USING heap AS
SELECT n AS id,
       (ARRAY['-0', '0', 'NaN', '-NaN', 'Infinity', '1.5', NULL])[1 + n % 7]::float8 AS f8,
       (ARRAY['0', '-0', 'NaN', '-NaN', NULL])[1 + n % 5]::float4 AS f4,
       CASE WHEN n <= 1000 THEN (n % 5)::numeric(9, 2)
            WHEN n <= 2000 THEN (n % 7 * 1e19)::numeric(30, 3)
            ELSE (ARRAY['1', '2.0', '1e19', 'NaN', 'Infinity', '1e60', round(1e60, 2), round(3, 50),
                        round(7, 20), '7', '-0.10', '-0.1', NULL])[1 + n % 13]::numeric END AS num,
       (ARRAY['a ', 'a', '', '  ', 'abcdefg    ', 'abcdefg', 'abcdefghi', 'abcdefghi ', NULL])[1 + n % 9]::bpchar AS pad,
       (ARRAY['1 mon', '30 days', '720 hours', '1 day', NULL])[1 + n % 5]::interval AS span,
       (ARRAY['Ab', 'aB', 'Long Enough', 'long enough', '', NULL])[1 + n % 6] COLLATE caseless AS word,
       (ARRAY['{"a": 1.0}', '{"a": 1}', '[]', NULL])[1 + n % 4]::jsonb AS doc,
       ARRAY[n % 3, nullif(n % 2, 0)] AS list,
       md5(nullif(n % 11, 0)::text)::uuid AS uid,
       (ARRAY['low', 'high', NULL])[1 + n % 3]::mood AS mood,
       left('abcdefghijk', nullif(n % 13, 12))::label AS label,
       nullif(n % 3, 2) = 1 AS flag,
       (ARRAY[-9223372036854775808, 9223372036854775807, 0, NULL])[1 + n / 700 % 4]::int8 AS edge,
       (n % 4)::int2 AS tiny, (n % 3)::oid AS object, (n % 3)::money AS cash
FROM generate_series(1, 3050) n;
CREATE TABLE t (LIKE oracle) USING fuse WITH (row_per_block = 1000);
INSERT INTO t SELECT * FROM oracle WHERE id <= 3000;
INSERT INTO t SELECT * FROM oracle WHERE id > 3000;
ANALYZE t;

SET max_parallel_workers_per_gather = 0;
SET enable_sort = off;
SELECT left(keys, 40) AS keys, c.*
FROM unnest(ARRAY['f8', 'f4', 'num', 'num * 1.0', 'pad', 'span', 'word', 'doc', 'list', 'uid', 'mood', 'label',
                  'flag', 'edge', 'tiny', 'object', 'id / 10', 'flag, tiny, id % 5', 'label, mood, edge',
                  'f8, num, pad, word',
                  'f8, f4, num, pad, span, word, doc, list, uid, mood, label, flag, edge, tiny, object, id % 2, '
                  'nullif(id % 17, 3), nullif(id % 19, 3)']) keys,
     compare(format('SELECT %s, count(*), sum(id) FROM @ WHERE id %% 23 > 0 GROUP BY %1$s', keys)) c;
SELECT * FROM compare('SELECT tiny, count(DISTINCT f8), count(DISTINCT num), count(DISTINCT pad), count(DISTINCT span),
                              count(DISTINCT word), count(DISTINCT doc), count(DISTINCT uid) FROM @ GROUP BY 1');

-- An argument is not evaluated for rows that its FILTER rejects.
SELECT * FROM compare('SELECT flag, sum(12 / tiny) FILTER (WHERE tiny > 0), sum(DISTINCT 12 / tiny) FILTER (WHERE tiny > 0),
                              min(id) FILTER (WHERE id < 0) FROM @ GROUP BY 1');

-- Values that are passed by value, with the highest bit set.
SELECT * FROM compare('SELECT flag, min((-id)::oid), max((1500 - id)::oid), min((1500 - id)::money) FROM @ GROUP BY 1');

-- What can't be hashed is left to the stock plan.  Distinct floats are added in their order.
SELECT * FROM compare('SELECT cash, count(*) FROM @ GROUP BY 1');
SELECT * FROM compare('SELECT sum(DISTINCT f8) FROM @');
DROP TABLE t, oracle;

-- Many groups.
CREATE TABLE oracle USING heap AS
SELECT n AS id, hashint8extended(nullif(n % 9001, 0), 0) AS big, 'tag ' || nullif(n % 37, 0) AS tag,
       'a longer text ' || n % 7001 AS long, (n % 5003 / 8.0)::numeric(9, 3) AS num
FROM generate_series(1, 20000) n;
CREATE TABLE t (LIKE oracle) USING fuse WITH (row_per_block = 5000);
INSERT INTO t SELECT * FROM oracle;
ANALYZE t;
CREATE VIEW comparisons AS
SELECT name, c.* FROM (VALUES
    ('none', 'SELECT count(*), max(long) FROM @'),
    ('no rows', 'SELECT count(*), count(DISTINCT big) FROM @ WHERE big % 2 = 5'),
    ('few', 'SELECT tag, count(*), avg(num) FROM @ GROUP BY 1'),
    ('integers', 'SELECT big, count(*), sum(num) FROM @ GROUP BY 1'),
    ('texts', 'SELECT long, num, min(tag) FROM @ GROUP BY 1, 2'),
    ('growing', 'SELECT id % 500, max(repeat(long, id / 500)) FROM @ GROUP BY 1'),
    ('distinct', 'SELECT tag, count(DISTINCT big), sum(DISTINCT big), max(DISTINCT long), count(*),
                         avg(DISTINCT num) FILTER (WHERE id % 3 = 0) FROM @ GROUP BY 1')) v (name, query),
    compare(query) c;

SET work_mem = '64MB';
TABLE comparisons;
SET work_mem = '64kB';
TABLE comparisons;

-- A group that has been through files still shows its first value.
SELECT * FROM compare('SELECT round(num, 3 + id / 5003), count(*) FROM @ GROUP BY 1');

-- Rows share a wide value, of which each group needs a copy.  One batch of those would take 10 MB.
ALTER TABLE t ADD wide text DEFAULT repeat('w', 5000);
ALTER TABLE oracle ADD wide text DEFAULT repeat('w', 5000);
CREATE FUNCTION peak_kb(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || replace(query, '@', 't') INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.**."Peak Memory Usage"');
END $$;
SELECT c.*, peak_kb(query) < 1000 AS bounded
FROM unnest(ARRAY['SELECT id, length(max(wide)), sum(num) FILTER (WHERE id % 5 = 0) FROM @ WHERE id < 2100 GROUP BY 1',
                  'SELECT count(*) FROM @ WHERE id < 2100 GROUP BY id, wide',
                  'SELECT count(DISTINCT wide) FILTER (WHERE id % 3 > 0) FROM @ WHERE id < 2100 GROUP BY id']) query,
     compare(query) c;
ALTER TABLE t DROP wide;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
TABLE comparisons;
SET work_mem = '64MB';
TABLE comparisons;
SET parallel_leader_participation = off;
SELECT bool_and(same AND parallel) FROM comparisons;
RESET parallel_leader_participation;
SET max_parallel_workers = 0;
SELECT bool_and(same AND parallel) FROM comparisons;
RESET max_parallel_workers;

-- Rescans, and passes that end early, with groups both in shared memory and in files.
SET work_mem = '200kB';
SET enable_material = off;
SELECT * FROM compare('SELECT * FROM (SELECT big, count(DISTINCT tag) FROM @ GROUP BY 1) s
                       RIGHT JOIN (VALUES (1), (2), (3)) v ON true');
SELECT * FROM compare('SELECT column1, n >= 0 FROM (SELECT count(DISTINCT tag) AS n FROM @ GROUP BY long OFFSET 6000 LIMIT 5) s
                       RIGHT JOIN (VALUES (1), (2), (3)) v ON true');

-- A table that hardly reduces its rows is given up for a small one.
SET work_mem = '64MB';
SET max_parallel_workers = 0;
INSERT INTO t (id) SELECT n % 250000 FROM generate_series(1, 260000) n;
INSERT INTO t (id) SELECT n % 3 FROM generate_series(1, 3000) n;
EXPLAIN (COSTS OFF) SELECT count(DISTINCT id), sum(DISTINCT id) FROM t;
SELECT count(DISTINCT id), sum(DISTINCT id) = 249999::int8 * 125000 FROM t;
SELECT n, count(*) FROM (SELECT count(*) AS n FROM t GROUP BY id || ' and more') s GROUP BY 1 ORDER BY 1;

SET client_min_messages = warning;
DROP SCHEMA aggregate_groups CASCADE;
