"""One tour of streams and time travel, taken in every way that a statement can reach the server."""

import os
import secrets
import shutil
import socket
import subprocess
from datetime import datetime
from pathlib import Path
from uuid import UUID

import psycopg
import pytest

JDBC_DRIVER = Path(os.environ.get("FUSE_JDBC_DRIVER", "/usr/share/java/postgresql.jar"))


def tour(db):
    """Yield each step: native syntax, plain form, the first column expected, and parameters.

    A "?" is a parameter. None is expected of a statement that returns no rows.
    """
    db.execute("CREATE TABLE t (id int) USING fuse WITH (change_tracking = true)")
    db.execute("INSERT INTO t VALUES (1)")
    [(first, then)] = db.rows("SELECT snapshot_id, timestamp FROM fuse_snapshot('t') LIMIT 1")
    yield "CREATE STREAM s ON TABLE t", "SELECT fuse.create_stream('s', 't')", None
    db.execute("INSERT INTO t VALUES (2)")
    second = db.value("SELECT last_query_id()")
    db.execute("DELETE FROM t WHERE id = 1")

    past = "SELECT id FROM t TABLESAMPLE fuse.past(fuse.{})".format
    yield "SELECT id FROM t AT (SNAPSHOT => ?)", past("at(snapshot => ?)"), [1], first
    yield "SELECT id FROM t BEFORE (SNAPSHOT => ?)", past("before(snapshot => ?)"), [], first
    yield "SELECT id FROM t AT (TIMESTAMP => ?)", past('at("timestamp" => ?)'), [1], then
    yield "SELECT id FROM t AT (OFFSET => ?)", past('at("offset" => ?)'), [2], 0
    yield "SELECT x.id FROM t AT (STATEMENT => ?) x", past("at(statement => ?)"), [1, 2], second
    yield "SELECT id FROM t BEFORE (STATEMENT => ?)", past("before(statement => ?)"), [1], second
    yield "SELECT id FROM t AT (STREAM => 's')", past("at(stream => 's')"), [1]
    yield (
        f"CREATE VIEW v AS SELECT id FROM t AT (SNAPSHOT => '{first}')",
        "CREATE VIEW v AS " + past(f"at(snapshot => '{first}')"),
        None,
    )
    assert db.rows("TABLE v") == [(1,)]

    change = "SELECT metadata$action || id FROM"
    yield (
        f"{change} t CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => ?)",
        f"{change} (t TABLESAMPLE fuse.changes('default', fuse.at(snapshot => ?), NULL)"
        " CROSS JOIN fuse.change_columns()) t",
        ["DELETE1", "INSERT2"],
        first,
    )
    yield (
        f"{change} t CHANGES (INFORMATION => APPEND_ONLY) BEFORE (SNAPSHOT => ?) END (STATEMENT => ?)",
        f"{change} (t TABLESAMPLE fuse.changes('append_only', fuse.before(snapshot => ?),"
        " fuse.at(statement => ?)) CROSS JOIN fuse.change_columns()) t",
        ["INSERT1", "INSERT2"],
        first,
        second,
    )

    yield (
        "CREATE STREAM a ON TABLE t BEFORE (SNAPSHOT => ?) APPEND_ONLY = true COMMENT = 'new'",
        "SELECT fuse.create_stream('a', 't', point => fuse.before(snapshot => ?),"
        " append_only => true, comment => 'new')",
        None,
        first,
    )
    assert db.rows("SELECT id FROM a ORDER BY id") == [(1,), (2,)]
    yield (
        "CREATE STREAM IF NOT EXISTS i ON TABLE t SHOW_INITIAL_ROWS = true",
        "SELECT fuse.create_stream('i', 't', if_not_exists => true, show_initial_rows => true)",
        None,
    )
    assert db.rows("SELECT id FROM i") == [(2,)]

    granted = "SELECT has_table_privilege('pg_monitor', %s, 'SELECT')"
    yield "GRANT SELECT ON STREAM s TO pg_monitor", "GRANT SELECT ON s TO pg_monitor", None
    yield (
        "CREATE OR REPLACE STREAM s COPY GRANTS ON TABLE t AT (STREAM => 's')",
        "SELECT fuse.create_stream('s', 't', or_replace => true, copy_grants => true,"
        " point => fuse.at(stream => 's'))",
        None,
    )
    yield (
        "CREATE STREAM c CLONE s COPY GRANTS",
        "SELECT fuse.clone_stream('c', 's', copy_grants => true)",
        None,
    )
    yield "REVOKE SELECT ON STREAM s FROM pg_monitor", "REVOKE SELECT ON s FROM pg_monitor", None
    assert [db.value(granted, [stream]) for stream in "cs"] == [True, False]

    yield "ALTER STREAM c SET COMMENT = 'x'", "COMMENT ON FOREIGN TABLE c IS 'x'", None
    yield "ALTER STREAM a UNSET COMMENT", "COMMENT ON FOREIGN TABLE a IS NULL", None
    yield "ALTER STREAM c OWNER TO pg_monitor", "ALTER FOREIGN TABLE c OWNER TO pg_monitor", None
    yield (
        "ALTER STREAM IF EXISTS c RENAME TO d",
        "ALTER FOREIGN TABLE IF EXISTS c RENAME TO d",
        None,
    )
    commented = "SELECT name, owner, comment FROM fuse.streams WHERE comment IS NOT NULL"
    assert db.rows(commented) == [("d", "pg_monitor", "x")]
    yield "DESC STREAM d", "SELECT * FROM fuse.describe_stream('d')", ["d"]
    yield (
        "SHOW STREAMS LIKE 'a%' IN public",
        "SELECT * FROM fuse.show_streams('a%', 'public')",
        ["a"],
    )
    yield "DROP STREAM i", "SELECT fuse.drop_stream('i')", None
    yield "SHOW STREAMS", "SELECT * FROM fuse.streams", ["a", "d", "s"]

    yield (
        "SELECT id FROM a WITH (consume = true, max_batch_size = 1)",
        "SELECT id FROM a WHERE fuse.read_stream('a', consume => true, max_batch_size => 1)",
        [1],
    )
    yield (
        "SELECT id FROM d WITH CONSUME",
        "SELECT id FROM d WHERE fuse.read_stream('d', consume => true)",
        [1, 2],
    )
    assert [db.value("SELECT system$stream_has_data(%s)", [s]) for s in "ad"] == [True, False]

    yield (
        "ALTER TABLE t FLASHBACK TO (SNAPSHOT => ?)",
        "SELECT fuse.flashback('t', fuse.at(snapshot => ?))",
        None,
        first,
    )
    assert db.rows("TABLE t") == [(1,)]


