-- Where Fuse Sort, Fuse Window and Fuse Unique are planned.  test/cases/windows.sql has their answers.
SET client_min_messages = warning;
CREATE SCHEMA sort_plans;
SET search_path = sort_plans;
SET max_parallel_workers_per_gather = 0;

CREATE TABLE t USING fuse AS
SELECT i AS id, i % 100 AS g, i * 7919 % 20000 AS x, 'v' || i % 300 AS s, i / 8.0::float8 AS f
FROM generate_series(1, 20000) i;
CREATE TABLE h AS TABLE t;
CREATE TABLE few USING fuse AS SELECT i AS id FROM generate_series(1, 3) i;
ANALYZE t, h, few;

-- The lines of a plan that match, without what differs between versions.
CREATE FUNCTION plan(query text, options text = 'COSTS OFF', wanted text = '^(?!\s*(Window:|Vectorized))')
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	line text;
BEGIN
	FOR line IN EXECUTE format('EXPLAIN (%s) %s', options, query) LOOP
		IF line ~ wanted THEN
			RETURN NEXT regexp_replace(regexp_replace(line, 'OVER (\(\?\)|w\d)', 'OVER w', 'g'),
									   '(rows=\d+)\.00|(Usage: )\d+', '\1\2', 'g');
		END IF;
	END LOOP;
END $$;

SELECT plan('SELECT id FROM t ORDER BY g DESC, s COLLATE "POSIX" NULLS FIRST, x DESC NULLS LAST');
SELECT plan('SELECT id FROM t ORDER BY s USING ~>~');
SELECT plan('SELECT id FROM t ORDER BY x OFFSET 15000 LIMIT 3');
SELECT plan('SELECT DISTINCT ON (g) id FROM t ORDER BY g, x');
SELECT plan('SELECT * FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY x) r FROM t) w WHERE r < 3');
SELECT plan('SELECT sum(x) OVER (PARTITION BY g), lag(s) OVER (ORDER BY id) FROM t');
SELECT plan('SELECT 1 + sum(x) FILTER (WHERE g > 1) OVER () FROM t', 'VERBOSE, COSTS OFF', 'sum');

-- Stock nodes stay for heap, few rows, top-N, and cursors that can go back.
SELECT plan('SELECT rank() OVER (ORDER BY x) FROM h');
SELECT plan('SELECT rank() OVER (ORDER BY id) FROM few');
SELECT plan('SELECT id FROM t ORDER BY x LIMIT 10');
SELECT plan('DECLARE c CURSOR FOR SELECT id FROM t ORDER BY x');
SELECT plan('DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY x');

-- A stock WindowAgg stays for other frames and functions, and where working ahead could raise an error.
SELECT query, plan(format('SELECT %s FROM t', query), wanted => '^\S') FROM (VALUES
	('sum(x) OVER (ORDER BY x RANGE 3 PRECEDING)'),
	('sum(x) OVER (ORDER BY x ROWS 3 PRECEDING EXCLUDE CURRENT ROW)'),
	('array_agg(x) OVER (ORDER BY x ROWS 3 PRECEDING)'),
	('sum(1 / x) OVER (ORDER BY x ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING)'),
	('lag(1 / x) OVER (ORDER BY x)'),
	('sum(x + random()) OVER (ORDER BY x)'),
	('sum(1 / x) OVER (ORDER BY x)'),
	('stddev(f) OVER (ORDER BY x)')) v (query);
SELECT plan('SELECT sum(1 / x) OVER (ORDER BY x DESC) FROM t LIMIT 1');

-- A join's keys reach the scan through a window's partition keys only.
SELECT plan('SELECT * FROM (SELECT g, count(*) OVER (PARTITION BY g) FROM t) w JOIN few ON few.id = g',
			'ANALYZE, COSTS OFF, TIMING OFF', 'on t ');
SELECT plan('SELECT * FROM (SELECT x, count(*) OVER (PARTITION BY g) FROM t) w JOIN few ON few.id = x',
			'ANALYZE, COSTS OFF, TIMING OFF', 'on t ');

-- Both the sort and the partition spill.
SET work_mem = '64kB';
SELECT plan('SELECT sum(x) OVER (ORDER BY s) FROM t', 'ANALYZE, COSTS OFF, TIMING OFF', 'Fuse [SW][oi]|Disk');
RESET work_mem;

-- In parallel, each partition goes to one process.
SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT plan('SELECT max(n) FROM (SELECT sum(x) OVER (PARTITION BY g ORDER BY id) n FROM t) w', wanted => 'Sort|Window\)|Key');
SELECT plan('SELECT DISTINCT ON (g) id FROM t', wanted => 'Sort|Unique|Key');
SELECT plan('SELECT sum(x) OVER (ORDER BY id) FROM t', wanted => 'Hash Key');
SET max_parallel_workers_per_gather = 0;

-- Window functions need the EXECUTE privilege.
BEGIN;
CREATE ROLE regress_sort_reader;
GRANT USAGE ON SCHEMA sort_plans TO regress_sort_reader;
GRANT SELECT ON t TO regress_sort_reader;
REVOKE EXECUTE ON FUNCTION row_number() FROM PUBLIC;
SET ROLE regress_sort_reader;
SELECT row_number() OVER (ORDER BY x) FROM t;
ROLLBACK;

DROP SCHEMA sort_plans CASCADE;
