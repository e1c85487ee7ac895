"""COPY FROM in Parquet format: what each type's values become."""

import datetime
import math
import os
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from test_import import parquet, send

UUID = "00112233-4455-6677-8899-aabbccddeeff"
DAY = 86_400_000
LONG = "-1234567890123456789012345678901234567890123456.0700"


def text(*values):
    """Return a string column of any bytes."""
    return pa.array(values, pa.binary()).view(pa.string())


def decimals(precision, scale, *values):
    kind = pa.decimal128 if precision <= 38 else pa.decimal256
    return pa.array(map(Decimal, values), kind(precision, scale))


# The column's type, the file's values, and their text in the zone Asia/Tokyo.
GOOD = [
    ("boolean", [True, False], ["true", "false"]),
    ("smallint", pa.array([-128], "int8"), ["-128"]),
    ("smallint", pa.array([255], "uint8"), ["255"]),
    ("integer", pa.array([65535], "uint16"), ["65535"]),
    ("bigint", pa.array([2**32 - 1], "uint32"), ["4294967295"]),
    ("numeric", pa.array([2**64 - 1], "uint64"), ["18446744073709551615"]),
    ("bigint", pa.array([2**63 - 1], "uint64"), ["9223372036854775807"]),
    ("text", [-(2**63)], ["-9223372036854775808"]),
    ("real", pa.array([0x3E00, 0xFC00], "uint16").view(pa.float16()), ["1.5", "-Infinity"]),
    ("numeric(12,2)", pa.array([12345.67], "float32"), ["12345.67"]),
    ("numeric", pa.array([1234567.9, 1e-7], "float32"), ["1234567.9", "0.0000001"]),
    ("numeric", [0.1 + 0.2, 1e20, math.nan], ["0.30000000000000004", "1" + "0" * 20, "NaN"]),
    ("cents", pa.array([12345.67], "float32"), ["12345.67"]),
    ("integer", pa.array([2, -0.0, 1e6, 2**24], "float32"), ["2", "0", "1000000", "16777216"]),
    ("bigint", [-1e15, 2.0**53], ["-1000000000000000", "9007199254740992"]),
    ("bigint", pa.array([1e10, -4e9], "float32"), ["10000000000", "-4000000000"]),
    ("text", [0.1 + 0.2], ["0.30000000000000004"]),
    ("integer", decimals(5, 2, "-2.00", "100"), ["-2", "100"]),
    ("bigint", decimals(60, 4, "128"), ["128"]),
    ("date", pa.array([-DAY, DAY], pa.timestamp("ms")), ["1969-12-31", "1970-01-02"]),
    ("date", pa.array([DAY * 15 // 24], pa.timestamp("ms", "UTC")), ["1970-01-02"]),
    ("numeric", decimals(5, 2, "-1.50", "0"), ["-1.50", "0.00"]),
    ("numeric(5,2)", decimals(5, 2, "999.99"), ["999.99"]),
    ("numeric(4,1)", decimals(5, 2, "1.25"), ["1.3"]),
    ("numeric", decimals(38, 0, "9" * 38), ["9" * 38]),
    ("numeric", decimals(60, 4, LONG, "0", "128"), [LONG, "0.0000", "128.0000"]),
    ("date", pa.array([-1, 2**31 - 1], "date32"), ["1969-12-31", "infinity"]),
    ("time", pa.array([DAY - 1], pa.time32("ms")), ["23:59:59.999"]),
    ("time", pa.array([DAY * 10**6 - 1], pa.time64("ns")), ["23:59:59.999999"]),
    ("timestamp", pa.array([1], pa.timestamp("ms")), ["1970-01-01 00:00:00.001"]),
    ("timestamp", pa.array([-1], pa.timestamp("ns")), ["1969-12-31 23:59:59.999999"]),
    ("timestamp", pa.array([2**63 - 1], pa.timestamp("ns")), ["2262-04-11 23:47:16.854775"]),
    ("timestamp(0)", pa.array([600], pa.timestamp("ms")), ["1970-01-01 00:00:01"]),
    ("timestamptz", pa.array([0], pa.timestamp("us", "UTC")), ["1970-01-01 09:00:00+09"]),
    ("timestamp", pa.array([0], pa.timestamp("us", "UTC")), ["1970-01-01 09:00:00"]),
    ("timestamptz", pa.array([0], pa.timestamp("us")), ["1970-01-01 00:00:00+09"]),
    ("uuid", pa.array([uuid.UUID(UUID).bytes], pa.binary(16)), [UUID]),
    ("uuid", [UUID], [UUID]),
    ("bytea", [b"\0\xff", b""], ["\\x00ff", "\\x"]),
    ("text", [b"unmarked", b""], ["unmarked", ""]),
    ("varchar(2)", ["é€  "], ["é€"]),
    ("jsonb", ['{"b":1, "a":2}'], ['{"a": 2, "b": 1}']),
    ("int[]", ["{1,2}"], ["{1,2}"]),
    ("aclitem", ["postgres=r/postgres"], ["postgres=r/postgres"]),
    ("mood", pa.array(["ok"]).dictionary_encode(), ["ok"]),
    ("point", pa.nulls(1), [None]),
]

BAD = [
    ("integer", [1.5], errors.InvalidTextRepresentation),
    ("integer", [1e-30], errors.InvalidTextRepresentation),
    ("bigint", [math.nan], errors.InvalidTextRepresentation),
    ("smallint", pa.array([2.5], "float32"), errors.InvalidTextRepresentation),
    ("positive", [1.5], errors.InvalidTextRepresentation),
    ("bigint", pa.array([2.0**30], "float32"), errors.InvalidTextRepresentation),
    ("bigint", [2.0**62], errors.InvalidTextRepresentation),
    ("bigint", [1e308], errors.InvalidTextRepresentation),
    ("bigint", [1e19], errors.NumericValueOutOfRange),
    ("bigint", [math.inf], errors.InvalidTextRepresentation),
    ("integer", [1e10], errors.NumericValueOutOfRange),
    ("integer", decimals(5, 2, "1.50"), errors.InvalidTextRepresentation),
    ("bigint", decimals(60, 4, "0.0001"), errors.InvalidTextRepresentation),
    ("date", pa.array([-1], pa.timestamp("ms")), errors.InvalidDatetimeFormat),
    ("date", pa.array([0], pa.timestamp("ms", "UTC")), errors.InvalidDatetimeFormat),
    ("smallint", [2**15], errors.NumericValueOutOfRange),
    ("bigint", pa.array([2**63], "uint64"), errors.NumericValueOutOfRange),
    ("numeric(3,2)", decimals(5, 2, "10"), errors.NumericValueOutOfRange),
    ("numeric(3,2)", decimals(3, 0, "10"), errors.NumericValueOutOfRange),
    ("date", pa.array([-3_000_000], "date32"), errors.DatetimeFieldOverflow),
    ("time", pa.array([-1], "int32").view(pa.time32("ms")), errors.DatetimeFieldOverflow),
    ("timestamp", pa.array([2**62], pa.timestamp("ms")), errors.DatetimeFieldOverflow),
    ("timestamp", pa.array([-(2**62)], pa.timestamp("us")), errors.DatetimeFieldOverflow),
    ("text", text(b"a\0b"), errors.CharacterNotInRepertoire),
    ("text", [b"\xff"], errors.CharacterNotInRepertoire),
    ("name", text(b"\xc3"), errors.CharacterNotInRepertoire),
    ("varchar(2)", ["abc"], errors.StringDataRightTruncation),
    ("json", ["{"], errors.InvalidTextRepresentation),
    ("positive", [0], errors.CheckViolation),
    ("positive", ["0"], errors.CheckViolation),
    ("positive", pa.array([None], "int32"), errors.NotNullViolation),
    ("positive", pa.nulls(1), errors.NotNullViolation),
]


def imported(db, kind, content):
    """Return the text of a file's column "a" after its import into a type."""
    db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (a {kind})")
    send(db, "t (a)", content)
    return [value for (value,) in db.rows("SELECT a::text FROM t")]


def test_types(db):
    db.execute("""SET timezone = 'Asia/Tokyo'; SET extra_float_digits = 0;
                  CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN cents AS numeric(12, 2);
                  CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0)""")
    for kind, values, expected in GOOD:
        column = pa.array(values)
        column = pa.concat_arrays([column, pa.nulls(1, column.type)])
        assert imported(db, kind, {"a": column}) == [*expected, None], kind
    for kind, values, error in BAD:
        with pytest.raises(error, match='"STDIN", row 1, column "a"'):
            imported(db, kind, {"a": values})
    with pytest.raises(errors.DatatypeMismatch):
        imported(db, "time", {"a": pa.array([DAY + 1], pa.timestamp("ms"))})

    epoch = {"a": pa.array([1999], pa.timestamp("ns"))}
    int96 = parquet(epoch, use_deprecated_int96_timestamps=True)
    assert imported(db, "timestamp", int96) == ["1970-01-01 00:00:00.000001"]
    assert imported(db, "timestamptz", int96) == ["1970-01-01 09:00:00.000001+09"]


SPARK_2 = {"version": "2.4.8"}
SPARK_3_0 = {"version": "3.0.3"}
SPARK_4 = {"version": "4.0.1"}
LEGACY = {**SPARK_4, "legacyDateTime": "", "timeZone": "UTC"}
LEGACY_INT96 = {**SPARK_4, "legacyINT96": "", "timeZone": "Etc/UTC"}
UNVERSIONED = {"sql.parquet.row.metadata": "{}"}

# The kind of column, the footer's marks, days since 1970, and the date or the error.
CALENDARS = [
    ("date", LEGACY, -719164, "0001-01-01"),
    ("date", LEGACY, -719165, "0001-12-31 BC"),
    ("date", LEGACY, -354280, "1000-01-01"),
    ("date", LEGACY, -141428, "1582-10-04"),
    ("date", LEGACY, -141427, "1582-10-15"),
    ("date", LEGACY, -354221, errors.DatetimeFieldOverflow),  # 1000-02-29
    ("date", {**LEGACY, "timeZone": "Asia/Tokyo"}, -354280, "1000-01-01"),
    ("date", SPARK_2, -354280, "1000-01-01"),
    ("date", SPARK_3_0, -354280, "1000-01-06"),
    ("date", LEGACY_INT96, -354280, "1000-01-06"),
    ("date", {}, -354280, "1000-01-06"),
    ("date", UNVERSIONED, -141428, errors.FeatureNotSupported),
    ("date", UNVERSIONED, -141427, "1582-10-15"),
    ("utc", LEGACY, -719164, "0001-01-01"),
    ("utc", LEGACY, -25568, "1899-12-31"),
    ("utc", {**LEGACY, "timeZone": "Asia/Tokyo"}, -25568, errors.FeatureNotSupported),
    ("utc", SPARK_2, -25568, errors.FeatureNotSupported),
    ("utc", SPARK_2, -25567, "1900-01-01"),
    ("utc", SPARK_3_0, -354280, "1000-01-06"),
    ("local", LEGACY, -354280, "1000-01-06"),
    ("int96", LEGACY_INT96, -354280, "1000-01-01"),
    ("int96", LEGACY, -354280, "1000-01-06"),
    ("int96", SPARK_3_0, -354280, errors.FeatureNotSupported),
    ("int96", {"version": "3.1.1"}, -354280, "1000-01-06"),
    ("int96", {"version": "10.0.0"}, -354280, "1000-01-06"),
]


def test_sparks_legacy_calendar(db):
    """test_spark.py has files that Spark itself wrote."""
    db.execute("SET timezone = 'UTC'")
    for kind, marks, days, expected in CALENDARS:
        if kind == "date":
            column, time = pa.array([days], "date32"), ""
        else:
            stamp = pa.timestamp("ms", None if kind == "local" else "UTC")
            column, time = pa.array([days * DAY + 1], stamp), " 00:00:00.001"
        table = pa.table(
            {"a": column}, metadata={f"org.apache.spark.{k}": v for k, v in marks.items()}
        )
        content = parquet(table, use_deprecated_int96_timestamps=kind == "int96")
        target = "date" if kind == "date" else "timestamp"
        if isinstance(expected, str):
            assert imported(db, target, content) == [expected + time], (kind, marks, days)
        else:
            with pytest.raises(expected, match="legacy calendar"):
                imported(db, target, content)


def test_types_that_duckdb_writes(db, tmp_path):
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    for kind, value in [
        ("interval", "1 year 2 mons 3 days 04:05:06.789"),
        ("uuid", UUID),
        ("json", '{"a":  1}'),
        ("timetz", "01:02:03+00"),
        ("timestamp", "infinity"),
        ("timestamp", "-infinity"),
        ("date", "-infinity"),
    ]:
        duck.execute(f"COPY (SELECT '{value}'::{kind} AS a) TO '{tmp_path}/a' (FORMAT parquet)")
        assert imported(db, kind, (tmp_path / "a").read_bytes()) == [value]


def test_another_server_encoding(sandbox):
    name = f"test_{uuid.uuid4().hex}"
    sandbox.database().execute(
        f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'"
    )
    db = sandbox.database(name)
    try:
        db.execute('CREATE EXTENSION fuse_stream; CREATE TABLE t ("é" text)')
        send(db, 't ("é")', {"é": ["ü", "u"], "€é": ["€", "€"]})
        assert db.rows('SELECT "é", octet_length("é") FROM t') == [("ü", 1), ("u", 1)]
        with pytest.raises(errors.UntranslatableCharacter):
            send(db, "t", {"é": ["€"]})
    finally:
        sandbox.drop_database(name)


def natural_type(kind):
    for test, name in [
        (pa.types.is_boolean, "boolean"),
        (pa.types.is_integer, "bigint"),
        (pa.types.is_floating, "float8"),
        (pa.types.is_decimal, "numeric"),
        (pa.types.is_timestamp, "timestamp"),
        (pa.types.is_binary, "bytea"),
    ]:
        if test(kind):
            return name
    return "text"


def comparable(value):
    if isinstance(value, datetime.datetime | float):
        return str(value)  # NaN equals itself, and -0 isn't 0
    return value


@pytest.mark.skipif(
    "FUSE_PARQUET_SAMPLES" not in os.environ, reason="FUSE_PARQUET_SAMPLES is unset"
)
def test_public_files(db):
    paths = sorted(Path(os.environ["FUSE_PARQUET_SAMPLES"]).glob("*.parquet"))
    assert paths
    for path in paths:
        table = pq.read_table(path, coerce_int96_timestamp_unit="us")
        names = ", ".join(f'"{name}"' for name in table.column_names)
        columns = ", ".join(f'"{field.name}" {natural_type(field.type)}' for field in table.schema)
        db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns}) USING fuse")
        if nested := [field.name for field in table.schema if pa.types.is_nested(field.type)]:
            with pytest.raises(errors.FeatureNotSupported, match=f'nested column "{nested[0]}"'):
                send(db, "t", path.read_bytes())
            continue
        assert send(db, "t", path.read_bytes()) == f"COPY {len(table)}", path.name
        found = zip(*db.rows(f"SELECT {names} FROM t ORDER BY ctid"), strict=True)
        for name, values in zip(table.column_names, found, strict=True):
            expected = map(comparable, table[name].to_pylist())
            assert list(map(comparable, values)) == list(expected), (path.name, name)
