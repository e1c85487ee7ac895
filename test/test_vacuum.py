"""Vacuum frees and reuses pages. Each test has its own cluster, where it holds every snapshot."""

import psycopg
import pytest

LOAD = "INSERT INTO t SELECT g, md5(g::text) FROM generate_series(1, 20000) g"
TOTAL = "SELECT count(*), sum(id) FROM t"


@pytest.fixture
def cluster(make_cluster):
    return make_cluster({"autovacuum": "off", "max_prepared_transactions": 2})


def create(cluster, options):
    db = cluster.create_database()
    db.execute(
        f"CREATE TABLE t (id int, v text) USING fuse WITH (autovacuum_enabled = off, {options})"
    )
    return db


def size(db):
    return db.value("SELECT pg_relation_size('t')")


@pytest.mark.parametrize("auto", [0, 1])
def test_rewrites_reuse_pages(cluster, auto):
    db = create(cluster, f"data_retention_num_snapshots_to_keep = 1, enable_auto_vacuum = {auto}")
    db.execute(LOAD)
    for _ in range(15):
        db.execute("UPDATE t SET v = md5(v)")
        if not auto:
            db.execute("VACUUM t")
    live = db.value("SELECT max(file_size) FROM fuse_block('t')")
    assert size(db) < 4 * live
    db.execute("VACUUM FULL t")
    assert size(db) < 1.1 * live
    assert db.rows(TOTAL) == [(20000, 200010000)]


def test_aborted_and_crashed_writes_are_reclaimed(cluster):
    db = create(cluster, "row_per_block = 5000")
    with db.connect() as aborted:
        aborted.execute("BEGIN")
        aborted.execute(LOAD)
        aborted.execute("ROLLBACK")
    crashed = db.connect()
    crashed.execute("BEGIN")
    crashed.execute(LOAD)
    assert db.rows("CALL fuse.vacuum('t', dry_run => true)")[0][2] == 4
    db.execute("CHECKPOINT")
    cluster.restart("immediate")
    crashed.close()

    before = size(db)
    assert db.rows("CALL fuse.vacuum('t')")[0][2] == 8
    assert db.rows("CALL fuse.vacuum('t')") == [(0, 0, 0, 0)]
    db.execute(LOAD)
    assert size(db) == before
    assert db.rows(TOTAL) == [(20000, 200010000)]


