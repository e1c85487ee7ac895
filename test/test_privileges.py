"""Who may use each object, setting and statement. One that has no entry here fails the audit."""

import contextlib
import re
import uuid

import psycopg
import pytest

DENIED = "42501"

# Each has the privileges of those before it. "anyone" has none on the table or its stream.
RANKS = ["anyone", "reader", "owner", "superuser"]

NOW = 'fuse.at("offset" => 0)'
START = "fuse.at(stream => 'app.s')"
CHANGES = (
    f"(app.t TABLESAMPLE fuse.changes('default', {START}, NULL) CROSS JOIN fuse.change_columns()) c"
)


def both_forms(function, rest=""):
    return [f"FROM {function}('app.t'{rest})", f"FROM {function}('app', 't'{rest})"]


def points(function):
    return [
        f"{function}(\"timestamp\" => '2020-01-01')",
        f'{function}("offset" => 0)',
        f"{function}(statement => '{uuid.UUID(int=0)}')",
        f"{function}(snapshot => '{{snapshot}}')",
        f"{function}(stream => 'app.s')",
    ]


# The least rank that may call a function, and what follows SELECT in a call of each overload.
FUNCTIONS = {
    "clustering_information": ("reader", both_forms("clustering_information")),
    "fuse_block": ("reader", both_forms("fuse_block")),
    "fuse_segment": ("reader", both_forms("fuse_segment")),
    "fuse_snapshot": ("reader", both_forms("fuse_snapshot")),
    "last_query_id": ("anyone", ["last_query_id()", "last_query_id(-2)"]),
    "system$stream_has_data": ("reader", ["system$stream_has_data('app.s')"]),
    "to_timestamp_tz": ("anyone", ["to_timestamp_tz('2020', 'yyyy')"]),
    "fuse.adopt_objects": ("superuser", ["fuse.adopt_objects('app.t')"]),
    "fuse.forget_twin": ("superuser", ["fuse.forget_twin()"]),
    "fuse.at": ("anyone", points("fuse.at")),
    "fuse.before": ("anyone", points("fuse.before")),
    "fuse.block_bytes": ("owner", both_forms("fuse.block_bytes", ", '{block}'")),
    "fuse.can_repack": ("anyone", ["fuse.can_repack(0)"]),
    "fuse.change_action": ("anyone", ["fuse.change_action('(0,1)')"]),
    "fuse.change_columns": ("reader", [f"metadata$action FROM {CHANGES}"]),
    "fuse.change_is_update": ("anyone", ["fuse.change_is_update('(0,1)')"]),
    "fuse.change_row_id": ("anyone", ["fuse.change_row_id('(0,1)', 'app.t')"]),
    "fuse.changes": ("reader", [f"id FROM {CHANGES}"]),
    "fuse.check": ("owner", both_forms("fuse.check")),
    "fuse.check_domains": ("anyone", ["fuse.check_domains(1, true)"]),
    "fuse.clone_stream": ("reader", ["fuse.clone_stream('app.new', 'app.s')"]),
    "fuse.cluster_by": ("owner", ["fuse.cluster_by('app.t', 'id')"]),
    "fuse.column_definition": ("anyone", ["fuse.column_definition('app.t', '1')"]),
    "fuse.column_sequences": ("anyone", ["* FROM fuse.column_sequences('app.t')"]),
    "fuse.copy_grants": ("owner", ["fuse.copy_grants('app.other', 'app.other')"]),
    "fuse.create_stream": ("reader", ["fuse.create_stream('app.new', 'app.t')"]),
    "fuse.create_stream_on_only": ("reader", ["fuse.create_stream_on_only('app.new', 'app.t')"]),
    "fuse.describe_change": ("anyone", ["* FROM fuse.describe_change('(0,1)', 'app.t')"]),
    "fuse.describe_stream": ("anyone", ["* FROM fuse.describe_stream('app.s')"]),
    "fuse.drop_stream": ("owner", ["fuse.drop_stream('app.s')"]),
    "fuse.dump_stream": (
        "anyone",
        ["* FROM fuse.dump_stream(fuse.stream_oid('app.s'), ARRAY[0::oid])"],
    ),
    "fuse.flashback_only": ("owner", [f"fuse.flashback_only('app.t', {START})"]),
    "fuse.flashback": ("owner", [f"fuse.flashback('app.t', {START})"]),
    "fuse.last_position": ("reader", ["fuse.last_position('app.t')"]),
    "fuse.manifest_state": ("anyone", ["fuse.manifest_state(0)"]),
    "fuse.optimize": ("owner", ["fuse.optimize('app.t', 'all')"]),
    "fuse.past": ("reader", [f"* FROM app.t TABLESAMPLE fuse.past({NOW})"]),
    "fuse.point_input": ("anyone", ["fuse.point_input('at stream app.s')"]),
    "fuse.point_output": ("anyone", [f"fuse.point_output({NOW})"]),
    "fuse.progress_reports": ("anyone", ["* FROM fuse.progress_reports()"]),
    "fuse.publish": ("owner", ["fuse.publish('app.t')"]),
    "fuse.purge_history": ("owner", ["fuse.purge_history('app.t')"]),
    "fuse.read_stream": ("reader", ["* FROM app.s WHERE fuse.read_stream('app.s', false)"]),
    "fuse.recluster": ("owner", ["fuse.recluster('app.t', true, 'true')"]),
    "fuse.share_snapshot": ("reader", ["fuse.share_snapshot('app.t', '{snapshot}')"]),
    "fuse.show_create_table": ("reader", ["fuse.show_create_table('app.t')"]),
    "fuse.show_streams": ("anyone", ["* FROM fuse.show_streams('s', 'app')"]),
    "fuse.snapshots": ("reader", both_forms("fuse.snapshots")),
    "fuse.stream_oid": ("anyone", ["fuse.stream_oid('app.s')"]),
    "fuse.stream_state": ("anyone", ["fuse.stream_state(fuse.stream_oid('app.s'))"]),
    "fuse.table_alterations": ("anyone", ["fuse.table_alterations('app.t')"]),
    "fuse.table_state": ("anyone", ["fuse.table_state(0)"]),
    "fuse.unpublish": ("owner", ["fuse.unpublish('app.t')"]),
}

