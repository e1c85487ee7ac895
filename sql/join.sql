-- Fuse Join returns exactly the rows that a join of heap tables does.
CREATE SCHEMA joins;
CREATE SCHEMA joins_heap;
SET search_path = joins;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET enable_mergejoin = off;

CREATE TABLE fact (id int, i2 int2, i4 int, i8 int8, day date, word text, uid uuid, amount numeric(10, 2))
USING fuse WITH (row_per_block = 5000);
INSERT INTO fact
SELECT n, nullif(n % 50, 7), nullif(n * 7 % 700 - 20, 30), nullif(n % 900, 5) * 1000000007::int8,
       date '2024-01-01' + n % 400, 'w' || nullif(n % 300, 9), md5((n % 800)::text)::uuid, n % 1000 / 8.0
FROM generate_series(1, 12000) n;
INSERT INTO fact (id, i4, i8, day, word, amount) VALUES
    (12001, 2147483647, 9223372036854775807, 'infinity', '', 'NaN'),
    (12002, -2147483648, -9223372036854775808, '-infinity', 'w1', 1);
DELETE FROM fact WHERE id % 97 = 0;

-- Its keys are unique, but for those that are named "dup".
CREATE TABLE dim USING fuse AS
SELECT nullif(n, 3)::int8 AS k, n * 5000 AS spread, n * 1000000007::int8 AS big, nullif(n % 40, 2) AS dup,
       date '2024-01-01' + n * 2 AS day, ('w' || n * 2)::varchar AS word, 'w' || n % 100 AS dup_word,
       md5(n::text)::uuid AS uid, 'class ' || nullif(n % 5, 0) AS class, (n / 4.0)::numeric(8, 2) AS rate,
       CASE n % 3 WHEN 0 THEN 1.0 WHEN 1 THEN 1.00 END AS mixed, n * interval '1 hour' AS span, n % 2 = 0 AS even
FROM generate_series(0, 499) n;
CREATE TABLE edges USING heap AS
SELECT k::int8, day::date, word FROM (VALUES ('9223372036854775807', 'infinity', ''),
    ('-9223372036854775808', '-infinity', 'w1'), ('2147483647', NULL, NULL), ('0', NULL, NULL)) v (k, day, word);
CREATE TABLE wide USING heap AS
SELECT n % 1500 AS k, n AS serial, repeat(md5(n::text), 3) AS pad FROM generate_series(1, 3000) n;
CREATE TABLE parts (LIKE fact) PARTITION BY RANGE (id);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (6000) USING fuse;
CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (6000) TO (7000) USING heap;
CREATE TABLE part3 PARTITION OF parts DEFAULT USING fuse;
INSERT INTO parts SELECT * FROM fact;

CREATE TABLE joins_heap.fact USING heap AS TABLE fact;
CREATE TABLE joins_heap.dim USING heap AS TABLE dim;
CREATE VIEW joins_heap.parts AS TABLE joins_heap.fact;
ANALYZE fact, dim, edges, wide, parts, joins_heap.fact, joins_heap.dim;

-- The types of a query's Fuse Joins, whether one built several tables, and how it compares with heap.
CREATE FUNCTION compare(query text, OUT joins text, OUT rebuilt bool, OUT rows int, OUT same bool)
LANGUAGE plpgsql SET search_path = joins AS $$
DECLARE
    digest text := format('SELECT count(*), sum(hashtextextended(q::text, 0)) FROM (%s OFFSET 0) q', query);
    plan jsonb;
    ours numeric;
    theirs numeric;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ' || digest INTO plan;
    SELECT string_agg(n ->> 'Join Type', ' '), bool_or((n -> 'Hash Tables Built')::int > 1) INTO joins, rebuilt
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Join")') n;
    EXECUTE digest INTO rows, ours;
    SET LOCAL search_path = joins_heap, joins;
    EXECUTE digest INTO rows, theirs;
    same := ours IS NOT DISTINCT FROM theirs;
END $$;

EXPLAIN (COSTS OFF) SELECT f.id, d.class FROM fact f JOIN dim d ON d.k = f.i4 AND d.word = f.word;
EXPLAIN (COSTS OFF) SELECT f.id FROM fact f LEFT JOIN dim d ON d.k = f.i4 AND f.id > d.dup WHERE d.class IS NULL;

