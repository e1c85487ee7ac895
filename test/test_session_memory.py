"""fuse.block_cache_size bounds all that a session keeps for fetching rows."""

CACHED = """SELECT sum(total_bytes) FROM pg_backend_memory_contexts
            WHERE name IN ('fuse manifest cache', 'fuse cached part', 'fuse position filters')"""


def test_manifest_entries_of_old_writes_do_not_pile_up(db):
    db.execute("""
        SET fuse.block_cache_size = '256kB';
        SET synchronous_commit = off;
        SET enable_seqscan = off;
        CREATE TABLE t (id int PRIMARY KEY, body text) USING fuse WITH (autovacuum_enabled = off)""")
    db.execute("""
        DO $$ BEGIN FOR n IN 1..300 LOOP
            INSERT INTO t VALUES (n, repeat('x', 10000));
            COMMIT;
            ASSERT (SELECT length(body) FROM t WHERE id = n) = 10000;
        END LOOP; END $$""")
    assert 0 < db.value(CACHED) <= 2.5 * 256 * 1024
