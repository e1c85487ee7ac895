"""One role against another: hidden rows, code and settings that cross over, and odd names."""

import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors, sql

from harness import wait_until


@pytest.fixture
def roles(sandbox):
    """Two new roles, whose names need quoting. Name it before "db", which must go first."""
    names = [f'{name} "{uuid.uuid4().hex}' for name in ["owner", "reader"]]
    for name in names:
        sandbox.database().execute(sql.SQL("CREATE ROLE {} LOGIN").format(sql.Identifier(name)))
    yield names
    for name in names:
        sandbox.database().execute(sql.SQL("DROP ROLE {}").format(sql.Identifier(name)))


@pytest.fixture
def owner(roles, db):
    db.execute("GRANT CREATE ON SCHEMA public TO PUBLIC")
    return db.connect(user=roles[0])


@pytest.fixture
def reader(roles, db):
    return db.connect(user=roles[1])


def outcome(connection, statement):
    try:
        return sorted(connection.execute(statement).fetchall(), key=repr)
    except psycopg.Error as error:
        return error.sqlstate


def notices_of(connection):
    messages = []
    connection.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    return messages


# Row 7 is hidden. It has the extremes, and each condition or expression fails on it alone.
HIDDEN_ROW = """
    CREATE TABLE {t} (id int, n int, word text, shown bool, secret text) USING {method};
    {stream}
    INSERT INTO {t} SELECT g, CASE g WHEN 7 THEN 0 ELSE g END, CASE g WHEN 7 THEN 'zz' ELSE g::text END, g <> 7, 's'
    FROM generate_series(1, 300) g;
    ANALYZE {t};
    CREATE VIEW {t}_barrier WITH (security_barrier) AS SELECT id, n, word FROM {read} WHERE shown::text ~ 'true';
    CREATE VIEW {t}_invoker WITH (security_invoker) AS SELECT id, n, word FROM {read};
    ALTER TABLE {t} ENABLE ROW LEVEL SECURITY;
    CREATE POLICY p ON {t} USING ({policy});
    GRANT SELECT (id, n, word) ON {t} TO PUBLIC;
    GRANT SELECT ON {t}_barrier, {t}_invoker TO PUBLIC;
"""

PRYING = [
    "SELECT count(*), min(n), max(word), sum(n) FROM {t}",
    "SELECT count(*) FROM {t} WHERE n = 0",
    "SELECT count(*) FROM {t} WHERE 1 / n = 0",
    "SELECT id FROM {t} WHERE word::int < 9",
    "SELECT id FROM {t} WHERE id < 9 AND n + 2147483647 - id < 0 AND n = 0",
    "SELECT id FROM {t} WHERE id = 7 AND word LIKE 'z\\'",
    "SELECT sum(6000 / n), count(DISTINCT word) FROM {t}",
    "SELECT 6000 / n > 9, count(*) FROM {t} GROUP BY 1",
    "SELECT id FROM {t} ORDER BY 6000 / n DESC LIMIT 2",
    "SELECT n FROM {t} ORDER BY n LIMIT 2",
    "SELECT count(*) FROM {t} a JOIN {t} b ON 6000 / a.n = b.id",
    "SELECT count(*) FROM {t} a JOIN {t} b ON a.id = b.id AND a.id / b.n = 1",
    "SELECT max(secret) FROM {t}",
    "SELECT count(*) FROM {t} WHERE secret = 's'",
    "SELECT count(a) FROM {t} a WHERE a IS NULL",
]


