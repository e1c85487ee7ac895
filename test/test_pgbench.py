"""pgbench's own tables and script, with primary and foreign keys, on fuse."""

import os
import subprocess

from harness import Database

CLIENTS = 4
TRANSACTIONS = 150


def pgbench(db: Database, *arguments: str) -> None:
    options = "-c default_table_access_method=fuse -c synchronous_commit=off"
    result = subprocess.run(
        ["pgbench", *arguments, db.conninfo],
        env={**os.environ, "PGOPTIONS": options},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert "error" not in result.stderr.lower()


def test_sums_balance(db: Database) -> None:
    pgbench(db, "-i", "-I", "dtGpf")
    methods = db.rows(
        """SELECT amname FROM pg_class JOIN pg_am ON pg_am.oid = relam
           WHERE relname LIKE 'pgbench%' AND relkind = 'r'"""
    )
    assert methods == [("fuse",)] * 4

    # There is one branch, so all clients contend for its row.
    pgbench(db, f"-c{CLIENTS}", f"-j{CLIENTS}", f"-t{TRANSACTIONS}", "--random-seed=1")

    assert db.value("SELECT count(*) FROM pgbench_history") == CLIENTS * TRANSACTIONS
    for table, prefix, rows in (
        ("accounts", "a", 100_000),
        ("tellers", "t", 10),
        ("branches", "b", 1),
    ):
        assert db.rows(
            f"""SELECT count(*), count(*) FILTER (WHERE {prefix}balance <> coalesce(total, 0))
                FROM pgbench_{table} LEFT JOIN (
                    SELECT {prefix}id, sum(delta) AS total FROM pgbench_history GROUP BY 1
                ) AS history USING ({prefix}id)"""
        ) == [(rows, 0)]
