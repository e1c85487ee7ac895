-- Functions of strings whose characters have one to four bytes, and of regular expressions made at random.
CREATE FUNCTION draw(n int, salt int, count int, parts text[]) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(parts[1 + abs(hashint8extended(n * 100 + i, salt) % cardinality(parts))], ''), '')
    FROM generate_series(1, count) i
$$;

CREATE TABLE t (id int, s text, piece text, k int);
INSERT INTO t
SELECT n, nullif(draw(n, 1, n % 47, CASE WHEN n % 2 = 0 THEN '{a,a,b,A,I,i,Z,@," ",%,.}'::text[]
                                         ELSE '{a,a,b,B," ",é,É,語,𝄞}' END), 'a'),
       draw(n, 2, n % 5, '{a,a,a,b," ",é}'), nullif(n % 31 - 9, 0)
FROM generate_series(1, 800) n;

-- A CASE has no dictionary, with which PostgreSQL's own function would be called.
CREATE VIEW plain AS SELECT id, CASE WHEN id % 2 = 0 THEN s ELSE s END AS s, piece, k FROM t;

CREATE FUNCTION digests(exprs text[]) RETURNS TABLE (expr text, digest text) LANGUAGE plpgsql AS $$
BEGIN
    FOREACH expr IN ARRAY exprs LOOP
        BEGIN
            EXECUTE format('SELECT sum(hashtext(concat_ws('' '', id, %s))) FROM plain', expr) INTO digest;
        EXCEPTION WHEN data_exception THEN
            digest := SQLERRM;
        END;
        RETURN NEXT;
    END LOOP;
END $$;

SELECT * FROM digests(ARRAY['length(s)', 'substr(s, k)', 'substr(s, k, id % 20)', 'substr(s, 1, k)', 'left(s, k)',
    'right(s, k)', 'lower(s)', 'upper(s)', 'upper(s COLLATE "C")', 'btrim(s)', $$ltrim(s, 'ab')$$, $$rtrim(s, 'aé')$$,
    'strpos(s, piece)', 'starts_with(s, piece)', 'split_part(s, piece, k / 4)', 'split_part(s, piece, k % 3 * 2 + 1)',
    'replace(s, piece, left(s, k))', 's || piece || k', $$concat(s::char(9), '/', k, piece)$$, 's::varchar(11)',
    's < piece', 's >= reverse(s)', 's::char(2) = piece::char(4)', 's::char(2) > piece::char(4)',
    $$s::char(3) IN ('a', 'ab', 'aab ')$$, $$s::char(30) LIKE '%a %'$$, $$s LIKE '%a%aaba%b'$$,
    $$s ILIKE '%Ab%iz%'$$, $$s NOT ILIKE 'B%'$$, $$s ILIKE '%é%'$$]);

-- In Turkish, ASCII letters don't keep to ASCII.
SELECT * FROM digests(ARRAY(
    SELECT format(call, collname)
    FROM pg_collation, unnest(ARRAY['lower(s COLLATE %I)', 'upper(s COLLATE %I)', $$s COLLATE %I ILIKE '%%i%%'$$]) call
    WHERE collname IN ('tr-x-icu', 'lt-x-icu') ORDER BY 1));

SELECT * FROM digests(ARRAY(
    SELECT format((ARRAY['s ~ %L', 's !~ %L', 'substring(s FROM %L)', $$regexp_replace(s, %L, '<\&>')$$])[1 + n % 4],
                  draw(n, 3, 1 + n % 7, ARRAY['a', 'a', 'a', 'b', 'b', 'é', ' ', '%', '\.', '.', '.*', '*', '+', '?', '|',
                                              '^', '$', '{0,1}', '{2}', '[ab]', '[^]a]', '(a|b)', '(?=b)', '\w', '\y']))
    FROM generate_series(1, 250) n));

SELECT * FROM digests(ARRAY(
    SELECT format($$regexp_replace(s, %L, %L, 'g')$$, class || repeat, replacement)
    FROM unnest(ARRAY['[^a-z]', '[[:upper:]]', '\s', '\W', '\.', '.', 'a', 'é', '[b-a]', '\y', '[[:<:]]', '^', '']) class,
         unnest(ARRAY['', '+', '*']) repeat, unnest(ARRAY['', '<>']) replacement));

-- What a merged subquery repeats is computed once, but not for rows that a CASE keeps from it.
SELECT CASE WHEN tidy LIKE 'a%' THEN 1 WHEN tidy LIKE '%b' THEN 2 END AS kind, count(DISTINCT tidy),
       sum(length(tidy) - length(replace(tidy, 'a', ''))), max(CASE WHEN k >= 0 THEN part || part END)
FROM (SELECT lower(btrim(s)) AS tidy, substr(s, 1, k) AS part, k FROM t) q GROUP BY 1 ORDER BY 1;
SELECT tidy, upper(tidy) || tidy, upper(tidy) FROM (SELECT id, reverse(s) AS tidy FROM t) q ORDER BY 2, 1 OFFSET 795;
