"""A client that owns rows: how its transactions end, and what it may then expect to find."""

from collections.abc import Callable

import psycopg
from psycopg import errors

from reliability.client import Client
from reliability.model import Doubt, Holdings, Item, Outcome
from reliability.schema import IDS_PER_OWNER


class Owner(Client):
    def __init__(self, role: str, number: int, seed: int) -> None:
        super().__init__(f"{role} {number}", seed)
        self.number = number
        self.first_id = self.next_id = number * IDS_PER_OWNER
        self.acknowledged = Holdings()
        self.draft = Holdings()  # what the open transaction sees
        self.doubt: Doubt | None = None
        self.commits = 0
        self.rollbacks = 0
        self.cut_short = 0  # transactions that lost their connection before they asked to commit
        self._repeatable = False

    def can_go_on(self) -> bool:
        return super().can_go_on() and self.doubt is None

    def excuses(self, error: psycopg.Error) -> bool:
        overtaken = self._repeatable and isinstance(error, errors.SerializationFailure)
        return overtaken or super().excuses(error)

    def new_item(self, key: int | None = None) -> Item:
        if key is None:
            key = self.next_id = self.next_id + 1
        # The rare long note sends an inline block's manifest row to TOAST.
        length = 5000 if self.rng.random() < 0.003 else self.rng.choice([0, 4, 20, 60])
        return key, self.rng.randrange(10**6), self.rng.randbytes(length).hex()

    def autocommit(self, change: Callable[[], None]) -> None:
        """Run a change of one statement, which updates the draft before it is sent."""
        self._repeatable = False
        self.draft = self.acknowledged.copy()
        self._end(change, Outcome.WHOLE)

    def transaction(self, body: Callable[[], None]) -> None:
        self._repeatable = self.rng.random() < 0.15
        self.draft = self.acknowledged.copy()
        try:
            self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ" if self._repeatable else "BEGIN")
            body()
        except psycopg.Error:
            self.cut_short += self.connection.closed
            self.rollbacks += not self.connection.closed
            raise

        ending = self.rng.random()
        if ending < 0.1:
            self.rollbacks += 1
            self.execute("ROLLBACK")
        elif ending < 0.25:
            self._two_phases()
        else:
            self._end(lambda: self.execute("COMMIT"), Outcome.WHOLE)

    def savepoint(self, body: Callable[[], None]) -> None:
        """The transaction goes on after an error in here, so nothing of that may remain."""
        before = self.draft.copy()
        self.execute("SAVEPOINT s")
        try:
            body()
            keep = self.rng.random() < 0.6
        except psycopg.Error as error:
            if self.connection.closed or not self.excuses(error):
                raise
            keep = False
        if not keep:
            self.execute("ROLLBACK TO s")
            self.draft = before
        self.execute("RELEASE s")

    def _end(self, request: Callable[[], object], goal: Outcome) -> None:
        self.doubt = Doubt(self.draft, {Outcome.ABSENT, goal})
        try:
            request()
        except psycopg.Error:
            if not self.connection.closed:  # the server has said no
                self.doubt = None
                self.rollbacks += 1
            raise
        self._acknowledge(goal)

    def _two_phases(self) -> None:
        self._end(lambda: self.execute(f"PREPARE TRANSACTION '{self.name}'"), Outcome.PREPARED)
        if self.doubt is None or self.wait_was_cancelled:
            return
        self.execute("SELECT pg_sleep(%s)", [self.rng.random() / 50])

        # A cancel can fail these after they have taken effect, so an error leaves the doubt.
        goal = Outcome.WHOLE if self.rng.random() < 0.8 else Outcome.ABSENT
        self.doubt.possible.add(goal)
        self.execute(f"{'COMMIT' if goal == Outcome.WHOLE else 'ROLLBACK'} PREPARED '{self.name}'")
        self._acknowledge(goal)

    def _acknowledge(self, outcome: Outcome) -> None:
        # Such a statement reports success, but the standby may never hear of it.
        if self.wait_was_cancelled:
            return
        self.doubt = Doubt(self.draft, {outcome}) if outcome == Outcome.PREPARED else None
        if outcome == Outcome.WHOLE:
            self.acknowledged = self.draft
            self.commits += 1
        self.rollbacks += outcome == Outcome.ABSENT
