"""How many of 200 blocks an equality search on a random key reads."""

import argparse

from common import at_least, connect, print_table, value

BLOCKS = 200
SEARCHES = 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=at_least(BLOCKS * SEARCHES), default=500_000)
    rows = parser.parse_args().rows
    with connect() as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS fuse_stream")
        connection.execute(
            f"CREATE TABLE keys USING fuse WITH (row_per_block = {rows // BLOCKS}) AS"
            f" SELECT hashint8extended(n, 0) AS key FROM generate_series(1, {rows}) n"
        )
        connection.execute("SET max_parallel_workers_per_gather = 0")
        search = "EXPLAIN (ANALYZE, FORMAT JSON) SELECT FROM keys WHERE key = hashint8extended"
        read = [
            value(connection, f"{search}({n}, 0)")[0]["Plan"]["Blocks Read"]
            for n in range(1, rows, rows // SEARCHES)
        ]
        blocks = value(connection, "SELECT count(*) FROM fuse_block('keys')")
    figures = [str(blocks), f"{sum(read) / len(read):.2f}", str(max(read))]
    print_table(["blocks", "read on average", "read at most"], [figures])


if __name__ == "__main__":
    main()
