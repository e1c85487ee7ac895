"""Runs a mixed workload on lasting connections, and fails unless memory and disk level off."""

import argparse
import sys
import time
from pathlib import Path

from reliability import usage
from reliability.checker import Checker
from reliability.client import Violation
from reliability.schema import REBUILT, TRUNCATED
from reliability.servers import Servers
from reliability.usage import KB, MB, Series
from reliability.workload import Workload

# Caches of the default size would take hours to fill, and look like a leak until then.
SETTINGS: dict[str, object] = {"fuse.block_cache_size": "512kB"}
ROUND_SECONDS = 15  # between two checks of all the rows
SAMPLE_SECONDS = 0.25
REST = 8  # so that eight clients together work for 8/9 of the time
MEMORY_RULE = (1.1, 512 * KB)
DISK_RULE = (1.25, 1 * MB)


class Soak:
    def __init__(self, servers: Servers, seed: int) -> None:
        servers.start(SETTINGS, replicated=False)
        self.servers = servers
        # VACUUM FULL of the other tables would hide their growth.
        self.workload = Workload(seed, shrinkable=(TRUNCATED, REBUILT))
        self.checker = Checker(self.workload.owners)
        self.series: dict[str, Series] = {}

    def run(self, seconds: float) -> None:
        rounds = max(round(seconds / 4 / ROUND_SECONDS), 1)
        for quarter in range(4):
            for _ in range(rounds):
                self._round(quarter, seconds / 4 / rounds)
            print(f"{quarter + 1}/4: {self.workload.steps()} steps", flush=True)

    def _round(self, quarter: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        with self.workload.running(self.servers.db, rest=REST):
            while time.monotonic() < end:
                self._record(quarter, "memory", usage.private_memory(self.servers.db), MEMORY_RULE)
                time.sleep(SAMPLE_SECONDS)
        if hit := self.workload.interrupted():
            raise Violation(f"statements were cancelled, or lost their connections: {hit}")
        self._record(quarter, "disk", usage.disk(self.servers.db, self.servers.objects), DISK_RULE)
        self.checker.check(self.servers.db)
        self.servers.primary.messages.check([])

    def _record(
        self, quarter: int, what: str, sizes: dict[str, int], rule: tuple[float, int]
    ) -> None:
        for name, size in sizes.items():
            self.series.setdefault(f"{what}, {name}", Series(*rule)).quarters[quarter].append(size)

    def report(self) -> bool:
        """Print the table, and return whether all is level."""
        print(f"{'median MB in quarter':<28}{1:>7}{2:>7}{3:>7}{4:>7}{'peak':>7}")
        for name, series in sorted(self.series.items()):
            cells = "".join(f"{size / MB:7.1f}" for size in [*series.medians(), series.peak()])
            print(f"{name:<28}{cells}{'' if series.is_level() else '  NOT LEVEL'}")
        commits = sum(owner.commits for owner in self.workload.owners)
        print(f"{commits} commits, and {self.checker.deliveries} inserts delivered exactly once")
        return all(series.is_level() for series in self.series.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="how long (20)")
    parser.add_argument("--seed", type=int, default=1, help="of the statements (1)")
    parser.add_argument("--evidence", type=Path, metavar="DIR", help="for a failed run's files")
    options = parser.parse_args()
    try:
        with Servers(options.evidence) as servers:
            soak = Soak(servers, options.seed)
            soak.run(options.minutes * 60)
            if not soak.report():
                raise Violation("memory or disk has not levelled off")
    except Exception:
        print(f"FAILED. The server's files are in {options.evidence}", file=sys.stderr)
        raise


if __name__ == "__main__":
    main()
