"""The peak memory of a query, in its backend and its parallel workers."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import common
from engines import Postgres
from scaling import SAMPLE_SECONDS, private_bytes


@dataclass
class Peak:
    """In bytes."""

    private: int = 0  # of the largest process
    total: int = 0  # of all processes, with their dynamic shared memory
    processes: int = 1


def dynamic_shared_bytes(pid: int) -> int:
    maps = Path(f"/proc/{pid}/maps").read_text()
    ranges = re.findall(r"^(\w+)-(\w+) .*/PostgreSQL\.\d+", maps, re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def hash_memory_limit() -> int:
    """Return the bytes that PostgreSQL allows a hash table in one process."""
    query = """SELECT pg_size_bytes(current_setting('work_mem'))
                      * current_setting('hash_mem_multiplier')::float8"""
    with common.connect() as connection:
        return int(common.value(connection, query))


def measure(engine: Postgres, text: str) -> Peak:
    """Run a query in a new backend, and sample it until it ends."""
    peak = Peak()
    group = "SELECT array_agg(pid) FROM pg_stat_activity WHERE %s IN (pid, leader_pid)"
    with engine.connect() as connection, common.connect() as watcher, ThreadPoolExecutor(1) as pool:
        leader = connection.info.backend_pid
        query = pool.submit(connection.execute, text)
        while True:
            sizes = []
            for pid in common.value(watcher, group, leader):
                with suppress(OSError, ValueError):  # The worker has just ended.
                    sizes.append(private_bytes(pid))
            peak.private = max(peak.private, *sizes)
            peak.total = max(peak.total, sum(sizes) + dynamic_shared_bytes(leader))
            peak.processes = max(peak.processes, len(sizes))
            if query.done():
                query.result()
                return peak
            time.sleep(SAMPLE_SECONDS)
