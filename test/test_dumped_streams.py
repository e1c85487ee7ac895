"""A dump carries a stream's unread changes, and a restore neither loses nor repeats a change."""

import subprocess
import threading
from collections import Counter
from random import Random

import psycopg
import pytest

from test_dump import copy_plain, run
from test_extension_update import DEFINITIONS, write_typed

STALE = psycopg.errors.ObjectNotInPrerequisiteState


def drain(db, stream, columns="id, metadata$action"):
    """Consume a stream to its end, and return its windows."""
    windows = []
    while db.value(f"SELECT system$stream_has_data('{stream}')"):
        windows.append(sorted(db.rows(f"SELECT {columns} FROM {stream} WITH CONSUME")))
    return windows


@pytest.fixture
def restore(make_db, tmp_path):
    """Copies a database by way of a dump."""

    def copy(source, *options):
        target = make_db(extension=False)
        copy_plain(source, target, tmp_path / "dump", *options)
        return target

    return copy


@pytest.fixture
def source(db):
    """A table of 1, 3, 4 and 5, whose stream has not read that 2 went and 5 came."""
    db.execute("""CREATE TABLE t (id int, note text) USING fuse;
        INSERT INTO t SELECT g, 'secret' || g FROM generate_series(1, 4) g;
        SELECT fuse.create_stream('s', 't')""")
    db.execute("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (5, 'secret5')")
    return db


UNREAD = [(2, "DELETE"), (5, "INSERT")]


def test_every_type_is_carried(db, restore):
    db.execute(f"{DEFINITIONS}; CREATE TYPE pair AS (a int, b text)")
    write_typed(db, "t", "compression = lz4")
    db.execute("CREATE STREAM s ON TABLE t SHOW_INITIAL_ROWS = true")
    db.execute("UPDATE t SET id = -id WHERE id % 3 = 0; DELETE FROM t WHERE id % 7 = 0")
    target = restore(db)
    assert target.value("SELECT max(seq) FROM fuse.carried") > 2
    carried = drain(target, "s", "ROW(s.*)::text")
    assert len(carried) == 2
    assert carried == drain(db, "s", "ROW(s.*)::text")
    assert target.rows("SELECT FROM fuse.carried") == []


def test_windows_come_in_order_through_several_dumps(source, restore):
    second = restore(source)
    second.execute("UPDATE t SET id = 6 WHERE id = 5")
    third = restore(second, "--inserts")
    third.execute("DELETE FROM t WHERE id = 6")

    # A window stays until its consumer commits, and a clone has what its original has left.
    third.execute("BEGIN; SELECT FROM s WITH CONSUME; ROLLBACK")
    third.execute("CREATE STREAM whole CLONE s")
    third.execute("BEGIN; SELECT FROM s WITH CONSUME; CREATE STREAM rest CLONE s; COMMIT")
    windows = [UNREAD, [(5, "DELETE"), (6, "INSERT")], [(6, "DELETE")]]
    assert [drain(third, name) for name in ("whole", "rest", "s")] == [
        windows,
        windows[1:],
        windows[1:],
    ]


def test_carried_changes_behave_like_others(source, restore):
    source.execute("""CREATE DOMAIN small AS int; ALTER TABLE t ADD n small DEFAULT 9;
        UPDATE t SET n = 1; ALTER TABLE t ALTER n DROP DEFAULT;
        ALTER DOMAIN small ADD CHECK (VALUE < 5)""")
    target = restore(source)
    target.execute(
        "ALTER TABLE t DROP note, ADD extra text DEFAULT 'x'; ALTER TABLE t RENAME n TO m"
    )
    target.execute("VACUUM FULL t")
    assert target.rows("SELECT m, extra FROM s WHERE id = 2") == [(9, "x")]

    with pytest.raises(STALE, match="has unread changes"):
        target.execute("ALTER TABLE t ALTER id TYPE bigint")
    with pytest.raises(STALE, match="restored from a dump"):
        target.execute("SELECT * FROM t AT (STREAM => s)")

    target.execute("""GRANT SELECT ON t, s TO pg_monitor; ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY some_rows ON t USING (id > 4); SET ROLE pg_monitor""")
    assert target.rows("SELECT id FROM s") == [(5,)]
    target.execute("RESET ROLE; DROP STREAM s")
    assert target.rows("SELECT FROM fuse.carried") == []


def test_a_column_is_widened_under_carried_changes(db, restore):
    db.execute("CREATE TABLE t (v varchar(10)) USING fuse; CREATE STREAM s ON TABLE t")
    db.execute("INSERT INTO t VALUES ('a')")
    target = restore(db)
    target.execute("ALTER TABLE t ALTER v TYPE text")
    assert drain(restore(target), "s", "v") == [[("a",)]]


