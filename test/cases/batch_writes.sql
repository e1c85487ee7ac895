-- UPDATE, DELETE and MERGE on batches.  test_batch_writes.py checks that such statements take that path.
SET fuse.min_batch_modify_rows = 0;
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE source AS
SELECT n AS id, n % 7 AS kind, nullif(n % 1000, 0)::numeric(9, 2) AS price, n / 8.0 AS share,
       CASE WHEN n % 11 > 0 THEN 'note ' || n % 500 END AS note, ARRAY[n, 1] AS list
FROM generate_series(1, 6000) n;
CREATE FUNCTION checksum(t regclass, OUT rows bigint, OUT hash bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*), sum(hashtext((tableoid::regclass, t)::text)) FROM %s t', t) INTO rows, hash;
END $$;

CREATE TABLE plain (gone int, id positive PRIMARY KEY, kind int NOT NULL CHECK (kind < 100), price numeric(9, 2),
                    share numeric, note text, list int[], twice numeric GENERATED ALWAYS AS (price * 2) STORED);
CREATE INDEX ON plain (lower(note)) WHERE kind = 3;
CREATE TABLE parted (LIKE source) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (2500);
CREATE TABLE high (list int[], note text, share numeric, price numeric(9, 2), kind int, id int);
ALTER TABLE parted ATTACH PARTITION high FOR VALUES FROM (2500) TO (100000);
CREATE TABLE parent (LIKE source);
CREATE TABLE child (extra text DEFAULT 'x') INHERITS (parent);
ALTER TABLE plain DROP gone;
DO $$ BEGIN
    IF current_setting('default_table_access_method') = 'fuse' THEN
        ALTER TABLE plain SET (row_per_block = 900);
        ALTER TABLE high SET (row_per_block = 2100);
    END IF;
END $$;
INSERT INTO plain TABLE source;
INSERT INTO parted TABLE source;
INSERT INTO parent SELECT * FROM source WHERE id % 2 = 0;
INSERT INTO child SELECT * FROM source WHERE id % 2 = 1;
ALTER TABLE plain ADD late text DEFAULT 'late';
ANALYZE;

-- Each statement also meets the blocks, buffered rows and claims that those before it have left.
BEGIN;
SELECT format(statement, t), format('SELECT * FROM checksum(%L)', t)
FROM unnest('{plain,parted,parent}'::text[]) WITH ORDINALITY AS tables(t, i), unnest(ARRAY[
    'UPDATE %s SET price = price + 0.01, note = upper(note) WHERE id %% 3 = 0',
    'UPDATE %s SET share = CASE WHEN id = 5000 THEN ''NaN'' ELSE kind END, list = NULL WHERE id > 1000',
    'DELETE FROM %s WHERE id BETWEEN 800 AND 2000 OR id %% 17 = 0',
    'SAVEPOINT undone; UPDATE %1$s SET kind = 9; DELETE FROM %1$s; ROLLBACK TO undone',
    'SAVEPOINT kept; UPDATE %s SET kind = kind + 1 WHERE id %% 5 = 0; RELEASE kept',
    -- Rows that a join gives twice, and in another order.
    'UPDATE %s t SET kind = t.kind + 1 FROM source s WHERE t.id = s.id / 3',
    'DELETE FROM %s t USING (SELECT id / 2 * 13 AS id FROM source ORDER BY md5(id::text)) s WHERE t.id = s.id',
    'UPDATE %s t SET note = s.note FROM (SELECT id, max(note) AS note FROM source, generate_series(1, 3) GROUP BY id) s
     WHERE t.id = s.id + 1',
    'UPDATE %s SET (kind, note) = (SELECT kind + 1, note || ''!'') WHERE id < 300',
    'UPDATE %s SET share = (SELECT max(share) FROM source), note = tableoid::regclass WHERE id < 3000',
    'MERGE INTO %s t USING (SELECT id + 500 AS id, kind, price, note FROM source) s ON t.id = s.id
     WHEN MATCHED AND t.kind = 1 THEN DELETE
     WHEN MATCHED AND s.price > 900 THEN DO NOTHING
     WHEN MATCHED AND t.note < s.note THEN UPDATE SET id = s.id, price = t.price + s.price
     WHEN MATCHED AND s.kind < 6 THEN UPDATE SET note = s.note, list = DEFAULT
     WHEN NOT MATCHED AND s.kind = 2 THEN DO NOTHING
     WHEN NOT MATCHED AND s.kind = 3 THEN INSERT (id, kind) VALUES (s.id, 50)
     WHEN NOT MATCHED AND s.kind > 0 THEN INSERT (id, kind, price, note) VALUES (s.id, s.kind, s.price, s.note)',
    -- Some keys change, and some of their rows move.
    'MERGE INTO %s t USING source s ON t.id = s.id
     WHEN MATCHED THEN UPDATE SET id = s.id + CASE WHEN s.id %% 1500 = 7 THEN 50000 ELSE 0 END, share = s.share',
    'MERGE INTO %s t USING source s ON t.id = s.id WHEN MATCHED AND s.kind = 4 THEN UPDATE SET (kind, note) = (SELECT 1, s.note)',
    -- A row may match twice if it changes only once.
    'MERGE INTO %s t USING source s ON t.id = s.id / 2 WHEN MATCHED AND s.id %% 2 = 0 THEN UPDATE SET kind = s.kind',
    'UPDATE %s SET id = id + 10000 WHERE id BETWEEN 2400 AND 2600',
    'COMMIT; BEGIN; DELETE FROM %s WHERE id > 4000']) WITH ORDINALITY AS statements(statement, j)
