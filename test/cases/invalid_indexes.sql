-- What a failed CREATE INDEX CONCURRENTLY leaves behind gets in the way of nothing.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE for_invalid_indexes LOCATION '';
CREATE TABLE t (i int, j int PRIMARY KEY);
INSERT INTO t VALUES (0, 1), (1, 2), (1, 3);
CREATE INDEX CONCURRENTLY divides ON t ((1 / i));
CREATE UNIQUE INDEX CONCURRENTLY repeats ON t (i);

ALTER TABLE t SET TABLESPACE for_invalid_indexes;
INSERT INTO t VALUES (0, 4);
SELECT indexrelid::regclass, indisvalid, indisready FROM pg_index WHERE indrelid = 't'::regclass ORDER BY 1;
SET enable_seqscan = off;
SELECT * FROM t WHERE j > 0 ORDER BY j;

DROP TABLE t;
DROP TABLESPACE for_invalid_indexes;
