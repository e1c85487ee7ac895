"""fuse.block_cache_size bounds a session's caches, and fuse.server_cache_size those of all sessions."""

import re

import pytest

from harness import wait_until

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


def used_by(db, context):
    query = "SELECT sum(used_bytes) FROM pg_backend_memory_contexts WHERE name = %s"
    return db.value(query, [context])


def test_fates_of_deleted_rows_do_not_pile_up(db):
    db.execute("""
        SET fuse.block_cache_size = '64kB';
        SET enable_seqscan = off;
        CREATE TABLE t (part int, id int, PRIMARY KEY (part, id)) PARTITION BY LIST (part)""")
    for part in range(30):
        db.execute(f"CREATE TABLE t{part} PARTITION OF t FOR VALUES IN ({part}) USING fuse")
    db.execute(
        "INSERT INTO t SELECT * FROM generate_series(0, 29) part, generate_series(1, 200) id"
    )
    db.execute("DELETE FROM t WHERE id % 30 = part")
    found = db.rows("SELECT * FROM t ORDER BY part, id")
    assert found == [(p, n) for p in range(30) for n in range(1, 201) if n % 30 != p]
    db.execute("DELETE FROM t WHERE id > 100")
    assert len(db.rows("SELECT * FROM t ORDER BY part, id")) == sum(n <= 100 for _, n in found)
    assert 0 < used_by(db, "fuse fates") <= 64 * 1024 / 4 + 2048


def test_position_filters_stop_growing_when_full(db):
    db.execute("""
        SET fuse.block_cache_size = '64kB';
        SET enable_seqscan = off;
        CREATE TABLE t (id int PRIMARY KEY, k text) USING fuse
            WITH (row_per_block = 100, autovacuum_enabled = off);
        INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 150000) n;
        ALTER TABLE t CLUSTER BY (k)""")
    db.execute("ALTER TABLE t RECLUSTER FINAL")
    for n in range(75000, 75020):
        assert db.value("SELECT k = md5(id::text) FROM t WHERE id = %s", [n])
    assert 0 < used_by(db, "fuse position filters") <= 1.5 * 64 * 1024


def test_idle_sessions_share_the_servers_cache_size(make_cluster):
    limit = 4 * 1024 * 1024
    db = make_cluster({"fuse.server_cache_size": "4MB", "fuse.worker": "off"}).create_database()
    db.execute("""
        CREATE TABLE t USING fuse AS SELECT id, md5(id::text) FROM generate_series(1, 60000) id;
        ALTER TABLE t ADD PRIMARY KEY (id)""")
    db.close()
    lookups = """SELECT count(*) FROM generate_series(1, 60000, 500) n
                 WHERE (SELECT md5 FROM t WHERE id = n) = md5(n::text)"""

    def cached(session):
        return session.execute(CACHED).fetchone()[0]

    def log_cached_parts(session):
        """Count without a transaction in that session, at whose end it would cut back anyway."""
        start = len(db.cluster.log.read_text())
        db.execute("SELECT pg_log_backend_memory_contexts(%s)", [session.info.backend_pid])
        wait_until(lambda: "Grand total" in db.cluster.log.read_text()[start:], "it has logged")
        return db.cluster.log.read_text()[start:].count("fuse cached part")

    sessions = [db.connect() for _ in range(6)]
    first, *others = sessions
    assert first.execute(lookups).fetchone() == (120,)
    assert cached(first) > limit / 2
    alone = log_cached_parts(first)

    for session in others:
        assert session.execute(lookups).fetchone() == (120,)
    wait_until(lambda: log_cached_parts(first) < alone / 2, "the idle session has cut back")
    wait_until(lambda: sum(map(cached, sessions)) <= limit, "all have cut back")
    assert cached(others[-1]) > limit / 12

    for session in others:
        session.close()
    wait_until(
        lambda: first.execute(lookups) and cached(first) > limit / 2, "it has the room again"
    )


@pytest.mark.parametrize(
    ("statement", "parameters"),
    [
        ("SELECT {}", None),
        ("SELECT {} WHERE %s", [True]),
        ("UPDATE t SET md5 = md5 WHERE id = 1 AND {} = 0", None),
        ("DO $$ BEGIN PERFORM {}; END $$", None),
    ],
    ids=["simple", "extended", "update", "utility"],
)
def test_sessions_that_are_idle_in_transactions(make_cluster, statement, parameters):
    """Each would keep 3 MB. The log shows a session's memory without a statement of its own."""
    db = make_cluster({"fuse.server_cache_size": "4MB", "fuse.worker": "off"}).create_database()
    db.execute("""
        CREATE TABLE t USING fuse AS SELECT id, md5(id::text) FROM generate_series(1, 60000) id;
        ALTER TABLE t ADD PRIMARY KEY (id)""")
    db.close()
    lookups = """(SELECT count(*) FROM generate_series(1, 60000, 500) n
                  WHERE (SELECT md5 FROM t WHERE id = n) = md5(n::text))"""
    sessions = [db.connect() for _ in range(10)]
    for session in sessions:
        session.execute("BEGIN")
        session.execute(statement.format(lookups), parameters)
        db.execute("SELECT pg_log_backend_memory_contexts(%s)", [session.info.backend_pid])

    log = db.cluster.log.read_text
    wait_until(lambda: log().count("Grand total") == len(sessions), "all have logged")
    kept = sum(map(int, re.findall(r"fuse cached part: (\d+) total", log())))
    assert 2 * 1024 * 1024 < kept < 5 * 1024 * 1024
    for session in sessions:
        assert session.execute(f"SELECT {lookups}").fetchone() == (120,)
