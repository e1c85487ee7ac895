"""Objects stay until a synchronous standby has the commit that lets them go."""

import pytest

from harness import wait_until

SETTINGS = {
    "synchronous_standby_names": "*",
    "synchronous_commit": "local",
    "fuse.worker_naptime": "20ms",
}


@pytest.fixture
def cut_off(make_cluster):
    """A primary that has compacted one table and dropped another while its standby was down."""
    primary = make_cluster(SETTINGS)
    db = primary.create_database()
    for table in ("compacted", "dropped"):
        db.execute(f"""
            CREATE TABLE {table} (id int) data_retention_num_snapshots_to_keep = 1
                storage_uri = 'file://{primary.directory}/{table}/'""")
        for first in (1, 201):
            db.execute(f"INSERT INTO {table} SELECT generate_series({first}, {first + 199})")
    standby = make_cluster(standby_of=primary)
    standby.catch_up(primary)
    standby.stop()

    db.execute("OPTIMIZE TABLE compacted COMPACT")
    db.execute("DROP TABLE dropped")
    db.execute("VACUUM")
    return primary, standby


def test_failover_loses_no_row(cut_off):
    primary, standby = cut_off
    primary.stop("immediate")
    standby.disconnect()
    standby.start()
    standby.promote()
    for table in ("compacted", "dropped"):
        assert standby.database("test").value(f"SELECT sum(id % 1000) FROM {table}") == 80200


def test_objects_go_once_the_standby_is_back(cut_off):
    primary, standby = cut_off

    def objects():
        return len(list(primary.directory.glob("*ed/*/*/*.parquet")))

    assert objects() == 5
    standby.start()
    wait_until(lambda: objects() == 1, "only the compacted block is left")
