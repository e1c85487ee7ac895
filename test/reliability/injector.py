"""The faults. Each strikes while clients work, and leaves a primary that accepts connections."""

import random
import time
from collections.abc import Callable

import release
from harness import wait_until
from reliability.client import CONTENTION, Client
from reliability.quota import Scope
from reliability.servers import Servers
from reliability.workload import PATIENCE, Workload

# The first words of the statements that a fault waits for. Commits are short, and matter most.
TARGETS = ("COMMIT", "COMMIT", "COMMIT", "PREPARE", "INSERT", "COPY", "UPDATE", "DELETE", "MERGE")
TARGETS_OF_UPKEEP = ("OPTIMIZE", "VACUUM", "ALTER")

CRASH_MESSAGES = [
    r"57P0[12] WARNING:  terminating connection",
    r"WARNING:  removing future two-phase state file",  # of a checkpoint that never ended
]
CANCELLED_WAIT = r"WARNING:  canceling (the )?wait for synchronous replication"
ALREADY_GONE = r"WARNING:  PID \d+ is not a PostgreSQL"
BUSY_WORKERS = """SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'fuse%worker'
    AND (backend_xid IS NOT NULL OR backend_xmin IS NOT NULL)"""


class Injector:
    def __init__(self, servers: Servers, workload: Workload, rng: random.Random) -> None:
        self.servers = servers
        self.workload = workload
        self.rng = rng
        self.expected: list[str] = []  # patterns of what the last fault may have put in the log
        self.kinds: dict[str, Callable[[], None]] = {
            "SIGKILL": self.kill,
            "SIGKILL of the worker": self.kill_worker,
            "terminate": self.terminate,
            "terminate the worker": self.terminate_worker,
            "immediate stop": self.stop,
            "cancel": self.cancel,
            "full data disk": self.fill_data_disk,
            "full WAL disk": self.fill_wal_disk,
        }
        if servers.standby:
            self.kinds["failover"] = self.fail_over

    def aim(self) -> Client | None:
        """Wait for a client to be in a statement: of a chosen kind, unless none comes soon."""
        target = self.rng.choice(TARGETS + TARGETS_OF_UPKEEP)
        last_step = self.workload.steps() + 15
        deadline = time.monotonic() + PATIENCE
        while self.workload.is_working() and time.monotonic() < deadline:
            choosy = self.workload.steps() < last_step
            for client in self.rng.sample(self.workload.clients, len(self.workload.clients)):
                if client.running == target or (client.running and not choosy):
                    time.sleep(self.rng.choice([0, 0.001, 0.004]) * self.rng.random())
                    return client
            time.sleep(0.001)
        return None

    def aim_at_worker(self) -> int:
        """Wait for the background worker, which lives only for a visit, to be in a transaction."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if workers := self.servers.db.rows(BUSY_WORKERS):
                time.sleep(self.rng.choice([0, 0.002, 0.01]) * self.rng.random())
                return int(workers[0][0])
            time.sleep(0.001)
        raise TimeoutError("gave up waiting for the background worker")

    def kill(self) -> None:
        victim = self.aim()
        assert victim and self.servers.primary.kill(victim.pid)
        self._await_killed(victim.pid)

    def kill_worker(self) -> None:
        pid = self.aim_at_worker()
        while not self.servers.primary.kill(pid):
            pid = self.aim_at_worker()
        self._await_killed(pid)

    def terminate_worker(self) -> None:
        self.expected = [ALREADY_GONE, CANCELLED_WAIT]
        while not self.servers.primary.messages.has('terminating background worker "fuse'):
            self.servers.db.execute(
                "SELECT pg_terminate_backend(%s, 10000)", [self.aim_at_worker()]
            )
        self.workload.advance(10)

    def terminate(self) -> None:
        self.expected = [r"57P01 FATAL:", CANCELLED_WAIT]
        self._signal("pg_terminate_backend", self.rng.randint(1, 2))

    def cancel(self) -> None:
        self.expected = [CANCELLED_WAIT]
        self._signal("pg_cancel_backend", self.rng.randint(1, 8))

    def stop(self) -> None:
        self.expected = CRASH_MESSAGES
        self.aim()
        self.servers.primary.crash()
        self._await_clients()
        # Few buffers put unfinished work on disk, and many leave finished work only in WAL.
        self.servers.primary.configure({"shared_buffers": self.rng.choice(["1MB", "32MB"])})
        self.servers.primary.start()

    def fill_data_disk(self) -> None:
        # A checkpoint that fails tells those who asked for it no more than that.
        self.expected = [r"\] 53100 ", r"could not write block \d+ of", "checkpoint request failed"]
        scope = self.rng.choice([Scope.DATA_GROWTH, Scope.DATA_GROWTH, Scope.DATA_WRITES])
        goal = self._interruptions() + self.rng.randint(1, 8)
        with self.servers.primary.quota.limit(scope, self.rng.randrange(40)):
            self.workload.wait(lambda: self._interruptions() >= goal, "statements have failed")
        self.workload.advance(10)

    def fill_wal_disk(self) -> None:
        primary = self.servers.primary
        panic = r"53100 PANIC:"
        self.expected = [r"\] 53100 ", "terminated by signal 6", *CRASH_MESSAGES]
        with primary.quota.limit(Scope.WAL_WRITES, self.rng.randrange(400)):
            self.workload.wait(lambda: primary.messages.has(panic), "the server has panicked")
        self._await_restart(panic)

    def fail_over(self) -> None:
        self.expected = [CANCELLED_WAIT, *CRASH_MESSAGES]
        if self.rng.random() < 0.6:
            self._run_ahead_of_standby()
        else:
            self.aim()
        self.servers.primary.crash()
        self._await_clients()
        self.servers.primary.messages.check(self.expected)
        self.servers.replace_primary()

    def install_present_build(self) -> None:
        """Not a fault, but it strikes like one: streams are unread, and transactions under way."""
        self.expected = [r"57P01 FATAL:", CANCELLED_WAIT]
        if self.servers.standby:
            self.servers.standby.stop()
            self.servers.standby.disconnect()
            self.servers.standby.messages.check(self.expected)
            release.start_present_build(self.servers.standby)
            self.workload.advance(10)
        self.aim()
        self.servers.primary.stop()
        self._await_clients()
        release.start_present_build(self.servers.primary)

    def update_extension(self) -> None:
        """The clients go on, so some transactions begin before the update and end after it."""

        def attempt() -> bool:
            try:
                self.servers.db.execute(release.UPDATE_EXTENSION)
            except CONTENTION:
                return False
            return True

        # It locks the manifests, so the vacuum within a commit can meet the clients' lock_timeout.
        self.expected = [r"(55P03|40P01) WARNING:  could not vacuum table"]
        self.workload.wait(attempt, "the extension is updated")
        self.workload.advance(10)

    def _run_ahead_of_standby(self) -> None:
        """Cut the standby off, and cancel commits that wait for it. The failover loses those."""
        assert self.servers.standby
        self.servers.standby.database().execute("ALTER SYSTEM SET primary_conninfo = ''")
        self.servers.standby.database().execute("SELECT pg_reload_conf()")
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        gone = "SELECT NOT EXISTS (TABLE pg_stat_replication)"
        self.workload.wait(lambda: self.servers.db.value(gone), "the standby is cut off")
        self.workload.wait(lambda: self.servers.db.rows(f"SELECT {waiting}"), "a commit waits")
        for _ in range(self.rng.choice([0, 3, 20])):
            self.servers.db.execute(f"SELECT pg_cancel_backend(pid) {waiting}")
            time.sleep(0.02)

    def _interruptions(self) -> int:
        return self.workload.interrupted().total()

    def _signal(self, function: str, hits: int) -> None:
        """A signal can come between two statements, so go on until so many have been hit."""
        goal = self._interruptions() + hits
        self.expected.append(ALREADY_GONE)
        while self._interruptions() < goal and (victim := self.aim()):
            self.servers.db.execute(f"SELECT {function}(%s)", [victim.pid])
            self.workload.advance(1)
        self.workload.advance(10)

    def _await_killed(self, pid: int) -> None:
        killed = rf"\(PID {pid}\) was terminated by signal 9"
        self.expected = [killed, *CRASH_MESSAGES]
        messages = self.servers.primary.messages
        self.workload.wait(lambda: messages.has(killed), "the server has noticed")
        self._await_restart(killed)

    def _await_clients(self) -> None:
        self.workload.wait(lambda: not self.workload.is_working(), "the clients have noticed")
        self.servers.primary.disconnect()

    def _await_restart(self, cause: str) -> None:
        """The postmaster recovers by itself, unless the disk was still full when it tried."""
        primary = self.servers.primary
        self._await_clients()
        ready = f"{cause}.*ready to accept connections"
        wait_until(
            lambda: primary.messages.has(ready) or not primary.postmaster(), "it is back", PATIENCE
        )
        if not primary.postmaster():
            primary.messages.check(self.expected)
            primary.start()
