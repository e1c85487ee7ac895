"""COPY FROM in Parquet format: the statement. test_import_values.py has the types."""

import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from harness import wait_until


def parquet(columns, **options):
    """Return a file's bytes. The columns are a dict, or a table."""
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def send(db, target, content, rest=""):
    """Import a file's bytes or columns from the client, and return the command tag."""
    cursor = db.execute("SELECT")
    with cursor.copy(f"COPY {target} FROM STDIN (FORMAT parquet) {rest}") as copy:
        copy.write(content if isinstance(content, bytes) else parquet(content))
    return cursor.statusmessage


def load(db, target, path, options=""):
    return db.execute(f"COPY {target} FROM '{path}' (FORMAT parquet{options})").statusmessage


@pytest.fixture
def folder(db):
    """A directory that the server can read."""
    path = db.cluster.directory / db.name
    path.mkdir(mode=0o755)
    return path


@pytest.mark.parametrize("method", ["heap", "fuse"])
def test_a_glob_of_differing_files(db, folder, method):
    db.execute(f"CREATE TABLE t (n serial, a bigint PRIMARY KEY, b text) USING {method}")
    rows = [(a, None if a % 7 == 0 else f"é{a % 100}") for a in range(9000)]
    a, b = zip(*rows, strict=True)
    small = {"row_group_size": 3000, "data_page_size": 999}
    (folder / "1.parquet").write_bytes(parquet({"a": a[:5000], "b": b[:5000]}, **small))
    (folder / "2.parquet").write_bytes(parquet(pa.table({"a": a, "b": b}).slice(0, 0)))
    (folder / "3.parquet").write_bytes(parquet({"B": b[5000:], "A": pa.array(a[5000:], "int16")}))
    (folder / "_SUCCESS").touch()
    assert load(db, "t (a, b)", folder / "*.parquet") == "COPY 9000"
    assert db.rows("SELECT a, b FROM t ORDER BY n") == rows

    # The index objects only when the buffered rows are written, after the next file was opened.
    (folder / "x1").write_bytes(parquet({"a": [-1, 5, -2]}))
    (folder / "x2").write_bytes(parquet({"a": [-3]}))
    with pytest.raises(errors.UniqueViolation, match='x1", row 2'):
        load(db, "t (a)", f"file://{folder}/x?")
    (folder / "x1").write_bytes(parquet({"a": [-1]}))
    (folder / "x2").write_bytes(parquet({"a": ["-2", "three"]}))
    with pytest.raises(errors.InvalidTextRepresentation, match='x2", row 2, column "a"'):
        load(db, "t (a)", folder / "x[12]")
    assert db.value("SELECT count(*) FROM t") == 9000


def test_a_bad_value_in_a_later_batch_is_placed(db):
    db.execute("CREATE TABLE t (a text, b date) USING fuse")
    days = pa.array([None, 1] * 1500 + [2**31 - 2], "int32").cast("date32")
    with pytest.raises(errors.DatetimeFieldOverflow, match='row 3001, column "b"'):
        send(db, "t", {"a": ["x"] * 3001, "b": days})


def test_sources(db, folder):
    db.execute("CREATE TABLE t (a int) USING fuse")
    content = parquet({"a": [1, 2], "b": ["\n\\.\n", "\r\n"]}, compression="none")
    path = folder / "odd[1].parquet"
    path.write_bytes(content)
    assert load(db, "t (a)", path) == "COPY 2"
    assert load(db, "t (a)", f"file://{path}") == "COPY 2"
    assert db.psql(f"\\copy t (a) from '{path}' with (format parquet)") == "COPY 2\n"
    db.execute(f"""COPY t (a) FROM PROGRAM 'cat "{path}"' (FORMAT parquet)""")
    os.mkfifo(folder / "pipe", 0o644)
    threading.Thread(target=(folder / "pipe").write_bytes, args=[content], daemon=True).start()
    assert load(db, "t (a)", folder / "pipe") == "COPY 2"

    (folder / "cut").write_bytes(content[:-9])
    for name, error, message in [
        ("none*", errors.UndefinedFile, "no file matches"),
        ("none/*", errors.UndefinedFile, "no file matches"),
        ("none", errors.UndefinedFile, "could not open"),
        ("", errors.WrongObjectType, "is a directory"),
        ("pip?", errors.WrongObjectType, "not a regular file"),
        ("cut", errors.DataCorrupted, 'Parquet file ".*cut"'),
    ]:
        with pytest.raises(error, match=message):
            load(db, "t (a)", folder / name)
    with pytest.raises(errors.ExternalRoutineException):
        db.execute("COPY t FROM PROGRAM 'false' (FORMAT parquet)")
    with pytest.raises(errors.DataCorrupted):
        send(db, "t", b"")
    cursor = db.execute("SELECT")
    with pytest.raises(KeyError), cursor.copy("COPY t (a) FROM STDIN (FORMAT parquet)") as copy:
        copy.write(content)
        raise KeyError
    assert db.rows("SELECT a, count(*) FROM t GROUP BY a ORDER BY a") == [(1, 5), (2, 5)]


