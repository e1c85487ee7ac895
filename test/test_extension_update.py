"""What one build writes, the next reads and carries on, after ALTER EXTENSION UPDATE.

The writer is the sandbox that FUSE_RELEASE_SANDBOX names (see scripts/test-upgrade), or else the
present build before the update. So all that runs first may use only what the last release has.
"""

import os
import re
import subprocess
from collections import Counter
from random import Random

import psycopg
import pytest

from random_values import DEFINITIONS, KINDS, Kind, one_of
from release import bin_directory
from test_storage_uri import Directory

OTHER_TYPES = {
    "json": ['{"a": 1,  "a": 2}', "null"],
    "timetz": ["24:00-15:59", "12:00+05:45"],
    "name": ["n", ""],
    '"char"': ["x", "\\377"],
    "oid": ["1", "4294967295"],
    "money": ["1.25", "-3"],
    "inet": ["10.0.0.0/8", "::1"],
    "macaddr": ["01:02:03:04:05:06"],
    "varbit": ["101", ""],
    "numrange": ["empty", "(,1.50]"],
    "tsvector": ["a:1 b:2"],
    "pair": ["(1,one)", "(,)"],
    "text[]": ["{a,NULL}", "[-2:-1]={b,c}"],
    "numeric(3, -2)": ["12300", "-99900"],
}
COLUMNS = KINDS + [
    Kind(f"other{n}", "other", name, one_of(*values), values)
    for n, (name, values) in enumerate(OTHER_TYPES.items())
]

# Each has every type, and each codec is in one.
TYPED = {
    "typed_lz4": "compression = lz4",
    "typed_zstd": "compression = zstd, bloom_index_columns = 'id, s, doc'",
    "typed_snappy": "compression = snappy, bloom_index_columns = ''",
    "typed_none": "compression = none, block_size_threshold = 50000",
}
# Each has the columns id and note, and a history. "shared" starts as a snapshot of "plain".
CHANGING = {
    "plain": "row_per_block = 200, block_per_segment = 2, data_retention_period_in_hours = 48",
    "clustered": "row_per_block = 200, cluster_by = 'note, id % 7', fillfactor = 70",
    "outside": "row_per_block = 200, storage_uri = '{uri}'",
    "short": "data_retention_num_snapshots_to_keep = 20, enable_auto_vacuum = true",
    "shared": "snapshot_loc = '{location}'",
}


def write_typed(db, table, options):
    definitions = ", ".join(f"{kind.name} {kind.type}" for kind in COLUMNS)
    db.execute(f"CREATE TABLE {table} (id serial, {definitions}) USING fuse WITH ({options})")
    rng = Random(1)
    # Distinct values, few values, values that no logical type holds, and an inline block.
    for rows, distinct, awkward_share in [(200, 200, 0), (200, 3, 0), (150, 30, 0.7), (5, 5, 0.5)]:
        pools = [[None, *(k.value(rng, awkward_share) for _ in range(distinct))] for k in COLUMNS]
        statement = f"COPY {table} ({', '.join(kind.name for kind in COLUMNS)}) FROM STDIN"
        with db.connect().cursor().copy(statement) as copy:
            for _ in range(rows):
                copy.write_row([rng.choice(pool) for pool in pools])
    db.execute(f"DELETE FROM {table} WHERE id % 50 = 0")
    assert set(db.rows(f"SELECT format FROM fuse_block('{table}')")) == {("parquet",), ("inline",)}


def change(db, table):
    """Make six commits, and return the rows that they insert."""
    first = db.value(f"SELECT coalesce(max(id) / 1000 + 1, 0) * 1000 FROM {table}")
    insert = f"INSERT INTO {table} SELECT g, md5(g::text) FROM generate_series(%s::int, %s::int) g"
    inserted = db.rows(f"{insert} RETURNING id, note", [first, first + 449])
    inserted += db.rows(f"{insert} RETURNING id, note", [first + 450, first + 452])
    db.execute(f"UPDATE {table} SET note = md5(note) WHERE id % 3 = 1")
    db.execute(f"UPDATE {table} SET id = -id WHERE id = {first + 1}")
    db.execute(f"DELETE FROM {table} WHERE id % 11 = {first // 1000}")
    db.execute(
        f"BEGIN; SELECT FROM {table} WHERE id < 9 FOR SHARE; DELETE FROM {table} WHERE id = {first + 2}; COMMIT"
    )
    return inserted


