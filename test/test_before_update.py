"""Until ALTER EXTENSION UPDATE, the new library gives the right answer or says to run it."""

import psycopg
import pytest


@pytest.fixture
def old(make_db):
    db = make_db(extension=False)
    db.execute("CREATE EXTENSION fuse_stream VERSION '1.0'")
    return db


def needs_update():
    return pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="ALTER EXTENSION")


def test_only_an_explicit_consume_false_keeps_the_changes(old):
    old.execute("""
        CREATE TABLE t (id int) USING fuse; CREATE TABLE sink (id int); CREATE STREAM s ON TABLE t;
        CREATE VIEW look AS SELECT id FROM s WITH (consume = false);
        CREATE VIEW batch AS SELECT id FROM s WITH (max_batch_size = 9);
        CREATE FUNCTION peek() RETURNS SETOF int LANGUAGE sql STABLE
            AS 'SELECT id FROM s WITH (consume = false)';
        CREATE FUNCTION take() RETURNS SETOF int LANGUAGE sql STABLE
            AS 'SELECT id FROM s WITH (max_batch_size = 9)'""")
    for source, left in [
        ("SELECT id FROM s WITH (consume = false)", 1),
        ("SELECT id FROM s WHERE fuse.read_stream('s', false)", 2),
        ("TABLE look", 3),
        ("SELECT * FROM peek()", 4),
        ("SELECT id FROM s WITH (max_batch_size = 9)", 0),
        ("TABLE batch", 0),
        ("SELECT * FROM take()", 0),
    ]:
        old.execute("INSERT INTO t VALUES (1)")
        old.execute(f"INSERT INTO sink {source}")
        assert old.value("SELECT count(*) FROM s") == left, source


def test_options_that_were_stored_in_a_function_ask_for_the_update(old):
    old.execute("""
        CREATE TABLE t (id int) USING fuse; CREATE TABLE sink (id int); CREATE STREAM s ON TABLE t;
        CREATE FUNCTION peek() RETURNS SETOF int LANGUAGE sql STABLE
            BEGIN ATOMIC SELECT id FROM s WITH (consume = false); END;
        INSERT INTO t VALUES (1)""")
    with needs_update():
        old.execute("INSERT INTO sink SELECT * FROM peek()")
    old.execute("ALTER EXTENSION fuse_stream UPDATE")
    old.execute("INSERT INTO sink SELECT * FROM peek()")
    assert old.rows("SELECT id FROM sink") == old.rows("SELECT id FROM s") == [(1,)]


def test_a_parents_members_cannot_change_unrecorded(old):
    old.execute("""
        CREATE TABLE p (n int) PARTITION BY LIST (n);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1) USING fuse;
        CREATE TABLE loose USING fuse AS SELECT 2 AS n;
        CREATE TABLE heaps (n int) PARTITION BY LIST (n);
        CREATE TABLE heap PARTITION OF heaps DEFAULT USING heap;
        INSERT INTO p VALUES (1)""")
    earlier = old.value("SELECT clock_timestamp()")
    for statement in [
        "ALTER TABLE p ATTACH PARTITION loose FOR VALUES IN (2)",
        "ALTER TABLE p DETACH PARTITION p1",
        "DROP TABLE p1",
    ]:
        with needs_update():
            old.execute(statement)
    old.execute("CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3) USING fuse; DROP TABLE heap")
    assert old.rows("SELECT * FROM p AT (TIMESTAMP => %s)", [earlier]) == [(1,)]
    old.execute("DROP TABLE p")


def test_old_values_of_a_domain_are_not_stored_unchecked(old):
    old.execute("""CREATE DOMAIN small AS int; CREATE TABLE t (n small) USING fuse;
        CREATE STREAM s ON TABLE t APPEND_ONLY = true; INSERT INTO t VALUES (9)""")
    old.execute("DELETE FROM t; ALTER DOMAIN small ADD CHECK (VALUE < 5)")
    assert old.rows("SELECT n FROM s") == [(9,)]
    with needs_update():
        old.execute("INSERT INTO t SELECT n FROM s")
