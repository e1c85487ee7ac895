"""The format of other writers' Parquet files: every shape of page, and damage.

FUSE_MUTATIONS sets how many damaged copies of each file are tried.
"""

import gzip
import io
import os
import random
import struct
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import sql

import parquet_maker as m

EPOCH = datetime(1970, 1, 1)


def decimals(digits, scale):
    return lambda r: Decimal(f"{r.randrange(1 - 10**digits, 10**digits)}e-{scale}")


# name: PostgreSQL's type, Arrow's, and a maker of values
COLUMNS = {
    "flag": ("bool", pa.bool_(), lambda r: r.random() < 0.5),
    "i32": ("int", pa.int32(), lambda r: r.randrange(-(2**31), 2**31)),
    "i64": ("bigint", pa.int64(), lambda r: r.randrange(-(2**63), 2**63) >> r.randrange(64)),
    "few": ("int", pa.int32(), lambda r: r.randrange(5)),
    "u64": ("numeric", pa.uint64(), lambda r: r.randrange(2**64)),
    "f16": ("real", pa.float16(), lambda r: r.randrange(-2048, 2048) / 16),
    "f32": ("real", pa.float32(), lambda r: r.randrange(-9999, 9999) / 4),
    "f64": ("float8", pa.float64(), lambda r: r.gauss(0, 1e9)),
    "word": ("text", pa.string(), lambda r: "préfix"[: r.randrange(7)] + "x" * r.randrange(40)),
    "fixed": ("bytea", pa.binary(5), lambda r: b"ab" + r.randbytes(3)),
    "d7": ("numeric", pa.decimal128(7, 2), decimals(7, 2)),
    "d18": ("numeric", pa.decimal128(18, 0), decimals(18, 0)),
    "d25": ("numeric", pa.decimal128(25, 5), decimals(25, 5)),
    "d38": ("numeric", pa.decimal128(38, 38), decimals(38, 38)),
    "d60": ("numeric", pa.decimal256(60, 9), decimals(60, 9)),
    "day": ("date", pa.date32(), lambda r: date.fromordinal(r.randrange(1, 10**6))),
    "at": (
        "timestamp",
        pa.timestamp("us"),
        lambda r: EPOCH + timedelta(microseconds=r.randrange(-(10**15), 10**15)),
    ),
    "nothing": ("int", pa.null(), lambda r: None),
}
INTEGERS = ["i32", "i64", "few", "u64", "day", "at"]
FIXED = ["fixed", "f16", "d7", "d18", "d25", "d38", "d60"]


def encoded(**names):
    encodings = {name: encoding for encoding in names for name in names[encoding]}
    return {"use_dictionary": False, "column_encoding": encodings}


SHAPES = {
    "dictionary": {"compression": "snappy"},
    "old": {"compression": "gzip", "version": "1.0", "use_deprecated_int96_timestamps": True},
    "fallback": {"compression": "zstd", "dictionary_pagesize_limit": 300, "write_batch_size": 50},
    "plain": {"compression": "none", "use_dictionary": False, "store_decimal_as_integer": True},
    "tiny": {"data_page_size": 1, "write_batch_size": 7, "write_page_checksum": True},
    "delta": encoded(DELTA_BINARY_PACKED=INTEGERS, DELTA_BYTE_ARRAY=["word", *FIXED], RLE=["flag"]),
    "split": encoded(
        BYTE_STREAM_SPLIT=["f32", "f64", *INTEGERS, *FIXED], DELTA_LENGTH_BYTE_ARRAY=["word"]
    ),
}


