-- INSERT ... SELECT, CREATE TABLE AS and materialized views of many rows, without workers and with them.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE source AS
SELECT n AS id, n % 7 AS kind, nullif(n % 1000, 0)::numeric(9, 2) AS price, n / 8.0 AS share,
       CASE WHEN n % 11 > 0 THEN 'note ' || n % 5000 END AS note, date '2020-01-01' + n % 900 AS day,
       n % 2 = 0 AS even, (n % 300)::int2 AS small, make_interval(secs => n) AS wait, ARRAY[n, 1] AS list
FROM generate_series(1, 40000) n;
CREATE FUNCTION checksum(t regclass, OUT rows bigint, OUT hash bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*), sum(hashtext((tableoid::regclass, t)::text)) FROM %s t', t) INTO rows, hash;
END $$;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;

CREATE TABLE plain (gone int, id positive PRIMARY KEY, kind int NOT NULL CHECK (kind < 7), note text,
                    price numeric(9, 2) DEFAULT 1.5, twice numeric GENERATED ALWAYS AS (price * 2) STORED);
ALTER TABLE plain DROP gone;
CREATE INDEX ON plain (lower(note)) WHERE kind = 3;
CREATE INDEX ON plain USING hash (price);
CREATE TABLE checked (LIKE source, CHECK (kind <> 9), CHECK (100 / (9 - kind) > 0), UNIQUE (id, day));
CREATE TABLE parted (LIKE source) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF parted FOR VALUES FROM (MINVALUE) TO ('2020-06-01') PARTITION BY LIST (note);
CREATE TABLE early_some PARTITION OF early FOR VALUES IN ('note 1', 'note 2', NULL);
CREATE TABLE early_rest PARTITION OF early DEFAULT;
CREATE TABLE late PARTITION OF parted FOR VALUES FROM ('2020-06-01') TO ('2023-01-01') PARTITION BY HASH ((id / 3));
CREATE TABLE late_0 PARTITION OF late FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE late_1 (list int[], wait interval, small int2, even bool, day date, note text, share numeric,
                     price numeric(9, 2), kind int, id int);
ALTER TABLE late ATTACH PARTITION late_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX ON parted (id);

SELECT format('SET max_parallel_workers_per_gather = %s', workers), 'BEGIN',
    'CREATE TABLE made AS SELECT *, price * 3 AS more, NULL::text AS nothing FROM source WHERE id > 5',
    'INSERT INTO made SELECT * FROM made',
    'CREATE MATERIALIZED VIEW totals AS SELECT id, sum(price) AS total, avg(share) FROM made GROUP BY id',
    'REFRESH MATERIALIZED VIEW totals',
    'INSERT INTO plain (id, kind, note, price) VALUES (50000, 1, ''first'', 2)',
    'INSERT INTO plain (id, kind, note, price) SELECT id, kind, note, price FROM source',
    'INSERT INTO plain (id, kind) SELECT id + 60000, kind FROM source WHERE id <= 3000',
    'INSERT INTO checked TABLE source', 'INSERT INTO parted TABLE source',
    'INSERT INTO late SELECT * FROM source WHERE day >= ''2020-06-01''',
    'SAVEPOINT undone', 'INSERT INTO parted TABLE source', 'ROLLBACK TO undone',
    'SELECT t, c.* FROM unnest(''{made,totals,plain,checked,parted}''::regclass[]) t, checksum(t) c',
    'SET LOCAL enable_seqscan = off',
    'SELECT * FROM plain WHERE id IN (1, 39999, 50000, 62999) ORDER BY id',
    'SELECT count(*) FROM plain WHERE lower(note) = ''note 10'' AND kind = 3',
    'SELECT count(*) FROM plain WHERE price = 17', 'SELECT count(*) FROM parted WHERE id BETWEEN 100 AND 900',
    'ROLLBACK',
    -- One bad row among many.
    'INSERT INTO plain (id, kind) SELECT id, nullif(id, 39000) % 7 FROM source',
    'INSERT INTO plain (id, kind) SELECT id, kind + (id = 39000)::int * 9 FROM source',
    'INSERT INTO plain (id, kind) SELECT least(id, 39999), kind FROM source',
    'INSERT INTO plain (id, kind) SELECT 40000 - id, kind FROM source',
    'INSERT INTO checked (id, kind) SELECT id, CASE id WHEN 39000 THEN 9 ELSE 1 END FROM source',
    'INSERT INTO checked (id, day) SELECT least(id, 39999), ''2020-01-01'' FROM source',
    'INSERT INTO parted (id, day) SELECT id, day + (id = 39000)::int * 9999 FROM source',
    'INSERT INTO early_rest (id, day, note) SELECT id, ''2020-01-01'', ''note '' || 40002 - id FROM source',
    'SELECT t, c.* FROM unnest(''{plain,checked,parted}''::regclass[]) t, checksum(t) c'
