"""Runs a cluster on the last release, and then takes it through the steps of an upgrade.

FUSE_RELEASE_SANDBOX names a sandbox with the release's build. scripts/test-upgrade and
scripts/faults --upgrade make one.
"""

import os
from pathlib import Path

from harness import PrivateCluster

CREATE_EXTENSION = "CREATE EXTENSION fuse_stream VERSION '1.0'"
UPDATE_EXTENSION = "ALTER EXTENSION fuse_stream UPDATE"


def bin_directory(sandbox: str) -> Path:
    [initdb] = Path(sandbox, "install").rglob("bin/initdb")
    return initdb.parent


def start_release(cluster: PrivateCluster) -> None:
    _start(cluster, os.environ["FUSE_RELEASE_SANDBOX"])


def start_present_build(cluster: PrivateCluster) -> None:
    _start(cluster, os.environ["SANDBOX"])


def _start(cluster: PrivateCluster, sandbox: str) -> None:
    cluster.environment["PATH"] = f"{bin_directory(sandbox)}{os.pathsep}{os.environ['PATH']}"
    cluster.configure({"include": Path(sandbox, "sandbox.conf")})
    cluster.start()
    maps = Path("/proc", (cluster.data / "postmaster.pid").read_text().split()[0], "maps")
    [library] = Path(sandbox, "install").rglob("fuse_stream.so")
    assert str(library.resolve()) in maps.read_text(), f"the server has not loaded {library}"
