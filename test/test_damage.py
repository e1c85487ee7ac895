"""Damage to each stored structure: a read gives the right rows or an error that names it, and
fuse.check() reports it. FUSE_DAMAGE_STEP=1 makes the sweep try every byte of its block."""

import io
import os
import random
import shutil
import struct
import subprocess
import threading
import uuid
import zlib
from pathlib import Path

import psycopg
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from format_reader import PIECE, read_segment
from harness import wait_until

PAGE = 8192
CONTENTS = 24  # where a page's contents start
DATA = CONTENTS + 16
SLOT = 40
QUIET = "autovacuum_enabled = false"
DIGEST = "SELECT count(*), sum(hashtext(t::text)) FROM {} t"
NOT_AS_SIGNED = "Its contents do not match their signature."


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def flipped(content, at, bit=0):
    changed = bytearray(content)
    changed[at] ^= 1 << bit
    return bytes(changed)


def check(db, table="t"):
    return db.rows("SELECT location, problem FROM fuse.check(%s::regclass)", [table])


def digest(db, table="t"):
    """Reads every row, in a new backend, which has nothing in its caches."""
    with db.connect() as connection:
        return connection.execute(DIGEST.format(table)).fetchone()


def create(db, options="", name="t", rows=300):
    db.execute(f"""CREATE TABLE {name} (id int, note text) USING fuse WITH ({QUIET} {options})""")
    fill(db, name, 1, rows)


def fill(db, name, first, count):
    db.execute(f"""INSERT INTO {name} SELECT g, md5(g::text)
                   FROM generate_series({first}, {first + count - 1}) g""")


def blocks(db, table="t"):
    return [name for (name,) in db.rows(f"SELECT block_location FROM fuse_block('{table}')")]


def file_of(location):
    return Path(location.removeprefix("file://"))


@pytest.fixture
def uri(sandbox):
    path = Path(os.environ["SANDBOX"], f"store-{uuid.uuid4().hex}")
    yield f", storage_uri = 'file://{path}/'"
    shutil.rmtree(path, ignore_errors=True)


class Entry:
    """The first row of a manifest, to be changed as only damage or a faulty writer would."""

    # The stored columns before the checksum, in order.
    FORM = struct.Struct("<9q4IhccI")
    COLUMNS = """storage, added::text::int8, retired::text::int8, first_position, last_position,
        row_count, bytes_uncompressed, bytes_compressed, index_size, seq, block_count,
        added_cid::text::int8, retired_cid::text::int8, span, added_by::text::bytea,
        retired_by::text::bytea, payload_checksum::int8 & 4294967295"""

    def __init__(self, db, manifest="segment", order="added, seq"):
        self.db = db
        self.table = f"fuse.{manifest}"
        added, seq, self.payload, self.first_position, self.block_count = db.rows(
            f"""SELECT added::text AS xid, seq, payload, first_position, block_count
                FROM {self.table} ORDER BY {order} LIMIT 1"""
        )[0]
        self.where = f"WHERE added = '{added}' AND seq = {seq}"
        self.name = f"/{'_sg' if manifest == 'segment' else '_d'}/{added}-{seq}"

    def change(self, assignment, *parameters):
        self.db.execute(f"UPDATE {self.table} SET {assignment} {self.where}", parameters)
        # A search checks the row's old version too, for as long as any snapshot could see that.
        idle = """SELECT pg_snapshot_xmin(now) = pg_snapshot_xmax(now) AND NOT EXISTS (
                      SELECT FROM pg_stat_activity WHERE datname = current_database()
                      AND pid <> pg_backend_pid() AND backend_xmin IS NOT NULL)
                  FROM pg_current_snapshot() now"""
        wait_until(lambda: self.db.value(idle), "no snapshot sees the old row")

    def forge(self, assignment, *parameters):
        """Changes the row and its checksums in one step, so that no version has wrong ones."""
        self.db.execute("BEGIN")
        self.db.execute(f"UPDATE {self.table} SET {assignment} {self.where}", parameters)
        payload = self.db.value(f"SELECT payload FROM {self.table} {self.where}")
        of_payload = f"payload_checksum = {crc32c(payload)}::int8::bit(32)::int"
        self.db.execute(f"UPDATE {self.table} SET {of_payload} {self.where}")
        [row] = self.db.rows(f"SELECT {self.COLUMNS} FROM {self.table} {self.where}")
        self.db.execute("ROLLBACK")
        of_columns = f"checksum = {crc32c(self.FORM.pack(*row))}::int8::bit(32)::int"
        self.change(f"{assignment}, {of_payload}, {of_columns}", *parameters)

    def signatures(self):
        segment = read_segment(self.payload, self.first_position, self.block_count)
        return [block.signature for block in segment.blocks]

    def unsign(self):
        """Makes a segment of objects what release 1.0 wrote, with nothing but CRCs."""
        for signature in self.signatures():
            self.payload = b"\1" + self.payload[1:].replace(b"\x20" + signature, b"")
        self.forge("payload = %s", self.payload)
        return self

    def forge_block(self, path, content):
        """Replaces its block, an unsigned file, by one of the same size, and seals that."""

        def seal(file):
            ending = struct.unpack("<I", file[-8:-4])[0] + 8
            return struct.pack("<II", zlib.crc32(file[-ending:]), zlib.crc32(file))

        old = seal(path.read_bytes())
        assert self.payload.count(old) == 1
        path.write_bytes(content)
        self.forge("payload = %s", self.payload.replace(old, seal(content)))


