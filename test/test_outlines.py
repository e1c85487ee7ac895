"""A crowded cache keeps outlines of large pages, through which a fetch reads little but its row."""

import pytest
from psycopg import errors

ROWS = 20_000
NOISE = "sha512(int4send(i))"
COLUMNS = {
    "i4": "hashint4(i)",
    "i8": "hashint4extended(i, 0)",
    "f8": "hashint4extended(i, 1) * 1e-9::float8",
    "wide": "(hashint4extended(i, 2) * 1234567.891011)::numeric(38, 6)",
    "stamp": "timestamp '2000-01-01' + (hashint4extended(i, 3) >> 10) * interval '1 microsecond'",
    "id16": "md5(i::text)::uuid",
    "bytes": f"substr({NOISE}, 1, abs(hashint4(i) % 80) - abs(hashint4(i) % 80) % 8)",
    "long": "CASE WHEN i % 500 = 0 THEN repeat(md5(i::text), 200) ELSE md5(i::text) END",
}


def lookups(columns, table="t", count=600):
    return f"""SELECT (SELECT row({columns})::text FROM {table} WHERE id = k)
               FROM (SELECT abs(hashint4(g)) % {ROWS} FROM generate_series(1, {count}) g) keys (k)"""


def buffers(db, query):
    plan = db.value(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]
    return plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]


def create(db, columns):
    db.execute(f"""
        CREATE TABLE h USING heap AS SELECT i AS id, {columns} FROM generate_series(0, {ROWS - 1}) i;
        CREATE TABLE t USING fuse WITH (compression = none) AS TABLE h;
        CREATE UNIQUE INDEX ON h (id); CREATE UNIQUE INDEX ON t (id);
        SET enable_seqscan = off; SET fuse.block_cache_size = '256kB'""")


@pytest.mark.parametrize("present", ["true", "hashint4(-i) % 3 <> 0 AND i % 2048 > 1"])
def test_outlines_give_the_stored_values(db, present):
    create(db, ", ".join(f"CASE WHEN {present} THEN {v} END {k}" for k, v in COLUMNS.items()))
    db.execute("SET fuse.block_cache_size = '64kB'")
    assert db.rows(lookups("t.*", count=5)) == db.rows(lookups("h.*", "h", count=5))

    # All outlines fit now, and at last wear out.
    db.execute("SET fuse.block_cache_size = '8MB'")
    edges = [n for n in range(ROWS) if n % 2048 in (0, 1, 2, 2047) or n % 500 == 0 or n == ROWS - 1]
    query = "SELECT * FROM {} WHERE id = ANY (%s) ORDER BY id"
    assert db.rows(query.format("t"), [edges]) == db.rows(query.format("h"), [edges])
    assert db.rows(lookups("t.*", count=1500)) == db.rows(lookups("h.*", "h", count=1500))


def test_a_fetch_reads_little_more_than_its_row(db):
    """The column has ten pages of 256 kB, each as large as the cache."""
    create(db, f"{NOISE} || sha512(int4send(-i)) AS noise")
    query = lookups("noise", count=200)
    db.execute(query)
    assert buffers(db, query) < 2 * buffers(db, lookups("noise", "h", count=200))


def test_a_short_read_is_checked(make_cluster):
    """The file is damaged after its page has matched, and has left the shared buffers."""
    cluster = make_cluster({"shared_buffers": "512kB", "fuse.worker": "off"})
    db = cluster.create_database()
    create(db, f"{NOISE} || sha512(int4send(-i)) AS noise")
    db.execute("CHECKPOINT")
    db.execute(lookups("noise", count=100))
    value = db.value("SELECT noise FROM t WHERE id = 5000")
    db.execute(lookups("noise", "h"))

    path = cluster.data / db.value("SELECT pg_relation_filepath('t')")
    with path.open("r+b") as file:
        file.seek(file.read().index(value))
        file.write(bytes([value[0] ^ 1]))
    with pytest.raises(errors.DataCorrupted):
        db.execute("SELECT noise FROM t WHERE id = 5000")

    # Its page would fail as a whole.
    assert db.value("SELECT length(noise) FROM t WHERE id = 6000") == 128
