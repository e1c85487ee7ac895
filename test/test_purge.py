"""PURGE HISTORY and VACUUM FULL erase: a marker value is searched for in every file and object.

Blocks are not compressed, so that the marker shows. The tests share a cluster with no background
work, whose snapshots could make a vacuum come too early.
"""

import subprocess
import uuid
from pathlib import Path

import psycopg
import pytest

from harness import wait_until

PURGE = "ALTER TABLE t PURGE HISTORY"
TOTAL = "SELECT count(*), sum(id) FROM t"
QUIET = {"autovacuum": "off", "fuse.worker": "off"}
CLUSTER_SETTINGS = QUIET


@pytest.fixture(scope="module")
def cluster(module_cluster):
    return module_cluster


@pytest.fixture
def db(cluster):
    name = f"test_{uuid.uuid4().hex}"
    yield cluster.create_database(name)
    cluster.drop_database(name)


@pytest.fixture
def secret():
    """Sorts after the other values, so that it is also a bound in the blocks' statistics."""
    return f"zz{uuid.uuid4().hex}"


@pytest.fixture
def lake(cluster):
    return cluster.directory / f"lake-{uuid.uuid4().hex}"


def files_with(secret, *directories):
    return sorted(
        str(path)
        for directory in directories
        for path in Path(directory).rglob("*")
        if path.is_file() and secret.encode() in path.read_bytes()
    )


def traces(db, secret, *elsewhere):
    """The names of the database's relations, and the other files, that have the secret."""
    db.execute("CHECKPOINT")
    oid = db.value("SELECT oid FROM pg_database WHERE datname = current_database()")
    name = "SELECT pg_filenode_relation(0, %s::oid)::text"
    found = files_with(secret, db.cluster.data / "base" / str(oid))
    nodes = [Path(path).name.split("_")[-1] for path in found]
    names = [db.value(name, [node]) or node for node in nodes]
    return sorted(names) + files_with(secret, *elsewhere)


def create(db, secret, options="", rows=1000, kind="TABLE"):
    """Makes t with the ids from 1, of which 7 has the secret."""
    db.execute(f"CREATE {kind} t (id int, v text) USING fuse WITH (compression = none {options})")
    load(db, secret, rows)


def load(db, secret, rows):
    db.execute(
        f"INSERT INTO t SELECT g, CASE g WHEN 7 THEN '{secret}' ELSE md5(g::text) END "
        f"FROM generate_series(1, {rows}) g"
    )


def warnings_of(db, statement):
    warnings = []
    with db.connect() as connection:
        connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
        connection.execute(statement)
    return warnings


def assert_erased(db, secret, *elsewhere):
    db.execute("VACUUM TABLE t")
    assert traces(db, secret, *elsewhere) == []
    assert db.rows("SELECT name FROM fuse.tables WHERE purge_pending") == []
    assert db.rows("SELECT c.* FROM fuse.tables t, fuse.check(t.relid) c") == []


@pytest.mark.parametrize("rows", [10, 120, 1000], ids=["inline", "toasted", "parquet"])
@pytest.mark.parametrize(
    "removal",
    [
        "DELETE FROM t WHERE id = 7",
        "UPDATE t SET v = 'gone' WHERE id = 7",
        "ALTER TABLE t DROP COLUMN v",
        "TRUNCATE t; INSERT INTO t VALUES (1, 'a')",
    ],
)
def test_nothing_is_left(db, secret, rows, removal):
    db.execute("ALTER TABLE fuse.segment ALTER payload SET STORAGE EXTERNAL")
    create(db, secret, rows=rows)
    db.execute("CREATE INDEX ON t (v); CREATE INDEX ON t (lower(v)); CREATE INDEX ON t (id)")
    db.execute("CREATE STATISTICS pairs (mcv) ON id, v FROM t; ANALYZE t")
    db.execute(removal)
    before = db.rows("SELECT ctid, * FROM t ORDER BY id")
    db.execute("VACUUM t")
    assert traces(db, secret) != []

    assert warnings_of(db, PURGE) == []
    assert db.rows("SELECT purge_pending FROM fuse.tables") == [(True,)]
    assert_erased(db, secret)
    assert db.rows("SELECT ctid, * FROM t ORDER BY id") == before
    assert db.rows("SELECT operation, row_count FROM fuse_snapshot('t')") == [
        ("COMPACT", len(before))
    ]
    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename = 't' AND attname = 'id'") == 1
    db.execute("SET enable_seqscan = off")
    assert db.rows("SELECT id FROM t WHERE id = 1") == [(1,)]


