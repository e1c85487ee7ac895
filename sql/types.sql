-- Every type comes back with the very bytes that heap keeps, from inline and Parquet blocks.
CREATE SCHEMA types;
SET search_path = types, public;
SET synchronous_commit = off;
SET timezone = 'UTC';
SET lc_monetary = 'C';
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN cents AS numeric(8, 2);
CREATE DOMAIN day AS date;
CREATE DOMAIN weekday AS day;

CREATE TABLE samples (type text, literals text[]) USING heap;
INSERT INTO samples VALUES
    ('bool', '{t,f}'),
    ('int2', '{-32768,0,32767}'),
    ('int4', '{-2147483648,0,2147483647}'),
    ('int8', '{-9223372036854775808,0,9223372036854775807}'),
    ('float4', '{NaN,Infinity,-Infinity,0,-0,1e-45,3.4028235e38}'),
    ('float8', '{NaN,Infinity,-Infinity,0,-0,5e-324,1.7976931348623157e308}'),
    ('numeric', '{0,0.000,1.0,-1.000,NaN,Infinity,-Infinity,1e-38,1e-39,1e37,1e38,1e300,1e-300}'),
    ('numeric', '{999999999999999999,1000000000000000000,-9223372036854775808,9223372036854775808}'),
    ('numeric(10,2)', '{0,0.01,-99999999.99,10000,NaN}'),
    ('numeric(38,0)', '{1,-99999999999999999999999999999999999999}'),
    ('numeric(38,37)', '{1e-37,-9.9999999999999999999999999999999999999}'),
    ('numeric(50,3)', '{1.5,1e34,1e46}'),
    ('numeric(3,-2)', '{12345,-99900,0}'),
    ('numeric(2,5)', '{0.00012,-0.00099}'),
    ('numeric(60,50)', '{0,1e-50}'),
    ('money', '{-92233720368547758.08,0,1.23}'),
    ('date', '{4714-11-24 BC,1970-01-01,2000-01-01,5874897-12-31,infinity,-infinity}'),
    ('timestamp', '{4714-11-24 BC,1969-12-31 23:59:59.999999,294247-01-10 04:00:54.775806,294247-01-10 04:00:54.775807,294276-12-31 23:59:59.999999,infinity,-infinity}'),
    ('timestamptz', '{4714-11-24 BC,2024-02-29 12:00+05:45,294276-12-31 23:59:59,infinity,-infinity}'),
    ('time', '{00:00,23:59:59.999999,24:00}'),
    ('timetz', '{24:00-15:59,00:00+15:59}'),
    ('interval', '{1 mon,30 days,720 hours,-178000000 years 3 days -0.000001 sec}'),
    ('text', ARRAY['', 'a', U&'\00E9\+10FFFF', repeat('x', 126), repeat('y', 127), repeat('z', 9000)]),
    ('varchar(3)', '{"",abc,"a "}'),
    ('char(3)', '{"",abc,"a "}'),
    ('"char"', '{"",x,\\377}'),
    ('name', ARRAY['', repeat('n', 63)]),
    ('bytea', ARRAY['', '\x00ff00', '\x' || repeat('ff', 200)]),
    ('uuid', '{00000000-0000-0000-0000-000000000000,ffffffff-0000-0000-0000-000000000001}'),
    ('json', ARRAY['null', '{"a":1,  "a":2}']),
    ('jsonb', ARRAY['null', '{"a": [1.50, {"b": true}]}']),
    ('jsonpath', ARRAY['$.a[*] ? (@ > 1.0)']),
    ('bit(3)', '{101,000}'),
    ('varbit', '{"",101010101}'),
    ('inet', '{192.0.2.1/24,2001:db8::1}'),
    ('cidr', '{192.0.2.0/24,2001:db8::/32}'),
    ('macaddr', '{01:02:03:04:05:06}'),
    ('macaddr8', '{01:02:03:04:05:06:07:08}'),
    ('point', ARRAY['(1,-0)', '(NaN,Infinity)']),
    ('line', ARRAY['{1,2,3}']),
    ('lseg', ARRAY['[(0,0),(1,1)]']),
    ('box', ARRAY['(0,0),(1,1)']),
    ('path', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1),(2,0))']),
    ('polygon', ARRAY['((0,0),(1,1),(2,0))']),
    ('circle', ARRAY['<(1,2),3>']),
    ('tsvector', ARRAY['', 'a:1A b:2']),
    ('tsquery', ARRAY['a & !b <-> c:*']),
    ('int4range', ARRAY['empty', '[1,5)']),
    ('int8range', ARRAY['(,)', '[1,5)']),
    ('numrange', ARRAY['(,1.50]']),
    ('daterange', ARRAY['[2000-01-01,infinity]']),
    ('tsrange', ARRAY['[2000-01-01,)']),
    ('tstzrange', ARRAY['[2000-01-01,)']),
    ('int4multirange', ARRAY['{}', '{[1,2),[5,9)}']),
    ('int8multirange', ARRAY['{[1,2),[5,9)}']),
    ('nummultirange', ARRAY['{[1.0,2),[5,9.00)}']),
    ('datemultirange', ARRAY['{[2000-01-01,)}']),
    ('tsmultirange', ARRAY['{[2000-01-01,)}']),
    ('tstzmultirange', ARRAY['{[2000-01-01,)}']),
    ('oid', '{0,4294967295}'),
    ('tid', ARRAY['(0,1)', '(4294967295,65535)']),
    ('xid', '{0,4294967295}'),
    ('xid8', '{0,18446744073709551615}'),
    ('cid', '{0,4294967295}'),
    ('pg_lsn', '{0/0,FFFFFFFF/FFFFFFFF}'),
    ('pg_snapshot', ARRAY['10:20:11,15']),
    ('txid_snapshot', ARRAY['10:20:11,15']),
    ('int2vector', '{"",1 2 3}'),
    ('oidvector', '{"",1 2 3}'),
    ('aclitem', ARRAY['pg_monitor=r/pg_monitor']),
    ('refcursor', '{"",c}'),
    ('regclass', '{pg_class}'),
    ('regcollation', ARRAY['"C"']),
    ('regconfig', '{english}'),
    ('regdictionary', '{simple}'),
    ('regnamespace', '{pg_catalog}'),
    ('regoper', '{||/}'),
    ('regoperator', ARRAY['+(int,int)']),
    ('regproc', '{now}'),
    ('regprocedure', '{abs(int)}'),
    ('regrole', '{pg_monitor}'),
    ('regtype', '{int4}'),
    ('float8[]', ARRAY['{}', '[-2:-1][4:4]={{1},{NULL}}']),
    ('text[]', ARRAY['{a,NULL,""}']),
    ('mood', '{up,down}'),
    ('pair', ARRAY['(,)', '(1,x)']),
    ('cents', '{1.5,NaN}'),
    ('weekday', '{2024-01-01,infinity}');

