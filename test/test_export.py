"""COPY TO in Parquet format: other engines read the same values, and it behaves as COPY does."""

import io
import re
import shutil
import tempfile
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from harness import wait_until
from test_parquet_blocks import CODECS, COLUMNS, arrow_rows, duckdb_rows

# name: (its value in row n, its Arrow type)
NATIVE = {name: COLUMNS[name] for name in COLUMNS if name not in ("clock", "key", "doc")} | {
    "hundreds": ("(n * 100)::numeric(7, -2)", pa.decimal128(9, 0)),
    "tiny": ("(n % 1000 / 1e5)::numeric(3, 5)", pa.decimal128(5, 5)),
    "cents": ("(n / 100.0)::cents", pa.decimal128(9, 2)),
    "toasted": ("repeat(n::text, CASE n WHEN 5 THEN 1500000 ELSE 1 END)", pa.string()),
}
TEXT_FORMS = {
    "clock": COLUMNS["clock"][0],
    "token": COLUMNS["key"][0],
    "doc": COLUMNS["doc"][0],
    "free": "(ARRAY['1.0', '1.00', 'NaN', '-Infinity', '1e-50'])[n % 5 + 1]::numeric",
    "vast": "(n * 1e40)::numeric(60, 2)",
    "span": "make_interval(n % 14, -n, 0, n % 3, 0, 0, -0.5)",
    "midnight": "time '24:00'",
    "zoned": "timetz '01:02+03'",
    "tree": "jsonb_build_object('é', n)",
    "list": "ARRAY[n / 7.0::float8, NULL]",
    "days": "daterange('2024-02-01', date '2024-02-03' + n)",
    "mood": "'glad'::mood",
    "address": "inet '10.0.0.0' + n",
}


def create_every_type(db, rows):
    """Make a table t, with NULLs in each column, and return the rows that an export must hold."""
    values = {name: value for name, (value, _) in NATIVE.items()} | TEXT_FORMS
    columns = [
        f"(SELECT {value} WHERE (n + {i}) % 11 > 0) AS {name}"
        for i, (name, value) in enumerate(values.items())
    ]
    db.execute(f"""CREATE DOMAIN cents AS numeric(9, 2); CREATE TYPE mood AS ENUM ('glad');
                   CREATE TABLE t USING fuse AS
                   SELECT n AS id, {", ".join(columns)} FROM generate_series(1, {rows}) n""")
    forms = [f"nullif(format('%s', {name}), '')" for name in TEXT_FORMS]
    query = f"SELECT id, {', '.join([*NATIVE, *forms])} FROM t ORDER BY id"
    return db.connect().execute(query, binary=True).fetchall()


def export(connection, source, options=""):
    """Return the bytes of an export to the client."""
    with connection.cursor().copy(f"COPY {source} TO STDOUT (FORMAT parquet {options})") as copy:
        return b"".join(copy)


def exported(connection, source):
    return pq.read_table(io.BytesIO(export(connection, source))).to_pydict()


@pytest.fixture
def directory(sandbox):
    """A directory that the server may write to."""
    path = Path(tempfile.mkdtemp(dir=sandbox.directory))
    path.chmod(0o777)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def reader(db):
    """A connection as a role without privileges."""
    db.execute(f"CREATE ROLE {db.name}")
    yield db.connect(options=f"-c role={db.name}")
    db.execute(f"DROP OWNED BY {db.name}; DROP ROLE {db.name}")


def test_other_engines_read_the_same_values(db, directory):
    expected = create_every_type(db, 2500)
    path = directory / "t.parquet"
    db.execute("""SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard;
                  SET extra_float_digits = -3; SET TimeZone = 'Asia/Tokyo'""")
    for option, codec in CODECS.items():
        cursor = db.execute(f"COPY t TO '{path}' (FORMAT parquet, COMPRESSION {option})")
        assert cursor.statusmessage == "COPY 2500"
        assert arrow_rows([path]) == expected
        assert duckdb_rows([path]) == expected
        chunks = pq.read_metadata(path).row_group(0).to_dict()["columns"]
        assert {chunk["compression"] for chunk in chunks} <= {codec, codec.removesuffix("_RAW")}
        encodings = {encoding for chunk in chunks for encoding in chunk["encodings"]}
        assert encodings == {"PLAIN", "RLE", "RLE_DICTIONARY"}
    types = [pa.int32(), *(kind for _, kind in NATIVE.values()), *[pa.string()] * len(TEXT_FORMS)]
    assert pq.read_schema(path).types == types