def test_an_added_column_overtakes_the_dump(source, restore):
    source.execute("CREATE VIEW v AS SELECT id, metadata$isupdate FROM s")
    holder = source.connect()
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(snapshot,)] = holder.execute("SELECT pg_export_snapshot()")
    source.execute("ALTER TABLE t ADD late text")
    for options in ([], ["--schema-only"], ["--exclude-table=t"], ["--schema-only", "--table=v"]):
        command = ["pg_dump", "--snapshot", snapshot, *options, source.conninfo]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 1
        assert 'columns of stream "s" changed after the dump began' in result.stderr

    holder.execute("COMMIT; DROP VIEW v")
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(snapshot,)] = holder.execute("SELECT pg_export_snapshot()")
    source.execute("ALTER TABLE t ADD later text")
    assert drain(restore(source, "--snapshot", snapshot), "s") == [UNREAD]


def test_data_only_restore_into_a_schema_from_migrations(source, make_db, tmp_path):
    def load():
        command = ["psql", "-X", "-vON_ERROR_STOP=1", "-f", tmp_path / "dump", target.conninfo]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    run("pg_dump", "--data-only", "-f", tmp_path / "dump", source.conninfo)
    target = make_db()
    target.execute("CREATE TABLE t (id int, note text) USING fuse; CREATE STREAM s ON TABLE t")
    assert "stale until the restore is finished" in load()
    target.execute("REFRESH MATERIALIZED VIEW fuse.restored_streams")
    assert drain(target, "s") == [UNREAD]

    assert 'stream "s" is in use' in load()
    assert drain(target, "s") == [[(n, "INSERT") for n in (1, 3, 4, 5)]]


def test_a_truncate_that_overtakes_the_dump(source, restore):
    holder = source.connect()
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    [(snapshot,)] = holder.execute("SELECT pg_export_snapshot()")
    source.execute("TRUNCATE t")
    target = restore(source, "--snapshot", snapshot)
    assert target.rows("TABLE t") == []
    assert drain(target, "s") == [UNREAD, [(n, "DELETE") for n in (1, 3, 4, 5)]]


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("option", ["-Tt", "-Npublic"])
def test_no_rows_of_a_table_that_is_left_out(source, tmp_path, option, jobs):
    # This passes for the leader of a whole dump that began at the same moment.
    other = source.connect()
    other.execute("SET application_name = pg_dump; BEGIN ISOLATION LEVEL REPEATABLE READ")
    other.execute("SELECT FROM pg_extension; LOCK t IN ACCESS SHARE MODE")
    run("pg_dump", "-Fd", "-j", jobs, option, "-f", tmp_path / "dump", source.conninfo)
    script = subprocess.check_output(["pg_restore", "-f-", tmp_path / "dump"], text=True)
    assert "public.s\tt" in script
    assert "secret" not in script


def test_no_rows_for_a_role_that_cannot_read_them(source):
    rows = "SELECT unread, changes FROM fuse.dump_stream('s'::regclass, ARRAY['t'::regclass::oid])"
    for setup in [
        "GRANT SELECT ON s TO pg_monitor",
        "GRANT SELECT (id) ON t TO pg_monitor",
        "GRANT SELECT ON t TO pg_monitor; ALTER TABLE t ENABLE ROW LEVEL SECURITY",
    ]:
        source.execute(f"RESET ROLE; {setup}; SET ROLE pg_monitor")
        assert source.rows(rows) == [(True, None)]


# Each is what others write before the load, and after it, and the changes that then follow.
WRITES = [
    ("", "INSERT INTO t VALUES (6)", [(6, "INSERT")]),
    ("INSERT INTO t VALUES (6)", "", [(6, "INSERT")]),
    ("", "UPDATE t SET id = 6 WHERE id = 1", [(1, "DELETE"), (6, "INSERT")]),
    ("", "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1)", [(1, "DELETE"), (1, "INSERT")]),
    ("", "TRUNCATE t", [(n, "DELETE") for n in (1, 3, 4, 5)]),
    ("INSERT INTO t VALUES (6)", "OPTIMIZE TABLE t ALL", [(6, "INSERT")]),
    # As many rows as the dump has: either could be the load.
    ("INSERT INTO t SELECT generate_series(6, 9)", "", None),
]


@pytest.mark.parametrize(("before", "after", "changes"), WRITES)
def test_writes_during_a_restore(source, make_db, tmp_path, before, after, changes):
    source.execute("ALTER TABLE t SET (data_retention_num_snapshots_to_keep = 1)")
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", source.conninfo)
    target = make_db(extension=False)
    for section, write in [("pre-data", before), ("data", after), ("post-data", "")]:
        run("pg_restore", "-e", "--section", section, "-d", target.conninfo, tmp_path / "dump")
        target.execute(write)
        target.execute("VACUUM t")
    if changes is None:
        with pytest.raises(STALE, match="written during the restore"):
            target.rows("TABLE s")
    else:
        assert drain(target, "s") == [UNREAD, changes]


