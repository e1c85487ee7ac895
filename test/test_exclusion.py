"""Rows under an exclusion constraint are buffered as others are, and no conflict is missed."""

import random
import threading

import pytest
from psycopg import errors

SEGMENTS = "SELECT count(*) FROM fuse.segment"

# Each row has a preview of 10 kB, so that 1,000 overflow the pool.
WORD = "repeat(md5({}::text), 320)"


@pytest.fixture
def db(make_cluster):
    """No worker, which would merge the segments."""
    db = make_cluster({"fuse.worker": "off", "deadlock_timeout": "50ms"}).create_database()
    db.execute("""
        CREATE TABLE t (r int4range, EXCLUDE USING gist (r WITH &&)) USING fuse;
        CREATE TABLE wide (w text, EXCLUDE USING hash (w WITH =)) USING fuse""")
    return db


@pytest.mark.parametrize(
    "load",
    [
        "INSERT INTO t SELECT int4range(i, i + 1) FROM generate_series(1, 2000) i",
        """INSERT INTO t SELECT int4range(i / 2, i / 2 + 1) FROM generate_series(2, 4001) i
           ON CONFLICT DO NOTHING""",
        """DO $$ BEGIN FOR i IN 2..4001 LOOP
               BEGIN INSERT INTO t VALUES (int4range(i / 2, i / 2 + 1));
               EXCEPTION WHEN exclusion_violation THEN END;
           END LOOP; END $$""",
    ],
    ids=["statement", "on_conflict", "subtransactions"],
)
def test_a_transaction_makes_one_segment(db, load):
    db.execute(load)
    assert (db.value("SELECT count(*) FROM t"), db.value(SEGMENTS)) == (2000, 1)
    db.execute("UPDATE t SET r = int4range(-upper(r), -lower(r))")
    assert db.value(SEGMENTS) == 2


@pytest.mark.parametrize("in_subtransactions", [False, True])
def test_more_rows_than_the_pool_holds(db, in_subtransactions):
    """A subtransaction can't flush the rows before it, so the later ones have no previews."""
    handler = "EXCEPTION WHEN exclusion_violation THEN" if in_subtransactions else ""
    other = db.connect(options="-c lock_timeout=20ms")
    db.execute(f"""BEGIN; DO $$ BEGIN FOR i IN 1..1000 LOOP
        BEGIN INSERT INTO wide VALUES ({WORD.format("i")}); {handler} END; END LOOP; END $$""")
    for taken in range(1, 1001, 111):
        with pytest.raises(errors.LockNotAvailable):
            other.execute(f"INSERT INTO wide VALUES ({WORD.format(taken)})")
    other.execute(f"INSERT INTO wide VALUES ({WORD.format(0)})")
    db.execute("COMMIT")
    assert db.value(SEGMENTS) <= 5


def test_the_pool_is_given_back(db):
    """If it leaked, the last row would have no preview, and its neighbour would wait for it."""
    db.execute("CREATE TABLE c (c circle, EXCLUDE USING gist (c WITH &&)) USING fuse")
    load = f"INSERT INTO wide SELECT {WORD.format('i')} FROM generate_series(1, 500) i"
    for ending in ["ROLLBACK", "DROP TABLE wide; ROLLBACK", "ROLLBACK TO s; COMMIT", "COMMIT"]:
        db.execute(f"BEGIN; INSERT INTO c VALUES (NULL); SAVEPOINT s; {load}; {ending}")
    db.execute(
        "BEGIN; INSERT INTO c SELECT circle(point(i * 3, 0), 1) FROM generate_series(-2000, 0) i"
    )
    db.connect(options="-c lock_timeout=5s").execute("INSERT INTO c VALUES ('<(1.9,1.9),1>')")


def test_racing_writers_leave_no_overlap(db):
    db.execute("CREATE TABLE c (id serial, c circle, EXCLUDE USING gist (c WITH &&)) USING fuse")
    insert = """INSERT INTO c (c) SELECT circle(point(%s * 30 + random() * 30, random() * 30), 1)
                FROM generate_series(1, 4) ON CONFLICT DO NOTHING"""

    def write(session, seed):
        chance = random.Random(seed)
        for n in range(200):
            try:
                with session.transaction(force_rollback=chance.random() < 0.2):
                    session.execute(insert, [n // 20])
                    if chance.random() < 0.3:
                        session.execute("CREATE TEMP TABLE flushed () ON COMMIT DROP")
            except errors.DeadlockDetected:
                pass

    writers = [threading.Thread(target=write, args=(db.connect(), seed)) for seed in range(4)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    db.execute("CREATE TABLE copy USING heap AS TABLE c")
    assert db.value("SELECT count(*) FROM copy") > 500
    assert db.value("SELECT count(*) FROM copy a, copy b WHERE a.id < b.id AND a.c && b.c") == 0
