"""Fuse tables can subscribe to a publication, but can't be in one."""

import psycopg
import pytest

from harness import wait_until

SETTINGS = {"wal_level": "logical", "wal_retrieve_retry_interval": "50ms", "fuse.worker": "off"}
MANIFEST_ROWS = "SELECT count(*) FROM fuse.segment"
CONSUME = """
    WITH change AS (SELECT * FROM changes)
    INSERT INTO ledger
    SELECT id, v, CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END FROM change
"""
TRANSACTIONS = [
    "INSERT INTO t SELECT n, 'new' FROM generate_series(101, 150) n",
    "UPDATE t SET v = v || '!' WHERE id % 7 = 0; DELETE FROM t WHERE id % 5 = 0",
    "UPDATE t SET id = -id WHERE id < 10",
    # Rows that the same transaction wrote, and so are still buffered.
    """INSERT INTO t VALUES (200, 'a'), (201, NULL); UPDATE t SET v = 'b' WHERE id = 200;
       UPDATE t SET v = 'c' WHERE id = 200; DELETE FROM t WHERE id = 201""",
    # The second change does not send the toasted value again.
    """UPDATE t SET v = (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)
       WHERE id = 200; UPDATE t SET id = 202 WHERE id = 200""",
    "INSERT INTO t VALUES (300, 'gone'); TRUNCATE t; INSERT INTO t VALUES (11, 'again')",
    """TRUNCATE t; INSERT INTO t VALUES (1, 'gone'); TRUNCATE t;
       INSERT INTO t VALUES (1, 'kept'), (2, 'kept'); UPDATE t SET v = 'last' WHERE id = 2""",
]


class Link:
    """Two databases of one cluster, of which the second subscribes to all tables of the first."""

    def __init__(self, cluster):
        self.source = cluster.create_database("source")
        self.target = cluster.create_database("target")
        for db in self.source, self.target:
            db.execute("CREATE TABLE mark (n int) USING heap")

    def subscribe(self, options="streaming = off"):
        self.source.execute("CREATE PUBLICATION p FOR ALL TABLES")
        self.source.execute("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
        self.target.execute(
            f"CREATE SUBSCRIPTION s CONNECTION '{self.source.conninfo}' PUBLICATION p"
            f" WITH (create_slot = false, {options})"
        )
        self.wait()

    def wait(self):
        def is_ready():
            # The workers hand a table over when there is something to apply.
            self.source.execute("INSERT INTO mark VALUES (1)")
            return self.target.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")

        wait_until(is_ready, "the tables are copied")
        count = "SELECT count(*) FROM mark"
        wait_until(lambda: self.target.value(count) == self.source.value(count), "all is applied")


@pytest.mark.parametrize("identity", ["key", "full"])
def test_subscription_feeds_tables_and_streams(make_cluster, identity):
    link = Link(make_cluster(SETTINGS))
    source, target = link.source, link.target
    key = "" if identity == "full" else "PRIMARY KEY"
    for table in "t", "untracked":
        source.execute(f"CREATE TABLE {table} (id int {key}, v text) USING heap")
        target.execute(f"CREATE TABLE {table} (id int {key}, v text) USING fuse")
        if identity == "full":
            source.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        source.execute(f"INSERT INTO {table} SELECT n % 100, n FROM generate_series(1, 100) n")
        if identity == "full":
            source.execute(f"INSERT INTO {table} SELECT * FROM {table} WHERE id < 20")
    target.execute("CREATE STREAM changes ON TABLE t; CREATE TABLE ledger (id int, v text, n int)")
    link.subscribe()

    past = []
    for transaction in ["SELECT", *TRANSACTIONS]:
        source.execute(transaction)
        source.execute(transaction.replace(" t ", " untracked ").replace(" t;", " untracked;"))
        link.wait()
        rows = source.rows("SELECT * FROM t ORDER BY 1, 2")
        past.append((target.value("SELECT clock_timestamp()::text"), rows))
        assert target.rows("SELECT * FROM t ORDER BY 1, 2") == rows
        assert target.rows("SELECT * FROM untracked ORDER BY 1, 2") == rows
        target.execute(CONSUME)
        assert target.rows(
            "SELECT id, v, sum(n) FROM ledger GROUP BY 1, 2 HAVING sum(n) <> 0 ORDER BY 1, 2"
        ) == source.rows("SELECT id, v, count(*) FROM t GROUP BY 1, 2 ORDER BY 1, 2")

    for time, rows in past:
        for table in "t", "untracked":
            query = f"SELECT * FROM {table} AT (TIMESTAMP => '{time}'::timestamptz) ORDER BY 1, 2"
            assert target.rows(query) == rows


def test_large_and_prepared_transactions_reach_partitions(make_cluster):
    link = Link(make_cluster({**SETTINGS, "logical_decoding_work_mem": "64kB"}))
    source, target = link.source, link.target
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v int) USING heap")
    target.execute("""
        CREATE TABLE t (v int, id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (0) USING fuse;
        CREATE TABLE high PARTITION OF t DEFAULT USING fuse;
    """)
    source.execute("INSERT INTO t SELECT n, 0 FROM generate_series(-500, 500) n")
    link.subscribe("streaming = on, two_phase = on")
    enabled = "SELECT subtwophasestate = 'e' FROM pg_subscription"
    wait_until(lambda: target.value(enabled), "two-phase commit is on")
    source.execute("""
        BEGIN;
        UPDATE t SET v = id;
        SAVEPOINT s; DELETE FROM t; ROLLBACK TO s;
        UPDATE t SET id = id - 2000 WHERE id % 3 = 0;
        DELETE FROM t WHERE id % 11 = 0;
        PREPARE TRANSACTION 'p'
    """)
    source.execute("COMMIT PREPARED 'p'")
    link.wait()
    query = "SELECT id, v FROM t ORDER BY id"
    assert target.rows(query) == source.rows(query)