def test_matching_columns(db):
    long = "n" * 700
    db.execute(f'CREATE TABLE t (ab int, gone int, "AB" int, {long} int DEFAULT 9)')
    db.execute("ALTER TABLE t DROP gone")
    send(db, "t", {long.upper(): [3], "AB": [2], "Ab": [1]})
    send(db, 't ("AB")', {"ab": [0], "AB": [5], "list": [[1]]})
    assert db.rows("TABLE t") == [(1, 2, 3), (None, 5, 9)]

    twice = pa.table([[1], [2]], names=["ab", "ab"])
    for target, columns, error, message in [
        ("t (ab)", {"Ab": [1], "aB": [2]}, errors.AmbiguousColumn, 'both "Ab" and "aB"'),
        ("t (ab)", twice, errors.AmbiguousColumn, 'both "ab" and "ab"'),
        ("t", {"Ab": [1], long: [2]}, errors.AmbiguousColumn, 'table has both "ab" and "AB"'),
        ("t", {"ab": [1], long: [2]}, errors.BadCopyFileFormat, 'no column "AB"'),
        ("t", {"ab": [1], "AB": [1], long: [2], "x": [3]}, errors.BadCopyFileFormat, 'extra.*"x"'),
        ("t (ab)", {"ab": [{"x": 1}]}, errors.FeatureNotSupported, 'nested column "ab"'),
        ("t (ab)", {"ab": [True]}, errors.DatatypeMismatch, '"ab" is of type integer.*boolean'),
        ("t (x)", {"x": [1]}, errors.UndefinedColumn, '"x"'),
    ]:
        with pytest.raises(error, match=message):
            send(db, target, columns)


def test_what_copy_does_around_the_rows(db, folder):
    (folder / "log").write_bytes(parquet({"what": ["imported by a trigger"]}))
    db.execute(f"""
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, a int CHECK (a <> 13),
                        twice int GENERATED ALWAYS AS (a * 2) STORED, b text NOT NULL DEFAULT 'd')
            PARTITION BY RANGE (a);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10) USING heap;
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20) USING fuse;
        CREATE TABLE log (what text);
        CREATE FUNCTION each_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF NEW.a <> 2 THEN RETURN NEW; END IF;
            COPY log FROM '{folder}/log' (FORMAT parquet);
            RETURN NULL;
        END $$;
        CREATE FUNCTION at_end() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO log SELECT sum(a) FROM added; RETURN NULL;
        END $$;
        CREATE TRIGGER each_row BEFORE INSERT ON low FOR EACH ROW EXECUTE FUNCTION each_row();
        CREATE TRIGGER at_end AFTER INSERT ON t REFERENCING NEW TABLE AS added
            EXECUTE FUNCTION at_end()""")
    assert send(db, "t (a)", {"a": [1, 2, 3, 11]}, "WHERE a <> 3 AND b = 'd'") == "COPY 2"
    assert send(db, "t", {"id": [77], "a": [12], "b": ["e"]}) == "COPY 1"
    assert db.rows("TABLE low") == [(1, 1, 2, "d")]
    assert db.rows("TABLE high ORDER BY a") == [(4, 11, 22, "d"), (77, 12, 24, "e")]
    assert db.rows("TABLE log") == [("imported by a trigger",), ("12",), ("12",)]

    for target, columns, rest, error, message in [
        ("t (a)", {"a": [1, 13]}, "", errors.CheckViolation, '"STDIN", row 2'),
        ("t (a)", {"a": [20]}, "", errors.CheckViolation, "no partition"),
        ("t (a, b)", {"a": [1], "b": [None]}, "", errors.NotNullViolation, '"b"'),
        ("t (twice)", {"twice": [1]}, "", errors.InvalidColumnReference, "generated"),
        ("t (a)", {"a": [1]}, "WHERE twice > 0", errors.InvalidColumnReference, "generated"),
        ("t (a)", {"a": [1]}, "WHERE a IN (SELECT 1)", errors.FeatureNotSupported, "subquery"),
        ("pg_tables (tablename)", {"tablename": ["x"]}, "", errors.WrongObjectType, "view"),
    ]:
        with pytest.raises(error, match=message):
            send(db, target, columns, rest)


