"""COPY FROM on vectors and with workers gives the rows and the errors that it gives on heap."""

import io
import itertools
import random
import re
import threading

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from harness import wait_until

ROWS = 12_000
FILLER = "filler that makes the input large"
DIGEST = "SELECT count(*), sum(hashtextextended(t::text, 0)) FROM t"


class Copier:
    """Runs COPY into a table t, and notes how it was done."""

    def __init__(self, db, source, workers):
        self.db, self.source, self.workers = db, source, workers
        self.path = db.cluster.directory / f"{db.name}.input"
        self.connection = db.connect()
        self.notices = []
        self.connection.add_notice_handler(lambda n: self.notices.append(n.message_primary))
        self.execute(f"""SET max_parallel_workers_per_gather = {workers};
            SET min_parallel_table_scan_size = '8kB'; SET client_min_messages = debug1""")

    def execute(self, statement):
        return self.connection.execute(statement)

    def noted(self, pattern):
        return sum(int(n) for notice in self.notices for n in re.findall(pattern, notice))

    def copy(self, content, options="", target="t"):
        self.notices.clear()
        options = options and f"({options})"
        cursor = self.connection.cursor()
        if self.source == "client":
            with cursor.copy(f"COPY {target} FROM STDIN {options}") as copy:
                for start in range(0, len(content), 50_001):
                    copy.write(content[start : start + 50_001])
        else:
            self.path.write_bytes(content)
            name = f"'{self.path}'" if self.source == "file" else f"PROGRAM 'cat {self.path}'"
            cursor.execute(f"COPY {target} FROM {name} {options}")
        return cursor.statusmessage

    def outcome(self, method, definition, *arguments):
        self.execute(f"""DROP TABLE IF EXISTS t; SET default_table_access_method = {method};
            {definition}""")
        try:
            result = self.copy(*arguments)
        except psycopg.Error as error:
            result = (error.sqlstate, str(error))
        return result, self.execute(DIGEST).fetchall()

    def compare(self, definition, content, options="", target="t"):
        """Return the tag, or the SQLSTATE, that both kinds of table agree on."""
        content = content.encode() if isinstance(content, str) else content
        expected = self.outcome("heap", definition, content, options, target)
        assert self.outcome("fuse", definition, content, options, target) == expected
        self.loaded = self.noted(r"loaded (\d+) rows")
        self.launched = self.noted(r"launched (\d+) parallel")
        return expected[0] if isinstance(expected[0], str) else expected[0][0]

    def loads(self, *arguments, rows=ROWS, left=0):
        """All rows but those left to core are loaded, with workers if there may be some."""
        assert self.compare(*arguments) == f"COPY {rows}"
        assert self.loaded == rows - left
        assert (self.launched > 0) == (self.workers > 0)


@pytest.fixture(params=["file 0", "file 2", "client 0", "client 2"])
def copier(db, request):
    source, workers = request.param.split()
    return Copier(db, source, int(workers))


@pytest.fixture
def parallel(db):
    return Copier(db, "file", 2)


PAIR = "CREATE TABLE t (a int, b text)"


def lines(changed=None, rows=ROWS, end="\n", delimiter=","):
    changed = changed or {}
    return "".join(changed.get(i, f"{i}{delimiter}{FILLER}") + end for i in range(rows))


