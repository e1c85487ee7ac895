"""Base backups, point-in-time recovery and standbys keep rows, history and offsets."""

import psycopg
import pytest

from harness import PrivateCluster, wait_until

SCHEMA = """
    CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse;
    CREATE TABLE sink (id int, v int, action text) USING fuse;
    CREATE STREAM consumed ON TABLE t;
    CREATE STREAM unread ON TABLE t;
"""
CONSUME = "INSERT INTO sink SELECT id, v, metadata$action FROM consumed"


def write(db, step):
    """Makes a few commits, and leaves the last two unconsumed."""
    first = step * 1000
    db.execute(f"INSERT INTO t SELECT n, 0 FROM generate_series({first}, {first + 999}) n")
    db.execute(CONSUME)
    db.execute(f"UPDATE t SET v = v + 1 WHERE id % 7 = {step}")
    db.execute(f"DELETE FROM t WHERE id % 11 = {step}")


def state(db):
    """All that a copy of the database has to keep."""
    snapshots = db.rows("SELECT snapshot_id, timestamp FROM fuse_snapshot('t') ORDER BY 2")
    assert snapshots
    db.execute("SET enable_seqscan = off")
    by_index = db.rows("SELECT * FROM t WHERE id IN (1, 7, 11, 1001, 1002, 2002) ORDER BY id")
    db.execute("RESET enable_seqscan")
    return {
        "by index": by_index,
        "snapshots": snapshots,
        "history": [
            db.rows(f"SELECT count(*), sum(id), sum(v) FROM t AT (SNAPSHOT => '{snapshot}')")
            for snapshot, _ in snapshots
        ],
        **{
            name: db.rows(f"SELECT * FROM {name} r ORDER BY r::text")
            for name in ("t", "sink", "consumed", "unread")
        },
    }


def check_goes_on(db, before):
    """The copy takes writes, adds to the history, and delivers each change once."""
    write(db, 5)
    db.execute(CONSUME)
    after = state(db)
    assert after["history"][: len(before["history"])] == before["history"]
    assert after["consumed"] == []
    table = db.rows("SELECT * FROM t ORDER BY id")
    assert db.rows("SELECT id, v FROM unread ORDER BY id") == table
    assert db.rows("""
        SELECT id, v, sum(CASE action WHEN 'INSERT' THEN 1 ELSE -1 END) AS n FROM sink GROUP BY 1, 2
        HAVING sum(CASE action WHEN 'INSERT' THEN 1 ELSE -1 END) <> 0 ORDER BY id
    """) == [(*row, 1) for row in table]


@pytest.fixture
def backup(sandbox):
    """A cluster with no data directory yet."""
    cluster = PrivateCluster()
    yield cluster
    cluster.remove()


@pytest.fixture
def primary(make_cluster):
    cluster = make_cluster({"fuse.worker": "off", "wal_keep_size": "256MB"})
    cluster.create_database().execute(SCHEMA)
    write(cluster.database("test"), 0)
    return cluster


def take_backup(primary, backup):
    backup.run("pg_basebackup", "-N", "-cfast", "-h", primary.directory, "-D", backup.data)


def test_base_backup(primary, backup):
    db = primary.database("test")
    expected = state(db)
    db.connect().execute(
        "BEGIN; INSERT INTO t SELECT -n, 0 FROM generate_series(1, 5000) n; ANALYZE t"
    )
    take_backup(primary, backup)
    backup.start()
    assert state(backup.database("test")) == expected
    check_goes_on(backup.database("test"), expected)


def test_point_in_time_recovery(primary, backup):
    db = primary.database("test")
    take_backup(primary, backup)
    write(db, 1)
    db.execute("OPTIMIZE TABLE t COMPACT")
    write(db, 2)
    expected = state(db)
    db.execute("SELECT pg_create_restore_point('wanted')")
    db.execute(CONSUME)
    db.execute("DROP TABLE t CASCADE")
    primary.stop()

    # The stopped primary's own WAL stands in for an archive.
    backup.configure(
        {
            "restore_command": f"cp '{primary.data}/pg_wal/%f' '%p'",
            "recovery_target_name": "wanted",
            "recovery_target_action": "promote",
        }
    )
    backup.run("touch", backup.data / "recovery.signal")
    backup.start()
    copy = backup.database("test")
    wait_until(lambda: not copy.value("SELECT pg_is_in_recovery()"), "recovery has ended")
    assert state(copy) == expected
    check_goes_on(copy, expected)


def test_hot_standby_and_promotion(primary, make_cluster):
    db = primary.database("test")
    standby = make_cluster(standby_of=primary)
    copy = standby.database("test")
    for step, maintenance in enumerate(["OPTIMIZE TABLE t COMPACT", "VACUUM t", "VACUUM FULL t"]):
        db.execute(maintenance)
        write(db, step + 1)
        standby.catch_up(primary)
        assert state(copy) == state(db)
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        copy.execute(CONSUME)

    expected = state(db)
    primary.stop("immediate")
    standby.promote()
    assert state(copy) == expected
    check_goes_on(copy, expected)