ORDER BY i, j \gexec
COMMIT;

SET enable_seqscan = off;
SELECT * FROM plain WHERE id IN (1, 3, 299, 2001, 3999) ORDER BY id;
SELECT count(*), sum(price) FROM plain WHERE id > 0;
SELECT count(*) FROM plain WHERE lower(note) > 'note 2' AND kind = 3;
UPDATE plain SET note = 'by index' WHERE id BETWEEN 100 AND 3000;
RESET enable_seqscan;
SELECT * FROM checksum('plain');

-- One bad row among many.
UPDATE plain SET kind = nullif(id, (SELECT max(id) FROM plain)) % 7;
UPDATE plain SET kind = CASE WHEN id = (SELECT min(id) FROM plain) THEN 100 ELSE 1 END;
UPDATE plain SET price = 1 / (id - (SELECT max(id) FROM plain));
UPDATE low SET id = id + 1 + id / 2390 * 200;
MERGE INTO plain t USING (SELECT id FROM source UNION ALL SELECT max(id) FROM plain) s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET kind = 1;
MERGE INTO plain t USING (SELECT id, 1 AS n FROM source UNION ALL SELECT min(id), 2 FROM plain) s ON t.id = s.id
WHEN MATCHED AND n = 1 THEN UPDATE SET kind = 1 WHEN MATCHED THEN DELETE;
MERGE INTO plain t USING (SELECT id FROM source UNION ALL SELECT 5555) s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET kind = 1 WHEN NOT MATCHED THEN INSERT (id, kind) VALUES (s.id, 1);
MERGE INTO plain t USING source s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET kind = 1 WHEN NOT MATCHED THEN INSERT (id, kind) VALUES (s.id, nullif(s.id, 5555) % 7);
MERGE INTO parted t USING (SELECT id FROM source UNION ALL SELECT 200000) s ON t.id = s.id
WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id);
SELECT t, c.* FROM unnest('{plain,parted}'::regclass[]) t, checksum(t) c;

-- Triggers fire, and foreign keys act.
CREATE TABLE detail (id int REFERENCES plain ON DELETE CASCADE, copy int);
INSERT INTO detail SELECT id, n FROM plain, generate_series(1, 2) n WHERE id < 400;
UPDATE plain SET kind = 2;
DELETE FROM plain WHERE id < 200;
UPDATE detail SET id = 5555 WHERE copy = 2 AND id = (SELECT max(id) FROM detail);
CREATE FUNCTION count_changes() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% rows', (SELECT count(*) FROM changed);
    RETURN NULL;
END $$;
CREATE TRIGGER counted AFTER UPDATE ON parted REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_changes();
UPDATE parted SET kind = 0;
SELECT t, c.* FROM unnest('{plain,parted,detail}'::regclass[]) t, checksum(t) c;

BEGIN;
SELECT n_tup_ins AS ins, n_tup_upd AS upd, n_tup_del AS del FROM pg_stat_xact_user_tables WHERE relname = 'source' \gset
MERGE INTO source t USING generate_series(1, 7000) n ON id = n
WHEN MATCHED AND kind = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET kind = 0 WHEN NOT MATCHED THEN INSERT VALUES (n);
SELECT n_tup_ins - :ins, n_tup_upd - :upd, n_tup_del - :del FROM pg_stat_xact_user_tables WHERE relname = 'source';
COMMIT;

-- Scans give ctid and tableoid to the nodes above them.
SELECT count(DISTINCT ctid), count(DISTINCT tableoid) FROM source;
SELECT tableoid::regclass::text, count(*) FROM parted GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM source a JOIN source b ON a.ctid = b.ctid AND a.id = b.id;
DELETE FROM source WHERE ctid IN (SELECT max(ctid) FROM source GROUP BY id / 2 HAVING count(*) = 1);
