-- What every fuzzer needs.  In these files a blank line ends a transaction.
CREATE EXTENSION fuse_stream;

CREATE FUNCTION fuzz(regclass, text[]) RETURNS void LANGUAGE c AS 'fuse_stream', 'fuzz_main';

-- Saves a seed.
CREATE FUNCTION seed(input bytea) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    object oid := lo_from_bytea(0, input);
BEGIN
    RETURN lo_export(object, current_setting('fuzz.seeds') || '/' || md5(input));
END $$;

-- A row with a column of each kind.  The first is text, to which any imported value can be cast.
CREATE FUNCTION sample_row(n integer) RETURNS TABLE (
    a text, b boolean, c smallint, d integer, e bigint, f real, g double precision, h numeric,
    i numeric(30, 2), j numeric, k date, l time, m timestamp, n timestamptz, o uuid, p bytea,
    q character(3), r jsonb, s interval, t "char", u integer[], v timetz
) LANGUAGE sql AS $$
    SELECT n::text, n % 3 = 0, n % 100, n * 7919 % 1009, n::bigint * n * n, n / 4.0, n / 8.0,
        round(n / 4.0, 2), n * 1e20, CASE WHEN n % 5 = 0 THEN 'NaN' ELSE n::numeric END,
        date '2000-01-01' + n, time '00:00' + n * interval '1 min',
        timestamp '2000-01-01' + n * interval '1 day',
        timestamptz '2000-01-01' + n * interval '1 day', md5(n::text)::uuid, int4send(n),
        (n % 100)::text, jsonb_build_object('k', n), n * interval '1 hour', (n % 100)::"char",
        ARRAY[n], timetz '00:00+00' + n * interval '1 min'
$$;

CREATE TABLE sample USING fuse AS SELECT * FROM sample_row(1) WITH NO DATA;

ALTER TABLE sample CLUSTER BY (d, a);
