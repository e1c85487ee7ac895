"""All the clients, each on a thread of its own for as long as a round lasts."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from harness import Database, wait_until
from reliability.client import Client, Violation
from reliability.consumer import Consumer
from reliability.owner import Owner
from reliability.reader import Reader
from reliability.schema import OWNERS, WRITERS
from reliability.upkeep import Upkeep
from reliability.writer import Writer

PATIENCE = 300  # seconds, after which something is taken to hang


class Workload:
    def __init__(self, seed: int, shrinkable: tuple[str, ...]) -> None:
        self.owners: list[Owner] = [Writer(n, seed) for n in range(WRITERS)]
        self.owners += [Consumer(n, seed) for n in range(WRITERS, OWNERS)]
        self.reader = Reader("reader", seed)
        self.standby_reader = Reader("standby reader", seed, on_standby=True)
        upkeep = [Upkeep(n, seed, shrinkable) for n in (0, 1)]
        self.clients: list[Client] = [*self.owners, *upkeep, self.reader]  # of the primary
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()
        self._failures: list[tuple[Client, Exception]] = []

    @contextmanager
    def running(self, db: Database, rest: float = 0, **options: Any) -> Iterator[None]:
        """After each step a client rests for that many times as long as the step took."""
        for client in self.clients:
            client.connect(db, **options)
        self._stop.clear()
        self._threads = [
            threading.Thread(target=self._work, args=(client, rest), daemon=True)
            for client in self.clients
        ]
        for thread in self._threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
        self.wait(lambda: not self.is_working(), "the clients have stopped")

    @contextmanager
    def reading(self, standby: Database, **options: Any) -> Iterator[None]:
        """Use it within running(). This client outlives the primary, so it is not of the others."""
        self.standby_reader.connect(standby, **options)
        thread = threading.Thread(target=self._work, args=(self.standby_reader, 0), daemon=True)
        thread.start()
        yield
        self._stop.set()
        self.wait(lambda: not thread.is_alive(), "the standby's reader has stopped")
        self.standby_reader.connection.close()  # its server may be the primary by now

    def is_working(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def wait(self, condition: Callable[[], object], what: str) -> None:
        """Wait until the condition holds, and raise what has gone wrong in any client."""
        wait_until(lambda: self._failures or condition(), what, PATIENCE)
        for client, error in self._failures:
            history = "\n    ".join(client.recent)
            raise Violation(f"{client.name}: {error}\n  after:\n    {history}") from error

    def advance(self, steps: int) -> None:
        """Wait for so many more steps of the clients that can still take any."""
        goal = self.steps() + steps
        self.wait(lambda: self.steps() >= goal or not self.is_working(), "the clients have worked")

    def steps(self) -> int:
        return sum(client.steps for client in self.clients)

    def interrupted(self) -> Counter[str]:
        return sum((client.interrupted.copy() for client in self.clients), Counter())

    def _work(self, client: Client, rest: float) -> None:
        try:
            while client.can_go_on() and not self._stop.is_set():
                started = time.monotonic()
                client.try_step()
                self._stop.wait((time.monotonic() - started) * rest)
        except Exception as error:
            self._failures.append((client, error))
