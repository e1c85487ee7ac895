"""What rollbacks, scarce claim slots and standbys must leave intact in a table's storage."""

import random
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Database, PrivateCluster

MakeCluster = Callable[..., PrivateCluster]


def test_rolled_back_move_leaves_no_trace(make_cluster: MakeCluster) -> None:
    db = make_cluster({"allow_in_place_tablespaces": "on"}).create_database()
    db.execute("CREATE TABLESPACE elsewhere LOCATION ''")
    db.execute("CREATE TABLE t (id int PRIMARY KEY, note text) USING fuse")
    db.execute("BEGIN; ALTER TABLE t SET TABLESPACE elsewhere")
    db.execute("INSERT INTO t SELECT g, 'gone' FROM generate_series(1, 500) g; ANALYZE t")
    assert db.value("SELECT min(note) FROM t") == "gone"
    db.execute("ROLLBACK")

    db.execute("INSERT INTO t SELECT g, 'kept' FROM generate_series(1001, 1500) g")
    assert db.rows("SELECT count(*), min(note), sum(id) FROM t") == [(500, "kept", 625250)]
    db.execute("SET enable_seqscan = off")
    assert db.rows("SELECT * FROM t WHERE id = 3") == []

    db.execute("BEGIN; INSERT INTO t VALUES (1, 'outer'); SAVEPOINT s")
    db.execute("ALTER TABLE t SET TABLESPACE elsewhere; INSERT INTO t VALUES (2, 'inner'); COMMIT")
    assert db.rows("SELECT note FROM t WHERE id < 1002 ORDER BY id") == [
        ("outer",),
        ("inner",),
        ("kept",),
    ]


@pytest.mark.parametrize("seqscan", ["on", "off"])
def test_refreshed_view_never_looks_empty(db: Database, seqscan: str) -> None:
    db.execute("CREATE MATERIALIZED VIEW m USING fuse AS SELECT 1 AS id; CREATE INDEX ON m (id)")
    reader = db.connect(options=f"-c enable_seqscan={seqscan}")
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute("REFRESH MATERIALIZED VIEW m")
    with pytest.raises(psycopg.errors.SerializationFailure):
        reader.execute("SELECT * FROM m WHERE id = 1")
    reader.execute("ROLLBACK")
    assert reader.execute("SELECT * FROM m WHERE id = 1").fetchall() == [(1,)]


def test_repeated_lock_is_stored_once(make_cluster: MakeCluster) -> None:
    db = make_cluster({"fuse.claim_slots": 0}).create_database()
    db.execute("CREATE TABLE parent (id int PRIMARY KEY) USING fuse; INSERT INTO parent VALUES (1)")
    db.execute("CREATE TABLE child (id int REFERENCES parent)")
    db.execute("BEGIN; INSERT INTO child SELECT 1 FROM generate_series(1, 200)")
    assert db.value("SELECT count(*) FROM fuse.deletion") == 1
    with pytest.raises(psycopg.errors.LockNotAvailable):
        db.connect().execute("SELECT FROM parent FOR UPDATE NOWAIT")


@pytest.mark.parametrize("slots", [0, 4096])
def test_transfers_keep_the_total_on_a_standby(make_cluster: MakeCluster, slots: int) -> None:
    primary = make_cluster({"fuse.claim_slots": slots})
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse WITH (row_per_block = 4)")
    db.execute("INSERT INTO t SELECT g, 0 FROM generate_series(0, 9) g")
    standby = make_cluster({"hot_standby_feedback": "on"}, standby_of=primary)
    done = threading.Event()

    def transfer(seed: int) -> None:
        rng = random.Random(seed)
        connection = db.connect()
        for _ in range(100):
            low, high = sorted(rng.sample(range(10), 2))
            with connection.transaction(force_rollback=rng.random() < 0.2):
                connection.execute("UPDATE t SET v = v - 1 WHERE id = %s", [low])
                with connection.transaction(force_rollback=True):
                    connection.execute("DELETE FROM t WHERE id = %s", [high])
                connection.execute(
                    "INSERT INTO t VALUES (%s, 1) ON CONFLICT (id) DO UPDATE SET v = t.v + 1",
                    [high],
                )

    def watch(cluster: PrivateCluster) -> None:
        connection = cluster.database(db.name).connect(prepare_threshold=None)
        while not done.wait(0.005):
            for seqscan in ("on", "off"):
                connection.execute(f"SET enable_seqscan = {seqscan}".encode())
                total = connection.execute("SELECT count(*), sum(v) FROM t WHERE id >= 0")
                assert total.fetchall() == [(10, 0)]

    with ThreadPoolExecutor(5) as pool:
        watchers = [pool.submit(watch, cluster) for cluster in (primary, standby)]
        try:
            list(pool.map(transfer, range(3)))
        finally:
            done.set()
        for watcher in watchers:
            watcher.result()

    standby.catch_up(primary)
    query = "SELECT * FROM t ORDER BY id"
    assert standby.database(db.name).rows(query) == db.rows(query)


@pytest.mark.parametrize("padding", [1, 40000], ids=["inline", "parquet"])
def test_a_new_version_may_have_a_lower_position_than_the_old(db, padding):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text) USING fuse")
    early = db.connect(autocommit=False)
    early.execute("INSERT INTO t SELECT generate_series(1, 5)")  # takes eight positions
    db.execute("INSERT INTO t VALUES (6, 'old'); CREATE STREAM s ON TABLE t")
    early.execute("UPDATE t SET v = repeat('n', %s) WHERE id = 6", [padding])
    early.commit()

    assert db.rows("SELECT ctid::text, v FROM t WHERE id = 6") == [("(0,6)", "n" * padding)]
    assert db.rows("SELECT v FROM s WHERE metadata$isupdate ORDER BY metadata$action") == [
        ("old",),
        ("n" * padding,),
    ]
