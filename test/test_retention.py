"""Whose word counts for a table's retention: its options, its owner's settings, or the server's."""

from datetime import timedelta

import psycopg
import pytest

DAYS = "data_retention_time_in_days"
HOURS = "data_retention_period_in_hours"
KEEP = "data_retention_num_snapshots_to_keep"
CLUSTER_SETTINGS = {"autovacuum": "off", "fuse.worker": "off", "fuse.journal_size": 0}


@pytest.fixture(scope="module")
def cluster(module_cluster):
    module_cluster.database().execute("CREATE ROLE owner LOGIN; CREATE ROLE writer LOGIN")
    return module_cluster


@pytest.fixture
def db(cluster):
    """Has a table of "owner" with six commits, which are 5.5 days to half a day old."""
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int) USING fuse")
    db.execute("ALTER TABLE t OWNER TO owner; GRANT ALL ON t TO writer")
    for n in range(6):
        db.execute(f"INSERT INTO t VALUES ({n})")
    db.execute("""
        UPDATE fuse.storage SET created_at = created_at - interval '6 days';
        UPDATE fuse.snapshot s SET committed_at = committed_at - interval '24 hours' *
            (SELECT count(*) + 0.5 FROM fuse.snapshot l WHERE l.committed_at > s.committed_at)""")
    yield db
    db.execute(f"SET GLOBAL {KEEP} = DEFAULT")
    db.execute("ALTER ROLE owner RESET ALL; ALTER ROLE writer RESET ALL")
    cluster.drop_database(db.name)


def kept(db):
    return db.value("SELECT count(*) FROM fuse_snapshot('t')")


@pytest.mark.parametrize(
    ("option", "setting", "expected"),
    [
        (f"{HOURS} = 72", f"{KEEP} = 1", 4),
        (f"{DAYS} = 3", f"{KEEP} = 1", 4),
        (f"{DAYS} = 1", f"{KEEP} = 5", 2),
        (f"{DAYS} = 0", f"{DAYS} = 9", 1),
        (f"{KEEP} = 5", f"{DAYS} = 1", 5),
        (f"{KEEP} = 1", f"{DAYS} = 9", 1),
        (f"{KEEP} = 0", f"{KEEP} = 5", 2),
        (f"{KEEP} = 3, {DAYS} = 9", f"{KEEP} = 5", 3),
    ],
)
def test_an_option_wins_over_a_setting_of_either_kind(db, option, setting, expected):
    db.execute(f"ALTER TABLE t SET ({option}); ALTER DATABASE test SET {setting}")
    db.connect(user="owner").execute("VACUUM t")
    assert kept(db) == expected


@pytest.mark.parametrize(
    ("scope", "vacuumer"),
    [
        ("ALTER DATABASE test SET", "postgres"),
        ("ALTER ROLE owner SET", "postgres"),
        ("ALTER ROLE owner IN DATABASE test SET", "postgres"),
        ("ALTER ROLE owner SET", "owner"),
    ],
)
def test_a_period_of_a_narrower_scope_wins_over_the_servers_count(db, scope, vacuumer):
    db.execute(f"SET GLOBAL {KEEP} = 1")
    db.execute(f"{scope} {DAYS} = 3")
    db.connect(user=vacuumer).execute("VACUUM t")
    assert kept(db) == 4


@pytest.mark.parametrize("way", ["SET", "ALTER ROLE", "connecting"])
@pytest.mark.parametrize("setting", [f"{KEEP}=1", f"{DAYS}=1"])
@pytest.mark.parametrize("shared", [f"ALTER DATABASE test SET {DAYS}=9", f"SET GLOBAL {KEEP}=9"])
def test_no_other_role_shortens_the_history(db, shared, setting, way):
    # With this much time, a period in place of the count would drop something too.
    if KEEP in shared:
        db.execute("UPDATE fuse.snapshot SET committed_at = committed_at - interval '100 days'")
        db.execute("UPDATE fuse.storage SET created_at = created_at - interval '100 days'")
    db.execute(shared)
    db.execute("""
        ALTER TABLE t SET (enable_auto_vacuum = on);
        CREATE FUNCTION tidy() RETURNS void LANGUAGE sql SECURITY DEFINER
            RETURN fuse.optimize('t', 'purge');
        ALTER FUNCTION tidy OWNER TO owner""")
    if way == "ALTER ROLE":
        db.connect(user="writer").execute(f"ALTER ROLE writer SET {setting}")
    writer = db.connect(user="writer", options=f"-c fuse.{setting}" if way == "connecting" else "")
    if way == "SET":
        writer.execute(f"SET {setting}")
    writer.execute("INSERT INTO t SELECT generate_series(1, 1000)")
    writer.execute("SELECT tidy()")
    assert kept(db) == 7


@pytest.mark.parametrize(
    "setup",
    [
        f"SET ROLE owner; SET {DAYS} = 2.4",
        f"ALTER ROLE owner SET {DAYS} = 2.4",
        f"ALTER TABLE t SET ({DAYS} = 9); SET {DAYS}_max = 2.4",
    ],
)
def test_a_setting_keeps_part_of_a_day(db, setup):
    db.execute("UPDATE fuse.snapshot SET committed_at = committed_at + interval '6 hours'")
    db.execute(setup)
    db.execute("VACUUM t")
    db.execute("RESET ROLE")
    assert kept(db) == 4


def test_a_stream_is_extended_by_part_of_a_day(db):
    db.execute(f"ALTER TABLE t SET ({DAYS} = 0); CREATE STREAM s ON TABLE t")
    db.execute("DELETE FROM t; SET fuse.max_data_extension_time_in_days = 0.4")
    db.execute("VACUUM t")
    assert db.value("SELECT count(*) FROM s") == 6
    period = "SELECT stale_after - max(timestamp) FROM fuse.streams, fuse_snapshot('t') GROUP BY stale_after"
    assert db.value(period) == timedelta(hours=10)


def test_days_and_hours_are_one_option(db):
    def options():
        return db.value("SELECT reloptions FROM pg_class WHERE oid = 't'::regclass")

    db.execute(f"ALTER TABLE t SET ({HOURS} = 5)")
    db.execute(f"ALTER TABLE t SET OPTIONS ({DAYS.upper()} = 90)")
    assert options() == [f"{DAYS}=90"]
    db.execute(f"ALTER TABLE t RESET ({HOURS})")
    assert options() is None
    for bad, error in [
        (f"{DAYS} = 91", "between 0 and 90"),
        (f"{DAYS} = -1", "between 0 and 90"),
        (f"{DAYS} = 1, {HOURS} = 5", "cannot be used together"),
        (f"{DAYS} = 1, {DAYS} = 5", "more than once"),
        (f"{DAYS} = 0.5", f"(?s)whole numbers.*Use {HOURS}"),
        (f"{DAYS} = '4e-1'", "whole numbers"),
        (f"{HOURS} = 1.4", "whole numbers"),
        ("data_retention_num_snapshots_to_keep = 2.5", "whole numbers"),
    ]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=error):
            db.execute(f"CREATE TABLE u (id int) USING fuse WITH ({bad})")
