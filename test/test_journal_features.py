"""Other features treat small commits like any others, whether those are in the journal or folded."""

import uuid

import pytest
from psycopg import errors

from test_journal import QUIET, commit_each, fold, history
from test_purge import traces

SUM = "SELECT count(*), sum(id), sum(v) FROM {}"
LOOKUPS = "SELECT array_agg((SELECT v FROM {} WHERE id = i)) FROM generate_series(1, 120) i"
CREATE = "CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse; CREATE TABLE h (id int PRIMARY KEY, v int)"
CLUSTER_SETTINGS = {
    **QUIET,
    "allow_in_place_tablespaces": "on",
    "max_prepared_transactions": 2,
    "enable_seqscan": "off",
}


@pytest.fixture(scope="module")
def cluster(module_cluster):
    module_cluster.create_database().execute("CREATE TABLESPACE other LOCATION ''")
    return module_cluster


@pytest.fixture
def db(cluster):
    db = cluster.database("test")
    yield db
    db.close()
    db.execute("DROP TABLE IF EXISTS t, h, c, p CASCADE")


def trickle(db, first):
    """Makes 30 small commits, each to t and to its heap twin h."""
    for last, statement in [
        (first + 19, "INSERT INTO {} VALUES (i, 0)"),
        (first + 5, "UPDATE {} SET v = v + i WHERE id IN (i, 9)"),
        (first + 3, "DELETE FROM {} WHERE id = i + 10"),
    ]:
        commit_each(db, first, last, f"{statement.format('t')}; {statement.format('h')}")


def fill(db):
    """Leaves commits in packs, in the folded part of the journal, and in the rest of it."""
    trickle(db, 1)
    fold(db)
    trickle(db, 21)
    db.execute("OPTIMIZE TABLE t COMPACT LIMIT 2")
    trickle(db, 41)


def assert_twins(connection):
    for query in SUM, LOOKUPS:
        ours, heaps = (connection.execute(query.format(name)).fetchall() for name in "th")
        assert ours == heaps


LOOK = LOOKUPS.format("t")
STATEMENTS = [
    "ALTER TABLE t ADD w int DEFAULT 5; ALTER TABLE t DROP w",
    "ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED",
    "ALTER TABLE t SET ACCESS METHOD heap; ALTER TABLE t SET ACCESS METHOD fuse",
    "CREATE INDEX CONCURRENTLY ON t (v); REINDEX TABLE CONCURRENTLY t; REINDEX TABLE t",
    "VACUUM FREEZE t; VACUUM FULL t; ANALYZE t",
    "ALTER TABLE t CLUSTER BY (v); ALTER TABLE t RECLUSTER FINAL",
    "ALTER TABLE t SET data_retention_num_snapshots_to_keep = 1; VACUUM FULL t",
    "ALTER TABLE t SET data_retention_num_snapshots_to_keep = 2, enable_auto_vacuum = 1",
    "CREATE TABLE p (LIKE t) PARTITION BY RANGE (id)"
    "; ALTER TABLE p ATTACH PARTITION t FOR VALUES FROM (0) TO (999)"
    "; VACUUM p; ALTER TABLE p DETACH PARTITION t CONCURRENTLY",
    "BEGIN; OPTIMIZE TABLE t COMPACT; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'",
    f"BEGIN; TRUNCATE t; {LOOK}; ROLLBACK",
    f"BEGIN; DELETE FROM t; ALTER TABLE t PURGE HISTORY; {LOOK}; ROLLBACK",
    f"BEGIN; ALTER TABLE t ALTER v TYPE bigint; {LOOK}; ROLLBACK",
    "BEGIN; ALTER TABLE t SET TABLESPACE other; SAVEPOINT s; UPDATE t SET v = 1"
    f"; ROLLBACK TO s; {LOOK}; ROLLBACK",
    "BEGIN; ALTER TABLE t SET TABLESPACE other; UPDATE t SET v = 1 WHERE id = 1"
    "; UPDATE h SET v = 1 WHERE id = 1; COMMIT",
    "BEGIN; UPDATE t SET v = 1 WHERE id = 1; ALTER TABLE t ALTER v TYPE bigint"
    "; UPDATE h SET v = 1 WHERE id = 1; COMMIT",
    "BEGIN; UPDATE t SET v = 1 WHERE id = 1; SAVEPOINT s; DROP TABLE t CASCADE"
    "; ROLLBACK TO s; UPDATE h SET v = 1 WHERE id = 1; COMMIT",
    "BEGIN; OPTIMIZE TABLE t COMPACT LIMIT 2; OPTIMIZE TABLE t COMPACT; TRUNCATE t, h"
    "; INSERT INTO t VALUES (1, 1); INSERT INTO h VALUES (1, 1); COMMIT",
]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_rows_outlast(db, statements):
    db.execute(CREATE)
    fill(db)
    with db.connect() as other:
        assert_twins(other)
        for statement in statements.split("; "):
            db.execute(statement)
        for first in 61, 81:
            assert_twins(db)
            trickle(db, first)
            assert_twins(other)
            fold(db)
    assert db.rows("SELECT * FROM fuse.check('t')") == []


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE t, h",
        "ALTER TABLE t PURGE HISTORY",
        "ALTER TABLE t ALTER v TYPE bigint",
    ],
)
def test_ddl_under_a_snapshot_that_misses_commits(db, statement):
    db.execute(CREATE)
    fill(db)
    with db.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        trickle(db, 61)
        fold(db)
        trickle(db, 81)
        old.execute(statement)
        old.execute("COMMIT")
    assert_twins(db)
    fold(db)
    assert_twins(db)
    assert db.rows("SELECT * FROM fuse.check('t')") == []


