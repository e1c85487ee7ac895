"""Fixtures. Run the tests in a started sandbox: scripts/sandbox run pytest [ARGUMENT...]"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Cluster, Database, PrivateCluster
from s3 import Bucket, Minio, Proxy
from shifted_clock import ShiftedClock


@pytest.fixture(scope="session")
def sandbox() -> Iterator[Cluster]:
    """The cluster that tests share, one test at a time. Don't stop or reconfigure it.

    In a parallel run each worker starts its own, because a test would notice another one's
    transactions, roles and crashes even from a different database.
    """
    if "SANDBOX" not in os.environ:
        pytest.exit("run the tests with scripts/test, or scripts/sandbox run pytest", returncode=2)
    directory = Path(os.environ["SANDBOX"])
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    if worker is None:
        cluster = Cluster(directory)
        yield cluster
        cluster.disconnect()
        return

    own = PrivateCluster()
    own.log = directory / f"server-{worker}.log"  # where it outlasts the cluster
    try:
        own.initialize()
        own.start()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PGHOST", str(own.directory))
            yield own
    finally:
        own.remove()


@pytest.fixture
def make_db(sandbox: Cluster) -> Iterator[Callable[..., Database]]:
    """Makes new databases in the shared cluster: make_db(), or make_db(extension=False)."""
    names = []

    def make(*, extension: bool = True) -> Database:
        names.append(f"test_{uuid.uuid4().hex}")
        return sandbox.create_database(names[-1], extension=extension)

    yield make
    for name in names:
        sandbox.drop_database(name)


@pytest.fixture
def db(make_db: Callable[..., Database]) -> Database:
    """A new database with the extension."""
    return make_db()


@pytest.fixture
def make_cluster(sandbox: Cluster) -> Iterator[Callable[..., PrivateCluster]]:
    """Starts private clusters: make_cluster({"work_mem": "1MB"}), make_cluster(standby_of=c)."""
    clusters = []

    def make(
        settings: dict[str, object] | None = None,
        *,
        standby_of: Cluster | None = None,
        clock: ShiftedClock | None = None,
    ) -> PrivateCluster:
        cluster = PrivateCluster()
        clusters.append(cluster)
        if standby_of:
            cluster.follow(standby_of)
        else:
            cluster.initialize()
        cluster.configure(settings or {})
        if clock:
            cluster.environment = clock.environment
        cluster.start()
        return cluster

    yield make
    for cluster in reversed(clusters):
        if cluster.log.exists():
            print(cluster.log.read_text(errors="replace")[-4000:])  # shown if the test failed
        cluster.remove()


@pytest.fixture(scope="module")
def module_cluster(sandbox: Cluster, request: pytest.FixtureRequest) -> Iterator[PrivateCluster]:
    """A private cluster that the tests of a file share, with the file's CLUSTER_SETTINGS."""
    cluster = PrivateCluster()
    try:
        cluster.initialize()
        cluster.configure(getattr(request.module, "CLUSTER_SETTINGS", {}))
        cluster.start()
        yield cluster
    finally:
        cluster.remove()


@pytest.fixture
def clock(sandbox: Cluster) -> Iterator[ShiftedClock]:
    """A clock to set: clock.shift(hours=3) moves it for each make_cluster(clock=clock)."""
    with tempfile.TemporaryDirectory(prefix="clock-", dir=sandbox.directory) as directory:
        Path(directory).chmod(0o755)
        yield ShiftedClock(Path(directory))


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    """An S3 server on loopback: the program that FUSE_MINIO names, or minio on the path."""
    program = os.environ.get("FUSE_MINIO") or shutil.which("minio")
    if not program:
        pytest.skip("needs MinIO: set FUSE_MINIO, or install micromamba for scripts/test")
    directory = tmp_path_factory.mktemp("minio")
    server = Minio(program, directory)
    yield server
    server.stop()
    shutil.rmtree(directory)


@pytest.fixture
def bucket(minio: Minio) -> Bucket:
    """A new bucket. After bucket.attach(db), the database can use bucket.uri."""
    return Bucket(minio)


@pytest.fixture
def proxy(minio: Minio) -> Iterator[Proxy]:
    """A way to MinIO that injects faults: bucket.attach(db, endpoint=proxy.endpoint)."""
    server = Proxy(minio)
    yield server
    server.stop()
