-- Grouping sets, and aggregates of every kind, run in Fuse Aggregate and give heap's results.
CREATE SCHEMA aggregate_general;
SET search_path = aggregate_general, public;
SET jit = off;
SET hash_mem_multiplier = 1;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;

CREATE TABLE h AS
SELECT i AS id, nullif(i % 5, 4) AS few, i % 701 AS many, (i % 200 - 100)::smallint AS i2,
       nullif(i * 7919 % 1009, 5) AS i4, 9223372036854775807 - i % 999 AS i8, i % 3 = 0 AS b,
       (i % 97 / 8.0)::real AS f4,
       CASE i WHEN 4001 THEN 'NaN' WHEN 4002 THEN '-Infinity' ELSE i * 31 % 1777 / 4.0 - 99 END::float8 AS f8,
       (nullif(i % 1000, 1) / 7.0 - 50)::numeric(12, 2) AS cents,
       CASE i WHEN 11 THEN 'NaN' WHEN 14 THEN 1e50 ELSE round(i % 8 + 0.123, i % 4) END AS odd,
       date '2020-01-01' + i % 900 AS d, nullif(left(md5((i % 300)::text), i % 4), '') AS t,
       CASE WHEN i % 1000 = 7 THEN repeat(md5(i::text), 1200) ELSE repeat('x', i % 140) END AS long,
       i % 50 * interval '1 hour' AS span, ARRAY[i % 4, i % 9] AS a, point(i % 3, 1) AS p
FROM generate_series(0, 11999) i;
CREATE TABLE f (LIKE h) USING fuse;
INSERT INTO f SELECT * FROM h WHERE id < 4000 ORDER BY id;
INSERT INTO f SELECT * FROM h WHERE id >= 4000 AND id < 8000 ORDER BY id;
INSERT INTO f SELECT * FROM h WHERE id >= 8000 ORDER BY id;
ANALYZE f, h;

-- Runs a query on "@" in memory, with spills, and perhaps with workers too.  Says what goes wrong.
CREATE FUNCTION faults(query text, in_parallel bool DEFAULT true) RETURNS text LANGUAGE plpgsql
SET work_mem = '64MB' SET max_parallel_workers_per_gather = 0 AS $$
DECLARE
    digest text := format('SELECT array_agg(r ORDER BY r) FROM (SELECT md5(q::text) r FROM (%s) q OFFSET 0) q', query);
    way text[];
    plan json;
    got text[];
    wanted text[];
BEGIN
    EXECUTE replace(digest, '@', 'h') INTO wanted;
    FOREACH way SLICE 1 IN ARRAY (ARRAY[['64MB', '0'], ['64kB', '0'], ['64kB', '2']])[:2 + in_parallel::int] LOOP
        PERFORM set_config('work_mem', way[1], true), set_config('max_parallel_workers_per_gather', way[2], true);
        EXECUTE 'EXPLAIN (FORMAT JSON) ' || replace(query, '@', 'f') INTO plan;
        IF plan::text !~ 'Fuse Aggregate' OR plan::text ~ '"Node Type": "(Aggregate|Unique)"' THEN
            RETURN format('stock plan with %s', way);
        END IF;
        EXECUTE 'CREATE TABLE answer USING heap AS ' || replace(digest, '@', 'f');
        EXECUTE 'TABLE answer' INTO got;
        DROP TABLE answer;
        IF got IS DISTINCT FROM wanted THEN
            RETURN format('wrong with %s', way);
        END IF;
    END LOOP;
    RETURN 'ok';
END $$;

-- The same for calls in groups of each size.
CREATE FUNCTION call_faults(calls text, in_parallel bool DEFAULT true) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(faults(format('SELECT ROW(%s) FROM @ %s', calls, shape), in_parallel AND n < 4), ', ')
    FROM unnest('{"", GROUP BY few, GROUP BY many, WHERE id < 0}'::text[]) WITH ORDINALITY s (shape, n)
$$;