def test_copy_from_reads_the_same_values(db, directory):
    create_every_type(db, 300)
    db.execute(f"""SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -3;
                   COPY t TO '{directory}/t' (FORMAT parquet); RESET ALL;
                   CREATE TABLE u (LIKE t); COPY u FROM '{directory}/t' (FORMAT parquet)""")
    assert db.rows("SELECT u::text FROM u ORDER BY id") == db.rows(
        "SELECT t::text FROM t ORDER BY id"
    )


def test_an_object_in_s3(db, bucket, reader):
    bucket.attach(db, role="postgres")
    query = "(SELECT n, md5(n::text) FROM generate_series(1, 9000) n)"
    db.execute(f"COPY {query} TO '{bucket.uri}a/b.parquet' (FORMAT parquet)")
    with pytest.raises(errors.DivisionByZero):
        db.execute(
            f"COPY (SELECT 1 / (3 - n) FROM {query} q) TO '{bucket.uri}a/b.parquet' (FORMAT parquet)"
        )
    with pytest.raises(errors.InsufficientPrivilege):
        reader.execute(f"COPY {query} TO '{bucket.uri}c' (FORMAT parquet)")
    with pytest.raises(errors.InvalidName):
        db.execute(f"COPY {query} TO 's3://{bucket.name}' (FORMAT parquet)")
    assert bucket.keys() == ["a/b.parquet"]
    assert bucket.get("a/b.parquet") == export(db.connect(), query)


def test_the_query_keeps_its_settings(db):
    connection = db.connect(options="-c DateStyle=German")
    query = """(SELECT (date '2024-02-01' + n)::text AS own, ARRAY[date '2024-02-01'] AS ours
                FROM generate_series(0, 1) n)"""
    expected = {"own": ["01.02.2024", "02.02.2024"], "ours": ["{2024-02-01}"] * 2}
    assert exported(connection, query) == expected


def test_extreme_values(db):
    query = f"""(SELECT date '4714-11-24 BC' AS first, date '5874897-12-31' AS last,
                        timestamp '294247-01-10 04:00:54.775806' AS late,
                        '-{"9" * 38}'::numeric(38) AS wide, '{"9" * 18}'::numeric(18) AS narrow,
                        'NaN'::float8 AS nan, '-0'::float4 AS zero, '-inf'::float8 AS low)"""
    table = pq.read_table(io.BytesIO(export(db.connect(), query)))
    assert table["first"][0].value == -2440588
    assert table["last"][0].value == db.value("SELECT date '5874897-12-31' - date '1970-01-01'")
    assert table["late"][0].value == 2**63 - 2
    rest = [str(column[0].as_py()) for column in table.columns[3:]]
    assert rest == ["-" + "9" * 38, "9" * 18, "nan", "-0.0", "-inf"]


def test_refusals(db, directory):
    db.execute("CREATE TABLE t (a int); CREATE VIEW v AS TABLE t; CREATE TABLE nothing ()")
    path = directory / "x"
    for source, options, state, message in [
        ("(SELECT 'NaN'::numeric(5, 2) AS x)", "", "22003", '"NaN" of column "x"'),
        ("(SELECT date 'infinity' AS x)", "", "22008", '"infinity" of column "x"'),
        ("(SELECT timestamptz '-infinity' AS x)", "", "22008", '"-infinity" of column "x"'),
        ("(SELECT timestamp '294276-01-01' AS x)", "", "22008", 'of column "x"'),
        ("(SELECT 1 AS a, 2 AS a)", "", "42701", '"a" specified more than once'),
        ("t (a, a)", "", "42701", '"a" specified more than once'),
        ("t (b)", "", "42703", '"b" of relation "t" does not exist'),
        ("nothing", "", "0A000", "without columns"),
        ("v", "", "42809", "views"),
        ("(DELETE FROM t)", "", "0A000", "RETURNING"),
        ("(SELECT 1 INTO u)", "", "0A000", "SELECT INTO"),
        ("t", ", COMPRESSION rar", "22023", '"rar" not recognized'),
        ("t", ", HEADER", "42601", '"header"'),
        ("t", ", COMPRESSION lz4, COMPRESSION lz4", "42601", "redundant"),
    ]:
        with pytest.raises(psycopg.Error, match=message) as error:
            db.execute(f"COPY {source} TO '{path}' (FORMAT parquet {options})")
        assert error.value.sqlstate == state
    for target, message in [
        ("'x'", "relative path"),
        (f"'{directory}'", "Is a directory"),
        (f"'{path}/x'", "No such file"),
        (f"'file://{directory}/'", "names no file"),
        ("PROGRAM 'cat >/dev/null; exit 3'", "exit code 3"),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"COPY t TO {target} (FORMAT parquet)")
    assert list(directory.iterdir()) == []