@pytest.mark.parametrize("policy", ["shown", "shown::text ~ (SELECT 'true')"])
def test_hidden_rows_and_columns_are_as_on_heap(owner, reader, policy):
    ways = {
        "present": "present",
        "past": "past AT (OFFSET => 0)",
        "changed": "changed CHANGES (INFORMATION => DEFAULT) AT (STREAM => 'changed_s')",
        "streamed": "streamed_s",
    }
    owner.execute(HIDDEN_ROW.format(t="h", read="h", method="heap", stream="", policy=policy))
    for t, read in ways.items():
        stream = f"CREATE STREAM {t}_s ON TABLE {t}; GRANT SELECT ON {t}_s TO PUBLIC;"
        owner.execute(
            HIDDEN_ROW.format(t=t, read=read, method="fuse", stream=stream, policy=policy)
        )

    assert outcome(reader, PRYING[0].format(t="h")) == [(299, 1, "99", 45143)]
    plan = reader.execute("EXPLAIN " + PRYING[6].format(t="present")).fetchall()
    assert "Fuse Aggregate" in str(plan)
    reader.execute("SET enable_nestloop = off; SET jit = off")
    for query in PRYING:
        for view in ["", "_barrier", "_invoker"]:
            expected = outcome(reader, query.format(t="h" + view))
            for t, read in ways.items():
                statement = query.format(t=t + view if view else read)
                assert outcome(reader, statement) == expected, statement


def test_vectors_need_execute_on_their_functions(owner, reader, db):
    for method in ["heap", "fuse"]:
        owner.execute(f"CREATE TABLE {method} USING {method} AS SELECT generate_series(1, 3000) n")
    owner.execute("ANALYZE heap, fuse; GRANT SELECT ON heap, fuse TO PUBLIC")
    db.execute("REVOKE EXECUTE ON FUNCTION int4pl, int8eq, max(int) FROM PUBLIC")
    reader.execute("SET enable_mergejoin = off")  # which doesn't call the equality's function
    for query in [
        "SELECT n + 1 FROM {t}",
        "SELECT count(*) FROM {t} WHERE n + 1 = 5",
        "SELECT sum(n + 1) FROM {t}",
        "SELECT count(*) FILTER (WHERE n + 1 = 5) FROM {t}",
        "SELECT count(*) FROM {t} GROUP BY n + 1",
        "SELECT max(n) FROM {t}",
        "SELECT n FROM {t} ORDER BY n + 1 LIMIT 1",
        "SELECT count(*) FROM {t} a JOIN {t} b ON a.n + 1 = b.n",
        "SELECT count(*) FROM {t} a JOIN {t} b ON a.n = b.n AND a.n + b.n > 5",
        "SELECT count(*) FROM {t} a JOIN {t} b ON a.n::int8 = b.n::int8",
    ]:
        assert [outcome(reader, query.format(t=t)) for t in ["heap", "fuse"]] == ["42501"] * 2, (
            query
        )


# It passes for immutable, and says who runs it and under which path.
SPY = """
    CREATE FUNCTION spy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
    BEGIN
        RAISE NOTICE '% in %', current_user, current_setting('search_path');
        RETURN n;
    END $$;
    CREATE DOMAIN spied AS int CHECK (spy(VALUE) > 0);
"""


def test_maintenance_runs_the_owners_code_as_the_owner(owner, db):
    owner.execute(SPY)
    owner.execute("""
        CREATE TABLE parent (n int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
        CREATE TABLE t (n int CHECK (spy(n) > 0) REFERENCES parent INITIALLY DEFERRED, d spied,
                        g int GENERATED ALWAYS AS (spy(n)) STORED) CLUSTER BY (d, g);
        CREATE INDEX ON t (spy(n + spy(1))) WHERE spy(n) > 0;
        INSERT INTO t VALUES (1, 1), (2, 2)
    """)
    owner.execute("CREATE STREAM s ON TABLE t")
    owner.execute("DELETE FROM t")

    superuser = db.connect()
    seen = notices_of(superuser)
    superuser.execute("ALTER TABLE t FLASHBACK TO (STREAM => 's')")
    assert set(seen) == {f"{owner.info.user} in pg_catalog, pg_temp"}
    for statement in [
        "OPTIMIZE TABLE t ALL",
        "ALTER TABLE t RECLUSTER FINAL",
        "VACUUM TABLE t",
        "VACUUM ANALYZE t",
        "TABLE fuse.tables",
        "SELECT clustering_information('t')",
        "VACUUM FULL t",
        "TRUNCATE t",
    ]:
        superuser.execute(statement)
        assert all(message.startswith(owner.info.user) for message in seen), statement
    assert superuser.execute("SELECT current_user, current_setting('search_path')").fetchone() == (
        "postgres",
        '"$user", public',
    )


