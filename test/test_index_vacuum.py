"""VACUUM's work on the indexes of a fuse table: in several passes, and as a standby sees it."""

import psycopg
import pytest

# With 1 MB, a pass has room for this many positions.
PASS = 4 * 1024 * 1024
BY_INDEX = "-c enable_seqscan=off -c enable_bitmapscan=off"


def test_dead_entries_go_in_every_pass(make_cluster):
    db = make_cluster({"autovacuum": "off", "fuse.worker": "off"}).create_database()
    # Each row's id is its position. Only those at the ends of the passes are indexed.
    indexed = f"(id <= 100 OR id > {PASS - 100})"
    db.execute("CREATE TABLE t (id int) USING fuse WITH (bloom_index_columns = '')")
    db.execute(f"INSERT INTO t SELECT generate_series(1, {PASS + 100})")
    db.execute(f"CREATE INDEX ends ON t (id) WHERE {indexed}")
    db.execute(f"BEGIN; INSERT INTO t SELECT generate_series({PASS}, {PASS + 9}); ROLLBACK")
    ids = [*range(1, 101), *range(PASS - 99, PASS + 101)]
    deleted = [1, 50, PASS - 2, PASS, PASS + 1, PASS + 100]
    db.execute(f"DELETE FROM t WHERE {indexed} AND id IN ({str(deleted)[1:-1]})")

    messages = []
    vacuum = db.connect(options="-c maintenance_work_mem=1MB")
    vacuum.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    vacuum.execute("VACUUM VERBOSE t")
    assert f'index "ends": {len(deleted) + 10} entries removed' in messages

    reader = db.connect(options=BY_INDEX)
    query = f"SELECT id FROM t WHERE {indexed} ORDER BY id"
    assert "using ends" in str(reader.execute(f"EXPLAIN {query}").fetchall())
    assert [n for (n,) in reader.execute(query)] == [n for n in ids if n not in deleted]


def test_a_standby_query_is_cancelled_before_it_misses_a_row(make_cluster):
    primary = make_cluster({"autovacuum": "off", "fuse.worker": "off"})
    db = primary.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY) USING fuse")
    db.execute("INSERT INTO t SELECT generate_series(1, 1000)")
    # Leave vacuum nothing in a heap to prune, which would cancel the query by itself.
    db.execute("VACUUM")
    standby = make_cluster({"max_standby_streaming_delay": 0}, standby_of=primary)
    reader = standby.database(db.name).connect(options=BY_INDEX)
    query = "SELECT id FROM t WHERE id = 7"
    assert "t_pkey" in str(reader.execute(f"EXPLAIN {query}").fetchall())
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert reader.execute(query).fetchall() == [(7,)]

    db.execute("DELETE FROM t WHERE id = 7")
    db.execute("VACUUM (INDEX_CLEANUP off) t")
    db.execute("SELECT pg_switch_wal()")
    standby.catch_up(primary)
    assert reader.execute(query).fetchall() == [(7,)]

    db.execute("VACUUM t")
    db.execute("SELECT pg_switch_wal()")
    standby.catch_up(primary)
    with pytest.raises(psycopg.OperationalError):
        reader.execute(query)
    assert "might have needed to see row versions that must be removed" in standby.log.read_text()