def write_changing(db, table, options):
    db.execute(f"""CREATE TABLE {table} (id int PRIMARY KEY, note text) USING fuse
                   WITH (change_tracking = true, {options});
                   CREATE INDEX ON {table} USING hash (note);
                   CREATE INDEX ON {table} USING gist (int4range(id, id + 1))""")
    if table == "short":
        change(db, table)
        db.execute(f"TRUNCATE {table}")
    change(db, table)
    good = db.value(f"SELECT snapshot_id FROM fuse_snapshot('{table}') OFFSET 1 LIMIT 1")
    db.execute(f"ALTER TABLE {table} FLASHBACK TO (SNAPSHOT => '{good}')")
    db.execute(f"""CREATE STREAM {table}_changes ON TABLE {table} COMMENT = 'unread';
                   CREATE STREAM {table}_inserts ON TABLE {table} APPEND_ONLY = true;
                   CREATE STREAM {table}_initial ON TABLE {table} SHOW_INITIAL_ROWS = true;
                   CREATE TABLE {table}_at_offset AS SELECT id, note FROM {table}""")
    db.execute(
        f"ALTER TABLE {table} RECLUSTER FINAL"
        if table == "clustered"
        else f"OPTIMIZE TABLE {table} COMPACT"
    )
    inserted = change(db, table)
    db.execute(f"CREATE STREAM {table}_drained ON TABLE {table}")
    return inserted


def write(db, store):
    """Write all tables, and return the rows that each one's append-only stream has yet to give."""
    db.execute(f"{DEFINITIONS}; CREATE TYPE pair AS (a int, b text)")
    for table, options in TYPED.items():
        write_typed(db, table, options)
    db.execute("ALTER TABLE typed_lz4 ADD added text DEFAULT 'missing', DROP other0")
    db.execute("ALTER TABLE typed_lz4 RENAME i2 TO renamed")

    inserted, location = {}, None
    for table, options in CHANGING.items():
        inserted[table] = write_changing(
            db, table, options.format(uri=store.uri, location=location)
        )
        location = newest_location(db, "plain")
    db.execute("SELECT fuse.publish('outside')")
    db.execute(
        "CREATE MATERIALIZED VIEW summary USING fuse AS SELECT id % 5 AS k, count(*) FROM plain GROUP BY 1"
    )
    db.execute("CREATE VIEW earlier AS SELECT * FROM plain AT (STREAM => 'plain_changes')")
    db.execute("VACUUM")
    return inserted


def newest_location(db, table):
    return db.value(f"SELECT snapshot_location FROM fuse_snapshot('{table}') LIMIT 1")


def pruning_queries(db, table):
    """Look for values of every block, so that wrong bounds or bloom filters would lose them."""
    for kind in KINDS[1:]:
        values = f"ARRAY(SELECT {kind.name} FROM {table} WHERE id % 100 = 53)"
        if kind.family != "array":
            literal = db.value(f"SELECT quote_literal({values})")
            yield f"SELECT id FROM {table} WHERE {kind.name} = ANY ({literal})"
    yield f"SELECT id FROM {table} WHERE doc ->> 'k' = '7'"
    yield f"SELECT count(i4), min(i8), max(n12), min(d), max(tz) FROM {table}"


def history_queries(db, table):
    snapshots = db.rows(
        f"SELECT snapshot_id, timestamp::text, query_ids[1] FROM fuse_snapshot('{table}')"
    )
    assert len(snapshots) > 10
    for snapshot, time, statement in snapshots:
        yield f"SELECT * FROM {table} AT (SNAPSHOT => '{snapshot}')"
        yield f"SELECT count(*), sum(id) FROM {table} AT (TIMESTAMP => '{time}')"
        if statement:
            yield f"SELECT count(*), sum(id) FROM {table} AT (STATEMENT => '{statement}')"
    for information in ("DEFAULT", "APPEND_ONLY"):
        yield f"""SELECT * FROM {table} CHANGES (INFORMATION => {information})
                  AT (SNAPSHOT => '{snapshots[-2][0]}') END (SNAPSHOT => '{snapshots[0][0]}')"""


def present_queries(db):
    for table in [*TYPED, *CHANGING]:
        yield f"SELECT ctid, * FROM {table}"
        yield f"SELECT * FROM fuse.show_create_table('{table}')"
        for function in ("fuse_snapshot", "fuse_segment", "fuse_block"):
            yield f"SELECT * FROM {function}('{table}')"
    for table in TYPED:
        yield from pruning_queries(db, table)
    for table in CHANGING:
        yield from (f"TABLE {table}_{name}" for name in ("changes", "inserts", "initial"))
    yield "SELECT * FROM clustering_information('clustered')"
    yield "SELECT name, comment, table_name, mode, created_on, has_data, stale FROM fuse.streams"
    yield from ("TABLE fuse.published", "TABLE summary", "TABLE earlier")