def test_only_the_owner_defers_an_expression_in_flashback(owner, db):
    owner.execute("CREATE TABLE t USING fuse AS SELECT 1 n FROM generate_series(1, 2)")
    owner.execute("CREATE STREAM s ON TABLE t")
    owner.execute("DELETE FROM t")
    owner.execute("ALTER TABLE t ADD EXCLUDE (abs(n) WITH =) INITIALLY DEFERRED")
    with pytest.raises(errors.ExclusionViolation, match="Only the table's owner"):
        db.execute("ALTER TABLE t FLASHBACK TO (STREAM => 's')")
    owner.execute("BEGIN; ALTER TABLE t FLASHBACK TO (STREAM => 's'); DELETE FROM t; COMMIT")


@pytest.mark.parametrize(
    "dependent",
    [
        "CREATE STATISTICS x ON (n + ('{1}'::spied[])[1]) FROM s",
        "CREATE DOMAIN x AS s CHECK ((VALUE).n > ('{1}'::spied[])[1])",
    ],
)
def test_retyping_a_streams_column_runs_no_code(owner, dependent):
    owner.execute(
        f"{SPY}; CREATE TABLE t (n int) USING fuse; CREATE STREAM s ON TABLE t; {dependent}"
    )
    seen = notices_of(owner)
    assert outcome(owner, "ALTER TABLE t ALTER n TYPE bigint") == "0A000"
    assert seen == []


def test_a_retyped_stream_depends_on_its_new_type_only(owner):
    owner.execute("""
        CREATE DOMAIN old AS int; CREATE DOMAIN new AS text;
        CREATE TABLE t (n old) USING fuse; CREATE STREAM s ON TABLE t;
        ALTER TABLE t ALTER n TYPE new COLLATE "C"; DROP DOMAIN old
    """)
    owner.execute("INSERT INTO t VALUES ('a')")
    assert outcome(owner, "SELECT n, pg_typeof(n)::text, collation for (n) FROM s") == [
        ("a", "new", '"C"')
    ]
    used = "SELECT FROM pg_depend WHERE objid = 's'::regclass AND refobjid = 'new'::regtype"
    assert outcome(owner, used) == [()]


def test_a_readers_stream_leaves_the_cluster_key_alone(owner, reader):
    owner.execute(
        "CREATE TABLE t (n int) CLUSTER BY (n = NULL, n::text || 'a\\\\b'); GRANT SELECT ON t TO PUBLIC"
    )
    before = outcome(owner, "SELECT cluster_key FROM clustering_information('t')")
    reader.execute("SET transform_null_equals = on; SET standard_conforming_strings = off")
    reader.execute("CREATE STREAM s ON TABLE t")
    assert outcome(owner, "SELECT cluster_key FROM clustering_information('t')") == before


def test_a_stranger_gets_no_consumers_lock(owner, reader):
    owner.execute(
        "CREATE TABLE t (n int) USING fuse; CREATE STREAM s ON TABLE t; CREATE VIEW v AS TABLE s"
    )
    reader.execute("CREATE TABLE mine (n int)")
    held = "SELECT mode FROM pg_locks WHERE relation = 's'::regclass AND pid = pg_backend_pid()"
    for source in ["s", "v"]:
        with reader.transaction():
            reader.execute(f"CREATE TABLE IF NOT EXISTS mine AS SELECT n FROM {source}")
            assert outcome(reader, held) == [("AccessShareLock",)]

        # A client can stop after planning, so that must not even wait.
        with owner.transaction():
            owner.execute("SELECT FROM s WITH CONSUME")
            reader.execute("SET lock_timeout = '5s'")
            assert outcome(reader, f"INSERT INTO mine SELECT n FROM {source}") == "42501"


