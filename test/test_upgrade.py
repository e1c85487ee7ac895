"""pg_upgrade keeps rows, history and offsets.

It upgrades to the sandbox's version: from the started sandbox whose directory FUSE_OLD_SANDBOX
names, and from its own version, which takes the same steps.
"""

import os

import psycopg
import pytest

from release import bin_directory
from test_dump import SCHEMA, STREAMS, TABLE
from test_manifest_tables import TRUNCATED
from test_sharing import fill, share
from test_storage_uri import Directory, blocks, create, objects, settle


@pytest.mark.parametrize("variable", ["SANDBOX", "FUSE_OLD_SANDBOX"])
def test_upgrade(make_cluster, monkeypatch, variable):
    if variable not in os.environ:
        pytest.skip("only one version is at hand: FUSE_OLD_SANDBOX names no older sandbox")
    old_bin, new_bin = bin_directory(os.environ[variable]), bin_directory(os.environ["SANDBOX"])

    with monkeypatch.context() as patch:
        patch.setenv("SANDBOX", os.environ[variable])
        patch.setenv("PATH", str(old_bin), prepend=os.pathsep)
        old = make_cluster()
        before = old.create_database()
        before.execute(SCHEMA)
        before.execute("CREATE MATERIALIZED VIEW m USING fuse AS SELECT id FROM t")
        then = before.value("SELECT clock_timestamp()::text")
        before.execute("UPDATE t SET name = 'changed' WHERE id = 2")
        fill(before)
        share(before, "shared")
        store = Directory(old.directory)
        create(before, store, "outside")
        create(before, store, "unadopted")
        queries = [
            "SELECT * FROM shared ORDER BY 1",
            "SELECT * FROM outside ORDER BY 1",
            TABLE,
            STREAMS,
            "SELECT * FROM m ORDER BY 1",
            "SELECT * FROM fuse_snapshot('t')",
            f"SELECT * FROM t TABLESAMPLE fuse.past(fuse.at(timestamptz '{then}')) ORDER BY 1",
            *(f"SELECT * FROM {s} ORDER BY 1, 2" for s in ("behind", "initial", "drained")),
        ]
        expected = [before.rows(query) for query in queries]
        assert all(expected)
        checksums = before.value("SHOW data_checksums")
        old.stop()

    new = make_cluster()
    has_checksums = new.database().value("SHOW data_checksums")
    new.stop()
    if checksums != has_checksums:
        new.run("pg_checksums", "--disable", "--no-sync", new.data)
    directories = ["-b", old_bin, "-B", new_bin, "-d", old.data, "-D", new.data]
    new.run("pg_upgrade", "--no-sync", "-Upostgres", *directories)
    new.start()

    after = new.database("test")
    assert [after.rows(query) for query in queries] == expected
    assert after.rows(TRUNCATED) == []
    after.execute("CREATE TABLE sink AS TABLE drained")
    after.execute("INSERT INTO t VALUES (200, 'new')")
    after.execute("VACUUM")
    after.execute("ALTER TABLE t DROP extra")
    assert [row[:2] for row in after.rows("TABLE drained")] == [(200, "new")]

    # The old cluster's objects stay until they are adopted.
    kept = blocks(after, "unadopted")
    assert objects(store) == kept | blocks(after, "outside")
    assert after.value("SELECT fuse.adopt_objects('outside')") == 1
    after.execute("DROP TABLE outside, unadopted")
    settle(after, store, lambda: kept)

    with pytest.raises(psycopg.errors.UniqueViolation):
        after.execute("INSERT INTO t VALUES (2)")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist):
        after.execute("DROP MATERIALIZED VIEW m; DROP TABLE t")
