"""Small commits go through a table's journal into packs, and nobody can tell but by their cost."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import wait_until
from journal_reader import RING, Items
from test_damage import PAGE, check, flipped
from test_storage_format import rebuilt, selected, stored, stored_files, stored_items, values_of

QUIET = {"autovacuum": "off", "fuse.worker": "off"}
CREATE = "CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse WITH (autovacuum_enabled = off)"
ROWS = "SELECT (SELECT count(*) FROM fuse.segment), (SELECT count(*) FROM fuse.snapshot)"
TOTAL = "SELECT count(*), sum(id), sum(v) FROM t"


def commit_each(db, first, last, statement="INSERT INTO t VALUES (i, 0)"):
    db.execute(f"DO $$ BEGIN FOR i IN {first}..{last} LOOP {statement}; COMMIT; END LOOP; END $$")


def fold(db):
    db.execute("OPTIMIZE TABLE t COMPACT")
    db.execute("VACUUM t")


def history(db):
    return db.rows("SELECT snapshot_id, row_count, operation, query_ids FROM fuse_snapshot('t')")


def test_small_commits_make_no_rows_and_keep_their_history(db):
    db.execute(f"{CREATE}; CREATE STREAM s ON TABLE t")
    commit_each(db, 1, 1500)
    commit_each(db, 1, 500, "UPDATE t SET v = i WHERE id = i")
    assert db.rows(ROWS) == [(0, 0)]
    before = history(db)
    assert [count for _, count, _, _ in before] == [1500] * 500 + list(range(1500, 0, -1))

    fold(db)
    assert db.rows(ROWS) == [(1, 1)]
    assert db.value("SELECT manifest_bytes FROM fuse.tables") < 60 * 2000
    assert history(db)[1:] == before
    for age in 0, 250, 499, 500, 1234, 1999:
        count, updated = min(2000 - age, 1500), max(500 - age, 0)
        assert db.rows(f"{TOTAL} AT (SNAPSHOT => %s)", [before[age][0]]) == [
            (count, sum(range(count + 1)), sum(range(updated + 1)))
        ]
    assert db.rows("SELECT count(*), sum(id), sum(v) FROM s") == db.rows(TOTAL)
    assert values_of(rebuilt(db, stored(db), "t")) == selected(db, "t")
    assert check(db) == []


def test_a_full_journal_gives_way_to_rows_and_is_then_reused(make_cluster):
    db = make_cluster({**QUIET, "fuse.journal_size": "128kB"}).create_database()
    db.execute(CREATE)
    commit_each(db, 1, 2000)
    segments, snapshots = db.rows(ROWS)[0]
    assert 500 < segments < 1500 and 500 < snapshots < 1500

    for first in range(2001, 6000, 500):
        fold(db)
        rows = db.rows(ROWS)
        commit_each(db, first, first + 499)
        assert db.rows(ROWS) == rows
    assert db.rows(TOTAL) == [(6000, sum(range(6001)), 0)]
    [file] = stored_files(db)
    assert struct.unpack(RING, file.data[PAGE - struct.calcsize(RING) : PAGE])[7] == 15
    assert len(history(db)) == 6000 + 8
    assert check(db) == []


def test_an_old_snapshot_finds_its_rows_and_the_later_writes(db):
    db.execute(CREATE)
    commit_each(db, 1, 100)
    with db.connect() as old:
        old.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {TOTAL}")
        for first in 101, 201:
            commit_each(db, first, first + 99)
            db.execute("UPDATE t SET v = v + 1 WHERE id = 7")
            fold(db)
        assert old.execute(TOTAL).fetchall() == [(100, 5050, 0)]
        for statement, error in [
            ("INSERT INTO t VALUES (250, 0)", errors.UniqueViolation),
            ("UPDATE t SET v = 0 WHERE id = 7", errors.SerializationFailure),
            ("OPTIMIZE TABLE t COMPACT", errors.SerializationFailure),
        ]:
            old.execute("SAVEPOINT attempt")
            with pytest.raises(error):
                old.execute(statement)
            old.execute("ROLLBACK TO attempt")
    assert db.rows(TOTAL) == [(300, sum(range(301)), 2)]


def test_a_cursor_does_not_notice_the_folds_of_its_own_transaction(db):
    db.execute(CREATE)
    commit_each(db, 1, 100)
    db.execute("DELETE FROM t WHERE id = 1")
    with db.connect() as own:
        own.execute("BEGIN")
        for name, query in ("total", TOTAL), ("listed", "SELECT count(*) FROM fuse_snapshot('t')"):
            own.execute(f"DECLARE {name} CURSOR FOR {query}")

        # This fold leaves most entries live, for the next to retire.
        db.execute("OPTIMIZE TABLE t COMPACT LIMIT 2")
        commit_each(db, 101, 200)
        own.execute("OPTIMIZE TABLE t COMPACT")
        assert own.execute("FETCH total").fetchall() == [(99, 5049, 0)]
        assert own.execute("FETCH listed").fetchall() == [(101,)]
        assert own.execute(TOTAL).fetchall() == [(199, sum(range(2, 201)), 0)]


@pytest.mark.parametrize(
    "statements",
    [
        "BEGIN; OPTIMIZE TABLE t COMPACT; ROLLBACK",
        "BEGIN; SAVEPOINT s; TRUNCATE t; ROLLBACK TO s; OPTIMIZE TABLE t COMPACT; COMMIT",
        "BEGIN; SAVEPOINT s; OPTIMIZE TABLE t COMPACT; SELECT FROM t; ROLLBACK TO s; COMMIT",
        "VACUUM FULL t",
        "ALTER TABLE t SET TABLESPACE {space}",
        "BEGIN; ALTER TABLE t SET TABLESPACE {space}; TRUNCATE t; SELECT FROM t; ROLLBACK",
    ],
)
def test_the_journal_outlasts(make_cluster, statements):
    cluster = make_cluster({**QUIET, "allow_in_place_tablespaces": "on"})
    db = cluster.create_database()
    db.execute("CREATE TABLESPACE other LOCATION ''")
    db.execute(CREATE)
    commit_each(db, 1, 200)
    fold(db)
    commit_each(db, 201, 400)
    db.execute(statements.format(space="other"))
    commit_each(db, 401, 600)
    for _ in range(2):
        assert db.rows(TOTAL) == [(600, sum(range(601)), 0)]
        assert sum(operation == "INSERT" for _, _, operation, _ in history(db)) == 600
        assert check(db) == []
        cluster.restart("immediate")


def fail_a_commit(db):
    """Return the xid of a transaction that fails only after it has written to the journal."""
    db.execute("CREATE TABLE other (id int)")
    with db.connect() as first, db.connect() as second:
        first.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE t; INSERT INTO other VALUES (1)")
        second.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE other")
        second.execute("INSERT INTO t VALUES (2, 0)")
        aborted = int(second.execute("SELECT pg_current_xact_id()").fetchone()[0])
        first.execute("COMMIT")
        with pytest.raises(errors.SerializationFailure):
            second.execute("COMMIT")
    return aborted


def writers(db, has_committed):
    items = Items()
    items.add_journal(stored_files(db)[0], has_committed)
    return [entry["added"] for entry in items.segments]


def test_vacuum_settles_the_outcomes(make_cluster):
    db = make_cluster(QUIET).create_database()
    db.execute(CREATE)
    db.execute("INSERT INTO t VALUES (1, 0)")
    aborted = fail_a_commit(db)
    db.execute("INSERT INTO t VALUES (3, 0)")
    first, failed, last = writers(db, lambda xid: True)
    assert failed == aborted

    db.execute("VACUUM t")
    assert writers(db, lambda xid: pytest.fail("pg_xact is needed")) == [first, last]
    assert db.rows("SELECT id FROM t ORDER BY 1") == [(1,), (3,)]


def test_a_replicated_truncate_keeps_pg_xact_for_the_journal(make_cluster):
    source = make_cluster({**QUIET, "wal_level": "logical"}).create_database()
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE PUBLICATION p FOR TABLE t")
    db = make_cluster(QUIET).create_database()
    db.execute(CREATE)
    aborted = fail_a_commit(db)
    db.execute(f"""CREATE SUBSCRIPTION s CONNECTION 'host={source.cluster.directory} dbname=test'
                   PUBLICATION p WITH (copy_data = false)""")
    file = db.value("SELECT pg_relation_filenode('t')")
    source.execute("TRUNCATE t")
    wait_until(lambda: db.value("SELECT pg_relation_filenode('t')") != file, "it is truncated")
    assert writers(db, lambda xid: True) == [aborted]
    assert db.value("SELECT relfrozenxid::text::int FROM pg_class WHERE relname = 't'") <= aborted


def test_a_commit_that_is_in_flight_during_a_fold(make_cluster):
    cluster = make_cluster(
        {**QUIET, "synchronous_standby_names": "absent", "synchronous_commit": "local"}
    )
    db = cluster.create_database()
    db.execute(CREATE)
    commit_each(db, 1, 10)
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    with db.connect() as slow, ThreadPoolExecutor() as pool:
        slow.execute("SET synchronous_commit = on")
        insert = pool.submit(slow.execute, "INSERT INTO t VALUES (11, 0)")
        wait_until(lambda: db.value(f"SELECT count(*) {waiting}"), "the commit waits")
        commit_each(db, 12, 20)
        fold(db)
        assert db.rows(TOTAL) == [(19, 199, 0)]
        db.execute(f"SELECT pg_cancel_backend(pid) {waiting}")
        insert.result()

    inserts = [row for row in history(db) if row[2] == "INSERT"]
    fold(db)
    assert [row for row in history(db) if row[2] == "INSERT"] == inserts
    for age, (snapshot, *_) in enumerate(inserts):
        assert db.value("SELECT max(id) FROM t AT (SNAPSHOT => %s)", [snapshot]) == 20 - age
    assert values_of(rebuilt(db, stored(db), "t")) == selected(db, "t")


def test_a_commit_that_was_overtaken_is_recorded_once(make_cluster):
    db = make_cluster(QUIET).create_database()
    db.execute(f"{CREATE}; CREATE TABLE large (id int) USING fuse")
    with db.connect() as writer, db.connect() as holder, ThreadPoolExecutor() as pool:
        writer.execute("BEGIN; INSERT INTO t VALUES (1, 0)")
        writer.execute("INSERT INTO large SELECT generate_series(1, 1000)")
        holder.execute("BEGIN; LOCK fuse.snapshot IN SHARE MODE")
        commit = pool.submit(writer.execute, "COMMIT")
        wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "it stalls")
        db.execute("INSERT INTO t VALUES (2, 0)")
        holder.execute("COMMIT")
        commit.result()

    for _ in range(2):
        inserts = [row for row in history(db) if row[2] == "INSERT"]
        assert [count for _, count, _, _ in inserts] == [2, 1]
        assert db.rows("SELECT id FROM t AT (SNAPSHOT => %s)", [inserts[1][0]]) == [(2,)]
        assert len(stored_items(db, stored_files(db)).commits) == 2
        fold(db)


def test_a_standby_snapshot_outlasts_the_journal(make_cluster):
    primary = make_cluster({**QUIET, "fuse.journal_size": "128kB"})
    db = primary.create_database()
    db.execute(CREATE)
    db.execute("INSERT INTO t SELECT i, 0 FROM generate_series(1, 1000) i")
    db.execute("CREATE STREAM s ON TABLE t")
    commit_each(db, 1001, 1100)
    commit_each(db, 1, 100, "UPDATE t SET v = 1 WHERE id = i * 11")
    standby = make_cluster({"max_standby_streaming_delay": 0}, standby_of=primary)
    standby.catch_up(primary)
    queries = [
        TOTAL,
        "SELECT sum((SELECT v FROM t WHERE id = i)), count(*) FROM generate_series(1, 2000) i",
        "SELECT count(*), sum(id), sum(v) FROM s",
        "SELECT snapshot_id, row_count FROM fuse_snapshot('t')",
    ]
    wanted = [db.rows(query) for query in queries]
    old, new = (standby.database(db.name).connect() for _ in range(2))
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

    # Unlike VACUUM, this leaves the indexes alone, and so cancels nothing.
    for first in range(1101, 3000, 500):
        db.execute("OPTIMIZE TABLE t COMPACT")
        db.execute("VACUUM TABLE t")
        commit_each(db, first, first + 499)
    assert db.value("SELECT count(*) FROM fuse.snapshot") < 10
    standby.catch_up(primary)
    assert new.execute(queries[1]).fetchall() == db.rows(queries[1])
    assert [old.execute(query).fetchall() for query in queries] == wanted


def damage(cluster, path, at):
    has_checksums = cluster.database().value("SHOW data_checksums") == "on"
    cluster.stop()
    cluster.disconnect()
    if has_checksums:
        cluster.run("pg_checksums", "--disable", "--no-sync", cluster.data)
    path.write_bytes(flipped(path.read_bytes(), at))
    cluster.start()


@pytest.fixture
def damaged(make_cluster):
    cluster = make_cluster(QUIET)
    db = cluster.create_database()
    db.execute(CREATE)
    commit_each(db, 1, 300)
    return db, cluster.data / db.value("SELECT pg_relation_filepath('t')")


@pytest.mark.parametrize("offset", [12, 24, 36, 40, 44, 4000])
def test_a_damaged_page_is_an_error_that_can_be_passed_over(damaged, offset):
    db, path = damaged
    damage(db.cluster, path, 2 * PAGE + offset)
    with pytest.raises(errors.DataCorrupted, match='journal of table "t" is damaged'):
        db.rows(TOTAL)
    assert check(db) == [("journal", "Page 2 does not match its checksums.")]

    db.execute("SET zero_damaged_pages = on")
    ids = [id_ for (id_,) in db.rows("SELECT id FROM t ORDER BY 1")]
    assert ids[0] == 1 and ids[-1] == db.value("SELECT fuse.last_position('t')") == 300
    assert 200 < len(ids) <= 300
    db.execute("RESET zero_damaged_pages")
    with pytest.raises(errors.DataCorrupted):
        db.rows(TOTAL)
    db.execute("DROP TABLE t")


def test_a_damaged_record_of_the_ring(damaged):
    db, path = damaged
    damage(db.cluster, path, PAGE - 100)
    for statement in TOTAL, "INSERT INTO t VALUES (0, 0)":
        with pytest.raises(errors.DataCorrupted, match='metapage of table "t" is damaged'):
            db.execute(statement)
    assert check(db) != []


@pytest.mark.parametrize(
    "change", ["low = 0", "payload = set_bit(payload, 99, 1 - get_bit(payload, 99))"]
)
def test_a_damaged_pack_spoils_only_the_history(db, change):
    db.execute(CREATE)
    commit_each(db, 1, 300)
    snapshot = history(db)[100][0]
    fold(db)
    db.execute(f"UPDATE fuse.pack SET {change} WHERE kind = 's'")
    assert db.rows("SELECT location, in_history FROM fuse.check('t')") == [("packs", True)]
    assert db.rows(TOTAL) == [(300, sum(range(301)), 0)]
    with pytest.raises(errors.DataCorrupted, match=r'pack ".*/_p/\d+-\d+" is damaged'):
        db.rows(f"{TOTAL} AT (SNAPSHOT => %s)", [snapshot])
