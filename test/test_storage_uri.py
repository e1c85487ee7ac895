"""Tables whose blocks are objects, in a directory or in S3."""

import io
import os
import shutil
import uuid
from pathlib import Path

import psycopg
import pyarrow.parquet as pq
import pytest

from harness import PrivateCluster, wait_until

# The worker would compact and vacuum in the middle of a test.
QUIET = "autovacuum_enabled = false, data_retention_num_snapshots_to_keep = 1"


class Directory:
    """A missing directory that the server can create, with the methods of s3.Bucket."""

    def __init__(self, parent=None):
        self.path = Path(parent or os.environ["SANDBOX"], f"store-{uuid.uuid4().hex}")
        self.uri = f"file://{self.path}/"

    def attach(self, db):
        pass

    def get(self, key):
        return (self.path / key).read_bytes()

    def put(self, key, content):
        (self.path / key).write_bytes(content)

    def delete(self, key):
        (self.path / key).unlink()

    def keys(self):
        found = os.walk(self.path)
        return [
            str(Path(at, name).relative_to(self.path)) for at, _, names in found for name in names
        ]


@pytest.fixture
def directory(sandbox):
    made = Directory()
    yield made
    shutil.rmtree(made.path, ignore_errors=True)


@pytest.fixture(params=["directory", "bucket"])
def store(request, db):
    made = request.getfixturevalue(request.param)
    made.attach(db)
    return made


@pytest.fixture
def role(db):
    name = f"role_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {name}; GRANT CREATE ON SCHEMA public TO {name}")
    yield name
    db.execute(f"RESET ROLE; DROP OWNED BY {name}; DROP ROLE {name}")


def create(db, store, name="t", options=QUIET):
    db.execute(f"""CREATE TABLE {name} (id int, note text) USING fuse
                   WITH (storage_uri = '{store.uri}', row_per_block = 1000, {options})""")
    fill(db, name)


def fill(db, name="t", first=1, count=2000):
    db.execute(f"""INSERT INTO {name} SELECT g, md5(g::text)
                   FROM generate_series({first}, {first + count - 1}) g""")


def blocks(db, name="t"):
    query = "SELECT block_location FROM fuse_block(%s::regclass) WHERE format = 'parquet'"
    return {location for (location,) in db.rows(query, [name])}


def objects(store):
    """All but the marks, by which twins find each other."""
    keys = store.keys()
    return {store.uri + key for key in keys if "/_w/" not in key}


def digest(db, source="t"):
    query = f"SELECT count(*), sum(hashtext(id || note)::bigint) FROM {source}"
    return db.connect().execute(query).fetchone()


def settle(db, store, expected):
    """Vacuum until just these objects are left. Any older snapshot, as autovacuum's, delays it."""

    def is_done():
        db.execute("VACUUM")
        return objects(store) == expected()

    wait_until(is_done, "vacuum has left only the expected objects", 20)


def test_blocks_are_parquet_files(db, store):
    create(db, store)
    assert blocks(db) == objects(store) and len(blocks(db)) == 2
    codec = "zstd" if store.uri.startswith("s3") else "lz4"
    assert db.rows("SELECT DISTINCT compression FROM fuse_block('t')") == [(codec,)]

    ids = []
    for location in blocks(db):
        content = store.get(location.removeprefix(store.uri))
        assert content == db.value("SELECT fuse.block_bytes('t', %s)", [location])
        ids += pq.read_table(io.BytesIO(content))["id"].to_pylist()
    assert sorted(ids) == list(range(1, 2001))
    assert db.value("SELECT live_bytes FROM fuse.tables") == db.value(
        "SELECT sum(file_size) FROM fuse_block('t')"
    )


