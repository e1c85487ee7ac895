"""Runs of one-row commits in several tables, while the worker and a second session do upkeep.

The writer is alone, so a model knows every table after every commit, and upkeep may change none of
that. The seed sets the statements, but not when upkeep strikes. The variables that size
test_stream_model.py size this test too.
"""

import itertools
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from reliability.history import current_point, decode

FIRST_SEED = int(os.environ.get("FUSE_MODEL_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("FUSE_MODEL_SEEDS", "2")))
STEPS = int(os.environ.get("FUSE_MODEL_STEPS", "400"))
PRIMARY = {"fuse.worker_naptime": "20ms", "autovacuum_naptime": "1s"}
STANDBY = {
    "hot_standby_feedback": "on",
    "wal_receiver_status_interval": "1s",
    "wal_retrieve_retry_interval": "50ms",
}
# Only the worker tends the first. Only the last forgets its past.
TABLES = {
    "quiet": "(id int PRIMARY KEY, v int)",
    "busy": "(id int, v int)",
    "brief": "(id int PRIMARY KEY, v int) data_retention_num_snapshots_to_keep = 2",
}
REMEMBERED = ["quiet", "busy"]
UPKEEP = ["OPTIMIZE TABLE {} COMPACT", "OPTIMIZE TABLE {} COMPACT SEGMENT", "OPTIMIZE TABLE {} ALL"]
UPKEEP += ["VACUUM TABLE {}", "VACUUM {}"]


def difference(old, new):
    return sorted(
        [(*row, "DELETE") for row in old.items() - new.items()]
        + [(*row, "INSERT") for row in new.items() - old.items()]
    )


class SmallCommits:
    def __init__(self, db, make_cluster, seed):
        self.db = db
        # A standby's feedback holds back what upkeep may remove, so only even seeds have one.
        self.standby = None if seed % 2 else make_cluster(STANDBY, standby_of=db.cluster)
        self.rng = random.Random(seed)
        self.numbers = itertools.count()  # for ids and values, so that no row comes twice
        self.rows = {table: {} for table in TABLES}  # id: v. A commit replaces these dicts.
        self.at_offset = dict(self.rows)
        self.undelivered = {table: [] for table in TABLES}
        self.past = []  # (table, point, rows)
        self.decodable = []  # (the independent reader's point, rows by table)
        self.readers = []  # (connection, rows by table, rows at the offsets)
        for table, definition in TABLES.items():
            db.execute(f"SET default_table_access_method = fuse; CREATE TABLE {table} {definition}")
            db.execute(f"""CREATE STREAM {table}_changes ON TABLE {table};
                           CREATE STREAM {table}_unread ON TABLE {table};
                           CREATE STREAM {table}_inserts ON TABLE {table} APPEND_ONLY = true""")

    def run(self, steps):
        with self.upkeep():
            for _ in range(steps):
                [action] = self.rng.choices(list(ACTIONS), list(ACTIONS.values()))
                action(self)
            while self.readers:
                self.reread(finish=True)
        self.decodable.append((current_point(self.db), self.rows))

    @contextmanager
    def upkeep(self):
        stop, rng = threading.Event(), random.Random(self.rng.random())

        def tend():
            with self.db.connect() as connection:
                while not stop.wait(rng.random() / 10):
                    connection.execute(rng.choice(UPKEEP).format(rng.choice(["busy", "brief"])))

        with ThreadPoolExecutor(1) as pool:
            tending = pool.submit(tend)
            try:
                yield
            finally:
                stop.set()
            tending.result()

    def server(self):
        """The primary, or the standby once it has every commit."""
        if not self.standby or self.rng.random() < 0.6:
            return self.db
        self.standby.catch_up(self.db.cluster)
        return self.standby.database(self.db.name)

    # Writes

    def change(self, table, rows, inserted, count):
        """Change the table and its model alike."""
        choice, v = self.rng.random(), next(self.numbers)
        if choice < 0.5 or not rows:
            ids = [next(self.numbers) for _ in range(count)]
            statement = f"INSERT INTO {table} SELECT unnest(%s::int[]), {v}"
            inserted += [(table, (id, v)) for id in ids]
        else:
            # The newest rows are the likeliest to come from a small commit themselves.
            among = list(rows)[-self.rng.choice([1, 10, len(rows)]) * count :]
            ids = self.rng.sample(among, min(count, len(among)))
            verb = f"UPDATE {table} SET v = {v}" if choice < 0.8 else f"DELETE FROM {table}"
            statement = f"{verb} WHERE id = ANY (%s::int[])"
        assert self.db.execute(statement, [ids]).rowcount == len(ids)
        rows.update(dict.fromkeys(ids, v))
        if statement.startswith("DELETE"):
            for id in ids:
                del rows[id]

    def commit(self, tables, count=1, ending=None):
        """One statement for each table. Without an ending, it is the only one and commits itself."""
        draft, inserted, statements = {table: dict(self.rows[table]) for table in tables}, [], {}
        if ending:
            self.db.execute("BEGIN")
        for table in tables:
            self.change(table, draft[table], inserted, count)
            statements[table] = self.db.value("SELECT last_query_id()")
        if ending and ending.endswith("PREPARED"):
            self.db.execute("PREPARE TRANSACTION 'small'")
            self.read_present()
            self.db.execute(f"{ending} 'small'")
        elif ending:
            self.db.execute(ending)
        if ending and ending.startswith("ROLLBACK"):
            return
        for table in set(tables) & set(REMEMBERED):
            point = f"(STATEMENT => '{statements[table]}')"
            self.past.append((table, f"BEFORE {point}", self.rows[table]))
            self.past.append((table, f"AT {point}", draft[table]))
        self.rows = self.rows | draft
        for table, row in inserted:
            self.undelivered[table].append(row)

    def trickle(self):
        table = self.rng.choice(list(TABLES))
        for _ in range(self.rng.choice([1, 3, 20])):
            self.commit([table])

    def change_several(self):
        endings = ["COMMIT"] * 4 + ["COMMIT PREPARED"] * 2 + ["ROLLBACK", "ROLLBACK PREPARED"]
        tables = self.rng.choices(list(TABLES), k=self.rng.randint(1, 4))
        self.commit(tables, ending=self.rng.choice(endings))

    def change_many_rows(self):
        self.commit([self.rng.choice(list(TABLES))], self.rng.choice([5, 200]))

    # Reads

    def check_tables(self, connection, rows, at_offset):
        for table in TABLES:
            assert sorted(connection.execute(f"TABLE {table}")) == sorted(rows[table].items())
            # The newest ids, with or without a row now, and some of the others.
            newest = max(rows[table], default=0)
            ids = [*range(newest - 5, newest + 5), *list(rows[table])[::50]]
            query = f"SELECT * FROM {table} WHERE id = ANY (%s::int[])"
            assert sorted(connection.execute(query, [ids])) == sorted(
                {(id, rows[table][id]) for id in ids if id in rows[table]}
            )
            changes = connection.execute(f"SELECT id, v, metadata$action FROM {table}_changes")
            assert sorted(changes) == difference(at_offset[table], rows[table])

    def read_present(self):
        self.check_tables(self.server(), self.rows, self.at_offset)

    def take_snapshot(self):
        if len(self.readers) < 3:
            reader = self.server().connect(options="-c enable_seqscan=off")
            reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            self.readers.append((reader, self.rows, dict(self.at_offset)))

    def reread(self, finish=False):
        if self.readers:
            reader = self.rng.choice(self.readers)
            self.check_tables(*reader)
            if finish or self.rng.random() < 0.3:
                self.readers.remove(reader)
                reader[0].close()

    def consume(self):
        table = self.rng.choice(list(TABLES))
        changes = self.db.rows(f"SELECT id, v, metadata$action FROM {table}_changes WITH CONSUME")
        assert sorted(changes) == difference(self.at_offset[table], self.rows[table])
        self.at_offset[table] = self.rows[table]

    def consume_inserts(self):
        table = self.rng.choice(list(TABLES))
        inserts = self.db.rows(f"SELECT id, v FROM {table}_inserts WITH CONSUME")
        assert sorted(inserts) == self.undelivered[table]
        self.undelivered[table] = []

    def read_past(self):
        if self.past:
            table, point, rows = self.rng.choice(self.rng.choice([self.past, self.past[-20:]]))
            db = self.server()
            assert sorted(db.rows(f"SELECT * FROM {table} {point}")) == sorted(rows.items())
            query = f"SELECT id, v, metadata$action FROM {table} CHANGES (INFORMATION => DEFAULT)"
            assert sorted(db.rows(f"{query} {point}")) == difference(rows, self.rows[table])

    def check_whole_history(self):
        for table, point, rows in self.past[1::2]:
            query = f"SELECT count(*), coalesce(sum(id::bigint * v), 0) FROM {table} {point}"
            assert self.db.rows(query) == [(len(rows), sum(id * v for id, v in rows.items()))]
        for table, rows in self.rows.items():
            unread = self.db.rows(f"SELECT id, v, metadata$action FROM {table}_unread")
            assert sorted(unread) == difference({}, rows)
            assert (
                sorted(self.db.rows(f"SELECT id, v FROM {table}_inserts"))
                == self.undelivered[table]
            )
            assert self.db.rows(f"SELECT * FROM fuse.check('{table}')") == []
        for table in REMEMBERED:
            decoded = decode(self.db, table, [point for point, _ in self.decodable])
            assert [sorted(rows) for rows in decoded] == [
                sorted(rows[table].items()) for _, rows in self.decodable
            ]


# Each action, with its weight.
ACTIONS = {
    SmallCommits.trickle: 6,
    SmallCommits.change_several: 8,
    SmallCommits.change_many_rows: 1,
    SmallCommits.read_present: 1,
    SmallCommits.take_snapshot: 1,
    SmallCommits.reread: 2,
    SmallCommits.consume: 2,
    SmallCommits.consume_inserts: 1,
    SmallCommits.read_past: 4,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_upkeep_changes_no_answer(make_cluster, seed):
    settings = {**PRIMARY, "fuse.journal_size": "4MB" if seed % 3 else "16kB"}
    model = SmallCommits(make_cluster(settings).create_database(), make_cluster, seed)
    for _ in range(2):
        model.run(STEPS // 2)
    model.check_whole_history()