def take_tour(db, run, *, native=True):
    """run(statement, parameters, returns_rows) gives the values in the result's first column."""
    for statement, plain, expected, *parameters in tour(db):
        values = run(statement if native else plain, parameters, expected is not None)
        if expected is not None:
            assert sorted(map(str, values)) == list(map(str, expected)), statement


def first_column(cursor):
    return [row[0] for row in cursor] if cursor.description else []


def through_extended_protocol(db):
    connection = db.connect(prepare_threshold=0)

    def run(statement, parameters, _):
        statement = statement.replace("%", "%%").replace("?", "%s")
        return first_column(connection.execute(statement, parameters, binary=True))

    return run


def among_other_statements(db):
    cursor = psycopg.ClientCursor(db.connect())

    def run(statement, parameters, _):
        statement = statement.replace("%", "%%").replace("?", "%s")
        cursor.execute(f"SELECT 'é; AT ('; /* ; */ {statement}; SELECT 'after'", parameters)
        before, values, after = (first_column(result) for result in cursor.results())
        assert (before, after) == (["é; AT ("], ["after"])
        return values

    return run


def through_plpgsql(db):
    connection = db.connect()
    types = {str: "text", int: "int", datetime: "timestamptz", UUID: "uuid"}

    def run(statement, parameters, returns_rows):
        variables = [f"p{n}" for n in range(len(parameters))]
        body = statement.replace("?", "{}").format(*variables)
        if returns_rows:
            body = f"FOR v IN {body} LOOP RETURN NEXT; END LOOP"
        elif body.startswith("SELECT"):
            body = body.replace("SELECT", "PERFORM", 1)
        arguments = [f"p{n} {types[type(value)]}" for n, value in enumerate(parameters)]
        connection.execute(
            f"CREATE OR REPLACE FUNCTION step({', '.join(arguments)}) RETURNS TABLE (v text)"
            f" LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"
        )
        call = f"SELECT step({', '.join(f'%s::{types[type(value)]}' for value in parameters)})"
        return first_column(connection.execute(call, parameters))

    return run


