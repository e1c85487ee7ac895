"""Blocks that a narrow range reads after RECLUSTER FINAL, and what sorted blocks cost elsewhere."""

import argparse
import time

from psycopg import sql

from common import Connection, at_least, connect, describe_machine, print_table, value

BLOCKS = 200
LOOKUPS = 2000
RANGES = 20


def blocks_read(connection: Connection, low: int, high: int) -> int:
    query = "EXPLAIN (ANALYZE, FORMAT json) SELECT * FROM t WHERE k BETWEEN %s AND %s"
    return int(value(connection, query, low, high)[0]["Plan"]["Blocks Read"])


def milliseconds(connection: Connection, query: str) -> str:
    """Time a query's second run."""
    value(connection, query)
    start = time.perf_counter()
    value(connection, query)
    return f"{(time.perf_counter() - start) * 1000:.0f}"


def measure(connection: Connection, rows: int) -> list[str]:
    width = rows // BLOCKS // 2
    starts = range(0, rows - width, rows // RANGES + width // 7)
    return [
        str(max(blocks_read(connection, low, low + width) for low in starts)),
        milliseconds(connection, "SELECT sum((SELECT k FROM t WHERE id = p.id)) FROM ids p"),
        milliseconds(connection, "SELECT sum(k) FROM t"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=at_least(100_000), default=2_000_000)
    rows = parser.parse_args().rows
    with connect() as connection:
        for statement in (
            "CREATE EXTENSION IF NOT EXISTS fuse_stream",
            "SET max_parallel_workers_per_gather = 0",
            "SELECT setseed(0)",
            "CREATE TABLE t (id int, k int) USING fuse WITH (row_per_block = {size})",
            "INSERT INTO t SELECT i, random() * {rows} FROM generate_series(1, {rows}) i",
            "DELETE FROM t WHERE mod(id, 10) = 0",
            "CREATE INDEX ON t (id)",
            "CREATE TABLE ids AS SELECT (random() * {rows})::int id FROM generate_series(1, {n})",
            "ANALYZE t",
        ):
            connection.execute(sql.SQL(statement).format(rows=rows, size=rows // BLOCKS, n=LOOKUPS))
        before = measure(connection, rows)
        connection.execute("SELECT fuse.cluster_by('t', 'k'), fuse.recluster('t', true)")
        after = measure(connection, rows)
    print(describe_machine())
    print_table(
        ["table", "most blocks for a range", f"{LOOKUPS} lookups, ms", "scan, ms"],
        [["as loaded", *before], ["reclustered", *after]],
    )


if __name__ == "__main__":
    main()
