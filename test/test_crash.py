"""After a crash in the middle of writes, all that was committed is there, and streams agree.

Each writer owns some rows, and keeps a model of them in Python. A crash leaves at most one of its
transactions in doubt, so its rows must equal the model either before that transaction or after it.
"""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import wait_until

CRASHES = 3
COMMITS_BEFORE_CRASH = 12
PREPARED_OWNER = -1
UNFINISHED_OWNER = -2

SCHEMA = """
    CREATE TABLE item (owner int, id int, amount int) USING fuse WITH (row_per_block = 1000);
    CREATE STREAM consumed ON TABLE item;
    CREATE STREAM unread ON TABLE item;
    CREATE STREAM appended ON TABLE item APPEND_ONLY = true;
    CREATE TABLE replica (owner int, id int, amount int) USING fuse"""

# A change applied twice or missed leaves a wrong amount, since this adds differences.
CONSUME = """
    MERGE INTO replica r
    USING (SELECT owner, id, bool_or(metadata$action = 'DELETE' AND NOT metadata$isupdate) AS gone,
                  sum(CASE metadata$action WHEN 'INSERT' THEN amount ELSE -amount END) AS difference
           FROM consumed GROUP BY owner, id) c
       ON (r.owner, r.id) = (c.owner, c.id)
     WHEN MATCHED AND c.gone THEN DELETE
     WHEN MATCHED THEN UPDATE SET amount = r.amount + c.difference
     WHEN NOT MATCHED THEN INSERT VALUES (c.owner, c.id, c.difference)"""


class Writer:
    """Commits random transactions on its own rows, until the server goes away."""

    def __init__(self, owner):
        self.owner = owner
        self.rng = random.Random(owner)
        self.ids = itertools.count()
        self.rows = {}  # id: amount, as acknowledged
        self.inserted = {}  # id: first amount, as acknowledged
        self.in_doubt = None  # the two above if the COMMIT that was sent has succeeded
        self.commits = 0

    def step(self, connection):
        rows, inserted = dict(self.rows), dict(self.inserted)
        with connection.transaction():
            # Ending with an insert makes each transaction's outcome recognizable.
            for change in self.rng.sample([self.update, self.delete], self.rng.randint(0, 2)):
                change(connection, rows)
            new = self.rng.choice([self.insert, self.insert, self.copy])(connection)
            self.in_doubt = (rows | new, inserted | new)
        self.rows, self.inserted = self.in_doubt
        self.in_doubt = None

    def new_rows(self, count):
        return {next(self.ids): self.rng.randint(1, 1000) for _ in range(count)}

    def insert(self, connection):
        new = self.new_rows(self.rng.choice([1, 5, 200]))
        connection.execute(
            "INSERT INTO item SELECT %s, * FROM unnest(%s::int[], %s::int[])",
            [self.owner, list(new), list(new.values())],
        )
        return new

    def copy(self, connection):
        new = self.new_rows(self.rng.choice([3, 1500]))
        with connection.cursor().copy("COPY item FROM STDIN") as copy:
            for row in new.items():
                copy.write_row((self.owner, *row))
        return new

    def choose(self, connection, statement, rows):
        """Run the statement on a random part of the rows, and return their ids."""
        modulus = self.rng.choice([7, 500])
        remainder = self.rng.randrange(modulus)
        chosen = [row for row in rows if row % modulus == remainder]
        cursor = connection.execute(
            statement + " WHERE owner = %s AND id %% %s = %s", [self.owner, modulus, remainder]
        )
        assert cursor.rowcount == len(chosen)
        return chosen

    def update(self, connection, rows):
        for row in self.choose(connection, "UPDATE item SET amount = amount + 1", rows):
            rows[row] += 1

    def delete(self, connection, rows):
        for row in self.choose(connection, "DELETE FROM item", rows):
            del rows[row]

    def check(self, db):
        found = contents(db, "item", self.owner)
        if self.in_doubt and found == sorted(self.in_doubt[0].items()):
            self.rows, self.inserted = self.in_doubt
        self.in_doubt = None
        assert found == sorted(self.rows.items())
        assert contents(db, "appended", self.owner) == sorted(self.inserted.items())


