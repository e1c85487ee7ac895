"""Loads the same CSV files into each engine, runs queries.sql, and compares answers and times."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

import duckdb

import common
import query_memory
import workload_report as report
from common import progress
from engines import DuckDB, Engine, Measurement, Postgres, measure

DEFAULT_ROWS = 5_000_000

ENGINES: dict[str, Callable[[], Engine]] = {
    "fuse": lambda: Postgres("fuse", "fuse"),
    "zstd": lambda: Postgres("fuse, zstd", "fuse", compression="zstd"),
    "heap": lambda: Postgres("heap", "heap"),
    "duckdb": DuckDB,
}

# MD5 picks the same twentieth of the rows in every engine.
UPDATES = [
    f"UPDATE {table} SET {column} = {column} + 1 WHERE md5('row ' || {key}) < '0ccccccd'"
    for table, key, column in [
        ("events", "event_id", "duration_ms"),
        ("sales", "sale_id", "price"),
        ("customers", "customer_id", "region_id"),
    ]
]

Queries = dict[str, str]


class Workload:
    """The loaded engines, and the queries on which they have disagreed."""

    def __init__(self, names: list[str], data: Path | None, runs: int) -> None:
        self.runs = runs
        self.engines: dict[str, Engine] = {}
        self.loads: dict[str, report.Load] = {}
        self.wrong: set[str] = set()
        for name in names:
            engine = self.engines[name] = ENGINES[name]()
            progress(f"loading {engine.name}")
            seconds = sum(engine.load(t, common.csv_path(t, data)) for t in common.TABLES)
            engine.settle()
            self.loads[engine.name] = report.Load(seconds, engine.size())
        self.fuse = self.engines["fuse"]

    def among(self, *names: str) -> list[Engine]:
        return [self.engines[name] for name in names if name in self.engines]

    def check(self, name: str, expected: Measurement, found: Measurement) -> None:
        if not found.agrees_with(expected):
            self.wrong.add(name)
            progress(f"DIFFERENT ANSWERS to {name}")
            for each in (expected, found):
                print(f"  {each.engine.name}:", *each.answers, file=sys.stderr)

    def time(self, queries: Queries, engines: list[Engine], judges: list[Engine]) -> report.Times:
        """Time each query on the engines. The judges only give their answers."""
        times: report.Times = {}
        for number, (name, text) in enumerate(queries.items(), 1):
            results = [measure(engine, text, self.runs) for engine in engines]
            for other in results + [measure(judge, text, 0) for judge in judges]:
                self.check(name, other, results[0])
            times[name] = {result.engine.name: result.seconds for result in results}
            figures = (f"{e} {report.milliseconds(t)} ms" for e, t in times[name].items())
            progress(f"{number}/{len(queries)} {name}: {'; '.join(figures)}")
        return times

    def time_updated(self, queries: Queries) -> report.Times:
        judges = self.among("duckdb", "heap")[:1]
        self.fuse.execute("ALTER SYSTEM SET fuse.worker = off")
        self.fuse.execute("SELECT pg_reload_conf()")
        for engine in [self.fuse, *judges]:
            progress(f"updating {engine.name}")
            for update in UPDATES:
                engine.execute(update)
            engine.execute("CHECKPOINT")
        return self.time(queries, [self.fuse], judges)

    def time_tenfold(self, queries: Queries, rows: int) -> report.Times:
        engines = self.among("fuse", "duckdb")
        for engine in engines:
            for copy in range(2, 11):
                progress(f"loading {engine.name}, copy {copy} of 10")
                # More customers with the same keys would make the join a hundred times as large.
                for table in ("events", "sales"):
                    engine.execute(f"INSERT INTO {table} SELECT * FROM {table} LIMIT {rows}")
            engine.settle()
        return self.time(queries, engines, [])

    def peaks(self, queries: Queries) -> dict[str, query_memory.Peak]:
        assert isinstance(self.fuse, Postgres)
        progress("sampling memory")
        return {name: query_memory.measure(self.fuse, text) for name, text in queries.items()}


def read_queries(path: Path) -> Queries:
    text = path.read_text() if path.is_file() else ""
    return dict(re.findall(r"^/\* (\w+) \*/ (.*)$", text, re.MULTILINE))


def parse_arguments() -> argparse.Namespace:
    """Return the options, among them the queries to run, by the name of their file, as "sets"."""
    parser = argparse.ArgumentParser(prog="bench workload", description=__doc__)
    add = parser.add_argument
    add("--rows", type=common.at_least(1000), help=f"a table; {DEFAULT_ROWS:,} by default")
    add("--runs", type=common.at_least(1), default=10, help="the most warm runs of a query")
    add("--data", type=Path, metavar="DIR", help="use the CSV files there, or keep them there")
    add("--engines", type=lambda text: text.split(","), help=f"some of {','.join(ENGINES)}")
    add("--queries", type=Path, metavar="FILE", action="append", help="in place of queries.sql")
    add("--output", type=Path, metavar="DIR", default=common.HERE.parent / "build" / "bench")
    add("names", nargs="*", metavar="QUERY", help="run only these")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--updated", action="store_true", help="also after updating 5%% of the rows")
    add("--tenfold", action="store_true", help="also at ten times the rows")
    arguments = parser.parse_args()

    chosen = arguments.engines or (["fuse", "duckdb"] if arguments.tenfold else ENGINES)
    if "fuse" not in chosen or set(chosen) - set(ENGINES):
        parser.error(f"--engines takes fuse, and any others of {','.join(ENGINES)}")
    arguments.engines = [name for name in ENGINES if name in chosen]
    arguments.data = arguments.data and arguments.data.resolve()
    arguments.sets = {}
    seen: set[str] = set()
    for path in arguments.queries or [common.HERE / "queries.sql"]:
        queries = read_queries(path)
        if not queries:
            parser.error(f"found no line like '/* name */ SELECT ...' in {path}")
        if path.stem in arguments.sets or seen & set(queries):
            parser.error(f"{path} repeats the name of another file or query")
        seen |= set(queries)
        if wanted := {k: v for k, v in queries.items() if k in (arguments.names or queries)}:
            arguments.sets[path.stem] = wanted
    if unknown := set(arguments.names) - seen:
        parser.error(f"there is no query {', '.join(sorted(unknown))}")
    return arguments


def provide_data(directory: Path | None, rows: int | None) -> int:
    """Generate the CSV files unless they exist, and return the rows in a table."""
    if directory and all(common.csv_path(table, directory).exists() for table in common.TABLES):
        with common.csv_path("events", directory).open("rb") as file:
            found = sum(1 for _ in file)
        if rows not in (None, found):
            sys.exit(f"the files in {directory} have {found:,} rows, not {rows:,}")
        common.define_tables()
        return found
    if directory:
        directory.mkdir(parents=True, exist_ok=True)
    common.generate(rows or DEFAULT_ROWS, directory)
    return rows or DEFAULT_ROWS


def main() -> int:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    queries = {name: text for each in arguments.sets.values() for name, text in each.items()}
    rows = provide_data(arguments.data, arguments.rows)
    workload = Workload(arguments.engines, arguments.data, arguments.runs)
    times = workload.time(queries, list(workload.engines.values()), [])
    if arguments.updated:
        for name, row in workload.time_updated(queries).items():
            times[name][report.UPDATED] = row["fuse"]

    parts = [
        f"{rows:,} rows a table; DuckDB {duckdb.__version__}; {common.describe_machine()}.",
        report.describe_loads(workload.loads),
    ]
    for number, (title, names) in enumerate(arguments.sets.items()):
        own = {name: times[name] for name in names}
        chart = f"workload-{title}.svg" if number else "workload.svg"
        (arguments.output / chart).write_text(report.draw(own, rows))
        parts += [f"![Query times]({chart})", report.describe_times(title, own)]
    if arguments.tenfold:
        larger, peaks = workload.time_tenfold(queries, rows), workload.peaks(queries)
        parts.append(report.describe_growth(times, larger, peaks, query_memory.hash_memory_limit()))
    if workload.wrong:
        parts.append(f"THE ANSWERS DIFFER on {', '.join(sorted(workload.wrong))}.")
    elif len(workload.engines) > 1:
        parts.append(f"The engines agree on all {len(queries)} answers.")

    markdown = "\n\n".join(parts)
    (arguments.output / "workload.md").write_text(markdown + "\n")
    print(f"\n{markdown}\n")
    progress(f"wrote workload.md and its charts to {arguments.output}")
    return 1 if workload.wrong else 0


if __name__ == "__main__":
    sys.exit(main())