@pytest.mark.parametrize(
    "way", [through_extended_protocol, among_other_statements, through_plpgsql]
)
def test_native_syntax(db, way):
    take_tour(db, way(db))


def test_jdbc(make_cluster):
    if not (shutil.which("javac") and JDBC_DRIVER.exists()):
        give_up = pytest.fail if "FUSE_JDBC_DRIVER" in os.environ else pytest.skip
        give_up("needs Debian's default-jdk-headless and libpostgresql-jdbc-java")
    # The driver can't use a Unix socket. Other users can reach a port, so it asks for a password.
    cluster = make_cluster()
    db = cluster.create_database()
    password = secrets.token_hex()
    db.execute(f"ALTER ROLE postgres PASSWORD '{password}'")
    rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
    (cluster.data / "pg_hba.conf").write_text(rules)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    cluster.configure({"listen_addresses": "127.0.0.1", "port": port})
    cluster.restart()
    db.conninfo = psycopg.conninfo.make_conninfo(db.conninfo, port=port)

    url = f"jdbc:postgresql://127.0.0.1:{port}/test?prepareThreshold=-1"
    program = Path(__file__).with_name("RunStatements.java")
    with subprocess.Popen(
        ["java", "-cp", JDBC_DRIVER, program, url],
        env={**os.environ, "PGPASSWORD": password},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as java:

        def run(statement, parameters, _):
            print(statement, *parameters, sep="\t", file=java.stdin, flush=True)
            line = java.stdout.readline()
            assert line, f"failed: {statement}"
            return line.split()

        take_tour(db, run)


@pytest.mark.parametrize(
    "libraries", ["fuse_stream,pg_stat_statements", "pg_stat_statements,fuse_stream"]
)
def test_beside_pg_stat_statements(make_cluster, libraries):
    cluster = make_cluster(
        {
            "shared_preload_libraries": libraries,
            "pg_stat_statements.track": "all",
            "pg_stat_statements.track_planning": "on",
        }
    )
    for way in (through_extended_protocol, through_plpgsql, among_other_statements):
        db = cluster.create_database(way.__name__)
        take_tour(db, way(db))

    db.execute("CREATE EXTENSION pg_stat_statements; SELECT pg_stat_statements_reset()")
    for n in range(3):
        db.execute(f"SELECT 'é'; SELECT id FROM t AT (OFFSET => -{n}e-6) WHERE id > {n}; SELECT")
    [(query, calls)] = db.rows("SELECT query, calls FROM pg_stat_statements WHERE query ~ 'id >'")
    assert (query, calls) == ("SELECT id FROM t AT (OFFSET => $1) WHERE id > $2", 3)


def test_plain_forms_without_native_syntax(make_cluster):
    db = make_cluster({"fuse.native_syntax": "off"}).create_database()
    with pytest.raises(psycopg.errors.SyntaxError):
        db.execute("SHOW STREAMS LIKE 's'")
    take_tour(db, through_extended_protocol(db), native=False)