def test_sound_tables_have_no_problem(db, uri):
    db.execute(f"""
        CREATE TABLE t (id int, f float8, n numeric, c char(5), j jsonb, d date, b bool, o oid,
                        u uuid, at timestamp, m numeric(30, 2)) USING fuse
            WITH ({QUIET}, row_per_block = 2500, change_tracking = true);
        CREATE VIEW made (id, f, n, c, j, d, b, o, u, at, m) AS
        SELECT g, CASE g % 3000 WHEN 1 THEN 'NaN' WHEN 2 THEN '-0' ELSE sqrt(g) END::float8,
            CASE WHEN g = 4000 THEN 'NaN' ELSE g * 0.5 END, (g % 7)::text::char(5),
            jsonb_build_object('k', g), CASE WHEN g = 9 THEN 'infinity' ELSE current_date + g END,
            nullif(g % 3, 0) = 1, g::oid, md5(g::text)::uuid,
            timestamp '2020-01-01' + g * 7919 % 1000 * interval '1 h', g * 1e20
        FROM generate_series(1, 5000) g;
        CREATE TABLE empty () USING fuse""")
    assert check(db, "empty") == []
    for statement in [
        "INSERT INTO t TABLE made",
        "INSERT INTO t (id) VALUES (-1), (-2)",
        "UPDATE t SET id = -id WHERE id % 9 = 0",
        "DELETE FROM t WHERE id % 4 = 0",
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t WHERE id < 50 FOR UPDATE",
        "INSERT INTO t (id) VALUES (0); DELETE FROM t WHERE id = 0; SAVEPOINT s",
        "COMMIT",
        "ALTER TABLE t ADD late int DEFAULT 7, DROP b, ALTER o TYPE int",
        "ALTER TABLE t CLUSTER BY (at)",
        "ALTER TABLE t RECLUSTER FINAL",
        "OPTIMIZE TABLE t COMPACT",
        f"ALTER TABLE t SET OPTIONS ({uri[1:]}); INSERT INTO t SELECT * FROM t LIMIT 500",
        "VACUUM FULL t",
        "TRUNCATE t",
        "INSERT INTO t (id) SELECT generate_series(1, 200)",
    ]:
        db.execute(statement)
        assert check(db) == [], statement