def test_what_was_freed_long_before_is_wiped(db, secret):
    create(db, secret, ", data_retention_num_snapshots_to_keep = 1")
    db.execute(f"INSERT INTO t VALUES (7, '{secret}'); ANALYZE t")
    with db.connect() as aborted:
        aborted.execute("BEGIN")
        load(aborted, secret, 1000)
        aborted.execute("SELECT fuse_block('t'); ROLLBACK")
    db.execute("DELETE FROM t")
    db.execute("VACUUM")
    assert db.rows("SELECT live_bytes, history_bytes FROM fuse.tables") == [(0, 0)]
    assert {"t", "fuse.segment"} <= set(traces(db, secret))
    db.execute("SELECT fuse.purge_history('t')")
    assert_erased(db, secret)


@pytest.mark.parametrize("kind", ["TEMP TABLE", "UNLOGGED TABLE"])
def test_other_kinds_of_table(db, secret, kind):
    create(db, secret, ", cluster_by = 'v', row_per_block = 300", kind=kind)
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute(PURGE)
    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(999, 500493)]


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; {delete}; {purge}; COMMIT",
        "BEGIN; {delete}; SAVEPOINT s; {purge}; RELEASE s; COMMIT",
        "BEGIN ISOLATION LEVEL SERIALIZABLE; {delete}; {purge}; COMMIT",
        "BEGIN; {insert}; {delete}; {purge}; {purge}; COMMIT",
        "BEGIN; {delete}; {purge}; PREPARE TRANSACTION 'p'| COMMIT PREPARED 'p'",
        "BEGIN; {delete}; SAVEPOINT s; {purge}; PREPARE TRANSACTION 'p'| COMMIT PREPARED 'p'",
        "{delete}| {purge}| ALTER TABLE t ALTER id TYPE bigint",
    ],
)
def test_within_a_transaction(db, secret, script):
    create(db, secret)
    db.execute("CREATE INDEX ON t (v)")
    insert = f"INSERT INTO t VALUES (7, '{secret}')"
    for part in script.split("|"):
        db.execute(part.format(insert=insert, delete="DELETE FROM t WHERE id = 7", purge=PURGE))
    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(999, 500493)]
    assert db.rows("SELECT row_count FROM fuse_snapshot('t')") == [(999,)]


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; {purge}; ROLLBACK",
        "BEGIN; SAVEPOINT s; {purge}; ROLLBACK TO s; INSERT INTO t VALUES (0); COMMIT",
        "BEGIN; INSERT INTO t VALUES (0); SAVEPOINT s; {purge}; ROLLBACK TO s; COMMIT",
    ],
)
def test_a_rollback_keeps_the_history(db, secret, script):
    create(db, secret)
    db.execute("CREATE STREAM s ON TABLE t")
    first = db.value("SELECT snapshot_id FROM fuse_snapshot('t')")
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute(script.format(purge=PURGE))
    db.execute("VACUUM t")
    assert db.rows("SELECT v FROM t AT (SNAPSHOT => %s) WHERE id = 7", [first]) == [(secret,)]
    assert db.rows("SELECT v FROM s WHERE id = 7") == [(secret,)]


def test_the_past_is_refused_at_once(db, secret):
    create(db, secret)
    first = db.value("SELECT snapshot_id FROM fuse_snapshot('t')")
    db.execute("DELETE FROM t WHERE id = 7")
    for reader in ("SELECT * FROM t", "CREATE STREAM s ON TABLE t"):
        with pytest.raises(psycopg.Error, match="does not reach back"):
            db.execute(f"{PURGE}; {reader} AT (SNAPSHOT => '{first}')")
    db.execute(PURGE)
    purged = db.value("SELECT snapshot_id FROM fuse_snapshot('t')")
    db.execute("DELETE FROM t WHERE id > 10")
    db.execute("VACUUM t")
    assert db.value("SELECT count(*) FROM t AT (SNAPSHOT => %s)", [purged]) == 999
    with pytest.raises(psycopg.Error, match="does not reach back"):
        db.rows("SELECT * FROM t AT (SNAPSHOT => %s)", [first])


