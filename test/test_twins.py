"""Two servers that start from one image of a disk remove none of each other's objects."""

import subprocess

import psycopg
import pytest

from harness import wait_until
from test_storage_uri import Directory, blocks, create, digest, fill, objects, settle

WARNING = "no objects are removed from storage, because this server has a twin"


class Machine:
    """Runs servers in turn at one path and with one token file, so that each has one writer id."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.db = cluster.create_database()
        self.store = Directory(cluster.directory)

    def take_image(self, name):
        """Of a stopped server or an idle one, which to the twin has then crashed."""
        subprocess.run(["cp", "-a", self.cluster.data, self.cluster.directory / name], check=True)

    def switch(self, *, leaving, to):
        cluster, token = self.cluster, self.cluster.data / "fuse_objects/token"
        cluster.stop()
        cluster.disconnect()
        cluster.data.rename(cluster.directory / leaving)
        (cluster.directory / to).rename(cluster.data)
        (cluster.directory / leaving / "fuse_objects/token").replace(token)
        (cluster.data / "postmaster.pid").unlink(missing_ok=True)
        cluster.start()

    def vacuum(self):
        """Returns whether it warned of a twin."""
        return WARNING in self.db.psql("VACUUM")

    def marks(self):
        return set(self.store.path.glob("*/_w/*"))


@pytest.fixture
def machine(make_cluster):
    return Machine(make_cluster({"fuse.worker": "off", "autovacuum": "off"}))


def use_xids(db):
    for _ in range(20):
        db.execute("SELECT pg_current_xact_id()")


@pytest.mark.parametrize(("live", "scheme"), [(False, "s3"), (True, "file")])
def test_neither_removes_or_overwrites_a_block(machine, request, live, scheme):
    db, store = machine.db, machine.store
    if scheme == "s3":
        store = request.getfixturevalue("bucket")
        store.attach(db)
    for name in ["t", "emptied", "dropped"]:
        create(db, store, name)
    before = digest(db)
    if not live:
        machine.cluster.stop()
    machine.take_image("b")
    if not live:
        machine.cluster.disconnect()
        machine.cluster.start()
    fill(db, first=10_000)
    a_has = digest(db)

    # The first sign is in another table than those whose old blocks this would remove.
    machine.switch(leaving="a", to="b")
    fill(db, first=20_000)
    b_has = digest(db)
    use_xids(db)
    assert WARNING in db.psql("VACUUM t")
    db.execute("TRUNCATE emptied; DROP TABLE dropped")
    assert machine.vacuum()
    assert len({uri.split("/_b/")[0] for uri in objects(store)}) == 3, "they share a writer id"

    machine.switch(leaving="b", to="a")
    use_xids(db)
    assert machine.vacuum()
    assert [digest(db, name) for name in ["t", "emptied", "dropped"]] == [a_has, before, before]
    machine.switch(leaving="a", to="b")
    assert digest(db) == b_has != a_has

    # The other one is gone for good.
    assert [db.value("SELECT fuse.forget_twin()") for _ in range(2)] == [True, False]
    use_xids(db)
    settle(db, store, lambda: blocks(db))
    assert not machine.vacuum()
    assert digest(db) == b_has


def test_a_twin_that_only_reads_is_found(make_cluster):
    machine = Machine(make_cluster({"fuse.worker_naptime": "20ms", "autovacuum": "off"}))
    db = machine.db
    create(db, machine.store)
    expected = digest(db)
    machine.cluster.stop()
    old_marks = machine.marks()
    machine.take_image("b")
    machine.cluster.start()
    wait_until(lambda: machine.marks() - old_marks, "the worker has left a mark")

    machine.switch(leaving="a", to="b")
    wait_until(lambda: "written by a twin" in machine.cluster.log.read_text(), "the worker says so")
    db.execute("DROP TABLE t")
    assert machine.vacuum()

    # Forgetting a twin that still runs lasts only until it is seen again.
    machine.switch(leaving="b", to="a")
    assert machine.vacuum()
    assert digest(db) == expected
    db.execute("SELECT fuse.forget_twin()")
    assert not machine.vacuum()
    machine.switch(leaving="a", to="b")
    assert machine.vacuum()
    machine.switch(leaving="b", to="a")
    assert machine.vacuum()


def test_a_write_that_was_under_way_is_no_orphan(make_cluster):
    machine = Machine(make_cluster({"fuse.worker_naptime": "50ms", "autovacuum": "off"}))
    db = machine.db
    create(db, machine.store)
    writer = db.connect(autocommit=False)
    fill(writer, count=2500)
    db.execute("CHECKPOINT")
    machine.take_image("b")

    # The first of these may have its xid from before the image.
    for _ in range(2):
        old_marks = machine.marks()
        wait_until(lambda old=old_marks: machine.marks() - old, "the worker has left a mark")
    written = objects(machine.store)
    machine.switch(leaving="a", to="b")
    assert machine.vacuum()
    assert objects(machine.store) == written > blocks(db)


def test_parting_twins(machine):
    db, store = machine.db, machine.store
    create(db, store)
    machine.take_image("b")
    fill(db, first=10_000)
    a_has = digest(db)
    machine.switch(leaving="a", to="b")
    fill(db, first=20_000)
    b_has = digest(db)

    # The copy takes a writer id of its own, and rewrites its table.
    token = machine.cluster.data / "fuse_objects/token"
    machine.cluster.stop()
    kept_token = token.rename(machine.cluster.directory / "token")
    machine.cluster.disconnect()
    machine.cluster.start()
    db.execute("ALTER TABLE t SET UNLOGGED; ALTER TABLE t SET LOGGED")
    assert not machine.vacuum()
    b_blocks = blocks(db)
    kept_token.replace(token)

    machine.switch(leaving="b", to="a")
    assert machine.vacuum()
    db.execute("SELECT fuse.forget_twin()")
    use_xids(db)
    settle(db, store, lambda: blocks(db) | b_blocks)
    assert digest(db) == a_has
    machine.switch(leaving="a", to="b")
    assert digest(db) == b_has


def test_crashes_and_old_objects_are_no_twin(machine):
    db, store, cluster = machine.db, machine.store, machine.cluster
    create(db, store)

    # As release 1.0 left it: no record of a run, and an orphan with a wholly random id.
    cluster.stop()
    for run in (cluster.data / "fuse_objects").glob("run.*"):
        run.unlink()
    block = min(store.keys())
    store.put(f"{block[:-24]}8badc0ffee123456.parquet", store.get(block))
    cluster.start()

    for mode in ["immediate", "fast", "immediate"]:
        cluster.disconnect()
        db.execute("VACUUM t")
        fill(db.connect(autocommit=False), count=2500)
        cluster.restart(mode)
        cluster.restart(mode)
    assert objects(store) > blocks(db)
    assert not machine.vacuum()
    settle(db, store, lambda: blocks(db))
    assert len(machine.marks()) == 1

    db.execute("DROP TABLE t")
    assert not machine.vacuum()
    assert store.keys() == []


def test_a_vacuum_leaves_the_mark_of_one_that_is_under_way(machine):
    db = machine.db
    create(db, machine.store)
    db.execute("VACUUM t")
    [mark] = machine.marks()
    other = db.connect()
    before = set(machine.store.path.glob("*/_b/*"))

    # A mark and a block get their names alike, so this is one that the open transaction could write.
    other.execute("BEGIN; INSERT INTO t SELECT * FROM t; SELECT FROM fuse_block('t')")
    block = min(set(machine.store.path.glob("*/_b/*")) - before)
    unfinished = mark.with_name(f"{block.stem}.0000abcd.tmp")
    unfinished.touch()

    assert not machine.vacuum()
    assert unfinished.exists()
    assert not mark.exists()
    other.execute("ROLLBACK")
    assert not machine.vacuum()
    assert len(machine.marks()) == 1
    assert not unfinished.exists()


def test_only_a_superuser_forgets_a_twin(db):
    assert db.value("SELECT fuse.forget_twin()") is False
    db.execute("SET ROLE pg_monitor")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT fuse.forget_twin()")


def test_an_idle_twin_has_time_to_show(make_cluster, clock):
    machine = Machine(make_cluster({"fuse.worker_naptime": "1h", "autovacuum": "off"}, clock=clock))
    db = machine.db
    for name in ["t", "dropped"]:
        create(db, machine.store, name)
    expected = digest(db)
    db.execute("CHECKPOINT")
    machine.take_image("b")

    machine.switch(leaving="a", to="b")
    machine.cluster.restart()
    db.execute("DELETE FROM t WHERE id = 1; ALTER TABLE t PURGE HISTORY; DROP TABLE dropped")
    clock.pass_until(hours=0.9)
    assert "stay for two hours" in db.psql("VACUUM")
    assert db.value("SELECT purge_pending FROM fuse.tables")

    machine.switch(leaving="b", to="a")
    assert digest(db) == digest(db, "dropped") == expected


@pytest.mark.parametrize("ended_by", ["time", "superuser"])
def test_the_wait_after_a_power_failure_ends(make_cluster, clock, ended_by):
    machine = Machine(make_cluster({"fuse.worker_naptime": "1h", "autovacuum": "off"}, clock=clock))
    db, store = machine.db, machine.store
    for name in ["t", "dropped"]:
        create(db, store, name)
    old = objects(store)
    db.execute("CHECKPOINT")
    machine.cluster.restart("immediate")
    db.execute("DELETE FROM t WHERE id = 1; ALTER TABLE t PURGE HISTORY; DROP TABLE dropped")
    db.execute("VACUUM")
    assert objects(store) > old
    if ended_by == "time":
        clock.pass_until(hours=2.1)
    else:
        db.execute("SELECT fuse.forget_twin()")
    settle(db, store, lambda: blocks(db))
    assert not db.value("SELECT purge_pending FROM fuse.tables")
