"""What a stream costs a writer, how reading one depends on its table's size, and draining it."""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable

import common
from common import Connection, progress

COLUMNS = "id bigint, customer int, amount numeric(12,2), note text"
CHANGE_COLUMNS = f"{COLUMNS}, action text, isupdate boolean"
WINDOW = 1000
SMALL_COMMITS = 1000

# Each way of following the table t: its access method, and what is set up once it is loaded.
# The triggers fire once a statement, which is the fastest kind for these writes.
TRIGGERS = f"""
    CREATE TABLE log ({CHANGE_COLUMNS});
    CREATE FUNCTION log_changes() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP <> 'INSERT' THEN
            INSERT INTO log SELECT *, 'DELETE', TG_OP = 'UPDATE' FROM old_rows;
        END IF;
        IF TG_OP <> 'DELETE' THEN
            INSERT INTO log SELECT *, 'INSERT', TG_OP = 'UPDATE' FROM new_rows;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER i AFTER INSERT ON t REFERENCING NEW TABLE new_rows
        EXECUTE FUNCTION log_changes();
    CREATE TRIGGER u AFTER UPDATE ON t REFERENCING OLD TABLE old_rows NEW TABLE new_rows
        EXECUTE FUNCTION log_changes();
    CREATE TRIGGER d AFTER DELETE ON t REFERENCING OLD TABLE old_rows
        EXECUTE FUNCTION log_changes();
"""
SETUPS = {
    "fuse": ("fuse", []),
    "stream": ("fuse", ["CREATE STREAM s ON TABLE t"]),
    "heap": ("heap", []),
    "triggers": ("heap", [TRIGGERS]),
    "logical decoding": (
        "heap",
        [
            "ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION changes FOR TABLE t",
            "SELECT pg_create_logical_replication_slot('changes', 'pgoutput')",
        ],
    ),
}
# Each stores every change with its old and new values, and moves its position past them.
DRAINS = {
    "stream": (
        CHANGE_COLUMNS,
        "INSERT INTO sink SELECT id, customer, amount, note, metadata$action, metadata$isupdate"
        " FROM s",
    ),
    "triggers": (
        CHANGE_COLUMNS,
        "WITH d AS (DELETE FROM log RETURNING *) INSERT INTO sink SELECT * FROM d",
    ),
    "logical decoding": (
        "message bytea",
        "INSERT INTO sink SELECT data FROM pg_logical_slot_get_binary_changes('changes', NULL,"
        " NULL, 'proto_version', '1', 'publication_names', 'changes', 'binary', 'true')"
        " WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D')",
    ),
}


def insert(table: str, after: int, count: int) -> str:
    return (
        f"INSERT INTO {table} SELECT n, n * 7919 % 100003, n % 100000 / 100.0, 'order ' || n"
        f" FROM (SELECT generate_series({after + 1}::bigint, {after + count})) g(n)"
    )


def changes(rows: int) -> dict[str, str]:
    """Return writes that change twice as many rows as t was loaded with."""
    return {
        f"INSERT of {rows:,} rows": insert("t", rows, rows),
        f"UPDATE of {rows // 2:,} rows": (
            f"UPDATE t SET amount = amount + 1 WHERE id <= {rows} AND id % 2 = 0"
        ),
        f"DELETE of {rows // 2:,} rows": f"DELETE FROM t WHERE id <= {rows} AND id % 2 = 1",
    }


def seconds(connection: Connection, statement: str) -> float:
    start = time.perf_counter()
    connection.execute(statement)
    return time.perf_counter() - start


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"{what}: expected {expected}, found {found}")


