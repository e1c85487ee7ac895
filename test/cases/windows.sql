-- Sorts and windows at their edges.  The random queries cover the ordinary cases.
SET client_min_messages = warning;
CREATE TABLE t (id int, g int, x int, scales numeric, odd numeric, big numeric, f float8, s text, wide text);
INSERT INTO t
SELECT i, i % 7, i * 7919 % 9000,
	   round(i % 13 / 3.0, CASE WHEN i % 50 = 0 THEN 5 ELSE i % 3 END),
	   CASE i % 2500 WHEN 1 THEN 'NaN' WHEN 900 THEN 'Infinity' WHEN 1800 THEN 1e60 ELSE i / 4.0 END,
	   9e37 + i, 1 / i::float8,
	   repeat('ab', i % 90) || i % 11, repeat(chr(97 + i % 26), CASE WHEN i % 700 = 0 THEN 90000 ELSE 3 END)
FROM generate_series(1, 9000) i;
ANALYZE t;

CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT count(*) || '' '' || md5(string_agg(md5(q::text), '''')) FROM (%s) q', query) INTO result;
	RETURN result;
END $$;
CREATE VIEW queries (query) AS VALUES
	('SELECT sum(scales) OVER w, avg(scales) OVER w, max(scales) OVER w FROM t WINDOW w AS (ORDER BY id ROWS 3 PRECEDING)'),
	('SELECT sum(odd) OVER w, avg(odd) OVER w, min(odd) OVER w FROM t WINDOW w AS (ORDER BY id ROWS BETWEEN 9 PRECEDING AND 2 FOLLOWING)'),
	('SELECT sum(big) OVER w, avg(big) OVER w, sum(f) OVER w FROM t WINDOW w AS (ORDER BY x)'),
	('SELECT sum(scales) OVER w, stddev(x) OVER w FROM t WINDOW w AS (ORDER BY x ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)'),
	('SELECT sum(10 / g) FILTER (WHERE g > 0) OVER (ORDER BY id), lag(g, 1, 10 / (2 - id)) OVER (ORDER BY id) FROM t'),
	('SELECT count(*) OVER (ORDER BY id ROWS BETWEEN 3 FOLLOWING AND 1 FOLLOWING), lead(wide, 700) OVER (ORDER BY id) FROM t'),
	('SELECT lag(id / x, 1, scales) OVER w, first_value(scales * odd) OVER w, lead(upper(s) || g, 2) OVER w FROM t WINDOW w AS (ORDER BY x DESC)'),
	('SELECT count(*) OVER (), row_number() OVER () FROM t WHERE x % 3 = 0'),
	('SELECT id, r, n FROM (SELECT id, rank() OVER (ORDER BY g) r, row_number() OVER (ORDER BY x) n FROM t) w WHERE r < 2000 AND n < 3000 ORDER BY id'),
	('SELECT id FROM t ORDER BY s COLLATE "C" DESC, wide, odd, id'),
	('SELECT wide FROM t ORDER BY (g, s), big DESC'),
	('SELECT id FROM t ORDER BY s USING ~>~, x OFFSET 8000 LIMIT 5'),
	('SELECT g FROM t ORDER BY g FETCH FIRST 3 ROWS WITH TIES'),
	('SELECT n, (SELECT sum(c) FROM (SELECT count(*) OVER (ORDER BY x ROWS n PRECEDING) c FROM t) w) FROM generate_series(0, 2) n'),
	('SELECT n, (SELECT id FROM (SELECT id FROM t ORDER BY x OFFSET 0) s WHERE id % 100 = n LIMIT 1) FROM generate_series(0, 3) n');
SELECT digest(query) FROM queries;
SET work_mem = '64kB';
SELECT digest(query) FROM queries;
RESET work_mem;

-- Groups that are thinned before the sort, and groups that are too many for that.
CREATE TABLE many (id int, s text);
INSERT INTO many SELECT i, 'v' || i * 7919::bigint % 50021 FROM generate_series(1, 60000) i;
ANALYZE many;
SET work_mem = '1MB';
SELECT digest('SELECT DISTINCT ON (id / 5) id FROM many ORDER BY id / 5, s DESC, id');
SELECT digest('SELECT DISTINCT ON (s) id FROM many ORDER BY s, id DESC');
RESET work_mem;

-- Under statements that write or lock.
UPDATE t SET g = w.n FROM (SELECT id, ntile(7) OVER (ORDER BY x) n FROM t) w WHERE w.id = t.id AND t.id < 2000;
SELECT digest('SELECT id, g FROM t ORDER BY x OFFSET 8000 FOR UPDATE');

-- Errors, and rows that are never reached.
SELECT ntile(0) OVER (ORDER BY x) FROM t;
SELECT nth_value(x, 0) OVER (ORDER BY x) FROM t;
SELECT sum(x) OVER (ORDER BY x ROWS -1 PRECEDING) FROM t;
SELECT sum(x) OVER (ORDER BY x ROWS BETWEEN 1 PRECEDING AND NULL FOLLOWING) FROM t;
SELECT sum(1 / x) OVER (ORDER BY x) FROM t;
SELECT sum(100000 / x) OVER (ORDER BY x DESC) FROM t LIMIT 2;
SELECT 10 / (3 - row_number() OVER (ORDER BY x)) FROM t LIMIT 2;
SELECT count(*) FROM (SELECT lag(1 / x) OVER (ORDER BY x DESC) l FROM t) w WHERE l = 0;

-- Cursors, and the inner side of a merge join.
BEGIN;
DECLARE plain CURSOR FOR SELECT id FROM t ORDER BY x;
DECLARE scrolls SCROLL CURSOR FOR SELECT id, sum(id) OVER (ORDER BY x) FROM t;
DECLARE forward NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY x;
MOVE 3000 plain; MOVE 3000 scrolls; MOVE 3000 forward;
FETCH BACKWARD 2 plain; FETCH BACKWARD 2 scrolls; FETCH 2 forward;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_nestloop = off;
SELECT count(*), sum(a.id * b.g) FROM t a JOIN t b ON a.x / 3 = b.id / 2;
COMMIT;
