"""SET GLOBAL, and the native statements on tables when they are prepared."""

from collections.abc import Callable

import psycopg
import pytest

from harness import Database, PrivateCluster, wait_until

KEEP = "data_retention_num_snapshots_to_keep"


def test_set_global(make_cluster: Callable[..., PrivateCluster]) -> None:
    db = make_cluster().create_database()
    other = db.connect()
    for value in range(1, 11):
        db.execute(f"SET GLOBAL {KEEP} = {value}")
        assert db.value(f"SHOW {KEEP}") == str(value)
    wait_until(lambda: other.execute(f"SHOW {KEEP}").fetchone() == ("10",), "others reload")

    db.execute(f"SET {KEEP} = 4")
    db.execute(f"set global fuse.{KEEP} to 7")
    assert db.value(f"SHOW {KEEP}") == "4"
    db.execute(f"RESET {KEEP}")
    assert db.value(f"SHOW {KEEP}") == "7"
    db.execute(f"SET GLOBAL {KEEP} = DEFAULT")
    assert db.value(f"SHOW {KEEP}") == "0"

    with pytest.raises(psycopg.errors.InvalidParameterValue, match="between 1 and 90"):
        db.execute("SET GLOBAL data_retention_time_in_days = 91")
    db.execute("CREATE ROLE visitor; SET ROLE visitor")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SET GLOBAL enable_auto_vacuum = 1")


def test_prepared_statements(db: Database) -> None:
    connection = db.connect(prepare_threshold=0)
    connection.execute("CREATE TABLE t AS SELECT 0 AS a")
    for step in (1, 2, 3):
        connection.execute("CREATE OR REPLACE TABLE t (a int) AS SELECT a + %s FROM t", [step])
        connection.execute("ALTER TABLE t CLUSTER BY (a, a + 1)")
        connection.execute("SET enable_auto_vacuum = 1")
        assert connection.execute("SHOW enable_auto_vacuum").fetchone() == ("on",)
        [(_, statement)] = connection.execute("SHOW CREATE TABLE t").fetchall()
        assert "ENGINE = FUSE CLUSTER BY (a, " in statement
    assert db.value("SELECT a FROM t") == 6

    db.execute(f"DROP TABLE t; {statement}")
    assert db.rows("SHOW CREATE TABLE t") == [("t", statement)]
    db.execute("ALTER TABLE t DROP CLUSTER KEY")
    assert "CLUSTER" not in db.rows("SHOW CREATE TABLE t")[0][1]


def test_table_over_connection_over_global(make_cluster: Callable[..., PrivateCluster]) -> None:
    db = make_cluster({"autovacuum": "off"}).create_database()

    def kept(table: str) -> object:
        for value in range(12):
            db.execute(f"INSERT INTO {table} VALUES ({value})")
        return db.value("SELECT count(*) FROM fuse_snapshot(%s::regclass)", [table])

    db.execute(f"SET GLOBAL {KEEP} = 10")
    db.execute(f"CREATE OR REPLACE TABLE t1 (id INT) enable_auto_vacuum = 1 {KEEP} = 5")
    db.execute("CREATE OR REPLACE TABLE t2 (id INT) ENABLE_AUTO_VACUUM = 1")
    assert (kept("t1"), kept("t2")) == (5, 10)
    db.execute(f"ALTER TABLE t1 SET OPTIONS({KEEP} = 3)")
    assert db.value("SELECT count(*) FROM fuse_snapshot('t1')") == 3
    db.execute(f"SET {KEEP} = 2")
    assert (kept("t1"), kept("t2")) == (3, 2)

    db.execute("CREATE ROLE visitor; GRANT ALL ON t2 TO visitor; SET ROLE visitor")
    assert kept("t2") == 10
