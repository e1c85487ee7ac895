"""fuse.progress shows compaction and reclustering, and cancelling either loses nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import PrivateCluster, wait_until

STATEMENTS = {
    "compact": "SELECT fuse.optimize('t', 'compact')",
    "recluster": "SELECT fuse.recluster('t', true)",
}
ROWS = "SELECT ctid::text, * FROM t ORDER BY id"
STORED = "SELECT block_count, row_count, deleted_count FROM fuse.tables"


# A lock on a manifest holds the work at its first write there. Deletions are written last, when
# the old segments have been retired and the new blocks written.
@pytest.mark.parametrize(
    ("manifest", "phase", "total"),
    [("segment", "rewriting segments", 4), ("deletion", "merging deletions", 1)],
)
@pytest.mark.parametrize("command", STATEMENTS)
def test_seen_and_cancelled(
    make_cluster: Callable[..., PrivateCluster], command: str, manifest: str, phase: str, total: int
) -> None:
    # Nothing else may run: it would compact the table, or keep its deleted rows from being dead.
    db = make_cluster({"fuse.worker": "off", "autovacuum": "off"}).create_database()
    db.write_rows()
    db.execute("CREATE TABLE t (id int, k int) USING fuse WITH (cluster_by = 'k')")
    for part in range(4):
        db.execute(
            "INSERT INTO t SELECT i * 4 + %s, i * 37 %% 500 FROM generate_series(0, 499) i", [part]
        )
    db.execute("DELETE FROM t WHERE id % 5 = 0")
    rows = db.rows(ROWS)
    assert db.rows(STORED) == [(4, 1600, 400)]

    worker, holder = db.connect(), db.connect(autocommit=False)
    pid = worker.info.backend_pid
    holder.execute(f"LOCK TABLE fuse.{manifest} IN SHARE MODE".encode())
    with ThreadPoolExecutor() as pool:
        work = pool.submit(worker.execute, STATEMENTS[command].encode())
        try:
            wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", [pid]), "the work waits")
            assert db.rows(
                "SELECT pid, datname, relid::regclass::text, command, phase, done, total"
                " FROM fuse.progress"
            ) == [(pid, db.name, "t", command, phase, 0, total)]
            assert db.rows(ROWS) == rows
            db.execute("SELECT pg_cancel_backend(pid) FROM fuse.progress")
            with pytest.raises(psycopg.errors.QueryCanceled):
                work.result(timeout=60)
        finally:
            holder.rollback()

    assert db.rows("TABLE fuse.progress") == []
    assert db.rows(ROWS) == rows
    assert db.rows(STORED) == [(4, 1600, 400)]

    worker.execute(STATEMENTS[command].encode())
    assert db.rows("TABLE fuse.progress") == []
    assert db.rows(ROWS) == rows
    assert db.rows(STORED) == [(1, 1600, 0)]