def answers(db, queries):
    return {query: Counter(db.rows(f"SELECT q::text FROM ({query}) q")) for query in queries}


def check_answers(db, expected):
    for query, rows in answers(db, expected).items():
        assert rows == expected[query], query


def rows_of(db, table, condition="true"):
    return Counter(db.rows(f"SELECT id, note FROM {table} WHERE {condition}"))


def check_indexes(db, table):
    rows = db.rows(f"SELECT id, note FROM {table} WHERE id % 40 = 0")
    assert rows
    reader = db.connect(options="-c enable_seqscan=off")
    for condition in ("id = {0}", "note = '{1}'", "int4range(id, id + 1) @> {0}"):
        query = f"SELECT id, note FROM {table} WHERE {condition}"
        assert "Index" in str(reader.execute(f"EXPLAIN {query.format(*rows[0])}").fetchall())
        assert [reader.execute(query.format(*row)).fetchall() for row in rows] == [
            [row] for row in rows
        ]
    with pytest.raises(psycopg.errors.UniqueViolation):
        db.execute(f"INSERT INTO {table} VALUES ({rows[0][0]})")


def consume(db, stream):
    """Return the rows that a stream deletes, and those that it inserts."""
    rows = db.rows(f"SELECT metadata$action, id, note FROM {stream} WITH CONSUME")
    return [Counter(row[1:] for row in rows if row[0] == action) for action in ("DELETE", "INSERT")]


def check_streams_go_on(db, table, inserted):
    """Each stream gives what it had not given, and the new changes, once."""
    at_update, at_offset = rows_of(db, table), rows_of(db, f"{table}_at_offset")
    inserted = inserted + change(db, table)
    now = rows_of(db, table)

    assert consume(db, f"{table}_inserts") == [Counter(), Counter(inserted)]
    assert consume(db, f"{table}_initial") == [Counter(), at_offset]
    for stream, start in [("changes", at_offset), ("initial", at_offset), ("drained", at_update)]:
        assert consume(db, f"{table}_{stream}") == [start - now, now - start]
        assert db.rows(f"TABLE {table}_{stream}") == []


def check_maintenance(db):
    contents = answers(db, [f"SELECT ctid, * FROM {table}" for table in [*TYPED, *CHANGING]])
    db.execute("ALTER TABLE clustered RECLUSTER FINAL")
    for table in [*TYPED, *CHANGING]:
        db.execute(f"OPTIMIZE TABLE {table} ALL")
    db.execute("VACUUM FULL plain")
    db.execute("VACUUM")
    check_answers(db, contents)


def extension_definitions(db):
    """All that the extension has created, as pg_dump prints it. This takes the extension apart."""
    members = db.rows("""SELECT pg_describe_object(classid, objid, objsubid) FROM pg_depend
                         WHERE deptype = 'e' ORDER BY 1""")
    settings = db.rows("""SELECT extversion, extconfig::regclass[]::text, extcondition
                          FROM pg_extension WHERE extname = 'fuse_stream'""")
    # The C code goes by the numbers of columns, which a dump doesn't show.
    columns = db.rows("""SELECT relname, attnum, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
                         WHERE relnamespace = 'fuse'::regnamespace ORDER BY 1, 2""")
    db.execute("""DELETE FROM pg_depend WHERE deptype = 'e';
                  DELETE FROM pg_init_privs WHERE privtype = 'e'""")
    dump = subprocess.check_output(["pg_dump", "-s", "-N", "app", db.conninfo], text=True)
    assert "CREATE TABLE fuse.segment" in dump
    return members + settings + columns + re.sub(r"(?m)^\\(un)?restrict .*", "", dump).splitlines()


def write_oddities(db):
    """What 1.0 allowed and 1.1 would do otherwise."""
    db.execute("""CREATE TABLE parent (id int) USING fuse; CREATE TABLE child () INHERITS (parent) USING fuse;
        CREATE TABLE widened (id int) USING fuse; CREATE STREAM widened_changes ON TABLE widened""")
    if "FUSE_RELEASE_SANDBOX" in os.environ:
        db.execute(
            "CREATE STREAM parent_changes ON TABLE parent; ALTER TABLE widened ADD note text"
        )
    db.execute(
        "INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2); INSERT INTO widened VALUES (1)"
    )


