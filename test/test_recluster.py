"""Reclustering drops dead rows, which takes a cluster where no other snapshot holds them."""

from collections.abc import Callable

import pytest

from harness import PrivateCluster

ROWS = "SELECT ctid::text, id FROM t ORDER BY id"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_every_pile_loses_its_dead_rows(
    make_cluster: Callable[..., PrivateCluster], isolation: str
) -> None:
    db = make_cluster({"fuse.worker": "off", "autovacuum": "off"}).create_database()
    db.execute("CREATE TABLE t (id int) USING fuse WITH (cluster_by = 'id', row_per_block = 50)")
    db.execute("INSERT INTO t SELECT i FROM generate_series(0, 499) i ORDER BY i / 100, i % 2")
    loaded = db.value("SELECT snapshot_id::text FROM fuse_snapshot('t') LIMIT 1")
    db.execute("CREATE STREAM s ON TABLE t APPEND_ONLY = false")
    db.execute("DELETE FROM t WHERE id % 5 = 0")

    # The transaction's own deletions are not dead yet.
    db.execute(f"BEGIN ISOLATION LEVEL {isolation}")
    db.execute("DELETE FROM t WHERE id % 100 = 1")
    rows = db.rows(ROWS)
    db.execute("SELECT fuse.recluster('t', true)")
    assert db.rows(ROWS) == rows
    db.execute("COMMIT")

    assert db.rows(ROWS) == rows
    assert db.rows("SELECT block_count, row_count, deleted_count FROM fuse.tables") == [
        (10, 395, 5)
    ]
    assert db.value("SELECT average_overlaps FROM clustering_information('t')") == 0
    assert db.rows("SELECT id FROM s ORDER BY id") == [
        (i,) for i in range(500) if i % 5 == 0 or i % 100 == 1
    ]
    assert db.value(f"SELECT count(*) FROM t AT (SNAPSHOT => '{loaded}')") == 500