-- Each kind of join on each kind of key, with and without a join filter.
CREATE VIEW forms (form) AS VALUES
    ('SELECT f.id, f.word, f.amount, d.class, d.rate FROM fact f JOIN dim d ON %s'),
    ('SELECT f.id, f.word, f.amount, d.class, d.rate FROM fact f LEFT JOIN dim d ON %s'),
    ('SELECT f.id, f.word FROM fact f WHERE EXISTS (SELECT FROM dim d WHERE %s)'),
    ('SELECT f.id, f.word FROM fact f WHERE NOT EXISTS (SELECT FROM dim d WHERE %s)');
SELECT condition, string_agg(joins, ' ') AS joins, array_agg(rows) AS rows, bool_and(same) AS same
FROM unnest(ARRAY[
    'f.i4 = d.k', 'f.i2 = d.k AND d.even', 'f.i8 = d.big', 'f.id = d.spread', 'f.day = d.day', 'f.word = d.word',
    'f.uid = d.uid', 'f.i4 = d.dup', 'f.word = d.dup_word', 'f.i2 = d.dup AND f.word = d.dup_word',
    'f.i4 / 2 = d.k * 2', 'f.i4 = d.k AND f.amount > d.rate', 'f.i4 = d.dup AND f.amount > d.rate',
    'f.i4 = d.k AND d.k < -1']) WITH ORDINALITY c (condition, n), forms, compare(format(form, condition))
GROUP BY n, condition ORDER BY n;