def start_afresh(connection: Connection) -> None:
    connection.execute("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
    connection.execute("DROP PUBLICATION IF EXISTS changes; RESET search_path")
    for name in SETUPS:
        connection.execute(f'DROP SCHEMA IF EXISTS "bench {name}" CASCADE')


def set_up(connection: Connection, name: str, rows: int) -> None:
    """Load a table t, in a schema that has the setup's name."""
    method, statements = SETUPS[name]
    connection.execute(f'CREATE SCHEMA "bench {name}"; SET search_path = "bench {name}"')
    connection.execute(f"CREATE TABLE t ({COLUMNS}) USING {method}")
    for statement in (insert("t", 0, rows), *statements):
        connection.execute(statement)


def measure_writes(connection: Connection, options: argparse.Namespace) -> None:
    """Time the same writes with and without a stream, and on heap with and without triggers."""
    rows = options.changes // 10
    writes = changes(rows) | {
        f"{SMALL_COMMITS:,} commits of one row": (
            f"DO $$ BEGIN FOR n IN 1..{SMALL_COMMITS} LOOP"
            " INSERT INTO t VALUES (-n, n, n, 'order'); COMMIT; END LOOP; END $$"
        )
    }
    names = ["fuse", "stream", "heap", "triggers"]
    times = defaultdict(list)
    for run in range(options.runs * 8):
        progress(f"writes, run {run + 1}")
        start_afresh(connection)
        for name in names:
            set_up(connection, name, rows)
        for label, statement in writes.items():
            for name in names if run % 2 else reversed(names):
                connection.execute(f'SET search_path = "bench {name}"')
                times[label, name].append(seconds(connection, statement))

    best = {label: [min(times[label, name]) for name in names] for label in writes}
    best["all four"] = [sum(column) for column in zip(*best.values(), strict=True)]
    lines = [[label, *compare(*row[:2]), *compare(*row[2:])] for label, row in best.items()]
    header = ["ms", "fuse", "with a stream", "ratio", "heap", "with triggers", "ratio"]
    common.print_table(header, lines)


def compare(base: float, other: float) -> list[str]:
    return [f"{base * 1000:,.2f}", f"{other * 1000:,.2f}", f"{other / base:.2f}"]


def measure_reads(connection: Connection, options: argparse.Namespace) -> None:
    """Time the reading of the same window on a small table and on one 100 times as large."""
    sizes = {"small": options.rows // 100, "large": options.rows}
    start_afresh(connection)
    for table, rows in sizes.items():
        progress(f"reads, loading {rows:,} rows")
        connection.execute(f"CREATE TABLE {table} ({COLUMNS}) USING fuse")
        connection.execute(insert(table, 0, rows))
        connection.execute(f"CREATE STREAM {table}_changes ON TABLE {table}")
        connection.execute(insert(table, rows, WINDOW))
        first = rows * 5 // 9  # at no boundary of a block or a page
        connection.execute(
            f"UPDATE {table} SET amount = amount + 1 WHERE id >= {first} AND id < {first + WINDOW}"
        )
    times = defaultdict(list)
    for _ in range(options.runs * 20):
        for table in sizes:
            start = time.perf_counter()
            cursor = connection.execute(f"SELECT * FROM {table}_changes")
            times[table].append(time.perf_counter() - start)
            expect(f"rows in the stream of {table}", cursor.rowcount, 3 * WINDOW)
    common.print_table(
        ["ms", *(f"{rows:,} rows" for rows in sizes.values()), "ratio"],
        [["SELECT * FROM stream", *compare(min(times["small"]), min(times["large"]))]],
    )


def measure_drains(connection: Connection, options: argparse.Namespace) -> None:
    """Time the moving of the same changes into a table, from each kind of source."""
    rows = options.changes // 4 * 2
    times = defaultdict(list)
    for run in range(options.runs):
        for name, (columns, drain) in DRAINS.items():
            progress(f"draining, run {run + 1}: {name}")
            start_afresh(connection)
            set_up(connection, name, rows)
            connection.execute(f"CREATE UNLOGGED TABLE sink ({columns})")
            for statement in changes(rows).values():
                connection.execute(statement)
            connection.execute("CHECKPOINT")  # also flushes the WAL that is to be decoded
            times[name].append(seconds(connection, drain))
            # Logical decoding puts both sides of an update in one message.
            expected = 2 * rows + (0 if name == "logical decoding" else rows // 2)
            expect(name, common.value(connection, "SELECT count(*) FROM sink"), expected)
            expect(f"{name}, drained again", connection.execute(drain).rowcount, 0)
    lines = [[name, *compare(min(times["stream"]), min(times[name]))[1:]] for name in DRAINS]
    common.print_table([f"draining {2 * rows:,} changes", "ms", "ratio"], lines)


PARTS: dict[str, Callable[[Connection, argparse.Namespace], None]] = {
    "writes": measure_writes,
    "reads": measure_reads,
    "drains": measure_drains,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench streams", description=__doc__)
    large = common.at_least(300_000)
    parser.add_argument("--rows", type=large, default=10_000_000, help="of the large table")
    parser.add_argument("--changes", type=common.at_least(1000), default=1_000_000, help="to drain")
    parser.add_argument("--runs", type=common.at_least(1), default=3)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()

    print(f"\n{common.describe_machine()}")
    with common.connect() as connection:
        connection.execute("CREATE EXTENSION fuse_stream")
        # Waiting for the disk would hide a difference between the writers.
        connection.execute("SET synchronous_commit = off")
        for name in [options.only] if options.only else PARTS:
            PARTS[name](connection, options)


if __name__ == "__main__":
    main()