@pytest.mark.parametrize("signed", [True, False])
def test_every_flipped_bit_of_a_block_is_found(db, uri, signed):
    db.execute(f"""
        CREATE TABLE t (id int, word text, j jsonb) USING fuse
            WITH ({QUIET} {uri}, cluster_by = 'word');
        INSERT INTO t SELECT g * 7 % 500, 'w' || nullif(g % 5, 0), jsonb_build_object('k', g % 9)
        FROM generate_series(1, 140) g;
        SET enable_seqscan = off""")
    queries = [
        "SELECT ctid, * FROM t",
        'SELECT * FROM t WHERE ctid = ANY (\'{"(0,1)", "(0,77)"}\')',
        "SELECT count(*) FROM t WHERE id = 70 AND word = 'w1' OR id = 7",
        "SELECT id FROM t WHERE id = 77",
        "SELECT id FROM t WHERE j ->> 'k' = '3'",
    ]
    if not signed:
        Entry(db).unsign()
    [location] = blocks(db)
    path = file_of(location)
    good = path.read_bytes()
    expected = [db.rows(query) for query in queries]
    step = int(os.environ.get("FUSE_DAMAGE_STEP", "53" if signed else "13"))
    chance = random.Random(1)
    failures = 0

    # Each try has a new backend, since parts that have matched their checksums are cached.
    for start in range(0, len(good), step):
        at = min(start + chance.randrange(step), len(good) - 1)
        path.write_bytes(flipped(good, at, chance.randrange(8)))
        with db.connect() as connection:
            for query, rows in zip(queries, expected, strict=True):
                try:
                    assert connection.execute(query).fetchall() == rows, (at, query)
                except errors.DataCorrupted as error:
                    assert f'block "{location}" of table "t" is damaged' in str(error)
                    failures += 1
        assert [found for found, _ in check(db)] == [location], at
    assert failures > len(good) // step

    path.write_bytes(good)
    assert check(db) == []


def test_objects_that_are_replaced_cut_or_missing(db, uri):
    db.execute(f"""CREATE TABLE t (id int) USING fuse WITH ({QUIET} {uri}, row_per_block = 200);
                   INSERT INTO t SELECT g + 1000 FROM generate_series(1, 1000) g""")
    names = blocks(db)
    files = [file_of(name) for name in names]
    good = [file.read_bytes() for file in files]
    right = digest(db)
    assert len(good[0]) == len(good[1])

    for content, problem in [
        (good[1], "The footer does not match its signature"),
        (good[1][:200] + good[0][200:], "Its contents do not match their signature"),
        (good[0][:-1], "It is too short"),
        (b"", "It is too short"),
    ]:
        files[0].write_bytes(content)
        with pytest.raises(errors.DataCorrupted, match=f'(?s)"{names[0]}" of table "t".*{problem}'):
            digest(db)
        with db.connect() as other, pytest.raises(errors.DataCorrupted, match=names[0]):
            other.execute("SELECT fuse.publish('t')")

    files[1].write_bytes(good[1] + b"x")
    files[3].unlink()
    assert check(db) == [
        (names[0], f"It has 0 bytes instead of {len(good[0])}."),
        (names[1], f"It has {len(good[1]) + 1} bytes instead of {len(good[1])}."),
        (names[3], f'block "{names[3]}" of table "t" is missing'),
    ]
    assert db.rows("SELECT first_ctid, last_ctid FROM fuse.check('public', 't') LIMIT 1") == [
        ("(0,1)", "(0,200)")
    ]

    for file, content in zip(files, good, strict=True):
        file.write_bytes(content)
    assert (check(db), digest(db)) == ([], right)


