-- Fuse Lookup hashes the table of a correlated subquery once scanning it has cost as much.
SET max_parallel_workers_per_gather = 0;
CREATE TABLE items USING fuse AS
SELECT n AS id, nullif(n * 7 % 500, 3) AS k, 'w' || n % 300 AS word, (n % 40 / 4.0)::numeric(6, 2) AS price
FROM generate_series(1, 6000) n;
CREATE TABLE items_heap USING heap AS TABLE items;
CREATE TABLE outers USING heap AS
SELECT nullif(n, 9)::int8 AS k, ('w' || n)::varchar AS word, n / 2.0 AS price FROM generate_series(0, 119) n;
ANALYZE items, items_heap, outers;

-- How often each of the two scans ran, and whether the answer is heap's.
CREATE FUNCTION compare(query text, OUT scans int, OUT hashings int, OUT same bool) LANGUAGE plpgsql AS $$
DECLARE
    digest text := 'SELECT array_agg(q::text ORDER BY q::text) FROM (' || query || ') q';
    plan jsonb;
    ours text;
    heap text;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    plan := jsonb_path_query_first(plan, 'strict $.** ? (@."Custom Plan Provider" == "Fuse Lookup").Plans');
    plan := jsonb_path_query_array(plan, '$[*] ? (@."Custom Plan Provider" == "Fuse Scan")."Actual Loops"');
    scans := plan -> 0;
    hashings := plan -> 1;
    EXECUTE digest INTO ours;
    EXECUTE replace(digest, 'items', 'items_heap') INTO heap;
    same := ours = heap;
END $$;

SELECT name, c.* FROM (VALUES
    ('latest', 'SELECT k, (SELECT id FROM items i WHERE i.k = o.k ORDER BY id DESC LIMIT 1) FROM outers o'),
    ('lateral', 'SELECT o.k, s.* FROM outers o, LATERAL (SELECT id, price FROM items i WHERE o.word = i.word AND price > 2 ORDER BY price, id LIMIT 2) s'),
    ('two keys', 'SELECT (SELECT array_agg(id ORDER BY id) FROM items i WHERE i.k = o.k + 1 AND i.price = o.price / 8 AND id > o.k) FROM outers o'),
    ('inequality', 'SELECT (SELECT count(*) FROM items i WHERE i.k = o.k AND i.price < o.price) FROM outers o'),
    ('could fail', 'SELECT (SELECT max(id) FROM items i WHERE i.k = o.k AND 1 / (i.k - 400) + i.id + o.k > 0) FROM outers o'),
    ('no rows', 'SELECT (SELECT id FROM items i WHERE i.k = o.k AND id < 0 LIMIT 1) FROM outers o'),
    ('few passes', 'SELECT (SELECT id FROM items i WHERE i.k = o.k ORDER BY id LIMIT 1) FROM outers o WHERE k < 3')
) q (name, query), compare(query) c;

-- A table that doesn't fit is scanned each time.
SET work_mem = '64kB';
SELECT * FROM compare('SELECT (SELECT word FROM items i WHERE i.k = o.k ORDER BY id LIMIT 1) FROM outers o');
RESET work_mem;

-- Row security comes first.
CREATE ROLE regress_looker;
GRANT SELECT ON items, items_heap, outers TO regress_looker;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
ALTER TABLE items_heap ENABLE ROW LEVEL SECURITY;
CREATE POLICY odd ON items USING (id % 2 = 1);
CREATE POLICY odd ON items_heap USING (id % 2 = 1);
SET ROLE regress_looker;
SELECT * FROM compare('SELECT (SELECT id FROM items i WHERE i.k = o.k AND 1 / (id % 2) = 1 ORDER BY id LIMIT 1) FROM outers o');
RESET ROLE;

DROP TABLE items, items_heap, outers;
DROP FUNCTION compare;
DROP ROLE regress_looker;