DECIMALS = "0 -0 -0.00 1 1. .5 +1 007.50 0.125 -99.995 1e2 12.5 999.99 -999.99"
DAYS = "2024-02-29 0001-01-01 9999-12-31 1582-10-10 2024-1-5 20240105 infinity 12024-01-01"
TIMES = [" 00:00:00", "T23:59:59.999999", " 24:00:00", " 23:59:60", " 01:02:03.5", " 01:02", ""]
TIMES += [" 01:02:03.1234565", " 01:02:03.125", " 01:02:03.12"]
ZONES = ["+00", "-08", "+05:30", "-00:30", "+15:59", "+0530", "+01:02:03", "Z", ""]
STAMPS = [f"{day}{time}" for day in ("2024-03-10", "0001-01-01", "1999-12-31") for time in TIMES]
SPELLINGS = {
    "smallint": ["0", "-0", "+7", " 7 ", "007", "32767", "-32767", "-32768"],
    "int": ["2147483647", "-2147483647", "-2147483648", "-1"],
    "bigint": ["999999999999999999", "9223372036854775807", "-9223372036854775808", "-5"],
    "numeric(5,2)": DECIMALS.split(),
    "numeric(6,2)": [*DECIMALS.split(), "NaN"],
    "numeric(30,4)": ["1", "99999999999999.9999", "999999999999999.9", "-1" + "0" * 25],
    "numeric(18,18)": ["0", "0.999999999999999999", "-0.1"],
    "numeric(3,-2)": ["149", "-150", "99900"],
    "numeric(2,4)": ["0.0099", "0.00001", "0"],
    "numeric": [*DECIMALS.split(), "Infinity", "0." + "0" * 17 + "1", "9" * 18, "9" * 19],
    "decimal": ["1.50", "-22.25", "0.00"],
    "bool": ["t", "f", "true", "false", "1", "0", "TRUE", "tr", "no", " on "],
    "date": [*DAYS.split(), "2024-01-05 BC", "2024-01-05 10:00:00"],
    "timestamp": [*STAMPS, "2024-03-10 02:30:00+05", "epoch"],
    "timestamp(2)": STAMPS,
    "timestamptz": [s + zone for s in STAMPS for zone in ZONES if len(s) > 10],
    "text": ['""', "é", "x" * 1500, " x "],
    "varchar(3)": ["abc", "ééé", "abc   ", '""', "a "],
    "char(3)": ["abc", "a", "é", "ééé", "abc  ", '""'],
    "bpchar": ["a  ", "b"],
    "float8": ["1.5", "NaN", "-0", "1e300"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "jsonb": ['"{""a"": [1, 2]}"', "null"],
    "int[]": ['"{1,NULL}"', "{}"],
    "name": ["n" * 70, "n"],
    '"char"': ["a", "b"],
    "small": ["1", "9"],
}


@pytest.mark.parametrize("style", ["ISO, MDY", "SQL, DMY"])
def test_spellings(parallel, style):
    parallel.execute("CREATE DOMAIN small AS int CHECK (VALUE < 10)")
    parallel.execute(f"SET DateStyle = '{style}'; SET TimeZone = 'America/New_York'")
    columns = ", ".join(f"c{i} {name}" for i, name in enumerate(SPELLINGS))
    rng = random.Random(style)
    rows = [",".join(rng.choice([*s, ""]) for s in SPELLINGS.values()) for _ in range(5000)]
    content = "\n".join(rows) + "\n"
    parallel.loads(f"CREATE TABLE t ({columns})", content, "FORMAT csv", rows=5000)


def test_misspellings(parallel):
    for name, good, spellings in [
        ("smallint", "1", ["32768", "-32769", "-", "1x", "1.0", '""']),
        ("bigint", "1", ["9223372036854775808", "18446744073709551617"]),
        ("numeric(5,2)", "1", ["1000", "999.995", "1.2.3", ".", "-", "Infinity"]),
        ("numeric(2,2)", "0", ["1", "1.00"]),
        ("numeric(2,4)", "0", ["0.01"]),
        ("bool", "t", ["truex", "10", "2", '""']),
        (
            "date",
            "2024-01-01",
            ["2023-02-29", "0000-01-01", "2024-13-01", "2024-04-31", "2024-01-0x"],
        ),
        ("timestamp", "2024-01-01", ["2024-01-01 25:00:00", "2024-01-01 10:60:00"]),
        ("timestamptz", "2024-01-01", ["2024-01-01 10:00:00+16", "2024-01-01 10:00:00+01:60"]),
        ("varchar(3)", "a", ["abcd", "éééé"]),
        ("char(3)", "a", ["abcd"]),
    ]:
        for spelling in spellings:
            content = f"{good},{'x' * 140_000}\n{spelling},x\n"
            result = parallel.compare(f"CREATE TABLE t (a {name}, b text)", content, "FORMAT csv")
            assert result.startswith("22"), spelling


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_line_ends_within_values(copier, end):
    quoted = itertools.cycle(['"a\nb"', '"\r\n\r\n"', '"""\n"""', 'x"\n,"y', '"\n\\.\n"', '"\r"'])
    changed = {i: f"{i},{next(quoted)}{FILLER}" for i in range(ROWS)}
    copier.loads(PAIR, lines(changed, end=end), "FORMAT csv")
    assert copier.compare(PAIR, lines(changed | {11_000: "x,y"}, end=end), "FORMAT csv") == "22P02"

    escaped = itertools.cycle(["'\\'\n'", "'\\\\'", "\\", "'\\\n\\x'", '"', "'\\\\\\'\r\n'"])
    changed = {i: f"{i},{next(escaped)}{FILLER}" for i in range(ROWS)}
    options = "FORMAT csv, QUOTE '''', ESCAPE '\\'"
    copier.loads(PAIR, lines(changed, end=end), options)
    assert copier.compare(PAIR, lines(changed | {11_000: "1"}, end=end), options) == "22P04"

    escaped = itertools.cycle(["\\\n", "\\\\", "\\\\.", "\\N", "\\101\\t", "\\\\\\\n", '"'])
    changed = {i: f"{i}\t{FILLER}{next(escaped)}" for i in range(ROWS)} | {7: "\\N\t\\N"}
    copier.loads(PAIR, lines(changed, end=end))
    assert copier.compare(PAIR, lines(changed | {11_000: "1\t2\t3"}, end=end)) == "22P04"


def test_what_is_left_to_core(copier):
    copier.loads(PAIR, lines()[:-1], "FORMAT csv", left=1)
    marked = lines({9000: "\\.", 9001: "nonsense"}, delimiter="\t")
    copier.loads(PAIR, marked, rows=9000)
    copier.loads(PAIR, lines({9000: "1," + "x" * 1_100_000}), "FORMAT csv", left=3000)
    copier.compare(PAIR, lines({9000: "\\."}), "FORMAT csv")
    copier.compare(PAIR, lines({9000: "1\tx\\."}, delimiter="\t"))
    assert copier.compare(PAIR, lines({5: '5,"\n"'}, end="\r"), "FORMAT csv") == f"COPY {ROWS}"
    for bad in ["1,a\rb", "1,a\r", '1,"a']:
        assert copier.compare(PAIR, lines({9000: bad}), "FORMAT csv") == "22P04"
    assert copier.compare(PAIR, lines(rows=50), "FORMAT csv") == "COPY 50"
    assert (copier.loaded, copier.launched) == (0, 0)


def test_options(copier):
    content = "a;b\n" + lines({1: "-;-", 9000: '"-";"-"', 9001: "-;-"}, delimiter=";")
    options = (
        "FORMAT csv, HEADER match, DELIMITER ';', NULL '-', FORCE_NULL (a), FORCE_NOT_NULL (b)"
    )
    copier.loads(PAIR, content, options)
    assert copier.compare(PAIR, "x" + content, options) == "22P04"
    assert copier.compare(PAIR, content + "x;y\n", options) == "22P02"

    accented = lines({i: f"{i},é{FILLER}" for i in range(ROWS)}).encode("latin1")
    copier.loads(PAIR, accented, "FORMAT csv, ENCODING 'latin1'")
    assert copier.compare(PAIR, lines().encode() + accented, "FORMAT csv") == "22021"
    copier.execute("SET client_encoding = latin1")
    copier.loads(PAIR, accented, "FORMAT csv")
    copier.execute("RESET client_encoding")

    # The second byte of this character is a backslash.
    japanese = lines({i: f"{i}\t{FILLER}表" for i in range(ROWS)}).encode("sjis")
    assert copier.compare(PAIR, japanese, "ENCODING 'sjis'") == f"COPY {ROWS}"


def test_the_first_bad_row_is_reported(copier):
    table = """CREATE TABLE t (a int NOT NULL CHECK (100 / (a + 1) >= 0), b varchar(40),
                               c int GENERATED ALWAYS AS (a * 2) STORED)"""
    faults = [
        ",null",
        "-2,check",
        "-1,division",
        "x,syntax",
        "1," + "x" * 41,
        "2000000000,overflow",
    ]
    for first, second in itertools.pairwise([*faults, faults[0]]):
        for changed in [{8189: first, 8190: second}, {6143: first, 6144: second, 8193: second}]:
            assert copier.compare(table, lines(changed), "FORMAT csv")[0] == "2"
    keyed = "CREATE TABLE t (a int PRIMARY KEY, b text)"
    copier.loads(keyed, lines(), "FORMAT csv")
    if copier.workers == 0:
        duplicate = lines({3: '3,"\n"', 39_000: "7,again"}, rows=40_000)
        assert copier.compare(keyed, duplicate, "FORMAT csv") == "23505"
    else:
        assert copier.compare(keyed, lines({9000: "8999,again"}), "FORMAT csv") == "23505"


def test_defaults_and_partitions(parallel):
    partitioned = """CREATE TABLE t (n {}, gone int, b text, a int, d date DEFAULT current_date, e int)
            PARTITION BY RANGE (a);
        ALTER TABLE t DROP gone;
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (7000);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (7000) TO (20000) {}"""
    arguments = ("FORMAT csv", "t (a, b)")
    parallel.loads(partitioned.format("numeric DEFAULT 1.50", ""), lines(), *arguments)
    homeless = lines({9000: "20000,x"})
    assert parallel.compare(partitioned.format("int", ""), homeless, *arguments) == "23514"

    # A sequence skips no number, although a batch is declined after it has drawn them.
    for method, loaded in [("", ROWS), ("USING heap", 6144)]:
        assert parallel.compare(partitioned.format("serial", method), lines(), *arguments)
        assert (parallel.loaded, parallel.launched) == (loaded, 0)
    checked = partitioned.format("int GENERATED ALWAYS AS IDENTITY CHECK (n <> 5000)", "")
    assert parallel.compare(checked, lines(), *arguments) == "23514"


def test_functions_choose_the_way(parallel):
    parallel.execute("""
        CREATE FUNCTION unsafe(int) RETURNS bool STABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
        CREATE FUNCTION looks(int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
        CREATE DOMAIN alone AS int CHECK (unsafe(VALUE));
        CREATE DOMAIN watched AS int CHECK (looks(VALUE));
        CREATE TYPE nest AS (w watched[]);
        CREATE DOMAIN filled AS text NOT NULL""")
    for columns, loaded in [
        ("a alone, b text", ROWS),
        ("a int, b text, c bool DEFAULT unsafe(1)", ROWS),
        ("a int, b text, c bool DEFAULT looks(1)", 0),
        ("a int, b text, c nest", 0),
        ("a int CHECK (looks(a)), b text", 0),
    ]:
        result = parallel.compare(f"CREATE TABLE t ({columns})", lines(), "FORMAT csv", "t (a, b)")
        assert (result, parallel.loaded, parallel.launched) == (f"COPY {ROWS}", loaded, 0)
    table = "CREATE TABLE t (a int, b filled)"
    assert parallel.compare(table, lines({9000: "1,"}), "FORMAT csv") == "23502"


def test_values_that_are_much_larger_than_their_fields(parallel):
    table = """CREATE TABLE t (a int, b char(20000),
                               c text DEFAULT repeat(left(random()::text, 0) || 'x', 30000))"""
    content = lines({i: f"{i},{FILLER * 5}" for i in range(900)}, rows=900)
    assert parallel.compare(table, content, "FORMAT csv", "t (a, b)") == "COPY 900"
    assert parallel.loaded == 900


def test_a_program_whose_output_goes_round_the_ring(db):
    copier = Copier(db, "program", 2)
    copier.execute("SET min_parallel_table_scan_size = '2MB'")
    changed = {i: f"{i},{i:0900}" for i in range(40_000)}
    copier.loads(PAIR, lines(changed, rows=40_000), "FORMAT csv", rows=40_000)
    assert (
        copier.compare(PAIR, lines(changed | {39_000: "x"}, rows=40_000), "FORMAT csv") == "22P02"
    )
    with pytest.raises(errors.ExternalRoutineException):
        db.execute("COPY t FROM PROGRAM 'yes 1,x | head -40000; false' (FORMAT csv)")
    assert db.value("SELECT count(*) FROM t") == 0


def test_transactions(copier):
    content = lines().encode()
    copier.execute(f"{PAIR} USING fuse; CREATE STREAM s ON TABLE t")
    copier.execute("BEGIN; INSERT INTO t VALUES (-1); SAVEPOINT p")
    copier.copy(content, "FORMAT csv")
    copier.execute("ROLLBACK TO p")
    with pytest.raises(errors.InvalidTextRepresentation):
        copier.copy(content + b"x,y\n", "FORMAT csv")
    copier.execute("ROLLBACK TO p; RELEASE p; DECLARE c CURSOR FOR SELECT count(*) FROM t")
    copier.copy(content, "FORMAT csv, FREEZE")
    assert copier.noted(r"loaded (\d+) rows") == ROWS
    assert copier.execute("FETCH c").fetchall() == [(1,)]
    assert copier.execute("DELETE FROM t WHERE a % 2 = 0").rowcount == ROWS // 2
    copier.execute("SET LOCAL max_parallel_workers = 0")
    copier.copy(content, "FORMAT csv")
    assert copier.db.value("SELECT count(*) FROM t") == 0
    copier.execute("COMMIT")
    assert copier.db.value("SELECT count(*) FROM s") == 1 + ROWS // 2 + ROWS


@pytest.mark.parametrize("how", ["client", "leader", "worker"])
def test_progress_and_interruption(db, how):
    copier = Copier(db, "client", 1)
    copier.execute(f"{PAIR} USING fuse")
    pid = copier.connection.info.backend_pid
    progress = """SELECT count(*) = 1 AND bool_and(tuples_processed > 0 AND bytes_processed > 0)
                  FROM pg_stat_progress_copy WHERE datname = current_database()"""
    worker = f"SELECT pid FROM pg_stat_activity WHERE leader_pid = {pid}"
    content = lines(rows=80_000).encode()
    expected = {"client": KeyError, "leader": errors.QueryCanceled, "worker": errors.AdminShutdown}
    cursor = copier.connection.cursor()
    with pytest.raises(expected[how]), cursor.copy("COPY t FROM STDIN (FORMAT csv)") as copy:
        copy.write(content)
        while copier.connection.pgconn.flush():
            threading.Event().wait(0.001)
        wait_until(lambda: db.rows(worker), "a worker")
        wait_until(lambda: db.value(progress), "progress")
        if how == "client":
            raise KeyError
        db.execute(
            f"SELECT pg_cancel_backend({pid})"
            if how == "leader"
            else f"SELECT pg_terminate_backend(pid, 10000) FROM ({worker}) w"
        )
        copy.write(content)
    assert copier.execute("SELECT count(*) FROM t").fetchall() == [(0,)]


def test_privileges(parallel):
    role = parallel.db.name
    content = lines().encode()
    parallel.execute(f"{PAIR} USING fuse; CREATE ROLE {role}; GRANT INSERT (a) ON t TO {role}")
    try:
        for change, message in [
            ("SELECT", "pg_read_server_files|from a file"),
            (f"GRANT pg_read_server_files TO {role}", "table t"),
            (f"GRANT INSERT ON t TO {role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY", "row-level"),
            ("ALTER TABLE t DISABLE ROW LEVEL SECURITY; BEGIN READ ONLY", "read-only"),
        ]:
            parallel.execute("RESET ROLE")
            for statement in [*change.split("; "), f"SET ROLE {role}"]:
                parallel.execute(statement)
            with pytest.raises(psycopg.Error, match=message):
                parallel.copy(content, "FORMAT csv")
        parallel.execute(f"ROLLBACK; SET ROLE {role}")
        assert parallel.copy(content, "FORMAT csv") == f"COPY {ROWS}"
    finally:
        parallel.execute(f"ROLLBACK; RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")


def parquet(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, row_group_size=2500, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dictionary", [False, True])
def test_parquet(db, workers, dictionary):
    copier = Copier(db, "file", workers)
    numbers = [None if i % 11 == 0 else i for i in range(ROWS)]
    strings = [None if i % 7 == 0 else "é"[: i % 2] + "x" * (i % 20) for i in range(ROWS)]
    columns = {
        "id": pa.array(range(ROWS), "int32"),
        "wider": pa.array(numbers, "int32"),
        "f": pa.array(numbers, "float64"),
        "short": pa.array(numbers, pa.decimal128(9, 2)),
        "long": pa.array(numbers, pa.decimal128(30, 2)),
        "rounded": pa.array(numbers, pa.decimal128(9, 2)),
        "day": pa.array(numbers, "int32").cast("date32"),
        "truth": [n and n % 2 == 0 for n in numbers],
        "nothing": pa.nulls(ROWS),
        "bytes": pa.array(strings, "binary"),
        **dict.fromkeys(["s", "limited", "padded"], strings),
    }
    table = """CREATE TABLE t (id int {}, wider bigint, f float8, short numeric(9,2), long numeric,
        rounded numeric(9,0), day date, truth bool, nothing int, bytes bytea, s text,
        limited varchar(20), padded char(20))"""

    def content(**changed):
        return parquet(columns | changed, use_dictionary=dictionary)

    copier.loads(table.format("PRIMARY KEY"), content(), "FORMAT parquet")
    too_long = [*strings[:7600], "x" * 21, *strings[7601:]]
    for constraint, changed, expected in [
        ("", {"limited": too_long}, "22001"),
        ("CHECK (id <> 7599)", {"limited": too_long}, "23514"),
        ("CHECK (1 / (id - 7499) <= 1)", {"limited": too_long}, "22012"),
        ("", {"s": [*strings[:-1], "a nul \0 in the middle"]}, "22021"),
        ("", {"s": [*strings[:-1], "\0"]}, "22021"),
        ("UNIQUE", {"id": [*range(ROWS - 1), ROWS - 2]}, "23505"),
    ]:
        result = copier.compare(table.format(constraint), content(**changed), "FORMAT parquet")
        assert result == expected


def test_parquet_files_are_shared_out(parallel):
    folder = parallel.db.cluster.directory / parallel.db.name
    folder.mkdir(mode=0o755)
    for i in range(6):
        (folder / f"{i}").write_bytes(parquet({"a": range(i * 4000, (i + 1) * 4000)}))
    statement = f"COPY t (a) FROM '{folder}/*' (FORMAT parquet)"
    parallel.execute("CREATE TABLE t (a int CHECK (a >= 0), b text DEFAULT 'd') USING fuse")
    parallel.execute(statement)
    assert parallel.noted(r"launched (\d+) parallel") > 0

    (folder / "5").write_bytes(b"not Parquet")
    with pytest.raises(errors.DataCorrupted, match='/5"'):
        parallel.execute(statement)
    (folder / "4").write_bytes(parquet({"a": [1] * 3000 + [-1]}))
    with pytest.raises(errors.CheckViolation, match='/4", row 3001'):
        parallel.execute(statement)
    counted = "SELECT count(*), count(DISTINCT a), min(b) FROM t"
    assert parallel.db.rows(counted) == [(24_000, 24_000, "d")]
