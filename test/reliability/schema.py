"""The workload's tables and streams, and the statements that consume those."""

from pathlib import Path

WRITERS = 3
CONSUMERS = 2
OWNERS = WRITERS + CONSUMERS
IDS_PER_OWNER = 10**9
TALLY_ROWS = 3

KEPT = "kept"  # only the background worker tends it, and scripts/faults keeps its whole history
# Every client has rows in these. The other two have one writer each, which may empty them.
SHARED = ("keyed", "sorted", "stored", KEPT)
TRUNCATED = "staging"
REBUILT = "rebuilt"
STREAMED = (*SHARED, TRUNCATED)
TABLES = (*STREAMED, REBUILT)


def create_table(name: str, options: str = "") -> str:
    return f"""
        CREATE TABLE {name} (id bigint PRIMARY KEY, amount bigint, note text)
            ENGINE = FUSE {options};
        CREATE INDEX ON {name} (amount);"""


def create_streams(table: str, method: str) -> str:
    return f"""
        CREATE STREAM {table}_changes ON TABLE {table};
        CREATE STREAM {table}_inserts ON TABLE {table} APPEND_ONLY = true;
        CREATE TABLE {table}_copy (id bigint PRIMARY KEY, times bigint, amount bigint, hash bigint)
            USING {method};
        CREATE TABLE {table}_log (id bigint, amount bigint, note text) USING {method};"""


def create_all(objects: Path) -> str:
    # All clients update the same rows of the tally, each in a column of its own.
    columns = ", ".join(f"by_{owner} bigint DEFAULT 0" for owner in range(OWNERS))
    return f"""
        CREATE EXTENSION amcheck;
        {create_table("keyed", "row_per_block = 900")}
        {create_table("sorted", "CLUSTER BY (amount) row_per_block = 250 block_per_segment = 4")}
        {create_table("stored", f"storage_uri = 'file://{objects}/' row_per_block = 900")}
        {create_table(KEPT)}
        {create_table(TRUNCATED, "enable_auto_vacuum = 1 row_per_block = 900")}
        {create_table(REBUILT)}
        {create_streams("keyed", "fuse")}
        {create_streams("sorted", "heap")}
        {create_streams("stored", "fuse")}
        {create_streams(KEPT, "heap")}
        {create_streams(TRUNCATED, "heap")}
        CREATE TABLE tally (id int PRIMARY KEY, {columns}) USING fuse;
        INSERT INTO tally SELECT generate_series(0, {TALLY_ROWS - 1})"""


def consume_changes(table: str, options: str = "") -> str:
    """The copy adds up what it is given, so a change that is missed or repeated stays wrong."""
    return f"""
        MERGE INTO {table}_copy t
        USING (SELECT id, sum(sign) AS times, sum(sign * amount) AS amount,
                      sum(sign * hashtext(note)::bigint) AS hash
               FROM (SELECT *, CASE metadata$action WHEN 'INSERT' THEN 1 ELSE -1 END AS sign
                     FROM {table}_changes {options}) s
               GROUP BY id) c ON t.id = c.id
        WHEN MATCHED AND (t.times, t.amount, t.hash) = (-c.times, -c.amount, -c.hash) THEN DELETE
        WHEN MATCHED THEN UPDATE
            SET times = t.times + c.times, amount = t.amount + c.amount, hash = t.hash + c.hash
        WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.times, c.amount, c.hash)"""


def consume_inserts(table: str, options: str = "") -> str:
    return f"INSERT INTO {table}_log SELECT id, amount, note FROM {table}_inserts {options}"