SELECT name, c.* FROM (VALUES
    ('all columns', 'SELECT * FROM fact f LEFT JOIN dim d ON f.i4 = d.k'),
    ('all columns, pairs', 'SELECT * FROM fact f JOIN dim d ON f.i4 = d.dup'),
    ('no columns', 'SELECT count(*) FROM fact f JOIN dim d ON f.i4 = d.k'),
    ('extreme integers', 'SELECT f.id, e.* FROM fact f JOIN edges e ON f.i8 = e.k'),
    ('extreme widths', 'SELECT f.id, e.* FROM fact f JOIN edges e ON f.i4 = e.k'),
    ('infinite dates', 'SELECT f.id, f.amount FROM fact f JOIN edges e USING (day, word)'),
    ('filter after', 'SELECT f.id FROM fact f LEFT JOIN dim d ON f.i4 = d.dup WHERE d.class IS NULL'),
    ('grouped', 'SELECT d.class, sum(f.amount * d.rate), sum(d.mixed), count(d.k)
                 FROM fact f LEFT JOIN dim d ON f.i4 = d.k GROUP BY 1'),
    ('star', 'SELECT a.class, b.even, sum(f.amount) FROM fact f JOIN dim a ON f.i4 = a.k
              LEFT JOIN dim b ON f.word = b.dup_word GROUP BY 1, 2'),
    ('snowflake', 'SELECT f.id, a.class, b.rate FROM fact f LEFT JOIN dim a ON f.i4 = a.k
                   LEFT JOIN dim b ON a.dup = b.k'),
    ('partitions', 'SELECT d.class, sum(f.amount) FROM parts f JOIN dim d ON f.word = d.word GROUP BY 1'),
    ('placeholder', 'SELECT f.id, d.one FROM fact f LEFT JOIN (SELECT k, 1 AS one FROM dim) d ON f.i4 = d.k'),
    ('whole row', 'SELECT f.id, d FROM fact f LEFT JOIN dim d ON f.i4 = d.k'),
    ('top rows', 'SELECT f.id, d.rate FROM fact f JOIN dim d ON f.i4 = d.dup ORDER BY d.rate DESC, f.id LIMIT 7'),
    ('moving range', 'SELECT (SELECT sum(f.id) FROM fact f JOIN dim d ON f.id = d.spread WHERE d.k = n OFFSET 0)
                      FROM generate_series(0, 2) n'),
    ('probe rescans', 'SELECT (SELECT sum(d.rate) FROM fact f JOIN dim d ON f.i4 = d.k WHERE f.i2 <> n)
                       FROM generate_series(1, 3) n'),
    ('build rescans', 'SELECT (SELECT sum(f.id) FROM fact f JOIN dim d ON f.i4 = d.k WHERE d.dup = n OFFSET 0)
                       FROM generate_series(1, 3) n'),
    ('key rescans', 'SELECT (SELECT sum(f.id) FROM fact f JOIN dim d ON f.i4 = d.k + n AND f.id > d.dup * n)
                     FROM generate_series(1, 3) n')
) q (name, query), compare(query) c;

-- The range of the keys prunes the probe side, also through another join.
CREATE FUNCTION blocks_pruned(query text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_path_query_first(plan, 'strict $.** ? (@.Alias == "f")."Blocks Pruned by Range"');
END $$;
SET join_collapse_limit = 1;
SELECT blocks_pruned(query), c.* FROM (VALUES
    ('SELECT f.word FROM fact f JOIN dim d ON f.id = d.k'),
    ('SELECT f.word, a.rate FROM fact f LEFT JOIN dim a ON f.i4 = a.k JOIN dim d ON f.id = d.k'),
    ('SELECT f.word, d.rate FROM fact f LEFT JOIN dim d ON f.id = d.k')) q (query), compare(query) c;
RESET join_collapse_limit;

-- A build side that is far larger than expected takes several passes.
SET work_mem = '64kB';
SET hash_mem_multiplier = 1;
SELECT condition, string_agg(joins, ' ') AS joins, bool_and(rebuilt) AS rebuilt, array_agg(rows) AS rows,
       bool_and(same) AS same
FROM unnest(ARRAY['f.id = d.serial', 'f.i4 = d.k', 'f.i4 = d.k AND f.id < d.serial']) condition,
     unnest(ARRAY['SELECT f.id, f.word, f.amount, d.pad FROM fact f JOIN wide d ON %s',
                  'SELECT f.id, f.word, f.amount, d.pad FROM fact f LEFT JOIN wide d ON %s',
                  'SELECT f.id, f.uid FROM fact f WHERE EXISTS (SELECT FROM wide d WHERE %s)',
                  'SELECT f.id, f.uid FROM fact f WHERE NOT EXISTS (SELECT FROM wide d WHERE %s)']) form,
     compare(format(form, condition || ' AND length(d.pad) = 96'))
GROUP BY condition ORDER BY condition COLLATE "C";
RESET work_mem;
RESET hash_mem_multiplier;

-- In parallel, each process builds a table of its own.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT f.id, e.word FROM fact f JOIN edges e ON f.i8 = e.k;
SELECT c.* FROM forms, compare(format(form, 'f.i4 = d.dup AND f.amount > d.rate')) c;
SET max_parallel_workers_per_gather = 0;

-- Row security comes before the join's conditions.
CREATE FUNCTION noisy(id int) RETURNS int IMMUTABLE COST 0.001 LANGUAGE plpgsql
AS $$ BEGIN ASSERT id % 50 = 0; RETURN id; END $$;
CREATE ROLE regress_joiner;
GRANT USAGE ON SCHEMA joins, joins_heap TO regress_joiner;
GRANT SELECT ON ALL TABLES IN SCHEMA joins, joins_heap TO regress_joiner;
ALTER TABLE fact ENABLE ROW LEVEL SECURITY;
ALTER TABLE joins_heap.fact ENABLE ROW LEVEL SECURITY;
CREATE POLICY fiftieth ON fact USING (sign(id % 50) <> 1); -- the planner expects most rows
CREATE POLICY fiftieth ON joins_heap.fact USING (id % 50 = 0);
SET ROLE regress_joiner;
SELECT * FROM compare('SELECT f.id FROM fact f JOIN dim d ON noisy(f.id) = d.k AND noisy(f.id) > d.dup');
RESET ROLE;

-- Other keys and types, conditions that run on rows, and locks.
SELECT name, c.* FROM (VALUES
    ('numeric key', 'SELECT f.id FROM fact f JOIN dim d ON f.amount = d.rate'),
    ('full join', 'SELECT f.id, d.k FROM fact f FULL JOIN dim d ON f.i4 = d.k'),
    ('volatile', 'SELECT f.id FROM fact f JOIN dim d ON f.i4 = d.k AND f.id + d.dup > -random()'),
    ('row locks', 'SELECT f.id FROM fact f JOIN edges e ON f.i8 = e.k FOR SHARE OF e')
) q (name, query), compare(query) c;

-- What is left to PostgreSQL's own joins.
SELECT * FROM compare('SELECT f.id FROM fact f LEFT JOIN dim d ON f.i4 = d.k AND f.id + d.dup > -random()');
SELECT rows, same FROM compare('SELECT f.id FROM fact f JOIN dim d ON f.i4 = d.k AND now() IS NULL');
SET enable_hashjoin = off;
SELECT * FROM compare('SELECT f.id FROM fact f JOIN edges e ON f.i8 = e.k');
RESET enable_hashjoin;
SET fuse.enable_vectorization = off;
SELECT * FROM compare('SELECT f.id FROM fact f JOIN edges e ON f.i8 = e.k');

SET client_min_messages = warning;
DROP SCHEMA joins, joins_heap CASCADE;
DROP ROLE regress_joiner;
