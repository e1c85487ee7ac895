"""Times one-row transactions and key lookups beside heap, and measures awkward COPYs' memory."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from psycopg import sql

import common
from common import progress
from scaling import measure

METHODS = ("heap", "fuse")
CLIENTS = 4
COLUMNS = "id bigint, account int, amount numeric(12, 2), note text"
INSERT = "INSERT INTO trickle_{method} VALUES (:id, :id % 1000, 12.50, 'a short note');"
LOOKUP = "SELECT * FROM keyed_{method} WHERE id = :id;"

# A name, pgbench's statement, and synchronous_commit.
WORKLOADS = (
    ("one-row INSERT", INSERT, "on"),
    ("one-row INSERT, synchronous_commit off", INSERT, "off"),
    ("primary key lookup", LOOKUP, "on"),
)


def create_tables(connection: common.Connection, method: str, rows: int) -> None:
    connection.execute(
        f"""CREATE TABLE trickle_{method} ({COLUMNS}) USING {method};
            CREATE TABLE keyed_{method} ({COLUMNS}) USING {method};
            INSERT INTO keyed_{method}
                SELECT i, i % 1000, i / 100.0, md5(i::text) FROM generate_series(1, {rows}) i;
            ALTER TABLE keyed_{method} ADD PRIMARY KEY (id)"""
    )
    connection.execute(f"VACUUM ANALYZE keyed_{method}")


def backend_seconds() -> float:
    """Return the processor time of all the server's processes that have ended."""
    time.sleep(0.2)  # for the latest to do so
    postmaster = Path(os.environ["SANDBOX"], "data", "postmaster.pid").read_text().split()[0]
    fields = Path(f"/proc/{postmaster}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def run(statement: str, synchronous: str, rows: int, seconds: int) -> tuple[float, float]:
    """Return the rate of new connections' transactions, and the server's CPU µs for each."""
    before = backend_seconds()
    output = subprocess.run(
        ["pgbench", "-n", f"-c{CLIENTS}", f"-j{CLIENTS}", f"-T{seconds}", "-f-"],
        input=f"\\set id random(1, {rows})\n{statement}\n",
        env={**os.environ, "PGOPTIONS": f"-c synchronous_commit={synchronous}"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    [tps] = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
    [count] = re.findall(r"actually processed: (\d+)", output)
    return float(tps), (backend_seconds() - before) / int(count) * 1e6


def statements(rows: int, runs: int, seconds: int) -> None:
    with common.connect() as connection:
        for method in METHODS:
            create_tables(connection, method, rows)
        connection.execute("CHECKPOINT")
    lines = []
    for name, statement, synchronous in WORKLOADS:
        progress(name)
        pairs = [
            [run(statement.format(method=m), synchronous, rows, seconds) for m in METHODS]
            for _ in range(runs)
        ]
        medians = [
            f"{statistics.median(pair[method][figure] for pair in pairs):,.0f}"
            for figure in (0, 1)
            for method in (0, 1)
        ]
        ratios = [fuse / heap for (heap, _), (fuse, _) in pairs]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        lines.append([name, *medians[:2], f"{statistics.median(ratios):.2f}", spread, *medians[2:]])
    header = ["", "heap, tps", "fuse, tps", "fuse / heap", "range", "heap, CPU µs", "fuse, CPU µs"]
    common.print_table(header, lines)


def copy_peak(name: str, definition: str, query: str) -> list[str]:
    """Measure a COPY of a query's rows into the table "target", for each access method."""
    path = Path(os.environ["SANDBOX"], "target.copy")
    peaks = []
    progress(name)
    with common.connect() as connection:
        dump = sql.SQL("COPY ({}) TO {}").format(sql.SQL(query), str(path))
        rows = connection.execute(dump).rowcount
        for method in METHODS:
            connection.execute(f"SET default_table_access_method = {method}; {definition}")
            peaks.append(measure(sql.SQL("COPY target FROM {}").format(str(path)))[1])
            if (count := common.value(connection, "SELECT count(*) FROM target")) != rows:
                sys.exit(f"{method}: copied {rows} rows, but the table has {count}")
            connection.execute("DROP TABLE target")
    sizes = [path.stat().st_size, *peaks]
    path.unlink()
    return [name, *(f"{size / common.MEGABYTE:.0f}" for size in sizes)]


def memory() -> None:
    partitions = "".join(
        f"CREATE TABLE target_{i} PARTITION OF target FOR VALUES IN ({i});" for i in range(500)
    )
    lines = [
        copy_peak(
            "500 partitions",
            f"CREATE TABLE target (part int, note text) PARTITION BY LIST (part); {partitions}",
            "SELECT i % 500, repeat(md5(i::text), 16) FROM generate_series(1, 800000) i",
        ),
        copy_peak(
            "1,000 columns",
            f"CREATE TABLE target ({', '.join(f'c{i} bigint' for i in range(1000))})",
            f"SELECT {', '.join(f'hashint4(i + {i})' for i in range(1000))}"
            " FROM generate_series(1, 30000) i",
        ),
        copy_peak(
            "50 MB values",
            "CREATE TABLE target (value text)",
            "SELECT i || value FROM generate_series(1, 8) i, (SELECT repeat(string_agg("
            "md5(j::text), ''), 100) FROM generate_series(1, 16384) j) AS v (value)",
        ),
    ]
    common.print_table(["COPY", "input, MB", "heap, peak MB", "fuse, peak MB"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench small", description=__doc__)
    parser.add_argument("--only", choices=("statements", "memory"))
    parser.add_argument("--rows", type=common.at_least(1000), default=1_000_000)
    parser.add_argument("--runs", type=common.at_least(1), default=5, help="on each method")
    parser.add_argument("--seconds", type=common.at_least(1), default=2, help="of each run")
    arguments = parser.parse_args()

    with common.connect() as connection:
        connection.execute("CREATE EXTENSION fuse_stream")
    print(common.describe_machine())
    if arguments.only != "memory":
        statements(arguments.rows, arguments.runs, arguments.seconds)
    if arguments.only != "statements":
        memory()


if __name__ == "__main__":
    main()