def test_text_becomes_utf8(sandbox, db):
    for encoding in ("LATIN1", "SQL_ASCII"):
        name = f"{db.name}_other"
        db.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'")
        connection = sandbox.database(name).connect(client_encoding="UTF8")
        connection.execute("CREATE EXTENSION fuse_stream")
        query = "(SELECT 'café' AS é, ARRAY['ü'] AS list)"
        assert exported(connection, query) == {"é": ["café"], "list": ["{ü}"]}
        if encoding == "SQL_ASCII":
            with pytest.raises(errors.CharacterNotInRepertoire):
                export(connection, "(SELECT chr(233))")
        sandbox.drop_database(name)


def test_every_target_gets_the_same_file(db, directory):
    db.execute("CREATE TABLE t AS SELECT n, md5(n::text) FROM generate_series(1, 9000) n")
    for target in ("'{}/path'", "'file://{}/uri'", "PROGRAM 'cat >{}/program'"):
        db.execute(f"COPY t TO {target.format(directory)} (FORMAT parquet)")
    assert db.psql(f"\\copy t TO '{directory}/psql' (FORMAT parquet)") == "COPY 9000\n"
    files = {path.name: path.read_bytes() for path in directory.iterdir()}
    assert files == dict.fromkeys(["path", "uri", "program", "psql"], export(db.connect(), "t"))
    assert (directory / "path").stat().st_mode & 0o777 == 0o644


def test_a_replaced_file_keeps_its_mode_and_links(db, directory):
    path, link = directory / "file", directory / "link"
    db.execute(f"COPY (SELECT 1 AS id) TO '{path}' (FORMAT parquet)")
    path.chmod(0o600)
    link.symlink_to(path)
    db.execute(f"COPY (SELECT 2 AS id WHERE false) TO '{link}' (FORMAT parquet)")
    assert arrow_rows([path]) == duckdb_rows([path]) == []
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o400)
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute(f"COPY (SELECT 3) TO '{path}' (FORMAT parquet)")


def test_a_failure_leaves_the_old_file(db, directory):
    path = directory / "file"
    db.execute(f"""COPY (SELECT 1 AS id) TO '{path}' (FORMAT parquet);
                   CREATE TABLE parent (a int PRIMARY KEY); CREATE TABLE t (a int REFERENCES parent)""")
    late = "(SELECT n, 1 / (140000 - n) FROM generate_series(1, 140000) n)"
    with pytest.raises(errors.DivisionByZero):
        db.execute(f"COPY {late} TO '{path}' (FORMAT parquet)")
    with pytest.raises(errors.ForeignKeyViolation):
        db.execute(f"COPY (INSERT INTO t VALUES (1) RETURNING a) TO '{path}' (FORMAT parquet)")
    db.execute(f"""DO $$ BEGIN COPY {late} TO '{path}' (FORMAT parquet);
                   EXCEPTION WHEN division_by_zero THEN END $$""")
    assert list(directory.iterdir()) == [path]

    victim = db.connect().pgconn
    slow = "(SELECT pg_sleep(n / 3 * 600) FROM generate_series(1, 3) n)"
    victim.send_query(f"COPY {slow} TO '{path}' (FORMAT parquet)".encode())
    progress = "SELECT command, type, tuples_processed FROM pg_stat_progress_copy WHERE pid = %s"
    wait_until(
        lambda: db.rows(progress, [victim.backend_pid]) == [("COPY TO", "FILE", 2)], "it sleeps"
    )
    assert len(list(directory.iterdir())) == 2
    assert db.value("SELECT pg_terminate_backend(%s, 60000)", [victim.backend_pid])
    assert list(directory.iterdir()) == [path]
    assert arrow_rows([path]) == [(1,)]


