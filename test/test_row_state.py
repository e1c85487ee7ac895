"""Finding a row's state: it reads little of the manifests, and what is remembered stays true."""

import psycopg
import pytest

BY_INDEX = "-c enable_seqscan=off"
ROWS = 3000


@pytest.fixture
def cluster(make_cluster):
    """No worker, which would merge the entries, and no journal, where reads aren't counted."""
    return make_cluster(
        {"fuse.worker": "off", "fuse.journal_size": 0, "max_prepared_transactions": 1}
    )


@pytest.fixture
def db(cluster):
    db = cluster.create_database()
    db.execute(f"""CREATE TABLE t (id int PRIMARY KEY, n int) USING fuse;
        INSERT INTO t SELECT g, 0 FROM generate_series(1, {ROWS}) g""")
    return db


def entries_read(db, statement):
    count = """SELECT sum(idx_tup_fetch) FROM pg_stat_xact_all_tables
               WHERE relid IN ('fuse.segment'::regclass, 'fuse.deletion'::regclass)"""
    db.execute("BEGIN")
    before = db.value(count)
    db.execute(statement)
    read = db.value(count) - before
    db.execute("COMMIT")
    return read


def missing(connection):
    """The keys that aren't found, in so many lookups that the range has a summary afterwards."""
    query = "SELECT g FROM generate_series(1, 100) g WHERE (SELECT n FROM t WHERE id = g) IS NULL"
    return [key for (key,) in connection.execute(query)]


def old_snapshot(db):
    holder = db.connect(options=BY_INDEX)
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    return holder


def test_a_hot_row_under_an_old_snapshot(db):
    holder = old_snapshot(db)
    read = [entries_read(db, "UPDATE t SET n = n + 1 WHERE id = 7") for _ in range(200)]
    assert max(read[100:]) <= 8
    assert db.rows("SELECT n FROM t WHERE id = 7") == [(200,)]

    # The second lookup goes by what the first has learned.
    for _ in range(2):
        assert holder.execute("SELECT n FROM t WHERE id = 7").fetchall() == [(0,)]


def test_versions_that_the_cache_of_fates_cannot_hold(db):
    update = "DO $$ BEGIN FOR i IN 1..600 LOOP UPDATE t SET n = n + 1 WHERE id = 7; COMMIT; END LOOP; END $$"
    lookup = "SELECT n FROM t WHERE id = 7"
    db.execute("SET fuse.block_cache_size = '512kB'; SET synchronous_commit = off")
    holders = []
    for _ in range(5):
        holders.append(old_snapshot(db))
        db.execute(update)
    db.execute(lookup)  # The planner measures the table now and then.
    assert entries_read(db, lookup) <= 600
    for age, holder in enumerate(holders):
        for _ in range(2):
            assert holder.execute(lookup).fetchall() == [(600 * age,)]
        holder.execute("COMMIT")
        assert holder.execute(lookup).fetchall() == db.rows(lookup) == [(3000,)]

    # Nor does a backend that knows the versions as deleted hide them from an older snapshot.
    exporter = old_snapshot(db)
    [name] = exporter.execute("SELECT pg_export_snapshot()").fetchone()
    db.execute(update)
    db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{name}'")
    assert db.rows(lookup) == [(3000,)]


def test_a_tiny_table_is_updated_through_its_bloated_index(db):
    db.execute("CREATE TABLE tiny (id int PRIMARY KEY, n int) USING fuse")
    db.execute("INSERT INTO tiny SELECT g, 0 FROM generate_series(1, 3) g")
    db.execute("DO $$ BEGIN FOR i IN 1..9000 LOOP UPDATE tiny SET id = id + 3; END LOOP; END $$")
    db.execute("ANALYZE tiny")
    assert "Index Scan" in str(db.rows("EXPLAIN UPDATE tiny SET n = 1 WHERE id = 27001"))


def test_a_truncation_does_not_go_through_the_earlier_ones(db):
    read = "SELECT pg_stat_get_xact_tuples_returned('fuse.segment_position_index'::regclass)"
    db.execute("BEGIN")
    for _ in range(200):
        before = db.value(read)
        db.execute("INSERT INTO t VALUES (0, 0); TRUNCATE t")
    assert db.value(read) - before < 10


def test_scattered_deletions_are_not_read_for_other_rows(db):
    holder = old_snapshot(db)
    for remainder in range(100):
        db.execute(f"DELETE FROM t WHERE id % 200 = {remainder}")
    db.execute("SET enable_seqscan = off")
    assert missing(db) == list(range(1, 100))
    assert entries_read(db, "UPDATE t SET n = 1 WHERE id BETWEEN 1500 AND 1599") <= 4
    assert missing(holder) == []


def test_a_registered_deletion_is_taken_back(db):
    """A flush registers it, as DDL does."""
    session = db.connect(options=BY_INDEX)
    session.execute("BEGIN; SAVEPOINT a; DELETE FROM t WHERE id = 5; COMMENT ON TABLE t IS ''")
    assert missing(session) == [5]
    session.execute("ROLLBACK TO a")
    assert missing(session) == []

    session.execute("DELETE FROM t WHERE id = 6; COMMENT ON TABLE t IS ''")
    assert missing(session) == [6]
    session.execute("PREPARE TRANSACTION 'deleter'")
    assert missing(session) == []
    session.execute("ROLLBACK PREPARED 'deleter'")
    assert missing(session) == []