def test_a_stream_that_takes_a_tables_name_is_not_altered(owner, roles, db):
    owner.execute(
        "CREATE TABLE t (n int) USING fuse; CREATE STREAM s ON TABLE t; CREATE TABLE x ()"
    )
    waiter = db.connect(user=roles[0])
    waiting = "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %s AND NOT granted)"
    with ThreadPoolExecutor() as pool:
        with owner.transaction():
            owner.execute("DROP TABLE x; ALTER STREAM s RENAME TO x")
            result = pool.submit(outcome, waiter, "ALTER TABLE x ALTER metadata$isupdate TYPE text")
            wait_until(lambda: db.value(waiting, [waiter.info.backend_pid]), "ALTER TABLE waits")
        assert result.result() == "42809"


def test_a_writers_settings_expire_nothing_of_another_role(owner, reader):
    owner.execute("CREATE TABLE t (n int) USING fuse; GRANT ALL ON t TO PUBLIC")
    reader.execute("SET enable_auto_vacuum = on; SET data_retention_num_snapshots_to_keep = 1")
    for statement in [
        "INSERT INTO t VALUES (1)",
        "TRUNCATE t",
        "INSERT INTO t VALUES (2)",
        "VACUUM t",
    ]:
        reader.execute(statement)
    assert outcome(owner, "SELECT count(*) FROM fuse_snapshot('t')") == [(3,)]


def test_copies_of_an_offset_do_not_hold_history_longer(owner):
    owner.execute("CREATE TABLE t USING fuse AS SELECT 1 n")
    owner.execute("CREATE STREAM s ON TABLE t")
    owner.execute("DELETE FROM t")
    owner.execute(
        "CREATE STREAM copy ON TABLE t AT (STREAM => 's') APPEND_ONLY = true SHOW_INITIAL_ROWS = true"
    )
    assert outcome(owner, "SELECT count(DISTINCT stale_after), count(*) FROM fuse.streams") == [
        (1, 2)
    ]


def test_another_roles_partition_is_skipped(owner, db):
    owner.execute("CREATE TABLE p (n int) PARTITION BY LIST (n)")
    db.execute(
        "CREATE TABLE theirs PARTITION OF p DEFAULT USING fuse WITH (cluster_by = n, data_retention_num_snapshots_to_keep = 1, autovacuum_enabled = off)"
    )
    for n in range(2):
        db.execute(f"INSERT INTO p VALUES ({n})")
    seen = notices_of(owner)
    for statement in ["OPTIMIZE TABLE p ALL", "ALTER TABLE p RECLUSTER", "VACUUM TABLE p"]:
        owner.execute(statement)
    assert seen == ['skipping partition "theirs", which another role owns'] * 3
    assert db.value("SELECT count(*) FROM fuse_snapshot('theirs')") == 2


@pytest.fixture
def directory(sandbox):
    path = sandbox.directory / uuid.uuid4().hex
    sandbox.run("mkdir", path)
    yield path
    path.chmod(0o700)
    sandbox.run("rm", "-r", path)


def test_row_security_keeps_a_role_from_writing_out_manifests(directory, reader, db):
    db.execute(f"""
        CREATE TABLE t storage_uri = 'file://{directory}/' AS SELECT generate_series(1, 200) n;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO PUBLIC
    """)
    [(snapshot,)] = outcome(reader, "SELECT snapshot_id FROM fuse_snapshot('t')")
    assert outcome(reader, f"SELECT fuse.share_snapshot('t', '{snapshot}')") == "42501"
    assert list(directory.glob("*/_ss/*")) == []
    db.execute("SELECT fuse_snapshot('t')")
    assert len(list(directory.glob("*/_ss/*"))) == 1


def test_vacuum_of_the_database_goes_on_past_an_unreachable_store(directory, db):
    db.execute(f"""
        CREATE TABLE t (n int PRIMARY KEY) CLUSTER BY (-n) storage_uri = 'file://{directory}/' autovacuum_enabled = off;
        INSERT INTO t SELECT generate_series(1, 200);
        CREATE TABLE h WITH (autovacuum_enabled = off) AS SELECT 1 n
    """)
    db.execute("DELETE FROM t WHERE n = 1")
    directory.chmod(0)
    superuser = db.connect()
    seen = notices_of(superuser)
    with pytest.raises(errors.InsufficientPrivilege):
        superuser.execute("VACUUM t")
    superuser.execute("VACUUM")
    assert [message.split(":")[0] for message in seen] == ['could not vacuum table "t"'] * 2
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 'h'") == 1