def test_privileges_and_row_security(db, reader, directory):
    db.execute(f"""CREATE TABLE t USING fuse AS SELECT n AS a, -n AS b FROM generate_series(1, 4) n;
                   GRANT SELECT (a) ON t TO {db.name}""")
    assert exported(reader, "t (a)") == {"a": [1, 2, 3, 4]}
    for source in ("t", "t (b)", "(SELECT b FROM t)"):
        with pytest.raises(errors.InsufficientPrivilege):
            export(reader, source)
    for target in ("'{}/x'", "'file://{}/x'", "PROGRAM 'cat >{}/x'"):
        with pytest.raises(errors.InsufficientPrivilege):
            reader.execute(f"COPY t (a) TO {target.format(directory)} (FORMAT parquet)")
    assert list(directory.iterdir()) == []

    db.execute(f"""ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (b < -2);
                   GRANT pg_write_server_files TO {db.name}""")
    reader.execute(f"COPY t (a) TO '{directory}/x' (FORMAT parquet)")
    assert pq.read_table(directory / "x").to_pydict() == {"a": [3, 4]}
    reader.execute("SET row_security = off")
    with pytest.raises(errors.InsufficientPrivilege, match="row-level security"):
        export(reader, "t (a)")


def test_which_rows_and_columns_a_table_has(db):
    db.execute("""
        CREATE TABLE t (a int, gone int, b int, twice int GENERATED ALWAYS AS (a * 2) STORED);
        ALTER TABLE t DROP gone; CREATE TABLE child () INHERITS (t);
        INSERT INTO t VALUES (1, 2); INSERT INTO child VALUES (3, 4);
        CREATE TABLE whole (a int) PARTITION BY LIST (a);
        CREATE TABLE one PARTITION OF whole FOR VALUES IN (1) USING fuse;
        CREATE TABLE two PARTITION OF whole FOR VALUES IN (2);
        INSERT INTO whole VALUES (1), (2)""")
    connection = db.connect()
    assert exported(connection, "t") == {"a": [1], "b": [2]}
    assert list(exported(connection, "t (b, a)").items()) == [("b", [2]), ("a", [1])]
    assert exported(connection, "whole") == {"a": [1, 2]}


def test_writes_and_streams(db):
    db.execute("CREATE TABLE t (a int) USING fuse; CREATE STREAM s ON TABLE t")
    connection = db.connect()
    with connection.transaction():
        assert exported(connection, "(INSERT INTO t VALUES (1), (2) RETURNING a)") == {"a": [1, 2]}
        assert exported(connection, "t") == {"a": [1, 2]}
    assert exported(connection, "(DELETE FROM t WHERE a = 1 RETURNING a)") == {"a": [1]}
    assert exported(connection, "s")["metadata$action"] == ["INSERT"]
    assert exported(connection, "(SELECT a FROM s)") == {"a": [2]}
    assert db.rows("SELECT a FROM s") == [(2,)]
    connection.execute("SET default_transaction_read_only = on")
    assert exported(connection, "t") == {"a": [2]}
    with pytest.raises(errors.ReadOnlySqlTransaction):
        export(connection, "(DELETE FROM t RETURNING a)")


def test_a_parallel_query_in_several_row_groups(db):
    connection = db.connect()
    connection.execute("""
        CREATE TABLE t USING fuse AS SELECT generate_series(1, 140000) AS n;
        CREATE FUNCTION pid() RETURNS int PARALLEL SAFE LANGUAGE plpgsql
            AS 'BEGIN RETURN pg_backend_pid(); END';
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET DateStyle = German;
        SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off""")
    file = pq.ParquetFile(io.BytesIO(export(connection, "(SELECT n, n::oid AS o, pid() FROM t)")))
    table = file.read()
    assert file.num_row_groups == 2
    assert sorted(table["n"].to_pylist()) == list(range(1, 140001))
    assert connection.info.backend_pid not in table["pid"].to_pylist()


def test_memory_is_bounded(db):
    connection = db.connect()

    def peak_megabytes():
        status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    before = peak_megabytes()
    query = "SELECT n || repeat(repeat('x', 1000), 100) FROM generate_series(1, 2000) n"
    connection.execute(f"COPY ({query}) TO PROGRAM 'wc -c >&2' (FORMAT parquet, COMPRESSION none)")
    assert peak_megabytes() - before < 80
