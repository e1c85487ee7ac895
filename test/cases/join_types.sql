-- Every type of join on every kind of key, in memory and spilled, by one process and by several.
CREATE TABLE a (id int, i int, big bigint, t text, c char(6), n numeric, d numeric(10, 2), f float8, u uuid, j jsonb);
CREATE TABLE b (id int, i smallint, big bigint, t varchar, c char(9), n numeric, d numeric(12, 3), f float4, u uuid, j jsonb);
CREATE FUNCTION fill(name regclass, count int, step int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($f$
        INSERT INTO %s
        SELECT g, k, k::bigint * 1234567890123457 * (1 - k %% 2 * 2), repeat('key', k %% 5) || k, k,
               CASE WHEN k = 7 THEN 'NaN' ELSE round(k / 4.0, 2 + g %% 3) END, k / 4.0,
               CASE WHEN k = 0 AND g %% 2 = 0 THEN '-0' ELSE k / 2::float8 END, md5(k::text)::uuid, to_jsonb(k)
        FROM generate_series(1, $1) g, nullif(g * $2 %% 2900, 11) k$f$, name) USING count, step;
END $$;
SELECT fill('a', 4000, 2), fill('b', 3000, 3), fill('a', 6, 2900), fill('b', 2500, 2900);
ANALYZE a, b;

CREATE FUNCTION digest(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TEMP TABLE answer USING heap AS
                    SELECT count(*) || '' '' || sum(hashtext(q::text)) AS digest FROM (%s) q', query);
    result := (SELECT digest FROM answer);
    DROP TABLE answer;
    RETURN result;
END $$;

CREATE VIEW queries AS
SELECT format(shape, key) AS query
FROM unnest(ARRAY[
         'SELECT a.id, a.n, b.id, b.t FROM a JOIN b ON %s WHERE a.id > 300',
         'SELECT a.id, b.n, b.d FROM a LEFT JOIN b ON %s AND a.id > 300 AND b.id %% 3 > 0',
         'SELECT a.t, b.id FROM (SELECT * FROM b WHERE id < 900) b LEFT JOIN a ON %s AND a.id > b.id',
         'SELECT a.id, b.j FROM (SELECT * FROM a WHERE id > 300) a FULL JOIN b ON %s',
         'SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE %s AND b.id > a.id)',
         'SELECT id FROM b WHERE id < 900 AND EXISTS (SELECT FROM a WHERE %s)',
         'SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE %s AND b.id < a.id)',
         'SELECT id FROM b WHERE id < 900 AND NOT EXISTS (SELECT FROM a WHERE %s AND a.id <> b.id)']) shape,
     unnest(ARRAY['a.i = b.i', 'a.i * 50 = b.i * 50', 'a.big = b.big', 'a.i = b.i AND a.id % 3 = b.id % 3',
                  'a.big = b.big AND a.i = b.i', 'a.t = b.t', 'a.c = b.c', 'a.n = b.d', 'a.f = b.f',
                  'a.u = b.u AND a.j = b.j']) key
UNION ALL
VALUES ('SELECT a.id, b.id FROM a JOIN b ON a.id BETWEEN b.id AND b.id + 1 WHERE a.i < 14'),
       ('SELECT a.id, b.t FROM a LEFT JOIN b ON a.id > b.id + 2990 WHERE a.i < 14'),
       ('SELECT id FROM a WHERE i < 14 AND NOT EXISTS (SELECT FROM b WHERE b.id > a.id)'),
       ('SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE (a.i = b.i) IS NOT FALSE) AND id < 50'),
       ('SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE (a.t = b.t) IS NOT FALSE AND b.i > 11) AND id < 200'),
       ('SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE (a.i = b.i) IS NOT FALSE AND b.i < 0)');

SET jit = off;
SELECT query, digest(query) FROM queries;

-- Heap gains nothing from a small work_mem but time, so there the same answers are computed as before.
SELECT set_config('work_mem', CASE WHEN relam = 2 THEN '4MB' ELSE '64kB' END, false) IS NOT NULL
FROM pg_class WHERE oid = 'a'::regclass;
SELECT digest(query) FROM queries WHERE hashtext(query) % 2 = 0;

SET min_parallel_table_scan_size = 0;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SELECT digest(query) FROM queries WHERE abs(hashtext(query)) % 4 = 1;
RESET work_mem;
SELECT digest(query) FROM queries WHERE abs(hashtext(query)) % 4 = 3;

-- Under grouping sets, a join computes the columns of a merged subquery.
CREATE TABLE items AS SELECT n AS id, n % 40 AS part, n % 9 AS amount FROM generate_series(1, 3000) n;
CREATE TABLE prices AS SELECT n AS part, n * 1.5 AS price, 'kind ' || n % 3 AS kind FROM generate_series(1, 35) n;
SELECT kind, sum(cost) FROM (SELECT upper(kind) AS kind, amount * price AS cost FROM items JOIN prices USING (part)) q
GROUP BY ROLLUP (kind) ORDER BY 1;
