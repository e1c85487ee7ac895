"""Two consumers compete for the changes of three writers. FUSE_SOAK_SECONDS sets the duration."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

SECONDS = float(os.environ.get("FUSE_SOAK_SECONDS", "3"))
WRITERS = 3
CONSUMERS = 2
KEYS = 400  # for each writer

# The ledger adds up what was delivered, so its CHECK catches a lost or repeated change at once.
MERGE = """
    MERGE INTO copy
    USING (SELECT DISTINCT ON (id) *, sum(sign) OVER key AS net_rows, sum(sign * v) OVER key AS net_v
           FROM s, LATERAL (SELECT CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END) x(sign)
           WINDOW key AS (PARTITION BY id) ORDER BY id, metadata$action DESC) c
    ON copy.id = c.id
    WHEN MATCHED AND c.metadata$action = 'DELETE' THEN DELETE
    WHEN MATCHED THEN UPDATE SET v = c.v, ledger_rows = ledger_rows + net_rows, ledger_v = ledger_v + net_v
    WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.v, net_rows, net_v)
"""
# Writers own ranges of keys, so that they can't deadlock, and all share the first block.
WRITES = [
    "INSERT INTO source SELECT n, %(v)s FROM generate_series(%(low)s::int, %(high)s) n"
    " WHERE n NOT IN (SELECT id FROM source)",
    "UPDATE source SET v = v + %(v)s WHERE id BETWEEN %(low)s AND %(high)s",
    "DELETE FROM source WHERE id BETWEEN %(low)s AND %(high)s",
    "UPDATE source SET id = %(high)s WHERE id = %(low)s AND %(high)s NOT IN (SELECT id FROM source)",
    "WITH d AS (DELETE FROM source WHERE id BETWEEN %(low)s AND %(high)s RETURNING id)"
    " INSERT INTO source SELECT id, %(v)s FROM d",
]


def write(connection, writer, deadline):
    rng = random.Random(writer)
    while time.monotonic() < deadline:
        width = rng.choice([1, 2, 10, 200])
        low = writer * KEYS + rng.randrange(KEYS - width)
        parameters = {"low": low, "high": low + width, "v": rng.randrange(1000)}
        yield connection.execute(rng.choice(WRITES), parameters).rowcount


def consume(connection, deadline):
    while time.monotonic() < deadline:
        yield connection.execute(MERGE).rowcount


def test_no_statement_fails_and_the_copy_ends_equal(db):
    db.execute("""
        CREATE TABLE source (id int, v bigint) USING fuse;
        CREATE TABLE copy (id int PRIMARY KEY, v bigint, ledger_rows int, ledger_v bigint,
                           CHECK (ledger_rows = 1 AND ledger_v = v)) USING heap;
        CREATE STREAM s ON TABLE source""")
    db.execute("INSERT INTO source SELECT generate_series(0, %s - 1), 0", [WRITERS * KEYS])

    deadline = time.monotonic() + SECONDS
    clients = [write(db.connect(), writer, deadline) for writer in range(WRITERS)]
    clients += [consume(db.connect(), deadline) for _ in range(CONSUMERS)]
    with ThreadPoolExecutor(len(clients)) as pool:
        rowcounts = list(pool.map(list, clients))
    print("statements and rows of each client:", [(len(each), sum(each)) for each in rowcounts])

    assert all(map(any, rowcounts[:WRITERS]))
    assert any(map(any, rowcounts[WRITERS:]))
    db.execute(MERGE)
    assert db.rows("SELECT id, v FROM copy ORDER BY id") == db.rows("TABLE source ORDER BY id")
    assert db.rows("TABLE s") == []
