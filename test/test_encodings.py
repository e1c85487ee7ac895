"""Each decoder gives back what was written, at every bit width, length and density of NULLs."""

import io

import pyarrow.parquet as pq
import pytest

# Two whole pages, and one that ends within a miniblock and within a group of eight.
ROWS = 2 * 2048 + 203


def load(db, columns, rows=ROWS, codec="lz4"):
    """Make t and its heap twin, check that they agree, and return the chunks of t's first group."""
    listed = ", ".join(f"{column} AS c{i}" for i, column in enumerate(columns))
    db.execute(f"""
        CREATE TABLE twin USING heap AS SELECT {listed} FROM generate_series(1, {rows}) n;
        CREATE TABLE t USING fuse WITH (compression = '{codec}') AS TABLE twin""")
    assert db.rows("TABLE t") == db.rows("TABLE twin")
    data = db.value("SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t')")
    group = pq.read_metadata(io.BytesIO(data)).row_group(0)
    return [group.column(i) for i in range(len(columns))]


@pytest.mark.parametrize(("kind", "widest", "step"), [("int4", 29, -99), ("int8", 59, -(2**45))])
def test_deltas(db, kind, widest, step):
    noise = [f"(hashint8extended(n, {bits}) & {2**bits - 1})" for bits in range(widest + 1)]
    chunks = load(db, [f"(n * {step} + {bits})::{kind}" for bits in noise], codec="zstd")
    assert all("DELTA_BINARY_PACKED" in chunk.encodings for chunk in chunks)


def test_dictionary_codes(db):
    sizes = [2**bits + more for bits in range(11) for more in (0, 1)]
    scattered = [f"md5((abs(hashint4(n)) % {size})::text)" for size in sizes]
    with_runs = [f"CASE WHEN n % 300 < 170 THEN '' ELSE {value} END" for value in scattered]
    assert all(chunk.has_dictionary_page for chunk in load(db, scattered + with_runs))


def test_nulls(db):
    values = ["n % 3 = 0", "hashint4(n)", "n::int8", "n * 1e25", "md5(n::text)", "(n % 5)::text"]
    present = [f"abs(hashint4(n)) % 100 < {percent}" for percent in (1, 12, 49, 51, 99)]
    present += ["n % 2048 < 2", "n % 700 < 200", f"n = {ROWS}"]
    load(db, [f"CASE WHEN {test} THEN {value} END" for value in values for test in present])


def test_which_large_chunks_get_bloom_filters(db):
    dense, sparse = "n * 7919 % 50000", "n * 7919 % 50000 * 3"
    load(db, [dense, sparse, "md5((n / 8)::text)", "md5((n % 50)::text)"], rows=40000)
    sizes = []
    for column in ("c0", "c1", "c2", "c3"):
        db.execute(f"""CREATE TABLE only_{column} USING fuse AS SELECT {column} FROM twin""")
        sizes.append(db.value(f"SELECT bloom_filter_size FROM fuse_block('only_{column}')"))
    assert [size > 0 for size in sizes] == [False, True, True, False]

    found = "SELECT count(*) FROM t WHERE c2 = md5(%s::text)"
    assert [db.value(found, [n]) for n in (1, 2500, 4999, 5001)] == [8, 8, 8, 0]


def test_cold_scans_at_any_depth_of_read_ahead(make_cluster):
    cluster = make_cluster()
    db = cluster.create_database()
    rows = "SELECT hashint8extended(n, 0) AS k, md5(n::text) FROM generate_series(1, 120000) n"
    db.execute(f"CREATE TABLE t USING fuse AS {rows}")
    digest = "SELECT sum(k), sum(hashtext(md5)) FROM"
    expected = db.rows(f"{digest} ({rows}) s")
    for concurrency in (0, 1, 1000):
        cluster.restart()
        db.execute(f"SET effective_io_concurrency = {concurrency}")
        assert db.rows(f"{digest} t") == expected
