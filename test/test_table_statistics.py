"""pg_stat_user_tables and the size functions tell of a fuse table what the docs say they do."""

from harness import Database

COUNTERS = """SELECT n_tup_ins, n_tup_upd, n_tup_del, n_live_tup, n_mod_since_analyze,
                     n_ins_since_vacuum, idx_tup_fetch, vacuum_count, analyze_count
              FROM pg_stat_user_tables WHERE relid = 't'::regclass"""

STEPS = [
    "INSERT INTO t SELECT i, 0 FROM generate_series(1, 1000) i",
    "INSERT INTO t VALUES (1001, 0)",
    "BEGIN; INSERT INTO t VALUES (1002, 0); ROLLBACK",
    "INSERT INTO t VALUES (1, 0), (1003, 0) ON CONFLICT (id) DO UPDATE SET n = 1",
    "UPDATE t SET n = 2 WHERE id % 10 = 0",
    "DELETE FROM t WHERE id % 7 = 0",
    "ANALYZE t",
    "VACUUM t",
    "TRUNCATE t",
]


def test_counters_are_those_of_heap(db: Database) -> None:
    counters = {"heap": [], "fuse": []}
    for method, seen in counters.items():
        db.execute(
            f"""CREATE TABLE t (id int PRIMARY KEY, n int) USING {method}
                WITH (autovacuum_enabled = off)"""
        )
        for step in STEPS:
            db.execute(step)
            db.execute("SELECT pg_stat_force_next_flush()")
            seen.append((step, db.rows(COUNTERS)))
        db.execute("DROP TABLE t")
    assert counters["fuse"] == counters["heap"]


def test_inline_rows_count_in_fuse_tables_and_not_in_the_file(db: Database) -> None:
    sizes = "SELECT pg_table_size(relid), live_bytes FROM fuse.tables WHERE name = 't'"
    db.execute("CREATE TABLE t USING fuse AS SELECT 'first' AS note")
    [(file_before, live_before)] = db.rows(sizes)
    db.execute("INSERT INTO t VALUES (repeat('x', 30000))")
    [(file_after, live_after)] = db.rows(sizes)

    assert file_after == file_before
    assert live_after >= live_before + 30000