-- The built-in types left out: xml needs an optional library, and the others have no input.
SELECT typname FROM pg_type
WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
    AND typname NOT LIKE '\_%' AND oid NOT IN (SELECT type::regtype FROM samples)
ORDER BY 1;

CREATE TABLE results (type text, step text, formats text, differences bigint) USING heap;

CREATE PROCEDURE compare(type text, step text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO results
    SELECT type, step, (SELECT string_agg(DISTINCT format, '+' ORDER BY format) FROM fuse_block('f')),
        count(*) FILTER (WHERE NOT record_image_eq(ROW(f.id, f.v, f.after), ROW(h.id, h.v, h.after)))
    FROM f FULL JOIN h USING (id);
END $$;

-- A block's field depends on all its values, so each value gets a block alone, and one with the rest.
DO $$
DECLARE
    s record;
    literal text;
    fill constant text := 'WITH added AS (
            INSERT INTO h SELECT (SELECT count(*) FROM h) + n, ($1[n %% (cardinality($1) + 1)])::%s, n
            FROM generate_series(1, $2) n RETURNING *)
        INSERT INTO f SELECT * FROM added';
BEGIN
    FOR s IN SELECT * FROM samples LOOP
        EXECUTE format('CREATE TABLE h (id int, v %s, after int8) USING heap', s.type);
        CREATE TABLE f (LIKE h) USING fuse;
        EXECUTE format(fill, s.type) USING s.literals, cardinality(s.literals) + 1;
        COMMIT;
        EXECUTE format(fill, s.type) USING s.literals, 200;
        COMMIT;
        FOREACH literal IN ARRAY s.literals || NULL::text LOOP
            EXECUTE format(fill, s.type) USING ARRAY[literal], 200;
            COMMIT;
        END LOOP;
        CALL compare(s.type, 'scanned');

        SET debug_discard_caches = 0; -- too slow for so many rows
        UPDATE f SET after = -after;
        RESET debug_discard_caches;
        UPDATE h SET after = -after;
        CALL compare(s.type, 'fetched');
        DROP TABLE f, h;
    END LOOP;
END $$;

SELECT step, count(*) AS types, sum(differences) AS differences FROM results GROUP BY 1 ORDER BY 1;
SELECT DISTINCT formats FROM results WHERE step = 'scanned';
SELECT * FROM results WHERE differences > 0;

-- Decimals of every scale and length.
DO $$
BEGIN
    EXECUTE (SELECT format('CREATE TABLE h USING heap AS SELECT n AS id, %s FROM generate_series(0, 599) n',
        string_agg(format($f$((CASE n %% 2 WHEN 0 THEN '-0' ELSE '0' END
                || left(translate(md5(n::text) || md5((-n)::text), 'abcdef', '000009'), n / 2 %% %s)
                || 'e-%2$s')::numeric) AS c%1$s_%2$s$f$, digits + 1, scale), ', '))
        FROM generate_series(0, 38) scale, unnest('{18,38}'::int[]) digits);
END $$;
CREATE TABLE f USING fuse AS TABLE h;
SELECT count(*) AS same FROM f JOIN h USING (id) WHERE record_image_eq(f, h);

-- A value that its field can't hold, after a whole row group that fits.
CREATE TABLE late_heap USING heap AS
SELECT n AS id,
    CASE WHEN n < 110000 THEN date '2000-01-01' + n ELSE 'infinity' END AS d,
    CASE WHEN n < 110000 THEN n * 0.01 ELSE 1e30 + 0.01 END AS wide,
    CASE WHEN n < 110000 THEN n * 0.01 ELSE 0.1 END AS rescaled,
    CASE WHEN n = 110000 THEN 1.234 END AS sparse
FROM generate_series(1, 110000) n;
CREATE TABLE late USING fuse AS TABLE late_heap;
SELECT count(*) AS same FROM late f JOIN late_heap h USING (id) WHERE record_image_eq(ROW(f.*), ROW(h.*));

SET client_min_messages = warning;
DROP SCHEMA types CASCADE;
