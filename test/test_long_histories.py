"""What streams, vacuum and fuse_snapshot read of a long history, counted in buffers and rows."""

import re
from pathlib import Path

import pytest

from harness import Database

# The index entries that the transaction has read in the manifests.
ENTRIES_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid))::int FROM pg_class
                  WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'i'"""


def create(db: Database, table: str) -> None:
    db.execute(f"CREATE TABLE {table} (id int, v int) USING fuse WITH (autovacuum_enabled = off)")


def commit_each(db: Database, count: int, statement: str) -> None:
    db.execute("SET synchronous_commit = off")
    db.execute(f"DO $$ BEGIN FOR i IN 1..{count} LOOP {statement}; COMMIT; END LOOP; END $$")


def entries_read(db: Database, statement: str) -> int:
    db.execute("BEGIN")
    before = db.value(ENTRIES_READ)
    db.execute(statement)
    after = db.value(ENTRIES_READ)
    db.execute("COMMIT")
    return int(after - before)


def buffers(db: Database, query: str) -> int:
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    return int(plan["Shared Hit Blocks"] + plan["Shared Read Blocks"])


def test_a_stream_costs_what_its_changes_do_after_compaction(db: Database) -> None:
    create(db, "t")
    db.execute("INSERT INTO t SELECT g, 0 FROM generate_series(1, 600000) g")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("DELETE FROM t WHERE id % 300 = 0")
    commit_each(db, 2000, "INSERT INTO t VALUES (-i, 1)")
    db.execute("OPTIMIZE TABLE t COMPACT")
    query = "SELECT count(*), sum(v) FROM s"
    assert db.rows(query) == [(4000, 2000)]
    assert buffers(db, query) < 3 * 4000


def test_a_stream_finds_few_deleted_rows_among_many_retired_segments(db: Database) -> None:
    create(db, "t")
    for size in 1, 20, 600:
        commit_each(db, 300, f"INSERT INTO t SELECT i, g FROM generate_series(1, {size}) g")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("OPTIMIZE TABLE t COMPACT SEGMENT LIMIT 400")
    gone = db.rows("DELETE FROM t WHERE id % 100 < 2 AND v IN (1, 20, 600) RETURNING id, v")
    db.execute("OPTIMIZE TABLE t COMPACT")
    assert sorted(db.rows("SELECT id, v FROM s")) == sorted(gone)
    db.execute("VACUUM fuse.segment")
    assert entries_read(db, "SELECT * FROM s") < 300


@pytest.mark.parametrize("unread", [True, False])
def test_more_streams_do_not_make_vacuum_read_the_history_again(db: Database, unread: bool) -> None:
    create(db, "t")
    streams = "".join(f"CREATE STREAM s{n} ON TABLE t;" for n in range(20))
    if unread:
        db.execute(streams)
    commit_each(db, 2000, "INSERT INTO t VALUES (i, 0)")
    if not unread:
        db.execute(streams)
    assert entries_read(db, "SELECT stale_after FROM fuse.streams") < 20 * 100

    read = """SELECT sum(idx_tup_read)::int FROM pg_stat_all_indexes WHERE schemaname = 'fuse'"""
    db.execute("SELECT pg_stat_force_next_flush()")
    before = db.value(read)
    db.execute("VACUUM TABLE t")
    db.execute("SELECT pg_stat_force_next_flush()")
    assert 0 < db.value(read) - before < 2000


def test_stale_after_counts_from_the_first_commit_whatever_its_xid(db: Database) -> None:
    create(db, "t")
    db.execute("INSERT INTO t VALUES (1, 0)")
    db.execute("CREATE STREAM s ON TABLE t; CREATE STREAM appended ON TABLE t APPEND_ONLY = true")
    overtaken = db.connect()
    overtaken.execute("BEGIN; SELECT pg_current_xact_id(); INSERT INTO t VALUES (2, 0)")
    db.execute("DELETE FROM t")
    commit_each(db, 100, "INSERT INTO t VALUES (i, 1)")
    overtaken.execute("COMMIT")
    times = db.rows("SELECT timestamp FROM fuse_snapshot('t') ORDER BY 1")
    starts = "SELECT stale_after - interval '336 hours' FROM fuse.streams ORDER BY 1"
    assert db.rows(starts) == times[1:3]


@pytest.mark.parametrize(
    "source",
    [
        "fuse_snapshot('t') s",
        "fuse_snapshot('public', 't') s",
        "(SELECT (s).* FROM (SELECT fuse_snapshot('t')) listing (s)) s",
    ],
)
def test_the_newest_snapshot_costs_no_history(db: Database, source: str) -> None:
    create(db, "t")
    commit_each(db, 500, "INSERT INTO t VALUES (i, 0)")
    db.execute("OPTIMIZE TABLE t COMPACT")
    db.execute("DELETE FROM t WHERE id = 1")
    query = f"SELECT operation, row_count FROM {source} LIMIT 1"
    assert db.rows(query) == [("DELETE", 499)]
    assert entries_read(db, query) < 20
    counts = [count for (count,) in db.rows(f"SELECT row_count FROM {source}")]
    assert counts == [499, 500, *range(500, 0, -1)]


def test_a_listing_outlasts_changes_to_its_table(db: Database) -> None:
    create(db, "t")
    commit_each(db, 4, "INSERT INTO t VALUES (i, 0)")
    db.execute("BEGIN; DECLARE c CURSOR FOR SELECT row_count FROM fuse_snapshot('t')")
    assert db.value("FETCH c") == 4
    db.execute("INSERT INTO t VALUES (5, 0); OPTIMIZE TABLE t COMPACT")
    assert db.value("FETCH c") == 3
    db.execute("TRUNCATE t")
    assert db.rows("FETCH ALL c") == [(2,), (1,)]
    db.execute("COMMIT")


def test_vacuums_memory_does_not_grow_with_streams_times_commits(db: Database) -> None:
    """Each stream has an offset of its own. To list each one's backlog would take 100 MB."""
    create(db, "t")
    for n in range(100):
        db.execute(f"CREATE STREAM s{n} ON TABLE t")
        db.execute("INSERT INTO t VALUES (0, 0)")
    commit_each(db, 5000, "INSERT INTO t VALUES (i, 0)")
    session = db.connect()
    status = Path(f"/proc/{session.info.backend_pid}/status")

    def peak_kb() -> int:
        [peak] = re.findall(r"VmPeak:\s+(\d+)", status.read_text())
        return int(peak)

    before = peak_kb()
    session.execute("VACUUM TABLE t")
    assert peak_kb() - before < 8 * 1024
    assert db.value("SELECT count(*) FROM s0") == 5100


def test_vacuum_does_not_read_the_history_that_it_keeps(db: Database) -> None:
    create(db, "t")
    commit_each(db, 20000, "INSERT INTO t VALUES (i, 0)")
    db.execute("OPTIMIZE TABLE t COMPACT")
    packs_read = """SELECT pg_stat_get_numscans(indexrelid)::int FROM pg_index, pg_class c
                    WHERE indrelid = c.reltoastrelid AND c.oid = 'fuse.pack'::regclass"""
    db.execute("SELECT pg_stat_force_next_flush()")
    before = db.value(packs_read)
    with db.connect() as fresh:
        fresh.execute("VACUUM TABLE t")
        fresh.execute("SELECT pg_stat_force_next_flush()")
    assert db.value("SELECT count(*) FROM fuse.pack WHERE kind = 'c'") > 15
    assert 0 < db.value(packs_read) - before < 5
