"""Builds quota.c, and sets how much a server that has loaded it may still write."""

import os
import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path


class Scope(IntEnum):
    NOTHING = 0
    DATA_GROWTH = 1
    DATA_WRITES = 2
    WAL_WRITES = 3


def build_library(directory: Path) -> Path:
    library = directory / "quota.so"
    source = Path(__file__).with_suffix(".c")
    subprocess.run(["gcc", "-Wall", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


class Quota:
    def __init__(self, library: Path, directory: Path) -> None:
        self._file = directory / "quota"
        self._file.write_bytes(bytes(16))
        os.chown(self._file, directory.stat().st_uid, -1)
        self.environment = [f"LD_PRELOAD={library}", f"QUOTA_FILE={self._file}"]

    @contextmanager
    def limit(self, scope: Scope, pages: int) -> Iterator[None]:
        """The pages are the file system's, of 4 kB, so one of PostgreSQL's can be torn."""
        self._set(0, pages * 4096)
        self._set(8, scope)
        try:
            yield
        finally:
            self._set(8, Scope.NOTHING)

    def _set(self, offset: int, value: int) -> None:
        with self._file.open("r+b") as file:
            os.pwrite(file.fileno(), struct.pack("q", value), offset)