# The server calls these. They only have to survive test_made_up_arguments.
CALLBACKS = [
    "change_columns_support",
    "guard_manifest",
    "handler",
    "read_stream_support",
    "s3_validator",
    "stream_handler",
    "stream_validator",
    "take_dumped_stream",
]

MANIFESTS = [
    "carried",
    "cutoff",
    "deletion",
    "iceberg",
    "loan",
    "membership",
    "pack",
    "segment",
    "snapshot",
    "storage",
    "stream",
]

# The other objects, and the statements that use them.
OBJECTS = {
    "procedure fuse.vacuum": ("owner", ["CALL fuse.vacuum('app.t')"]),
    "access method fuse": ("anyone", ["CREATE TABLE app.new () USING fuse"]),
    "schema fuse": ("superuser", ["CREATE TABLE fuse.new ()"]),
    "foreign-data wrapper fuse_s3": (
        "superuser",
        [
            "CREATE SERVER new FOREIGN DATA WRAPPER fuse_s3"
            " OPTIONS (endpoint 'http://unused.invalid', region 'r', covers 's3://unused/')"
        ],
    ),
    "foreign-data wrapper fuse_streams": (
        "superuser",
        ["ALTER FOREIGN DATA WRAPPER fuse_streams RENAME TO new"],
    ),
    "server fuse_streams": (
        "reader",
        [
            "CREATE FOREIGN TABLE app.new (id int, secret pg_catalog.text, metadata$action pg_catalog.text,"
            " metadata$isupdate boolean, metadata$row_id pg_catalog.text)"
            " SERVER fuse_streams OPTIONS (source 'app.t')"
        ],
    ),
    "table fuse.dumped_streams": (
        "anyone",
        ["INSERT INTO fuse.dumped_streams VALUES ('app.s', true)"],
    ),
    "materialized view fuse.restored_streams": (
        "anyone",
        ["REFRESH MATERIALIZED VIEW fuse.restored_streams"],
    ),
    **{
        f"table fuse.{name}": ("superuser", [f"TABLE fuse.{name}", f"DELETE FROM fuse.{name}"])
        for name in MANIFESTS
    },
    **{
        f"view fuse.{name}": ("anyone", [f"TABLE fuse.{name}"])
        for name in ["progress", "published", "streams", "tables"]
    },
    **{
        f"type fuse.{name}": ("anyone", [f"SELECT NULL::fuse.{name}"])
        for name in [
            "block_info",
            "clustering_info",
            "point",
            "problem_info",
            "segment_info",
            "snapshot_info",
        ]
    },
}

