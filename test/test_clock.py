"""After a clock that was ahead is corrected, a point gives the right rows or an error."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from psycopg.errors import DatetimeFieldOverflow, ObjectNotInPrerequisiteState

from harness import wait_until

QUIET = {"fuse.worker": "off", "autovacuum": "off"}
NOW = "SELECT clock_timestamp()"
SCHEMA = """
    CREATE TABLE t (id int) USING fuse;
    CREATE TABLE other (id int) USING fuse;
    CREATE STREAM s ON TABLE t;
    CREATE STREAM on_other ON TABLE other;
"""


def ids(db, source, *parameters):
    return [row[0] for row in db.rows(f"SELECT id FROM {source} ORDER BY id", parameters)]


def at(db, table, time):
    return ids(db, f"{table} AT (TIMESTAMP => %s)", time)


def write(db, statement):
    """Returns the statement's id, and a time just after it."""
    db.execute(statement)
    return db.value("SELECT last_query_id()"), db.value(NOW)


def snapshots(db, table):
    """Their ids and times, oldest first."""
    return db.rows(f"SELECT snapshot_id, timestamp FROM fuse_snapshot('{table}')")[::-1]


def uncertain():
    return pytest.raises(DatetimeFieldOverflow, match="because the clock was set back")


@pytest.mark.parametrize("restart", [None, "immediate"])
def test_points(clock, make_cluster, restart):
    cluster = make_cluster(QUIET, clock=clock)
    db = cluster.create_database()
    db.execute(SCHEMA)
    _, after_1 = write(db, "INSERT INTO t VALUES (1); INSERT INTO other VALUES (1)")
    second, after_2 = write(db, "INSERT INTO t VALUES (2)")
    clock.shift(hours=3)
    wrong, _ = write(db, "INSERT INTO t VALUES (3)")
    clock.shift(hours=0)
    if restart:
        cluster.restart(restart)
    after_3 = db.value(NOW)
    with uncertain():
        at(db, "t", after_3)
    both, after_4 = write(db, "INSERT INTO t VALUES (4); INSERT INTO other VALUES (4)")
    db.execute("SELECT pg_sleep(0.3)")
    fifth, after_5 = write(db, "INSERT INTO t VALUES (5)")
    elsewhere, _ = write(db, "INSERT INTO other VALUES (6)")
    db.execute("INSERT INTO t VALUES (7)")

    def check_what_needs_no_clock():
        assert [at(db, "other", time) for time in (after_1, after_3, after_4)] == [[1], [1], [1, 4]]
        assert at(db, "t", after_1) == [1]
        for n, (snapshot, _) in enumerate(snapshots(db, "t")):
            assert ids(db, "t AT (SNAPSHOT => %s)", snapshot) == [1, 2, 3, 4, 5, 7][: n + 1]
            assert ids(db, "t BEFORE (SNAPSHOT => %s)", snapshot) == [1, 2, 3, 4, 5, 7][:n]
        for statement, count in [(second, 2), (wrong, 3), (both, 4), (fifth, 5)]:
            assert ids(db, "t AT (STATEMENT => %s)", statement) == list(range(1, count + 1))
            assert ids(db, "t BEFORE (STATEMENT => %s)", statement) == list(range(1, count))
        assert ids(db, "other BEFORE (STATEMENT => %s)", both) == [1]
        assert ids(db, "t AT (STREAM => s)") == []
        for time in (after_2, after_3):
            with uncertain():
                at(db, "t", time)
        with uncertain():
            ids(db, "other AT (STATEMENT => %s)", wrong)

    check_what_needs_no_clock()
    assert [at(db, "t", time) for time in (after_4, after_5)] == [[1, 2, 3, 4], [1, 2, 3, 4, 5]]
    assert ids(db, "t AT (STATEMENT => %s)", elsewhere) == [1, 2, 3, 4, 5]
    assert ids(db, "other AT (STATEMENT => %s)", fifth) == [1, 4]
    assert ids(db, "t AT (OFFSET => 0)") == [1, 2, 3, 4, 5, 7]
    offset = "AT (OFFSET => extract(epoch FROM %s - statement_timestamp()) + 0.05)"
    assert ids(db, f"other {offset}", after_4) == [1, 4]
    assert ids(db, f"t {offset}", after_4) == [1, 2, 3, 4]
    changes = "t CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => %s) END (TIMESTAMP => %s)"
    assert ids(db, changes, after_1, after_5) == [2, 3, 4, 5]
    assert ids(db, changes, after_4, after_5) == [5]
    with uncertain():
        ids(db, changes, after_3, after_5)

    # The time that fuse_snapshot shows selects that snapshot, unless it was wrong.
    times = [time for _, time in snapshots(db, "t")]
    assert after_3 < times[3] < after_4 < times[4] < after_5 < times[2]
    assert [len(at(db, "t", times[n])) for n in (0, 1, 3, 4, 5)] == [1, 2, 4, 5, 6]

    db.execute("BEGIN")
    db.execute(f"ALTER TABLE t FLASHBACK TO (TIMESTAMP => '{after_4}')")
    assert ids(db, "t") == [1, 2, 3, 4]
    db.execute("ROLLBACK")
    with uncertain():
        db.execute(f"ALTER TABLE t FLASHBACK TO (TIMESTAMP => '{after_3}')")

    # The hour has come.
    clock.shift(hours=4)
    check_what_needs_no_clock()
    with uncertain():
        at(db, "t", after_4)
    before_8 = db.value(NOW)
    db.execute("INSERT INTO t VALUES (8)")
    assert at(db, "t", before_8) == [1, 2, 3, 4, 5, 7]

    batches = [ids(db, "s WITH (consume = true, max_batch_size = 1)") for _ in range(8)]
    assert batches == [[1], [2], [3], [4], [5], [7], [8], []]