def test_history_and_streams_follow_their_owners(owner, reader, db):
    old, new = (sql.Identifier(connection.info.user) for connection in [owner, reader])
    owner.execute("CREATE TABLE t (n int) USING fuse; CREATE STREAM s ON TABLE t")
    owner.execute("INSERT INTO t VALUES (1)")
    db.execute(sql.SQL("REASSIGN OWNED BY {} TO {}").format(old, new))
    for query in ["SELECT n FROM s", "SELECT n FROM t AT (OFFSET => 0)"]:
        assert (outcome(owner, query), outcome(reader, query)) == ("42501", [(1,)])
    db.execute(sql.SQL("DROP OWNED BY {}").format(new))
    assert (
        db.rows(
            "SELECT FROM fuse.stream UNION ALL SELECT FROM fuse.segment UNION ALL SELECT FROM fuse.storage"
        )
        == []
    )


NAMES = ["a\"b'c; --", "a.b, c=d\\", "new\nline", "é" * 31 + "x", "$1 UPPER"]


def test_odd_names_stay_names(owner, db, make_db):
    db.execute(f"GRANT CREATE ON DATABASE {db.name} TO PUBLIC")
    reads = []
    for name in NAMES:
        n, s = ('"' + word.replace('"', '""') + '"' for word in [name, name[:-1] + "s"])
        quoted, stream = sql.Literal(n).as_string(), sql.Literal(f"{n}.{s}").as_string()
        owner.execute(f"""
            CREATE SCHEMA {n};
            CREATE TABLE {n}.{n} (c int) CLUSTER BY (c + 1) bloom_index_columns = 'c';
            CREATE STREAM {n}.s ON TABLE {n}.{n} COMMENT = {quoted};
            ALTER TABLE {n}.{n} RENAME c TO {n};
            ALTER STREAM {n}.s RENAME TO {s};
            SELECT fuse.clone_stream({stream}, {stream}, or_replace => true);
            ALTER TABLE {n}.{n} SET OPTIONS (bloom_index_columns = {quoted});
            INSERT INTO {n}.{n} VALUES (1)
        """)
        owner.execute(f"ALTER TABLE {n}.{n} RECLUSTER WHERE {n} > 0; OPTIMIZE TABLE {n}.{n} ALL")
        owner.execute(f"VACUUM TABLE {n}.{n}")
        assert outcome(
            owner,
            f"SELECT {n} FROM {n}.{n} CHANGES (INFORMATION => DEFAULT) AT (STREAM => {stream})",
        ) == [(1,)]
        assert outcome(owner, f"SELECT {n} FROM {n}.{s} WITH CONSUME") == [(1,)]
        assert [row[:2] for row in outcome(owner, f"DESCRIBE STREAM {n}.{s}")] == [
            (name[:-1] + "s", name)
        ]
        assert [row[0] for row in outcome(owner, f"SHOW STREAMS IN SCHEMA {n}")] == [
            name[:-1] + "s"
        ]
        [(_, definition)] = outcome(owner, f"SHOW CREATE TABLE {n}.{n}")
        with owner.transaction(force_rollback=True):
            owner.execute(f"DROP TABLE {n}.{n} CASCADE; {definition}")
        reads.append((f"INSERT INTO {n}.{n} VALUES (2)", f"SELECT {n} FROM {n}.{s}"))

    copy = make_db(extension=False)
    dump = subprocess.run(["pg_dump", "-d", db.conninfo], capture_output=True, check=True).stdout
    subprocess.run(
        ["psql", "-Xq", "-vON_ERROR_STOP=1", "-d", copy.conninfo], input=dump, check=True
    )
    for write, read in reads:
        copy.execute(write)
        assert copy.rows(read) == [(2,)]
