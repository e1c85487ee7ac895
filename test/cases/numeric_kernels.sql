-- Quotients, roundings and casts of numerics of every length, and of scales that differ by row.
CREATE TABLE t (id int, size int, a numeric(38, 6), b numeric(18, 2), c numeric);
INSERT INTO t
SELECT n, size, (hashint8extended(n, 1)::numeric * hashint8extended(n, 2) % 10::numeric ^ size) / 1e6,
       nullif(hashint8extended(n, 3) % (10 ^ (1 + n % least(size, 17)))::int8, 0) / 100.0,
       nullif(round(hashint8extended(n, 4) % (10 ^ least(size, 12))::int8 / 7000.0, n % 9), 0)
FROM generate_series(1, 6000) n, LATERAL (SELECT 2 + n / 200) s (size);

CREATE FUNCTION digests(exprs text[]) RETURNS TABLE (expr text, size int, digest bigint)
LANGUAGE plpgsql AS $$
BEGIN
    FOREACH expr IN ARRAY exprs LOOP
        FOR size IN 2..32 BY 3 LOOP
            EXECUTE format('SELECT sum(hashtext(concat_ws('' '', id, %s))) FROM t WHERE size = %s', expr, size)
                INTO digest;
            RETURN NEXT;
        END LOOP;
    END LOOP;
END $$;

SELECT * FROM digests('{a / b, b / c, c / b, a / 2, b / -0.04, b / 3, b / 9999, c / 0.9999, a / 50, c / 10000, 1 / b, a / 1e20, a / b / c,
    b / (c / 7), (a / b)::float8, a::float8, c::float8, floor(a / 300), ceil(b), ceil(-c), floor(c), trunc(a),
    "trunc(c, 3)", "round(b / c, 2)", "c::numeric(14, 1)", c::int8, c % b, c * c - b, abs(c), c < b,
    c >= 0.125, "c IN (0.01, 0.005, 1)", "coalesce(c, b, 0)", "greatest(a, c)"}');
SELECT size, sum(a / b), avg(c / 2), min(b / c), sum(c * 2) FROM t GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM t WHERE c > 0.5 OR c = -0.001;
SELECT sum(b / (c - c)) FROM t;