@pytest.mark.parametrize(
    "statement",
    [
        "ALTER TABLE t ALTER v TYPE bigint",
        "DROP TABLE t",
    ],
)
def test_a_clone_outlasts(db, statement):
    db.execute(CREATE)
    fill(db)
    location = db.value("SELECT snapshot_location FROM fuse_snapshot('t') LIMIT 1")
    db.execute(f"CREATE TABLE c (id int, v int) snapshot_loc = '{location}'")
    db.execute(statement)
    db.execute("VACUUM")
    assert db.rows(SUM.format("c")) == db.rows(SUM.format("h"))


@pytest.mark.parametrize(
    "statements",
    [
        "INSERT INTO t VALUES (0, '{}'); DELETE FROM t WHERE id = 0",
        "INSERT INTO t VALUES (0, '{}'); UPDATE t SET v = '' WHERE id = 0"
        "; OPTIMIZE TABLE t COMPACT",
        "INSERT INTO t VALUES (0, '{}'); OPTIMIZE TABLE t COMPACT LIMIT 2"
        "; DELETE FROM t WHERE id = 0",
        "INSERT INTO t VALUES (0, '{}'); TRUNCATE t",
        "INSERT INTO t VALUES (0, '{}'); ALTER TABLE t DROP v",
        "BEGIN; INSERT INTO t VALUES (0, '{}'); DELETE FROM t WHERE id = 0; COMMIT",
        "INSERT INTO t VALUES (0, '{}'); BEGIN; OPTIMIZE TABLE t COMPACT; ROLLBACK"
        "; DELETE FROM t WHERE id = 0",
    ],
)
def test_a_purge_erases(db, statements):
    secret = uuid.uuid4().hex
    db.execute("CREATE TABLE t (id int, v text) USING fuse WITH (compression = none)")
    commit_each(db, 1, 200, "INSERT INTO t VALUES (i, md5(i::text))")
    for statement in statements.format(secret).split("; "):
        db.execute(statement)
    db.execute("ALTER TABLE t PURGE HISTORY")
    db.execute("VACUUM t")
    assert traces(db, secret) == []
    assert db.value("SELECT count(*) FROM fuse.pack WHERE kind <> 'c'") == 0


def test_the_past_and_streams_in_batches(db):
    db.execute(f"{CREATE}; CREATE STREAM s ON TABLE t")
    fill(db)
    snapshots = history(db)
    for snapshot, count, *_ in snapshots[::4]:
        assert db.value("SELECT count(*) FROM t AT (SNAPSHOT => %s)", [snapshot]) == count
        assert (
            db.value(
                "SELECT coalesce(sum(CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END), 0)"
                " FROM t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => %s)",
                [snapshot],
            )
            == snapshots[0][1] - count
        )
    rows = {}
    for batch in range(99):
        changes = db.rows(
            "SELECT metadata$action, id, v FROM s WITH (consume = true, max_batch_size = 5)"
        )
        for action, id_, v in sorted(changes):
            if action == "DELETE":
                assert rows.pop(id_) == v
            else:
                assert id_ not in rows
                rows[id_] = v
        if batch == 5:
            db.execute("ALTER TABLE t SET data_retention_num_snapshots_to_keep = 1")
        if batch % 7 == 6:
            fold(db)
    assert rows == dict(db.rows("TABLE h"))


def test_the_past_by_statement_and_by_time(db):
    db.execute(CREATE)
    for i in range(20):
        db.execute("INSERT INTO t VALUES (%s, 0)", [i])
        if i == 10:
            fold(db)
    commits = "SELECT query_ids[1]::text, timestamp, row_count FROM fuse_snapshot('t') WHERE operation = 'INSERT'"
    assert len(db.rows(commits)) == 20
    for statement, time, count in db.rows(commits):
        assert db.value("SELECT count(*) FROM t AT (STATEMENT => %s)", [statement]) == count
        assert db.value("SELECT count(*) FROM t AT (TIMESTAMP => %s)", [time]) == count


