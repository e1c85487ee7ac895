-- count, min and max come from the statistics of blocks, wherever those are exact.
CREATE SCHEMA aggregate_summary;
SET search_path = aggregate_summary, public;

-- Runs a query on the fuse table and on its heap twin, and tells what became of the blocks.
CREATE FUNCTION try(calls text, quals text DEFAULT 'true')
RETURNS TABLE (answer text, as_heap bool, summarized int, read int) LANGUAGE plpgsql AS $$
DECLARE
    query text := 'SELECT %s FROM %s WHERE %s';
    plan jsonb;
    wanted text;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || format(query, calls, 'f', quals) INTO plan;
    EXECUTE format('SELECT q::text FROM (%s) q', format(query, calls, 'f', quals)) INTO answer;
    EXECUTE format('SELECT q::text FROM (%s) q', format(query, calls, 'h', quals)) INTO wanted;
    RETURN QUERY
    SELECT answer, answer = wanted, sum((n -> 'Blocks Summarized')::int)::int,
           sum((n -> 'Blocks Read')::int)::int
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Scan")') n;
END $$;

-- Four blocks of 3,000 rows.
CREATE TABLE h AS
SELECT i AS id, i / 3000 AS part, CASE WHEN i % 3 = 0 AND i >= 3000 THEN -i END AS sparse,
       CASE i WHEN 5 THEN '-infinity' ELSE date '2020-01-01' + i END AS day,
       CASE i WHEN 10 THEN 'NaN' WHEN 4000 THEN '-0' ELSE i + 0.5::float8 END AS x,
       CASE i WHEN 7000 THEN 'NaN' ELSE round(1 + i % 2, i / 3000) END AS n,
       'part ' || i / 3000 AS tag, CASE WHEN i = 1 THEN repeat('z', 300) ELSE 'a' || i END AS word,
       i < 100 AS early
FROM generate_series(0, 11999) i;
CREATE TABLE f (LIKE h) USING fuse WITH (row_per_block = 3000);
INSERT INTO f SELECT * FROM h;

SELECT * FROM try('count(*), count(sparse), min(sparse), max(sparse), min(day), max(day)');
SELECT * FROM try('bool_and(early), bool_or(early), count(word), count(n)');

-- Not where a bound is a zero of either sign, is cut short, or is in another order.
SELECT * FROM try('max(x)');
SELECT * FROM try('min(x)');
SELECT * FROM try('min(n), max(n)');
SELECT * FROM try('min(word COLLATE "C")');
SELECT * FROM try('length(max(word COLLATE "C"))');
SELECT * FROM try('min(sparse::oid)');

-- Nor if any call needs the rows.
SELECT * FROM try('count(*), sum(id)');
SELECT * FROM try('count(DISTINCT part)');
SELECT * FROM try('count(*) FILTER (WHERE early)');
SELECT * FROM try('max(id % 10)');

-- Quals must hold for every row of a block.
SELECT quals, t.*
FROM unnest(ARRAY['id >= 3000', 'id > 3000', 'id <= 5999', 'id < 5999', 'id BETWEEN 10 AND 9500',
                  'part = 2', 'tag = ''part 1''', 'part IN (0, 3)', 'part <> 1', 'sparse < 0',
                  'sparse IS NULL', 'day IS NOT NULL', 'x < 1e9', 'x > -1', 'n < 2.001',
                  'id >= (SELECT 6000)', 'id >= 0 AND id % 2 = 0']) quals,
     try('count(*), min(id), max(id)', quals) t;

-- So must those of row security.
CREATE ROLE regress_summary_reader;
GRANT USAGE ON SCHEMA aggregate_summary TO regress_summary_reader;
GRANT SELECT ON f, h TO regress_summary_reader;
ALTER TABLE f ENABLE ROW LEVEL SECURITY;
ALTER TABLE h ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON f USING (id < 4000);
CREATE POLICY some_rows ON h USING (id < 4000);
SET ROLE regress_summary_reader;
SELECT * FROM try('count(*), max(id)');
RESET ROLE;

-- A rescan with other parameters.
SELECT bound, (SELECT count(*) FROM f WHERE id < bound) FROM unnest('{9000, 10, 6001}'::int[]) bound;

-- Deleted rows are subtracted from counts that don't depend on which they are.
DELETE FROM f WHERE id IN (0, 3000, 3001);
DELETE FROM h WHERE id IN (0, 3000, 3001);
SELECT * FROM try('count(*), count(id)');
SELECT * FROM try('count(sparse)');
SELECT * FROM try('min(id), max(sparse)');

-- Blocks that are older than a column, and inline rows.
ALTER TABLE f ADD added int DEFAULT 7;
ALTER TABLE h ADD added int DEFAULT 7;
INSERT INTO f (id, added) VALUES (12000, 8);
INSERT INTO h (id, added) VALUES (12000, 8);
SELECT * FROM try('count(added), min(added), max(added)');
SELECT * FROM try('count(*), max(id)');

-- Such a query is planned serial.  One with quals may not be, and takes each block once.
SET parallel_setup_cost = 10;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT count(*), max(id) FROM f;
SET parallel_setup_cost = 0;
EXPLAIN (COSTS OFF) SELECT count(*), max(id) FROM f WHERE id > 10;
SELECT * FROM try('count(*), max(id)', 'id > 10');

SET client_min_messages = warning;
DROP SCHEMA aggregate_summary CASCADE;
DROP ROLE regress_summary_reader;
