"""Compares the database with the clients' models, while they stand still."""

from collections import Counter
from collections.abc import Iterable

from psycopg import errors

from harness import Database, Row, wait_until
from reliability.client import Violation
from reliability.model import Holdings, Outcome
from reliability.owner import Owner
from reliability.schema import (
    IDS_PER_OWNER,
    OWNERS,
    SHARED,
    STREAMED,
    TABLES,
    consume_changes,
    consume_inserts,
)

INDEXES = """
    SELECT c.oid::regclass::text FROM pg_class c
    WHERE relkind = 'i' AND relnamespace IN ('public'::regnamespace, 'fuse'::regnamespace)"""


def compare(what: str, found: Iterable[Row], expected: Iterable[Row]) -> None:
    have, want = Counter(found), Counter(expected)
    if have != want:
        lost, extra = sorted((want - have).elements()), sorted((have - want).elements())
        raise Violation(
            f"{what}: {len(lost)} rows lost {str(lost[:3])[:300]},"
            f" {len(extra)} rows too many {str(extra[:3])[:300]}"
        )


def read_holdings(db: Database, tables: Iterable[str]) -> list[Holdings]:
    """Each owner's rows, as the database has them."""
    found = [Holdings() for _ in range(OWNERS)]
    for table in tables:
        rows = db.rows(f"TABLE {table}")
        compare(f"the keys of {table}", (row[:1] for row in rows), {row[:1] for row in rows})
        for row in rows:
            found[row[0] // IDS_PER_OWNER].rows[table][row[0]] = row
    tally = db.rows("TABLE tally ORDER BY id")
    for number, holdings in enumerate(found):
        holdings.tally = [row[1 + number] for row in tally]
    return found


def compare_holdings(who: str, found: Holdings, model: Holdings, tables: Iterable[str]) -> None:
    for table in tables:
        compare(f"{table} of {who}", found.rows[table].values(), model.rows[table].values())
    compare(f"tally of {who}", enumerate(found.tally), enumerate(model.tally))


class Checker:
    def __init__(self, owners: list[Owner]) -> None:
        self.owners = owners
        self.outcomes: Counter[Outcome] = Counter()  # of the transactions that were in doubt
        self.deliveries = 0

    def check(self, db: Database) -> None:
        self._await_departed(db)
        self._finish_prepared(db)
        self._check_rows(db)
        self._check_indexes(db)
        self._check_streams(db)
        self._check_storage(db)

    def check_standby(self, db: Database) -> None:
        """The standby must have replayed all that the last check saw."""
        while True:
            try:
                return self._check_rows(db)
            except errors.SerializationFailure:
                continue  # the primary's worker has reused a block meanwhile

    def _await_departed(self, db: Database) -> None:
        """A backend that has lost its client may still be ending its transaction."""
        names = [owner.name for owner in self.owners if owner.connection.closed]
        query = "SELECT FROM pg_stat_activity WHERE application_name = ANY (%s)"
        wait_until(lambda: not db.rows(query, [names]), "the backends of lost clients are gone")

    def _finish_prepared(self, db: Database) -> None:
        prepared = {name for (name,) in db.rows("SELECT gid FROM pg_prepared_xacts")}
        # A prepared TRUNCATE or ALTER keeps the other tables locked.
        found = read_holdings(db, SHARED) if prepared else []
        for owner in self.owners:
            doubt = owner.doubt
            if owner.name not in prepared:
                if doubt and doubt.possible == {Outcome.PREPARED}:
                    raise Violation(f"the prepared transaction of {owner.name} is lost")
                continue
            if doubt is None or Outcome.PREPARED not in doubt.possible:
                raise Violation(f"a finished transaction of {owner.name} is still prepared")
            compare_holdings(owner.name, found[owner.number], owner.acknowledged, SHARED)
            self.outcomes[Outcome.PREPARED] += 1
            if owner.rng.random() < 0.7:
                db.execute(f"COMMIT PREPARED '{owner.name}'")
                owner.acknowledged = doubt.after
            else:
                db.execute(f"ROLLBACK PREPARED '{owner.name}'")
            owner.doubt = None

    def _check_rows(self, db: Database) -> None:
        for owner, found in zip(self.owners, read_holdings(db, TABLES), strict=True):
            if owner.doubt:
                self._settle(db, owner, found)
            compare_holdings(owner.name, found, owner.acknowledged, TABLES)

    def _settle(self, db: Database, owner: Owner, found: Holdings) -> None:
        """Take the outcome that the rows suggest. The comparison then holds them to all of it."""
        assert owner.doubt
        before, after, possible = owner.acknowledged, owner.doubt.after, owner.doubt.possible
        whole = (found.rows, found.tally) == (after.rows, after.tally)
        if whole and (before.rows, before.tally) == (after.rows, after.tally):
            # It deleted all that it inserted, if anything, so only a stream can tell.
            whole = all(self._was_inserted(db, table, owner, after) for table in STREAMED)
        if Outcome.ABSENT not in possible or (whole and Outcome.WHOLE in possible):
            owner.acknowledged = after
        self.outcomes[Outcome.WHOLE if owner.acknowledged is after else Outcome.ABSENT] += 1
        owner.doubt = None

    def _was_inserted(self, db: Database, table: str, owner: Owner, model: Holdings) -> bool:
        query = f"""SELECT count(*) FROM (SELECT id FROM {table}_log UNION ALL
                    SELECT id FROM {table}_inserts) s WHERE id / %s = %s"""
        return bool(db.value(query, [IDS_PER_OWNER, owner.number]) == len(model.inserted[table]))

    def _check_indexes(self, db: Database) -> None:
        for (index,) in db.rows(INDEXES):
            try:
                db.execute("SELECT bt_index_check(%s::regclass, heapallindexed => true)", [index])
            except (errors.IndexCorrupted, errors.DataCorrupted) as error:
                raise Violation(f"amcheck of {index}: {error}") from error

        # amcheck finds a row without its entry, but not an entry that leads to another's row.
        db.execute("SET enable_seqscan = off; SET enable_sort = off")
        for table in TABLES:
            rows = [row for owner in self.owners for row in owner.acknowledged.rows[table].values()]
            for column in ("id", "amount"):
                found = db.rows(f"SELECT id, amount FROM {table} ORDER BY {column}")
                compare(f"{table} by its index on {column}", found, (row[:2] for row in rows))
        db.execute("RESET enable_seqscan; RESET enable_sort")

    def _check_streams(self, db: Database) -> None:
        for table in STREAMED:
            db.execute(f"{consume_changes(table)}; {consume_inserts(table)}")
            source = db.rows(f"SELECT id, 1, amount, hashtext(note) FROM {table}")
            compare(f"the copy of {table}", db.rows(f"TABLE {table}_copy"), source)

            owed = [item for owner in self.owners for item in owner.acknowledged.inserted[table]]
            compare(f"the inserts into {table}", db.rows(f"TABLE {table}_log"), owed)
            self.deliveries += len(owed)
            db.execute(f"TRUNCATE {table}_log")
            for owner in self.owners:
                owner.acknowledged.inserted[table].clear()

    def _check_storage(self, db: Database) -> None:
        problems = db.rows("SELECT t.name, c.* FROM fuse.tables t, fuse.check(t.relid) c")
        if problems:
            raise Violation(f"fuse.check reports {problems[:5]}")