def test_older_snapshots_keep_their_rows_until_they_end(db, secret):
    create(db, secret)
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    reader, deleter, inserter = older = [db.connect() for _ in range(3)]
    for connection in older:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET enable_seqscan = off")
        connection.execute("SELECT 1")
    db.execute(f"INSERT INTO t VALUES (0), (-1); DELETE FROM t WHERE id IN (-1, 7); {PURGE}")
    db.execute("REINDEX TABLE t; CREATE INDEX ON t (v)")
    db.execute("VACUUM t")
    assert db.rows("SELECT purge_pending FROM fuse.tables") == [(True,)]

    assert reader.execute(TOTAL).fetchall() == [(1000, 500500)]
    assert reader.execute("SELECT v FROM t WHERE id = 7").fetchall() == [(secret,)]
    assert reader.execute("SELECT id FROM t WHERE v = %s", [secret]).fetchall() == [(7,)]
    assert reader.execute("DELETE FROM t WHERE id = 8").rowcount == 1
    with pytest.raises(psycopg.errors.SerializationFailure):
        deleter.execute("UPDATE t SET id = 2000 WHERE id = 7")
    with pytest.raises(psycopg.errors.UniqueViolation):
        inserter.execute("INSERT INTO t VALUES (0)")
    for connection in older:
        connection.execute("COMMIT")

    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(999, 500485)]
    db.execute("SET enable_seqscan = off")
    assert "t_pkey" in str(db.rows("EXPLAIN SELECT * FROM t WHERE id = 5"))


def test_a_purge_under_an_old_snapshot_sees_later_commits(db, secret):
    create(db, secret)
    with db.connect() as purger:
        purger.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("DELETE FROM t WHERE id = 7; INSERT INTO t VALUES (2000)")
        db.execute("OPTIMIZE TABLE t COMPACT")
        purger.execute(PURGE)
        assert purger.execute(TOTAL).fetchall() == [(1000, 500500)]
        purger.execute("COMMIT")
    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(1000, 502493)]


def test_only_streams_that_need_the_history_go_stale(db, secret):
    create(db, secret)
    db.execute("""
        CREATE STREAM behind ON TABLE t;
        CREATE STREAM appends ON TABLE t APPEND_ONLY = true;
        CREATE STREAM initial ON TABLE t APPEND_ONLY = true SHOW_INITIAL_ROWS = true""")
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute("INSERT INTO t VALUES (-1, 'unread')")
    db.execute("CREATE STREAM idle ON TABLE t; CREATE STREAM inserts ON TABLE t")
    db.execute("INSERT INTO t VALUES (-2, 'unread')")
    db.execute("SELECT * FROM idle WITH CONSUME")
    assert warnings_of(db, f"{PURGE}; INSERT INTO t VALUES (-3, 'later')") == [
        'stream "behind" is now stale',
        'stream "initial" is now stale',
    ]
    db.execute("DELETE FROM t WHERE id = 8")
    assert_erased(db, secret)

    with pytest.raises(psycopg.Error, match="PURGE HISTORY has erased"):
        db.rows("TABLE behind")
    changes = "SELECT id, metadata$action FROM {} ORDER BY id"
    later = [(-3, "INSERT"), (8, "DELETE")]
    assert db.rows(changes.format("idle")) == later
    assert db.rows(changes.format("inserts")) == [later[0], (-2, "INSERT"), later[1]]
    assert db.rows("SELECT id FROM appends ORDER BY id") == [(-3,), (-2,), (-1,)]


def test_a_stream_that_the_same_transaction_consumes(db, secret):
    create(db, secret)
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("DELETE FROM t WHERE id = 7")
    with db.connect() as connection, connection.transaction():
        assert connection.execute("SELECT id FROM s WITH CONSUME").fetchall() == [(7,)]
        connection.execute(PURGE)
        assert connection.execute("SELECT id FROM s").fetchall() == [(7,)]
    assert_erased(db, secret)
    assert db.rows("TABLE s") == []


def dump(db, *options):
    command = ["pg_dump", *options, db.conninfo]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_changes_that_a_dump_has_carried(db, secret):
    create(db, secret)
    db.execute("CREATE STREAM s ON TABLE t; CREATE STREAM taken ON TABLE t")
    db.execute("DELETE FROM t WHERE id = 7")
    script = dump(db)
    db.execute("DROP TABLE t CASCADE")
    assert "ERROR" not in db.psql(script)
    assert db.rows("SELECT v FROM taken WITH CONSUME") == [(secret,)]
    assert "fuse.carried" in traces(db, secret)
    assert warnings_of(db, PURGE) == ['stream "s" is now stale']
    assert_erased(db, secret)


