"""Bulk inserts run on vectors and in workers, and a failure in any of them leaves nothing behind."""

import re
import uuid

import psycopg
import pytest

from harness import Cluster, Database

ROWS = 220_000
PARALLEL = "SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0"


@pytest.fixture
def session(db: Database) -> psycopg.Connection:
    """A connection that plans workers. It has a table source, and an empty one like it, t."""
    connection = db.connect()
    connection.execute(
        f"""CREATE TABLE source USING fuse WITH (row_per_block = 10000) AS
            SELECT n AS id, md5(n::text) AS note FROM generate_series(1, {ROWS}) n;
            CREATE TABLE t (id int CHECK (id > 0), note text) USING fuse WITH (row_per_block = 20000);
            {PARALLEL}"""
    )
    return connection


def plan(session: psycopg.Connection, statement: str) -> str:
    rows = session.execute(f"EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {statement}".encode())
    return "\n".join(line for (line,) in rows)


def differences(session: psycopg.Connection, table: str) -> list[tuple[object, ...]]:
    both = (
        f"(TABLE source EXCEPT ALL TABLE {table}) UNION ALL (TABLE {table} EXCEPT ALL TABLE source)"
    )
    return session.execute(both.encode()).fetchall()


@pytest.mark.parametrize(
    "setting",
    ["jit = off", "parallel_leader_participation = off", "max_parallel_workers = 0"],
)
def test_each_process_loads_its_rows(session: psycopg.Connection, setting: str) -> None:
    session.execute(f"SET {setting}".encode())
    session.execute("CREATE STREAM changes ON TABLE t")
    for table, start in [
        ("t", "INSERT INTO t"),
        ("made", "CREATE TABLE made USING fuse AS"),
        ("kept", "CREATE MATERIALIZED VIEW kept USING fuse AS"),
    ]:
        text = plan(session, f"{start} TABLE source")
        assert re.search(r"Parallel Custom Scan \(Fuse Insert\) \(actual rows=0", text)
        assert f"Rows Loaded: {ROWS}" in text
        assert differences(session, table) == []
    assert session.execute("SELECT count(*) FROM changes").fetchall() == [(ROWS,)]
    assert session.execute("INSERT INTO t TABLE source").rowcount == ROWS
    assert session.execute("SELECT * FROM fuse.check('t')").fetchall() == []


def test_workers_write_objects(session: psycopg.Connection, sandbox: Cluster) -> None:
    uri = f"file://{sandbox.directory}/store-{uuid.uuid4().hex}/"
    session.execute("DROP TABLE t")
    session.execute(
        f"CREATE TABLE t (LIKE source) USING fuse WITH (storage_uri = '{uri}')".encode()
    )
    session.execute("SET parallel_leader_participation = off")
    assert f"Rows Loaded: {ROWS}" in plan(session, "INSERT INTO t TABLE source")
    session.execute("VACUUM TABLE t")
    assert differences(session, "t") == []


def test_a_stream_is_consumed_into_a_load(session: psycopg.Connection) -> None:
    session.execute("CREATE STREAM changes ON TABLE t; INSERT INTO t TABLE source")
    session.execute("CREATE TABLE copy (LIKE source) USING fuse")
    statement = "INSERT INTO copy SELECT s.* FROM source s JOIN changes USING (id)"
    assert f"Rows Loaded: {ROWS}" in plan(session, statement)
    assert session.execute(statement.encode()).rowcount == 0
    assert differences(session, "copy") == []


@pytest.mark.parametrize("bad", [f"id / ({ROWS} - id) + 1", f"{ROWS} - id"])
def test_a_failure_leaves_no_row_and_no_space(session: psycopg.Connection, bad: str) -> None:
    sizes = []
    for _ in range(3):
        with pytest.raises((psycopg.errors.DivisionByZero, psycopg.errors.CheckViolation)):
            session.execute(f"INSERT INTO t SELECT {bad}, note FROM source".encode())
        [(size, rows)] = session.execute("SELECT pg_relation_size('t'), count(*) FROM t")
        assert rows == 0
        sizes.append(size)
        session.execute("VACUUM t")
    assert sizes[0] > 0 and sizes[2] < 2 * sizes[0]


def test_a_locked_partition_is_not_waited_for(session: psycopg.Connection, db: Database) -> None:
    session.execute(
        """CREATE TABLE parted (LIKE t) PARTITION BY RANGE (id);
           CREATE TABLE old PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (0) USING fuse;
           CREATE TABLE new PARTITION OF parted FOR VALUES FROM (0) TO (MAXVALUE) USING fuse"""
    )
    session.execute("SET lock_timeout = '1min'")
    db.connect().execute("BEGIN; LOCK old")
    assert "Workers Launched: 0" in plan(session, "INSERT INTO parted TABLE source")
    assert differences(session, "new") == []


def test_a_unique_check_waits_for_a_load(session: psycopg.Connection, db: Database) -> None:
    session.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    session.execute("BEGIN")
    assert f"Rows Loaded: {ROWS}" in plan(session, "INSERT INTO t TABLE source")
    other = db.connect()
    other.execute("SET lock_timeout = '10ms'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        other.execute("INSERT INTO t VALUES (77)")
    session.execute("COMMIT")
    with pytest.raises(psycopg.errors.UniqueViolation):
        other.execute("INSERT INTO t VALUES (77)")


def test_heap_tables_keep_their_plans(session: psycopg.Connection) -> None:
    session.execute("CREATE TABLE plain USING heap AS TABLE source")
    text = plan(session, "INSERT INTO plain TABLE plain")
    assert "Fuse" not in text and "Gather" not in text
