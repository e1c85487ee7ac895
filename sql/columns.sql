-- Columns that are added, dropped, renamed and retyped after blocks were written.
CREATE SCHEMA columns;
SET search_path = columns, public;
SET timezone = 'UTC';
CREATE TABLE h (id int, gone text, name text) USING heap;
CREATE TABLE f (LIKE h) USING fuse;

-- Runs a statement on both tables, for which it has %s.
CREATE PROCEDURE on_both(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(statement, 'h');
    EXECUTE format(statement, 'f');
END $$;

-- The rows of the fuse table that meet a condition, and whether heap has the same.
CREATE FUNCTION agree(VARIADIC conditions text[])
RETURNS TABLE (condition text, rows bigint, same bool) LANGUAGE plpgsql AS $$
BEGIN
    FOREACH condition IN ARRAY conditions LOOP
        EXECUTE format('SELECT count(*), array_agg(f::text ORDER BY id) IS NOT DISTINCT FROM
                (SELECT array_agg(h::text ORDER BY id) FROM h WHERE %1$s) FROM f WHERE %1$s', condition)
            INTO rows, same;
        RETURN NEXT;
    END LOOP;
END $$;

-- A column that is absent has its missing value, whatever the default is now. All NULL is not absent.
CALL on_both($$INSERT INTO %s SELECT n, 'x' || n, 'n' || n FROM generate_series(1, 3000) n$$);
CALL on_both($$INSERT INTO %s VALUES (3001, NULL, 'inline')$$);
CALL on_both($$ALTER TABLE %s ADD level int DEFAULT 40, ADD price numeric DEFAULT 1.50,
    ADD note text DEFAULT 'old', ADD owner oid DEFAULT 7, ADD empty date$$);
CALL on_both($$INSERT INTO %s SELECT n, 'x', 'y', NULL, NULL, NULL, NULL FROM generate_series(4001, 4500) n$$);
CALL on_both($$ALTER TABLE %s ALTER level SET DEFAULT 41, ALTER note DROP DEFAULT$$);
CALL on_both($$INSERT INTO %s (id) SELECT generate_series(5001, 5200)$$);
SELECT * FROM agree('true', 'level = 40', 'level > 40', 'level IS NULL', 'level IS NOT NULL',
    'price = 1.5', 'price < 1.5', $$note = 'old'$$, 'note IS NULL', 'owner = 7', 'empty IS NULL');

-- A name is not an identity.
CALL on_both('ALTER TABLE %s DROP gone');
CALL on_both('ALTER TABLE %s RENAME name TO gone');
CALL on_both($$ALTER TABLE %s ADD name text DEFAULT 'new'$$);
CALL on_both($$INSERT INTO %s (id, gone, name) SELECT n, 'g', 'h' FROM generate_series(6001, 6200) n$$);
CALL on_both('UPDATE %s SET id = -id WHERE id IN (7, 3001, 4001, 6001)');
SELECT * FROM f WHERE id < 0 ORDER BY id;
SELECT * FROM agree('true', $$gone = 'n8'$$, $$name = 'new'$$);

-- Rows that are still in the write buffer as the columns change.
BEGIN;
CALL on_both('INSERT INTO %s (id) SELECT generate_series(7001, 7200)');
CALL on_both('ALTER TABLE %s ADD late int8 DEFAULT 9, DROP price');
CALL on_both('INSERT INTO %s (id, late) SELECT generate_series(7201, 7400), 10');
SELECT * FROM agree('true', 'late = 9');
COMMIT;
SELECT * FROM agree('true', 'late = 9');

-- A rewrite reads the old rows under their old types.
CALL on_both('ALTER TABLE %s ALTER level TYPE text, ALTER id TYPE int8, ALTER late TYPE numeric(5, 1)');
SELECT * FROM agree('true', $$level = '40'$$, 'late = 9');
DROP TABLE h, f;

-- Changes of type that rewrite nothing.
CREATE DOMAIN positive AS int;
CREATE TABLE h (id int, v varchar(10) COLLATE "C", ts timestamp, i int, o oid, n numeric(6, 2),
    d positive, b int, c cidr, x text) USING heap;
CREATE TABLE f (LIKE h) USING fuse;
CALL on_both($$INSERT INTO %s SELECT n, 'v' || n, timestamp '2024-01-01' + n * interval '1 hour', -n,
    4294967295 - n, n / 4.0, n, n, '192.0.2.0/24', 'x  ' FROM generate_series(1, 3000) n$$);
CALL on_both($$INSERT INTO %s VALUES (0, 'v', '2024-01-01', -1, 4294967295, 0, 0, 0, '192.0.2.0/25', 'x')$$);
SELECT pg_relation_filenode('f') AS filenode \gset
CALL on_both('ALTER TABLE %s ALTER v TYPE text COLLATE "POSIX", ALTER ts TYPE timestamptz, ALTER i TYPE oid,
    ALTER o TYPE int, ALTER n TYPE numeric(30, 2), ALTER d TYPE int, ALTER b TYPE positive,
    ALTER c TYPE inet, ALTER x TYPE bpchar');
SELECT pg_relation_filenode('f') = :filenode AS not_rewritten;
CALL on_both($$INSERT INTO %s SELECT n, repeat('w', 20), '2030-01-01', n, n, 1e25, n, n, '192.0.2.9', 'y'
    FROM generate_series(4001, 4200) n$$);
SELECT * FROM agree('true', $$v < 'v2'$$, $$ts < '2024-01-02'$$, 'i > 4000000000', 'i < 5000', 'o < 0',
    'o = -2', 'n > 749.99', 'n = 0.25', 'd < 3', 'b < 3', $$c = '192.0.2.0/24'$$, $$x = 'x'$$);
CALL on_both('UPDATE %s SET id = -id');
SELECT * FROM agree('true');
DROP TABLE h, f;

-- No column at all, and the most that there can be.
CREATE TABLE h () USING heap;
CREATE TABLE f () USING fuse;
CALL on_both('INSERT INTO %s SELECT FROM generate_series(1, 3000)');
CALL on_both('ALTER TABLE %s ADD id int DEFAULT 2');
SELECT * FROM agree('id = 2');
DROP TABLE h, f;

SELECT string_agg(format('(nullif((n + %s) %% 11, 0))::%s AS c%1$s', c, (ARRAY['int2', 'text', 'int4'])[c % 3 + 1]), ', ') AS wide
FROM generate_series(2, 1600) c \gset
CREATE TABLE h USING heap AS SELECT n AS id, :wide FROM generate_series(1, 200) n;
CREATE TABLE f USING fuse AS TABLE h;
CALL on_both('UPDATE %s SET c1600 = NULL WHERE id <= 10');
SELECT * FROM agree('true', 'c1600 IS NULL', 'c1599 = 3');

SET client_min_messages = warning;
DROP SCHEMA columns CASCADE;