def outcome(db, method, definition, columns, rest):
    """Return all that an import into a new table t shows: its tag or its error, and the rows."""
    db.execute("DROP TABLE IF EXISTS t, other CASCADE")
    db.execute(f"SET default_table_access_method = {method}; {definition}")
    try:
        result = send(db, "t (a, b)", columns, rest)
    except psycopg.Error as error:
        result = (error.sqlstate, str(error))
    return result, db.rows("SELECT t::text FROM t ORDER BY 1")


def assert_as_on_heap(db, definition, columns, expected, rest=""):
    """The import ends with the expected tag or SQLSTATE, and shows all that it does on heap."""
    result, rows = outcome(db, "fuse", definition, columns, rest)
    assert expected in result, definition
    assert (result, rows) == outcome(db, "heap", definition, columns, rest)


def test_plain_fuse_tables_skip_nothing_that_copy_does(db):
    """A load takes the rows of a fuse table. Each case is something that COPY does besides."""
    db.execute("""
        CREATE DOMAIN filled AS text NOT NULL;
        CREATE FUNCTION odd() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RETURN CASE WHEN NEW.a % 2 = 1 THEN NEW END; END $$;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$""")
    columns = {"a": range(5000), "b": [None if a == 4500 else f"é{a % 9}" for a in range(5000)]}
    plain = "CREATE TABLE t (a bigint, b text);"
    trigger = plain + "CREATE TRIGGER g {} INSERT ON t FOR EACH {} EXECUTE FUNCTION {}()"
    for definition, rest, expected in [
        (plain, "", "COPY 5000"),
        (plain, "WHERE a < 7", "COPY 7"),
        ("CREATE TABLE t (x int, b varchar(2), y text, a numeric NOT NULL)", "", "COPY 5000"),
        ("CREATE TABLE t (x int NOT NULL, a int, b text); ALTER TABLE t DROP x", "", "COPY 5000"),
        ("CREATE TABLE t (a int, b text, c serial)", "", "COPY 5000"),
        ("CREATE TABLE t (a int, b text, c int GENERATED ALWAYS AS (-a) STORED)", "", "COPY 5000"),
        ("CREATE TABLE t (a int, b text NOT NULL)", "", "23502"),
        ("CREATE TABLE t (a int, b text, c int NOT NULL)", "", "23502"),
        ("CREATE TABLE t (a int, b filled)", "", "23502"),
        ("CREATE TABLE t (a numeric(3), b text)", "", "22003"),
        ("CREATE TABLE t (a int CHECK (a <> 3000), b text)", "", "23514"),
        ("CREATE TABLE t (a int, b text UNIQUE)", "", "23505"),
        (trigger.format("BEFORE", "ROW", "odd"), "", "COPY 2500"),
        (trigger.format("AFTER", "STATEMENT", "refuse"), "", "P0001"),
        (
            "CREATE TABLE other (a int PRIMARY KEY);"
            "CREATE TABLE t (a int REFERENCES other, b text)",
            "",
            "23503",
        ),
        (
            "CREATE TABLE other (a int, b text) PARTITION BY RANGE (a);"
            "CREATE TABLE t PARTITION OF other FOR VALUES FROM (0) TO (4000)",
            "",
            "23514",
        ),
    ]:
        assert_as_on_heap(db, definition, columns, expected, rest)


