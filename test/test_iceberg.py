"""pyiceberg reads in a published table the rows that SELECT returned."""

import os
import pickle
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from psycopg import errors

from harness import wait_until

# name: (its type, its value in row n, Iceberg's type)
COLUMNS = {
    "id": ("int", "n", "int"),
    "flag": ("bool", "n % 3 = 0", "boolean"),
    "small": ("int2", "n - 300", "int"),
    "noise": ("int8", "hashint8extended(n, 0)", "long"),
    "single": ("float4", "n / 8.0", "float"),
    "double": ("float8", "sin(n)", "double"),
    "price": ("numeric(7, 2)", "n * 1.25 - 128", "decimal(7, 2)"),
    "wide": ("numeric(30, 3)", "CASE WHEN n > 500 THEN n * -1e20 ELSE n END", "decimal(38, 3)"),
    "rounded": ("numeric(4, -2)", "n * 77", "decimal(6, 0)"),
    "day": ("date", "date '1969-01-01' + n", "date"),
    "clock": ("time", "time '00:00' + n * interval '1.000001 s'", "time"),
    "local": ("timestamp", "timestamp '1969-12-31' + n * interval '361.5 s'", "timestamp"),
    "moment": ("timestamptz", "to_timestamp(1.7e9 + n)", "timestamptz"),
    "note": ("text", "repeat('é', n % 50) || n", "string"),
    "padded": ("char(4)", "n % 100", "string"),
    "key": ("uuid", "md5(n::text)::uuid", "uuid"),
    "raw": ("bytea", "int4send(n)", "binary"),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """read(location) asks pyiceberg, which gets no setting but those that it is given."""
    python = os.environ.get("FUSE_ICEBERG_PYTHON")
    if not python:
        pytest.skip("needs pyiceberg: set FUSE_ICEBERG_PYTHON, or run scripts/test")
    home = tmp_path_factory.mktemp("pyiceberg")
    with subprocess.Popen(
        [python, Path(__file__).resolve().with_name("read_iceberg.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=home,
        env={"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"},
    ) as reader:

        def ask(location, properties=None, where="true"):
            assert properties or location.startswith("file://")
            pickle.dump((location, properties or {}, where), reader.stdin)
            reader.stdin.flush()
            reply = pickle.load(reader.stdout)
            assert isinstance(reply, dict), reply
            return SimpleNamespace(**reply)

        yield ask


@pytest.fixture
def lake():
    """A directory that the server's user can write to."""
    directory = Path(tempfile.mkdtemp(prefix="fuse-lake-"))
    directory.chmod(0o777)
    yield directory
    shutil.rmtree(directory)


def create(db, place, columns, options=""):
    uri = f"{place.as_uri()}/" if isinstance(place, Path) else place
    db.execute(f"""CREATE TABLE t ({columns}) USING fuse
        WITH (storage_uri = '{uri}', autovacuum_enabled = off, row_per_block = 500 {options})""")


def publish(db):
    return db.execute("SELECT fuse.publish('t')").fetchone()[0]


def check(db, read, query="TABLE t", properties=None):
    """Publish, compare with the query, and return what pyiceberg found."""
    found = read(location := publish(db), properties)
    assert Counter(found.rows) == Counter(db.execute(query).fetchall())
    found.location = location
    found.copies = sum("/iceberg/" in file["path"] for file in found.files)
    return found


def fill_all_types(db, first, last):
    values = (f"CASE WHEN n % 37 <> {i} THEN {c[1]} END" for i, c in enumerate(COLUMNS.values()))
    db.execute(f"INSERT INTO t SELECT {', '.join(values)} FROM generate_series({first}, {last}) n")


def vacuum_until(db, condition):
    """Another test's transaction may hold back the horizon for a while."""
    wait_until(lambda: db.execute("CALL fuse.vacuum('t')") and condition(), "vacuum has done it")


@pytest.mark.parametrize("store", ["file", "s3"])
def test_snapshot_outlives_writes_and_vacuum(db, read, lake, request, store):
    place, properties = lake, None
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        bucket.attach(db)
        place = bucket.uri
        properties = {
            "s3.endpoint": bucket.minio.endpoint,
            "s3.region": bucket.minio.region,
            "s3.access-key-id": bucket.minio.access_key,
            "s3.secret-access-key": bucket.minio.secret_key,
        }

    def stored():
        if store == "s3":
            return {bucket.uri + key for key in bucket.keys("")}
        return {path.as_uri() for path in lake.rglob("*") if path.is_file()}

    columns = ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
    create(db, place, columns, ", data_retention_num_snapshots_to_keep = 1")
    fill_all_types(db, 1, 1500)
    fill_all_types(db, 1501, 1510)
    db.execute("UPDATE t SET note = 'changed' WHERE id % 7 = 0")
    db.execute("DELETE FROM t WHERE id % 10 = 3 OR id = 1500")
    first = check(db, read, properties=properties)
    assert first.columns == {name: column[2] for name, column in COLUMNS.items()}
    blocks = db.rows("SELECT block_location FROM fuse_block('t') WHERE format = 'parquet'")
    assert len(blocks) == 4 and first.copies == 1
    blocks = {block for (block,) in blocks}
    assert blocks < {file["path"] for file in first.files}

    db.execute("TRUNCATE t")
    fill_all_types(db, 1, 300)
    (unpublished,) = db.rows("SELECT block_location FROM fuse_block('t')")[0]
    db.execute("TRUNCATE t")
    fill_all_types(db, 2000, 2300)
    db.execute("VACUUM FULL t")
    vacuum_until(db, lambda: unpublished not in stored())
    assert read(first.location, properties).rows == first.rows

    second = check(db, read, properties=properties)
    vacuum_until(db, lambda: not stored() & {first.location, *blocks})
    assert read(second.location, properties).rows == second.rows
    assert db.rows("SELECT sequence_number, location FROM fuse.published") == [(2, second.location)]

    assert db.value("SELECT fuse.unpublish('t')") == 1
    vacuum_until(db, lambda: not any("/iceberg/" in name for name in stored()))
    assert Counter(db.rows("TABLE t")) == Counter(second.rows)


def test_retention_keeps_older_publications(db, read, lake):
    create(db, lake, "id int")
    db.execute("INSERT INTO t SELECT generate_series(1, 200)")
    first = check(db, read)
    db.execute("TRUNCATE t")
    assert check(db, read).files == []
    db.execute("CALL fuse.vacuum('t')")
    assert read(first.location).rows == first.rows
    db.execute("DROP TABLE t")
    assert db.value("SELECT count(*) FROM fuse.iceberg") == 0


def test_bounds_prune(db, read, lake):
    create(db, lake, ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items()))
    fill_all_types(db, 1, 1000)
    fill_all_types(db, 1001, 1100)
    found = check(db, read)
    file = next(file for file in found.files if file["lower"]["id"] == 1)
    assert (file["lower"]["price"], file["upper"]["price"]) == (Decimal("-126.75"), 497)
    assert (file["lower"]["day"], file["nulls"]["day"]) == (-364, 14)

    for where, files in {
        "id > 1000": 1,
        "small < 0": 1,
        "single >= 100": 2,
        "price = 622.00": 1,
        "wide < -1.000": 2,
        "day < '1969-02-01'": 1,
        "clock > '00:17:00'": 1,
        "local < '1970-01-01T00:00:00'": 1,
        "moment > '2023-11-14T22:30:30+00:00'": 1,
        "note = 'é501'": 3,
    }.items():
        pruned = read(found.location, where=where)
        assert pruned.rows and len(pruned.files) == files, where
        assert Counter(pruned.rows) == Counter(db.rows(f"SELECT * FROM t WHERE {where}")), where


def test_nan_hides_bounds(db, read, lake):
    create(db, lake, "id int, f float8")
    db.execute(
        "INSERT INTO t SELECT n, n FROM generate_series(1, 200) n UNION SELECT 0, real 'NaN'"
    )
    location = publish(db)
    assert "f" not in read(location).files[0]["upper"]
    assert [row[0] for row in read(location, where="f IS NAN").rows] == [0]


def test_changed_columns(db, read, lake):
    create(db, lake, "id int, a text, b text, gone jsonb, at timestamp")
    insert = (
        "INSERT INTO t (id, a, b, at) SELECT n, n, -n, '2020-01-01' FROM generate_series(1, 200) n"
    )
    db.execute(insert)
    db.execute("""ALTER TABLE t DROP gone, ADD gone int; ALTER TABLE t RENAME a TO c;
        ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME c TO b""")
    assert check(db, read).copies == 0

    for change in ["""ADD "fuse$row_id é" text DEFAULT 'old'""", "ALTER at TYPE timestamptz"]:
        db.execute(f"SET timezone = 'UTC'; TRUNCATE t; {insert}; ALTER TABLE t {change}; {insert}")
        db.execute("DELETE FROM t WHERE id % 9 = 0")
        found = check(db, read)
        assert (len(found.files), found.copies) == (2, 1)

    db.execute("ALTER TABLE t ADD doc json; UPDATE t SET doc = to_json(id)")
    check(db, read, 'SELECT id, b, a, at, gone, "fuse$row_id é", doc::text FROM t')
    db.execute("ALTER TABLE t DROP doc")
    check(db, read)


def test_sorted_blocks_and_blocks_in_pages(db, read, lake):
    db.execute("""CREATE TABLE t (id int, k int) USING fuse WITH (autovacuum_enabled = off);
        SELECT fuse.cluster_by('t', 'k')""")
    insert = "INSERT INTO t SELECT n, hashint4(n) FROM generate_series(1, 70000) n"
    db.execute(insert)
    db.execute(f"ALTER TABLE t SET (storage_uri = '{lake.as_uri()}/')")
    db.execute(insert)
    db.execute("DELETE FROM t WHERE id % 20 > 0 AND id > 100")
    db.execute("INSERT INTO t SELECT id, k + 0 FROM t WHERE id < 50")
    found = check(db, read)
    assert [file["deletes"] for file in found.files if file["deletes"]] == [[66405]]


@pytest.mark.parametrize(
    ("kind", "usual", "odd"),
    [
        ("numeric(5, 1)", "1", "NaN"),
        ("date", "2020-01-01", "infinity"),
        ("timestamptz", "2020-01-01", "-infinity"),
        ("time", "12:00", "24:00"),
    ],
)
def test_value_that_iceberg_lacks(db, read, lake, kind, usual, odd):
    create(db, lake, f"id int, v {kind}")
    db.execute(f"""INSERT INTO t SELECT n, CASE n WHEN 7 THEN '{odd}' ELSE '{usual}' END::{kind}
        FROM generate_series(1, 200) n""")
    with pytest.raises(errors.DataException, match='column "v" has a value'):
        publish(db)
    db.execute("DELETE FROM t WHERE id = 7")
    assert check(db, read).copies == 1


def test_other_encoding(sandbox, db, read, lake):
    name = f"{db.name}_latin"
    db.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    try:
        latin = sandbox.database(name)
        latin.execute("CREATE EXTENSION fuse_stream")
        create(latin, lake, '"größe" text')
        latin.execute("INSERT INTO t SELECT n FROM generate_series(1, 200) n")
        latin.execute("INSERT INTO t SELECT 'é' || n FROM generate_series(1, 200) n")
        found = check(latin, read)
        assert (found.columns, len(found.files), found.copies) == ({"größe": "string"}, 2, 1)
    finally:
        sandbox.drop_database(name)


def test_own_writes_and_rollback(db, read, lake):
    create(db, lake, "id int")
    assert check(db, read).rows == []
    db.execute("INSERT INTO t SELECT generate_series(1, 200)")
    kept = check(db, read)
    db.execute(
        "BEGIN; INSERT INTO t SELECT generate_series(201, 900); DELETE FROM t WHERE id % 3 = 0"
    )
    db.execute("SAVEPOINT s; INSERT INTO t VALUES (0); DELETE FROM t WHERE id % 5 = 1")
    db.execute("SAVEPOINT u; DELETE FROM t; ROLLBACK TO u")
    undone = check(db, read)
    db.execute("SELECT fuse.unpublish('t'); ROLLBACK")
    vacuum_until(db, lambda: not Path(undone.location.removeprefix("file://")).exists())
    assert read(kept.location).rows == kept.rows
    assert db.value("SELECT max(sequence_number) FROM fuse.published") == 2


def test_publishers_take_turns(db, read, lake):
    create(db, lake, "id int")
    db.execute("INSERT INTO t VALUES (1)")
    first, second = db.connect(), db.connect()
    first.execute("BEGIN")
    publish(first)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(publish, second)
        pid = second.info.backend_pid
        wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", [pid]), "the second waits")
        db.execute("INSERT INTO t VALUES (2)")
        first.execute("COMMIT")
        assert sorted(read(waiting.result()).rows) == [(1,), (2,)]
    assert db.rows("SELECT sequence_number FROM fuse.published ORDER BY 1") == [(1,), (2,)]


def test_refusals(db, read, lake):
    create(db, lake, "id int")
    stranger = "SET LOCAL ROLE pg_monitor"
    for setup, state, message in [
        *(
            (f"ALTER TABLE t ADD odd {kind}", "0A000", 'column "odd" of type')
            for kind in ["jsonb", "int[]", "interval", "oid", "numeric", "numeric(39, 0)"]
        ),
        ("ALTER TABLE t DROP id", "0A000", "no columns"),
        ("ALTER TABLE t RESET (storage_uri)", "55000", "no storage_uri"),
        ("DROP TABLE t; CREATE TABLE t (id int) USING heap", "42809", "not a fuse table"),
        ("CREATE TABLE child () INHERITS (t)", "55000", "inheritance children"),
        ("SET TRANSACTION READ ONLY", "25006", "read-only"),
        (f"GRANT ALL ON t TO PUBLIC; {stranger}", "42501", "must be owner"),
        (
            "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, "
            f"OWNER TO pg_monitor; {stranger}",
            "55000",
            "Row-level security",
        ),
    ]:
        db.execute(f"BEGIN; {setup}")
        with pytest.raises(errors.Error, match=message) as caught:
            publish(db)
        assert caught.value.sqlstate == state
        db.execute("ROLLBACK")

    publish(db)
    db.execute("SET ROLE pg_monitor")
    assert db.rows("TABLE fuse.published") == []
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute("SELECT fuse.unpublish('t')")


def test_standby_lists_but_does_not_publish(make_cluster, read, lake):
    primary = make_cluster()
    db = primary.create_database()
    create(db, lake, "id int")
    db.execute("INSERT INTO t SELECT generate_series(1, 200)")
    found = check(db, read)
    standby = make_cluster(standby_of=primary).database(db.name)
    assert standby.value("SELECT location FROM fuse.published") == found.location
    with pytest.raises(errors.ReadOnlySqlTransaction):
        publish(standby)