def test_no_path_hides_or_spreads_damage(db, uri):
    create(db, uri + ", change_tracking = true", rows=0)
    db.execute("CREATE INDEX ON t (id); CREATE STREAM s ON TABLE t")
    fill(db, "t", 1, 1000)
    [name] = blocks(db)
    fill(db, "t", 1001, 300)
    snapshot, place = db.rows("SELECT snapshot_id, snapshot_location FROM fuse_snapshot('t')")[0]
    db.execute(f"CREATE TABLE u (id int, note text) USING fuse WITH (snapshot_loc = '{place}')")
    right = digest(db)
    good = file_of(name).read_bytes()
    notes = pq.read_metadata(io.BytesIO(good)).row_group(0).column(1)
    assert notes.data_page_offset < PIECE < 2 * PIECE < notes.total_compressed_size
    file_of(name).write_bytes(flipped(good, PIECE + 100))

    for statement in [
        "SELECT * FROM t",
        "SET enable_seqscan = off; SELECT * FROM t WHERE id = 5",
        "SELECT * FROM s",
        f"SELECT * FROM t AT (SNAPSHOT => '{snapshot}')",
        "SELECT * FROM u",
        "OPTIMIZE TABLE t COMPACT",
        "OPTIMIZE TABLE u COMPACT",
        "VACUUM FULL t",
        "ALTER TABLE t CLUSTER BY (note); ALTER TABLE t RECLUSTER FINAL",
        "ALTER TABLE t SET ACCESS METHOD heap, ADD x int",
        f"SELECT fuse.block_bytes('t', '{name}')",
    ]:
        if "heap" in statement:
            db.execute("DROP STREAM s")
        with db.connect() as other, pytest.raises(errors.DataCorrupted, match=f'block "{name}"'):
            other.execute(statement)
    assert db.value("SELECT sum(id) FROM t") == 1300 * 1301 // 2

    db.execute("OPTIMIZE TABLE t COMPACT SEGMENT; TRUNCATE t")
    db.execute("VACUUM FULL t")
    problems = db.rows("SELECT location, problem, in_history FROM fuse.check('t')")
    assert problems == [(name, NOT_AS_SIGNED, True)]

    file_of(name).write_bytes(good)
    assert digest(db, "u") == right
    file_of(name).write_bytes(flipped(good, -20))
    db.execute("DROP TABLE t")
    assert check(db, "u") == [(name, "The footer does not match its signature.")]


def test_damage_in_the_object_cache_is_fetched_again(db, bucket):
    bucket.attach(db)
    create(db, f", storage_uri = '{bucket.uri}'")
    [name] = blocks(db)
    key = name.removeprefix(bucket.uri)
    good = bucket.get(key)
    right = digest(db)

    # The cache has the good bytes, which fuse.check() must not go by.
    bucket.put(key, flipped(good, 50))
    assert digest(db) == right
    assert check(db) == [(name, NOT_AS_SIGNED)]
    with pytest.raises(errors.DataCorrupted, match=name):
        digest(db)
    bucket.put(key, good)
    assert (digest(db), check(db)) == (right, [])


def test_the_manual_saves_the_readable_rows(db, uri):
    manual = (Path(__file__).parent.parent / "docs/guides/damage.md").read_text()
    [script] = [part for part in manual.split("```") if "CREATE TABLE saved" in part]
    create(db, uri + ", row_per_block = 200", "orders", 600)
    db.execute("DELETE FROM orders WHERE id = 600")
    file_of(blocks(db, "orders")[1]).write_bytes(b"")
    with db.connect() as other:
        other.execute(script.removeprefix("sql"))
    kept = [(n,) for n in [*range(1, 201), *range(401, 600)]]
    assert db.rows("SELECT id FROM saved ORDER BY id") == kept