def test_vacuum_during_a_restore_keeps_what_its_last_step_reads(db, secret):
    create(db, secret, ", data_retention_num_snapshots_to_keep = 1, row_per_block = 300")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("DELETE FROM t WHERE id = 7")
    first, last = dump(db, "--section=pre-data", "--section=data"), dump(db, "--section=post-data")
    db.execute("DROP TABLE t CASCADE")
    assert "ERROR" not in db.psql(first)
    db.execute("ALTER TABLE t RESET (row_per_block); OPTIMIZE TABLE t COMPACT")
    db.execute("VACUUM t")
    assert db.value("SELECT history_bytes FROM fuse.tables") > 0
    assert "ERROR" not in db.psql(last)
    assert db.rows("SELECT id, metadata$action FROM s") == [(7, "DELETE")]


def test_objects_shared_manifests_and_publications(db, secret, lake):
    create(db, secret, f", storage_uri = 'file://{lake}/'")
    db.execute("ALTER TABLE t ALTER id TYPE bigint")
    db.execute(f"INSERT INTO t VALUES (7, '{secret}')")
    db.execute("SELECT fuse_snapshot('t'), fuse.publish('t')")
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute("VACUUM t")
    places = [Path(path).relative_to(lake).parts[:2] for path in files_with(secret, lake)]
    assert {place[1] for place in places} == {"_b", "_ss", "iceberg"}
    assert len({place[0] for place in places}) == 2

    assert warnings_of(db, PURGE) == ['the Iceberg publications of table "t" are withdrawn']
    assert_erased(db, secret, lake)
    assert db.rows(TOTAL) == [(999, 500493)]
    assert db.rows("TABLE fuse.published") == []


def test_the_cache_of_s3_objects(db, secret, bucket):
    bucket.attach(db)
    create(db, secret, f", storage_uri = '{bucket.uri}'")
    assert db.value("SELECT max(v || '') FROM t") == secret
    cache = db.cluster.data / "base" / "pgsql_tmp"
    assert files_with(secret, cache) != []
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute(PURGE)
    assert_erased(db, secret, cache)
    assert db.rows(TOTAL) == [(999, 500493)]


def test_a_copy_of_the_database_warns_of_the_originals_objects(db, secret, lake):
    create(db, secret, f", storage_uri = 'file://{lake}/'")
    db.close()
    db.cluster.database().execute(f"CREATE DATABASE copy TEMPLATE {db.name}")
    copy = db.cluster.database("copy")
    [warning] = warnings_of(copy, f"DELETE FROM t WHERE id = 7; {PURGE}")
    assert warning.endswith("will not be erased")
    copy.execute("VACUUM t")
    db.cluster.drop_database("copy")
    assert db.rows(TOTAL) == [(1000, 500500)]


def test_clones_keep_their_rows_and_are_named(db, secret):
    create(db, secret)
    location = db.value("SELECT snapshot_location FROM fuse_snapshot('t')")
    db.execute(f"CREATE TABLE c (LIKE t) snapshot_loc = '{location}'")
    assert warnings_of(db, PURGE) == []
    db.execute("DELETE FROM t WHERE id = 7")
    for _ in range(2):
        assert warnings_of(db, PURGE) == ['table "c" still holds purged blocks of table "t"']
    db.execute("VACUUM t")
    assert traces(db, secret) == ["c", "fuse.segment"]
    assert db.value("SELECT v FROM c WHERE id = 7") == secret

    db.execute("DELETE FROM c WHERE id = 7; ALTER TABLE c PURGE HISTORY")
    db.execute("VACUUM c")
    assert_erased(db, secret)
    assert db.rows("TABLE c EXCEPT TABLE t") == db.rows("TABLE t EXCEPT TABLE c") == []


@pytest.mark.parametrize("target", ["t", "low"])
def test_partitions(db, secret, target):
    db.execute("""
        CREATE TABLE t (id int, v text) PARTITION BY RANGE (id);
        CREATE TABLE mid PARTITION OF t FOR VALUES FROM (0) TO (500) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF mid DEFAULT USING fuse WITH (compression = none);
        CREATE TABLE high PARTITION OF t DEFAULT USING fuse;
        CREATE TABLE plain PARTITION OF t FOR VALUES FROM (5000) TO (6000) USING heap;
        CREATE INDEX ON t (v)""")
    load(db, secret, 1000)
    db.execute("ALTER TABLE t ALTER v SET STATISTICS 10; ANALYZE t; DELETE FROM t WHERE id = 7")
    assert {"low", "low_v_idx", "pg_statistic"} <= set(traces(db, secret))
    assert warnings_of(db, f"ALTER TABLE {target} PURGE HISTORY") == (
        ['skipping "plain", which is not a fuse table'] if target == "t" else []
    )
    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(999, 500493)]
    assert db.value("SELECT count(*) FROM pg_stats WHERE tablename IN ('t', 'mid')") == 4