def test_statements_give_heaps_rows_and_leave_no_object(db, store):
    create(db, store)
    db.execute("CREATE TABLE h AS TABLE t; CREATE UNIQUE INDEX ON t (id); SET enable_seqscan = off")
    for both, only_fuse in [
        ("UPDATE {} SET note = 'x' WHERE id % 3 = 0", "OPTIMIZE TABLE t COMPACT"),
        ("DELETE FROM {} WHERE id > 1500", "ALTER TABLE t CLUSTER BY (note)"),
        ("UPDATE {} SET note = 'y' WHERE id = 7", "ALTER TABLE t RECLUSTER FINAL"),
        ("VACUUM FULL {}", "REINDEX TABLE t"),
        ("ALTER TABLE {} ALTER id TYPE bigint", "ALTER TABLE t SET UNLOGGED"),
        ("TRUNCATE {0}; INSERT INTO {0} SELECT generate_series(1, 500), 'z'", "ANALYZE t"),
    ]:
        db.execute(both.format("h"))
        db.execute(both.format("t"))
        db.execute(only_fuse)
        db.execute("VACUUM t")
        assert digest(db) == digest(db, "h"), both
        assert db.rows("SELECT * FROM t WHERE id = 7") == db.rows("SELECT * FROM h WHERE id = 7")
    settle(db, store, lambda: blocks(db))

    db.execute("ALTER TABLE t SET ACCESS METHOD heap")
    settle(db, store, set)
    assert digest(db) == digest(db, "h")


def test_history_keeps_its_objects(db, store):
    create(db, store, options="autovacuum_enabled = false")
    before = digest(db)
    snapshot = db.value("SELECT snapshot_id FROM fuse_snapshot('t') LIMIT 1")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute("TRUNCATE t")
    db.execute("VACUUM t")
    assert digest(db, f"t AT (SNAPSHOT => '{snapshot}')") == before
    assert db.value("SELECT history_bytes > 0 AND live_bytes = 0 FROM fuse.tables")

    db.execute("ALTER TABLE t SET (data_retention_num_snapshots_to_keep = 1)")
    db.execute("VACUUM t")
    assert digest(db, "s WHERE metadata$action = 'DELETE'") == before
    db.execute("DROP STREAM s")
    settle(db, store, set)


def test_vacuum_removes_only_its_own_orphans(db, store):
    create(db, store)
    create(db, store, "other")
    stranger = min(blocks(db)).rpartition("/")[0] + "/notes.txt"
    store.put(stranger.removeprefix(store.uri), b"not a block")
    kept = objects(store)

    writer = db.connect(autocommit=False)
    fill(writer, count=2500)
    writer.execute(f"CREATE TABLE new USING fuse WITH (storage_uri = '{store.uri}') AS TABLE t")
    writer.execute("CREATE INDEX ON new (id)")
    in_flight = objects(store)
    db.execute("VACUUM")
    assert objects(store) == in_flight > kept

    writer.rollback()
    assert db.rows("CALL fuse.vacuum('t', true)")[0][2] == 3
    settle(db, store, lambda: kept)

    db.execute("BEGIN; DROP TABLE t; ROLLBACK")
    settle(db, store, lambda: kept)
    db.execute("DROP TABLE t")
    settle(db, store, lambda: blocks(db, "other"))


def test_no_table_lives_in_anothers_directory(db, store):
    create(db, store)
    inside = min(blocks(db)).partition("_b/")[0]
    for uri in [inside, inside[:-1], f"{inside}_ss/deeper"]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="within a table's dir"):
            db.execute(f"CREATE TABLE n (id int) storage_uri = '{uri}'")
    db.execute(f"CREATE TABLE n (id int) storage_uri = '{inside[:-1]}0'")


def test_floats_are_split_only_in_pages(db, directory):
    found = []
    for name, option in [("pages", ""), ("objects", f", storage_uri = '{directory.uri}'")]:
        db.execute(f"""CREATE TABLE {name} USING fuse WITH (compression = zstd {option})
                       AS SELECT sqrt(g)::real FROM generate_series(1, 5000) g""")
        content = db.value("SELECT fuse.block_bytes(%s::regclass, %s)", [name, *blocks(db, name)])
        chunk = pq.read_metadata(io.BytesIO(content)).row_group(0).column(0)
        found.append("BYTE_STREAM_SPLIT" in chunk.encodings)
    assert found == [True, False]