def check_oddities(db):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="children"):
        db.execute("TABLE parent_changes")
    db.execute(
        "CREATE OR REPLACE STREAM parent_changes ON TABLE ONLY parent AT (STREAM => parent_changes)"
    )
    assert db.rows("SELECT id FROM parent_changes") == [(1,)]

    def columns():
        return [column.name for column in db.execute("TABLE widened_changes").description]

    before = columns()
    db.execute("ALTER TABLE widened ADD more int")
    assert columns() == [*before, "more"]


def check_before_update(db):
    """The new library works with the old SQL objects, or says what to do."""
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="ALTER EXTENSION"):
        db.execute("CREATE STREAM refused ON TABLE ONLY parent")
    db.execute("CREATE TABLE sink AS SELECT id FROM widened_changes WITH (max_batch_size = 9)")
    assert (db.rows("TABLE sink"), db.rows("TABLE widened_changes")) == ([(1,)], [])


def check_dump(cluster, script, updated):
    """A dump by the release has all the rows.  Its streams go on, or are stale if they had changes."""
    db = cluster.create_database("restored", extension=False)
    assert "ERROR" not in db.psql(script)
    db.execute("SET search_path = app, public")
    for table in CHANGING:
        assert rows_of(db, table) == rows_of(updated, table)
        db.execute(f"INSERT INTO {table} VALUES (-9, 'new')")
        assert consume(db, f"{table}_drained") == [Counter(), Counter([(-9, "new")])]
        assert db.value(f"SELECT stale FROM fuse.describe_stream('{table}_changes')")


def create_database(cluster, name, version=None):
    db = cluster.create_database(name, extension=False)
    db.execute("CREATE EXTENSION fuse_stream" + (f" VERSION '{version}'" if version else ""))
    db.execute(f"CREATE SCHEMA app; ALTER DATABASE {name} SET search_path = app, public")
    db.close()
    return db


def test_update(make_cluster, monkeypatch):
    release = os.environ.get("FUSE_RELEASE_SANDBOX", os.environ["SANDBOX"])
    with monkeypatch.context() as patch:
        patch.setenv("SANDBOX", release)
        patch.setenv("PATH", str(bin_directory(release)), prepend=os.pathsep)
        # Compaction in the background would change what the inspection functions show.
        cluster = make_cluster({"fuse.worker": "off", "autovacuum": "off"})
        db = create_database(cluster, "updated", "1.0")
        inserted = write(db, Directory(cluster.directory))
        write_oddities(db)
        dump = subprocess.check_output(["pg_dump", db.conninfo], text=True)
        present = answers(db, list(present_queries(db)))
        past = {table: answers(db, list(history_queries(db, table))) for table in CHANGING}
        manifest = newest_location(db, "outside")
        cluster.stop()

    cluster.disconnect()
    cluster.configure({"include": f"{os.environ['SANDBOX']}/sandbox.conf"})
    cluster.start()
    assert db.value("SELECT setting FROM pg_config WHERE name = 'BINDIR'") == str(
        bin_directory(os.environ["SANDBOX"])
    )
    check_answers(db, present)
    check_before_update(db)
    db.execute("INSERT INTO widened VALUES (2)")
    db.execute("ALTER EXTENSION fuse_stream UPDATE")

    check_answers(db, present)
    if "FUSE_RELEASE_SANDBOX" in os.environ:
        check_oddities(db)
    check_dump(cluster, dump, db)
    for table in [*TYPED, *CHANGING]:
        assert db.rows(f"SELECT * FROM fuse.check('{table}')") == []
    fresh = create_database(cluster, "fresh")
    fresh.execute(f"CREATE TABLE borrowed (id int, note text) snapshot_loc = '{manifest}'")
    assert rows_of(fresh, "borrowed") == rows_of(db, "outside")
    for table in CHANGING:
        check_answers(db, past[table])
        check_indexes(db, table)
        check_streams_go_on(db, table, inserted[table])
    for table in TYPED:
        db.execute(f"UPDATE {table} SET id = -id WHERE id % 2 = 0")

    check_maintenance(db)
    for table in CHANGING:
        check_indexes(db, table)
        if table != "short":
            check_answers(db, past[table])
    shared = rows_of(db, "shared")
    db.execute("DROP TABLE plain CASCADE")
    assert rows_of(db, "shared") == shared

    assert extension_definitions(db) == extension_definitions(fresh)