@pytest.mark.parametrize("restart", [None, "fast", "immediate"])
def test_a_time_that_the_wrong_clock_showed(clock, make_cluster, restart):
    cluster = make_cluster(QUIET, clock=clock)
    db = cluster.create_database()
    db.execute("CREATE TABLE t USING fuse AS SELECT 1 AS id")
    clock.shift(hours=3)
    _, just_after = write(db, "INSERT INTO t VALUES (2)")
    clock.pass_for(hours=0.5)
    later = db.value(NOW)
    clock.shift(hours=0.5)
    if restart:
        cluster.restart(restart)
    db.execute("INSERT INTO t VALUES (3)")

    for hours in (1, 3.25, 3.75, 5):
        clock.shift(hours)
        for time in (just_after, later):
            with pytest.raises(DatetimeFieldOverflow):
                at(db, "t", time)
    _, after_4 = write(db, "INSERT INTO t VALUES (4)")
    assert at(db, "t", after_4 - timedelta(minutes=30)) == [1, 2, 3]
    assert at(db, "t", after_4) == [1, 2, 3, 4]


@pytest.mark.parametrize("by", ["worker", "restarted worker", "VACUUM"])
def test_a_table_that_nobody_writes_again(clock, make_cluster, by):
    cluster = make_cluster(
        QUIET if by == "VACUUM" else {"fuse.worker_naptime": "20ms"}, clock=clock
    )
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse WITH (autovacuum_enabled = false)")
    clock.shift(hours=3)
    db.execute("INSERT INTO t VALUES (1)")
    if by == "restarted worker":
        cluster.stop()
        cluster.disconnect()
    clock.shift(hours=0)
    if by == "restarted worker":
        cluster.start()
    if by == "VACUUM":
        db.execute("VACUUM t")
    wait_until(lambda: db.value("SELECT count(*) = 1 FROM fuse.snapshot"), "it is on record")
    now = db.value(NOW)
    assert at(db, "t", now) == [1]
    assert len(snapshots(db, "t")) == 1
    clock.shift(hours=4)
    with uncertain():
        at(db, "t", now)