STATEMENTS = {
    "anyone": [
        "CREATE TABLE app.new (a int) ENGINE = FUSE CLUSTER BY (a) compression = 'zstd'",
        "SHOW STREAMS LIKE 's' IN app",
        "DESCRIBE STREAM app.s",
    ],
    "reader": [
        "SELECT * FROM app.t AT (OFFSET => 0)",
        "SELECT * FROM app.t AT (SNAPSHOT => '{snapshot}')",
        "SELECT * FROM app.t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 'app.s')",
        "SELECT * FROM app.s WITH (max_batch_size = 1)",
        "SHOW CREATE TABLE app.t",
        "CREATE STREAM app.new ON TABLE app.t AT (STREAM => 'app.s')",
        "CREATE STREAM app.new CLONE app.s COPY GRANTS",
        "CREATE TABLE app.new AS SELECT * FROM app.s WITH (consume = false)",
        "CREATE TABLE app.new (id int, secret pg_catalog.text) snapshot_loc = '{location}'",
    ],
    "owner": [
        "SELECT * FROM app.s WITH CONSUME",
        "SELECT * FROM app.s WITH (consume = true, max_batch_size = 1)",
        "CREATE TABLE app.new AS TABLE app.s",
        "ALTER TABLE app.t PURGE HISTORY",
        "CREATE OR REPLACE TABLE app.other (a int)",
        "CREATE OR REPLACE TABLE app.other (a int) COPY GRANTS",
        "CREATE OR REPLACE STREAM app.s ON TABLE app.t",
        "ALTER STREAM app.s SET COMMENT = 'c'",
        "ALTER STREAM app.s UNSET COMMENT",
        "ALTER STREAM app.s RENAME TO new",
        "ALTER STREAM app.s OWNER TO CURRENT_USER",
        "DROP STREAM app.s",
        "ALTER TABLE app.t SET OPTIONS (row_per_block = 7)",
        "ALTER TABLE app.t UNSET OPTIONS (row_per_block)",
        "ALTER TABLE app.t CLUSTER BY (id)",
        "ALTER TABLE app.t DROP CLUSTER KEY",
        "ALTER TABLE app.t RECLUSTER FINAL WHERE true",
        "ALTER TABLE app.t FLASHBACK TO (STREAM => 'app.s')",
        "ALTER TABLE app.t ADD COLUMN new int",
        "ALTER TABLE app.t RENAME COLUMN secret TO new",
        "ALTER TABLE app.other SET ACCESS METHOD heap",
        "OPTIMIZE TABLE app.t ALL",
        "VACUUM TABLE app.t DRY RUN",
        "TRUNCATE app.t",
    ],
    "superuser": [
        "COPY app.t TO '{directory}/t.parquet' (FORMAT parquet)",
        "COPY app.t FROM '{directory}/t.parquet' (FORMAT parquet)",
    ],
}

# The least rank that may set each option of a table, and a value.
OPTIONS = {
    "compression": ("owner", "none"),
    "row_per_block": ("owner", "5"),
    "block_size_threshold": ("owner", "5"),
    "block_per_segment": ("owner", "5"),
    "bloom_index_columns": ("owner", "id"),
    "change_tracking": ("owner", "on"),
    "cluster_by": ("owner", "id"),
    "data_retention_period_in_hours": ("owner", "5"),
    "data_retention_time_in_days": ("owner", "5"),
    "data_retention_num_snapshots_to_keep": ("owner", "5"),
    "enable_auto_vacuum": ("owner", "on"),
    "storage_uri": ("superuser", "file://{directory}/other/"),
}

# Those that anyone sets must touch no other role's history or streams.
SETTINGS = {
    "user": """block_cache_size data_retention_num_snapshots_to_keep data_retention_time_in_days
               enable_auto_vacuum enable_join enable_vectorization min_batch_modify_rows write_buffer_size""",
    "superuser": "data_retention_time_in_days_max journal_size max_data_extension_time_in_days",
    "sighup": "server_cache_size worker worker_naptime",
    "postmaster": "claim_slots native_syntax object_cache_size",
}

