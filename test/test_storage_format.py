"""format_reader.py, which knows only the documented format, finds the rows that SELECT does."""

import hashlib
import uuid
from pathlib import Path

import pytest
from psycopg.rows import dict_row

import format_reader as reader
from journal_reader import Items
from test_storage_uri import directory  # noqa: F401

NOW = reader.Point()
COLUMNS = "id integer, name text, amount bigint, ratio float8, flag boolean"
ROWS = """SELECT n * 37 % 1009, CASE WHEN n % 7 > 0 THEN repeat('é', n % 90) END, n * -1000000007::bigint,
                 n / 4.0, n % 3 = 0 FROM generate_series({}, {}) n"""
HISTORY = [
    f"INSERT INTO t {ROWS.format(1, 600)}",
    f"INSERT INTO t {ROWS.format(698, 701)}",
    "UPDATE t SET amount = id WHERE id % 3 = 0",
    "BEGIN; DELETE FROM t WHERE id % 11 = 0; UPDATE t SET name = NULL WHERE id < 9; DELETE FROM t WHERE id = 40; COMMIT",
    "DELETE FROM t WHERE id = 37",
    # An offset within a transaction.
    f"""BEGIN; INSERT INTO t {ROWS.format(710, 712)}; DELETE FROM t WHERE id % 13 = 0; CREATE STREAM cut ON TABLE t;
        INSERT INTO t {ROWS.format(713, 715)}; DELETE FROM t WHERE id % 17 = 0; COMMIT""",
    "ALTER TABLE t ADD COLUMN added smallint DEFAULT 7",
    "UPDATE t SET added = 8 WHERE id BETWEEN 70 AND 75",
    "OPTIMIZE TABLE t COMPACT",
    "ALTER TABLE t CLUSTER BY (id); ALTER TABLE t RECLUSTER FINAL",
    "DELETE FROM t WHERE id > 900",
    "TRUNCATE t",
    f"INSERT INTO t {ROWS.format(800, 1200)}",
]


def records(db, table):
    with db.execute("SELECT").connection.cursor(row_factory=dict_row) as cursor:
        cursor.execute(f"SELECT * FROM fuse.{table}")
        convert = {"xid8": int, "cid": int, '"char"': str.encode}
        names = {
            column.name: convert[kind]
            for column in cursor.description
            if (kind := cursor.adapters.types[column.type_code].regtype) in convert
        }
        return [row | {name: to(row[name]) for name, to in names.items()} for row in cursor]


def stored_files(db):
    db.execute("CHECKPOINT")
    paths = db.rows("SELECT pg_relation_filepath(relid) FROM fuse.storage")
    return [reader.RelationFile((db.cluster.data / path).read_bytes()) for (path,) in paths]


def stored_items(db, files):
    items = Items()
    committed = "SELECT pg_xact_status(%s::text::xid8) = 'committed'"
    for file in files:
        items.add_journal(file, lambda xid: db.value(committed, [xid]))
    for pack in records(db, "pack"):
        items.add_pack(pack)
    return items


def stored(db):
    files = stored_files(db)
    items = stored_items(db, files)
    return reader.Database(
        records(db, "segment") + items.segments,
        records(db, "deletion") + items.deletions,
        records(db, "loan"),
        {file.storage: file for file in files},
    )


def storage_of(db, table):
    return db.value("SELECT storage FROM fuse.storage WHERE relid = %s::regclass", [table])


def rebuilt(db, database, table, point=NOW):
    attributes = db.rows(
        """SELECT attnum, atttypid::regtype::text, (attmissingval::text::int[])[1]
           FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY 1""",
        [table],
    )
    return database.rows(storage_of(db, table), [reader.Column(*a) for a in attributes], point)


def selected(db, source):
    """The rows by position."""
    rows = {}
    for ctid, *values in db.rows(f"SELECT ctid::text, * FROM {source}"):
        page, item = map(int, ctid.strip("()").split(","))
        rows[page * 291 + item] = tuple(values)
    return rows


def values_of(versions):
    return {position: version.values for position, version in versions.items()}


@pytest.fixture(params=["pages", "objects"])
def options(request, directory):  # noqa: F811
    uri = f"storage_uri = '{directory.uri}'" if request.param == "objects" else ""
    return f"row_per_block = 250 {uri}"


