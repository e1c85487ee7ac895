"""A connection that works in steps, and knows which errors a fault may cause."""

import random
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from harness import Connection, Database, Row

# Clients wait for each other's locks in any order, and for those of a stranded PREPARE.
CONTENTION = (errors.DeadlockDetected, errors.LockNotAvailable)
INJECTED = (errors.QueryCanceled, errors.DiskFull)


class Violation(Exception):
    """The database has broken a promise."""


class Client:
    connection: Connection
    pid = 0

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.rng = random.Random(f"{seed} {name}")
        self.running: str | None = None  # the first word of the statement under way
        self.steps = 0
        self.interrupted: Counter[str] = Counter()  # by such words
        self.recent: deque[str] = deque(maxlen=30)
        self.wait_was_cancelled = False

    def step(self) -> None:
        raise NotImplementedError

    def can_go_on(self) -> bool:
        return not self.connection.closed

    def connect(self, db: Database, **options: Any) -> None:
        """Keep the connection if it has survived, since what a fault left in it matters too."""
        try:
            if self.pid:
                self.connection.execute("")
                return
        except psycopg.OperationalError:
            self.connection.close()
        self.connection = db.connect(application_name=self.name, **options)
        self.connection.add_notice_handler(self._notice)
        self.pid = self.connection.info.backend_pid

    def execute(self, statement: str, parameters: Any = None) -> psycopg.Cursor[Row]:
        with self.watching(statement):
            return self.connection.execute(statement, parameters)

    @contextmanager
    def watching(self, statement: str) -> Iterator[None]:
        words = statement.split()
        self.recent.append(" ".join(words)[:120])
        self.running = words[0]
        self.wait_was_cancelled = False
        try:
            yield
        except psycopg.Error as error:
            self.recent.append(f"  -> {error.sqlstate} {str(error).splitlines()[0]}")
            if isinstance(error, INJECTED) or self.connection.closed:
                self.interrupted[words[0]] += 1
            raise
        else:
            if self.wait_was_cancelled:
                self.interrupted[words[0]] += 1
        finally:
            self.running = None

    def excuses(self, error: psycopg.Error) -> bool:
        """The server's log is checked for whether the fault of the moment explains the error."""
        if error.diag.message_primary == "checkpoint request failed":
            return True  # all that CHECKPOINT says of a full disk
        return isinstance(error, CONTENTION + INJECTED) or self.connection.closed

    def try_step(self) -> None:
        try:
            self.step()
        except psycopg.Error as error:
            if not self.excuses(error):
                raise
            self._roll_back()
        self.steps += 1

    def _roll_back(self) -> None:
        ended = (TransactionStatus.IDLE, TransactionStatus.UNKNOWN)
        while self.connection.info.transaction_status not in ended:
            try:
                if self.connection.info.transaction_status == TransactionStatus.ACTIVE:
                    self.connection.close()  # libpq is stuck in a COPY that the server has left
                else:
                    self.execute("ROLLBACK")
            except psycopg.Error as error:
                if not self.excuses(error):
                    raise

    def _notice(self, notice: errors.Diagnostic) -> None:
        if "wait for synchronous replication" in (notice.message_primary or ""):
            self.wait_was_cancelled = True
