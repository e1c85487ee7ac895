"""Times queries.sql on tables in S3, served by MinIO on loopback, and on local ones."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import common
import workload
import workload_report as report
from common import progress
from engines import Measurement, Postgres, measure

sys.path.append(str(common.HERE.parent / "test"))

from harness import Cluster
from s3 import Bucket, Minio

LOCAL, REMOTE = "local", "S3"


def parse_arguments() -> argparse.Namespace:
    """Return the options, among them the text of the queries to run as "queries"."""
    parser = argparse.ArgumentParser(prog="bench objects", description=__doc__)
    add = parser.add_argument
    add("--rows", type=common.at_least(1000), help=f"a table; {workload.DEFAULT_ROWS:,} by default")
    add("--runs", type=common.at_least(1), default=10, help="the most warm runs of a query")
    add("--data", type=Path, metavar="DIR", help="use the CSV files there, or keep them there")
    add("--compression", choices=["zstd", "lz4", "snappy", "none"], default="zstd")
    add("names", nargs="*", metavar="QUERY", help="run only these")
    arguments = parser.parse_args()

    arguments.data = arguments.data and arguments.data.resolve()
    queries = workload.read_queries(common.HERE / "queries.sql")
    if unknown := set(arguments.names) - set(queries):
        parser.error(f"there is no query {', '.join(sorted(unknown))}")
    arguments.queries = {name: queries[name] for name in arguments.names or queries}
    return arguments


def load(engine: Postgres, data: Path | None) -> float:
    """Fill an engine's tables, and return the seconds that it took."""
    progress(f"loading {engine.name}")
    seconds = sum(engine.load(table, common.csv_path(table, data)) for table in common.TABLES)
    engine.settle()
    return seconds


def run_cold(cluster: Cluster, engine: Postgres, text: str) -> Measurement:
    """Run a query once, after a restart has emptied shared buffers and the cache of objects."""
    cluster.run("pg_ctl", "restart", "-s", "-D", cluster.data, "-l", cluster.log)
    engine.connection = engine.connect()
    return measure(engine, text, 0)


def print_times(warm: report.Times, cold: report.Times) -> None:
    header, rows, total = ["query, ms"], [[name] for name in warm], ["**total**"]
    for title, times in (("warm", warm), ("cold", cold)):
        header += [f"{LOCAL}, {title}", f"{REMOTE}, {title}", "ratio"]
        pairs = [(each[LOCAL], each[REMOTE]) for each in times.values()]
        pairs.append((sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)))
        for row, (local, remote) in zip([*rows, total], pairs, strict=True):
            row += [
                report.milliseconds(local),
                report.milliseconds(remote),
                f"{remote / local:.2f}",
            ]
    common.print_table(header, [*rows, total])


def compare(bucket: Bucket, arguments: argparse.Namespace) -> int:
    """Load both kinds of table, print their times, and return 1 if their answers differ."""
    rows = workload.provide_data(arguments.data, arguments.rows)
    cluster = Cluster(Path(os.environ["SANDBOX"]))
    bucket.attach(cluster.database(os.environ.get("PGDATABASE", "postgres")))
    engines = [
        Postgres(LOCAL, "fuse", compression=arguments.compression),
        Postgres(REMOTE, "fuse", compression=arguments.compression, storage_uri=bucket.uri),
    ]
    loads = [f"{engine.name} {load(engine, arguments.data):.1f} s" for engine in engines]

    warm, cold = {}, {}
    for name, text in arguments.queries.items():
        progress(f"{name}, warm")
        warm[name] = [measure(engine, text, arguments.runs) for engine in engines]
    for name, text in arguments.queries.items():
        progress(f"{name}, cold")
        cold[name] = [run_cold(cluster, engine, text) for engine in engines]

    print(f"\n{rows:,} rows a table; {arguments.compression}; {common.describe_machine()}.")
    print(f"Loading: {', '.join(loads)}. The bucket has {len(bucket.keys()):,} objects.")
    print_times(seconds_of(warm), seconds_of(cold))
    wrong = [n for n in warm if not all(m.agrees_with(warm[n][0]) for m in warm[n] + cold[n])]
    print(f"\nTHE ANSWERS DIFFER on {', '.join(wrong)}." if wrong else "\nAll answers agree.")
    return 1 if wrong else 0


def seconds_of(results: dict[str, list[Measurement]]) -> report.Times:
    return {name: {m.engine.name: m.seconds for m in each} for name, each in results.items()}


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="minio-") as directory:
        minio = Minio(os.environ["FUSE_MINIO"], Path(directory))
        try:
            return compare(Bucket(minio), arguments)
        finally:
            minio.stop()


if __name__ == "__main__":
    sys.exit(main())