def test_volatile_conversions_see_what_they_would_on_heap(db):
    db.execute("""
        CREATE FUNCTION purge(a bigint) RETURNS bool LANGUAGE plpgsql
        AS $$ BEGIN IF a = 10 THEN DELETE FROM t; END IF; RETURN true; END $$;
        CREATE DOMAIN purging AS bigint CHECK (purge(VALUE));
        CREATE FUNCTION null_once(a bigint) RETURNS inet LANGUAGE plpgsql
        AS $$ BEGIN RETURN CASE WHEN nextval('calls') <> 15 THEN inet '::1' END; END $$;
        CREATE CAST (bigint AS inet) WITH FUNCTION null_once AS ASSIGNMENT;
        CREATE SEQUENCE calls""")
    columns = {"a": range(20), "b": [f"{{{n}}}" for n in range(20)]}
    for definition, expected in [
        ("CREATE TABLE t (a purging, b text)", "COPY 20"),
        ("CREATE TABLE t (a bigint, b purging[])", "COPY 20"),
        ("ALTER SEQUENCE calls RESTART; CREATE TABLE t (a inet NOT NULL, b text)", "23502"),
    ]:
        assert_as_on_heap(db, definition, columns, expected)


def test_a_plain_import_reports_progress_and_feeds_streams(db):
    db.execute("""
        CREATE FUNCTION progress(a bigint) RETURNS point STABLE LANGUAGE sql AS $$
            SELECT point(tuples_processed, bytes_processed) FROM pg_stat_progress_copy
            WHERE pid = pg_backend_pid() AND a = 4999 $$;
        CREATE CAST (bigint AS point) WITH FUNCTION progress AS ASSIGNMENT;
        CREATE TABLE t (a bigint, seen point) USING fuse;
        CREATE STREAM s ON TABLE t""")
    db.execute("BEGIN; SAVEPOINT undone")
    assert send(db, "t (a)", {"a": range(3000)}) == "COPY 3000"
    db.execute("ROLLBACK TO undone")
    assert send(db, "t", {"a": range(5000), "seen": range(5000)}) == "COPY 5000"
    db.execute("COMMIT")
    assert db.rows("SELECT count(*), count(DISTINCT a) FROM s") == [(5000, 5000)]
    [(tuples, size)] = db.rows("SELECT seen[0], seen[1] FROM s WHERE seen IS NOT NULL")
    assert 0 < tuples < 5000
    assert size > 0


def test_privileges_and_options(db, make_db, folder):
    path = folder / "a"
    path.write_bytes(parquet({"a": [1]}))
    role = db.name
    db.execute(f"CREATE TABLE t (a int, b int); CREATE ROLE {role}")
    try:
        db.execute(f"GRANT INSERT (a) ON t TO {role}; SET ROLE {role}")
        assert send(db, "t (a)", {"a": [1]}) == "COPY 1"
        with pytest.raises(errors.InsufficientPrivilege, match="table t"):
            send(db, "t", {"a": [1], "b": [1]})
        with pytest.raises(errors.InsufficientPrivilege, match="table t"):
            send(db, "t (a)", {"a": [1]}, "WHERE b > 0")
        db.execute(f"RESET ROLE; GRANT SELECT (b) ON t TO {role}; SET ROLE {role}")
        assert send(db, "t (a)", {"a": [1]}, "WHERE b > 0") == "COPY 0"
        for name in (path, folder / "none*", f"file://{path}"):
            with pytest.raises(errors.InsufficientPrivilege, match="pg_read_server_files"):
                load(db, "t (a)", name)
        db.execute(f"RESET ROLE; GRANT pg_read_server_files TO {role}; SET ROLE {role}")
        assert load(db, "t (a)", path) == "COPY 1"
        with pytest.raises(errors.InsufficientPrivilege, match="pg_execute_server_program"):
            db.execute("COPY t (a) FROM PROGRAM 'true' (FORMAT parquet)")
        db.execute(f"RESET ROLE; ALTER TABLE t ENABLE ROW LEVEL SECURITY; SET ROLE {role}")
        with pytest.raises(errors.FeatureNotSupported, match="row-level security"):
            load(db, "t (a)", path)
    finally:
        db.execute(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")

    for option in ("HEADER", "DELIMITER ','", "NULL ''", "ENCODING 'utf8'", "FORMAT csv", "x"):
        with pytest.raises(errors.SyntaxError, match="option"):
            load(db, "t (a)", path, f", {option}")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="FREEZE"):
        load(db, "t (a)", path, ", FREEZE")
    db.execute(f"TRUNCATE t; COPY t (a) FROM '{path}' (FORMAT parquet, FREEZE)")

    db.execute("CREATE TEMP TABLE scratch (a int); SET default_transaction_read_only = on")
    assert load(db, "scratch", path) == "COPY 1"
    with pytest.raises(errors.ReadOnlySqlTransaction):
        load(db, "t (a)", path)
    assert db.rows("TABLE t") == [(1, None)]

    plain = make_db(extension=False)
    plain.execute("CREATE TABLE t (a int)")
    with pytest.raises(psycopg.Error, match='format "parquet" not recognized'):
        load(plain, "t", path)


