"""The background worker, and the view fuse.tables."""

from collections.abc import Callable

from harness import Database, PrivateCluster, wait_until

MakeCluster = Callable[..., PrivateCluster]
EAGER = {"fuse.worker_naptime": "50ms", "autovacuum": "off"}


def trickle(db: Database, table: str, options: str = "") -> None:
    db.execute(f"CREATE TABLE {table} (id int) USING fuse {options}")
    db.execute(
        f"DO $$ BEGIN FOR i IN 1..1200 LOOP INSERT INTO {table} VALUES (i); COMMIT; END LOOP; END $$"
    )


def blocks(db: Database, table: str) -> int:
    return int(db.value("SELECT block_count FROM fuse.tables WHERE name = %s", [table]))


def test_compacts_unless_told_not_to(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(EAGER)
    db = cluster.create_database()
    trickle(db, "manual", "WITH (autovacuum_enabled = off)")
    trickle(db, "tended")
    wait_until(lambda: blocks(db, "tended") < 600, "the table is compacted")
    assert db.rows("SELECT count(*), sum(id) FROM tended") == [(1200, 720600)]
    assert blocks(db, "manual") == 1200

    db.execute("CREATE ROLE reader; GRANT SELECT ON manual TO reader; SET ROLE reader")
    assert db.rows("SELECT name, row_count FROM fuse.tables") == [("manual", 1200)]
    db.close()
    cluster.database().execute("CREATE DATABASE copied TEMPLATE test")
    cluster.database().execute("DROP DATABASE test")


def test_one_long_visit_does_not_hold_up_other_tables(make_cluster: MakeCluster) -> None:
    cluster = make_cluster({**EAGER, "fuse.worker": "off"})
    db = cluster.create_database()
    db.write_rows()
    trickle(db, "slow")
    holder = Database(cluster, "test")
    holder.execute("BEGIN; SELECT FROM fuse.segment FOR SHARE")
    cluster.configure({"fuse.worker": "on"})
    db.execute("SELECT pg_reload_conf()")
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted"
    wait_until(lambda: db.value(waiting) == 1, "the worker is stuck in its compaction")

    trickle(db, "other")
    wait_until(lambda: blocks(db, "other") < 600, "the other table is compacted")
    assert (blocks(db, "slow"), db.value(waiting)) == (1200, 1)

    # The worker that was left behind still gives way.
    db.execute("BEGIN; SET LOCAL lock_timeout = '30s'; LOCK TABLE slow; COMMIT")
    holder.close()
    wait_until(lambda: blocks(db, "slow") < 600, "the slow table is compacted")


def test_catches_up_after_a_crash(make_cluster: MakeCluster) -> None:
    cluster = make_cluster({**EAGER, "fuse.worker": "off"})
    db = cluster.create_database()
    db.execute("CREATE UNLOGGED TABLE lost USING fuse AS SELECT 1 AS id")
    trickle(db, "tended")
    db.execute("CHECKPOINT")
    storages = "SELECT count(*) FROM fuse.storage WHERE relid = 'lost'::regclass"
    assert (blocks(db, "tended"), db.value(storages)) == (1200, 1)

    cluster.configure({"fuse.worker": "on"})
    cluster.restart("immediate")
    wait_until(lambda: blocks(db, "tended") < 600, "the table is compacted")
    wait_until(lambda: db.value(storages) == 0, "the lost storage is dropped")
    assert db.value("SELECT count(*) FROM tended") == 1200


def test_leaves_dead_blocks_to_a_writer_that_vacuums(make_cluster: MakeCluster) -> None:
    cluster = make_cluster({**EAGER, "fuse.worker": "off"})
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse WITH (enable_auto_vacuum = 1)")
    db.execute("INSERT INTO t SELECT generate_series(1, 20000)")
    db.execute("UPDATE t SET id = -id")
    writer = Database(cluster, "test")
    writer.execute("BEGIN; LOCK TABLE t IN ROW EXCLUSIVE MODE")

    # The worker comes to t before it comes to a table that is written later.
    cluster.configure({"fuse.worker": "on"})
    db.execute("SELECT pg_reload_conf()")
    trickle(db, "later")
    wait_until(lambda: blocks(db, "later") < 600, "the table is compacted")
    assert blocks(db, "t") == 2

    writer.close()
    wait_until(lambda: blocks(db, "t") == 1, "the dead block is dropped")