def test_an_old_snapshot_keeps_its_blocks(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 1")
    db.execute(LOAD)
    with db.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT 1")
        for _ in range(3):
            db.execute("UPDATE t SET id = id + 1")
            db.execute("SELECT fuse.optimize('t', 'all')")
            db.execute("VACUUM t")
        assert reader.execute(TOTAL).fetchall() == [(20000, 200010000)]


def test_retention_by_time(cluster):
    db = create(cluster, "data_retention_period_in_hours = 2")
    db.write_rows()
    for n in range(4):
        db.execute(f"INSERT INTO t VALUES ({n}, 'x')")
    # Make the commits 4, 3, 1 and 0 hours old.
    db.execute("UPDATE fuse.storage SET created_at = created_at - interval '5 hours'")
    for (time,), hours in zip(
        db.rows("SELECT committed_at FROM fuse.snapshot ORDER BY 1"), [4, 3, 1, 0], strict=True
    ):
        db.execute(
            f"UPDATE fuse.snapshot SET committed_at = committed_at - interval '{hours} hours' "
            f"WHERE committed_at = '{time}'"
        )
    assert db.value("SELECT count(*) FROM t AT (OFFSET => -3.5 * 3600)") == 1

    db.execute("VACUUM t")
    assert db.rows("SELECT row_count FROM fuse_snapshot('t')") == [(4,), (3,), (2,)]
    assert db.value("SELECT count(*) FROM t AT (OFFSET => -2 * 3600)") == 2
    with pytest.raises(psycopg.Error, match="does not reach back"):
        db.value("SELECT count(*) FROM t AT (OFFSET => -3.5 * 3600)")


def test_auto_vacuum_trims_without_the_lock(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 2, enable_auto_vacuum = 1")
    with db.connect() as holder:
        holder.execute("BEGIN")
        holder.execute("LOCK t IN SHARE UPDATE EXCLUSIVE MODE")
        for _ in range(4):
            db.execute(LOAD)
        assert db.rows("SELECT row_count FROM fuse_snapshot('t')") == [(80000,), (60000,)]


def test_trimmed_snapshots_do_not_come_back(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 1")
    listed = "SELECT row_count FROM fuse_snapshot('t')"
    db.execute("INSERT INTO t VALUES (1, 'a')")
    first = db.value("SELECT snapshot_id FROM fuse_snapshot('t')")
    db.execute("BEGIN; SET LOCAL enable_auto_vacuum = 1; INSERT INTO t VALUES (2, 'b'); COMMIT")
    db.execute("INSERT INTO t VALUES (3, 'c')")
    assert db.rows(listed) == [(3,), (2,)]
    with pytest.raises(psycopg.Error, match="does not reach back"):
        db.rows("SELECT * FROM t AT (SNAPSHOT => %s)", [first])

    for ending, kept in [("ROLLBACK", [(4,), (3,)]), ("COMMIT", [(5,), (4,)])]:
        db.execute("VACUUM t")
        db.execute("BEGIN; OPTIMIZE TABLE t ALL; PREPARE TRANSACTION 'p'")
        db.execute(f"{ending} PREPARED 'p'")
        db.execute("INSERT INTO t VALUES (4, 'd')")
        assert db.rows(listed) == kept, ending

    db.execute("VACUUM t")
    assert db.value("SELECT count(*) FROM fuse.cutoff") == 0


def test_failed_auto_vacuum_lets_the_commit_go_on(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 1, enable_auto_vacuum = 1")
    db.execute(LOAD)
    warnings = []
    with db.connect() as holder, db.connect(options="-c lock_timeout=50ms") as writer:
        writer.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        writer.execute("BEGIN")
        writer.execute("LOCK t IN SHARE UPDATE EXCLUSIVE MODE")
        writer.execute(LOAD)
        holder.execute("BEGIN")
        holder.execute("LOCK fuse.storage IN EXCLUSIVE MODE")
        writer.execute("COMMIT")
    assert warnings == ['could not vacuum table "t": canceling statement due to lock timeout']
    assert db.rows(TOTAL) == [(40000, 400020000)]


def test_retention_in_days_and_its_maximum(cluster):
    db = create(cluster, "enable_auto_vacuum = 0")
    db.write_rows()
    for n in range(5):
        db.execute(f"INSERT INTO t VALUES ({n}, 'x')")
    # Make the commits 4.5, 3.5, 2.5, 1.5 and 0.5 days old.
    with db.connect() as connection:
        connection.execute("UPDATE fuse.storage SET created_at = created_at - interval '5 days'")
        connection.execute(
            "UPDATE fuse.snapshot s SET committed_at = committed_at - interval '24 hours' * "
            "(SELECT count(*) + 0.5 FROM fuse.snapshot l WHERE l.committed_at > s.committed_at)"
        )
        for change, kept in [
            ("SET data_retention_time_in_days = 4", 5),
            ("SET data_retention_time_in_days = 3", 4),
            ("ALTER TABLE t SET (data_retention_period_in_hours = 48)", 3),
            ("SET data_retention_time_in_days_max = 1", 2),
        ]:
            connection.execute(change)
            connection.execute("VACUUM t")
            assert db.value("SELECT count(*) FROM fuse_snapshot('t')") == kept, change


def test_auto_vacuum_at_repeatable_read_after_another(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 1, enable_auto_vacuum = 1")
    db.execute(LOAD)
    db.execute("DELETE FROM t")
    warnings = []
    with db.connect() as writer:
        writer.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        writer.execute(LOAD)
        db.execute(LOAD)  # Drops the dead block, which the writer still sees.
        writer.execute("COMMIT")
    assert warnings == []
    assert db.rows(TOTAL) == [(40000, 400020000)]


def test_an_open_purge_does_not_hold_up_a_consumer(cluster):
    db = create(cluster, "data_retention_num_snapshots_to_keep = 1")
    db.execute("INSERT INTO t VALUES (1, 'a')")
    db.execute("INSERT INTO t VALUES (2, 'b')")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("OPTIMIZE TABLE t COMPACT")
    db.execute("SET lock_timeout = '10s'")
    with db.connect() as purger:
        purger.execute("BEGIN")
        purger.execute("OPTIMIZE TABLE t PURGE")
        assert db.rows("SELECT id FROM s WITH CONSUME") == []


@pytest.mark.parametrize("action", ["DROP", "DELETE ROWS"])
def test_on_commit_actions_leave_the_next_transaction_whole(db, action):
    """A subtransaction in such an action leaves core's stack of trigger states dangling."""
    db.execute("CREATE TABLE kept (n int PRIMARY KEY DEFERRABLE) USING fuse")
    for n in range(3):
        db.execute(f"""
            CREATE TEMP TABLE IF NOT EXISTS brief (n int) USING fuse
                WITH (change_tracking = true, enable_auto_vacuum = 1) ON COMMIT {action};
            INSERT INTO brief SELECT generate_series(1, 200)""")
        db.execute(f"""BEGIN; SAVEPOINT a; INSERT INTO kept VALUES (-1); ROLLBACK TO a;
                       INSERT INTO kept VALUES ({n}); COMMIT""")
    assert db.rows("SELECT n FROM kept ORDER BY n") == [(0,), (1,), (2,)]
    if action == "DROP":
        assert db.rows("SELECT relid::regclass::text FROM fuse.storage") == [("kept",)]
    else:
        assert db.rows("TABLE brief") == db.rows("SELECT * FROM fuse.check('brief')") == []
