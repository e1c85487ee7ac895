-- An event trigger writes to the table that its statement is about to alter or index.
CREATE TABLE log (i int, k text, m bigint) WITH (parallel_workers = 2);
CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO log SELECT g, 'kkkkkkkkk', -1 FROM generate_series(1, 300) g;
END $$;
CREATE EVENT TRIGGER note ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION note();

-- The rewrite overflows the write buffer, when the columns have already changed.
SET fuse.write_buffer_size = 64;
ALTER TABLE log ALTER i TYPE text USING repeat(i::text, 100);
SELECT count(*), sum(length(i)), min(k), sum(m) FROM log;
RESET fuse.write_buffer_size;

-- The leader dawdles over the stored row, so that a worker comes to those of the trigger.
CREATE TABLE keys (i int) WITH (parallel_workers = 2);
INSERT INTO keys VALUES (0), (9);
CREATE FUNCTION slow(i int) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.pg_sleep(0.3) WHERE i = 0;
    RETURN i;
END $$;
CREATE FUNCTION replace_key() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    WITH gone AS (DELETE FROM keys WHERE i = 9) INSERT INTO keys VALUES (1), (9);
END $$;
CREATE EVENT TRIGGER replace_key ON ddl_command_start WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION replace_key();
CREATE UNIQUE INDEX ON keys (slow(i));
SET enable_seqscan = off;
SELECT i FROM keys WHERE slow(i) > 0 ORDER BY i;
