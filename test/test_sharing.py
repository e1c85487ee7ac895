"""snapshot_loc within a database: a table that starts as another's snapshot, and outlives it."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import wait_until

COLUMNS = "id int NOT NULL, v text"
SHORT = "autovacuum_enabled = off, data_retention_num_snapshots_to_keep = 1, row_per_block = 700"


def location(db, table="s", back=0):
    query = "SELECT snapshot_location FROM fuse_snapshot(%s::regclass) OFFSET %s LIMIT 1"
    return db.value(query, [table, back])


def share(db, name, source="s", columns=COLUMNS, kind="", options=SHORT):
    db.execute(
        f"CREATE {kind} TABLE {name} ({columns}) USING fuse"
        f" WITH ({options}, snapshot_loc = '{location(db, source)}')"
    )


def rows(db, table, columns="id, v"):
    return db.rows(f"SELECT {columns} FROM {table} ORDER BY 1")


def fill(db, kind="", options=SHORT):
    """Make s, with Parquet and inline blocks, updates and deletions, and return its rows."""
    db.execute(f"CREATE {kind} TABLE s ({COLUMNS}) USING fuse WITH ({options})")
    db.execute("INSERT INTO s SELECT g, md5(g::text) FROM generate_series(1, 2000) g")
    db.execute("INSERT INTO s VALUES (0, NULL), (-1, 'inline')")
    db.execute("UPDATE s SET v = 'new' WHERE id % 9 = 1")
    db.execute("DELETE FROM s WHERE id % 7 = 3")
    return rows(db, "s")


def churn(db):
    """Replace all blocks of s, and write over whatever vacuum frees."""
    for _ in range(3):
        db.execute("UPDATE s SET v = md5(v)")
        db.execute("VACUUM s")


def size(db, table):
    return db.value("SELECT pg_relation_size(%s)", [table])


def test_starts_as_the_snapshot_and_is_its_own(db):
    expected = fill(db, options="row_per_block = 700")
    db.execute("TRUNCATE s")
    db.execute(
        f"CREATE TABLE t ({COLUMNS}) change_tracking = true snapshot_loc = '{location(db, back=1)}'"
    )
    assert rows(db, "t") == expected
    assert size(db, "t") == 8192
    assert "snapshot_loc" not in db.rows("SHOW CREATE TABLE t")[0][1]
    [(first, count)] = db.rows("SELECT snapshot_id, row_count FROM fuse_snapshot('t')")
    assert count == len(expected)

    db.execute("CREATE STREAM changes ON TABLE t")
    db.execute("UPDATE t SET v = 'mine' WHERE id = 1; INSERT INTO t VALUES (5000, 'x')")
    assert db.rows("SELECT id, v, metadata$action FROM changes ORDER BY 1, 2") == [
        (1, "mine", "INSERT"),
        (1, "new", "DELETE"),
        (5000, "x", "INSERT"),
    ]
    db.execute("OPTIMIZE TABLE t COMPACT")
    assert rows(db, f"t AT (SNAPSHOT => '{first}')") == expected
    assert rows(db, "s") == []


def test_columns(db):
    fill(db)
    db.execute("ALTER TABLE s DROP v, ADD n numeric DEFAULT 1.50, ADD w text, ADD gone int")
    db.execute("INSERT INTO s SELECT g, g, 'w' || g, 7 FROM generate_series(3000, 3400) g")
    db.execute("ALTER TABLE s DROP gone")
    share(db, "t", columns="w text, n numeric NOT NULL DEFAULT 9, id int")
    db.execute("ALTER TABLE t ADD a int, ADD b int DEFAULT 4")
    share(db, "u", "t", "b int, id int, a int, n numeric, w text")
    for query in [
        "SELECT id, n::text, w, {} FROM {} ORDER BY 1",
        "SELECT id, {} FROM {} WHERE w = 'w3100' OR n = 3200 ORDER BY 1",
        "SELECT min(id), max(n), count(w), count(n), {} FROM {}",
    ]:
        expected = db.rows(query.format("1", "s"))
        assert db.rows(query.format("1", "t")) == db.rows(query.format("1", "u")) == expected
    assert db.rows("SELECT id FROM u WHERE w = 'w3100'") == [(3100,)]
    assert db.rows("SELECT DISTINCT a, b FROM t UNION SELECT a, b FROM u") == [(None, 4)]

    for columns, message in [
        ("id bigint, n numeric, w text", 'column "id" has type bigint, but type integer'),
        ("id int, n numeric(5), w text", 'column "n" has type'),
        ("id int, n numeric", 'lacks the snapshot\'s column "w"'),
        ("id int, n numeric, w text, v text", 'no column "v"'),
    ]:
        with pytest.raises((errors.DatatypeMismatch, errors.UndefinedColumn), match=message):
            share(db, "bad", columns=columns)


def test_constraints(db):
    fill(db)
    db.execute("CREATE TABLE keys (id int PRIMARY KEY); INSERT INTO keys SELECT id FROM s")
    db.execute("CREATE TABLE few AS SELECT 1 AS id; ALTER TABLE few ADD PRIMARY KEY (id)")
    db.execute("CREATE TABLE p (id int, v text) PARTITION BY RANGE (id)")
    for columns, error in [
        ("id int, v text NOT NULL", errors.NotNullViolation),
        ("id int CHECK (id < 2000), v text", errors.CheckViolation),
        ("id int, v text UNIQUE", errors.UniqueViolation),
        ("id int, v text, EXCLUDE (v WITH =)", errors.ExclusionViolation),
        ("id int REFERENCES few, v text", errors.ForeignKeyViolation),
        ("id int REFERENCES few INITIALLY DEFERRED, v text", errors.ForeignKeyViolation),
        ("id int, v text GENERATED ALWAYS AS (md5(id::text)) STORED", errors.CheckViolation),
    ]:
        with pytest.raises(error):
            share(db, "bad", columns=columns)
    with pytest.raises(errors.CheckViolation, match="partition"):
        db.execute(
            "CREATE TABLE bad PARTITION OF p FOR VALUES FROM (0) TO (9) USING fuse"
            f" WITH (snapshot_loc = '{location(db)}')"
        )

    # Deleted rows don't count.
    share(db, "t", columns="id int PRIMARY KEY REFERENCES keys CHECK (id <> 3), v text")
    db.execute("SET enable_seqscan = off")
    assert db.rows("SELECT v FROM t WHERE id = 19") == [("new",)]
    with pytest.raises(errors.UniqueViolation):
        db.execute("INSERT INTO t VALUES (19, 'again')")


@pytest.mark.parametrize("key", ["serial", "int GENERATED ALWAYS AS IDENTITY"])
@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_sequences_go_on_after_the_rows(db, key, level):
    fill(db)
    db.execute(f"SET default_transaction_isolation = '{level}'")
    share(db, "t", columns=f"id {key}, v text")
    assert db.value("INSERT INTO t (v) VALUES ('next') RETURNING id") == 2001


def test_privileges_and_misuse(db):
    expected = fill(db)
    role = f"r_{db.name}"
    create = f"CREATE TABLE t ({COLUMNS}) snapshot_loc = '{location(db)}'"
    db.execute(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}")
    user = db.connect()
    user.execute(f"SET ROLE {role}")
    for change in [
        f"GRANT SELECT (id) ON s TO {role}",
        f"GRANT SELECT (v) ON s TO {role}; ALTER TABLE s ENABLE ROW LEVEL SECURITY",
    ]:
        db.execute(change)
        with pytest.raises(errors.InsufficientPrivilege):
            user.execute(create)
    db.execute("ALTER TABLE s DISABLE ROW LEVEL SECURITY")
    user.execute(create)
    assert user.execute("SELECT * FROM t ORDER BY 1").fetchall() == expected
    with pytest.raises(errors.FeatureNotSupported, match="inherited"):
        user.execute("SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t') LIMIT 1")
    db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")

    old = location(db)
    with pytest.raises(errors.FeatureNotSupported):
        db.execute(f"ALTER TABLE s SET (snapshot_loc = '{old}')")
    with pytest.raises(errors.FeatureNotSupported):
        db.execute(f"CREATE TABLE t USING fuse WITH (snapshot_loc = '{old}') AS SELECT 1")
    churn(db)
    with pytest.raises(errors.DatetimeFieldOverflow, match="does not reach back"):
        db.execute(create)
    db.execute("DROP TABLE s")
    with pytest.raises(errors.UndefinedObject):
        db.execute(create)


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE s",
        "VACUUM FULL s",
        "ALTER TABLE s ALTER id TYPE bigint",
        "ALTER TABLE s SET ACCESS METHOD heap",
        "ALTER TABLE s SET UNLOGGED",
        "DROP TABLE s",
        "ALTER TABLE s SET SCHEMA doomed; DROP SCHEMA doomed CASCADE",
    ],
)
def test_outlives(db, statement):
    expected = fill(db)
    db.execute("CREATE SCHEMA doomed")
    share(db, "t")
    share(db, "u", "t")
    churn(db)
    db.execute(statement)
    db.execute("VACUUM")
    db.close()
    assert rows(db, "t") == expected
    share(db, "w", "t")
    db.execute("DROP TABLE t")
    db.execute("VACUUM FULL u")
    db.close()
    assert rows(db, "u") == rows(db, "w") == expected
    db.execute("DROP TABLE u, w")
    assert db.value("SELECT count(*) FROM fuse.loan") == 0


@pytest.mark.parametrize(("source", "target"), [("TEMP", ""), ("UNLOGGED", ""), ("", "TEMP")])
def test_copies_unless_both_are_permanent(db, source, target):
    expected = fill(db, source)
    share(db, "t", kind=target)
    assert db.value("SELECT bool_and(holder = borrower) FROM fuse.loan")
    (db if source else db.connect()).execute("DROP TABLE s")
    assert rows(db, "t") == expected


def test_readers_during_drop(db):
    expected = fill(db)
    share(db, "t")
    old, waiting, dropper = db.connect(), db.connect(), db.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    query = "SELECT * FROM t ORDER BY 1"

    for end, reader in [("ROLLBACK", db.connect()), ("COMMIT", waiting)]:
        dropper.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM t; FETCH 1 FROM c; DROP TABLE s")
        assert len(dropper.execute("FETCH ALL FROM c").fetchall()) == len(expected) - 1
        with ThreadPoolExecutor() as pool:
            result = pool.submit(reader.execute, query)
            blocked = f"SELECT pg_blocking_pids({reader.info.backend_pid})"
            wait_until(lambda blocked=blocked: db.value(blocked), "the reader waits")
            dropper.execute(end)
            assert result.result().fetchall() == expected
        db.execute("VACUUM t")

    db.execute("DELETE FROM t")
    for _ in range(3):
        db.execute("VACUUM t")
    assert old.execute(query).fetchall() == expected


def test_space_standby_crash_and_dump(make_cluster):
    cluster = make_cluster({"autovacuum": "off"})
    db = cluster.create_database()
    expected = fill(db)
    share(db, "t")
    share(db, "u")
    churn(db)
    held = "SELECT history_bytes FROM fuse.tables WHERE name = 's'"
    assert db.value(held) > 0
    standby = make_cluster(standby_of=cluster)
    assert rows(standby.database("test"), "t") == expected

    dump = subprocess.check_output(["pg_dump", "-t", "t", db.conninfo], text=True)
    assert "snapshot_loc" not in dump
    assert "-1\tinline" in dump

    db.execute("TRUNCATE u")
    for _ in range(2):
        db.execute("VACUUM u")
    assert db.value("SELECT count(DISTINCT borrower) FROM fuse.loan") == 1

    db.execute("SET allow_in_place_tablespaces = on")
    db.execute("CREATE TABLESPACE elsewhere LOCATION ''")
    db.execute("ALTER TABLE s SET TABLESPACE elsewhere")
    assert rows(db, "t") == expected

    db.execute("CREATE ROLE leaver; ALTER TABLE s OWNER TO leaver; DROP OWNED BY leaver")
    standby.catch_up(cluster)
    standby.disconnect()
    assert rows(standby.database("test"), "t") == expected
    cluster.restart("immediate")
    assert rows(db, "t") == expected


def test_bloom_filters_follow_their_columns(db):
    db.execute("CREATE TABLE s (a jsonb, b jsonb, c char(9), d char(9)) USING fuse")
    db.execute(
        "INSERT INTO s SELECT jsonb_build_object('k', 'a' || g), jsonb_build_object('k', 'b' || g),"
        " 2 * g, 2 * g + 1 FROM generate_series(1, 2000) g"
    )
    share(db, "t", columns="b jsonb, a jsonb, d char(9), c char(9)")
    for condition in ["a->>'k' = 'a77'", "b->>'k' = 'b77'", "c = '154'", "d = '155'"]:
        assert db.rows(f"SELECT c::int FROM t WHERE {condition}") == [(154,)]


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE INDEX ON t (spy(id))",
        "CREATE INDEX ON t (v) WHERE spy(id) > 0",
        "ALTER TABLE t CLUSTER BY (1 / (id % 7 - 3)); ALTER TABLE t RECLUSTER FINAL",
    ],
)
def test_no_expression_sees_a_row_that_the_source_deleted(db, statement):
    expected = fill(db)
    db.execute(
        "CREATE FUNCTION spy(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql"
        " AS 'BEGIN ASSERT id % 7 <> 3; RETURN id; END'"
    )
    old = db.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    share(db, "t", columns=f"{COLUMNS}, EXCLUDE (spy(id) WITH =)")
    for part in statement.split(";"):
        db.execute(part)
    db.execute("OPTIMIZE TABLE t COMPACT")
    assert rows(db, "t") == expected
    assert db.value("SELECT row_count FROM fuse_snapshot('t') LIMIT 1") == len(expected)

    # A snapshot from before the table must know which of its rows are there, too.
    old.execute("CREATE UNIQUE INDEX ON t (spy(id)); INSERT INTO t VALUES (5000, 'x')")
    with pytest.raises(errors.UniqueViolation):
        old.execute("CREATE UNIQUE INDEX ON t (v)")


def test_creation_that_is_still_open(db):
    expected = fill(db)
    share(db, "t")
    create = f"CREATE TABLE u ({COLUMNS}) snapshot_loc = '{location(db, 't')}'"
    db.execute("BEGIN")
    db.execute(create)
    db.execute(f"PREPARE TRANSACTION '{db.name}'")
    churn(db)
    db.execute("DELETE FROM t")
    for _ in range(3):
        db.execute("VACUUM t, s")
    dropper = db.connect()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(dropper.execute, "DROP TABLE s")
        blocked = f"SELECT pg_blocking_pids({dropper.info.backend_pid})"
        wait_until(lambda: db.value(blocked), "the DROP waits")
        db.execute(f"COMMIT PREPARED '{db.name}'")
        result.result()
    assert rows(db, "u") == expected


def test_refresh_in_the_creating_transaction(db):
    expected = fill(db)
    db.execute("CREATE MATERIALIZED VIEW m USING fuse AS TABLE s")
    db.execute("BEGIN")
    share(db, "t", "m", "id int PRIMARY KEY, v text")
    db.execute("SAVEPOINT a; DROP MATERIALIZED VIEW m; ROLLBACK TO a")
    db.execute("REFRESH MATERIALIZED VIEW m WITH NO DATA; COMMIT")
    db.execute("VACUUM t")
    db.close()
    assert rows(db, "t") == expected