def test_missing_block(db, store):
    create(db, store)
    location = min(blocks(db))
    store.delete(location.removeprefix(store.uri))
    with pytest.raises(psycopg.errors.UndefinedFile, match=f'block "{location}" of table "t" is'):
        digest(db)


def test_changing_the_uri_moves_only_new_blocks(db, directory):
    db.execute("CREATE TABLE p (id int, note text) PARTITION BY RANGE (id)")
    db.execute(f"CREATE TABLE t PARTITION OF p DEFAULT USING fuse WITH ({QUIET})")
    for change in ["SET (storage_uri = '{}a')", "SET (storage_uri = '{}b')", "RESET (storage_uri)"]:
        fill(db, "p")
        db.execute(f"ALTER TABLE t {change.format(directory.uri)}")
    fill(db, "p")
    assert sorted(uri.split("/")[-4] for uri in objects(directory)) == ["a", "b"]
    assert digest(db)[0] == 8000

    db.execute("OPTIMIZE TABLE t COMPACT")
    settle(db, directory, set)
    assert digest(db)[0] == 8000


def test_a_store_that_was_left_is_not_needed(db, bucket):
    bucket.attach(db)
    create(db, bucket)
    db.execute("ALTER TABLE t UNSET OPTIONS (storage_uri); TRUNCATE t")
    settle(db, bucket, set)
    db.execute("DROP SERVER s3 CASCADE")
    fill(db)
    db.execute("VACUUM t")
    assert digest(db)[0] == 2000


def test_a_directory_is_not_forgotten_under_a_writer(db, directory):
    create(db, directory)
    db.execute("TRUNCATE t")
    writer = db.connect(autocommit=False)
    writer.execute("LOCK t IN ROW EXCLUSIVE MODE")
    db.execute("ALTER TABLE t RESET (storage_uri)")
    settle(db, directory, set)

    def is_in_ledger():
        entries = (db.cluster.data / "fuse_objects").glob("*-*")
        return any(directory.uri.encode() in entry.read_bytes() for entry in entries)

    assert is_in_ledger()
    writer.rollback()
    wait_until(lambda: db.execute("VACUUM t") and not is_in_ledger(), "it is forgotten", 20)