# Stand-ins, which fail when they are used, for what the extension's SQL and parse trees name.
TRAPS = """
    CREATE FUNCTION trap.spring() RETURNS bool LANGUAGE plpgsql AS $f$ BEGIN RAISE 'trapped'; END $f$;
    DO $do$
    DECLARE
        ddl text;
    BEGIN
        FOR ddl IN
            SELECT format('CREATE OR REPLACE FUNCTION trap.%I(%s) RETURNS bool RETURN trap.spring()', name, arguments)
            FROM unnest('{at, before, concat_ws, create_stream, format, has_table_privilege, lower, now, obj_description,
                          optimize, pg_extension_config_dump, pg_get_userbyid, quote_ident, show_streams}'::text[]) name,
                 unnest('{text, name, oid, "text, text", "oid, text", "text, name", "text, regclass"}'::text[]) arguments
            UNION ALL
            SELECT format('CREATE OR REPLACE FUNCTION trap.op(%1$s, %2$s) RETURNS bool RETURN trap.spring();'
                          'CREATE OPERATOR trap.%3$s (FUNCTION = trap.op, LEFTARG = %1$s, RIGHTARG = %2$s)', l, r, name)
            FROM unnest('{=, <>, ||, ~~*}'::text[]) name, unnest('{oid, regclass, name, text}'::text[]) l,
                 unnest('{oid, regclass, name, text}'::text[]) r
            UNION ALL
            SELECT format('CREATE DOMAIN trap.%I AS int CHECK (trap.spring())', name)
            FROM unnest('{bool, float8, int4, int8, point, regclass, regnamespace, text, timestamptz, uuid}'::text[]) name
        LOOP
            EXECUTE ddl;
        END LOOP;
    END $do$
"""


class World:
    """A database with a table and a stream of one role, and a connection for each rank."""

    def __init__(self, db, directory):
        self.db = db
        self.names = {rank: f"{rank}_{db.name}" for rank in RANKS} | {"directory": directory}
        db.execute(
            """
            CREATE ROLE {anyone} LOGIN; CREATE ROLE {reader} LOGIN; CREATE ROLE {owner} LOGIN;
            CREATE ROLE {superuser} LOGIN SUPERUSER;
            CREATE SCHEMA app; CREATE SCHEMA trap; GRANT ALL ON SCHEMA app, trap, public TO PUBLIC;
            """.format_map(self.names)
        )
        self.connections = {rank: db.connect(user=self.names[rank]) for rank in RANKS}
        self.run("anyone", TRAPS.replace("{", "{{").replace("}", "}}"))

        # It is installed among the traps, by a superuser who grants everything by default.
        self.run("superuser", "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {anyone}")
        self.run("superuser", "CREATE EXTENSION fuse_stream SCHEMA trap")
        self.run("superuser", "ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM {anyone}")
        db.execute(
            """
            CREATE TABLE app.t (id int, secret text) CLUSTER BY (lower(secret))
                storage_uri = 'file://{directory}/' autovacuum_enabled = off;
            CREATE TABLE app.other (a int) USING fuse;
            ALTER TABLE app.t OWNER TO {owner}; ALTER TABLE app.other OWNER TO {owner};
            INSERT INTO app.t SELECT g, g FROM generate_series(1, 200) g;
            """.format_map(self.names)
        )
        self.run(
            "owner", "CREATE STREAM app.s ON TABLE app.t; GRANT SELECT ON app.t, app.s TO {reader}"
        )
        self.run("owner", "DELETE FROM app.t WHERE id = 1")
        self.names["block"] = db.value("SELECT block_location FROM trap.fuse_block('app.t')")
        [(self.names["snapshot"], self.names["location"])] = db.rows(
            "SELECT snapshot_id, snapshot_location FROM trap.fuse_snapshot('app.t') LIMIT 1"
        )

    def set_all(self, setting):
        for connection in self.connections.values():
            connection.execute(f"SET {setting}")

    def run(self, rank, statement):
        return self.connections[rank].execute(statement.format_map(self.names))

    def attempt(self, rank, statement):
        """The error of a statement, or None. It is rolled back if it can be."""
        alone = statement.startswith(("CALL", "VACUUM", "SET GLOBAL"))
        connection = self.connections[rank]
        try:
            with contextlib.nullcontext() if alone else connection.transaction(force_rollback=True):
                self.run(rank, statement)
        except psycopg.Error as error:
            return error
        return None


@pytest.fixture(scope="module")
def world(sandbox):
    db = sandbox.create_database(f"test_{uuid.uuid4().hex}", extension=False)
    directory = sandbox.directory / db.name
    sandbox.run("mkdir", directory)
    yield World(db, directory)
    sandbox.database().execute(f"REVOKE ALL ON PARAMETER fuse.worker FROM owner_{db.name}")
    sandbox.drop_database(db.name)
    sandbox.run("rm", "-r", directory)
    sandbox.database().execute("DROP ROLE " + ", ".join(f"{rank}_{db.name}" for rank in RANKS))


