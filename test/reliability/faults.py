"""Injects faults into a mixed workload, and checks after each that nothing is lost or repeated."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from reliability.checker import Checker
from reliability.history import History
from reliability.injector import Injector
from reliability.model import Outcome
from reliability.servers import MINIMAL, Servers
from reliability.upkeep import TENDED
from reliability.workload import Workload

SETTINGS: dict[str, object] = {"wal_consistency_checking": "all", "shared_buffers": "32MB"}
# The timeout frees clients from the locks of a prepared transaction whose own client is gone,
# and the standby's reader from a lock that replay holds while it waits for that reader's snapshot.
# psycopg's hidden statements for its prepared ones could fail after a commit has succeeded.
CONNECTION: dict[str, Any] = {"options": "-c lock_timeout=1s", "prepare_threshold": None}
# Upkeep soon replaces most of what the release wrote, so a long run upgrades many times.
FAULTS_PER_UPGRADE = 20


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


class Run:
    """Rounds of work on one set of servers, each ended by an event and followed by the checks."""

    def __init__(self, servers: Servers, seed: int, *, minimal: bool, old: bool = False) -> None:
        servers.start(SETTINGS | (MINIMAL if minimal else {}), replicated=not minimal, old=old)
        self.servers = servers
        self.rng = random.Random(seed)
        self.workload = Workload(seed, shrinkable=TENDED)
        self.injector = Injector(servers, self.workload, self.rng)
        self.checker = Checker(self.workload.owners)
        self.history = History(servers.db, self.workload.owners, seed)
        self.faults: Counter[str] = Counter()

    def choose(self, count: int, only: str) -> list[str]:
        """Every kind comes once before any comes again."""
        kinds = [kind for kind in self.injector.kinds if only in kind]
        if not kinds:
            raise ValueError(f"'{only}' is part of none of: {', '.join(self.injector.kinds)}")
        return [kind for _ in range(count) for kind in self.rng.sample(kinds, len(kinds))][:count]

    def inject(self, kinds: list[str]) -> None:
        for kind in kinds:
            self.faults[kind] += 1
            self.round(f"fault {self.faults.total()}: {kind}", self.injector.kinds[kind])

    def round(self, title: str, event: Callable[[], None]) -> None:
        print(title, flush=True)
        standby = self.servers.standby
        with (
            self.workload.running(self.servers.db, **CONNECTION),
            self.workload.reading(standby.database(), **CONNECTION) if standby else nullcontext(),
        ):
            self.workload.advance(self.rng.randint(15, 60))
            event()
        self.check()

    def check(self) -> None:
        primary, standby = self.servers.primary, self.servers.standby
        primary.messages.check(self.injector.expected)
        self.checker.check(self.servers.db)
        self.history.record(self.servers.db)
        self.history.check_some(self.servers.db)
        primary.messages.check(self.injector.expected)
        if standby:
            try:
                standby.catch_up(primary)
                self.checker.check_standby(standby.database())
                self.history.check_some(standby.database())
            finally:
                standby.messages.check([])  # it says best why a standby has died

    def __str__(self) -> str:
        owners, outcomes = self.workload.owners, self.checker.outcomes
        return "\n".join(
            [
                f"{self.faults.total()} faults: {listed(self.faults)}",
                f"statements that they hit: {listed(self.workload.interrupted())}",
                f"acknowledged commits, all there: {sum(o.commits for o in owners)}",
                f"rollbacks, all absent: {sum(o.rollbacks for o in owners)}",
                f"cut short before COMMIT, all absent: {sum(o.cut_short for o in owners)}",
                "in doubt: " + ", ".join(f"{outcomes[each]} {each.value}" for each in Outcome),
                f"inserts delivered exactly once: {self.checker.deliveries}",
                f"reads under an old snapshot: {self.workload.reader.rereads} on the primary,"
                f" {self.workload.standby_reader.rereads} on the standby",
                f"reads of the past: {self.history.reads}",
            ]
        )


def run(
    servers: Servers, count: int, seed: int, *, minimal: bool, only: str = "", upgrade: bool = False
) -> Run:
    this = Run(servers, seed, minimal=minimal, old=upgrade)
    kinds = this.choose(count, only)
    early = 0
    if upgrade:
        early = -(-count // 4)
        for _ in range(early):
            this.round("the release writes", lambda: None)
        this.round("restart with the present build", this.injector.install_present_build)
        this.inject(kinds[:early])
        this.round("update of the extension", this.injector.update_extension)
    this.inject(kinds[early:])
    this.history.check_all(servers.db)
    return this


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__, allow_abbrev=False)
    parser.add_argument("--faults", type=int, default=50, help="how many (50)")
    parser.add_argument("--seed", type=int, default=1, help="of the faults and statements (1)")
    parser.add_argument("--minimal", action="store_true", help="wal_level = minimal, no standby")
    parser.add_argument("--only", default="", metavar="TEXT", help="kinds with this in their name")
    parser.add_argument("--upgrade", action="store_true", help="on what the last release wrote")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="for a failed run's files")
    options = parser.parse_args()
    if options.faults < 1:
        parser.error("--faults must be at least 1")
    way = {"minimal": options.minimal, "only": options.only, "upgrade": options.upgrade}
    batch = FAULTS_PER_UPGRADE if options.upgrade else options.faults
    try:
        for seed, done in enumerate(range(0, options.faults, batch), options.seed):
            print(f"seed {seed}, after {done} faults", flush=True)
            with Servers(options.evidence) as servers:
                print(run(servers, min(batch, options.faults - done), seed, **way), flush=True)
    except Exception:
        print(f"FAILED. The servers' files are in {options.evidence}", file=sys.stderr)
        raise
    print(f"passed {options.faults} faults")


if __name__ == "__main__":
    main()
