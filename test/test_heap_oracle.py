"""Random interleaved transactions must end on a fuse table as they do on a heap table.

Each client has two connections, to the same statements on a table of either kind. Nothing runs
concurrently, so a statement that would wait gets a lock timeout, and must get it on both sides.
ORACLE_SEEDS and ORACLE_STEPS make a longer run.
"""

import os
import random
from collections import Counter
from collections.abc import Callable

import psycopg
import pytest

from harness import Database, PrivateCluster, Row

SEEDS = int(os.environ.get("ORACLE_SEEDS", "1"))
STEPS = int(os.environ.get("ORACLE_STEPS", "400"))
KEYS = 120

# Which of these a statement meets first depends on the order of its rows.
CONFLICTS = {"55P03", "40001", "23505"}

Outcome = tuple[str, Counter[Row]]


def attempt(connection: psycopg.Connection[Row], statement: str) -> Outcome:
    try:
        cursor = connection.execute(statement.encode())
    except psycopg.Error as error:
        assert error.sqlstate and not error.sqlstate.startswith(("XX", "42")), statement
        return "conflict" if error.sqlstate in CONFLICTS else error.sqlstate, Counter()
    return cursor.statusmessage or "", Counter(cursor.fetchall() if cursor.description else [])


class Client:
    def __init__(self, db: Database, rng: random.Random, keyed: bool, levels: list[str]) -> None:
        self.rng = rng
        self.keyed = keyed
        self.levels = levels
        self.sides = [db.connect(prepare_threshold=None) for _ in range(2)]
        self.savepoints = 0
        self.cursor_level: int | None = None
        self.unmatched: Counter[Row] = Counter()
        for connection, schema in zip(self.sides, ("on_heap", "on_fuse"), strict=True):
            connection.execute(f"SET search_path = {schema}; SET lock_timeout = 5".encode())
        self.run("SET fuse.min_batch_modify_rows = 0")
        self.run("SET fuse.write_buffer_size = " + rng.choice(["64", "4096"]))
        self.run("SET enable_seqscan = " + rng.choice(["on", "off"]) + "; SET jit = off")

    def run(self, statement: str) -> None:
        heap, fuse = (attempt(connection, statement) for connection in self.sides)
        print(self.sides[1].info.backend_pid, statement, "--", heap[0])  # shown on failure
        if statement.startswith("FETCH"):  # in no order, so only the whole is comparable
            assert heap[0] == fuse[0]
            self.unmatched.update(heap[1])
            self.unmatched.subtract(fuse[1])
        else:
            assert fuse == heap, statement

    def condition(self) -> str:
        key = self.rng.randrange(KEYS)
        return self.rng.choice(
            [f"id = {key}"] * 3 + [f"id BETWEEN {key} AND {key + 12}", f"id % 17 = {key % 17}"]
        )

    def statement(self) -> str:
        rng = self.rng
        key, where = rng.randrange(KEYS), self.condition()
        rows = (
            f"SELECT g, {rng.randrange(100)}, repeat('x', {rng.choice([1, 1, 3000])})"
            f" FROM generate_series({key}, {key + rng.choice([0, 0, 3, 25])}) g"
        )
        lock = rng.choice(["UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"])
        upsert = rng.choice(["NOTHING", "UPDATE SET v = t.v + excluded.v"])
        choices = [
            (2, f"INSERT INTO t {rows}"),
            (4 * self.keyed, f"INSERT INTO t {rows} ON CONFLICT (id) DO {upsert} RETURNING id, v"),
            (5, f"UPDATE t SET v = v + 1 WHERE {where} RETURNING id, v"),
            (1, f"UPDATE t SET id = {rng.randrange(KEYS)} WHERE id = {key}"),
            (3, f"DELETE FROM t WHERE {where} RETURNING id, v, length(note)"),
            (
                2,
                f"MERGE INTO t USING ({rows}) s (id, v, note) ON t.id = s.id"
                " WHEN MATCHED AND t.v % 3 = 0 THEN DELETE"
                " WHEN MATCHED THEN UPDATE SET v = s.v, note = s.note"
                " WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v, s.note)",
            ),
            (3, f"SELECT id, v FROM t WHERE {where} FOR {lock} {rng.choice(['', 'NOWAIT'])}"),
            (2, f"SELECT id, v FROM t WHERE {where}"),
            (3, "SELECT id, v, length(note) FROM t"),
            (0.3, "TRUNCATE t"),
            (0.2, "ALTER TABLE t ALTER v TYPE int USING v + 1"),
            (0.2, "REINDEX TABLE t"),
            (0.2, "ALTER TABLE t ADD extra int DEFAULT 7; ALTER TABLE t DROP extra"),
        ]
        return rng.choices([text for _, text in choices], [weight for weight, _ in choices])[0]

    def use_cursor(self) -> None:
        if self.cursor_level is None:
            self.unmatched.clear()
            self.cursor_level = self.savepoints
            self.run("DECLARE c CURSOR FOR SELECT id, v, length(note) FROM t")
        elif self.rng.random() < 0.6:
            self.run("FETCH 3 FROM c")
        else:
            self.run("FETCH ALL FROM c")
            assert not any(self.unmatched.values())
            self.run("CLOSE c")
            self.cursor_level = None

    def end_savepoint(self, verb: str) -> None:
        self.run(f"{verb} s")
        if self.cursor_level == self.savepoints:
            self.cursor_level = self.savepoints - 1 if verb == "RELEASE" else None
        self.savepoints -= verb == "RELEASE"

    def end(self, verb: str) -> None:
        self.run(verb)
        self.savepoints, self.cursor_level = 0, None

    def step(self) -> None:
        status = self.sides[0].info.transaction_status.name
        dice = self.rng.random()
        if status == "INERROR" and self.savepoints:
            self.end_savepoint("ROLLBACK TO")
        elif status == "INERROR":
            self.end("ROLLBACK")
        elif status == "IDLE" and dice < 0.6:
            self.run("BEGIN ISOLATION LEVEL " + self.rng.choice(self.levels))
        elif status == "IDLE" or dice < 0.55:
            self.run(self.statement())
        elif dice < 0.68:
            self.use_cursor()
        elif dice < 0.8:
            self.savepoints += 1
            self.run("SAVEPOINT s")
        elif dice < 0.91 and self.savepoints:
            self.end_savepoint(self.rng.choice(["RELEASE", "ROLLBACK TO"]))
        else:
            self.end(self.rng.choice(["COMMIT", "COMMIT", "COMMIT", "ROLLBACK"]))


