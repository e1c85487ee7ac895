-- A stream stays consumed after the cursor that read it has failed, so its lock must stay too.
CREATE TABLE lock_source (id int) USING fuse;
CREATE TABLE lock_target (id int);
CREATE STREAM lock_stream ON TABLE lock_source;
INSERT INTO lock_source VALUES (1), (2);
CREATE FUNCTION first_then_fail() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    changes CURSOR FOR SELECT 1 / (2 - id) FROM lock_stream;
    value int;
BEGIN
    OPEN changes;
    FETCH changes INTO value;
    BEGIN
        FETCH changes INTO value;
    EXCEPTION WHEN division_by_zero THEN
        RAISE NOTICE 'caught';
    END;
    RETURN value;
END $$;
CREATE VIEW consumer_locks AS
    SELECT count(*) FROM pg_locks
    WHERE relation = 'lock_stream'::regclass AND mode = 'ShareUpdateExclusiveLock'
      AND pid = pg_backend_pid();

BEGIN;
SAVEPOINT before;
INSERT INTO lock_target SELECT first_then_fail();
TABLE consumer_locks;

-- Undoing the consuming releases it.
ROLLBACK TO before;
TABLE consumer_locks;

-- The commit fails, since the function never got the second row.
INSERT INTO lock_target SELECT first_then_fail();
COMMIT;
SELECT count(*) FROM lock_stream;

DROP VIEW consumer_locks;
DROP FUNCTION first_then_fail;
DROP STREAM lock_stream;
DROP TABLE lock_source, lock_target;