@pytest.mark.parametrize("manifest", ["segment", "deletion"])
def test_damaged_entries(db, manifest):
    db.write_rows()
    create(db, rows=3)
    fill(db, "t", 4, 200)
    db.execute("DELETE FROM t WHERE id IN (2, 9, 100)")
    right = digest(db)
    entry = Entry(db, manifest)
    changes = [("row_count = row_count + %s", 1, -1), ("block_count = block_count + %s", 1, -1)]
    changes += [("last_position = last_position + %s", -1, 1)]
    changes += [
        ("payload = %s", flipped(entry.payload, at, at % 8), entry.payload)
        for at in range(0, len(entry.payload), 1 + len(entry.payload) // 8)
    ]
    changes += [("payload = %s", b"", entry.payload)]

    for assignment, bad, good in changes:
        entry.change(assignment, bad)
        with pytest.raises(errors.DataCorrupted, match=f'{entry.name}" of table "t" is damaged'):
            digest(db)
        [(location, problem)] = check(db)
        assert location.endswith(entry.name)
        assert "checksum" in problem
        entry.change(assignment, good)
    assert (digest(db), check(db)) == (right, [])

    entry.change("payload = %s", b"\x01")
    db.execute("DROP TABLE t")
    assert db.value(f"SELECT count(*) FROM fuse.{manifest}") == 0


def test_entries_that_contradict_each_other(db):
    db.write_rows()
    create(db, rows=200)
    fill(db, "t", 201, 200)
    db.execute("DELETE FROM t WHERE id IN (2, 9)")
    segment, deletion = Entry(db), Entry(db, "deletion")

    def problems():
        return db.rows("SELECT problem, first_ctid, last_ctid FROM fuse.check('t')")

    for entry, problem in [(segment, "totals are not"), (deletion, "do not describe")]:
        entry.forge("row_count = row_count + 1")
        [(_, found)] = check(db)
        assert problem in found
        entry.forge("row_count = row_count - 1")

    for entry, expected in [
        (segment, ("Rows are stored twice.", "(0,1)", "(0,200)")),
        (deletion, ("Rows are deleted twice.", "(0,2)", "(0,9)")),
    ]:
        db.execute(f"""CREATE TABLE kept AS SELECT * FROM {entry.table} {entry.where};
                       UPDATE kept SET seq = 99; INSERT INTO {entry.table} TABLE kept;
                       DROP TABLE kept""")
        Entry(db, entry.table.removeprefix("fuse."), "seq DESC").forge("seq = seq")
        assert problems() == [expected]
        db.execute(f"DELETE FROM {entry.table} WHERE seq = 99")

    db.execute(f"DELETE FROM fuse.segment {segment.where}")
    assert problems() == [("Rows are deleted that no block has.", "(0,2)", "(0,9)")]


def test_wrong_statistics_and_bloom_filters(db, uri):
    db.execute(f"""CREATE TABLE t USING fuse WITH ({QUIET} {uri}, compression = none) AS
                   SELECT 'secret' || g AS word FROM generate_series(100, 399) g""")
    [name] = blocks(db)
    path = file_of(name)
    good = path.read_bytes()
    entry = Entry(db).unsign()

    def problem():
        with db.connect() as other:
            [(location, found)] = other.execute("SELECT location, problem FROM fuse.check('t')")
        assert location == name
        return found

    for old, new, statistic in [(b"t100", b"t101", "minimum"), (b"t399", b"t400", "maximum")]:
        entry.forge("payload = %s", entry.payload.replace(old, new))
        assert problem() == f'Its segment has a wrong {statistic} for column "word".'

    footer = len(good) - 8 - struct.unpack("<I", good[-8:-4])[0]
    entry.forge_block(path, good[:footer] + good[footer:].replace(b"t399", b"t398"))
    assert problem() == 'The footer has a wrong maximum for column "word".'

    # The column index lies between the filter and the footer, which has its checksum.
    path.write_bytes(good)
    chunk = pq.read_metadata(io.BytesIO(good)).row_group(0).column(0)
    start = good.rindex(b"secret100", 0, footer) - 6
    listed = pq.read_metadata(io.BytesIO(good)).metadata[b"fuse.checksums"]
    of_index, of_filter = listed[-16:-8], listed[-8:]
    end = next(n for n in range(start, footer) if zlib.crc32(good[start:n]) == int(of_index, 16))
    index = good[start:end].replace(b"t100", b"t101")
    ending = good[end:].replace(of_index, b"%08x" % zlib.crc32(index))
    entry.forge_block(path, good[:start] + index + ending)
    assert problem() == 'A column index has a wrong minimum for column "word".'

    # The filter's header is followed by stripes of 512 bytes, and then by their checksums.
    path.write_bytes(good)
    after_pages = chunk.data_page_offset + chunk.total_compressed_size
    stripes = (start - after_pages) // 516
    bitset = start - stripes * 516
    blank = bytes(512)
    sums = [struct.pack("<I", zlib.crc32(blank, int(of_filter, 16) + n)) for n in range(stripes)]
    entry.forge_block(path, good[:bitset] + blank * stripes + b"".join(sums) + good[start:])
    assert problem() == 'A bloom filter of column "word" lacks a value.'

    path.write_bytes(good[:bitset] + blank * stripes + good[bitset + 512 * stripes :])
    with db.connect() as other, pytest.raises(errors.DataCorrupted, match="A bloom filter does"):
        other.execute("SELECT * FROM t WHERE word = 'secret200'")


def patch(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


def flip(at):
    return lambda path: path.write_bytes(flipped(path.read_bytes(), at))


def share_pages(path):
    """Gives the second block the pages of the first, with the right checksum."""
    page = path.read_bytes()[PAGE + CONTENTS :]
    entry = page[SLOT : SLOT + 16] + page[16:20] + page[SLOT + 20 : SLOT + 36]
    patch(path, PAGE + CONTENTS + SLOT, entry + struct.pack("<I", crc32c(entry)))


# A table's pages are the metapage, the directory, and then two for each of its two blocks.
PAGE_DAMAGE = {
    "blank_metapage": (lambda path: patch(path, 0, bytes(PAGE)), "metapage"),
    "unlogged_blank_metapage": (lambda path: patch(path, 0, bytes(PAGE)), "metapage"),
    "empty_file": (lambda path: os.truncate(path, 0), "metapage"),
    "version": (flip(CONTENTS + 5), "metapage"),
    "storage_id": (flip(CONTENTS + 8), "metapage"),
    "next_position": (flip(CONTENTS + 17), "metapage"),
    "end_of_pages": (flip(CONTENTS + 40), "metapage"),
    "metapage_length": (flip(12), "metapage"),
    "metapage_header": (lambda path: patch(path, 12, b"\xff" * 6), "metapage"),
    "blank_directory": (lambda path: patch(path, PAGE, bytes(PAGE)), "directory"),
    "directory_entry": (flip(PAGE + CONTENTS + 16), "directory"),
    "shared_pages": (share_pages, "directory"),
    "page_header": (lambda path: patch(path, 2 * PAGE + 12, b"\xff" * 6), "/_b/1.parquet"),
    "data_header": (flip(2 * PAGE + CONTENTS), "/_b/1.parquet"),
    "data": (flip(2 * PAGE + DATA + 3000), "/_b/1.parquet"),
    "blank_data": (lambda path: patch(path, 3 * PAGE, bytes(PAGE)), "/_b/1.parquet"),
    "short_file": (lambda path: os.truncate(path, 5 * PAGE), "/_b/2.parquet"),
}


def test_damaged_pages(make_cluster):
    cluster = make_cluster({"fuse.worker": "off", "autovacuum": "off"})
    db = cluster.create_database()
    files = {}
    for name in PAGE_DAMAGE:
        db.execute(f"""CREATE {"UNLOGGED" * name.startswith("unlogged")} TABLE {name}
                       (id int, note text) USING fuse WITH (compression = none)""")
        fill(db, name, 1, 300)
        fill(db, name, 301, 300)
        files[name] = cluster.data / db.value("SELECT pg_relation_filepath(%s)", [name])
    right = digest(db, "data")
    db.execute("CREATE TABLE copied (id int, note text) USING fuse WITH (compression = none)")
    fill(db, "copied", 1, 300)
    copied = cluster.data / db.value("SELECT pg_relation_filepath('copied')")
    db.execute("CREATE UNLOGGED TABLE emptied USING fuse AS SELECT 1 AS n")
    emptied = cluster.data / db.value("SELECT pg_relation_filepath('emptied')")
    has_checksums = db.value("SHOW data_checksums") == "on"
    cluster.stop()
    cluster.disconnect()
    if has_checksums:
        cluster.run("pg_checksums", "--disable", "--no-sync", cluster.data)
    good = {name: path.read_bytes() for name, path in files.items()}
    assert len(good["data"]) == 6 * PAGE
    for name, (damage, _) in PAGE_DAMAGE.items():
        damage(files[name])
    flip(2 * PAGE + DATA + 3000)(copied)
    os.truncate(emptied, 0)
    cluster.start()

    db.execute("VACUUM FULL copied")
    assert [problem for _, problem in check(db, "copied")] == [
        "A page does not match its checksum."
    ]

    # That is what a crash leaves of an unlogged table, and no damage.
    assert (db.rows("TABLE emptied"), check(db, "emptied")) == ([], [])
    db.execute("ALTER TABLE emptied SET LOGGED")
    assert (db.rows("TABLE emptied"), check(db, "emptied")) == ([], [])
    db.execute("DROP TABLE copied, emptied")

    for name, (_, place) in PAGE_DAMAGE.items():
        with pytest.raises(errors.DataCorrupted, match=f'of table "{name}"|in block 0'):
            db.execute(DIGEST.format(name))
        found = check(db, name)
        assert found[0][0].endswith(place), (name, found)
        assert len(found) == 1 or "/_b/" not in place, (name, found)
        statements = [f"VACUUM {name}", f"OPTIMIZE TABLE {name} ALL"]
        statements += [f"INSERT INTO {name} VALUES (0)"] * (
            place == "metapage" and "end" not in name
        )
        for statement in statements:
            try:
                db.execute(statement)
            except errors.DataCorrupted:
                continue
            assert statement.startswith("VACUUM"), statement
    assert "belongs to both block" in check(db, "shared_pages")[0][1]

    # Nothing was lost by all that: the files from before are whole tables again.
    db.execute("DROP TABLE blank_metapage, storage_id, metapage_header, blank_directory")
    left = [name for (name,) in db.rows("SELECT relid::regclass::text FROM fuse.storage")]
    assert len(left) == len(PAGE_DAMAGE) - 4
    cluster.stop()
    cluster.disconnect()
    for name in left:
        files[name].write_bytes(good[name])
    cluster.start()
    for name in left:
        assert (db.rows(DIGEST.format(name)), check(db, name)) == ([right], []), name


def test_no_false_alarm_under_writes_or_on_a_standby(make_cluster):
    primary = make_cluster({"fuse.worker_naptime": "1s"})
    db = primary.create_database()
    options = "row_per_block = 200, data_retention_num_snapshots_to_keep = 1"
    db.execute(f"CREATE TABLE t (id int, note text) USING fuse WITH ({options})")
    standby = make_cluster({"max_standby_streaming_delay": -1}, standby_of=primary)
    done = threading.Event()
    failures = []

    def write():
        try:
            with db.connect() as writer:
                for n in range(25):
                    fill(writer, "t", n * 300, 300)
                    writer.execute(f"DELETE FROM t WHERE id % 3 = {n % 3}")
                    writer.execute("UPDATE t SET note = 'x' WHERE id % 50 = 1")
                    writer.execute("OPTIMIZE TABLE t COMPACT")
                    writer.execute("VACUUM t")
        except psycopg.Error as error:
            failures.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=write)
    thread.start()
    while not done.is_set():
        assert check(db) == check(standby.database("test")) == []
    thread.join()
    assert failures == []
    standby.catch_up(primary)
    assert check(standby.database("test")) == []


def test_check_takes_no_lock_that_stops_a_writer_and_can_be_cancelled(db):
    create(db)
    with db.connect() as writer:
        writer.execute("BEGIN; LOCK t IN EXCLUSIVE MODE; DELETE FROM t")
        assert check(db) == []
        writer.execute("ROLLBACK")

    # It waits for that lock inside a step, which must not take the cancel for damage.
    with db.connect() as holder, db.connect() as checker:
        holder.execute("BEGIN; LOCK fuse.storage")
        checker.execute("SET statement_timeout = 50")
        with pytest.raises(errors.QueryCanceled):
            checker.execute("SELECT * FROM fuse.check('t')")


def test_partitions_and_ownership(db, uri):
    role = f"role_{uuid.uuid4().hex}"
    db.execute(f"""
        CREATE TABLE t (id int, note text) PARTITION BY RANGE (id);
        CREATE TABLE plain PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE inner_t PARTITION OF t DEFAULT PARTITION BY HASH (id);
        CREATE TABLE leaf PARTITION OF inner_t FOR VALUES WITH (MODULUS 1, REMAINDER 0)
            USING fuse WITH ({QUIET} {uri})""")
    fill(db, "t", 1, 300)
    [name] = blocks(db, "leaf")
    file_of(name).unlink()
    with db.connect() as other:
        found = other.execute("SELECT relation::text, location FROM fuse.check('t')").fetchall()
        assert found == [("leaf", name)]
        with pytest.raises(errors.WrongObjectType):
            other.execute("SELECT * FROM fuse.check('plain')")

        other.execute(f"BEGIN; CREATE ROLE {role}; GRANT ALL ON leaf TO {role}; SET ROLE {role}")
        with pytest.raises(errors.InsufficientPrivilege, match="must be owner of table leaf"):
            other.execute("SELECT * FROM fuse.check('public', 'leaf')")
        other.execute("ROLLBACK")


def test_a_file_in_the_wrong_place_harms_no_other_table(make_cluster):
    cluster = make_cluster({"fuse.worker": "off", "autovacuum": "off"})
    db = cluster.create_database()

    def path(name):
        return cluster.data / db.value("SELECT pg_relation_filepath(%s)", [name])

    for name in ["sound", "twin", "outdated"]:
        create(db, name=name)
    db.execute("CREATE MATERIALIZED VIEW view USING fuse AS TABLE sound")
    db.execute("CREATE STREAM good ON TABLE sound; CREATE STREAM bad ON TABLE twin; CHECKPOINT")
    right = digest(db, "sound")
    files = dict.fromkeys([path("twin"), path("view")], path("sound").read_bytes())
    before_rewrite = path("outdated").read_bytes()
    db.execute("ALTER TABLE outdated ALTER id TYPE bigint")
    files[path("outdated")] = before_rewrite
    cluster.stop()
    cluster.disconnect()
    for file, content in files.items():
        file.write_bytes(content)
    cluster.start()

    for name in ["twin", "outdated"]:
        assert check(db, name) == [("metapage", "It is another table's, or from before a rewrite.")]
        for statement in ["TABLE {}", "INSERT INTO {} VALUES (0)", "TRUNCATE {}", "VACUUM FULL {}"]:
            with pytest.raises(errors.DataCorrupted, match=f'metapage of table "{name}"'):
                db.execute(statement.format(name))
    with pytest.raises(errors.DataCorrupted):
        db.execute("REFRESH MATERIALIZED VIEW view")

    # The other streams can be listed, and the other tables dumped.
    assert db.rows("SELECT name, has_data, stale, invalid_reason FROM fuse.show_streams()") == [
        ("bad", None, False, 'metapage of table "twin" is damaged'),
        ("good", False, False, None),
    ]
    dump = subprocess.check_output(["pg_dump", "-Ttwin", "-Toutdated", db.conninfo], text=True)
    assert "\npublic.bad\tt\t" in dump
    assert "\npublic.good\tf\t" in dump

    db.execute("DROP TABLE twin, outdated CASCADE; DROP MATERIALIZED VIEW view")
    assert (digest(db, "sound"), check(db, "sound")) == (right, [])
    assert db.rows("SELECT relid::regclass::text FROM fuse.storage") == [("sound",)]


def test_damage_to_how_a_payload_is_stored(make_cluster):
    """Its length, and the server's compression, come before its checksum can be computed."""
    cluster = make_cluster({"fuse.worker": "off", "autovacuum": "off"})
    db = cluster.create_database()
    # The width of a row, and the byte of the stored payload to change.
    cases = {"length": (30, 3), "method": (200, 7), "compressed": (200, 5)}
    places = {}
    for name, (width, at) in cases.items():
        db.execute(f"""CREATE TABLE {name} USING fuse AS
                       SELECT repeat('x', {width}) FROM generate_series(1, 100)""")
        [(storage, added, compressed)] = db.rows(f"""
            SELECT storage, added::text::int8, pg_column_compression(payload) IS NOT NULL
            FROM fuse.segment JOIN fuse.storage USING (storage) WHERE relid = '{name}'::regclass""")
        assert compressed == (name != "length")
        places[struct.pack("<3q", storage, added, 0)] = Entry.FORM.size + 4 + at
    file = cluster.data / db.value("SELECT pg_relation_filepath('fuse.segment')")
    has_checksums = db.value("SHOW data_checksums") == "on"
    cluster.stop()
    cluster.disconnect()
    if has_checksums:
        cluster.run("pg_checksums", "--disable", "--no-sync", cluster.data)
    content = file.read_bytes()
    for start, at in places.items():
        content = flipped(content, content.index(start) + at, 7)
    file.write_bytes(content)
    cluster.start()

    with pytest.raises(errors.DataCorrupted, match='of table "length"'):
        db.execute("TRUNCATE length")
    for name in cases:
        with pytest.raises(errors.DataCorrupted) as raised:
            digest(db, name)
        [(location, _)] = check(db, name)
        assert f'manifest entry "{location}"' in str(raised.value)
        db.execute(f"DROP TABLE {name}")
