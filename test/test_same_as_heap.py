"""Heap is the oracle: a fuse table has to answer as a heap table does."""

import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def each(pattern):
    return pytest.mark.parametrize("path", sorted(ROOT.glob(pattern)), ids=lambda path: path.stem)


@each("test/cases/*.sql")
def test_script_prints_the_same(make_db, path):
    script = path.read_text(encoding="utf-8")
    on_heap = make_db().psql(script, default_table_access_method="heap")
    on_fuse = make_db().psql(script, default_table_access_method="fuse")
    assert "CREATE TABLE" in on_heap
    assert on_fuse.splitlines() == on_heap.splitlines()


@each("specs/writers_*.spec")
def test_spec_expects_what_heap_does(db, path):
    """The isolation suite holds fuse to these expected files; this holds the files to heap."""
    pgxs = Path(subprocess.check_output(["pg_config", "--pgxs"], text=True).strip())
    on_heap = subprocess.check_output(
        [pgxs.parent.parent / "test/isolation/isolationtester", db.conninfo],
        input=path.read_text().replace("USING fuse", "USING heap"),
        text=True,
    )
    assert on_heap == (ROOT / "expected" / f"{path.stem}.out").read_text()
