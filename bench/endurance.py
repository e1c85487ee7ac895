"""Runs TPC-B for a long time, with a stream consumer and an old snapshot, and shows what grows."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, STDOUT
from threading import Event

import common
from cliffs import MANIFESTS
from common import MEGABYTE, Connection, progress
from scaling import private_bytes

PER_SIXTH = 10  # intervals, so that each lasts as many seconds as the run lasts minutes
INTERVALS = 6 * PER_SIXTH
SIXTHS = ["1, before the snapshot", "2, under it", "3", "4", "5", "6"]
CONSUME_SECONDS = 1
SAMPLE_SECONDS = 0.25  # the worker lives only for a visit
TABLES = [f"pgbench_{name}" for name in ("accounts", "tellers", "branches", "history")]

MEMORY = ["client", "consumer", "worker"]
PROCESSES = """
    SELECT pid, CASE WHEN backend_type LIKE 'fuse%' THEN 'worker'
                     WHEN application_name = 'pgbench' THEN 'client' ELSE 'consumer' END
    FROM pg_stat_activity
    WHERE backend_type LIKE 'fuse%' OR application_name IN ('pgbench', 'consumer')"""
# TPC-B only ever adds rows to its history table, so that one is shown apart.
DISK = ["tables", "history", "indexes", "manifests", "WAL"]
SIZES = f"""
    SELECT sum(pg_table_size(oid)) FILTER (WHERE relname <> 'pgbench_history'),
           pg_table_size('pgbench_history'),
           sum(pg_indexes_size(oid)),
           (SELECT sum(pg_total_relation_size(oid)) FROM ({MANIFESTS}) m),
           (SELECT sum(size) FROM pg_ls_waldir())
    FROM pg_class WHERE relname = ANY (%s)"""

TOTALS = "SELECT aid / 1000 AS id, count(*) AS accounts, sum(abalance) AS balance"
TOTALS += " FROM pgbench_accounts GROUP BY 1"
# The totals add up what they are given, so a change that is missed or repeated stays wrong.
CONSUME = """
    MERGE INTO totals t
    USING (SELECT aid / 1000 AS id, sum(sign) AS accounts, sum(sign * abalance) AS balance
           FROM changes,
               LATERAL (SELECT CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END) x (sign)
           GROUP BY 1) c ON t.id = c.id
    WHEN MATCHED THEN UPDATE
        SET accounts = t.accounts + c.accounts, balance = t.balance + c.balance"""


@dataclass
class Interval:
    seconds: float
    transactions: float
    cpu: float  # seconds, of all the server's processes
    memory: list[int]  # the largest process of each kind at its peak
    disk: list[int]  # at the end

    def cells(self) -> list[str]:
        return [
            f"{self.transactions / self.seconds:,.0f}",
            f"{1000 * self.cpu / max(self.transactions, 1):.3f}",
            *(f"{size / MEGABYTE:,.1f}" for size in self.memory + self.disk),
        ]


def server_cpu() -> float:
    """Return the processor time of the postmaster and its children, living or dead."""
    postmaster = Path(os.environ["SANDBOX"], "data/postmaster.pid").read_text().split()[0]

    def status(pid: str) -> list[str]:
        return Path("/proc", pid, "stat").read_text().rpartition(")")[2].split()

    while True:
        own = status(postmaster)[11:15]
        ticks = sum(map(int, own))
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                fields = status(pid)
                ticks += sum(map(int, fields[11:13])) if fields[1] == postmaster else 0
        if status(postmaster)[11:15] == own:  # or else a child's time has just moved to it
            return ticks / os.sysconf("SC_CLK_TCK")


def disk(db: Connection) -> list[int]:
    [sizes] = db.execute(SIZES, [TABLES])
    return [int(size) for size in sizes]


def check_balances(db: Connection) -> int:
    """Check that the four tables agree, and return the number of transactions that they show."""
    [(count, *sums)] = db.execute("""
        SELECT count(*), coalesce(sum(delta), 0), (SELECT sum(abalance) FROM pgbench_accounts),
            (SELECT sum(tbalance) FROM pgbench_tellers),
            (SELECT sum(bbalance) FROM pgbench_branches)
        FROM pgbench_history""")
    if len(set(sums)) != 1:
        sys.exit(f"the sums of history, accounts, tellers and branches differ: {sums}")
    return int(count)


class Run:
    def __init__(self, db: Connection, minutes: int, *, consuming: bool) -> None:
        self.db = db
        self.minutes = minutes
        self.consuming = consuming
        self.transactions = 0
        self._peaks = dict.fromkeys(MEMORY, 0)
        self._stop = Event()

    def intervals(self) -> Iterator[Interval]:
        # The extra second makes sure that pgbench reports the last interval.
        timing = [f"-T{self.minutes * INTERVALS + 1}", f"-P{self.minutes}"]
        command = ["pgbench", "-n", "-c4", "-j4", "-Mprepared", *timing]
        with (
            ThreadPoolExecutor(3) as pool,
            subprocess.Popen(command, text=True, stdout=PIPE, stderr=STDOUT) as pgbench,
        ):
            jobs = [self._sample, self._hold_snapshot, *[self._consume] * self.consuming]
            tasks = [pool.submit(job) for job in jobs]
            try:
                yield from self._follow(pgbench, tasks)
            finally:
                self._stop.set()
                pgbench.terminate()
        for task in tasks:
            task.result()

    def _follow(
        self, pgbench: "subprocess.Popen[str]", tasks: list[Future[None]]
    ) -> Iterator[Interval]:
        assert pgbench.stdout
        elapsed, cpu, report = 0.0, server_cpu(), ""
        for line in pgbench.stdout:
            for task in filter(Future.done, tasks):
                task.result()
            if found := re.match(r"progress: ([\d.]+) s, ([\d.]+) tps", line):
                seconds, used = float(found[1]) - elapsed, server_cpu() - cpu
                elapsed, cpu = elapsed + seconds, cpu + used
                peaks, self._peaks = self._peaks, dict.fromkeys(MEMORY, 0)
                count = float(found[2]) * seconds
                yield Interval(seconds, count, used, list(peaks.values()), disk(self.db))
            else:
                report += line
        if pgbench.wait() != 0 or "failed transactions: 0 " not in report:
            sys.exit(report)
        self.transactions = int(re.findall(r"actually processed: (\d+)", report)[0])

    def _sample(self) -> None:
        with common.connect() as db:
            while not self._stop.wait(SAMPLE_SECONDS):
                for pid, kind in db.execute(PROCESSES):
                    with suppress(OSError, ValueError):  # It has just ended.
                        self._peaks[kind] = max(self._peaks[kind], private_bytes(pid))

    def _consume(self) -> None:
        with common.connect() as db:
            db.execute("SET application_name = consumer")
            while not self._stop.wait(CONSUME_SECONDS):
                db.execute(CONSUME)

    def _hold_snapshot(self) -> None:
        """Like a dump, it reads every table, and last when the snapshot is nearly at its oldest."""
        sixth = self.minutes * PER_SIXTH
        if self._stop.wait(sixth):
            return
        taken = time.monotonic()
        with common.connect() as db:
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            count = check_balances(db)
            self._stop.wait(taken + 0.9 * sixth - time.monotonic())
            if check_balances(db) != count:
                sys.exit("the old snapshot has seen later transactions")
            self._stop.wait(taken + sixth - time.monotonic())
        progress(f"the snapshot was held for {time.monotonic() - taken:.0f} s")


def set_up(db: Connection, method: str, snapshots: int) -> None:
    db.execute("CREATE EXTENSION fuse_stream")
    options = {**os.environ, "PGOPTIONS": f"-c default_table_access_method={method}"}
    subprocess.run(["pgbench", "-iq", "-s10"], env=options, capture_output=True, check=True)
    if method == "fuse":
        for table in TABLES if snapshots else []:
            db.execute(
                f"ALTER TABLE {table} SET (data_retention_num_snapshots_to_keep = {snapshots})"
            )
        db.execute(f"CREATE TABLE totals USING heap AS {TOTALS}")
        db.execute("CREATE STREAM changes ON TABLE pgbench_accounts")
    db.execute("CHECKPOINT")


def combined(intervals: list[Interval]) -> Interval:
    memory = zip(*(interval.memory for interval in intervals), strict=True)
    return Interval(
        sum(interval.seconds for interval in intervals),
        sum(interval.transactions for interval in intervals),
        sum(interval.cpu for interval in intervals),
        [max(peaks) for peaks in memory],
        intervals[-1].disk,
    )


def print_summary(header: list[str], sixths: list[list[Interval]], before: list[int]) -> None:
    rows = []
    for name, whole in zip(SIXTHS, map(combined, sixths), strict=True):
        growth = (sum(whole.disk[:-1]) - sum(before[:-1])) / max(whole.transactions, 1)
        rows.append([name, *whole.cells(), f"{growth:,.0f}"])
        before = whole.disk
    common.print_table(["sixth", *header, "bytes added a transaction"], rows)
    print(flush=True)


def check(db: Connection, run: Run) -> None:
    if (count := check_balances(db)) != run.transactions:
        sys.exit(f"pgbench committed {run.transactions} transactions, and history has {count}")
    progress(f"the balances agree after {count:,} transactions")
    if run.consuming:
        db.execute(CONSUME)
        if sorted(db.execute("TABLE totals")) != sorted(db.execute(TOTALS)):
            sys.exit("the consumer's totals differ from their source")
        progress("the consumer's totals equal their source")
    log = Path(os.environ["SANDBOX"], "server.log").read_text(errors="replace")
    if complaints := re.findall(r"(?:WARNING|ERROR|PANIC):  (?!canceling autovacuum).*", log):
        sys.exit("\n".join(["the server's log has:", *complaints[:10]]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench endurance", description=__doc__)
    parser.add_argument("--minutes", type=common.at_least(1), default=60, help="how long (60)")
    way = parser.add_mutually_exclusive_group()
    way.add_argument("--heap", action="store_true", help="heap tables, which have no consumer")
    way.add_argument(
        "--keep-snapshots",
        type=common.at_least(1),
        metavar="N",
        help="keep the history of N commits of each table, in place of a day's",
    )
    arguments = parser.parse_args()
    method = "heap" if arguments.heap else "fuse"

    with common.connect() as db:
        set_up(db, method, arguments.keep_snapshots)
        kept = f"{arguments.keep_snapshots:,} snapshots" if arguments.keep_snapshots else "a day"
        print(common.describe_machine())
        print("heap tables" if arguments.heap else f"fuse tables that keep {kept} of history")
        print("CPU is the server's for each transaction. Memory, then disk, are in MB.")
        header = ["tps", "CPU ms", *MEMORY, *DISK]
        print("".join(f"{cell:>10}" for cell in ["second", *header]), flush=True)

        run, before = Run(db, arguments.minutes, consuming=method == "fuse"), disk(db)
        sixths: list[list[Interval]] = [[] for _ in SIXTHS]
        elapsed = 0.0
        for interval in run.intervals():
            sixth = int((elapsed + interval.seconds / 2) // (arguments.minutes * PER_SIXTH))
            elapsed += interval.seconds
            if sixth < len(sixths):
                sixths[sixth].append(interval)
                cells = [f"{elapsed:.0f}", *interval.cells(), *["snapshot"] * (sixth == 1)]
                print("".join(f"{cell:>10}" for cell in cells), flush=True)
        print_summary(header, sixths, before)
        check(db, run)


if __name__ == "__main__":
    main()
