-- A function without a kernel runs once for each value, while dictionaries fill, grow and are dropped.
CREATE TABLE t (id int, s text, f float8);
INSERT INTO t
SELECT n, nullif(repeat('x', n % 7) || CASE WHEN n < 30000 THEN n / 3 ELSE n END, '7'),
       CASE WHEN n % 5 = 0 THEN '-0' ELSE n / 4 % 3000 END::float8
FROM generate_series(1, 45000) n;

SET work_mem = '64kB';
SELECT sum(hashtext(id || reverse(s))), sum(hashtext(id || (f * 1)::text)) FROM t;
RESET work_mem;
SELECT count(*), sum(hashtext(k) / n) FROM (SELECT md5(left(s, 6)) AS k, count(*) AS n FROM t GROUP BY 1) g;
SELECT k, (SELECT sum(hashtext(id || lpad(right(s, 3), k, '.'))) FROM t) FROM generate_series(2, 4) k;

-- ILIKE copies strings, which may not all fit at once.
CREATE TABLE long (s text);
INSERT INTO long SELECT repeat('Ab', n * n) || CASE WHEN n % 3 = 0 THEN 'É' ELSE '' END || n FROM generate_series(1, 140) n;
SELECT count(*), sum(length(s)) FROM long WHERE s ILIKE 'aB%1';
SELECT count(*), sum(length(s)) FROM long WHERE s NOT ILIKE '%b1%';
