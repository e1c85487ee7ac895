"""Reading streams in batches, from their initial rows, in little memory, and on a standby."""

import random

import psycopg
import pytest

BATCH = """SELECT id, v, metadata$action FROM s WITH (consume = true, max_batch_size = %s)
           ORDER BY metadata$action"""


def test_batches_rebuild_the_table_from_commits_out_of_order(db):
    rng = random.Random(1)
    db.execute("CREATE TABLE t (id int, v int) USING fuse")
    db.execute("INSERT INTO t SELECT g, 0 FROM generate_series(0, 11) g")
    db.execute("CREATE STREAM s ON TABLE t SHOW_INITIAL_ROWS = true")
    writers = [db.connect() for _ in range(4)]
    for writer in writers:
        writer.execute("BEGIN")
    copy: dict[int, int] = {}

    def apply_batch():
        for key, value, action in db.rows(BATCH, [rng.randint(1, 8)]):
            if action == "DELETE":
                assert copy.pop(key) == value
            else:
                assert key not in copy
                copy[key] = value

    # Each row is updated by one writer after another, but never by two at once.
    holders: dict[int, int] = {}
    for step in range(1, 600):
        who, key = rng.randrange(4), rng.randrange(12)
        if holders.setdefault(key, who) == who:
            writers[who].execute("UPDATE t SET v = %s WHERE id = %s", [step, key])
        if rng.random() < 0.5:
            writers[who].execute("COMMIT AND CHAIN")
            holders = {key: holder for key, holder in holders.items() if holder != who}
        if rng.random() < 0.1:
            apply_batch()
    for writer in writers:
        writer.execute("COMMIT")

    while db.value("SELECT system$stream_has_data('s')"):
        apply_batch()
    assert copy == dict(db.rows("SELECT id, v FROM t"))


def test_initial_rows_come_first_and_alone(db):
    db.execute("CREATE TABLE t (id int) USING fuse")
    db.execute("INSERT INTO t VALUES (1), (2), (3)")
    db.execute("DELETE FROM t WHERE id = 2")
    db.execute("UPDATE t SET id = 4 WHERE id = 3")
    db.execute("CREATE STREAM s ON TABLE t APPEND_ONLY = true SHOW_INITIAL_ROWS = true")
    db.execute("TRUNCATE t")
    db.execute("INSERT INTO t VALUES (5)")
    read = "SELECT id, metadata$action, metadata$isupdate FROM s WITH CONSUME ORDER BY id"
    assert db.rows(read) == [(1, "INSERT", False), (4, "INSERT", False)]
    assert db.rows(read) == [(5, "INSERT", False)]

    # Also those of a stream that is newer than the transaction's end point.
    db.execute("BEGIN")
    assert db.rows(read) == []
    db.execute("INSERT INTO t VALUES (6)")
    db.execute("CREATE OR REPLACE STREAM s ON TABLE t SHOW_INITIAL_ROWS = true")
    assert db.rows(read) == [(5, "INSERT", False), (6, "INSERT", False)]
    db.execute("COMMIT")
    assert db.rows(read) == []


def test_updates_pair_when_the_fingerprints_are_crowded(db):
    db.execute("CREATE TABLE t (id int, n numeric) USING fuse")
    db.execute("INSERT INTO t SELECT g, g FROM generate_series(1, 100000) g")
    db.execute("CREATE STREAM s ON TABLE t")

    # The NaN makes the new blocks store their numerics in another way than the old.
    db.execute("UPDATE t SET n = CASE WHEN id % 4 = 0 THEN n ELSE 'NaN' END")
    db.execute("SET work_mem = '64kB'")
    count = "SELECT metadata$action, metadata$isupdate, count(*) FROM s {} GROUP BY 1, 2 ORDER BY 1"
    assert db.rows(count.format("")) == [("DELETE", True, 75000), ("INSERT", True, 75000)]
    assert db.rows(count.format("WHERE n <= 1000")) == [("DELETE", True, 750)]


def test_a_standby_reads_but_does_not_consume(make_cluster):
    primary = make_cluster()
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse")
    db.execute("CREATE STREAM s ON TABLE t")
    standby = make_cluster(standby_of=primary)
    for value in (1, 2, 3):
        db.execute("INSERT INTO t VALUES (%s)", [value])
    assert db.rows("SELECT id FROM s WITH (consume = true, max_batch_size = 1)") == [(1,)]
    standby.catch_up(primary)

    replica = standby.database("test")
    assert replica.rows("SELECT id FROM s ORDER BY id") == [(2,), (3,)]
    assert replica.rows("SELECT id FROM s WITH (max_batch_size = 1)") == [(2,)]
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="during recovery"):
        replica.execute("SELECT id FROM s WITH CONSUME")