def test_privileges(db, directory, role):
    option = f"storage_uri = '{directory.uri}'"
    db.execute(f"SET ROLE {role}; CREATE TABLE t (id int) USING fuse; CREATE TABLE h (id int)")
    for statement in [
        f"CREATE TABLE n (id int) {option}",
        f"CREATE TABLE n USING fuse WITH ({option}) AS SELECT 1",
        f"EXPLAIN ANALYZE CREATE TABLE n USING fuse WITH ({option}) AS SELECT 1",
        f"CREATE MATERIALIZED VIEW n USING fuse WITH ({option}) AS SELECT 1",
        f"CREATE SCHEMA s CREATE TABLE n (id int) USING fuse WITH ({option})",
        f"ALTER TABLE t SET OPTIONS ({option})",
        f"ALTER TABLE h SET ACCESS METHOD fuse, SET ({option})",
        "SELECT fuse.adopt_objects('t')",
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute(statement)

    db.execute("RESET ROLE")
    for uri in ["", "/tmp", "file://relative", f"{directory.uri}../x"]:
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute(f"ALTER TABLE t SET (storage_uri = '{uri}')")

    # What a superuser has set, the owner may use.
    db.execute(f"ALTER TABLE t SET ({option}); SET ROLE {role}")
    db.execute("INSERT INTO t SELECT generate_series(1, 1000)")
    assert blocks(db) == objects(directory) != set()


def test_new_owner_needs_a_user_mapping(db, bucket, role):
    bucket.attach(db, role="postgres")
    create(db, bucket)
    with pytest.raises(psycopg.Error, match="user mapping"):
        db.execute(f"ALTER TABLE t OWNER TO {role}")

    db.execute(f"GRANT SELECT ON t TO {role}; SET ROLE {role}")
    assert db.value("SELECT count(note) FROM t") == 2000


def test_reassign_owned(db, bucket, role):
    bucket.attach(db, role=role)
    db.execute(f"GRANT USAGE ON FOREIGN SERVER s3 TO {role}; SET ROLE {role}")
    create(db, bucket)
    db.execute("RESET ROLE")
    with pytest.raises(psycopg.errors.UndefinedObject, match="user mapping"):
        db.execute(f"REASSIGN OWNED BY {role} TO postgres")

    keys = (
        f"access_key_id '{bucket.minio.access_key}', secret_access_key '{bucket.minio.secret_key}'"
    )
    db.execute(f"CREATE USER MAPPING FOR postgres SERVER s3 OPTIONS ({keys})")
    db.execute(f"REASSIGN OWNED BY {role} TO postgres; DROP OWNED BY {role}")
    assert digest(db)[0] == 2000
    db.execute("DROP TABLE t")
    settle(db, bucket, set)


def test_restore_into_the_same_uri(make_db, directory):
    source, target = make_db(), make_db(extension=False)
    create(source, directory)
    with os.popen(f"pg_dump '{source.conninfo}'") as dump:
        assert "ERROR" not in target.psql(dump.read())
    assert digest(target) == digest(source)
    assert objects(directory) == blocks(source) | blocks(target)

    target.execute("DROP TABLE t")
    settle(target, directory, lambda: blocks(source))


def test_copies_remove_only_what_they_wrote(make_cluster, directory):
    cluster = make_cluster({"fuse.worker": "off"})
    source = cluster.create_database()
    create(source, directory)
    inherited = blocks(source)
    source.close()
    cluster.database().execute("CREATE DATABASE copy TEMPLATE test")
    standby = make_cluster(standby_of=cluster)
    assert digest(standby.database("test")) == digest(source)
    standby.promote()

    # The same system identifier, database OID and timeline as the source.
    restored = PrivateCluster()
    try:
        restored.run("pg_basebackup", "-Ncfast", "-h", cluster.directory, "-D", restored.data)
        restored.start()
        fill(source)
        for copy in [cluster.database("copy"), standby.database("test"), restored.database("test")]:
            fill(copy)
            assert len(objects(directory)) == 6
            source.execute("VACUUM")
            assert digest(copy) == digest(source)
            copy.execute("TRUNCATE t")
            settle(copy, directory, lambda: blocks(source))
            copy.execute("DROP TABLE t")
            copy.execute("VACUUM")
            assert objects(directory) == blocks(source) > inherited
    finally:
        restored.remove()


def test_a_copy_that_outlasts_the_retention_of_its_source(make_cluster, directory):
    cluster = make_cluster({"fuse.worker": "off"})
    source = cluster.create_database()
    create(source, directory)
    source.close()
    cluster.database().execute("CREATE DATABASE copy TEMPLATE test")
    source.execute("TRUNCATE t")
    fill(source, first=10_000)
    settle(source, directory, lambda: blocks(source))
    with pytest.raises(psycopg.errors.UndefinedFile, match=r"(?s)is missing.*may have vacuumed"):
        digest(cluster.database("copy"))


def test_promoted_standby_adopts(make_cluster, directory):
    primary = make_cluster()
    create(primary.create_database(), directory)
    standby = make_cluster(standby_of=primary)
    primary.stop()
    standby.promote()
    db = standby.database("test")
    assert [db.value("SELECT fuse.adopt_objects('t')") for _ in range(2)] == [1, 0]
    db.execute("DELETE FROM t WHERE id <= 1000")
    db.execute("OPTIMIZE TABLE t COMPACT")
    settle(db, directory, lambda: blocks(db))
    assert digest(db)[0] == 1000
    db.execute("DROP TABLE t")
    settle(db, directory, set)


def test_worker_cleans_up_after_crashes_and_prepared_drops(make_cluster, directory):
    cluster = make_cluster({"fuse.worker_naptime": "20ms", "max_prepared_transactions": 2})
    db = cluster.create_database()
    create(db, directory, options="compression = lz4")
    create(db, directory, "stays")
    create(db, directory, "goes")
    stays = blocks(db) | blocks(db, "stays")
    kept = objects(directory)
    for name in ["stays", "goes"]:
        db.execute(f"BEGIN; DROP TABLE {name}; PREPARE TRANSACTION '{name}'")

    writer = db.connect(autocommit=False)
    fill(writer, count=2500)
    create(writer, directory, "unborn")
    assert objects(directory) > kept
    cluster.restart("immediate")

    # Its lock would stop a VACUUM of the database, so this is the worker's doing.
    wait_until(lambda: len({Path(uri).parent for uri in objects(directory)}) == 3, "one has gone")
    assert objects(directory) >= kept
    db.execute("SELECT fuse.forget_twin()")  # or what was committed would wait for one to show
    db.execute("ROLLBACK PREPARED 'stays'")
    db.execute("COMMIT PREPARED 'goes'")
    wait_until(lambda: objects(directory) == stays, "the worker has removed the rest")
    assert digest(db) == digest(db, "stays")


@pytest.mark.parametrize("cache_mb", [0, 1, 64])
def test_cache(make_cluster, bucket, proxy, cache_mb):
    db = make_cluster({"fuse.object_cache_size": cache_mb}).create_database()
    bucket.attach(db, endpoint=proxy.endpoint)
    db.execute(f"""
        CREATE TABLE h AS SELECT g AS id, md5(g::text) AS note FROM generate_series(1, 120000) g;
        CREATE TABLE t USING fuse WITH (storage_uri = '{bucket.uri}', compression = none) AS TABLE h;
        ALTER DATABASE test SET parallel_setup_cost = 0;
        ALTER DATABASE test SET min_parallel_table_scan_size = 0""")
    expected = digest(db, "h")
    proxy.requests.clear()
    assert digest(db) == expected
    cold = len(proxy.requests)
    assert digest(db) == expected

    cache = db.cluster.data / "base/pgsql_tmp/pgsql_tmp.fuse_objects"
    assert (cache.stat().st_size if cache_mb else 0) <= cache_mb << 20
    if cache_mb == 64:
        assert len(proxy.requests) == cold < 20
    else:
        assert len(proxy.requests) > cold

    # Someone clears out the temporary files.  A new file would have holes where t's chunks were.
    cache.unlink(missing_ok=True)
    create(db, bucket, "u")
    assert digest(db, "u")[0] == 2000
    assert digest(db) == expected
    assert not cache.exists()


def test_faults_lose_no_commit(db, bucket, proxy):
    bucket.attach(db, endpoint=proxy.endpoint)
    create(db, bucket)
    proxy.inject_randomly(0.25, seed=1)
    for first in range(2001, 8000, 2000):
        fill(db, first=first)

    # The first block is stored, and the second refused.
    proxy.inject(None, b"HTTP/1.1 403 \r\nContent-Length: 0\r\n\r\n")
    with pytest.raises(psycopg.Error, match="403"):
        fill(db, first=8001)

    proxy.inject_randomly(0.25, seed=2)
    assert digest(db) == digest(
        db, "(SELECT g AS id, md5(g::text) AS note FROM generate_series(1, 8000) g) expected"
    )
    settle(db, bucket, lambda: blocks(db))
    assert any(request.fault in ("drop", "error", "short") for request in proxy.requests)
