"""What one client's rows must be, kept outside the database."""

from dataclasses import dataclass, field
from enum import Enum

from reliability.schema import STREAMED, TABLES, TALLY_ROWS

Item = tuple[int, int, str]  # id, amount, note


@dataclass
class Holdings:
    rows: dict[str, dict[int, Item]] = field(default_factory=lambda: {t: {} for t in TABLES})
    # What the append-only streams owe since the last check: each row as it was first inserted.
    inserted: dict[str, list[Item]] = field(default_factory=lambda: {t: [] for t in STREAMED})
    tally: list[int] = field(default_factory=lambda: [0] * TALLY_ROWS)

    def copy(self) -> "Holdings":
        return Holdings(
            {table: dict(rows) for table, rows in self.rows.items()},
            {table: list(items) for table, items in self.inserted.items()},
            list(self.tally),
        )

    def insert(self, table: str, items: list[Item]) -> None:
        self.rows[table].update((item[0], item) for item in items)
        if table in self.inserted:
            self.inserted[table] += items

    def add(self, table: str, key: int, amount: int) -> None:
        _, old, note = self.rows[table][key]
        self.rows[table][key] = (key, old + amount, note)


class Outcome(Enum):
    ABSENT = "absent"
    PREPARED = "prepared"
    WHOLE = "whole"


@dataclass
class Doubt:
    """A transaction whose end the client has asked for, and has not been told of."""

    after: Holdings
    possible: set[Outcome]