class Consumer:
    commits = 0

    def step(self, connection):
        connection.execute(CONSUME)


def contents(db, relation, owner):
    return db.rows(f"SELECT id, amount FROM {relation} WHERE owner = %s ORDER BY id", [owner])


def work(worker, connection):
    try:
        while True:
            worker.step(connection)
            worker.commits += 1
    except psycopg.OperationalError:
        if not connection.broken:
            raise


def crash_during(cluster, db, workers):
    goals = [worker.commits + COMMITS_BEFORE_CRASH for worker in workers]
    with ThreadPoolExecutor(len(workers)) as pool:
        running = [pool.submit(work, worker, db.connect()) for worker in workers]
        try:
            wait_until(
                lambda: (
                    any(future.done() for future in running)
                    or all(w.commits >= goal for w, goal in zip(workers, goals, strict=True))
                ),
                "every worker has committed enough",
            )
            stopped_early = any(future.done() for future in running)
        finally:
            cluster.stop("immediate")
    for future in running:
        future.result()
    assert not stopped_early, "a connection was lost before the crash"
    cluster.disconnect()
    cluster.start()


def check_streams(db):
    table = db.rows("SELECT * FROM item ORDER BY owner, id")
    assert db.rows("SELECT owner, id, amount FROM unread ORDER BY owner, id") == table
    assert db.value("SELECT count(DISTINCT metadata$row_id) FROM unread") == len(table)
    db.execute(CONSUME)
    assert db.rows("SELECT * FROM replica ORDER BY owner, id") == table
    assert db.value("SELECT count(*) FROM consumed") == 0


# Few buffers put pages of unfinished transactions on disk; many leave committed ones only in WAL.
@pytest.mark.parametrize("shared_buffers", ["1MB", "128MB"])
def test_crash_during_writes(make_cluster, shared_buffers):
    cluster = make_cluster({"shared_buffers": shared_buffers, "wal_consistency_checking": "all"})
    db = cluster.create_database()
    db.execute(SCHEMA)
    writers = [Writer(owner) for owner in range(3)]
    load = "INSERT INTO item SELECT {}, n, 1 FROM generate_series({}, {}) n"
    prepared_rows = []

    for crash in range(CRASHES):
        first, last = crash * 2500, crash * 2500 + 2499
        db.execute(f"BEGIN; {load.format(PREPARED_OWNER, first, last)}; PREPARE TRANSACTION 'p'")
        db.connect().execute(f"BEGIN; {load.format(UNFINISHED_OWNER, first, last)}")
        if crash == 1:
            db.execute("CHECKPOINT")
        crash_during(cluster, db, [*writers, Consumer()])

        for writer in writers:
            writer.check(db)
        assert contents(db, "item", UNFINISHED_OWNER) == []
        assert contents(db, "item", PREPARED_OWNER) == prepared_rows
        check_streams(db)

        db.execute("COMMIT PREPARED 'p'")
        prepared_rows += [(n, 1) for n in range(first, last + 1)]
        assert contents(db, "item", PREPARED_OWNER) == prepared_rows
        check_streams(db)


def test_standby_takes_over_after_a_crash(make_cluster):
    primary = make_cluster()
    db = primary.create_database()
    db.execute(SCHEMA)
    standby = make_cluster(standby_of=primary)
    writer = Writer(0)
    for step in range(20):
        writer.step(db.connect())
        if step == 10:
            db.execute(CONSUME)
    standby.catch_up(primary)
    copy = standby.database(db.name)
    writer.check(copy)

    primary.stop("immediate")
    standby.promote()
    for _ in range(5):
        writer.step(copy.connect())
    writer.check(copy)
    check_streams(copy)
