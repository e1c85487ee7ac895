"""Other readers see in a table's Parquet blocks what SELECT sees."""

import datetime
import uuid

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import sql

CODECS = {"none": "UNCOMPRESSED", "snappy": "SNAPPY", "zstd": "ZSTD", "lz4": "LZ4_RAW"}

# name: (its value in row n, its Arrow type)
COLUMNS = {
    "flag": ("n % 3 = 0", pa.bool_()),
    "small": ("(n % 60000 - 30000)::int2", pa.int16()),
    "noise": ("hashint8extended(n, 0)", pa.int64()),
    "single": ("(n / 8.0)::float4", pa.float32()),
    "real": ("sin(n)", pa.float64()),
    "price": ("(hashint4(n) / 1000.0)::numeric(12, 2)", pa.decimal128(12, 2)),
    "wide": ("(hashint4(n) * 1e20 + 0.001)::numeric(38, 3)", pa.decimal128(38, 3)),
    "day": ("date '1900-01-01' + n", pa.date32()),
    "clock": ("time '00:00' + n * interval '1.000001 s'", pa.time64("us")),
    "local": ("timestamp '1969-12-31' + n * interval '61.5 s'", pa.timestamp("us")),
    "moment": ("timestamptz '2024-01-01 00:00+02' + n * interval '1 s'", pa.timestamp("us", "UTC")),
    "kind": ("(ARRAY['', 'é', 'view'])[n % 3 + 1]", pa.string()),
    "note": ("('ref ' || md5(n::text))::varchar(40)", pa.string()),
    "padded": ("(n % 100)::char(4)", pa.string()),
    "raw": ("int4send(n)", pa.binary()),
    "key": ("md5((n / 8)::text)::uuid", pa.uuid()),
    "doc": ("json_build_object('n', n % 10)", pa.json_()),
}


def save_blocks(db, directory):
    """Write each block of the table t to a file."""
    paths = []
    for (data,) in db.rows("SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t')"):
        paths.append(directory / f"{uuid.uuid4().hex}.parquet")
        paths[-1].write_bytes(data)
    return paths


def arrow_rows(paths):
    tables = [pq.read_table(path, page_checksum_verification=True) for path in paths]
    for table in tables:
        table.validate(full=True)
    return table_rows(pa.concat_tables(tables))


def duckdb_rows(paths):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET arrow_lossless_conversion = false; SET TimeZone = 'UTC'")
        result = connection.read_parquet([str(path) for path in paths])
        return table_rows(pa.table(result.arrow()))


def table_rows(table):
    columns = [column.to_pylist() for column in table.sort_by("id").columns]
    if "key" in table.column_names:
        index = table.column_names.index("key")
        columns[index] = [key and uuid.UUID(str(key)) for key in columns[index]]
    return list(zip(*columns, strict=True))


@pytest.mark.parametrize("codec", CODECS)
def test_common_types(db, tmp_path, codec):
    values = [
        f"CASE WHEN (n + {i}) % 17 > 0 THEN {value} END AS {name}"
        for i, (name, (value, _)) in enumerate(COLUMNS.items())
    ]
    plain = [f"{value} AS {name}" for name, (value, _) in COLUMNS.items()]
    db.execute(f"""
        CREATE TABLE t USING fuse WITH (compression = '{codec}', row_per_block = 7000) AS
        SELECT n AS id, {", ".join(plain)} FROM generate_series(1, 7000) n""")
    db.execute(f"INSERT INTO t SELECT n, {', '.join(values)} FROM generate_series(7001, 12000) n")
    paths = save_blocks(db, tmp_path)
    assert len(paths) == 2

    selected = ", ".join(COLUMNS).replace("doc", "doc::text").replace("single", "single::float8")
    expected = db.rows(f"SELECT id, {selected} FROM t ORDER BY id")
    assert arrow_rows(paths) == expected
    assert duckdb_rows(paths) == expected
    for path in paths:
        assert pq.read_schema(path).types == [pa.int32(), *(type for _, type in COLUMNS.values())]
        codecs = duckdb.execute("SELECT compression FROM parquet_metadata(?)", [str(path)])
        assert set(codecs.fetchall()) == {(CODECS[codec],)}


