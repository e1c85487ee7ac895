"""Which writes cancel a standby's queries. Inserts cancel none, wherever heap's cancel none.

Replay cancels every older snapshot in the database when it removes a dead row, reuses an index
page or marks a page all-visible. Autovacuum does the last to a heap table that only takes inserts,
and its ANALYZE leaves dead rows in pg_statistic. So here it comes only where rows have died.
"""

import psycopg
import pytest

from harness import wait_until

PRIMARY = {
    "fuse.worker_naptime": "50ms",
    "autovacuum_naptime": "1s",
    "autovacuum_vacuum_insert_threshold": -1,
    "autovacuum_analyze_threshold": 2**31 - 1,
}
STANDBY = {"hot_standby_feedback": "off", "max_standby_streaming_delay": 0}
COMMITS = 1000
ROUNDS = 3


def trickle(db):
    db.execute(f"""DO $$ BEGIN FOR i IN 1..{COMMITS} LOOP
                   INSERT INTO busy VALUES (i, md5(i::text)); COMMIT; END LOOP; END $$""")
    db.execute("SELECT pg_stat_force_next_flush()")


def await_worker(db):
    blocks = "SELECT coalesce(max(block_count), 0) FROM fuse.tables WHERE name = 'busy'"
    wait_until(lambda: db.value(blocks) < COMMITS / 2, "the worker has merged the commits")


def await_autovacuum(db):
    dead = """SELECT count(*) FROM pg_stat_all_tables s JOIN pg_class c ON c.oid = s.relid
              WHERE schemaname = 'fuse' AND n_dead_tup > 50 + 0.2 * reltuples"""
    wait_until(lambda: db.value(dead) == 0, "autovacuum has nothing left to do")


@pytest.mark.parametrize("autovacuum", ["off", "on"])
@pytest.mark.parametrize("method", ["heap", "fuse"])
def test_inserts_cancel_no_query_on_another_table(make_cluster, method, autovacuum):
    primary = make_cluster({**PRIMARY, "autovacuum": autovacuum})
    db = primary.create_database()
    db.execute(f"""CREATE TABLE busy (id int, note text) USING {method};
                   CREATE TABLE quiet_heap USING heap AS SELECT generate_series(1, 1000) AS n;
                   CREATE TABLE quiet_fuse USING fuse AS TABLE quiet_heap""")
    db.execute("VACUUM")
    standby = make_cluster(STANDBY, standby_of=primary)
    standby.catch_up(primary)
    readers = {table: standby.database(db.name).connect() for table in ("quiet_heap", "quiet_fuse")}
    for table, reader in readers.items():
        reader.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT sum(n) FROM {table}")

    for _ in range(ROUNDS):
        trickle(db)
        await_worker(db)
        if autovacuum == "on":
            await_autovacuum(db)
    db.execute("INSERT INTO busy VALUES (0, 'flushes the WAL')")
    standby.catch_up(primary)

    for table, reader in readers.items():
        assert reader.execute(f"SELECT sum(n) FROM {table}").fetchall() == [(500500,)]
    assert standby.database(db.name).value("SELECT count(*) FROM busy") == ROUNDS * COMMITS + 1


@pytest.mark.parametrize(
    "statement", ["REINDEX TABLE t", "VACUUM FULL t", "CREATE INDEX ON t (id) INCLUDE (v)"]
)
def test_a_new_index_ends_the_snapshots_whose_rows_it_lacks(make_cluster, statement):
    primary = make_cluster({"autovacuum": "off", "fuse.worker": "off"})
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse")
    db.execute("INSERT INTO t SELECT g, 0 FROM generate_series(1, 1000) g")
    standby = make_cluster(STANDBY, standby_of=primary)
    standby.catch_up(primary)
    reader = standby.database(db.name).connect(options="-c enable_seqscan=off")
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

    db.execute("UPDATE t SET v = 1 WHERE id = 7")
    db.execute(statement)
    standby.catch_up(primary)
    with pytest.raises(psycopg.OperationalError, match=r"conflict with recovery|closed the conn"):
        reader.execute("SELECT v FROM t WHERE id = 7")