@pytest.mark.parametrize("detached", ["mid", "t"])
def test_the_statistics_of_former_parents(db, secret, detached):
    db.execute("""
        CREATE TABLE top (id int, v text) PARTITION BY RANGE (id);
        CREATE TABLE mid PARTITION OF top DEFAULT PARTITION BY RANGE (id);
        CREATE TABLE t PARTITION OF mid DEFAULT USING fuse WITH (compression = none)""")
    load(db, secret, 10)
    parent = "top" if detached == "mid" else "mid"
    db.execute(f"ANALYZE top; ALTER TABLE {parent} DETACH PARTITION {detached}")
    db.execute("DELETE FROM t WHERE id = 7")
    assert "pg_statistic" in traces(db, secret)
    assert warnings_of(db, PURGE) == []
    assert_erased(db, secret)


def test_the_default_of_a_dropped_column(db, secret):
    create(db, "other")
    db.execute(f"ALTER TABLE t ADD added text DEFAULT '{secret}'")
    db.execute("ALTER TABLE t DROP added")
    assert traces(db, secret) == ["pg_attribute"]
    db.execute(PURGE)
    assert_erased(db, secret)


def test_inheritance_children(db, secret):
    db.execute("""
        CREATE TABLE top (id int, v text) USING fuse;
        CREATE TABLE other (v text) USING heap;
        CREATE TABLE t () INHERITS (top, other) USING fuse WITH (compression = none)""")
    load(db, secret, 10)
    db.execute("ANALYZE top, other; DELETE FROM top WHERE id = 7; ALTER TABLE top PURGE HISTORY")
    db.execute("VACUUM top")
    assert_erased(db, secret)
    assert db.rows(TOTAL) == [(9, 48)]


def test_before_the_extension_is_updated(db, secret):
    db.execute("DROP EXTENSION fuse_stream; CREATE EXTENSION fuse_stream VERSION '1.0'")
    create(db, secret)
    db.execute(f"DELETE FROM t WHERE id = 7; {PURGE}")
    db.execute("VACUUM t")
    assert traces(db, secret) == []


def test_who_may_purge(db, secret):
    owner = f"owner_{uuid.uuid4().hex}"
    create(db, secret)
    db.execute(f"""
        CREATE ROLE {owner}; GRANT ALL ON t TO {owner}; ANALYZE t; DELETE FROM t WHERE id = 7;
        CREATE TABLE h (id int) USING heap""")
    with pytest.raises(psycopg.errors.WrongObjectType):
        db.execute("ALTER TABLE h PURGE HISTORY")
    with pytest.raises(psycopg.errors.NullValueNotAllowed):
        db.execute("SELECT fuse.purge_history(NULL)")
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        db.execute(f"SET TRANSACTION READ ONLY; {PURGE}")
    with pytest.raises(psycopg.errors.ObjectInUse):
        db.execute("SELECT fuse.purge_history('t') FROM t")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute(f"SET ROLE {owner}; {PURGE}")
    db.execute("alter table if exists absent purge history")

    db.execute(f"ALTER TABLE t OWNER TO {owner}, ENABLE ROW LEVEL SECURITY")
    db.execute(f"ALTER TABLE t FORCE ROW LEVEL SECURITY; SET ROLE {owner}; {PURGE}")
    db.execute("VACUUM t")
    db.execute("RESET ROLE")
    assert traces(db, secret) == []
    assert db.rows(TOTAL) == [(999, 500493)]


def test_the_worker_finishes_after_a_crash_and_a_standby_follows(make_cluster, secret):
    primary = make_cluster(QUIET)
    db = primary.create_database()
    create(db, secret)
    db.execute(f"INSERT INTO t VALUES (7, '{secret}'); CREATE INDEX ON t (v); ANALYZE t")
    standby = make_cluster(standby_of=primary)
    db.execute(f"DELETE FROM t WHERE id = 7; {PURGE}")
    primary.configure({"fuse.worker": "on", "fuse.worker_naptime": "50ms"})
    primary.restart("immediate")
    wait_until(lambda: not db.value("SELECT purge_pending FROM fuse.tables"), "it is wiped")
    assert traces(db, secret) == []
    standby.catch_up(primary)
    assert traces(standby.database(db.name), secret) == []
    assert standby.database(db.name).rows(TOTAL) == [(999, 500493)]