def compare(db: Database, seed: int, keyed: bool, nclients: int) -> None:
    rng = random.Random(f"{seed} {keyed} {nclients}")
    columns = f"(id int {'PRIMARY KEY' if keyed else ''}, v int, note text)"
    db.execute(
        f"""CREATE SCHEMA on_heap; CREATE SCHEMA on_fuse;
        CREATE TABLE on_heap.t {columns} WITH (autovacuum_enabled = off);
        CREATE TABLE on_fuse.t {columns} USING fuse WITH (autovacuum_enabled = off,
            row_per_block = {rng.choice([3, 10, 200])}, block_per_segment = {rng.choice([1, 3])})"""
    )
    # Among several clients, SERIALIZABLE may raise false alarms, and not the same ones.
    levels = ["READ COMMITTED", "REPEATABLE READ"] + ["SERIALIZABLE"] * (nclients == 1)
    clients = [Client(db, rng, keyed, levels) for _ in range(nclients)]
    for _ in range(STEPS):
        rng.choice(clients).step()
    for client in clients:
        client.end("COMMIT")
    clients[0].run("TABLE t")


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("nclients", [1, 3])
def test_random_transactions(db: Database, seed: int, keyed: bool, nclients: int) -> None:
    compare(db, seed, keyed, nclients)


@pytest.mark.parametrize("slots", [0, 4])
def test_few_claim_slots(make_cluster: Callable[..., PrivateCluster], slots: int) -> None:
    cluster = make_cluster({"fuse.claim_slots": slots})
    for seed in range(SEEDS):
        compare(cluster.create_database(f"seed_{seed}"), seed + slots, keyed=True, nclients=3)
        cluster.drop_database(f"seed_{seed}")