def sample(rows):
    """The share of NULLs moves from none to all, and back."""
    r = random.Random(rows)
    shares = [(0, 0.1, 0.9, 1, 0)[5 * i // rows] for i in range(rows)]
    columns = {
        name: pa.array([None if r.random() < share else make(r) for share in shares], kind)
        for name, (_, kind, make) in COLUMNS.items()
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def table():
    return sample(2500)


def written(table, **options):
    out = io.BytesIO()
    pq.write_table(table, out, **{"compression": "lz4", **options})
    return out.getvalue()


@pytest.fixture(scope="module")
def database(sandbox):
    yield sandbox.create_database("foreign_parquet")
    sandbox.drop_database("foreign_parquet")


@pytest.fixture
def load(database):
    """Makes the table t of the given columns, and returns the rows that a file puts in it."""

    def run(data, **types):
        columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
        database.execute(f"DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (n serial, {columns})")
        copy_in(database, data, types)
        return database.rows(f"SELECT {', '.join(types)} FROM t ORDER BY n")

    return run


def copy_in(database, data, names):
    path = database.cluster.directory / "foreign.parquet"
    path.write_bytes(data)
    path.chmod(0o644)
    statement = sql.SQL(f"COPY t ({', '.join(names)}) FROM {{}} (FORMAT parquet)")
    database.execute(statement.format(str(path)))


def types_of(table):
    return {name: COLUMNS[name][0] for name in table.column_names}


def rows_of(table):
    return list(zip(*table.to_pydict().values(), strict=True))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("shape", SHAPES)
def test_pyarrow(load, table, shape, version):
    data = written(table, data_page_version=version, row_group_size=2300, **SHAPES[shape])
    assert load(data, **types_of(table)) == rows_of(table)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("codec", ["uncompressed", "gzip", "lz4_raw"])
def test_duckdb(load, table, tmp_path, codec, version):
    table = table.drop_columns(["f16", "d60"])
    path = tmp_path / "duck.parquet"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        duck.register("source", table)
        duck.execute(f"COPY source TO '{path}' (COMPRESSION {codec}, PARQUET_VERSION {version})")
    assert load(path.read_bytes(), **types_of(table)) == rows_of(table)


def test_no_rows(load, table):
    assert load(written(table[:0]), **types_of(table)) == []


def test_pages_larger_than_a_read(load):
    r = random.Random(1)
    values = [r.randbytes(r.choice([10, 1_500_000, 100_000])) for _ in range(12)]
    data = written(pa.table({"v": values}), write_batch_size=1, data_page_size=150_000)
    assert load(data, v="bytea") == [(value,) for value in values]


def test_every_half(load, database):
    bits = struct.pack("<65536H", *range(65536))
    load(m.file(65536, m.data_page(65536, bits), m.FIXED, element={2: 2, 10: {15: {}}}), v="real")
    found = [repr(value) for (value,) in database.rows("SELECT v::float8 FROM t ORDER BY n")]
    assert found == [repr(value) for value in struct.unpack("<65536e", bits)]


def lz4(data):
    return pa.compress(data, "lz4_raw", asbytes=True)


def hadoop(*frames):
    """Each frame is a list of blocks."""
    out = b""
    for blocks in frames:
        out += sum(map(len, blocks)).to_bytes(4, "big")
        out += b"".join(len(lz4(block)).to_bytes(4, "big") + lz4(block) for block in blocks)
    return out


THREE = m.ints(7, 8, 9)
PLAIN = m.data_page(3, THREE)
DICTIONARY = m.dictionary_page(100, m.ints(*range(100)))
CODES = m.data_page(3, b"\x08" + m.run(1, 7) + m.run(1, 8) + m.run(1, 9), m.PLAIN_DICTIONARY)


def compressed(codec, compress, **options):
    return m.file(3, m.data_page(3, THREE, compress=compress, **options), column={4: codec})


UNUSUAL = {
    "hadoop lz4": compressed(m.LEGACY_LZ4, lambda b: hadoop([b[:2], b[2:5]], [b[5:]])),
    "bare lz4": compressed(m.LEGACY_LZ4, lz4),
    "gzip members": compressed(m.GZIP, lambda b: gzip.compress(b[:5]) + gzip.compress(b[5:])),
    "zlib": compressed(m.GZIP, zlib.compress),
    "empty and unknown pages": m.file(3, m.data_page(0, b"") + m.page(1, {}, b"index") + PLAIN),
    "long header": m.file(3, m.data_page(3, THREE, header={99: bytes(200_000)})),
    "no dictionary offset": m.file(3, DICTIONARY + CODES),
    "dictionary offset of 0": m.file(3, DICTIONARY + CODES, column={11: 0}),
    "data offset in dictionary": m.file(3, DICTIONARY + CODES, column={9: 404, 11: 4}),
    "length without dictionary": m.file(3, DICTIONARY + CODES, column={7: len(CODES)}),
    "marked as not compressed": m.file(
        3,
        m.page(3, {8: {1: 3, 2: 0, 3: 3, 4: m.PLAIN, 5: 0, 6: 0, 7: False}}, THREE, gzip.compress),
        column={4: m.GZIP},
    ),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_files(load, name):
    assert load(UNUSUAL[name], v="int") == [(7,), (8,), (9,)]


def test_bit_packed_levels(load):
    page = m.data_page(10, bytes([0b10100000, 0b01000000]) + THREE, levels=m.BIT_PACKED)
    found = load(m.file(10, page, element=m.OPTIONAL), v="int")
    assert [value for (value,) in found] == [7, None, 8, *[None] * 6, 9]


@pytest.mark.parametrize("shape", [(8, 1), (128, 4), (384, 4), (1280, 8), (4096, 1)])
def test_delta_blocks(load, shape):
    r = random.Random(2)
    values = [r.getrandbits(1 + i // 50) for i in range(3000)]
    page = m.data_page(3000, m.deltas(values, *shape), m.DELTA)
    assert load(m.file(3000, page, m.INT64), v="bigint") == [(value,) for value in values]


@pytest.mark.parametrize(
    ("kind", "element", "stored", "column", "value"),
    [
        (m.INT32, {6: 7}, m.ints(1500), "time", time(0, 0, 1, 500000)),
        (m.INT32, {6: 13}, m.ints(-1), "bigint", 2**32 - 1),
        (m.INT64, {6: 9}, m.ints(1000, 0), "timestamptz", datetime.fromtimestamp(1, UTC)),
        (m.BYTE_ARRAY, {6: 5, 7: 1, 8: 4}, m.sized(b"\x85"), "numeric", Decimal("-12.3")),
        (m.BYTE_ARRAY, {6: 5, 8: 30}, m.sized(b"\xff" * 40), "numeric", -1),
        (m.FIXED, {2: 16, 6: 5, 8: 3}, bytes(15) + b"\x85", "numeric", 133),
    ],
)
def test_converted_types(load, kind, element, stored, column, value):
    assert load(m.file(1, m.data_page(1, stored), kind, element=element), v=column) == [(value,)]


def repeats(count, size):
    """A page whose values each repeat the one before, as a prefix."""
    body = m.deltas([0] + [size] * (count - 1)) + m.deltas([size] + [0] * (count - 1)) + bytes(size)
    return m.data_page(count, body, m.DELTA_BYTES)


REFUSED = [
    ("0A000", "encryption", m.file(3, PLAIN)[:-4] + b"PARE"),
    ("0A000", "encryption", m.file(3, PLAIN, footer={8: {1: {}}})),
    ("0A000", "brotli", written(pa.table({"v": [1]}), compression="brotli")),
    ("0A000", "LZO", m.file(3, PLAIN, column={4: m.LZO})),
    ("0A000", "other files", m.file(3, PLAIN, chunk={1: b"other.parquet"})),
    ("0A000", "nested", m.file(3, PLAIN, element={3: 2})),
    ("XX001", "magic", m.file(3, PLAIN)[:-1]),
    ("XX001", "checksum", m.file(3, m.data_page(3, THREE, header={4: 1}))),
    ("XX001", "fewer rows", m.file(4, PLAIN)),
    ("XX001", "more rows", m.file(2, PLAIN)),
    ("XX001", "add up", m.file(3, PLAIN, footer={3: 4})),
    ("XX001", "outside", m.file(3, PLAIN, column={9: 2**40})),
    ("XX001", "does not suit", m.file(3, PLAIN, element={10: {14: {}}})),
    ("XX001", "dictionary codes", m.file(3, CODES)),
    ("XX001", "not in its dictionary", m.file(3, m.dictionary_page(3, THREE) + CODES)),
    ("XX001", "two dictionaries", m.file(3, DICTIONARY * 2 + CODES)),
    ("XX001", "match its header", m.file(3, m.dictionary_page(2**24, THREE) + CODES)),
    ("XX001", "decompress to", compressed(m.GZIP, gzip.compress, header={2: 2**30})),
    ("XX001", "past the end", m.file(3, m.data_page(3, THREE, header={3: 2**30}))),
    (
        "XX001",
        "more digits",
        m.file(1, m.data_page(1, b"\1" * 9), m.FIXED, element={2: 9, 6: 5, 8: 18}),
    ),
    ("54000", "rows in a page", m.file(2**30, m.data_page(2**30, THREE))),
    ("54000", "bytes in a page", compressed(m.ZSTD, lambda b: bytes(40_000), header={2: 2**30})),
    ("54000", "columns", m.file(3, PLAIN, footer={2: [{4: b"", 5: 100_001}, *[{}] * 100_001]})),
    ("54000", "digits", m.file(3, PLAIN, element={6: 5, 8: 1001})),
]


@pytest.mark.parametrize(("state", "cause", "data"), REFUSED, ids=[case[1] for case in REFUSED])
def test_refused(load, state, cause, data):
    with pytest.raises(psycopg.Error, match=cause) as error:
        load(data, v="text")
    assert error.value.sqlstate == state


def nulls(count):
    page = m.data_page(count, m.sized(m.run(count, 0)))
    return m.file(count, page, m.BYTE_ARRAY, element=m.OPTIONAL)


def zeros(blocks):
    """A page of Zstandard blocks, each of which repeats a byte 131,072 times."""
    frame = b"\x28\xb5\x2f\xfd\x00\x38" + b"\x02\x00\x10\x00" * blocks + b"\x01\x00\x00"
    return compressed(m.ZSTD, lambda b: frame, header={2: blocks << 17})


SWELLING = {
    "nulls": nulls(2**26),
    "prefixes": m.file(15_000, repeats(15_000, 60_000), m.BYTE_ARRAY),
    "compression": zeros(7000),
}


@pytest.mark.parametrize("name", SWELLING)
def test_a_small_file_gets_little_memory(load, database, name):
    peak = "SELECT substring(pg_read_file('/proc/self/status') FROM 'VmPeak:\\s*(\\d+)')::int"
    before = database.value(peak)
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="too much memory"):
        load(SWELLING[name], v="text")
    assert database.value(peak) - before < 50_000


def test_columns_share_the_memory(load, database):
    """Either column's page fits alone."""
    value = pa.array([bytes(100_000_000)])
    options = {"use_dictionary": False, "write_statistics": False, "compression": "zstd"}
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=r'(?s)much memory.*column "b"'):
        load(written(pa.table({"a": value, "b": value}), **options), a="bytea", b="bytea")


def test_a_million_nulls_in_a_page(database):
    database.execute("DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (v text) USING fuse")
    copy_in(database, nulls(2**20), ["v"])
    assert database.rows("SELECT count(*), count(v) FROM t") == [(2**20, 0)]


def test_footer_past_its_limit(database):
    length = (256 << 20) + 1
    path = database.cluster.directory / "sparse.parquet"
    with path.open("wb") as out:
        out.write(b"PAR1")
        out.seek(length, os.SEEK_CUR)
        out.write(m.ints(length) + b"PAR1")
    path.chmod(0o644)
    database.execute("DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (v int)")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="bytes in its footer"):
        database.execute(f"COPY t FROM '{path}' (FORMAT parquet)")
    path.unlink()


def mutated(data, r):
    """Damages a file, most often in its footer or where a page starts."""
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    data = bytearray(data)
    for _ in range(r.choice([1, 1, 2, 5])):
        header = data.find(r.choice([b"\x15\x00\x15", b"\x15\x04\x15", b"\x15\x06\x15"]), 4)
        later = data.find(data[header : header + 3], r.randrange(footer))
        places = [r.randrange(footer, len(data)), r.randrange(len(data))]
        at = min(r.choice([*places, max(header, later, 0) + r.randrange(40)]), len(data) - 1)
        if r.random() < 0.9:
            data[at] = r.choice([data[at] ^ 1 << r.randrange(8), r.randrange(256), 0, 255])
        else:
            data[at : at + 5] = m.varint(r.getrandbits(32) | 1 << 28)
    if r.random() < 0.05:
        del data[r.randrange(len(data)) : r.choice([footer, len(data)])]
    return bytes(data)


@pytest.mark.parametrize("shape", SHAPES)
def test_damage_is_never_a_crash(load, database, shape):
    r = random.Random(shape)
    table = sample(60)
    refused = 0
    for version in ["1.0", "2.0"]:
        options = {"compression": "none", "store_schema": False, "write_statistics": False}
        data = written(table, data_page_version=version, **{**options, **SHAPES[shape]})
        load(data, **types_of(table))
        for _ in range(int(os.environ.get("FUSE_MUTATIONS", "60"))):
            try:
                copy_in(database, mutated(data, r), COLUMNS)
            except psycopg.Error as error:
                refused += 1
                if error.sqlstate in (None, "XX000", "53200"):
                    raise
    assert refused > 0
