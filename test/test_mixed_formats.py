"""The models and the fault harness, on a history that the last release begins.

The present build goes on with it, before ALTER EXTENSION UPDATE and after, and every check spans
all three parts. release.py says where the release comes from.
"""

import os

import pytest

import release
import test_small_commits_model as small
from harness import PrivateCluster
from reliability import faults
from reliability.servers import Servers
from test_stream_model import FIRST_SEED, STEPS, Model

pytestmark = pytest.mark.skipif(
    "FUSE_RELEASE_SANDBOX" not in os.environ,
    reason="needs the last release's build, which scripts/test-upgrade makes",
)


def seeds(default):
    return range(FIRST_SEED, FIRST_SEED + int(os.environ.get("FUSE_MODEL_SEEDS", default)))


@pytest.fixture
def make_old_cluster(sandbox):
    """Like make_cluster, with the release's build."""
    clusters = []

    def make(settings, standby_of=None):
        clusters.append(cluster := PrivateCluster())
        cluster.follow(standby_of) if standby_of else cluster.initialize()
        cluster.configure(settings)
        release.start_release(cluster)
        return cluster

    yield make
    for cluster in reversed(clusters):
        print(cluster.log.read_text(errors="replace")[-4000:])  # shown if the test failed
        cluster.remove()


def create_database(cluster):
    db = cluster.create_database(extension=False)
    db.execute(release.CREATE_EXTENSION)
    return db


def restart(*clusters):
    for cluster in clusters:
        cluster.stop()
        cluster.disconnect()
        release.start_present_build(cluster)


@pytest.mark.parametrize("seed", seeds(3))
def test_interleaved_transactions(make_old_cluster, seed):
    db = create_database(make_old_cluster({}))
    model = Model(db, seed)
    model.run(STEPS // 2)
    restart(db.cluster)
    model.connect()
    model.run(STEPS // 4)
    db.execute(release.UPDATE_EXTENSION)
    model.run(STEPS // 2)
    model.check_whole_history()


@pytest.mark.parametrize("seed", seeds(2))
def test_small_commits(make_old_cluster, seed):
    db = create_database(make_old_cluster(small.PRIMARY))
    model = small.SmallCommits(db, make_old_cluster, seed)
    model.run(STEPS // 3)
    restart(*filter(None, [model.standby, db.cluster]))
    model.run(STEPS // 6)
    db.execute(release.UPDATE_EXTENSION)
    model.run(STEPS // 2)
    model.check_whole_history()


def test_faults(sandbox):
    with Servers() as servers:
        run = faults.run(servers, 4, seed=1, minimal=False, upgrade=True)
        assert (
            servers.db.value("SELECT extversion FROM pg_extension WHERE extname = 'fuse_stream'")
            != "1.0"
        )
    assert run.faults.total() == 4
    assert run.history.reads > 0
