"""The systems that the analytic workload compares, and what is measured on each."""

import datetime
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Protocol

import duckdb
from psycopg import sql

import common
from common import Row

# Slow queries get fewer warm runs, since noise is a smaller part of their time.
WARM_SECONDS = 1.0


class Engine(Protocol):
    """A system with the workload's tables, which are empty at first."""

    name: str

    def load(self, table: str, path: Path) -> float:
        """Append a CSV file, and return the seconds that it took."""

    def settle(self) -> None:
        """Get ready for queries."""

    def size(self) -> int:
        """Return the bytes that the tables take, when asked before another engine loads."""

    def execute(self, text: str) -> list[Row]: ...


class Postgres:
    """The tables under one access method, in a schema of their own."""

    def __init__(
        self, name: str, method: str, tables: Sequence[str] = common.TABLES, /, **options: str
    ) -> None:
        self.name = name
        self.tables = tables
        self.schema = sql.Identifier(f"on {name}")
        self.connection = self.connect()
        self.connection.execute(sql.SQL("CREATE SCHEMA {}").format(self.schema))
        self.others_manifests = self.manifest_bytes()
        for table in tables:
            common.create_table(self.connection, table, method, **options)

    def connect(self) -> common.Connection:
        connection = common.connect()
        connection.execute(sql.SQL("SET search_path = {}").format(self.schema))
        return connection

    def load(self, table: str, path: Path) -> float:
        copy = sql.SQL("COPY {} FROM {} (FORMAT csv)").format(sql.Identifier(table), str(path))
        return common.timed(self.connection, copy)

    def settle(self) -> None:
        self.execute(f"VACUUM ANALYZE {', '.join(self.tables)}")
        self.execute("CHECKPOINT")

    def manifest_bytes(self) -> int:
        query = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                   WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r'"""
        return int(common.value(self.connection, query))

    def size(self) -> int:
        query = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) name"
        tables = int(common.value(self.connection, query, list(self.tables)))
        return tables + self.manifest_bytes() - self.others_manifests

    def execute(self, text: str) -> list[Row]:
        cursor = self.connection.execute(text)
        return cursor.fetchall() if cursor.description else []


class DuckDB:
    """A database file in DuckDB's own format, with PostgreSQL's NULLs and division."""

    name = "DuckDB"

    def __init__(self, tables: Sequence[str] = common.TABLES) -> None:
        self.path = Path(os.environ["SANDBOX"], "workload.duckdb")
        self.connection = duckdb.connect(self.path, config={"threads": 2})
        self.execute("SET enable_progress_bar = false")
        self.execute("SET default_null_order = 'NULLS_LAST_ON_ASC_FIRST_ON_DESC'")
        self.execute("SET integer_division = true")
        columns = """SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', '
                                       ORDER BY attnum)
                     FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0"""
        with common.connect() as postgres:
            for table in tables:
                definition = common.value(postgres, columns, f"source.{table}")
                self.execute(f"CREATE TABLE {table} ({definition})")

    def load(self, table: str, path: Path) -> float:
        quoted = str(path).replace("'", "''")
        start = time.perf_counter()
        self.execute(
            f"COPY {table} FROM '{quoted}' (FORMAT csv, HEADER false, ALLOW_QUOTED_NULLS false)"
        )
        return time.perf_counter() - start

    def settle(self) -> None:
        self.execute("CHECKPOINT")

    def size(self) -> int:
        return self.path.stat().st_size

    def execute(self, text: str) -> list[Row]:
        return self.connection.execute(text).fetchall()


@dataclass
class Measurement:
    """A query's best time on an engine, and the different answers of its runs."""

    engine: Engine
    seconds: float
    answers: list[list[Row]]

    def agrees_with(self, other: "Measurement") -> bool:
        strict = isinstance(self.engine, Postgres) and isinstance(other.engine, Postgres)
        return all(
            same_rows(mine, theirs, strict) for mine in self.answers for theirs in other.answers
        )


def measure(engine: Engine, text: str, runs: int) -> Measurement:
    """Run a query once to warm up, and then at most so many times."""
    times: list[float] = []
    answers = {}
    while len(times) <= runs and sum(times[1:]) < WARM_SECONDS:
        start = time.perf_counter()
        rows = engine.execute(text)
        times.append(time.perf_counter() - start)
        if "ORDER BY" not in text.upper():
            rows.sort(key=lambda row: [str(cell) for cell in row])
        answers[repr(rows)] = rows
    return Measurement(engine, min(times[1:] or times), list(answers.values()))


def same_rows(left: list[Row], right: list[Row], strict: bool) -> bool:
    return len(left) == len(right) and all(
        same_value(a, b, strict)
        for left_row, right_row in zip(left, right, strict=True)
        for a, b in zip(left_row, right_row, strict=True)
    )


def same_value(a: object, b: object, strict: bool) -> bool:
    """Compare digit for digit if strict, and otherwise across the types that engines choose."""
    if repr(a) == repr(b):  # Not ==, for which 1.0 is 1.00.
        return True
    if strict:
        return isinstance(a, float) and isinstance(b, float) and math.isclose(a, b, rel_tol=1e-11)
    if isinstance(a, int | float | Decimal) and isinstance(b, int | float | Decimal):
        inexact = isinstance(a, float) or isinstance(b, float)
        return math.isclose(a, b, rel_tol=1e-9) if inexact else a == b
    if isinstance(a, datetime.date) and isinstance(b, datetime.date):
        return str(a).removesuffix(" 00:00:00") == str(b).removesuffix(" 00:00:00")
    return a == b
