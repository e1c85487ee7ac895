"""Loads the same CSV files into each engine, runs queries.sql, and compares answers and times."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from psycopg import sql

import common
from common import Row, progress

# As in ClickBench's score, so that the fastest queries don't decide it.
SCORE_OFFSET_SECONDS = 0.010


class Engine(Protocol):
    name: str

    def load(self) -> float:
        """Load the CSV files, get ready for queries, and return the seconds that loading took."""

    def size(self) -> int:
        """Return the bytes that the tables take."""

    def query(self, text: str) -> list[Row]: ...


class Postgres:
    """The tables under one access method, in a schema of their own."""

    def __init__(self, method: str) -> None:
        self.name = method
        self.connection = common.connect()
        schema = sql.Identifier(f"on_{method}")
        self.connection.execute(sql.SQL("CREATE SCHEMA {0}; SET search_path = {0}").format(schema))

    def load(self) -> float:
        seconds = 0.0
        for table in common.TABLES:
            name, path = sql.Identifier(table), str(common.csv_path(table))
            common.create_table(self.connection, table, self.name)
            copy = sql.SQL("COPY {} FROM {} (FORMAT csv)").format(name, path)
            seconds += common.timed(self.connection, copy)
            self.connection.execute(sql.SQL("VACUUM ANALYZE {}").format(name))
        self.connection.execute("CHECKPOINT")
        return seconds

    def size(self) -> int:
        query = "SELECT sum(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) name"
        size = int(common.value(self.connection, query, list(common.TABLES)))
        if self.name == "fuse":
            manifests = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
                           WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r'"""
            size += int(common.value(self.connection, manifests))
        return size

    def query(self, text: str) -> list[Row]:
        return self.connection.execute(text).fetchall()


@dataclass
class Result:
    """What was measured on one engine."""

    engine: Engine
    load_seconds: float
    size: int
    seconds: dict[str, float] = field(default_factory=dict)
    answers: dict[str, set[str]] = field(default_factory=dict)

    def measure(self, name: str, text: str, runs: int) -> None:
        """Record the best time after one run to warm up, and what every run answered."""
        times = []
        for _ in range(1 + runs):
            start = time.perf_counter()
            rows = self.engine.query(text)
            times.append(time.perf_counter() - start)
            # As text, since Decimal("1.0") == Decimal("1.00").
            self.answers.setdefault(name, set()).add(repr(rows))
        self.seconds[name] = min(times[1:])

    def score_seconds(self) -> float:
        return statistics.geometric_mean(t + SCORE_OFFSET_SECONDS for t in self.seconds.values())


def read_queries() -> dict[str, str]:
    text = (common.HERE / "queries.sql").read_text()
    return dict(re.findall(r"^/\* (\w+) \*/ (.*)$", text, re.MULTILINE))


def report(results: list[Result]) -> None:
    """Print each figure for every engine, and how many times better than the first the rest are."""
    baseline, *others = results

    def line(label: str, figure: Callable[[Result], float]) -> list[str]:
        ratios = (f"{figure(baseline) / figure(other):.2f}" for other in others)
        return [label, *(f"{figure(result):,.1f}" for result in results), *ratios]

    def query_line(name: str) -> list[str]:
        return line(f"{name}, ms", lambda result: result.seconds[name] * 1000)

    common.print_table(
        [
            "",
            *(result.engine.name for result in results),
            *(f"{baseline.engine.name} / {other.engine.name}" for other in others),
        ],
        [
            *map(query_line, baseline.seconds),
            line("geometric mean of time + 10 ms", lambda result: result.score_seconds() * 1000),
            line("load, s", lambda result: result.load_seconds),
            line("size, MB", lambda result: result.size / common.MEGABYTE),
        ],
    )


def compare_answers(results: list[Result]) -> bool:
    baseline, *others = results
    wrong = [
        (name, other)
        for name, expected in baseline.answers.items()
        for other in others
        if other.answers[name] != expected
    ]
    for name, other in wrong:
        print(f"\nWRONG ANSWER to {name}")
        for result in (baseline, other):
            print(f"  {result.engine.name}:", *result.answers[name])
    if not wrong:
        print(f"\nAll {len(baseline.answers)} answers are the same as {baseline.engine.name}'s.")
    return not wrong


def main() -> int:
    queries = read_queries()
    parser = argparse.ArgumentParser(prog="bench workload", description=__doc__)
    parser.add_argument("--rows", type=common.at_least(1000), default=5_000_000, help="a table")
    parser.add_argument("--runs", type=common.at_least(1), default=3, help="warm runs a query")
    parser.add_argument("names", nargs="*", metavar="QUERY", help="run only these")
    arguments = parser.parse_args()
    names = arguments.names or list(queries)
    if unknown := set(names) - set(queries):
        parser.error(f"queries.sql has no {', '.join(sorted(unknown))}")

    common.generate(arguments.rows)
    engines: list[Engine] = [Postgres("heap"), Postgres("fuse")]
    results = []
    for engine in engines:
        progress(f"loading {engine.name}")
        results.append(Result(engine, engine.load(), engine.size()))
    for number, name in enumerate(names, 1):
        for result in results:
            result.measure(name, queries[name], arguments.runs)
        times = ", ".join(f"{r.engine.name} {r.seconds[name] * 1000:.1f} ms" for r in results)
        progress(f"{number}/{len(names)} {name}: {times}")

    print(f"\n{arguments.rows:,} rows a table; {common.describe_machine()}")
    report(results)
    return 0 if compare_answers(results) else 1


if __name__ == "__main__":
    sys.exit(main())
