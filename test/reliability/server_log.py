"""Finds in a server's log what the injected fault doesn't explain."""

import re
from pathlib import Path

from reliability.client import Violation

PREFIX = "%m [%p] %e "
ALARMING = re.compile(
    r"\] \w{5} (WARNING|ERROR|FATAL|PANIC):|TRAP:|terminated by signal|Sanitizer|runtime error:"
    r"|exited with exit code (?!1$)"
)
# Contention, autovacuum and workers that give way, and a standby that looks for its primary.
ORDINARY = (
    r"\] (40001|40P01|55P03|57014|57P03) (ERROR|FATAL):",
    r"42P01 (ERROR:  relation with OID|WARNING:  skipping \w+ of .rebuilt)",  # see upkeep.py
    r"57P01 FATAL:  terminating (background worker|autovacuum|walreceiver)",
    r"FATAL:  could not (connect to the primary|(receive|send) data \w+ WAL|send end-of)",
    r"FATAL:  streaming replication receiver .* could not connect",
    r"WARNING:  unexpected directory entry .* found in pg_tblspc",  # an in-place tablespace
)


class ServerLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._checked = 0

    def unchecked(self) -> str:
        with self._path.open("rb") as file:
            file.seek(self._checked)
            return file.read().decode("latin-1")

    def has(self, pattern: str) -> bool:
        return re.search(pattern, self.unchecked(), re.DOTALL) is not None

    def check(self, expected: list[str]) -> None:
        text = self.unchecked()
        text = text[: text.rfind("\n") + 1]
        self._checked += len(text)
        excused = re.compile("|".join([*ORDINARY, *expected]))
        lines = [x for x in text.splitlines() if ALARMING.search(x) and not excused.search(x)]
        if lines:
            raise Violation("\n  ".join([f"{self._path} has:", *lines[:10]]))
