"""A client that compacts, reclusters and vacuums, none of which may change a row."""

import psycopg

from reliability.client import Client
from reliability.schema import KEPT, REBUILT, TABLES

STATEMENTS = (
    "OPTIMIZE TABLE {} COMPACT",
    "OPTIMIZE TABLE {} COMPACT LIMIT 3",
    "OPTIMIZE TABLE {} COMPACT SEGMENT",
    "OPTIMIZE TABLE {} PURGE",
    "OPTIMIZE TABLE {} ALL",
    "VACUUM TABLE {}",
    "VACUUM TABLE {}",
    "VACUUM {}",
    "VACUUM (ANALYZE) {}",
)
SINKS = ("keyed_copy", "stored_copy", "keyed_log", "stored_log")
TENDED = (*(table for table in TABLES if table != KEPT), "stored", "tally", *SINKS)
MANIFESTS = """SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
    WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r'"""


class Upkeep(Client):
    def __init__(self, number: int, seed: int, shrinkable: tuple[str, ...]) -> None:
        super().__init__(f"upkeep {number}", seed)
        self.shrinkable = shrinkable

    def excuses(self, error: psycopg.Error) -> bool:
        # Its writer may drop this table while we wait for the lock.
        dropped = isinstance(error, psycopg.errors.UndefinedTable) and REBUILT in self.recent[-2]
        return dropped or super().excuses(error)

    def step(self) -> None:
        choice = self.rng.random()
        if choice < 0.08:
            self.execute(f"VACUUM FULL {self.rng.choice(self.shrinkable)}")
        elif choice < 0.18:
            self.execute(f"ALTER TABLE sorted RECLUSTER {self.rng.choice(['', 'FINAL'])}")
        elif choice < 0.2:
            self.execute("CHECKPOINT")
        elif choice < 0.24:
            [(manifests,)] = self.execute(MANIFESTS)
            self.execute(f"VACUUM {manifests}")
        else:
            self.execute(self.rng.choice(STATEMENTS).format(self.rng.choice(TENDED)))
