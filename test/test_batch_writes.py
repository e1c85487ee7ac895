"""UPDATE, DELETE and MERGE of many rows work on batches, and leave what single rows would."""

import re

import psycopg
import pytest

from harness import Database

ROWS = 120_000
MERGE = """MERGE INTO t USING s ON t.id = s.id
           WHEN MATCHED AND s.id % 10 = 0 THEN DELETE
           WHEN MATCHED THEN UPDATE SET id = s.id, note = s.note
           WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0, s.note)"""


@pytest.fixture
def session(db: Database) -> psycopg.Connection:
    connection = db.connect()
    connection.execute(
        f"""CREATE TABLE t USING fuse WITH (row_per_block = 110000) AS
            SELECT n AS id, (n % 100)::numeric AS price, 'note ' || n % 50 AS note
            FROM generate_series(1, {ROWS}) n;
            ANALYZE t"""
    )
    return connection


def plan(session: psycopg.Connection, statement: str) -> str:
    rows = session.execute(f"EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {statement}".encode())
    return "\n".join(line for (line,) in rows)


def outcome(session: psycopg.Connection, statements: list[str], on_batches: bool) -> list[object]:
    """What a table, its stream and its past show after statements that are then rolled back."""
    with session.transaction(force_rollback=True):
        least = 0 if on_batches else 2_000_000_000
        session.execute(f"SET LOCAL fuse.min_batch_modify_rows = {least}".encode())
        for statement in statements:
            assert ("Fuse Modify) (actual rows=0" in plan(session, statement)) == on_batches
        session.execute("CREATE TEMP TABLE flushed ()")
        digest = "SELECT count(*), sum(hashtext(r::text)) FROM {} r"
        return [
            session.execute(query.encode()).fetchall()
            for query in [
                digest.format("t"),
                digest.format("changes"),
                "SELECT * FROM fuse.check('t')",
            ]
        ]


def test_streams_see_the_same_changes(session: psycopg.Connection) -> None:
    """The first update fills a row group, and then meets a value that its block can't hold."""
    session.execute("CREATE STREAM changes ON TABLE t")
    session.execute(
        f"""CREATE TABLE s USING fuse AS
            SELECT n * 7919 % {2 * ROWS} AS id, n::text AS note FROM generate_series(1, 70000) n"""
    )
    statements = [
        "UPDATE t SET price = CASE id WHEN 105000 THEN 'NaN' ELSE price + 1 END WHERE id > 2",
        MERGE,
        "DELETE FROM t WHERE id % 3 = 0",
    ]
    on_batches = outcome(session, statements, True)
    assert on_batches == outcome(session, statements, False)
    assert on_batches[-1] == []


def test_rows_that_come_in_another_order_are_sorted(session: psycopg.Connection) -> None:
    session.execute(
        "CREATE TABLE s USING heap AS SELECT id FROM t WHERE id % 4 = 0 ORDER BY md5(id::text)"
    )
    session.execute("CREATE INDEX ON t (id); ANALYZE s")
    session.execute("SET work_mem = '256kB'; SET enable_hashjoin = off; SET enable_mergejoin = off")
    text = plan(session, "UPDATE t SET price = -t.id FROM s WHERE t.id = s.id")
    assert re.search(rf"Rows Updated: {ROWS // 4}\n.*\n *Disk Usage", text)
    wrong = "SELECT count(*) FROM t WHERE price <> CASE id % 4 WHEN 0 THEN -id ELSE id % 100 END"
    assert session.execute(wrong).fetchall() == [(0,)]


def test_delete_reads_no_block_that_it_covers(session: psycopg.Connection) -> None:
    text = plan(session, "DELETE FROM t WHERE id <= 115000")
    assert "Rows Deleted: 115000" in text
    assert "Blocks Read: 1\n" in text and "Blocks Summarized: 1" in text
    assert session.execute("SELECT count(*), min(id) FROM t").fetchall() == [(5000, 115001)]


def test_delete_follows_a_cluster_key(session: psycopg.Connection) -> None:
    session.execute(
        """CREATE TABLE c (LIKE t) USING fuse WITH (cluster_by = 'price', row_per_block = 40000);
           INSERT INTO c SELECT * FROM t WHERE id <= 50000; ANALYZE c"""
    )
    assert "Fuse Modify" not in plan(session, "UPDATE c SET note = 'new' WHERE id % 9 < 1")
    assert "Rows Deleted: 25000" in plan(session, "DELETE FROM c WHERE id % 2 < 1")
    left = "SELECT count(*), sum(id % 2) FROM c"
    assert session.execute(left).fetchall() == [(25000, 25000)]


def test_merge_prunes_by_the_keys_of_a_stream(session: psycopg.Connection) -> None:
    session.execute("CREATE TABLE landed (id int, note text) USING fuse")
    session.execute("CREATE STREAM s ON TABLE landed")
    session.execute(
        f"INSERT INTO landed SELECT n, 'new' FROM generate_series({ROWS - 1999}, {ROWS + 500}) n"
    )
    text = plan(session, MERGE)
    assert re.search(r"Rows Updated: 1800\s+Rows Deleted: 200\s+Rows Inserted: 500", text)
    assert "Blocks Pruned by Range: 1" in text
    assert session.execute("SELECT count(*) FROM s").fetchall() == [(0,)]


def test_what_could_watch_single_rows_gets_them(session: psycopg.Connection) -> None:
    session.execute(
        """CREATE FUNCTION looks(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
           CREATE TABLE u (id int PRIMARY KEY, n int) USING fuse;
           CREATE TABLE f (id int REFERENCES u) USING fuse;
           INSERT INTO u SELECT n FROM generate_series(1, 2000) n; ANALYZE u"""
    )
    for statement, on_batches in [
        ("UPDATE u SET n = 1", True),
        ("UPDATE u SET id = -id", False),
        ("DELETE FROM u", False),
        ("UPDATE t SET price = random()", True),
        ("UPDATE t SET price = 1 WHERE id = 1", False),
        ("UPDATE t SET price = looks(id)", False),
        ("DELETE FROM t RETURNING id", False),
        ("DELETE FROM t WHERE id IN (SELECT id FROM t FOR UPDATE)", False),
    ]:
        lines = session.execute(f"EXPLAIN {statement}".encode()).fetchall()
        assert ("Fuse Modify" in str(lines)) == on_batches, statement
