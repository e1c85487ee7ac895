"""A primary with the workload's schema, and the synchronous standby that can replace it."""

import os
import shutil
import signal
import tempfile
from collections.abc import Callable
from pathlib import Path

import release
from harness import Database, PrivateCluster, wait_until
from reliability import schema
from reliability.quota import Quota, build_library
from reliability.server_log import PREFIX, ServerLog

SETTINGS: dict[str, object] = {
    "log_line_prefix": PREFIX,
    "log_checkpoints": "off",
    "deadlock_timeout": "100ms",
    "jit": "off",
    "max_connections": 30,
    "max_wal_size": "256MB",
    "wal_init_zero": "off",
    "allow_in_place_tablespaces": "on",  # so that each server has its own place for one
    "autovacuum_naptime": "3s",
    "fuse.worker_naptime": "500ms",
    "fuse.data_retention_num_snapshots_to_keep": 3,
}
REPLICATED: dict[str, object] = {
    "synchronous_standby_names": "*",
    "wal_keep_size": "256MB",
    "wal_retrieve_retry_interval": "50ms",
}
MINIMAL: dict[str, object] = {
    "wal_level": "minimal",
    "max_wal_senders": 0,
    # It fails recovery, on heap too, at a file that skipped WAL and has since been dropped.
    "wal_consistency_checking": "",
}


class Server(PrivateCluster):
    def __init__(self, quota_library: Path) -> None:
        super().__init__()
        self.quota = Quota(quota_library, self.directory)
        self.messages = ServerLog(self.log)

    def run(self, *command: str | Path) -> None:
        quietly = ["sh", "-c", '"$@" >/dev/null', "sh"]
        super().run(*quietly, "env", "PGCTLTIMEOUT=300", *self.quota.environment, *command)

    def postmaster(self) -> int | None:
        try:
            return int((self.data / "postmaster.pid").read_text().split()[0])
        except FileNotFoundError:
            return None

    def kill(self, pid: int) -> bool:
        """Send SIGKILL, but only to a process of this server that has not begun to exit."""

        def status() -> list[str]:
            """The process's state, its parent, and more."""
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()

        try:
            if int(status()[1]) != self.postmaster():
                return False
            # One that is exiting takes any signal and still ends normally, but it never stops.
            os.kill(pid, signal.SIGSTOP)
            wait_until(lambda: status()[0] == "T", "the process has stopped")
            os.kill(pid, signal.SIGKILL)
        except (FileNotFoundError, ProcessLookupError):
            return False
        return True

    def crash(self) -> None:
        """An immediate stop, without the delay of starting pg_ctl."""
        if pid := self.postmaster():
            os.kill(pid, signal.SIGQUIT)
        wait_until(lambda: self.postmaster() is None, "the server has stopped")


class Servers:
    """Use it in a with statement. After a failure, "evidence" gets the logs and all the files."""

    def __init__(self, evidence: Path | None = None) -> None:
        self._evidence = evidence
        self._directory = Path(tempfile.mkdtemp(prefix="shared-", dir=os.environ["SANDBOX"]))
        if os.geteuid() == 0:
            shutil.chown(self._directory, "nobody")
        self._library = build_library(self._directory)
        self.objects = self._directory / "objects"
        self.primary = Server(self._library)
        self.standby: Server | None = None

    def __enter__(self) -> "Servers":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        places = {"objects": self.objects}
        for name, server in (("primary", self.primary), ("standby", self.standby)):
            if server:
                server.disconnect()
                if server.postmaster():
                    server.crash()
                places[name] = server.directory
        for name, place in places.items():
            if failure and issubclass(failure, Exception) and self._evidence and place.exists():
                shutil.rmtree(self._evidence / name, ignore_errors=True)
                self._evidence.mkdir(parents=True, exist_ok=True)
                shutil.move(place, self._evidence / name)
            shutil.rmtree(place, ignore_errors=True)
        shutil.rmtree(self._directory)

    @property
    def db(self) -> Database:
        return self.primary.database()

    def start(self, settings: dict[str, object], *, replicated: bool, old: bool = False) -> None:
        """Old servers run the last release."""
        launch = release.start_release if old else Server.start
        self.primary.initialize("--data-checksums")
        self.primary.configure(SETTINGS | (REPLICATED if replicated else {}) | settings)
        launch(self.primary)
        if replicated:
            self.add_standby(launch)
        self.db.execute("CREATE TABLESPACE other LOCATION ''")
        self.db.execute(release.CREATE_EXTENSION if old else "CREATE EXTENSION fuse_stream")
        self.db.execute(schema.create_all(self.objects))

    def add_standby(self, launch: Callable[[Server], None] = Server.start) -> None:
        self.standby = Server(self._library)
        self.standby.follow(self.primary)
        launch(self.standby)

    def replace_primary(self) -> None:
        """Promote the standby of a primary that is down, and give it a standby of its own."""
        assert self.standby
        self.standby.promote()
        self.primary.remove()
        self.primary, self.standby = self.standby, None
        self.add_standby()
        self.db.execute("SELECT fuse.adopt_objects('stored')")
