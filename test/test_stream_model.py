"""Random interleaved transactions, whose every read of a stream or of the past a model predicts.

One thread drives all connections, so a seed repeats exactly, and an action that would have to wait
is passed over. FUSE_MODEL_SEEDS (a count), FUSE_MODEL_FIRST_SEED and FUSE_MODEL_STEPS set the size.
To add an action, write a method of Model and list it in ACTIONS.
"""

import contextlib
import itertools
import os
import random
from dataclasses import dataclass, field

import psycopg
import pytest

from reliability.history import current_point, decode

FIRST_SEED = int(os.environ.get("FUSE_MODEL_FIRST_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("FUSE_MODEL_SEEDS", "6")))
STEPS = int(os.environ.get("FUSE_MODEL_STEPS", "400"))
CONNECTIONS = 4
APPEND_ONLY = {"standard": False, "other_standard": False, "appended": True}
# Few, so that updates often change nothing or change a row back.
VALUES = [None, "", "a", "b" * 40]
LIMITS = ["", "", " LIMIT 1", " LIMIT 3"]
CHANGE_COLUMNS = "id, v, metadata$action, metadata$isupdate, metadata$row_id"


@dataclass
class Version:
    """The database after a commit. A row's id is never updated or reused."""

    rows: dict  # id: v
    offsets: dict  # stream: index of a version
    inserted: dict = field(default_factory=dict)  # by this commit, with their first values
    written: set = field(default_factory=set)  # ids
    truncated: bool = False  # which is a commit of the table even if it has no rows
    consumed: set = field(default_factory=set)  # streams
    points: list = field(default_factory=list)  # which name this commit


@dataclass
class Effect:
    """What one statement did."""

    inserted: dict = field(default_factory=dict)
    updated: dict = field(default_factory=dict)
    deleted: set = field(default_factory=set)
    offsets: dict = field(default_factory=dict)
    exclusive: bool = False  # it locked all others out of the table
    truncated: bool = False
    maintains: bool = False  # it locked other maintenance out
    purges: bool = False  # its commit applies the retention
    kept_from: int = 0  # it dropped the versions before this one
    query_id: str | None = None

    @property
    def written(self):
        return {*self.inserted, *self.updated, *self.deleted}


@dataclass
class Transaction:
    explicit: bool = False
    snapshot: int | None = None  # at REPEATABLE READ
    end: int | None = None  # of its streams' windows
    effects: list = field(default_factory=list)
    savepoints: list = field(default_factory=list)  # lengths of effects


@dataclass
class Client:
    name: str
    connection: psycopg.Connection
    transaction: Transaction = field(default_factory=Transaction)

    def run(self, statement, parameters=None):
        cursor = self.connection.cursor()
        print(
            f"{self.name}: {psycopg.ClientCursor(self.connection).mogrify(statement, parameters)};"
        )
        return cursor.execute(statement, parameters)


def apply(effects, rows):
    for effect in effects:
        rows = rows | effect.inserted | effect.updated
        rows = {id: v for id, v in rows.items() if id not in effect.deleted}
    return rows


def in_order(changes):
    return sorted(changes, key=lambda change: (change[0], change[2]))


class Model:
    def __init__(self, db, seed):
        self.db = db
        self.rng = random.Random(seed)
        self.ids = itertools.count()
        self.row_ids = {}  # metadata$row_id: id
        self.history = [Version({}, dict.fromkeys(APPEND_ONLY, 0))]
        self.snapshots = {}  # snapshot_id: index of a version
        self.kept_from = 0  # vacuum has dropped the versions before this one
        self.shown_from = 0  # the newest snapshot hides those before this one
        self.keep = self.rng.choice([1, 3, 8]) if seed % 3 else 0
        self.auto_vacuum = seed % 3 == 2
        self.clustered = seed % 4 < 2  # if not, UPDATE and MERGE can work on batches too
        key = " cluster_by = 'v, id'," if self.clustered else ""
        options = (
            f"row_per_block = {self.rng.choice([150, 1000000])},{key}"
            f" data_retention_num_snapshots_to_keep = {self.keep},"
            f" enable_auto_vacuum = {self.auto_vacuum}, autovacuum_enabled = off"
        )
        db.execute(f"CREATE TABLE t (id int, v text) USING fuse WITH ({options})")
        db.execute("CREATE TABLE sink (LIKE t, action text, isupdate bool, row_id text) USING heap")
        for stream, append_only in APPEND_ONLY.items():
            db.execute(f"CREATE STREAM {stream} ON TABLE t APPEND_ONLY = {append_only}")
        if seed % 2:
            db.execute("CREATE UNIQUE INDEX ON t (id)")
        self.decodable = []  # (the independent reader's point, index of a version)
        self.connect()

    def connect(self):
        # A wait would last for ever. Half of the connections prepare and reuse their plans.
        options = "-c lock_timeout=20s"
        self.clients = [
            Client(f"c{n}", self.db.connect(options=options, prepare_threshold=threshold))
            for n, threshold in zip(range(CONNECTIONS), itertools.cycle([None, 0]))
        ]
        # Two change rows on batches, and one writes as if the journal were full. The last release
        # has no such settings.
        for client in self.clients[:2]:
            client.run(
                "SELECT set_config(name, '0', false) FROM pg_settings"
                " WHERE name = 'fuse.min_batch_modify_rows'"
            )
        self.clients[-1].run(
            "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'fuse.journal_size'"
        )

    # What should be seen

    @property
    def latest(self):
        return len(self.history) - 1

    def horizon(self, client):
        """The last version that the client's next statement sees."""
        snapshot = client.transaction.snapshot
        return self.latest if snapshot is None else snapshot

    def visible(self, client):
        return apply(client.transaction.effects, self.history[self.horizon(client)].rows)

    def others(self, client):
        return [other.transaction for other in self.clients if other is not client]

    def others_effects(self, client):
        return [effect for transaction in self.others(client) for effect in transaction.effects]

    def is_alone(self, client):
        return not any(transaction.explicit for transaction in self.others(client))

    def can_maintain(self, client):
        return not any(effect.maintains for effect in self.others_effects(client))

    def retention_start(self):
        """The first version that a vacuum would keep."""
        versions = list(self.snapshots.values())
        return versions[-self.keep] if 0 < self.keep < len(versions) else 0

    @contextlib.contextmanager
    def reaching_back(self, client, version):
        """Expect the range error if, and only if, the client sees that the version is dropped."""
        own = [effect.kept_from for effect in client.transaction.effects]
        if version >= max([self.kept_from, self.shown_from, *own]):
            yield
            return
        with pytest.raises(psycopg.errors.DatetimeFieldOverflow, match="does not reach back"):
            yield
        self.rollback(client)

    def writable(self, client):
        """Some rows that the client can change without waiting or failing."""
        rivals = self.others_effects(client) + self.history[self.horizon(client) + 1 :]
        ids = sorted(set(self.visible(client)).difference(*(rival.written for rival in rivals)))
        count = min(len(ids), self.rng.choice([1, 3, 10, 200]))
        # The newest rows are the likeliest to be in a window already.
        return self.rng.choice([self.rng.sample(ids, count), ids[-count:], ids[:count]])

    def changes(self, start, end, append_only):
        if append_only:
            versions = self.history[start + 1 : end + 1]
            return in_order((*row, "INSERT", False) for v in versions for row in v.inserted.items())
        old, new = self.history[start].rows, self.history[end].rows
        return in_order(
            [(id, v, "DELETE", id in new) for id, v in old.items() - new.items()]
            + [(id, v, "INSERT", id in old) for id, v in new.items() - old.items()]
        )

    def window(self, client, stream):
        """Fix the transaction's end point, and return the stream's start and end."""
        transaction = client.transaction
        if transaction.end is None:
            transaction.end = self.horizon(client)
        return self.history[transaction.end].offsets[stream], transaction.end

    def without_row_ids(self, rows):
        """Check that rows and their metadata$row_id are one to one, and return the rest."""
        for id, *_, row_id in rows:
            assert self.row_ids.setdefault(row_id, id) == id
        assert len(set(self.row_ids.values())) == len(self.row_ids)
        return in_order(row[:-1] for row in rows)

    def point(self, client):
        """Choose AT or BEFORE, a point and the version that they mean, or return None."""
        versions = [n for n in range(self.horizon(client) + 1) if self.history[n].points]
        if not versions:
            return None
        version = self.rng.choice(self.rng.choice([versions, versions[-4:]]))
        before = self.rng.random() < 0.4
        point = self.rng.choice(self.history[version].points)
        return "BEFORE" if before else "AT", point, version - before

    # Transactions

    def run(self, steps):
        """Take the steps, and leave no transaction open."""
        for _ in range(steps):
            self.step()
        self.commit_all(None)
        self.decodable.append((current_point(self.db), self.latest))

    def step(self):
        client = self.rng.choice(self.clients)
        if any(effect.exclusive for effect in self.others_effects(client)):
            return
        [action] = self.rng.choices(list(ACTIONS), list(ACTIONS.values()))
        action(self, client)
        if not client.transaction.explicit:
            self.publish(client)

    def record(self, client, effect):
        if effect.written:
            [(effect.query_id,)] = client.run("SELECT last_query_id()")
        client.transaction.effects.append(effect)

    def publish(self, client, prepared=False):
        """Add the transaction that the client has just committed to the history."""
        effects, client.transaction = client.transaction.effects, Transaction()
        if not effects:
            return
        previous = self.history[-1]
        version = Version(apply(effects, previous.rows), dict(previous.offsets))
        for effect in effects:
            version.inserted |= effect.inserted
            version.written |= effect.written
            version.truncated |= effect.truncated
            version.offsets |= effect.offsets
            version.consumed |= set(effect.offsets)
            self.kept_from = max(self.kept_from, effect.kept_from)
            if effect.query_id:
                version.points.append(f"STATEMENT => '{effect.query_id}'")
        self.history.append(version)
        self.note_snapshot(version, any(effect.purges for effect in effects), prepared)

    def note_snapshot(self, version, purged, prepared):
        """Maintenance makes a snapshot only if it finds work, so the table is asked."""
        query = "SELECT snapshot_id, timestamp::text, row_count FROM fuse_snapshot('t') LIMIT 1"
        newest = self.db.rows(query)
        is_new = bool(newest) and newest[0][0] not in self.snapshots
        assert is_new or not version.written
        if is_new:
            [(snapshot, timestamp, row_count)] = newest
            assert row_count == len(version.rows)
            version.points += [f"SNAPSHOT => '{snapshot}'", f"TIMESTAMP => '{timestamp}'"]
            self.snapshots[snapshot] = self.latest
            # A commit that keeps only itself hides even the empty table before the first snapshot.
            start = self.latest if self.keep == 1 else self.retention_start()
            self.shown_from = start if purged or self.auto_vacuum else 0
        # PREPARE TRANSACTION deletes no history, so what it hides can come back.
        if purged and not prepared:
            self.kept_from = max(self.kept_from, self.shown_from, self.retention_start())

    def begin(self, client):
        if client.transaction.explicit:
            return
        client.transaction.explicit = True
        level = self.rng.choice(["READ COMMITTED", "REPEATABLE READ"])
        client.run(f"BEGIN ISOLATION LEVEL {level}")
        if level == "REPEATABLE READ":
            client.run("SELECT")
            client.transaction.snapshot = self.latest

    def commit(self, client):
        if not client.transaction.explicit:
            return
        if prepared := self.rng.random() < 0.2:
            client.run(f"PREPARE TRANSACTION '{self.db.name}'")
            client.run(f"COMMIT PREPARED '{self.db.name}'")
        else:
            client.run("COMMIT")
        self.publish(client, prepared)

    def commit_all(self, _):
        for client in self.clients:
            self.commit(client)

    def rollback(self, client):
        if client.transaction.explicit:
            client.run("ROLLBACK")
        client.transaction = Transaction()

    def savepoint(self, client):
        if client.transaction.explicit:
            client.run("SAVEPOINT p")
            client.transaction.savepoints.append(len(client.transaction.effects))

    def release(self, client):
        if client.transaction.savepoints:
            client.run("RELEASE p")
            client.transaction.savepoints.pop()

    def rollback_to_savepoint(self, client):
        if client.transaction.savepoints:
            client.run("ROLLBACK TO p")
            del client.transaction.effects[client.transaction.savepoints[-1] :]

    # Writes

    def new_rows(self):
        count = self.rng.choice([1, 1, 2, 5, 5, 140, 320])  # more than 128 make a Parquet block
        return {next(self.ids): self.rng.choice(VALUES) for _ in range(count)}

    def trickle(self, client):
        """A run of one-row statements, each of which commits if there is no open transaction."""
        for _ in range(self.rng.choice([2, 12])):
            self.rng.choice([self.insert, self.update, self.delete])(client, most=1)
            if not client.transaction.explicit:
                self.publish(client)

    def insert(self, client, most=None):
        rows = dict(itertools.islice(self.new_rows().items(), most))
        statement = "INSERT INTO t SELECT * FROM unnest(%s::int[], %s::text[])"
        client.run(statement, [list(rows), list(rows.values())])
        self.record(client, Effect(inserted=rows))

    def update(self, client, most=None):
        ids, v = self.writable(client)[:most], self.rng.choice(VALUES)
        assert client.run("UPDATE t SET v = %s WHERE id = ANY(%s)", [v, ids]).rowcount == len(ids)
        self.record(client, Effect(updated=dict.fromkeys(ids, v)))

    def delete(self, client, most=None):
        ids = self.writable(client)[:most]
        assert client.run("DELETE FROM t WHERE id = ANY(%s)", [ids]).rowcount == len(ids)
        self.record(client, Effect(deleted=set(ids)))

    def merge(self, client):
        old = {id: self.rng.choice(VALUES) for id in self.writable(client)}
        new = self.new_rows()
        client.run(
            "MERGE INTO t USING unnest(%s::int[], %s::text[]) x(id, v) ON t.id = x.id"
            " WHEN MATCHED AND x.v IS NULL THEN DELETE WHEN MATCHED THEN UPDATE SET v = x.v"
            " WHEN NOT MATCHED THEN INSERT VALUES (x.id, x.v)",
            [[*old, *new], [*old.values(), *new.values()]],
        )
        deleted = {id for id, v in old.items() if v is None}
        self.record(client, Effect(inserted=new, updated=old, deleted=deleted))

    def truncate(self, client):
        if self.is_alone(client):
            client.run("TRUNCATE t")
            # Also the rows that its snapshot doesn't show.
            deleted = {*self.visible(client), *self.history[-1].rows}
            self.record(client, Effect(deleted=deleted, exclusive=True, truncated=True))

    def flashback(self, client):
        transaction, point = client.transaction, self.point(client)
        current = self.horizon(client) == self.latest and not transaction.savepoints
        if point and point[0] == "AT" and current and self.is_alone(client):
            old, new = self.visible(client), self.history[point[2]].rows
            restored, deleted = dict(new.items() - old.items()), {*old} - {*new}
            with self.reaching_back(client, point[2]):
                client.run(f"ALTER TABLE t FLASHBACK TO ({point[1]})")
                self.record(client, Effect(updated=restored, deleted=deleted, exclusive=True))

    # Maintenance

    def maintain(self, client, statement, purges=False):
        if not self.can_maintain(client):
            return
        try:
            client.run(statement)
        except psycopg.errors.SerializationFailure:
            # Other maintenance has replaced what its snapshot shows.
            assert self.horizon(client) < self.latest
            self.rollback(client)
            return
        kept_from = self.retention_start() if purges else 0
        self.record(client, Effect(maintains=True, purges=purges, kept_from=kept_from))

    def compact(self, client):
        kind = self.rng.choice(["COMPACT", "COMPACT SEGMENT"])
        self.maintain(client, f"OPTIMIZE TABLE t {kind}{self.rng.choice(LIMITS)}")

    def purge(self, client):
        self.maintain(client, f"OPTIMIZE TABLE t {self.rng.choice(['PURGE', 'ALL'])}", purges=True)

    def recluster(self, client):
        if not self.clustered:
            self.compact(client)
            return
        scope = self.rng.choice(["", " FINAL", " FINAL WHERE v = 'a'"])
        self.maintain(client, f"ALTER TABLE t RECLUSTER{scope}{self.rng.choice(LIMITS)}")

    def vacuum(self, client):
        statements = ["VACUUM TABLE t", "VACUUM TABLE t DRY RUN", "VACUUM t"]
        statement = self.rng.choice(statements + ["VACUUM FULL t"] * 3 * self.is_alone(client))
        if not client.transaction.explicit and self.can_maintain(client):
            client.run(statement)
            if "DRY RUN" not in statement:
                self.record(client, Effect(purges=True))

    # Reads

    def read_table(self, client):
        assert client.run("TABLE t ORDER BY id").fetchall() == sorted(self.visible(client).items())

    def read_stream(self, client, stream=None):
        stream = stream or self.rng.choice(list(APPEND_ONLY))
        expected = self.changes(*self.window(client, stream), APPEND_ONLY[stream])
        rows = client.run(f"SELECT {CHANGE_COLUMNS} FROM {stream}").fetchall()
        assert self.without_row_ids(rows) == expected

    def filter_stream(self, client):
        """A filter, and leaving out columns, must not change how updates are paired."""
        stream = self.rng.choice(list(APPEND_ONLY))
        changes = self.changes(*self.window(client, stream), APPEND_ONLY[stream])
        low = self.rng.choice([0, *(change[0] for change in changes)])
        condition, keep = self.rng.choice(
            [
                ("v = 'a'", lambda id, v, action: v == "a"),
                ("v IS NULL", lambda id, v, action: v is None),
                (f"id >= {low}", lambda id, v, action: id >= low),
                ("metadata$action = 'DELETE'", lambda id, v, action: action == "DELETE"),
            ]
        )
        query = f"SELECT id, metadata$action, metadata$isupdate FROM {stream} WHERE {condition}"
        expected = [(id, *rest) for id, v, *rest in changes if keep(id, v, rest[0])]
        assert sorted(client.run(query)) == expected

    def consume(self, client):
        stream = self.rng.choice(list(APPEND_ONLY))
        if any(stream in effect.offsets for effect in self.others_effects(client)):
            return
        start, end = self.window(client, stream)
        keep = self.rng.random() < 0.9
        statement = (
            f"INSERT INTO sink SELECT {CHANGE_COLUMNS} FROM {stream} WHERE {keep} RETURNING *"
        )
        try:
            rows = client.run(statement).fetchall()
        except psycopg.errors.SerializationFailure:
            assert any(stream in version.consumed for version in self.history[end + 1 :])
            self.rollback(client)
            return
        # A rival may have consumed since the end point only if that delivered nothing.
        taken = self.history[-1].offsets[stream]
        assert not self.changes(start, taken, APPEND_ONLY[stream])
        expected = self.changes(start, end, APPEND_ONLY[stream]) if keep else []
        assert self.without_row_ids(rows) == expected
        self.record(client, Effect(offsets={stream: max(end, taken)}))

    def consume_batch(self, client):
        stream = self.rng.choice(list(APPEND_ONLY))
        busy = any(stream in effect.offsets for effect in self.others_effects(client))
        if busy or client.transaction.explicit:
            return
        start, end = self.window(client, stream)
        options = f"consume = true, max_batch_size = {self.rng.choice([1, 10, 300])}"
        query = f"SELECT {CHANGE_COLUMNS} FROM {stream} WITH ({options})"
        rows = self.without_row_ids(client.run(query).fetchall())
        table = dict(client.run(f"SELECT * FROM t AT (STREAM => '{stream}')").fetchall())
        # It may end at any commit, but has to take one if there is one.
        unread = enumerate(self.history[start + 1 : end + 1], start + 1)
        first = next((n for n, version in unread if version.written or version.truncated), end)
        ends = (
            n
            for n in range(first, end + 1)
            if self.history[n].rows == table and self.changes(start, n, APPEND_ONLY[stream]) == rows
        )
        stop = next(ends, None)
        assert stop is not None
        self.record(client, Effect(offsets={stream: stop}))

    def read_past(self, client):
        if point := self.point(client):
            side, point, version = point
            with self.reaching_back(client, version):
                rows = client.run(f"SELECT * FROM t {side} ({point}) ORDER BY id").fetchall()
                assert rows == sorted(self.history[version].rows.items())

    def read_changes(self, client):
        points = [self.point(client), self.point(client)]
        if None in points:
            return
        (side, start_point, start), (end_side, end_point, end) = sorted(points, key=lambda p: p[2])
        clause = f"{side} ({start_point})"
        if end_side == "AT":
            clause += f" END ({end_point})"
        elif client.transaction.explicit:
            return
        else:
            end = self.latest
        information = self.rng.choice(["DEFAULT", "APPEND_ONLY"])
        query = f"SELECT {CHANGE_COLUMNS} FROM t CHANGES (INFORMATION => {information}) {clause}"
        expected = self.changes(start, end, information == "APPEND_ONLY")
        with self.reaching_back(client, start):
            assert self.without_row_ids(client.run(query).fetchall()) == expected

    def check_whole_history(self):
        client = self.clients[0]
        self.read_table(client)
        for stream in APPEND_ONLY:
            self.read_stream(client, stream)
        for number, version in enumerate(self.history):
            for point in version.points[-1:]:
                with self.reaching_back(client, number):
                    rows = client.run(f"SELECT * FROM t AT ({point}) ORDER BY id").fetchall()
                    assert rows == sorted(version.rows.items())
        assert self.db.rows("SELECT * FROM fuse.check('t')") == []

        # With a short retention, only the present is sure to be in the files.
        points, numbers = zip(*self.decodable[-1 if self.keep else 0 :], strict=True)
        for rows, number in zip(decode(self.db, "t", points), numbers, strict=True):
            assert sorted(rows) == sorted(self.history[number].rows.items())


# Each action, with its weight.
ACTIONS = {
    Model.begin: 8,
    Model.commit: 6,
    Model.commit_all: 2,
    Model.rollback: 2,
    Model.savepoint: 6,
    Model.release: 2,
    Model.rollback_to_savepoint: 6,
    Model.trickle: 5,
    Model.insert: 7,
    Model.update: 12,
    Model.delete: 6,
    Model.merge: 3,
    Model.truncate: 4,
    Model.flashback: 4,
    Model.compact: 5,
    Model.purge: 3,
    Model.recluster: 3,
    Model.vacuum: 7,
    Model.read_table: 3,
    Model.read_stream: 8,
    Model.filter_stream: 5,
    Model.consume: 7,
    Model.consume_batch: 4,
    Model.read_past: 6,
    Model.read_changes: 5,
}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_read_is_as_the_model_says(db, seed):
    model = Model(db, seed)
    model.run(STEPS)
    model.check_whole_history()