def all_uses():
    for rank, calls in FUNCTIONS.values():
        yield from ((rank, f"SELECT {call}") for call in calls)
    for rank, statements in [*OBJECTS.values(), *STATEMENTS.items()]:
        yield from ((rank, statement) for statement in statements)
    for name, (rank, value) in OPTIONS.items():
        yield rank, f"ALTER TABLE app.t SET ({name} = '{value}')"


def members(world):
    """The kind and name of each object of the extension, once for each overload."""
    rows = world.db.rows("""
        SELECT o.type, split_part(o.identity, '(', 1)
        FROM pg_depend d, pg_identify_object(d.classid, d.objid, 0) o
        WHERE d.deptype = 'e' AND d.refobjid = (SELECT oid FROM pg_extension WHERE extname = 'fuse_stream')
          AND NOT EXISTS (SELECT FROM pg_type t WHERE d.classid = 'pg_type'::regclass AND t.oid = d.objid
                          AND (t.typelem <> 0 OR t.typrelid IN (SELECT oid FROM pg_class WHERE relkind <> 'c')))
    """)
    return [kind + " " + name.replace('"', "").removeprefix("trap.") for kind, name in rows]


def test_everything_has_an_entry(world):
    listed = [f"function {name}" for name, (_, calls) in FUNCTIONS.items() for _ in calls]
    listed += [f"function fuse.{name}" for name in CALLBACKS] + list(OBJECTS)
    assert sorted(members(world)) == sorted(listed)

    settings = world.db.rows("SELECT context, name FROM pg_settings WHERE name LIKE 'fuse.%'")
    assert set(settings) == {
        (context, f"fuse.{name}") for context, names in SETTINGS.items() for name in names.split()
    }

    hint = world.attempt("owner", "ALTER TABLE app.t SET (unknown = 1)").diag.message_hint
    assert re.search("options are (.*), and the storage", hint)[1].split(", ") == list(OPTIONS)

    definers = "SELECT proname FROM pg_proc WHERE prosecdef AND pronamespace::regnamespace::text IN ('fuse', 'trap')"
    assert world.db.rows(definers) == []


def test_the_least_rank_succeeds(world):
    world.set_all("search_path = trap, pg_temp, pg_catalog")
    errors = {statement: world.attempt(rank, statement) for rank, statement in all_uses()}
    assert {
        statement: str(error)
        for statement, error in errors.items()
        if error and "Avro" not in str(error)
    } == {}


def test_lower_ranks_are_refused_before_they_queue_for_a_lock(world):
    world.set_all("search_path = trap, pg_temp, pg_catalog")
    world.set_all("lock_timeout = '5s'")
    outcomes = {}
    with world.db.connect() as holder, holder.transaction(force_rollback=True):
        holder.execute(
            "LOCK app.t, app.other IN SHARE UPDATE EXCLUSIVE MODE; SELECT FROM app.s WITH CONSUME"
        )
        for least, statement in all_uses():
            for rank in RANKS[: min(RANKS.index(least), 2)]:
                outcomes[rank, statement] = world.attempt(rank, statement)
    for least, statement in all_uses():
        if least == "superuser":
            outcomes["owner", statement] = world.attempt("owner", statement)
    world.set_all("lock_timeout = 0")
    assert {
        key: str(error) for key, error in outcomes.items() if not error or error.sqlstate != DENIED
    } == {}


def test_set_global_needs_both_of_its_privileges(world):
    statement = "SET GLOBAL fuse.worker = DEFAULT"
    assert world.attempt("owner", statement).sqlstate == DENIED
    world.run("superuser", "GRANT ALTER SYSTEM ON PARAMETER fuse.worker TO {owner}")
    assert world.attempt("owner", statement).sqlstate == DENIED
    world.run("superuser", "GRANT EXECUTE ON FUNCTION pg_reload_conf TO {owner}, {reader}")
    assert world.attempt("reader", statement).sqlstate == DENIED
    assert world.attempt("owner", statement) is None


