"""Injects faults into a mixed workload, and checks after each that nothing is lost or repeated."""

import argparse
import random
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reliability.checker import Checker
from reliability.injector import Injector
from reliability.model import Outcome
from reliability.servers import MINIMAL, Servers
from reliability.upkeep import TENDED
from reliability.workload import Workload

SETTINGS: dict[str, object] = {"wal_consistency_checking": "all", "shared_buffers": "32MB"}
# The timeout frees clients from the locks of a prepared transaction whose own client is gone.
# psycopg's hidden statements for its prepared ones could fail after a commit has succeeded.
CONNECTION: dict[str, Any] = {"options": "-c lock_timeout=1s", "prepare_threshold": None}


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.most_common())


@dataclass
class Summary:
    faults: Counter[str]
    workload: Workload
    checker: Checker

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
            ]
        )


def check(servers: Servers, checker: Checker, expected: list[str]) -> None:
    servers.primary.messages.check(expected)
    checker.check(servers.db)
    servers.primary.messages.check(expected)
    if servers.standby:
        try:
            servers.standby.catch_up(servers.primary)
            checker.check_standby(servers.standby.database())
        finally:
            servers.standby.messages.check([])  # it says best why a standby has died


def run(servers: Servers, count: int, seed: int, *, minimal: bool, only: str = "") -> Summary:
    servers.start(SETTINGS | (MINIMAL if minimal else {}), replicated=not minimal)
    rng = random.Random(seed)
    workload = Workload(seed, shrinkable=TENDED)
    injector = Injector(servers, workload, rng)
    summary = Summary(Counter(), workload, Checker(workload.owners))
    kinds = [kind for kind in injector.kinds if only in kind]
    if not kinds:
        raise ValueError(f"'{only}' is part of none of: {', '.join(injector.kinds)}")

    # Every kind comes once before any comes again.
    order = [kind for _ in range(count) for kind in rng.sample(kinds, len(kinds))]
    for number, kind in enumerate(order[:count], 1):
        print(f"fault {number}: {kind}", flush=True)
        with workload.running(servers.db, **CONNECTION):
            workload.advance(rng.randint(15, 60))
            injector.kinds[kind]()
        check(servers, summary.checker, injector.expected)
        summary.faults[kind] += 1
    return summary


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=50, help="how many (50)")
    parser.add_argument("--seed", type=int, default=1, help="of the faults and statements (1)")
    parser.add_argument("--minimal", action="store_true", help="wal_level = minimal, no standby")
    parser.add_argument("--only", default="", metavar="TEXT", help="kinds with this in their name")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="for a failed run's files")
    options = parser.parse_args()
    try:
        with Servers(options.evidence) as servers:
            summary = run(
                servers, options.faults, options.seed, minimal=options.minimal, only=options.only
            )
    except Exception:
        print(f"FAILED. The servers' files are in {options.evidence}", file=sys.stderr)
        raise
    print(summary)


if __name__ == "__main__":
    main()