FROM unnest('{0, 2}'::int[]) workers
\gexec

-- A value that a block's fields can't hold comes after a whole row group.
CREATE TABLE odd AS
SELECT n, CASE n WHEN 100400 THEN 'NaN' WHEN 210000 THEN 1e30 ELSE n END::numeric AS amount,
       CASE n WHEN 220000 THEN 'infinity' ELSE date '2020-01-01' END AS day
FROM generate_series(1, 230000) n;
SELECT * FROM checksum('odd');

-- Rows keep their order, also among those of smaller statements, and each call of a volatile function counts.
CREATE TABLE ordered (n int, serial serial, a float8 DEFAULT random(), b float8 DEFAULT random());
BEGIN;
INSERT INTO ordered VALUES (0);
INSERT INTO ordered SELECT id FROM source ORDER BY id;
INSERT INTO ordered VALUES (40001);
COMMIT;
SELECT count(*), bool_and(n = place - 1 AND serial = place AND a <> b)
FROM (SELECT *, row_number() OVER () AS place FROM ordered) o;

-- A volatile function, and a partition's trigger, see the rows so far.
CREATE FUNCTION so_far() RETURNS bigint VOLATILE LANGUAGE sql AS 'SELECT count(*) FROM parted';
INSERT INTO parted (id, day) SELECT so_far(), '2020-01-01' FROM generate_series(1, 1000);
SELECT sum(id) FROM parted;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.kind := so_far(); RETURN NEW; END$$;
CREATE TRIGGER stamp BEFORE INSERT ON early_some FOR EACH ROW EXECUTE FUNCTION stamp();
INSERT INTO parted (id, day, note) SELECT id, '2020-01-01', nullif(id, 38000) FROM source;
SELECT count(*), max(kind) FROM parted;

-- A domain's constraint may be unsafe in parallel, or look at the table.
CREATE FUNCTION is_json(t text) RETURNS bool IMMUTABLE LANGUAGE plpgsql
    AS $$BEGIN PERFORM t::json; RETURN true; EXCEPTION WHEN others THEN RETURN false; END$$;
CREATE DOMAIN json_text AS text CHECK (is_json(VALUE));
CREATE TABLE documents (one json_text, many json_text[], n int);
INSERT INTO documents (one) SELECT kind::text FROM source WHERE id <= 3000;
INSERT INTO documents (many) SELECT list::text::json_text[] FROM source WHERE id <= 3000;
INSERT INTO documents SELECT (jsonb_populate_record(NULL::documents, jsonb_build_object('one', kind))).*
FROM source WHERE id <= 3000;
SELECT * FROM checksum('documents');
CREATE FUNCTION has_room() RETURNS bool VOLATILE LANGUAGE sql AS 'SELECT count(n) < 5 FROM documents';
CREATE DOMAIN rationed AS int CHECK (has_room());
INSERT INTO documents (n) SELECT id::rationed FROM source WHERE id <= 3000;
UPDATE documents SET n = length(one)::rationed;
SELECT count(n) FROM documents;
