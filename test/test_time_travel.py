"""Reads of the past that need a driver, a commit held in flight, or a standby."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Database, PrivateCluster, wait_until

NEWEST = "SELECT snapshot_id FROM fuse_snapshot('t') LIMIT 1"


@pytest.mark.parametrize("prepare", [False, True])
def test_each_statement_of_the_extended_protocol_has_an_id(db: Database, prepare: bool) -> None:
    db.execute("CREATE TABLE t (id int) USING fuse")
    connection = db.connect(prepare_threshold=0 if prepare else None)
    ids = []
    for n in range(3):
        connection.execute("INSERT INTO t VALUES (%s)", [n])
        [(last,)] = connection.execute("SELECT last_query_id() WHERE %s", [True])
        ids.append(last)

    assert db.rows("SELECT query_ids FROM fuse_snapshot('t')") == [([i],) for i in reversed(ids)]
    query = "SELECT count(*) FROM t BEFORE (STATEMENT => %s)"
    assert [connection.execute(query, [i]).fetchone() for i in ids] == [(0,), (1,), (2,)]


def test_a_read_waits_for_an_earlier_commit(make_cluster: Callable[..., PrivateCluster]) -> None:
    # A commit that waits for an absent standby has its time, and is not yet visible.
    cluster = make_cluster({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse")
    earlier = db.value("SELECT clock_timestamp()")
    writer = db.connect(options="-c synchronous_commit=on")
    reader = db.connect()
    waits = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND wait_event = %s"
    writer_pid, reader_pid = writer.info.backend_pid, reader.info.backend_pid

    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(writer.execute, "INSERT INTO t VALUES (1)")
            wait_until(lambda: db.value(waits, [writer_pid, "SyncRep"]), "the writer commits")
            assert db.rows("SELECT id FROM t AT (TIMESTAMP => %s)", [earlier]) == []
            read = pool.submit(reader.execute, "SELECT id FROM t AT (OFFSET => 0)")
            wait_until(lambda: db.value(waits, [reader_pid, "Extension"]), "the reader waits")
        finally:
            db.execute("SELECT pg_cancel_backend(%s)", [writer_pid])
        assert read.result().fetchall() == [(1,)]


def test_a_standby_reads_what_it_has_replayed(make_cluster: Callable[..., PrivateCluster]) -> None:
    primary = make_cluster()
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse")
    standby = make_cluster(standby_of=primary)
    copy = standby.database(db.name)
    db.execute("INSERT INTO t VALUES (1), (2)")
    first = db.value(NEWEST)
    db.execute("DELETE FROM t WHERE id = 1")
    deleting = db.value("SELECT last_query_id()")
    standby.catch_up(primary)
    assert copy.value("SELECT count(*) FROM t AT (SNAPSHOT => %s)", [first]) == 2
    assert copy.rows("SELECT id FROM t AT (STATEMENT => %s)", [deleting]) == [(2,)]

    copy.execute("SELECT pg_wal_replay_pause()")
    paused = "SELECT pg_get_wal_replay_pause_state() = 'paused'"
    wait_until(lambda: copy.value(paused), "replay pauses")
    db.execute("INSERT INTO t VALUES (3)")
    later = db.value("SELECT clock_timestamp()")
    query = "SELECT id FROM t AT (TIMESTAMP => %s) ORDER BY id"
    with pytest.raises(psycopg.errors.DatetimeFieldOverflow, match="has not replayed"):
        copy.rows(query, [later])

    db.execute("INSERT INTO t VALUES (4)")
    copy.execute("SELECT pg_wal_replay_resume()")
    standby.catch_up(primary)
    assert copy.rows(query, [later]) == [(2,), (3,)]


def test_a_stalled_commit_changes_no_past(make_cluster: Callable[..., PrivateCluster]) -> None:
    primary = make_cluster({"fuse.worker": "off", "fuse.journal_size": 0})
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse; CREATE TABLE other (id int)")
    standby = make_cluster(standby_of=primary)
    copy = standby.database(db.name)
    writer, holder = db.connect(), db.connect()
    waits = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    query = "SELECT id FROM t AT (TIMESTAMP => %s) ORDER BY id"

    # The lock stops a writer between drawing its time and recording it.
    with ThreadPoolExecutor() as pool:
        holder.execute("BEGIN; LOCK fuse.snapshot IN SHARE MODE")
        try:
            stalled = pool.submit(writer.execute, "INSERT INTO t VALUES (1)")
            wait_until(lambda: db.value(waits), "the writer stalls")
            during = db.value("SELECT clock_timestamp()")
            db.execute("SELECT pg_sleep(0.2)")
            db.execute("INSERT INTO other VALUES (1)")
            standby.catch_up(primary)
            assert copy.rows(query, [during]) == []

            # This close to the last commit, the writer might yet keep its time.
            with pytest.raises(psycopg.errors.DatetimeFieldOverflow, match="has not replayed"):
                copy.rows(query, [copy.value("SELECT pg_last_xact_replay_timestamp()")])
        finally:
            holder.execute("COMMIT")
        stalled.result()
        standby.catch_up(primary)
        assert copy.rows(query, [during]) == db.rows(query, [during]) == []
        assert copy.rows(query, [copy.value("SELECT pg_last_xact_replay_timestamp()")]) == [(1,)]

        # Nor does a writer keep its time once a later one has been recorded.
        holder.execute("BEGIN; LOCK fuse.snapshot IN SHARE MODE; INSERT INTO t VALUES (2)")
        try:
            stalled = pool.submit(writer.execute, "INSERT INTO t VALUES (3), (4)")
            wait_until(lambda: db.value(waits), "the writer stalls")
        finally:
            holder.execute("COMMIT")
        stalled.result()
    assert db.rows("SELECT row_count FROM fuse_snapshot('t')") == [(4,), (2,), (1,)]