def test_row_groups_have_bounds_in_the_unix_epoch(db, tmp_path):
    db.execute("""
        CREATE TABLE t USING fuse AS
        SELECT n AS id, date '1970-01-01' + n AS day FROM generate_series(0, 119999) n""")
    [path] = save_blocks(db, tmp_path)
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
    assert [group.num_rows for group in groups] == [100_352, 19_648]
    assert groups[0].column(1).statistics.min == datetime.date(1970, 1, 1)
    assert groups[1].column(0).statistics.max == 119_999
    assert arrow_rows([path]) == duckdb_rows([path]) == db.rows("SELECT * FROM t ORDER BY id")


def test_values_beyond_a_logical_type_lose_the_annotation(db, tmp_path):
    db.execute("""
        CREATE TABLE t USING fuse AS
        SELECT n AS id, date 'infinity' AS d, timestamp '294276-01-01' AS ts, time '24:00' AS clock,
            numeric 'NaN' AS nan, interval '1 day' AS span, ARRAY[n] AS list
        FROM generate_series(1, 200) n""")
    [path] = save_blocks(db, tmp_path)
    types = [
        pa.int32(),
        pa.int32(),
        pa.int64(),
        pa.int64(),
        pa.binary(),
        pa.binary(16),
        pa.binary(),
    ]
    assert pq.read_schema(path).types == types
    assert arrow_rows([path]) == duckdb_rows([path])


def test_field_ids_and_hidden_columns(db, tmp_path):
    db.execute('CREATE TABLE t (gone int, id int, "fuse$row_id" int) USING fuse')
    db.execute("ALTER TABLE t DROP gone")
    db.execute("INSERT INTO t SELECT n, n FROM generate_series(1, 200) n")
    db.execute("UPDATE t SET id = -id")
    ids = [
        {field.name: int(field.metadata[b"PARQUET:field_id"]) for field in pq.read_schema(path)}
        for path in save_blocks(db, tmp_path)
    ]
    assert {"id": 2, "fuse$row_id": 3, "fuse$row_id_": 10001} in ids


def test_a_table_without_columns(db, tmp_path):
    db.execute("CREATE TABLE t USING fuse AS SELECT FROM generate_series(1, 200)")
    [path] = save_blocks(db, tmp_path)
    assert pq.read_table(path).column_names == ["fuse$position"]
    assert len(duckdb.read_parquet(str(path)).fetchall()) == 200


@pytest.mark.parametrize(("encoding", "name"), [("LATIN1", "é"), ("SQL_ASCII", "column_2")])
def test_other_encodings(sandbox, tmp_path, encoding, name):
    database = f"test_{uuid.uuid4().hex}"
    create = sql.SQL("CREATE DATABASE {} TEMPLATE template0 LOCALE 'C' ENCODING {}")
    sandbox.database().execute(create.format(sql.Identifier(database), encoding))
    try:
        connection = sandbox.database(database).connect(client_encoding="LATIN1")
        connection.execute("""
            CREATE EXTENSION fuse_stream;
            CREATE TABLE t USING fuse AS
            SELECT n AS id, 'café' AS "é", 'plain' AS ascii FROM generate_series(1, 200) n""")
        assert connection.execute("SELECT * FROM t WHERE \"é\" = 'café' AND id = 1").fetchall() == [
            (1, "café", "plain")
        ]
        query = "SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t')"
        [(data,)] = connection.execute(query).fetchall()
    finally:
        sandbox.drop_database(database)
    path = tmp_path / "block.parquet"
    path.write_bytes(data)
    assert pq.read_schema(path).names == ["id", name, "ascii"]
    assert arrow_rows([path])[0] == duckdb_rows([path])[0] == (1, b"caf\xe9", "plain")
