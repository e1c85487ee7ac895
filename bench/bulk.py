"""Loads TPC-H's tables and changes them in bulk, on fuse and on DuckDB, and compares the times."""

import argparse
import sys
import time

import duckdb

import common
import tpc
import workload_report as report
from engines import Engine, Postgres, same_rows

# Each runs once, in this order.
STATEMENTS = {
    "store_join": """CREATE TABLE joined AS
        SELECT l_orderkey, l_partkey, l_extendedprice, l_shipdate, o_custkey, o_orderpriority
        FROM lineitem JOIN orders ON o_orderkey = l_orderkey""",
    "store_groups": """CREATE TABLE totals AS
        SELECT l_orderkey, count(*) AS items, sum(l_extendedprice) AS total, max(l_shipdate) AS day
        FROM lineitem GROUP BY l_orderkey""",
    "insert": "INSERT INTO joined SELECT * FROM joined WHERE l_partkey % 6 > 0",
    "update": "UPDATE orders SET o_totalprice = o_totalprice + 1 WHERE o_orderkey % 7 = 0",
    "merge": """MERGE INTO orders USING (SELECT * FROM totals WHERE l_orderkey % 11 = 0) t
        ON o_orderkey = l_orderkey WHEN MATCHED THEN UPDATE SET o_totalprice = total""",
    "delete": "DELETE FROM lineitem WHERE l_shipdate < DATE '1994-01-01'",
}

CHECKS = [
    "SELECT count(*), sum(l_extendedprice), sum(o_custkey), max(o_orderpriority) FROM joined",
    "SELECT count(*), sum(o_totalprice), sum(length(o_comment)) FROM orders",
    "SELECT count(*), sum(l_quantity), min(l_shipdate) FROM lineitem",
]


def timed(engine: Engine, text: str) -> float:
    start = time.perf_counter()
    engine.execute(text)
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench bulk", description=__doc__)
    parser.add_argument("--scale", default="1")
    arguments = parser.parse_args()
    directory = tpc.generate("tpch", arguments.scale)
    tables = tpc.tables_in(directory)

    times: report.Times = {name: {} for name in ["copy", *STATEMENTS]}
    answers = []
    for engine in tpc.create_engines(directory, ["fuse", "duckdb"]).values():
        seconds = sum(engine.load(table, directory / f"{table}.csv") for table in tables)
        times["copy"][engine.name] = seconds
        engine.settle()
        if isinstance(engine, Postgres):
            engine.execute("SET default_table_access_method = fuse")
        for name, text in STATEMENTS.items():
            times[name][engine.name] = timed(engine, text)
        answers.append([engine.execute(check)[0] for check in CHECKS])

    agree = same_rows(answers[0], answers[1], strict=False)
    print(f"\nScale {arguments.scale}; DuckDB {duckdb.__version__}; {common.describe_machine()}.")
    print(f"\n{report.describe_times('Bulk writes', times)}")
    print("The tables agree." if agree else "THE TABLES DIFFER.")
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
