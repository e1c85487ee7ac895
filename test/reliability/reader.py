"""A client that reads the same rows again and again under one snapshot, while they change."""

import time

import psycopg
from psycopg import errors

from reliability.checker import compare
from reliability.client import Client, Violation
from reliability.schema import KEPT

# A standby can't count on the objects of a table that keeps only a number of snapshots.
READ = ("keyed", "sorted", KEPT)
# Under any snapshot, a copy and the changes that it has yet to get add up to their source.
IMBALANCE = """
    SELECT id FROM (
        SELECT id, times, amount FROM {0}_copy
        UNION ALL
        SELECT id, sign, sign * amount FROM {0}_changes,
            LATERAL (SELECT CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END) x (sign)
        UNION ALL
        SELECT id, -1, -amount FROM {0}) s
    GROUP BY id HAVING sum(times) <> 0 OR sum(amount) <> 0"""


class Reader(Client):
    def __init__(self, name: str, seed: int, *, on_standby: bool = False) -> None:
        super().__init__(name, seed)
        self.on_standby = on_standby
        self.rereads = 0

    def excuses(self, error: psycopg.Error) -> bool:
        overtaken = self.on_standby and isinstance(error, errors.SerializationFailure)
        return overtaken or super().excuses(error)

    def step(self) -> None:
        table = self.rng.choice(READ)
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s")
        first = self.execute(f"TABLE {table}").fetchall()
        for _ in range(self.rng.choice([1, 1, 4])):
            self.execute("ROLLBACK TO s")  # which keeps the snapshot, and lets VACUUM FULL in
            time.sleep(self.rng.random() / 5)
            self.execute(f"SET LOCAL enable_seqscan = {self.rng.choice(['on', 'off'])}")
            query = f"TABLE {table} ORDER BY {self.rng.choice(['id', 'amount'])}"
            compare(f"{table} under an old snapshot", self.execute(query), first)
            self.rereads += 1
        if wrong := self.execute(IMBALANCE.format(table)).fetchall():
            raise Violation(f"the copy and the stream of {table} don't add up for {wrong[:5]}")
        self.execute("COMMIT")
