"""Bytes that break a format but match their checksums, of the kinds that the fuzzers look for."""

import hashlib
import io
import struct
import zlib

import pyarrow.parquet as pq
import pytest
from psycopg import errors

from format_reader import TAG
from parquet_maker import varint, zigzag
from test_damage import QUIET, Entry, blocks, create, digest, file_of, uri  # noqa: F401


def first_row(db, query):
    """In a new backend, which has nothing in its caches."""
    with db.connect() as connection:
        return connection.execute(query).fetchone()


def swap(content, old, new):
    assert content.count(old) == 1 and len(old) == len(new)
    return content.replace(old, new)


def reseal(good, bad):
    """Corrects the checksums within a block of one page, whose parts have not moved."""
    metadata = pq.read_metadata(io.BytesIO(good))
    end = 4 + metadata.row_group(0).column(0).total_compressed_size
    bad = swap(bad, *(struct.pack("<I", zlib.crc32(file[4:end])) for file in (good, bad)))
    tags = len(good) - 8 - metadata.serialized_size - TAG
    listed = metadata.metadata[b"fuse.checksums"]
    of_offsets, of_bounds = listed[8:16], listed[16:24]
    middle = next(n for n in range(end, tags) if zlib.crc32(good[end:n]) == int(of_bounds, 16))
    bad = swap(bad, of_bounds, b"%08x" % zlib.crc32(bad[end:middle]))
    return swap(bad, of_offsets, b"%08x" % zlib.crc32(bad[middle:tags]))


def test_pages_and_indexes(db, uri):  # noqa: F811
    db.execute(f"""CREATE TABLE t USING fuse
                   WITH ({QUIET} {uri}, compression = none, bloom_index_columns = '')
                   AS SELECT 'w' || g AS word FROM generate_series(100, 299) g""")
    path = file_of(blocks(db)[0])
    good, entry = path.read_bytes(), Entry(db).unsign()
    rows = b"\x15" + zigzag(200)
    assert good[4:7] == b"\x15\x06\x15"  # a data page, and then its uncompressed length

    for bad, problem in [
        (good[:7] + zigzag(8000) + good[9:], "claims more bytes"),
        (swap(good, rows + b"\x15\x0c", rows + b"\x15\x0e"), "encoding that no block uses"),
        (swap(good, b"\x19\x16\x00\x00", b"\x19\x16\x03\x00"), "invalid count of NULLs"),
    ]:
        path.write_bytes(good)
        entry.forge_block(path, reseal(good, bad))
        with pytest.raises(errors.DataCorrupted, match=problem):
            first_row(db, "SELECT * FROM t WHERE word > 'w2'")


def test_numbers_that_would_overflow(db):
    db.write_rows()
    create(db, rows=2)
    db.execute("UPDATE t SET note = '' WHERE id = 1")
    deletion, segment = Entry(db, "deletion"), Entry(db)
    *head, successor = deletion.payload
    assert successor == zigzag(3)[0]
    deletion.forge("payload = %s", bytes(head) + zigzag(2**63 - 1))
    assert db.rows("SELECT problem FROM fuse.check('t')") == [("Its payload breaks the format.",)]
    deletion.forge("payload = %s", deletion.payload)

    # The version, no statistics, an inline block of two rows, and then its size.
    assert segment.payload[:6] == bytes([1, 0, 1, 2, 0, 1]) and segment.payload[6] < 128
    segment.forge("payload = %s", segment.payload[:6] + varint(2**62) + segment.payload[7:])
    with pytest.raises(errors.DataCorrupted, match="breaks the format"):
        digest(db)
    segment.forge(f"payload = %s, last_position = {2**63 - 1}", segment.payload)
    with pytest.raises(errors.DataCorrupted, match="breaks the format"):
        digest(db)


@pytest.mark.parametrize("length, read", [(5, 1), (-3, 0), (-1, 0), (0, 0), (2, 0), (2**30, 0)])
def test_a_key_range_is_read_only_if_it_is_whole(db, length, read):
    db.execute(f"""CREATE TABLE t USING fuse WITH ({QUIET}, cluster_by = 'word') AS
                   SELECT 'same' COLLATE "C" AS word FROM generate_series(1, 200)""")
    entry = Entry(db)
    value = b"\x0bsame"
    low = struct.pack("<i", len(value)) + value
    assert entry.payload.endswith(low + low)

    ends = low + struct.pack("<i", length) + value
    seed = hashlib.sha256(bytes(8) + b"""(($1)::text COLLATE "C")""").digest()[:8]
    signed = hashlib.sha256(seed + ends).digest()[:8] + ends
    entry.forge("payload = %s", entry.payload[: -len(signed)] + signed)
    assert first_row(db, "SELECT constant_block_count FROM clustering_information('t')") == (read,)