def test_a_writer_that_commits_after_the_restore(source, make_db, tmp_path):
    run("pg_dump", "-Fc", "-f", tmp_path / "dump", source.conninfo)
    target = make_db(extension=False)
    restore = ["pg_restore", "-e", "-d", target.conninfo, tmp_path / "dump"]
    run(*restore, "--section=pre-data")
    writer = target.connect(autocommit=False)
    writer.execute("INSERT INTO t VALUES (6)")
    run(*restore, "--section=data", "--section=post-data", "--single-transaction")
    writer.commit()
    assert drain(target, "s") == [UNREAD, [(6, "INSERT")]]


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("1\tsecret1\n", "", "lacks rows of the dump"),
        ("{t,f,2,2,", "{t,f,2,two,", "could not hold its unread changes"),
        ("{id,note}", "{id,other}", "could not hold its unread changes"),
        ("public.s\t\\N", "public.other\t\\N", "could not hold its unread changes"),
    ],
)
def test_an_edited_dump_leaves_the_stream_stale(source, make_db, old, new, reason):
    script = subprocess.check_output(["pg_dump", source.conninfo], text=True)
    assert old in script
    target = make_db(extension=False)
    printed = target.psql(script.replace(old, new))
    assert "WARNING" in printed
    assert "ERROR" not in printed
    with pytest.raises(STALE, match=reason):
        target.rows("TABLE s")
    assert target.rows("SELECT FROM fuse.carried") == []


def test_a_stream_that_no_longer_follows_its_table(source, restore):
    source.execute("""CREATE FOREIGN TABLE old (id int, note text, metadata$action text,
            metadata$isupdate bool, metadata$row_id text) SERVER fuse_streams OPTIONS (source 't');
        CREATE VIEW notes AS SELECT note FROM old; DROP STREAM s;
        ALTER TABLE t DROP note, SET ACCESS METHOD heap""")
    with pytest.raises(STALE, match="altered since"):
        restore(source).rows("TABLE notes")


PIPELINE = """
CREATE TABLE orders (id int PRIMARY KEY, amount int) USING fuse WITH (row_per_block = 200);
CREATE TABLE orders_copy (id int PRIMARY KEY, amount int) USING fuse;
CREATE TABLE staging (id bigint) USING fuse;
CREATE TABLE staged_ever (id bigint) USING heap;
CREATE TABLE clicks (id bigint) USING fuse;
CREATE SEQUENCE ids;
SELECT fuse.create_stream('order_changes', 'orders');
SELECT fuse.create_stream('staged', 'staging', append_only => true);
"""
STEPS = [
    """MERGE INTO orders_copy o
       USING (SELECT DISTINCT ON (id) * FROM order_changes ORDER BY id, metadata$action DESC) c ON o.id = c.id
       WHEN MATCHED AND c.metadata$action = 'DELETE' THEN DELETE
       WHEN MATCHED THEN UPDATE SET amount = c.amount
       WHEN NOT MATCHED AND c.metadata$action = 'INSERT' THEN INSERT VALUES (c.id, c.amount)""",
    "INSERT INTO clicks SELECT id FROM staged",
]


def random_write(rng):
    first = rng.randrange(1000)
    last = first + rng.choice([0, 5, 150])
    return rng.choice(
        [
            f"INSERT INTO orders SELECT g, 0 FROM generate_series({first}, {last}) g ON CONFLICT DO NOTHING",
            f"UPDATE orders SET amount = amount + 1 WHERE id BETWEEN {first} AND {last}",
            f"DELETE FROM orders WHERE id BETWEEN {first} AND {(first + last) // 2}",
            f"""WITH new AS (INSERT INTO staging SELECT nextval('ids') FROM generate_series({first}, {last}) RETURNING id)
                INSERT INTO staged_ever TABLE new""",
            "DELETE FROM staging",
        ]
    )


class Traffic(threading.Thread):
    """Writes all the time, and now and then takes a step of the pipeline."""

    def __init__(self, db, seed):
        super().__init__()
        self.connection, self.rng = db.connect(), Random(seed)
        self.warm, self.done = threading.Event(), threading.Event()
        self.error = None

    def run(self):
        try:
            for n in range(5000):
                if n >= 20:
                    self.warm.set()
                if self.done.wait(0.002):
                    break
                step = self.rng.random() < 0.03
                self.connection.execute(self.rng.choice(STEPS) if step else random_write(self.rng))
        except psycopg.Error as error:
            self.error = error
        finally:
            self.warm.set()


def test_a_pipeline_is_dumped_and_resumed_under_writes(make_db, tmp_path):
    db = make_db()
    db.execute(PIPELINE)
    carried = 0
    for generation in range(20):
        traffic = Traffic(db, generation)
        traffic.start()
        traffic.warm.wait()
        dump = tmp_path / str(generation)
        run("pg_dump", "-Fd", f"-j{1 + generation % 2}", "-f", dump, db.conninfo)
        traffic.done.set()
        traffic.join()
        assert traffic.error is None

        db.close()
        db = make_db(extension=False)
        run("pg_restore", "-e", ["-j1", "-j2", "-1"][generation % 3], "-d", db.conninfo, dump)
        carried += db.value("SELECT count(*) FROM fuse.stream WHERE carried_part > 0")
    assert carried >= 30

    for stream, step in zip(["order_changes", "staged"], STEPS, strict=True):
        while db.value(f"SELECT system$stream_has_data('{stream}')"):
            db.execute(step)
    for source, target in [("orders", "orders_copy"), ("staged_ever", "clicks")]:
        assert (
            Counter(db.rows(f"TABLE {target}")) == Counter(db.rows(f"TABLE {source}")) != Counter()
        )
