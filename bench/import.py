"""Loads the workload from CSV and from Parquet, and compares the times and the rows."""

import argparse
import sys
from pathlib import Path

from psycopg import sql

import common
from engines import DuckDB
from workload import DEFAULT_ROWS, provide_data

FORMATS = ("csv", "parquet")


def parquet_path(table: str) -> Path:
    return common.csv_path(table).with_suffix(".parquet")


def write_parquet(data: Path | None) -> None:
    """Have DuckDB, with its defaults, write a Parquet file of each CSV file's rows."""
    common.progress("writing Parquet files")
    duck = DuckDB()
    for table in common.TABLES:
        duck.load(table, common.csv_path(table, data))
        duck.connection.table(table).write_parquet(str(parquet_path(table)))
        parquet_path(table).chmod(0o644)
    duck.connection.close()
    duck.path.unlink()


def load(method: str, form: str, data: Path | None) -> tuple[float, list[str]]:
    """Load new tables, and return the seconds and a checksum of each table."""
    seconds, checksums = 0.0, []
    with common.connect() as connection:
        for table in common.TABLES:
            path = common.csv_path(table, data) if form == "csv" else parquet_path(table)
            common.create_table(connection, table, method)
            copy = sql.SQL("COPY {} FROM {} (FORMAT {})")
            seconds += common.timed(connection, copy.format(sql.Identifier(table), str(path), form))
            checksum = f"SELECT count(*) || ' ' || sum(hash_record_extended(t, 0)) FROM {table} t"
            checksums.append(common.value(connection, checksum))
            connection.execute(sql.SQL("DROP TABLE {}").format(sql.Identifier(table)))
    common.progress(f"{method} from {form}: {seconds:.2f} s")
    return seconds, checksums


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench import", description=__doc__)
    add = parser.add_argument
    add("--rows", type=common.at_least(1000), help=f"a table; {DEFAULT_ROWS:,} by default")
    add("--runs", type=common.at_least(1), default=1, help="take the best of this many loads")
    add("--data", type=Path, metavar="DIR", help="use the CSV files there, or keep them there")
    add("--only", choices=("fuse", "heap"), help="load only this kind of table")
    arguments = parser.parse_args()
    data = arguments.data and arguments.data.resolve()
    rows = provide_data(data, arguments.rows)
    write_parquet(data)

    lines, checksums = [], set()
    for method in [arguments.only] if arguments.only else ["fuse", "heap"]:
        times: dict[str, list[float]] = {form: [] for form in FORMATS}
        for form in FORMATS * arguments.runs:
            seconds, found = load(method, form, data)
            times[form].append(seconds)
            checksums.add(tuple(found))
        csv, parquet = (min(times[form]) for form in FORMATS)
        lines.append([method, f"{csv:.2f}", f"{parquet:.2f}", f"{csv / parquet:.1f}"])

    print(f"\n{rows:,} rows a table; {common.describe_machine()}.")
    common.print_table(["table", "CSV, s", "Parquet, s", "times as fast"], lines)
    print("\nAll loads gave the same rows." if len(checksums) == 1 else "\nTHE ROWS DIFFER.")
    return 0 if len(checksums) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
