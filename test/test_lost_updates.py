"""Connections that increment the same rows at once lose no update."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

CONNECTIONS = 6
TRANSACTIONS = 60
# Half start in a Parquet block, and half in an inline one.
CONTENDED = [1, 2, 500, 1001, 1002, 1003]
INCREMENTS = [
    "UPDATE counter SET n = n + 1 WHERE id = %s",
    "MERGE INTO counter USING (VALUES (%s)) v(id) ON counter.id = v.id"
    " WHEN MATCHED THEN UPDATE SET n = n + 1",
]


def increment(connection, seed):
    """Return how often each row was incremented in a transaction that committed."""
    rng = random.Random(seed)
    committed = Counter()
    for _ in range(TRANSACTIONS):
        kept = Counter()
        abort = rng.random() < 0.1
        try:
            with connection.transaction(force_rollback=abort):
                # In order, so that there is no deadlock.
                for row in sorted(rng.choices(CONTENDED, k=3)):
                    undo = rng.random() < 0.2
                    with connection.transaction(force_rollback=undo):
                        assert connection.execute(rng.choice(INCREMENTS), [row]).rowcount == 1
                    kept[row] += not undo
        except (psycopg.errors.SerializationFailure, psycopg.errors.DeadlockDetected):
            if connection.isolation_level == psycopg.IsolationLevel.READ_COMMITTED:
                raise
        else:
            if not abort:
                committed += kept
    return committed


@pytest.mark.parametrize("isolation", ["READ_COMMITTED", "REPEATABLE_READ", "SERIALIZABLE"])
def test_every_committed_increment_counts(db, isolation):
    db.execute("CREATE TABLE counter (id int, n int) USING fuse")
    db.execute("INSERT INTO counter SELECT n, 0 FROM generate_series(1, 1000) n")
    db.execute("INSERT INTO counter SELECT n, 0 FROM generate_series(1001, 1003) n")
    connections = [db.connect() for _ in range(CONNECTIONS)]
    for connection in connections:
        connection.isolation_level = psycopg.IsolationLevel[isolation]

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        expected = sum(pool.map(increment, connections, range(CONNECTIONS)), Counter())

    assert expected.total() > 0
    assert db.rows("SELECT id, n FROM counter ORDER BY id") == [
        (row, expected[row]) for row in range(1, 1004)
    ]


def test_updates_of_every_row_at_once(db):
    db.execute("CREATE TABLE counter USING fuse AS SELECT id, 0 n FROM generate_series(1, 500) id")

    def update_all(connection):
        done = 0
        for _ in range(5):
            # Writers may meet the rows in different orders, as on heap.
            try:
                assert connection.execute("UPDATE counter SET n = n + 1").rowcount == 500
            except psycopg.errors.DeadlockDetected:
                continue
            done += 1
        return done

    with ThreadPoolExecutor(3) as pool:
        total = sum(pool.map(update_all, [db.connect() for _ in range(3)]))

    assert db.rows("SELECT n, count(*), count(DISTINCT id) FROM counter GROUP BY n") == [
        (total, 500, 500)
    ]
