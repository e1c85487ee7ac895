-- UPDATE, DELETE, MERGE and row locks find their rows through joins, also in partitions and children.
CREATE TABLE plain (id int, k int, note text);
CREATE TABLE parted (LIKE plain) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (2000);
CREATE TABLE high PARTITION OF parted DEFAULT;
CREATE TABLE parent (LIKE plain);
CREATE TABLE child (extra int) INHERITS (parent);
CREATE TABLE source AS SELECT n * 7 AS id, n % 5 AS k FROM generate_series(1, 900) n;
INSERT INTO plain SELECT n, n % 50, 'row ' || n FROM generate_series(1, 5000) n;
INSERT INTO parted TABLE plain;
INSERT INTO parent SELECT * FROM plain WHERE id % 2 = 0;
INSERT INTO child SELECT * FROM plain WHERE id % 2 = 1;
ANALYZE plain, parted, parent, source;

SELECT format(statement, target)
FROM unnest(ARRAY['plain', 'parted', 'parent']) target, unnest(ARRAY[
    'UPDATE %s t SET k = s.k, id = t.id + 7 * s.k FROM source s WHERE s.id = t.id AND t.tableoid > 0',
    'WITH r AS (SELECT sum(k) AS total FROM %s) UPDATE %1$s SET k = k + total FROM r WHERE id < 40',
    'DELETE FROM %s t WHERE NOT EXISTS (SELECT FROM source s WHERE s.id = t.id) AND id %% 3 = 0',
    'MERGE INTO %s t USING source s ON t.id = s.id WHEN MATCHED AND s.k = 0 THEN DELETE
     WHEN MATCHED THEN UPDATE SET note = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.k)',
    'SELECT count(*) FROM (SELECT FROM %s t JOIN source s USING (id) FOR UPDATE) q',
    'SELECT count(*), sum(hashtext(t::text)) FROM %s t']) statement
\gexec