def test_not_within_a_parallel_query(db, folder):
    (folder / "a").write_bytes(parquet({"a": [1]}))
    force = "debug_parallel_query"
    if db.value("SHOW server_version_num") < "16":
        force = "force_parallel_mode"
    db.execute(f"""CREATE TABLE t (a int) USING fuse;
        CREATE FUNCTION f() RETURNS int PARALLEL SAFE LANGUAGE plpgsql
        AS $$ BEGIN COPY t FROM '{folder}/a' (FORMAT parquet); RETURN 1; END $$;
        SET {force} = on""")
    with pytest.raises(errors.InvalidTransactionState, match="cannot execute COPY"):
        db.execute("SELECT f()")


@pytest.mark.parametrize("method", ["heap", "fuse"])
def test_wide_rows_are_not_held_by_the_thousand(db, method):
    db.execute(f"CREATE TABLE t (a text) USING {method}; SET fuse.write_buffer_size = '4MB'")
    peak = "SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\\s*(\\d+)')::int"
    before = db.value(peak)
    wide = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 100_000])
    assert send(db, "t", {"a": wide}) == "COPY 1000"
    assert db.value(peak) - before < 50_000


def test_objects(db, bucket):
    db.execute("CREATE TABLE t (a int) USING fuse")
    for a, key in enumerate(["d/x=1/a b.parquet", "d/x=2/c.parquet", "d/x=2/e/f.parquet", "g"]):
        bucket.put(key, parquet({"a": [a]}))
    bucket.attach(db)
    assert load(db, "t", f"{bucket.uri}d/x=*/*.parquet") == "COPY 2"
    assert load(db, "t", f"{bucket.uri}g") == "COPY 1"
    for name in ("none", "none*"):
        with pytest.raises(errors.UndefinedFile, match=bucket.uri):
            load(db, "t", bucket.uri + name)
    assert db.rows("TABLE t") == [(0,), (1,), (3,)]


TREE = ["a.parquet", "x/b.parquet", "x/y/c.parquet", "x/y/z/d.parquet", "t.parquet/e.parquet"]
TREE += ["_day=1/f.parquet", "x/y/g.other", "_temporary/h.parquet", "x/.i.parquet", "x/_j.parquet"]


@pytest.mark.parametrize("store", ["path", "file", "s3"])
def test_two_stars_match_any_depth(db, folder, request, store):
    db.execute("CREATE TABLE t (n serial, a text) USING fuse")
    root = f"file://{folder}/" if store == "file" else f"{folder}/"
    if store == "s3":
        bucket = request.getfixturevalue("bucket")
        bucket.attach(db, list_page_size=3)
        root = bucket.uri
    for name in TREE:
        content = parquet({"a": [name.rpartition("/")[2].lstrip("._")[0]]})
        if store == "s3":
            bucket.put(name, content)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    for pattern, expected in [
        ("**/*.parquet", "faebcd"),
        ("**.parquet", "faebcd"),
        ("**/**/*.parquet", "faebcd"),
        ("x/**", "bcgd"),
        ("**/y/*.parquet", "c"),
        ("**/y/**/?.parquet", "cd"),
        ("*/**/z/d.parquet", "d"),
        ("*/*.parquet", "feb"),
        ("_temporary/**", "h"),
        ("**/_*.parquet", "j"),
        ("**/.*", "i"),
    ]:
        db.execute("TRUNCATE t")
        load(db, "t (a)", root + pattern)
        assert db.value("SELECT string_agg(a, '' ORDER BY n) FROM t") == expected, pattern
    with pytest.raises(errors.InvalidParameterValue, match="between slashes"):
        load(db, "t (a)", root + "x**/*.parquet")
    with pytest.raises(errors.ProgramLimitExceeded):
        load(db, "t (a)", root + "*/" * 70 + "*")