-- Grouping sets
SET max_parallel_workers_per_gather = 0;
EXPLAIN (COSTS OFF) SELECT few, t, grouping(t, few), count(*) FROM f GROUP BY ROLLUP (few, t) HAVING grouping(t) = 0;
SELECT faults('SELECT few, t, many, grouping(many, few, t), count(*), avg(cents), min(long), max(odd), stddev(i4), sum(span)
               FROM @ GROUP BY ROLLUP (few, t, many)');
SELECT faults('SELECT few, b, cents, sum(f4), count(DISTINCT t), string_agg(t, ''/'' ORDER BY id) FROM @ GROUP BY CUBE (few, b, cents)');
SELECT faults('SELECT few, id % 7, count(*) FROM @ GROUP BY GROUPING SETS ((), few, (few, few), id % 7, ())');
SELECT faults('SELECT few, b, t, avg(cents), max(long) FROM @ WHERE many < 600 GROUP BY GROUPING SETS (few, b, t)');
SELECT faults('SELECT few, b, count(*), max(long) FROM @ GROUP BY GROUPING SETS (few, b, ())');
SELECT faults('SELECT few, count(*), sum(i4), mode() WITHIN GROUP (ORDER BY i2) FROM @ WHERE id < 0 GROUP BY GROUPING SETS (few, (), ())');
SELECT faults('SELECT few, b FROM @ GROUP BY DISTINCT ROLLUP (few), ROLLUP (few, b) HAVING few IS NULL OR grouping(b) = 1');
SELECT faults('SELECT few + 1, (SELECT grouping(b)), count(*) FROM @ GROUP BY ROLLUP (few + 1, b) ORDER BY 1 DESC, 2, 3 LIMIT 7');
SELECT faults('SELECT k, few, count(*) FROM (SELECT 7 AS k, few FROM @) s GROUP BY CUBE (k, few)');
SELECT faults('SELECT few, grouping(few), count(*) FROM @ GROUP BY few');
SELECT faults('SELECT g.* FROM (SELECT few, many, count(*) FROM @ GROUP BY few, ROLLUP (many)) g
               JOIN (VALUES (1, 6), (2, 7)) v (x, y) ON few = x AND many = y');
SELECT faults('SELECT n, g.* FROM generate_series(0, 2) n,
               LATERAL (SELECT b, sum(i4 + n), percentile_disc(n / 2.0) WITHIN GROUP (ORDER BY i4) FROM @ WHERE few <= n GROUP BY ROLLUP (b)) g');

-- Keys that come in runs, and long ones that many groups share
SELECT faults('SELECT id / 2, nullif(id / 3 % 4, 0), count(*), sum(cents), sum(odd), min(t) FROM @ GROUP BY 1, 2');
SELECT faults('SELECT long, t || ''long enough'', (t || ''is padded'')::char(20), count(*), count(DISTINCT few)
               FROM @ GROUP BY 1, 2, 3');
SELECT faults('SELECT long, t || ''long enough'', b, sum(cents) FROM @ GROUP BY CUBE (1, 2, 3)');

-- DISTINCT over groups, with a column that only GROUP BY needs
SELECT faults('SELECT DISTINCT count(*), min(few) FROM @ GROUP BY many');
SELECT faults('SELECT DISTINCT few FROM @ GROUP BY ROLLUP (few, b)');

-- Percentiles and modes
SELECT x, call_faults(replace('percentile_disc(0.3) WITHIN GROUP (ORDER BY $), mode() WITHIN GROUP (ORDER BY $ DESC),
                               percentile_disc(''{{1, NULL}, {0, 0.5}}''::float8[]) WITHIN GROUP (ORDER BY $ DESC)', '$', x), x = 'cents')
FROM unnest('{i2, i8, b, f4, f8, cents, odd, d, t}'::text[]) x;
SELECT call_faults('percentile_cont(0.37) WITHIN GROUP (ORDER BY f8), percentile_cont(1) WITHIN GROUP (ORDER BY f8),
    percentile_cont(''{0.9, 0.1, 0.5, 0.5, 0.51, 0, 1, 0.2, 0.3}''::float8[]) WITHIN GROUP (ORDER BY cents DESC),
    percentile_cont(''{}''::float8[]) WITHIN GROUP (ORDER BY i4), percentile_cont(NULL::float8) WITHIN GROUP (ORDER BY i4),
    percentile_cont(0.5) WITHIN GROUP (ORDER BY span) FILTER (WHERE b)');
SELECT faults('SELECT percentile_cont(few / 4.0) WITHIN GROUP (ORDER BY i4), rank(few, ''a'') WITHIN GROUP (ORDER BY i2, t),
               dense_rank(9) WITHIN GROUP (ORDER BY i4 DESC) FROM @ GROUP BY ROLLUP (few)');
SELECT percentile_disc(few) WITHIN GROUP (ORDER BY i4) FROM f WHERE few < 3 GROUP BY few HAVING count(*) < 0;

-- Collections
SELECT call_faults('string_agg(long, t ORDER BY id DESC), string_agg(t, '', '' ORDER BY t NULLS FIRST), string_agg(DISTINCT t, NULL),
                    string_agg(t::bytea, ''\x00'' ORDER BY i4, id) FILTER (WHERE b)');
SELECT call_faults('array_agg(cents / 3 ORDER BY id), array_agg(DISTINCT d ORDER BY d DESC), array_agg(a ORDER BY id),
                    array_agg(p ORDER BY id), array_agg(odd ORDER BY id), array_agg(DISTINCT 1), array_agg(i2 ORDER BY span, id)');
SELECT call_faults('json_object_agg(''k'', t ORDER BY id), jsonb_agg(DISTINCT ROW(few, b)), sum(DISTINCT f4), count(DISTINCT few::bit(3)), max(i4 ORDER BY t)');
-- Without workers, rows keep their order.
SELECT call_faults('array_agg(id), string_agg(long, t), json_agg(f8)', false);

-- Statistics, bits and shared states
SELECT call_faults('bit_and(i2), bit_or(i4), bit_xor(i8), bit_or(few::bit(3)), regr_count(i4, few)');
SELECT call_faults('variance(odd), stddev(cents * i4), stddev_pop(cents / 7), var_pop(nullif(odd, ''NaN'') / -1e5), stddev(nullif(odd, ''NaN'') / -1e5)');
SELECT faults('SELECT ROW(corr(f4, i4), covar_samp(f4, i4), regr_r2(f8, f4), regr_slope(f8, f4), regr_sxy(few, f8), avg(f4), stddev(f4))
               FROM @ WHERE id > 3000 GROUP BY id / 2000', false);
SELECT call_faults('count(i4), sum(i4 + 1), sum(7 - i4), avg(i4 * -3), sum(i4), sum(i2 - 5), avg(i8 - 9), sum(-1 * i8), sum(i2 * 2::int2)');
SELECT sum(i8 + 0), sum(i8 + 1) FROM f;
SELECT sum(i2 * 328::int2) FROM f;
SELECT sum(-2147482641 - i4) FROM f;
SELECT corr(f4 * 1e300::float8, f4) FROM f;

-- Aggregates of one's own
CREATE FUNCTION longer(anyelement, anyelement) RETURNS anyelement IMMUTABLE STRICT PARALLEL SAFE LANGUAGE sql
    AS 'SELECT CASE WHEN (length($2::text), $2::text) > (length($1::text), $1::text) THEN $2 ELSE $1 END';
CREATE AGGREGATE longest(anyelement) (sfunc = longer, stype = anyelement, combinefunc = longer, parallel = safe);
CREATE FUNCTION tally(state int[], x int, y int) RETURNS int[] IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
    AS 'BEGIN state[1] := state[1] + 1; state[2] := (state[2] * 31 + coalesce(x, y)) % 9973; RETURN state; END';
CREATE AGGREGATE checksum(int, int) (sfunc = tally, stype = int[], initcond = '{0, 1}', parallel = safe);
CREATE AGGREGATE from_ten(*) (sfunc = int8inc, stype = int8, initcond = 10);
CREATE AGGREGATE listed(anynonarray) (sfunc = array_agg_transfn, stype = internal, finalfunc = array_agg_finalfn, finalfunc_extra);
SELECT call_faults('longest(t), longest(i4) FILTER (WHERE b), checksum(i4, 5 ORDER BY id), checksum(DISTINCT few, i2)');
SELECT faults('SELECT longest(t) FILTER (WHERE id < 9), variance(odd) FILTER (WHERE id < 13) FROM @ GROUP BY id % 5000');
SELECT call_faults('from_ten(*), listed(t), checksum(i4, id)', false);

-- The caller needs the aggregate, and its owner the support functions.
CREATE ROLE regress_aggregator;
GRANT USAGE ON SCHEMA aggregate_general TO regress_aggregator;
GRANT SELECT ON f TO regress_aggregator;
REVOKE EXECUTE ON FUNCTION longest, tally FROM PUBLIC;
ALTER AGGREGATE checksum(int, int) OWNER TO regress_aggregator;
SELECT checksum(id, id) FROM f;
SET ROLE regress_aggregator;
SELECT longest(t) FROM f;
RESET ROLE;

-- One large group goes to a file.
SET work_mem = '64kB';
DO $$
DECLARE
    plan json;
BEGIN
    EXPLAIN (ANALYZE, FORMAT JSON) SELECT mode() WITHIN GROUP (ORDER BY long) FROM f INTO plan;
    ASSERT (plan -> 0 -> 'Plan' ->> 'Disk Usage')::int > 1000;
    ASSERT (plan -> 0 -> 'Plan' ->> 'Peak Memory Usage')::int < 500;
END $$;

SET client_min_messages = warning;
DROP SCHEMA aggregate_general CASCADE;
DROP ROLE regress_aggregator;