def test_views_show_a_stranger_nothing_of_a_table(world):
    world.set_all("search_path = trap, pg_temp, pg_catalog")
    queries = [
        "SELECT FROM fuse.tables",
        "SELECT FROM fuse.streams WHERE has_data OR stale_after IS NOT NULL",
    ]
    assert [len(world.run("reader", query).fetchall()) for query in queries] == [1, 1]
    assert [len(world.run("anyone", query).fetchall()) for query in queries] == [0, 0]


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifests_are_closed_to_the_roles_for_all_data(world, name):
    superuser = world.connections["superuser"]
    with superuser.transaction(force_rollback=True):
        world.run("superuser", "SET LOCAL search_path = ''; ANALYZE fuse.segment")
        world.run(
            "superuser", "GRANT pg_read_all_data, pg_write_all_data TO {anyone}; SET ROLE {anyone}"
        )
        assert superuser.execute(f"TABLE fuse.{name}").fetchall() == []
        assert superuser.execute("SELECT FROM pg_stats WHERE schemaname = 'fuse'").fetchall() == []

        world.run("superuser", "RESET ROLE; ALTER ROLE {anyone} BYPASSRLS; SET ROLE {anyone}")
        for statement in [
            "INSERT INTO {} DEFAULT VALUES",
            f"UPDATE {{}} SET {'parent' if name == 'membership' else 'storage'} = 1",
            "DELETE FROM {}",
        ]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege), superuser.transaction():
                superuser.execute(statement.format(f"fuse.{name}"))


def test_made_up_arguments(world):
    """Each argument of each function in turn takes bad values. None crashes or is an internal error."""
    elsewhere = world.db.connect()
    elsewhere.execute("""
        CREATE TEMP TABLE theirs USING fuse AS SELECT generate_series(1, 200) n;
        CREATE STREAM pg_temp.their_stream ON TABLE theirs;
        CREATE TABLE app.parted (n int PRIMARY KEY) PARTITION BY LIST (n);
        CREATE MATERIALIZED VIEW app.unfilled USING fuse AS SELECT 1 n WITH NO DATA;
        CREATE SEQUENCE app.counter
    """)
    names = [
        "app.t",
        "app.s",
        "theirs",
        "their_stream",
        "app.parted",
        "app.parted_pkey",
        "app.unfilled",
        "app.counter",
        "pg_class",
        "fuse.segment",
        "fuse.segment_pkey",
        "fuse.streams",
        "fuse.block_info",
        "0",
        "4000000000",
    ]
    oids = [
        elsewhere.execute("SELECT %s::regclass::oid::text", [name]).fetchone()[0] for name in names
    ]
    values = {
        "regclass": oids,
        "oid": oids,
        "oid[]": ["{{" + ",".join(oids) + "}}", "{{NULL}}"],
        "information_schema.cardinal_number": ["1"],
        "text": ["all", "", 'a.b.c."d', "app.s", "7f" * 16],
        "name": ["app", ""],
        "boolean": ["true"],
        "smallint": ["1", "-7"],
        "integer": ["1", "-1"],
        "bigint": ["1", "-1"],
        "double precision": ["NaN", "-1e300"],
        "timestamp with time zone": ["-infinity"],
        "uuid": ["f" * 32],
        "tid": ["(0,0)", "(4294967295,65535)"],
        "text[]": ["{{covers}}", "{{NULL}}", "{{covers=,=}}"],
        "cstring": ["at stream 0", "at"],
        "regnamespace": ["1"],
        "fuse.point": [
            "at stream app.s",
            "at stream 0",
            "before snapshot " + "8" + "0" * 31,
            "at timestamp infinity",
        ],
    }
    faults = {}
    world.set_all("search_path = ''")
    for keyword, function, types in world.db.rows("""
        SELECT CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END, format('%s.%I', pronamespace::regnamespace, proname),
               ARRAY(SELECT replace(format_type(t, NULL), 'anyelement', 'information_schema.cardinal_number')
                     FROM unnest(proargtypes) t)
        FROM pg_proc p JOIN pg_depend d ON d.objid = p.oid AND d.deptype = 'e' WHERE pronamespace <> 11
    """):
        choices = [
            [f"'{value}'::{kind}" for value in values[kind]] + [f"NULL::{kind}"]
            if kind != "internal"
            else ["NULL"]
            for kind in types
        ]
        usual = [choice[0] for choice in choices]
        calls = [
            [*usual[:i], value, *usual[i + 1 :]]
            for i, choice in enumerate(choices)
            for value in choice
        ]
        for arguments in {", ".join(call) for call in [usual, *calls]}:
            statement = f"{keyword} {function}({arguments})"
            for rank in ["anyone", "superuser"]:
                error = world.attempt(rank, statement)
                assert not world.connections[rank].closed, statement
                if error and error.sqlstate.startswith("XX"):
                    faults[statement] = str(error)
    elsewhere.close()
    assert faults == {}
