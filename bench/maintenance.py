"""A scan after many one-row transactions, and the size of a table that is rewritten many times."""

import argparse
import os
import sys
import time
from pathlib import Path

from psycopg import sql

from common import (
    MEGABYTE,
    Connection,
    at_least,
    connect,
    describe_machine,
    print_table,
    progress,
    value,
)

REWRITES = 50
SCAN_RUNS = 5
SCAN_DELAYS = (0, 5, 15, 30, 60)  # seconds after the last commit
SHAPES = ((50_000, 1), (100_000, 5))  # rows and blocks of the tables to rewrite

COLUMNS = sql.SQL("(id int, k int, note text)")
LOAD = sql.SQL("INSERT INTO {} SELECT i, mod(i, 1000), md5(i::text) FROM generate_series(1, {}) i")


def scan_both(connection: Connection) -> tuple[float, float]:
    """Return the best milliseconds of a scan of each table. They take turns, and must agree."""
    query = sql.SQL("SELECT count(*), sum(id), sum(k), sum(hashtext(note)) FROM {}")
    times: dict[str, list[float]] = {"trickled": [], "loaded": []}
    answers = set()
    for _ in range(SCAN_RUNS):
        for table, runs in times.items():
            start = time.perf_counter()
            answers.add(connection.execute(query.format(sql.Identifier(table))).fetchone())
            runs.append((time.perf_counter() - start) * 1000)
    if len(answers) != 1:
        sys.exit(f"the scans disagree: {answers}")
    return min(times["trickled"]), min(times["loaded"])


def trickle(connection: Connection, commits: int) -> None:
    """Commit one row at a time, and watch the scan as the worker catches up."""
    for table in ("trickled", "loaded"):
        create = sql.SQL("CREATE TABLE {} {} USING fuse")
        connection.execute(create.format(sql.Identifier(table), COLUMNS))
    connection.execute(LOAD.format(sql.Identifier("loaded"), commits))

    progress(f"committing {commits:,} rows one by one")
    insert = "INSERT INTO trickled VALUES (%(i)s::int, mod(%(i)s::int, 1000), md5(%(i)s::text))"
    start = time.perf_counter()
    for i in range(1, commits + 1):
        connection.execute(insert, {"i": i}, prepare=True)
    last_commit = time.perf_counter()
    progress(f"that took {last_commit - start:.1f} s")

    rows = []
    for delay in SCAN_DELAYS:
        time.sleep(max(0, last_commit + delay - time.perf_counter()))
        elapsed = time.perf_counter() - last_commit
        trickled, loaded = scan_both(connection)
        blocks = value(connection, "SELECT block_count FROM fuse.tables WHERE name = 'trickled'")
        figures = (f"{trickled:.1f}", f"{loaded:.1f}", f"{trickled / loaded:.2f}")
        rows.append([f"{elapsed:.0f} s", f"{blocks:,}", *figures])
        progress(f"after {elapsed:.0f} s: {blocks:,} blocks, {trickled / loaded:.2f} times")
    print_table(["after the last commit", "blocks", "scan, ms", "loaded at once", "ratio"], rows)


def manifest_bytes(connection: Connection) -> int:
    """Return the size of the extension's own tables, which all fuse tables share."""
    query = """SELECT sum(pg_total_relation_size(oid)) FROM pg_class
               WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r'"""
    return int(value(connection, query))


def rewrite(connection: Connection, rows: int, blocks: int, automatic: bool) -> list[str]:
    """Update every row of a new table again and again, and report the most space that it took."""
    create = sql.SQL("""CREATE TABLE rewritten {} USING fuse WITH (row_per_block = {},
                        data_retention_num_snapshots_to_keep = 1, enable_auto_vacuum = {})""")
    connection.execute(create.format(COLUMNS, rows // blocks, int(automatic)))
    manifests_before = manifest_bytes(connection)
    connection.execute(LOAD.format(sql.Identifier("rewritten"), rows))

    # The live size is that of the rows as loaded, so that no dead row can count as live.
    live = value(connection, "SELECT live_bytes FROM fuse.tables WHERE name = 'rewritten'")
    peak = 0
    for _ in range(REWRITES):
        connection.execute("UPDATE rewritten SET k = k + 1")
        if not automatic:
            connection.execute("VACUUM TABLE rewritten")
        size = value(connection, "SELECT pg_total_relation_size('rewritten')")
        peak = max(peak, size + manifest_bytes(connection) - manifests_before)

    query = "SELECT count(*), count(*) FILTER (WHERE k = mod(id, 1000) + %s) FROM rewritten"
    if connection.execute(query, [REWRITES]).fetchone() != (rows, rows):
        sys.exit("the rewritten table has wrong rows")
    connection.execute("DROP TABLE rewritten")
    name = "enable_auto_vacuum" if automatic else "VACUUM TABLE"
    progress(f"{name}, blocks: {blocks}, {peak / live:.2f} times")
    sizes = (f"{live / MEGABYTE:.2f}", f"{peak / MEGABYTE:.2f}", f"{peak / live:.2f}")
    return [name, f"{rows:,}", str(blocks), *sizes]


def check_log() -> None:
    """Fail if the server has complained: no client sees the worker's errors."""
    lines = Path(os.environ["SANDBOX"], "server.log").read_text().splitlines()
    levels = ("WARNING:", "ERROR:", "FATAL:", "PANIC:", "terminated by signal")
    if complaints := [line for line in lines if any(level in line for level in levels)]:
        sys.exit("\n".join(["the server's log has:", *complaints]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commits", type=at_least(1), default=200_000)
    parser.add_argument("--only", choices=("rewrites", "commits"))
    arguments = parser.parse_args()
    print(describe_machine())
    with connect() as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS fuse_stream")
        connection.execute("SET synchronous_commit = off")
        connection.execute("SET max_parallel_workers_per_gather = 0")
        if arguments.only != "commits":
            print_table(
                ["vacuumed by", "rows", "blocks", "live, MB", "peak, MB", "ratio"],
                [rewrite(connection, *shape, auto) for auto in (True, False) for shape in SHAPES],
            )
        if arguments.only != "rewrites":
            trickle(connection, arguments.commits)
    check_log()


if __name__ == "__main__":
    main()
