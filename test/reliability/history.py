"""Remembers what one table held at each check, and asks for it again for the rest of the run."""

import random
from dataclasses import dataclass

import format_reader
from harness import Database, Row
from reliability.checker import compare
from reliability.owner import Owner
from reliability.schema import KEPT
from test_storage_format import rebuilt, stored

CHANGES = "SELECT id, amount, note, metadata$action FROM"
DECODED = 8  # moments that the independent reader gets, since it is slow


@dataclass
class Moment:
    snapshot: str
    point: format_reader.Point
    rows: set[Row]


def current_point(db: Database) -> format_reader.Point:
    _, xmax, running = db.value("SELECT pg_current_snapshot()::text").split(":")
    return format_reader.Point(int(xmax), frozenset(int(x) for x in running.split(",") if x))


def decode(db: Database, table: str, points: list[format_reader.Point]) -> list[list[Row]]:
    """The table's rows at each point, as the independent reader finds them in the files."""
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")  # the worker may be at work
    files = stored(db)
    db.execute("COMMIT")
    return [[v.values for v in rebuilt(db, files, table, point).values()] for point in points]


def difference(old: set[Row], new: set[Row]) -> list[Row]:
    return [(*row, "DELETE") for row in old - new] + [(*row, "INSERT") for row in new - old]


class History:
    def __init__(self, db: Database, owners: list[Owner], seed: int) -> None:
        self.owners = owners
        self.rng = random.Random(seed)
        self.moments: list[Moment] = []
        self.reads = 0
        db.execute(f"ALTER TABLE {KEPT} SET (data_retention_num_snapshots_to_keep = {10**6})")
        db.execute(f"CREATE STREAM {KEPT}_unread ON TABLE {KEPT}")

    def record(self, db: Database) -> None:
        """Call it when the models have passed a check."""
        rows = {row for owner in self.owners for row in owner.acknowledged.rows[KEPT].values()}
        for (snapshot,) in db.rows(f"SELECT snapshot_id FROM fuse_snapshot('{KEPT}') LIMIT 1"):
            self.moments.append(Moment(snapshot, current_point(db), rows))
        # The worker's snapshot may not have reached the standby, but does before this commit ends.
        db.execute(f"COMMENT ON TABLE {KEPT} IS '{len(self.moments)} moments'")

    def check_some(self, db: Database) -> None:
        if self.moments:
            self._check(db, [self.moments[0], *self.rng.choices(self.moments, k=2)])

    def check_all(self, db: Database) -> None:
        if not self.moments:
            return
        self._check(db, self.moments)
        some = self.moments[:: -(-len(self.moments) // DECODED)] + self.moments[-1:]
        for moment, rows in zip(some, decode(db, KEPT, [m.point for m in some]), strict=True):
            compare(f"the files of {KEPT} at {moment.snapshot}", rows, moment.rows)

    def _check(self, db: Database, moments: list[Moment]) -> None:
        now = self.moments[-1].rows
        compare("the unread stream", db.rows(f"{CHANGES} {KEPT}_unread"), difference(set(), now))
        for moment in moments:
            at = f"AT (SNAPSHOT => '{moment.snapshot}')"
            compare(f"{KEPT} {at}", db.rows(f"SELECT * FROM {KEPT} {at}"), moment.rows)
            changes = db.rows(f"{CHANGES} {KEPT} CHANGES (INFORMATION => DEFAULT) {at}")
            compare(f"the changes of {KEPT} {at}", changes, difference(moment.rows, now))
            self.reads += 1