@pytest.mark.parametrize("write", ["INSERT INTO t VALUES (100, 0)", "DELETE FROM t WHERE id = 5"])
def test_write_skew_is_found_after_a_fold(db, write):
    db.execute(CREATE)
    fill(db)
    with db.connect() as late:
        late.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
        db.execute(f"BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE h; {write}; COMMIT")
        db.execute("OPTIMIZE TABLE t COMPACT")
        with pytest.raises(errors.SerializationFailure):
            late.execute(
                "SELECT v FROM t WHERE id IN (5, 100); INSERT INTO h VALUES (0, 0); COMMIT"
            )


def test_flashback(db):
    db.execute(CREATE)
    fill(db)
    for snapshot, *_ in history(db)[::17]:
        wanted = db.rows(SUM.format("t AT (SNAPSHOT => %s)"), [snapshot])
        db.execute(f"ALTER TABLE t FLASHBACK TO (SNAPSHOT => '{snapshot}')")
        assert db.rows(SUM.format("t")) == wanted


def test_a_materialized_view(db):
    db.execute(
        f"{CREATE}; CREATE MATERIALIZED VIEW m USING fuse AS TABLE t; CREATE UNIQUE INDEX ON m (id)"
    )
    for first, how in (
        (1, "CONCURRENTLY"),
        (21, "CONCURRENTLY"),
        (41, ""),
        (61, "CONCURRENTLY"),
        (81, ""),
    ):
        trickle(db, first)
        db.execute(f"REFRESH MATERIALIZED VIEW {how} m")
        assert db.rows(LOOKUPS.format("m")) == db.rows(LOOKUPS.format("h"))
        db.execute("VACUUM m")


def test_a_copy_of_the_database(db):
    db.execute(CREATE)
    fill(db)
    db.close()
    db.cluster.database().execute(f"CREATE DATABASE copied TEMPLATE {db.name}")
    copy = db.cluster.database("copied")
    trickle(copy, 61)
    fold(copy)
    assert_twins(copy)


def test_an_exported_snapshot_in_parallel_workers(db):
    db.execute(CREATE)
    fill(db)
    with db.connect() as leader, db.connect() as job:
        leader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        [name] = leader.execute("SELECT pg_export_snapshot()").fetchone()
        for first in 61, 81:
            trickle(db, first)
            fold(db)
        job.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{name}'")
        leader.execute("COMMIT")
        fold(db)
        job.execute(
            "SET enable_seqscan = on; SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0"
        )
        job.execute("SET parallel_tuple_cost = 0; SET parallel_leader_participation = off")
        assert_twins(job)


def test_an_unlogged_table_starts_anew_after_a_crash(cluster, db):
    db.execute(CREATE.replace("TABLE", "UNLOGGED TABLE"))
    fill(db)
    cluster.restart("immediate")
    with db.connect() as first:
        first.execute("BEGIN; INSERT INTO t VALUES (100, 0); INSERT INTO h VALUES (100, 0)")
        trickle(db, 1)
        assert_twins(first)
        first.execute("ROLLBACK")
        trickle(db, 21)
        assert_twins(first)
    fold(db)
    assert_twins(db)


def test_promotion(make_cluster):
    primary = make_cluster(QUIET)
    db = primary.create_database()
    db.execute(CREATE)
    fill(db)
    standby = make_cluster({"max_standby_streaming_delay": 0}, standby_of=primary)
    standby.catch_up(primary)
    promoted = standby.database(db.name)
    with promoted.connect() as old, db.connect() as unfinished:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        trickle(db, 61)
        db.execute("OPTIMIZE TABLE t COMPACT")
        db.execute("VACUUM TABLE t")
        unfinished.execute("BEGIN; OPTIMIZE TABLE t COMPACT")
        trickle(db, 81)
        standby.catch_up(primary)
        standby.promote()
        trickle(promoted, 101)
        fold(promoted)
        assert_twins(old)
    assert_twins(promoted)


def test_the_update_and_a_new_extension_in_one_session(cluster):
    db = cluster.create_database("old", extension=False)
    for _ in range(2):
        db.execute(f"CREATE EXTENSION fuse_stream VERSION '1.0'; {CREATE}")
        with db.connect() as other:
            fill(db)
            other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            db.execute("ALTER EXTENSION fuse_stream UPDATE")
            trickle(db, 61)
            fold(db)
            assert_twins(other)
            other.execute("COMMIT")
            trickle(db, 81)
            assert_twins(other)
        db.execute("DROP EXTENSION fuse_stream CASCADE; DROP TABLE h")
