"""Databases and private clusters for tests, on the installation that scripts/sandbox makes."""

import os
import pwd
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    """Poll until the condition holds. The limit only keeps a fault from hanging the run."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)


class Database:
    """One database. Its methods share a connection, which is reopened after a restart."""

    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.conninfo = psycopg.conninfo.make_conninfo(
            host=str(cluster.directory), port=5432, user="postgres", dbname=name
        )
        self._connections: list[Connection] = []
        self._shared: Connection | None = None

    def connect(self, **options: Any) -> Connection:
        """Open another connection, in autocommit mode unless the options say otherwise."""
        connection = psycopg.connect(self.conninfo, **{"autocommit": True, **options})
        self._connections.append(connection)
        return connection

    def execute(self, query: Any, parameters: Any = None) -> psycopg.Cursor[Row]:
        """Run a statement or, without parameters, several."""
        if self._shared is None or self._shared.closed:
            self._shared = self.connect()
        return self._shared.execute(query, parameters)

    def rows(self, query: Any, parameters: Any = None) -> list[Row]:
        return self.execute(query, parameters).fetchall()

    def value(self, query: Any, parameters: Any = None) -> Any:
        """Return the result of a query that has one row and one column."""
        [(value,)] = self.rows(query, parameters)
        return value

    def write_rows(self) -> None:
        """Send this connection's small commits to the manifest tables, to be tampered with."""
        self.execute("SET fuse.journal_size = 0")

    def psql(self, script: str, **settings: str) -> str:
        """Run a psql script past any errors, and return all that it prints."""
        options = " ".join(f"-c {name}={value}" for name, value in settings.items())
        return subprocess.run(
            ["psql", "-X", "-d", self.conninfo],
            input=script,
            env={**os.environ, "PGOPTIONS": options, "PGCLIENTENCODING": "UTF8"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        ).stdout

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()


class Cluster:
    """A server whose directory holds its socket, data/ and server.log."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.data = directory / "data"
        self.log = directory / "server.log"
        self.environment: dict[str, str] = {}
        self._databases: dict[str, Database] = {}

    def database(self, name: str = "postgres") -> Database:
        return self._databases.setdefault(name, Database(self, name))

    def create_database(self, name: str = "test", *, extension: bool = True) -> Database:
        self._administer("CREATE DATABASE {}", name)
        database = self.database(name)
        if extension:
            database.execute("CREATE EXTENSION fuse_stream")
        return database

    def drop_database(self, name: str) -> None:
        self._databases.pop(name).close()
        self._administer("DROP DATABASE {} WITH (FORCE)", name)

    def disconnect(self) -> None:
        for database in self._databases.values():
            database.close()

    def is_ready(self) -> bool:
        return subprocess.run(["pg_isready", "-qh", self.directory], check=False).returncode == 0

    def run(self, *command: str | Path) -> None:
        """Run a program as the server's user: PostgreSQL refuses to run as root."""
        user: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        environment = {**os.environ, **self.environment}
        subprocess.run(command, cwd=self.directory, env=environment, check=True, **user)

    def _administer(self, statement: str, name: str) -> None:
        # An earlier test may have crashed the server, which is then still recovering.
        wait_until(self.is_ready, "the server accepts connections")
        with psycopg.connect(self.database().conninfo, autocommit=True) as connection:
            connection.execute(sql.SQL(statement).format(sql.Identifier(name)))


class PrivateCluster(Cluster):
    """A cluster that one test owns, and may configure, crash and restart."""

    def __init__(self) -> None:
        # Not pytest's directory: a socket needs a short path that the server's user can reach.
        super().__init__(Path(tempfile.mkdtemp(prefix="cluster-", dir=os.environ["SANDBOX"])))
        if os.geteuid() == 0:
            shutil.chown(self.directory, "nobody")

    def initialize(self, *options: str) -> None:
        defaults = ["-N", "-Upostgres", "-Atrust", "-EUTF8", "--locale=C.UTF-8"]
        self.run("initdb", *defaults, *options, self.data)
        # The crashes here are the server's, not the kernel's, so they need no fsync.
        self.configure({"include": Path(os.environ["SANDBOX"], "sandbox.conf"), "fsync": "off"})

    def follow(self, primary: Cluster) -> None:
        """Initialize this cluster as a streaming standby."""
        self.run("pg_basebackup", "-RN", "-cfast", "-h", primary.directory, "-D", self.data)

    def configure(self, settings: dict[str, object]) -> None:
        """Add settings, which hold from the next start."""
        with (self.data / "postgresql.conf").open("a") as file:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                file.write(f"{name} = '{quoted}'\n")

    def start(self) -> None:
        self._pg_ctl("start", "-l", self.log, "-o", f"-k '{self.directory}'")

    def stop(self, mode: str = "fast") -> None:
        """Stop the server; the mode "immediate" is a crash."""
        self._pg_ctl("stop", "-m", mode)

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.disconnect()
        self.start()

    def promote(self) -> None:
        self._pg_ctl("promote")

    def catch_up(self, primary: Cluster) -> None:
        """Wait until this standby has replayed all that the primary has flushed."""
        position = primary.database().value("SELECT pg_current_wal_flush_lsn()::text")
        query = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        wait_until(lambda: self.database().value(query, [position]), "the standby has caught up")

    def remove(self) -> None:
        if (self.data / "postmaster.pid").exists():
            self.stop("immediate")
        self.disconnect()
        shutil.rmtree(self.directory)

    def _pg_ctl(self, *arguments: str | Path) -> None:
        self.run("pg_ctl", "-s", "-D", self.data, *arguments)