def test_two_stars_follow_links_once_and_miss_nothing(db, folder):
    db.execute("CREATE TABLE t (a int) USING fuse")
    for a, name in enumerate(["lake/2025", "elsewhere"]):
        (folder / name).mkdir(parents=True)
        (folder / name / "a.parquet").write_bytes(parquet({"a": [a]}))
    (folder / "lake/latest").symlink_to("2025")
    (folder / "lake/2025/loop").symlink_to("..")
    (folder / "lake/more").symlink_to("../elsewhere")
    load(db, "t", folder / "lake/**/*.parquet")
    assert db.rows("TABLE t") == [(0,), (1,)]

    (folder / "lake/locked").mkdir(mode=0)
    with pytest.raises(errors.InsufficientPrivilege, match="locked"):
        load(db, "t", folder / "lake/**/*.parquet")
    (folder / "lake/locked").rmdir()


def version(value):
    """Return a file of three row groups whose layout is the same for any value."""
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    return parquet({"a": [value] * 9000}, row_group_size=3000, **options)


@pytest.mark.parametrize("prefix", ["", "file://"])
def test_a_file_that_is_replaced_is_never_mixed(db, folder, prefix):
    path = folder / "a.parquet"
    db.execute("""CREATE TABLE t (a int, n serial) USING fuse;
                  CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql
                      AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NEW; END';
                  CREATE TRIGGER wait BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION wait()""")
    other = db.connect()

    def load_during(change):
        path.write_bytes(version(1))
        other.execute("SELECT pg_advisory_lock(1)")
        waiting = "SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        with ThreadPoolExecutor() as pool:
            loading = pool.submit(load, db, "t (a)", f"{prefix}{path}")
            wait_until(lambda: other.execute(waiting).rowcount, "the first row has been read")
            change()
            other.execute("SELECT pg_advisory_unlock(1)")
            return loading.result()

    def overwrite_keeping_the_time():
        before = path.stat()
        path.write_bytes(version(2))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def rename_over():
        (folder / "new").write_bytes(version(2))
        (folder / "new").rename(path)

    for change in [lambda: path.write_bytes(version(2)), overwrite_keeping_the_time]:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="changed while it was read"):
            load_during(change)
    load_during(rename_over)
    assert db.rows("SELECT a, count(*) FROM t GROUP BY a") == [(1, 9000)]


@pytest.mark.parametrize("obeys", [True, False], ids=["If-Match", "a store that ignores it"])
def test_an_object_that_is_replaced_is_never_mixed(db, bucket, proxy, obeys):
    db.execute("CREATE TABLE t (a int) USING fuse")
    bucket.attach(db, endpoint=proxy.endpoint)
    bucket.put("a", version(1))
    load(db, "t", bucket.uri + "a")
    gets = [request for request in proxy.requests if request.method == "GET"]
    assert len(gets) > 3
    assert all("if-match" in request.headers for request in gets)

    def replace(request):
        if len(proxy.requests) == turn:
            bucket.put("a", version(2))
        if not obeys:
            request.headers.pop("if-match", None)

    proxy.choose = replace
    for turn in range(1, len(gets) + 1):  # noqa: B007
        proxy.requests.clear()
        bucket.put("a", version(1))
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="changed while it was read"):
            load(db, "t", bucket.uri + "a")

    # Nothing of the first version has been kept for the next statement.
    load(db, "t", bucket.uri + "a")
    assert db.rows("SELECT a, count(*) FROM t GROUP BY a ORDER BY a") == [(1, 9000), (2, 9000)]
