"""COPY keeps to fuse.write_buffer_size, whatever the shape of its table, and loses nothing by it."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import Database

MEGABYTE = 1024 * 1024
CAP = 16 * MEGABYTE

# What doesn't shrink with the cap: caches, the footer, and a file's first megabyte.
WORK_SPACE = 4 * MEGABYTE

NOISE = "(SELECT string_agg(sha256(int4send(j))::text, '') FROM generate_series(1, 16000) j)"
PARTITIONS = "".join(f"CREATE TABLE t_{i} PARTITION OF t FOR VALUES IN ({i});" for i in range(100))

# A table and some 40 MB of rows that don't compress.
SHAPES = {
    "partitions": (
        f"CREATE TABLE t (part int, note text) PARTITION BY LIST (part); {PARTITIONS}",
        "SELECT i % 100, repeat(md5(i::text), 32) FROM generate_series(1, 40000) i",
    ),
    "columns": (
        f"CREATE TABLE t ({', '.join(f'c{i} bigint' for i in range(1000))})",
        f"SELECT {', '.join(f'hashint4extended(i, {i})' for i in range(1000))}"
        " FROM generate_series(1, 4000) i",
    ),
    "values": (
        "CREATE TABLE t (value text)",
        f"SELECT i || left({NOISE}, 500000) FROM generate_series(1, 80) i",
    ),
    "huge values": (
        "CREATE TABLE t (value text)",
        f"SELECT i || repeat({NOISE}, 4) FROM generate_series(1, 6) i",
    ),
}


def private_bytes(pid: int) -> int:
    [kilobytes] = re.findall(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024


def peak_memory(db: Database, statement: str) -> int:
    """Sample a new backend's private memory. Missing the peak can't fail a test."""
    with db.connect() as connection, ThreadPoolExecutor(1) as pool:
        connection.execute(f"SET fuse.write_buffer_size = '{CAP}B'")
        pid = connection.info.backend_pid
        peak = private_bytes(pid)
        running = pool.submit(connection.execute, statement)
        while not running.done():
            peak = max(peak, private_bytes(pid))
            time.sleep(0.002)
        running.result()
        return peak


@pytest.mark.parametrize("shape", SHAPES)
def test_copy_needs_only_the_cap_more_than_on_heap(db: Database, shape: str) -> None:
    definition, query = SHAPES[shape]
    path = db.cluster.directory / f"{db.name}.copy"
    peaks, digests = {}, {}
    db.execute(f"COPY ({query}) TO '{path}' (FORMAT binary)")
    for method in ("heap", "fuse"):
        db.execute(f"SET default_table_access_method = {method}; {definition}")
        peaks[method] = peak_memory(db, f"COPY t FROM '{path}' (FORMAT binary)")
        digests[method] = db.rows("SELECT count(*), sum(hash_record(t)) FROM t")
        db.execute("DROP TABLE t")
    path.unlink()

    assert digests["fuse"] == digests["heap"]
    assert peaks["fuse"] <= peaks["heap"] + CAP + WORK_SPACE


def test_a_spilled_block_is_begun_again_for_a_wider_field(db: Database) -> None:
    rows = """SELECT md5(i::text) || md5((-i)::text) AS note,
                     CASE WHEN i % 10000 = 0 THEN 'NaN' ELSE i::numeric END AS amount
              FROM generate_series(1, 80000) i"""
    db.execute(f"SET fuse.write_buffer_size = '6MB'; CREATE TABLE t USING fuse AS {rows}")
    assert db.value("SELECT count(*) FROM t") == 80000
    assert db.rows(f"{rows} EXCEPT TABLE t") == []


def test_bloom_filters_between_the_chunks_of_a_wide_group(db: Database) -> None:
    columns = ", ".join(f"hashint4extended(i, {i}) AS c{i}" for i in range(300))
    db.execute(f"CREATE TABLE t USING fuse AS SELECT {columns} FROM generate_series(1, 4000) i")
    assert db.value("SELECT bloom_filter_size FROM fuse_block('t')") > 2 * MEGABYTE
    for i in range(300):
        assert db.value(f"SELECT count(*) FROM t WHERE c{i} = hashint4extended({i + 1}, {i})") == 1


def test_the_memory_of_a_sealed_block_is_reused_unless_a_cursor_holds_it(db: Database) -> None:
    def rows(first: int, last: int) -> str:
        return f"SELECT i, repeat(md5(i::text), 30) FROM generate_series({first}, {last}) i"

    db.execute("CREATE TABLE t (i int, note text) USING fuse WITH (row_per_block = 8000)")
    with db.connect() as connection, connection.transaction():
        connection.execute(f"INSERT INTO t {rows(1, 7900)}")
        connection.execute("DECLARE held CURSOR FOR TABLE t; MOVE 1 IN held")
        connection.execute(f"INSERT INTO t {rows(7901, 31000)}")
        assert connection.execute("FETCH ALL FROM held").fetchall() == db.rows(rows(2, 7900))
    assert db.rows("TABLE t ORDER BY i") == db.rows(rows(1, 31000))
