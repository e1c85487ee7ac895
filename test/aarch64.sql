-- For scripts/test-aarch64: native syntax reaches our parser in a simple query, in a statement that
-- PL/pgSQL prepares and in one that it builds, and stock SQL still reaches PostgreSQL's.
SELECT version();
CREATE EXTENSION fuse_stream;
CREATE TABLE t (n int) ENGINE = FUSE;
CREATE STREAM simple ON TABLE t;

DO $$
BEGIN
    CREATE STREAM static ON TABLE t;
    EXECUTE 'CREATE STREAM dynamic ON TABLE t APPEND_ONLY = true';
END
$$;
INSERT INTO t VALUES (1), (2), (3);

DO $$
BEGIN
    ASSERT version() LIKE '% on aarch64-%';
    ASSERT (SELECT sum(n) FROM simple) = 6;
    ASSERT (SELECT sum(n) FROM static) = 6;
    ASSERT (SELECT sum(n) FROM dynamic) = 6;
    ASSERT (SELECT count(*) FROM t AT (STREAM => 'simple')) = 0;
END
$$;