def test_compaction_under_the_wrong_clock_harms_no_point(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.write_rows()
    db.execute("CREATE TABLE t USING fuse AS SELECT generate_series(1, 1000) AS id")
    db.execute("DELETE FROM t")
    _, before = write(db, "INSERT INTO t VALUES (1)")
    clock.shift(hours=3)
    db.execute("VACUUM t")
    assert db.value("SELECT count(*) FROM fuse.snapshot") == len(snapshots(db, "t")) + 1
    clock.shift(hours=0)
    _, after = write(db, "VACUUM t")
    for hours in (0, 4):
        clock.shift(hours)
        assert at(db, "t", before) == at(db, "t", after) == [1]


def test_what_began_under_the_wrong_clock(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute("""
        CREATE TABLE tracked (id int) USING fuse;
        CREATE TABLE spanned (id int) USING fuse;
        CREATE TABLE p (id int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10) USING fuse""")
    clock.shift(hours=3)
    db.execute("CREATE TABLE high PARTITION OF p DEFAULT USING fuse")
    db.execute("ALTER TABLE tracked SET (change_tracking = true)")
    db.execute("BEGIN")
    spanning, _ = write(db, "INSERT INTO spanned VALUES (1)")
    clock.shift(hours=0)
    db.execute("COMMIT")
    db.execute("INSERT INTO spanned VALUES (2)")
    assert ids(db, "spanned AT (STATEMENT => %s)", spanning) == [1]

    for n in (1, 2):
        db.execute(f"INSERT INTO tracked VALUES ({n})")
    [(first, _), _] = snapshots(db, "tracked")
    assert ids(db, "tracked CHANGES (INFORMATION => DEFAULT) AT (SNAPSHOT => %s)", first) == [2]

    rows = [1, 11, 2, 12]
    times = [write(db, f"INSERT INTO p VALUES ({n})")[1] for n in rows]
    low, high = snapshots(db, "low"), snapshots(db, "high")
    for n, (snapshot, _) in enumerate([low[0], high[0], low[1], high[1]]):
        assert ids(db, "p AT (SNAPSHOT => %s)", snapshot) == sorted(rows[: n + 1])
        assert at(db, "p", times[n]) == sorted(rows[: n + 1])

    # This comes after the snapshot, whose id has a time hours later.
    db.execute("DROP TABLE low")
    with pytest.raises(DatetimeFieldOverflow, match="had other partitions"):
        ids(db, "p AT (SNAPSHOT => %s)", high[1][0])


def test_prepared_transactions(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute("CREATE TABLE t USING fuse AS SELECT 1 AS id")
    for n, hours in [(2, 3), (3, 0)]:
        clock.shift(hours)
        db.execute(f"BEGIN; INSERT INTO t VALUES ({n}); PREPARE TRANSACTION 'p{n}'")
    now = db.value(NOW)
    with pytest.raises(ObjectNotInPrerequisiteState, match="depends on prepared transaction"):
        at(db, "t", now)
    db.execute("COMMIT PREPARED 'p2'")
    assert ids(db, "t AT (SNAPSHOT => %s)", snapshots(db, "t")[1][0]) == [1, 2]
    db.execute("COMMIT PREPARED 'p3'")
    assert at(db, "t", now) == [1, 2, 3]


def test_a_clock_that_was_behind_costs_no_history(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute(SCHEMA)
    _, after_1 = write(db, "INSERT INTO t VALUES (1)")
    clock.shift(hours=-24 * 365)
    db.execute("INSERT INTO t VALUES (2)")
    db.execute("VACUUM t")
    clock.shift(hours=0)
    db.execute("VACUUM t")
    assert [ids(db, "t AT (SNAPSHOT => %s)", name) for name, _ in snapshots(db, "t")] == [
        [1],
        [1, 2],
    ]
    assert ids(db, "s") == [1, 2]
    with uncertain():
        at(db, "t", after_1 - timedelta(days=1))


@pytest.mark.parametrize("hours", [1, -1])
def test_a_wrong_time_that_no_other_commit_contradicts_stands(clock, make_cluster, hours):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute(SCHEMA)
    clock.pass_until(hours=2)
    real = db.value(NOW)
    clock.shift(hours=2 + hours)
    _, shown = write(db, "INSERT INTO t VALUES (1)")
    clock.pass_for(hours=2)
    clock.shift(hours=4)
    db.execute("INSERT INTO t VALUES (2)")

    assert at(db, "t", shown) == [1]
    assert at(db, "t", real + timedelta(hours=hours / 2)) == ([] if hours > 0 else [1])


def test_a_table_that_the_wrong_clock_left_alone(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute("CREATE TABLE t USING fuse AS SELECT 1 AS id")
    clock.shift(hours=3)
    shown = db.value(NOW)
    clock.shift(hours=0)
    db.execute("INSERT INTO t VALUES (2)")
    with pytest.raises(DatetimeFieldOverflow):
        at(db, "t", shown)
    clock.pass_until(hours=4)
    db.execute("INSERT INTO t VALUES (3)")
    assert at(db, "t", shown) == [1, 2]


def test_retention_and_staleness_go_by_the_corrected_clock(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute("CREATE TABLE t (id int) USING fuse")
    clock.shift(hours=24 * 365)
    db.execute("INSERT INTO t VALUES (1)")
    clock.shift(hours=0)
    db.execute("CREATE STREAM s ON TABLE t")
    times = [write(db, f"INSERT INTO t VALUES ({n})")[1] for n in (2, 3)]

    clock.pass_until(hours=23)
    db.execute("INSERT INTO t VALUES (4)")
    db.execute("VACUUM t")
    assert len(snapshots(db, "t")) == 4
    clock.pass_until(hours=25)
    db.execute("VACUUM t")
    assert len(snapshots(db, "t")) == 2
    assert at(db, "t", times[1]) == [1, 2, 3]
    with pytest.raises(DatetimeFieldOverflow, match="does not reach back"):
        at(db, "t", times[0])

    for days, stale in [(13, False), (15, True)]:
        clock.pass_until(hours=24 * days)
        db.execute("VACUUM t")
        assert db.value("SELECT stale FROM fuse.streams") == stale


def test_a_lagging_standby(clock, make_cluster):
    primary = make_cluster(QUIET, clock=clock)
    db = primary.create_database()
    db.execute(SCHEMA)
    standby = make_cluster(standby_of=primary)
    copy = standby.database("test")
    _, after_1 = write(db, "INSERT INTO t VALUES (1)")
    db.execute("INSERT INTO t VALUES (2)")
    clock.shift(hours=3)
    wrong, _ = write(db, "INSERT INTO t VALUES (3)")
    standby.catch_up(primary)
    copy.execute("SELECT pg_wal_replay_pause()")
    wait_until(lambda: copy.value("SELECT pg_get_wal_replay_pause_state() = 'paused'"), "a pause")
    clock.shift(hours=0)
    _, after_4 = write(db, "INSERT INTO t VALUES (4); INSERT INTO other VALUES (4)")

    assert at(copy, "t", after_1) == [1]
    assert ids(copy, "t AT (STATEMENT => %s)", wrong) == [1, 2, 3]
    for table in ("t", "other"):
        with pytest.raises(DatetimeFieldOverflow, match="has not replayed"):
            at(copy, table, after_4)

    db.execute("INSERT INTO t VALUES (5)")
    copy.execute("SELECT pg_wal_replay_resume()")
    standby.catch_up(primary)
    assert [at(copy, table, after_4) for table in ("t", "other")] == [[1, 2, 3, 4], [4]]

    standby.promote()
    _, after_6 = write(copy, "INSERT INTO t VALUES (6)")
    copy.execute("INSERT INTO t VALUES (7)")
    assert at(copy, "t", after_6) == [1, 2, 3, 4, 5, 6]


def test_commits_keep_their_order_while_the_clock_jumps(clock, make_cluster):
    db = make_cluster(QUIET, clock=clock).create_database()
    db.execute(
        "CREATE TABLE t (id int, seen int) USING fuse; CREATE TABLE other (LIKE t) USING fuse"
    )

    def count_up(table):
        connection = db.connect()
        for _ in range(150):
            connection.execute(f"""INSERT INTO {table}
                SELECT pg_current_xact_id()::text::int, coalesce(max(id), 0) FROM {table}""")

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(count_up, table) for table in ("t", "t", "other", "other")]
        hours = 100
        while not all(writer.done() for writer in writers):
            hours -= 1
            clock.shift(hours % 3 + hours / 100)
            db.execute("SELECT pg_sleep(0.005)")
    for writer in writers:
        writer.result()

    # Each commit comes after the one whose row it had seen.
    for table in ("t", "other"):
        listed = db.rows(f"SELECT query_ids[1] FROM fuse_snapshot('{table}')")
        age = {query_id.int >> 12 & 0xFFFFFFFF: n for n, (query_id,) in enumerate(listed)}
        rows = db.rows(f"TABLE {table}")
        assert len(rows) == len(age) == 300
        assert all(age[seen] > age[own] for own, seen in rows if seen)
