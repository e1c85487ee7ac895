"""A prepared transaction's writes stay hidden and locked until it ends, across a crash too."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until

CONTENTS = "SELECT id, note FROM item ORDER BY id"
CHANGES = "SELECT id, metadata$action, metadata$isupdate FROM changes ORDER BY 1, 2"
BEFORE = [(n, "old") for n in range(1, 301)]
AFTER = [(1, "updated"), *BEFORE[2:], *((n, "new") for n in range(301, 601))]
DIFFERENCE = [
    (1, "DELETE", True),
    (1, "INSERT", True),
    (2, "DELETE", False),
    *((n, "INSERT", False) for n in range(301, 601)),
]


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def db(cluster):
    db = cluster.create_database()
    db.execute(
        "CREATE TABLE item USING fuse AS SELECT id, 'old' note FROM generate_series(1, 300) id"
    )
    db.execute("CREATE STREAM changes ON TABLE item")
    return db


@pytest.mark.parametrize("crash", [False, True], ids=["running", "crashed"])
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_prepared_writer(cluster, db, crash, ending):
    db.execute("""
        BEGIN;
        INSERT INTO item SELECT n, 'new' FROM generate_series(301, 600) n;
        UPDATE item SET note = 'updated' WHERE id = 1;
        SAVEPOINT undone;
        DELETE FROM item WHERE id = 3;
        ROLLBACK TO undone;
        DELETE FROM item WHERE id = 2;
        PREPARE TRANSACTION 'writer'""")
    if crash:
        cluster.restart("immediate")

    assert db.rows(CONTENTS) == BEFORE
    assert db.rows(CHANGES) == []
    db.execute("SET lock_timeout = '50ms'")
    for held in (1, 2):
        with pytest.raises(psycopg.errors.LockNotAvailable):
            db.execute("DELETE FROM item WHERE id = %s", [held])
    db.execute("RESET lock_timeout")
    assert db.execute("UPDATE item SET note = note WHERE id = 3").rowcount == 1

    # A consumer that passes the prepared transaction must not skip it.
    db.execute("CREATE TABLE consumed AS SELECT id FROM changes")
    db.execute(f"{ending} PREPARED 'writer'")
    assert db.rows(CONTENTS) == (AFTER if ending == "COMMIT" else BEFORE)
    assert db.rows(CHANGES) == (DIFFERENCE if ending == "COMMIT" else [])


@pytest.mark.parametrize(("ending", "unread", "consumed"), [("COMMIT", 0, 1), ("ROLLBACK", 1, 0)])
def test_prepared_consumer(cluster, db, ending, unread, consumed):
    db.execute("CREATE TABLE target (id int) USING fuse")
    db.execute("INSERT INTO item VALUES (301, 'new')")
    db.execute("BEGIN; INSERT INTO target SELECT id FROM changes; PREPARE TRANSACTION 'consumer'")
    cluster.restart("immediate")
    assert db.value("SELECT count(*) FROM changes") == 1

    db.execute(f"{ending} PREPARED 'consumer'")
    assert db.value("SELECT count(*) FROM changes") == unread
    assert db.value("SELECT count(*) FROM target") == consumed


@pytest.mark.parametrize("method", ["heap", "fuse"])
def test_lookup_while_a_prepare_waits_for_its_standby(make_cluster, method):
    """Snapshots list such a transaction twice, so one can have ended and their size be the same."""
    cluster = make_cluster({"synchronous_standby_names": "away", "synchronous_commit": "local"})
    db = cluster.create_database()
    db.execute(
        f"CREATE TABLE item (id int PRIMARY KEY) USING {method}; INSERT INTO item VALUES (1)"
    )
    lookup = "SELECT array_agg(id ORDER BY id) FROM item WHERE id IN (1, 2)"

    with db.connect() as preparer, db.connect() as writer, db.connect() as reader:
        preparer.execute("BEGIN; SET LOCAL synchronous_commit = on; SELECT pg_current_xact_id()")
        writer.execute("BEGIN; INSERT INTO item VALUES (2); DELETE FROM item WHERE id = 1")
        db.execute("SELECT pg_current_xact_id()")  # Later snapshots all end after this one.
        reader.execute("BEGIN; SET enable_seqscan = off; SET enable_bitmapscan = off")
        assert reader.execute(lookup).fetchone() == ([1],)

        writer.execute("COMMIT")
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        with ThreadPoolExecutor() as pool:
            pool.submit(preparer.execute, "PREPARE TRANSACTION 'waiting'")
            try:
                wait_until(lambda: db.value(f"SELECT count(*) {waiting}"), "the PREPARE waits")
                assert reader.execute(lookup).fetchone() == ([2],)
            finally:
                preparer.cancel()


def test_key_lock_on_a_row_from_before_a_truncation(db):
    """FLASHBACK brings back ids that lie below the floor, and a key lock is held on the id."""
    db.execute("""
        ALTER TABLE item ADD PRIMARY KEY (id);
        CREATE TABLE sale (item int REFERENCES item) USING heap""")
    whole = db.value("SELECT snapshot_id FROM fuse_snapshot('item') LIMIT 1")
    db.execute("TRUNCATE item, sale")
    db.execute(f"ALTER TABLE item FLASHBACK TO (SNAPSHOT => '{whole}')")

    db.execute("BEGIN; INSERT INTO sale VALUES (1); PREPARE TRANSACTION 'sale'")
    db.execute("SET lock_timeout = '50ms'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        db.execute("DELETE FROM item WHERE id = 1")
    db.execute("RESET lock_timeout")
    db.execute("COMMIT PREPARED 'sale'")
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db.execute("DELETE FROM item WHERE id = 1")
    assert db.rows("SELECT * FROM fuse.check('item')") == []