def snapshots(db):
    """The rows that each snapshot has, and that fuse_snapshot says it has."""
    listed = db.rows("SELECT snapshot_id, row_count FROM fuse_snapshot('t')")
    past = "SELECT count(*), sum(id) FROM t AT (SNAPSHOT => %s)"
    return [(count, *db.rows(past, [snapshot])[0]) for snapshot, count in listed]


@pytest.mark.parametrize("key", ["", ", cluster_by = 'v'"])
def test_vacuum_full_drops_the_rows_that_are_past_retention(db, secret, key):
    create(db, secret, f", data_retention_num_snapshots_to_keep = 4 {key}")
    db.execute("DELETE FROM t WHERE id = 7")
    db.execute("DELETE FROM t WHERE id = 8")
    db.execute("INSERT INTO t VALUES (2000)")
    db.execute("VACUUM FULL t")
    assert "t" in traces(db, secret)
    assert db.value("SELECT deleted_count FROM fuse.tables") == 2

    db.execute("UPDATE t SET id = 3000 WHERE id = 9")
    kept = snapshots(db)[:4]
    rows = db.rows("SELECT ctid, * FROM t ORDER BY id")
    db.execute("VACUUM FULL t")
    assert "t" not in traces(db, secret)
    assert db.rows("SELECT deleted_count, history_bytes, free_bytes FROM fuse.tables") == [
        (2, 0, 0)
    ]
    assert snapshots(db) == kept
    assert db.rows("SELECT ctid, * FROM t ORDER BY id") == rows
    assert db.rows("SELECT * FROM fuse.check('t')") == []


def test_vacuum_full_keeps_what_streams_and_snapshots_need(db, secret):
    create(db, secret, ", data_retention_num_snapshots_to_keep = 1")
    db.execute("CREATE TABLE u (id int) USING fuse; CREATE STREAM other ON TABLE u")
    db.execute("DELETE FROM t WHERE id = 6")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("DELETE FROM t WHERE id = 8")
    db.execute("VACUUM FULL t")
    assert db.rows("SELECT id FROM s") == [(8,)]
    assert db.value("SELECT count(*) FROM t AT (STREAM => s)") == 999
    assert db.value("SELECT count(*) FROM t AT (STREAM => other)") == 1000

    db.execute("DELETE FROM t WHERE id = 7")
    db.execute("SELECT * FROM s WITH CONSUME")
    with db.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("DELETE FROM t WHERE id = 9")
        db.execute("SELECT * FROM s WITH CONSUME")
        db.execute("VACUUM FULL t")
        assert reader.execute(TOTAL).fetchall() == [(997, 500479)]
    with pytest.raises(psycopg.Error, match="does not reach back"):
        db.rows("SELECT * FROM t AT (STREAM => other)")

    db.execute("DROP STREAM other")
    db.execute("DELETE FROM t WHERE id = 10")
    db.execute("VACUUM FULL t")
    assert "t" not in traces(db, secret)
    assert db.value("SELECT deleted_count FROM fuse.table_state('t'::regclass)") == 1
    assert db.rows("SELECT id FROM s") == [(10,)]


def test_vacuum_full_leaves_replaced_objects_for_the_retention(db, secret, lake):
    """A base backup that was taken just before still names them."""
    db.write_rows()
    create(db, secret, f", storage_uri = 'file://{lake}/'")
    db.execute("DELETE FROM t WHERE id = 7")
    age = """UPDATE fuse.storage SET created_at = created_at - interval '2 days';
             UPDATE fuse.snapshot SET committed_at = committed_at - interval '2 days';
             UPDATE fuse.storage SET kept_since = kept_since - interval '2 days'"""
    db.execute(age)
    db.execute("VACUUM FULL t")
    assert db.value("SELECT deleted_count FROM fuse.tables") == 0
    assert len(files_with(secret, lake)) == 1
    db.execute(age)
    db.execute("VACUUM t")
    assert files_with(secret, lake) == []
    assert db.rows(TOTAL) == [(999, 500493)]
