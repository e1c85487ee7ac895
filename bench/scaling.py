"""Loads and updates ever larger tables: memory should stay level, and time a row too."""

import argparse
import re
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from psycopg import sql

import common
from common import progress

MULTIPLES = (1, 2, 5, 10)
SAMPLE_SECONDS = 0.005


def private_bytes(pid: int) -> int:
    """Return a process's resident memory, less shared buffers and mapped files."""
    [kilobytes] = re.findall(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024


def measure(statement: sql.Composed) -> tuple[float, int]:
    """Run a statement in a new backend, and return its seconds and its peak private memory."""
    # The kernel's own high-water mark counts shared buffers, so this samples instead.
    peak = 0
    with common.connect() as connection, ThreadPoolExecutor(1) as pool:
        pid = connection.info.backend_pid
        seconds = pool.submit(common.timed, connection, statement)
        while not seconds.done():
            peak = max(peak, private_bytes(pid))
            time.sleep(SAMPLE_SECONDS)
        return seconds.result(), peak


def load_and_update(method: str, rows: int, copies: int) -> list[str]:
    """Measure one COPY of the events file, repeated, and an UPDATE of all that it loaded."""
    total = rows * copies
    program = shlex.join(["cat", *[str(common.csv_path("events"))] * copies])
    with common.connect() as connection:
        common.create_table(connection, "events", method)
        progress(f"{method}: loading {total:,} rows")
        copy = sql.SQL("COPY events FROM PROGRAM {} (FORMAT csv)").format(program)
        load_seconds, load_peak = measure(copy)
        progress(f"{method}: updating {total:,} rows")
        update = sql.SQL("UPDATE events SET site_id = {} - site_id").format(-1)
        update_seconds, update_peak = measure(update)
        query = "SELECT count(*), count(*) FILTER (WHERE site_id < 0) FROM events"
        if (counts := connection.execute(query).fetchone()) != (total, total):
            sys.exit(f"{method}: loaded {total} rows, but (rows, updated rows) is {counts}")
        connection.execute("DROP TABLE events")
    return [
        method,
        f"{total:,}",
        f"{load_seconds:.1f}",
        f"{load_peak / common.MEGABYTE:.0f}",
        f"{update_seconds:.1f}",
        f"{update_seconds / total * 1e6:.2f}",
        f"{update_peak / common.MEGABYTE:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench scaling", description=__doc__)
    parser.add_argument(
        "--rows",
        type=common.at_least(1000),
        default=500_000,
        help="of the smallest table; the largest has ten times as many",
    )
    rows = parser.parse_args().rows

    common.generate(rows)
    lines = [load_and_update(method, rows, n) for method in ("fuse", "heap") for n in MULTIPLES]
    print(f"\n{common.describe_machine()}")
    header = ["", "rows", "COPY, s", "COPY, peak MB", "UPDATE, s", "µs a row", "UPDATE, peak MB"]
    common.print_table(header, lines)


if __name__ == "__main__":
    main()