def test_rows_now_and_at_each_offset(db, options):
    db.execute(f"CREATE TABLE t ({COLUMNS}) {options}")
    for step, statement in enumerate(HISTORY):
        db.execute(statement)
        db.execute(f"CREATE STREAM s{step} ON TABLE t")
    database, storage = stored(db), storage_of(db, "t")
    assert values_of(rebuilt(db, database, "t")) == selected(db, "t") != {}

    formats = set()
    for stream, offset in db.rows("SELECT relid::regclass::text, offset_point FROM fuse.stream"):
        point = reader.read_point(offset)
        assert values_of(rebuilt(db, database, "t", point)) == selected(
            db, f"t AT (STREAM => {stream})"
        )
        formats |= {block.format for block in database.blocks(storage, point)}
    assert formats == {reader.PARQUET, reader.INLINE}
    assert {entry["retired_by"] for entry in database.segments} == {b"-", b"c", b"t"}


def test_ids_successors_and_key_ranges(db):
    db.execute(f"CREATE TABLE t ({COLUMNS}) row_per_block = 250")
    db.execute("CREATE STREAM s ON TABLE t")
    db.execute(HISTORY[0])
    before = rebuilt(db, stored(db), "t")
    db.execute(HISTORY[2])
    query_id = db.value("SELECT last_query_id()")
    database, storage = stored(db), storage_of(db, "t")
    after = rebuilt(db, database, "t")
    successors = {
        p: mark.successor
        for entry in database.deletions
        for p, mark in reader.read_deletion(entry).items()
    }
    assert successors.keys() == before.keys() - after.keys() != set()
    assert all(after[new].row_id == before[old].row_id for old, new in successors.items())

    (_, time), (xid, query_ids) = max(stored_items(db, stored_files(db)).commits.items())
    assert (uuid.UUID(bytes=query_ids), query_id.int >> 12 & 0xFFFFFFFF) == (query_id, xid % 2**32)
    snapshot = f"{storage:016x}{time:016x}"
    assert db.rows("SELECT snapshot_id, snapshot_location FROM fuse_snapshot('t') LIMIT 1") == [
        (snapshot, f"{storage:016x}/_ss/{snapshot}")
    ]

    db.execute(HISTORY[9])
    database = stored(db)
    ids = {
        f"{storage:016x}{v.row_id:016x}": v.values[0] for v in rebuilt(db, database, "t").values()
    }
    assert ids == dict(db.rows("SELECT metadata$row_id, id FROM s"))
    blocks = list(database.blocks(storage, NOW))
    assert [reader.read_key_range(block.key_range) for block in blocks] == [
        [block.statistics[1].low, block.statistics[1].high] for block in blocks
    ]


def test_signature_of_a_key_range(db):
    """It is the same on every version of PostgreSQL, so an upgrade leaves tables clustered."""
    db.execute("""CREATE TABLE t (id integer, name text COLLATE "C") CLUSTER BY (id / 10, name)""")
    db.execute("INSERT INTO t SELECT n, repeat('x', 100) FROM generate_series(1, 1000) n")
    [block] = stored(db).blocks(storage_of(db, "t"), NOW)
    text = b"""(($1)::integer / 10), (($2)::text COLLATE "C")"""
    seed = hashlib.sha256(bytes(8) + text).digest()[:8]
    assert block.key_range[:8] == hashlib.sha256(seed + block.key_range[8:]).digest()[:8]


def test_inherited_blocks(db, options):
    db.execute(f"CREATE TABLE t ({COLUMNS}) {options}")
    for statement in HISTORY[:5]:
        db.execute(statement)
    location = db.value("SELECT snapshot_location FROM fuse_snapshot('t') LIMIT 1")
    reordered = ", ".join(reversed(COLUMNS.split(", ")))
    db.execute(f"CREATE TABLE u ({reordered}) snapshot_loc = '{location}'")
    # The second has the blocks copied.
    for statement in ("DELETE FROM u WHERE id < 100", "DROP TABLE t"):
        db.execute(statement)
        database = stored(db)
        assert database.loans
        assert values_of(rebuilt(db, database, "u")) == selected(db, "u") != {}


def test_snapshot_manifest(db, directory):  # noqa: F811
    db.execute(f"CREATE TABLE t ({COLUMNS}) row_per_block = 250 storage_uri = '{directory.uri}'")
    for statement in HISTORY[:8]:
        db.execute(statement)
    [(snapshot, location)] = db.rows(
        "SELECT snapshot_id, snapshot_location FROM fuse_snapshot('t') LIMIT 1"
    )
    found, names, rows = reader.read_snapshot_manifest(
        Path(location.removeprefix("file://")).read_bytes()
    )
    assert (found, names) == (snapshot, ["id", "name", "amount", "ratio", "flag", "added"])
    assert values_of(rows) == selected(db, "t")