def test_manifests_are_not_applied(make_cluster):
    link = Link(make_cluster(SETTINGS))
    source, target = link.source, link.target
    for db in source, target:
        db.execute("CREATE UNLOGGED TABLE f (id int PRIMARY KEY) USING fuse")
    source.execute("INSERT INTO f VALUES (1); CREATE STREAM changes ON TABLE f")
    link.subscribe()
    segments = target.value(MANIFEST_ROWS)

    target.execute("ALTER SUBSCRIPTION s REFRESH PUBLICATION")
    source.execute("INSERT INTO f VALUES (2); DELETE FROM f WHERE id = 1")
    link.wait()
    listed = "SELECT srrelid::regclass::text FROM pg_subscription_rel ORDER BY 1"
    assert target.rows(listed) == [("mark",)]
    assert target.value(MANIFEST_ROWS) == segments
    assert target.value("SELECT count(*) FROM fuse.stream") == 0
    assert target.rows("SELECT * FROM f") == []

    plain = source.cluster.create_database("plain", extension=False)
    plain.execute("CREATE TABLE mark (n int); CREATE TABLE f (id int)")
    with pytest.raises(psycopg.errors.InvalidSchemaName, match='"fuse"'):
        plain.execute(
            f"CREATE SUBSCRIPTION s2 CONNECTION '{source.conninfo}' PUBLICATION p"
            " WITH (create_slot = false)"
        )


@pytest.mark.parametrize("covered", ["ALL TABLES", "TABLES IN SCHEMA public"])
def test_a_subscriber_is_refused_a_publication_that_covers_a_fuse_table(make_cluster, covered):
    link = Link(make_cluster(SETTINGS))
    source, target = link.source, link.target
    link.subscribe()
    for db in source, target:
        db.execute("CREATE TABLE f (id int) USING fuse; CREATE TABLE h (id int) USING heap")
    source.execute(f"CREATE PUBLICATION q FOR {covered}; CREATE PUBLICATION named FOR TABLE h")
    create = f"CREATE SUBSCRIPTION s2 CONNECTION '{source.conninfo}' PUBLICATION"
    for copy in "true", "false":
        for statement in [
            f"{create} q WITH (create_slot = false, copy_data = {copy})",
            f"{create} named, q WITH (create_slot = false, copy_data = {copy})",
            f"ALTER SUBSCRIPTION s REFRESH PUBLICATION WITH (copy_data = {copy})",
            f"ALTER SUBSCRIPTION s SET PUBLICATION q WITH (copy_data = {copy})",
        ]:
            with pytest.raises(psycopg.Error, match='fuse table "f" cannot be in publication'):
                target.execute(statement)
    link.wait()
    assert ("f",) in source.rows("SELECT tablename FROM pg_publication_tables WHERE pubname = 'q'")

    source.execute("INSERT INTO h VALUES (1); ALTER PUBLICATION named ADD TABLE mark")
    target.execute("ALTER SUBSCRIPTION s SET PUBLICATION named")
    link.wait()
    assert target.rows("TABLE h") == [(1,)]