def test_a_lock_on_the_id_of_a_row_whose_first_version_is_known_dead(db, cluster):
    db.execute("UPDATE t SET n = 1 WHERE id = 5")
    session = db.connect(options=f"{BY_INDEX} -c lock_timeout=20ms")
    assert missing(session) == []
    db.execute("BEGIN; SELECT FROM t WHERE id = 5 FOR KEY SHARE; PREPARE TRANSACTION 'locker'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        session.execute("DELETE FROM t WHERE id = 5")

    # Now the summary is made from the entries.
    cluster.restart()
    session = db.connect(options=f"{BY_INDEX} -c lock_timeout=20ms")
    assert missing(session) == []
    with pytest.raises(psycopg.errors.LockNotAvailable):
        session.execute("DELETE FROM t WHERE id = 5")


def test_a_summary_serves_a_snapshot_from_before_a_purge(db):
    db.execute("DELETE FROM t WHERE id = 5")
    holder = old_snapshot(db)
    db.execute("ALTER TABLE t PURGE HISTORY")
    assert missing(db.connect(options=BY_INDEX)) == [5]
    ctid = "SELECT id FROM t WHERE ctid IN ('(0,4)', '(0,5)')"
    assert holder.execute(ctid).fetchall() == [(4,)]


def test_a_standby_and_its_promotion(db, cluster, make_cluster):
    standby = make_cluster({"hot_standby_feedback": "on"}, standby_of=cluster)
    standby.catch_up(cluster)
    copy = standby.database(db.name)
    reader, holder = copy.connect(options=BY_INDEX), old_snapshot(copy)
    assert missing(reader) == []
    db.execute("DELETE FROM t WHERE id = 50")
    standby.catch_up(cluster)
    assert (missing(holder), missing(reader), missing(holder)) == ([], [50], [])

    db.execute("DELETE FROM t WHERE id = 60")
    standby.catch_up(cluster)
    standby.promote()
    assert missing(reader) == [50, 60]


def test_copies_of_a_database_have_the_same_storage(db, cluster):
    admin = cluster.database()
    for deleted in [[], [50]]:
        db.execute("DELETE FROM t WHERE id = ANY (%s::int[])", [deleted])
        db.close()
        admin.execute(f"CREATE DATABASE copy TEMPLATE {db.name} OID 99999")
        assert missing(cluster.database("copy").connect(options=BY_INDEX)) == deleted
        admin.execute("DROP DATABASE copy WITH (FORCE)")


def test_a_series_of_commands_is_one_run(db):
    insert = "INSERT INTO t SELECT 10000 + 2 * i + g, 0 FROM generate_series(0, 1) g"
    db.execute(f"""BEGIN; DO $$ BEGIN FOR i IN 0..9999 LOOP {insert};
        IF i = 4999 THEN EXECUTE 'DECLARE c CURSOR FOR SELECT count(*), max(id) FROM t'; END IF;
        END LOOP; END $$; COMMENT ON TABLE t IS ''""")
    assert db.rows("FETCH c") == [(ROWS + 10000, 19999)]
    commands = "SELECT count(DISTINCT cmin::text) FROM t WHERE id >= 10000"
    assert db.value(commands) == 10000
    db.execute("COMMIT")
    assert db.value("SELECT max(length(payload)) FROM fuse.segment") < 300


def test_a_cursor_on_buffered_rows_outlasts_their_array(db):
    db.execute("BEGIN; CREATE TABLE b (id int) USING fuse")
    db.execute("INSERT INTO b SELECT generate_series(1, 4096)")
    db.execute("DECLARE c CURSOR FOR TABLE b")
    assert db.rows("FETCH c") == [(1,)]
    db.execute("SAVEPOINT a; INSERT INTO b SELECT generate_series(1, 9000)")
    assert db.value("SELECT count(*) FROM b") == 13096
    db.execute("ROLLBACK TO a; INSERT INTO b SELECT -g FROM generate_series(1, 9000) g")
    assert db.rows("FETCH ALL c") == [(n,) for n in range(2, 4097)]
    assert db.value("SELECT count(*) FROM b WHERE id < 0") == 9000


@pytest.mark.parametrize("release", ["", "RELEASE s"])
def test_a_savepoint_for_each_statement_makes_no_entries(db, release):
    """The transaction has more than 16 slots, since it writes to 20 more tables first."""
    for n in range(20):
        db.execute(f"CREATE TABLE o{n} (id int PRIMARY KEY) USING fuse")
    db.execute("BEGIN")
    for n in range(20):
        db.execute(f"SAVEPOINT s; INSERT INTO o{n} VALUES (1); {release}")
    for n in range(1, 101):
        db.execute(f"SAVEPOINT s; UPDATE t SET n = 1 WHERE id = {n}; {release}")
    db.execute("COMMIT")
    assert db.value("SELECT count(*) FROM fuse_segment('t')") == 2
    assert db.value("SELECT sum(n) FROM t") == 100
