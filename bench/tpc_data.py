"""Writes the tables and queries of TPC-H or TPC-DS. Run by scripts/get-tpc, with its own DuckDB."""

import sys
from pathlib import Path

import duckdb


def main(suite: str, scale: float, directory: Path) -> None:
    (directory / "queries").mkdir(parents=True, exist_ok=True)
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET enable_progress_bar = false")
    database.execute(f"CALL {'dbgen' if suite == 'tpch' else 'dsdgen'}(sf = {scale})")
    for number, query in database.execute(f"FROM {suite}_queries()").fetchall():
        # Later versions of DuckDB reserve the word AT.
        (directory / f"queries/{number:02}.sql").write_text(query.replace(") AT,", ") am,"))

    tables = database.execute("SELECT table_name, sql FROM duckdb_tables()").fetchall()
    for table, _ in tables:
        path = str(directory / f"{table}.csv").replace("'", "''")
        database.execute(f"COPY {table} TO '{path}' (HEADER false)")
    # Last, since it shows that all is there.
    (directory / "schema.sql").write_text("".join(f"{text}\n" for _, text in tables))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]))
