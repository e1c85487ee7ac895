"""Each decoder gives back what was written, at every bit width, length and density of NULLs."""

import io

import duckdb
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


def filtered(db, table, tmp_path):
    """The names of the columns that have one of Parquet's own filters in a table of one block."""
    path = tmp_path / f"{table}.parquet"
    block = "SELECT fuse.block_bytes(%s, block_location) FROM fuse_block(%s)"
    path.write_bytes(db.value(block, [table, table]))
    query = "SELECT path_in_schema FROM parquet_metadata(?) WHERE bloom_filter_length > 0"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        return {name for (name,) in duck.execute(query, [str(path)]).fetchall()}


def test_keys_get_bloom_filters_and_measures_only_if_listed(db, tmp_path):
    noise = "(hashint8extended(n, 0) & 1048575)"
    skewed = f"({noise} ^ 3 / 2 ^ 41)::int"
    keys = {
        "hashed": "hashint8extended(n, 1)",
        "shuffled": "n * 7919 % 400009",
        "with_default": "CASE WHEN n % 2 = 0 THEN 0 ELSE n * 7919 % 400009 END",
        "whole": "hashint4(n)::numeric(12)",
        "email": "n || '@example.org'",
        "digest": "md5(n::text) || md5(n::text)",
        "phone": "'+1 ' || 5550000 + n",
        "user_id": skewed,
    }
    others = {
        "size": skewed,
        "price": f"({noise} / 100.0)::numeric(9, 2)",
        "ratio": f"{noise} / 7.0::float8",
        "remark": "'see item ' || n",
        "url": "'https://example.org/a/long/path/to/' || n",
    }
    columns = ", ".join(f"{value} AS {name}" for name, value in (keys | others).items())
    db.execute(f"""
        CREATE TABLE t USING fuse AS SELECT {columns} FROM generate_series(1, 40000) n;
        CREATE TABLE listed USING fuse WITH (bloom_index_columns = '{",".join(others)}')
            AS TABLE t""")
    assert filtered(db, "t", tmp_path) == set(keys)
    assert filtered(db, "listed", tmp_path) == set(others)


def test_named_filters_of_dictionaries(db):
    db.execute("""
        CREATE TABLE t USING fuse AS
        SELECT nullif(n % 50, 7)::char(5) AS c, jsonb_build_object('k', n % 9) AS j,
               trim_scale(n % 20 / 4.0) AS x FROM generate_series(1, 9000) n""")
    count = "SELECT count(*) FROM t WHERE "
    assert all(db.value(f"{count} c = '{n}'") == (n != 7) * 180 for n in range(50))
    assert all(db.value(f"{count} j ->> 'k' = '{n}'") == 1000 for n in range(9))
    assert all(db.value(f"{count} x = {n / 4}") == 450 for n in range(20))


def test_dictionaries_of_short_ranges(db):
    near = ["abs(hashint4(n)) % 11 * 5", "abs(hashint4(n)) % 3 * 8000"]
    starts = {"int4": [-(2**31), -20, 2**31 - 16001], "int8": [-(2**63), -20, 2**32 - 20]}
    columns = [f"'{s}'::{kind} + {d}" for kind in starts for s in starts[kind] for d in near]
    same_low_halves = "abs(hashint4(n)) % 3 * 4294967296"
    assert all(chunk.has_dictionary_page for chunk in load(db, [*columns, same_low_halves]))


@pytest.mark.parametrize("codec", ["lz4", "zstd", "snappy", "none"])
def test_templates_suit_other_readers(db, codec, tmp_path):
    part = "to_hex(hashint4(abs(hashint4(n)) % 300))"
    url = f"'https://site' || abs(hashint8(n * 3)) % 500 || '.example/' || {part}"
    load(db, [url, f"CASE WHEN n % 9 > 0 THEN {url} END"], rows=40000, codec=codec)
    path = tmp_path / "block.parquet"
    path.write_bytes(db.value("SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t')"))
    expected = db.rows("TABLE twin")
    assert [tuple(row.values()) for row in pq.read_table(path).to_pylist()] == expected
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:
        assert duck.read_parquet(str(path)).fetchall() == expected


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
