"""Scans take memory only for the partition that they are in, and for the columns that they use."""

import pytest

# The two largest contexts can be the aggregate's, which has just one batch, of any size.
USED = """SELECT sum(total_bytes) FROM (
    (SELECT total_bytes FROM pg_backend_memory_contexts WHERE name LIKE 'fuse %'
     ORDER BY 1 DESC OFFSET 2)
    UNION ALL SELECT total_bytes FROM pg_backend_memory_contexts WHERE name = 'ExecutorState') c"""
PARTITIONS = 30


@pytest.mark.parametrize(
    "query",
    [
        "SELECT max(length(t::text)) FROM t WHERE part < {}",
        "SELECT max(note), sum(id * 2 + part) FROM t WHERE part < {} AND id + part > id / 2",
    ],
)
def test_finished_partitions_give_their_memory_back(db, query):
    db.execute("CREATE TABLE t (part int, id int, note text) PARTITION BY LIST (part)")
    for part in range(PARTITIONS):
        db.execute(f"CREATE TABLE t{part} PARTITION OF t FOR VALUES IN ({part}) USING fuse")
    db.execute(f"""
        INSERT INTO t SELECT part, id, repeat(md5(id::text), 10)
        FROM generate_series(0, {PARTITIONS - 1}) part, generate_series(1, 2100) id;
        SET max_parallel_workers_per_gather = 0""")

    def held_by_scan(partitions):
        db.execute(f"BEGIN; DECLARE c CURSOR FOR {query.format(partitions)}; FETCH c")
        held = db.value(USED)
        db.execute("COMMIT")
        return held

    assert (held_by_scan(PARTITIONS) - held_by_scan(2)) / (PARTITIONS - 2) < 64_000


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("SELECT c50 FROM t WHERE id = 7", 57),
        ("SELECT id FROM t WHERE id = 7", 7),
        ("SELECT sum(c50) FROM t WHERE id IN (7, 8)", 115),
        ("SELECT y.c1 FROM t x JOIN t y ON y.id = x.c50 WHERE x.id = 7", 58),
    ],
)
def test_a_fetch_by_index_decodes_only_the_columns_in_use(db, query, answer):
    columns = ", ".join(f"i + {n} AS c{n}" for n in range(100))
    db.execute(f"""
        CREATE TABLE t USING fuse AS SELECT i AS id, {columns} FROM generate_series(1, 3000) i;
        ALTER TABLE t ADD PRIMARY KEY (id);
        SET enable_seqscan = off""")
    assert db.value(query) == answer
    parts = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'fuse cached part'"
    assert db.value(parts) < 10
