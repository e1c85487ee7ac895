"""Runs TPC-H, TPC-DS, or ELT queries on TPC-H's tables, and compares answers and times."""

import argparse
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import psycopg

import chart
import common
import workload_report as report
from common import Row, progress
from engines import DuckDB, Engine, Measurement, Postgres, measure, same_rows
from workload import Queries, read_queries

STOP_SECONDS = 10

# The tables of each suite, and the file with its queries if they aren't the standard ones.
SUITES = {
    "tpch": ("TPC-H", "tpch", None),
    "tpcds": ("TPC-DS", "tpcds", None),
    "elt": ("ELT queries", "tpch", "elt.sql"),
    "holdout": ("Held-out ELT queries", "tpch", "elt_holdout.sql"),
}

# Nodes that pass batches on as they are.
BATCH_NODES = {"Custom Scan", "Append", "Subquery Scan", "Result"}


def tables_in(directory: Path) -> list[str]:
    return re.findall(r"CREATE TABLE (\w+)", (directory / "schema.sql").read_text())


def generate(suite: str, scale: str) -> Path:
    """Return the directory with a suite's tables and queries."""
    command = [str(common.HERE.parent / "scripts/get-tpc"), suite, scale]
    return Path(subprocess.check_output(command, text=True).strip())


def create_engines(directory: Path, names: list[str]) -> dict[str, Engine]:
    """Make the engines, each with empty tables like those in a directory."""
    tables = tables_in(directory)
    with common.connect() as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS fuse_stream")
        connection.execute("CREATE SCHEMA source; SET search_path = source")
        connection.execute((directory / "schema.sql").read_text())
    makers: dict[str, Callable[[], Engine]] = {
        "fuse": lambda: Postgres("fuse", "fuse", tables),
        "heap": lambda: Postgres("heap", "heap", tables),
        "duckdb": lambda: DuckDB(tables),
    }
    return {name: makers[name]() for name in names}


def load(directory: Path, names: list[str]) -> dict[str, Engine]:
    engines = create_engines(directory, names)
    for engine in engines.values():
        progress(f"loading {engine.name}")
        for table in tables_in(directory):
            engine.load(table, directory / f"{table}.csv")
        engine.settle()
        if isinstance(engine, Postgres):
            engine.execute(f"SET statement_timeout = '{STOP_SECONDS}s'")
    return engines


def measure_or_stop(engine: Engine, text: str, runs: int) -> Measurement:
    try:
        return measure(engine, text, runs)
    except psycopg.errors.QueryCanceled:
        return Measurement(engine, STOP_SECONDS, [])


def in_any_order(rows: list[Row]) -> list[Row]:
    """Sort rows alike, whichever types an engine has chosen for their numbers."""

    def key(cell: Any) -> str:
        return str(cell) if isinstance(cell, str | None) or hasattr(cell, "year") else f"{cell:.5e}"

    return sorted(rows, key=lambda row: [key(cell) for cell in row])


def agree(ours: Measurement, other: Measurement) -> bool:
    """Compare all answers. Some ORDER BY clauses leave ties, so then the order may differ."""
    strict = isinstance(other.engine, Postgres)
    return all(
        same_rows(a, b, strict) or same_rows(in_any_order(a), in_any_order(b), strict)
        for a in ours.answers
        for b in other.answers
    )


def plan_nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", []):
        yield from plan_nodes(child)


def stock_rows(engine: Engine, text: str) -> int:
    """Count the rows that PostgreSQL's own nodes take in, one by one."""
    [([explained],)] = engine.execute(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {text}")
    return sum(
        round(child["Actual Rows"] * child["Actual Loops"])
        for node in plan_nodes(explained["Plan"])
        if node["Node Type"] not in BATCH_NODES
        for child in node.get("Plans", [node])
        if child is node or child["Parent Relationship"] != "InitPlan"
    )


def run(
    title: str, queries: Queries, engines: dict[str, Engine], runs: int
) -> tuple[report.Times, str]:
    """Return the times, and the report, which says in capitals if answers differ."""
    times: report.Times = {}
    tuples = {}
    wrong = []
    for name, text in queries.items():
        ours, *others = (measure_or_stop(engine, text, runs) for engine in engines.values())
        times[name] = {each.engine.name: each.seconds for each in (ours, *others)}
        tuples[name] = f"{stock_rows(ours.engine, text):,}" if ours.answers else "stopped"
        if not all(agree(ours, other) for other in others):
            wrong.append(name)
        figures = (f"{e} {report.milliseconds(t)} ms" for e, t in times[name].items())
        progress(f"{name}: {'; '.join(figures)}")

    lines = [report.describe_times(title, times, {"rows in stock nodes": tuples})]
    for engine in engines.values():
        if stopped := sum(row[engine.name] >= STOP_SECONDS for row in times.values()):
            lines.append(f"{stopped} of {len(times)} were stopped on {engine.name}.")
    lines.append(f"THE ANSWERS DIFFER on {', '.join(wrong)}." if wrong else "The answers agree.")
    return times, "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench tpc", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="+", choices=SUITES, metavar="SUITE", help=f"some of {', '.join(SUITES)}")
    add("--scale", default="1")
    add("--untuned", action="store_true", help="with postgresql.conf as initdb writes it")
    add("--heap", action="store_true", help="on heap tables too, which takes minutes")
    add("--only", type=lambda text: text.split(","), metavar="QUERIES")
    add("--runs", type=common.at_least(1), default=5, help="the most warm runs of a query")
    add("--output", type=Path, metavar="DIR", default=common.HERE.parent / "build" / "bench")
    arguments = parser.parse_args()
    if len({SUITES[suite][1] for suite in arguments.suites}) > 1:
        parser.error("tpcds has other tables than the rest, and so runs alone")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    directory = generate(SUITES[arguments.suites[0]][1], arguments.scale)
    engines = load(directory, ["fuse", *["heap"] * arguments.heap, "duckdb"])
    print(f"\nScale {arguments.scale}; DuckDB {duckdb.__version__}; {common.describe_machine()}.")

    failed = False
    for suite in arguments.suites:
        title, _, file = SUITES[suite]
        standard = {path.stem: path.read_text() for path in sorted(directory.glob("queries/*.sql"))}
        queries = read_queries(common.HERE / file) if file else standard
        chosen = {name: queries[name] for name in queries if name in (arguments.only or queries)}
        if not chosen:
            continue
        times, text = run(title, chosen, engines, arguments.runs)
        legend = {
            name: f"{name}, {report.score(times, name):.2f}" for name in report.engines_of(times)
        }
        draw = chart.draw if file else chart.draw_columns
        picture = draw(f"{title} at scale {arguments.scale}: times and scores", times, legend)
        (arguments.output / f"{suite}.svg").write_text(picture)
        (arguments.output / f"{suite}.md").write_text(text + "\n")
        print(f"\n{text}")
        failed |= "DIFFER" in text
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