def test_a_subscriber_is_refused_a_copy_that_would_fall_behind(make_cluster):
    link = Link(make_cluster(SETTINGS))
    source, target = link.source, link.target
    for db in source, target:
        db.execute("""CREATE TABLE f (id int) USING heap; CREATE TABLE h (id int) USING heap;
            CREATE TABLE parent (id int) PARTITION BY LIST (id)""")
    source.execute("CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    source.execute("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    target.execute(
        f"CREATE SUBSCRIPTION s CONNECTION '{source.conninfo}' PUBLICATION p"
        " WITH (create_slot = false, enabled = false)"
    )
    source.execute("""DROP TABLE f; CREATE TABLE f (id int) USING fuse;
        CREATE TABLE part PARTITION OF parent DEFAULT USING fuse;
        INSERT INTO f VALUES (1); INSERT INTO h VALUES (1); INSERT INTO parent VALUES (1)""")
    target.execute("ALTER SUBSCRIPTION s ENABLE")
    for table in "f", "part":
        error = f'ERROR:  fuse table "{table}" cannot be in publication "p"'
        wait_until(lambda error=error: error in source.cluster.log.read_text(), "it is refused")

    def unready():
        source.execute("INSERT INTO mark VALUES (1)")
        return target.rows("""SELECT srrelid::regclass::text FROM pg_subscription_rel
            WHERE srsubstate <> 'r' ORDER BY 1""")

    wait_until(lambda: unready() == [("f",), ("parent",)], "the heap table is copied")
    assert target.rows("TABLE f UNION ALL TABLE parent") == []
    assert target.rows("TABLE h") == [(1,)]


@pytest.fixture
def tables(db):
    db.execute("""
        CREATE SCHEMA s;
        CREATE TABLE h (id int) USING heap;
        CREATE TABLE f (id int) USING fuse;
        CREATE TABLE parent (id int) PARTITION BY LIST (id);
        CREATE TABLE part PARTITION OF parent FOR VALUES IN (1) USING heap;
        CREATE UNLOGGED TABLE s.unlogged (id int) USING fuse;
    """)
    return db


def test_members_are_refused(tables):
    tables.execute("""CREATE PUBLICATION p FOR TABLE h, parent, TABLES IN SCHEMA s;
        CREATE TABLE s.heap (id int) USING heap; CREATE TABLE other (id int) PARTITION BY LIST (id);
        CREATE TABLE leaf PARTITION OF other DEFAULT USING fuse""")
    for statement in [
        "CREATE PUBLICATION q FOR TABLE h, f",
        "ALTER PUBLICATION p ADD TABLE f",
        "ALTER PUBLICATION p SET TABLE f",
        "ALTER PUBLICATION p ADD TABLE other",
        "CREATE PUBLICATION q FOR TABLE other",
        "ALTER TABLE h SET ACCESS METHOD fuse",
        "ALTER TABLE part SET ACCESS METHOD fuse",
        "ALTER TABLE s.heap SET ACCESS METHOD fuse",
        "CREATE PUBLICATION q FOR ALL TABLES; DROP PUBLICATION p; ALTER TABLE h SET ACCESS METHOD fuse",
        "CREATE TABLE d PARTITION OF parent FOR VALUES IN (2) USING fuse",
        "ALTER TABLE parent ATTACH PARTITION f FOR VALUES IN (3)",
        "ALTER TABLE parent ATTACH PARTITION other DEFAULT",
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="Use a stream"):
            tables.execute(statement)
    published = tables.rows("SELECT pubname, tablename FROM pg_publication_tables ORDER BY 2")
    assert published == [("p", "h"), ("p", "heap"), ("p", "part")]


def test_implicit_cover_warns(tables):
    connection = tables.connect()
    messages = []
    connection.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    for statement, table in [
        ("CREATE PUBLICATION p FOR TABLES IN SCHEMA s; ALTER TABLE parent SET SCHEMA s", None),
        ("CREATE TABLE outside (id int) USING fuse", None),
        ("CREATE TABLE s.heap (id int) USING heap", None),
        ("CREATE MATERIALIZED VIEW s.m USING fuse AS SELECT 1", None),
        ("CREATE TABLE s.a (id int) USING fuse", "a"),
        ("CREATE TABLE s.b USING fuse AS SELECT 1", "b"),
        ("EXPLAIN ANALYZE CREATE TABLE s.c USING fuse AS SELECT 1", "c"),
        ("CREATE TABLE d PARTITION OF s.parent FOR VALUES IN (2) USING fuse", "d"),
        ("ALTER TABLE s.parent ATTACH PARTITION f FOR VALUES IN (3)", "f"),
        ("ALTER TABLE s.unlogged SET LOGGED", "unlogged"),
        ("ALTER TABLE outside SET SCHEMA s", "outside"),
        ("ALTER PUBLICATION p ADD TABLE h", None),
        ("ALTER PUBLICATION p DROP TABLES IN SCHEMA s", None),
        ("ALTER PUBLICATION p ADD TABLES IN SCHEMA s", "f"),
        ("DROP PUBLICATION p; CREATE PUBLICATION p FOR ALL TABLES", "f"),
        ("CREATE TABLE e (id int) USING fuse", "e"),
        ("CREATE TEMP TABLE g (id int) USING fuse", None),
    ]:
        messages.clear()
        connection.execute(statement)
        warning = f'publication "p" will not publish the changes of fuse table "{table}"'
        assert [m for m in messages if "fuse" in m] == ([warning] if table else []), statement


def test_a_covered_table_needs_a_replica_identity_as_on_heap(tables):
    tables.execute("INSERT INTO f VALUES (1); CREATE PUBLICATION p FOR ALL TABLES")
    for table in "h", "f":
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="replica identity"):
            tables.execute(f"DELETE FROM {table}")

    # The extension's own tables are covered too, and all that changes them must go on working.
    tables.execute("ALTER TABLE f REPLICA IDENTITY FULL; CREATE STREAM changes ON TABLE f")
    tables.execute("UPDATE f SET id = 2")
    tables.execute("INSERT INTO h SELECT id FROM changes")
    tables.execute("OPTIMIZE TABLE f COMPACT")
    tables.execute("VACUUM f")
    tables.execute("DROP TABLE f CASCADE")
    assert tables.rows("SELECT * FROM h ORDER BY 1") == [(1,), (2,)]
