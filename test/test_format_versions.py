"""A structure of a later format version, sound in every other way, is refused and left as it is.

test_shared_manifests.py does the same for a snapshot manifest.
"""

import struct

import pytest
from psycopg import errors

from test_damage import CONTENTS, Entry, blocks, crc32c, create, digest, file_of, patch
from test_storage_uri import Directory, objects

LATER = "format version 2"


def refused(db, statement, message=LATER, error=errors.FeatureNotSupported):
    # A new backend has nothing in its caches.
    with db.connect() as connection, pytest.raises(error, match=message):
        connection.execute(statement)


@pytest.mark.parametrize(("manifest", "later"), [("segment", 4), ("deletion", 2)])
def test_payload(db, manifest, later):
    db.write_rows()
    create(db)
    # An entry for one row says all in its columns, whose version is the metapage's.
    db.execute("DELETE FROM t WHERE id IN (5, 7)")
    right, entry = digest(db), Entry(db, manifest)
    entry.forge("payload = set_byte(payload, 0, %s)", later)
    refused(db, "SELECT * FROM t", f"format version {later}")
    refused(db, "DELETE FROM t WHERE id = 8", f"format version {later}")
    entry.forge("payload = %s", entry.payload)
    assert digest(db) == right


def test_statistics(db):
    create(db, ", row_per_block = 150")
    entry = Entry(db)
    at = 2 + (entry.payload[1] >= 128)  # after the payload's version and the statistics' length
    assert entry.payload[at] == 1
    entry.forge("payload = set_byte(payload, %s, 2)", at)
    refused(db, "SELECT * FROM t WHERE id = 7")


@pytest.mark.parametrize(
    ("table", "column"), [("stream", "offset_point"), ("storage", "tracked_since")]
)
def test_point(db, table, column):
    create(db)
    db.execute("CREATE STREAM s ON TABLE t; DELETE FROM t WHERE id = 7")
    db.execute(f"UPDATE fuse.{table} SET {column} = set_byte({column}, 0, 2)")
    refused(db, "SELECT * FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's')")


@pytest.mark.parametrize("version", ["fuse", "parquet"])
def test_block(db, version):
    create(db, f", storage_uri = '{Directory().uri}'")
    path = file_of(blocks(db)[0])
    content = bytearray(path.read_bytes())
    if version == "fuse":
        key = b"fuse.version\x18\x01"  # and Thrift's header of a value of one byte
        content[content.rindex(key) + len(key)] = ord("2")
    else:
        footer = len(content) - 8 - struct.unpack("<I", content[-8:-4])[0]
        content[footer + 1] += 2  # its first field, zigzag-coded
    Entry(db).unsign().forge_block(path, bytes(content))
    refused(db, "SELECT * FROM t", "version")


def test_metapage_and_ledger(make_cluster):
    cluster = make_cluster({"fuse.worker": "off", "autovacuum": "off"})
    db, store = cluster.create_database(), Directory(cluster.directory)
    create(db)
    create(db, f", storage_uri = '{store.uri}'", "outside")
    path = cluster.data / db.value("SELECT pg_relation_filepath('t')")
    has_checksums = db.value("SHOW data_checksums") == "on"
    cluster.stop()
    cluster.disconnect()
    if has_checksums:
        cluster.run("pg_checksums", "--disable", "--no-sync", cluster.data)

    head = bytearray(path.read_bytes()[CONTENTS : CONTENTS + 24])
    head[4] = 3
    patch(path, CONTENTS, head + struct.pack("<I", crc32c(head)))
    [ledger] = (cluster.data / "fuse_objects").glob("*-*")
    patch(ledger, 0, b"\x02")
    before = path.read_bytes(), ledger.read_bytes(), objects(store)
    cluster.start()

    for statement in ("TABLE t", "INSERT INTO t VALUES (0)", "OPTIMIZE TABLE t ALL"):
        refused(db, statement, "format version 3")
    refused(db, "VACUUM TABLE outside", "of a newer format", errors.DataCorrupted)
    db.execute("CHECKPOINT")
    assert (path.read_bytes(), ledger.read_bytes(), objects(store)) == before
