"""Measures a server's private memory and disk, and judges whether they have levelled off."""

import contextlib
import re
import statistics
from pathlib import Path

from harness import Database

KB = 1024
MB = 1024 * KB
PROCESSES = """
    SELECT pid, CASE backend_type WHEN 'client backend' THEN application_name ELSE backend_type END
    FROM pg_stat_activity WHERE application_name <> '' OR backend_type LIKE 'fuse%'"""
# A table that is being dropped has no size.
SIZES = """
    SELECT CASE WHEN c.relnamespace = 'fuse'::regnamespace THEN 'manifests'
                WHEN c.relkind = 'i' THEN 'indexes' ELSE 'tables' END,
           sum(pg_table_size(c.oid))::bigint
    FROM pg_class c JOIN pg_am a ON a.oid = c.relam
    WHERE c.relnamespace = 'fuse'::regnamespace
       OR c.relnamespace = 'public'::regnamespace AND a.amname <> 'heap'
    GROUP BY 1"""


def private_memory(db: Database) -> dict[str, int]:
    """Anonymous memory, resident or swapped, which leaves out shared buffers and the code."""
    sizes = {}
    for pid, name in db.rows(PROCESSES):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{pid}/status").read_text()
            if found := re.findall(r"^(?:RssAnon|VmSwap):\s*(\d+) kB", status, re.MULTILINE):
                sizes[name] = sum(map(int, found)) * KB
    return sizes


def disk(db: Database, objects: Path) -> dict[str, int]:
    sizes = {**dict(db.rows(SIZES)), "objects": 0}
    for path in objects.rglob("*.parquet*"):
        with contextlib.suppress(FileNotFoundError):
            sizes["objects"] += path.stat().st_size
    return sizes


class Series:
    """Samples by the quarter of the run in which they were taken."""

    def __init__(self, factor: float, slack: int) -> None:
        self.quarters: list[list[int]] = [[], [], [], []]
        self._factor = factor
        self._slack = slack

    def medians(self) -> list[float]:
        return [statistics.median(samples) if samples else 0 for samples in self.quarters]

    def peak(self) -> int:
        return max(max(samples, default=0) for samples in self.quarters)

    def is_level(self) -> bool:
        """The first quarter warms caches up. Steady growth from nothing gives a factor of 7/3."""
        _, second, _, last = self.medians()
        return second > 0 and 0 < last <= second * self._factor + self._slack
