\echo Use "CREATE EXTENSION fuse_stream" to load this file. \quit

-- Other roles may have made functions and operators in the extension's schema.  Were it on the path,
-- one that matches better than the built-in would run here as a superuser, or be bound into a view.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA fuse;
GRANT USAGE ON SCHEMA fuse TO PUBLIC;

--
-- Manifests.  docs/storage-format.md describes them; src/catalog mirrors their columns.
--

CREATE TABLE fuse.storage (
    storage bigint PRIMARY KEY,
    created_by xid8 NOT NULL,
    created_at timestamptz NOT NULL,
    kept_since timestamptz NOT NULL,
    purged_through xid8 NOT NULL,
    relid oid NOT NULL,
    tracked_since bytea,
    tracked_at timestamptz
) USING heap;
CREATE INDEX storage_relid_index ON fuse.storage (relid);

CREATE TABLE fuse.snapshot (
    storage bigint NOT NULL,
    committed_at timestamptz NOT NULL,
    xid xid8 NOT NULL,
    operations integer NOT NULL,
    query_ids bytea NOT NULL,
    PRIMARY KEY (storage, committed_at)
) USING heap;
CREATE INDEX snapshot_xid_index ON fuse.snapshot (storage, xid);

CREATE TABLE fuse.cutoff (
    storage bigint NOT NULL,
    kept_since timestamptz NOT NULL,
    xid xid8 NOT NULL,
    PRIMARY KEY (storage, kept_since, xid)
) USING heap;

CREATE TABLE fuse.segment (
    storage bigint NOT NULL,
    added xid8 NOT NULL,
    retired xid8 NOT NULL,
    first_position bigint NOT NULL,
    last_position bigint NOT NULL,
    row_count bigint NOT NULL,
    bytes_uncompressed bigint NOT NULL,
    bytes_compressed bigint NOT NULL,
    index_size bigint NOT NULL,
    seq integer NOT NULL,
    block_count integer NOT NULL,
    added_cid cid NOT NULL,
    retired_cid cid NOT NULL,
    span smallint NOT NULL,
    added_by "char" NOT NULL,
    retired_by "char" NOT NULL,
    payload_checksum integer NOT NULL,
    checksum integer NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (storage, added, seq)
) USING heap WITH (toast_tuple_target = 8160);
CREATE INDEX segment_position_index
    ON fuse.segment (storage, retired, span, first_position, last_position);

CREATE TABLE fuse.deletion (LIKE fuse.segment, PRIMARY KEY (storage, added, seq))
    USING heap WITH (toast_tuple_target = 8160);
CREATE INDEX deletion_position_index
    ON fuse.deletion (storage, retired, span, first_position, last_position);

CREATE TABLE fuse.loan (
    borrower bigint NOT NULL,
    storage bigint NOT NULL,
    block bigint NOT NULL,
    holder bigint NOT NULL,
    held_block bigint NOT NULL,
    held_slot bigint NOT NULL,
    size bigint NOT NULL,
    held_writer bigint NOT NULL,
    held_xid xid8 NOT NULL,
    held_uri text,
    PRIMARY KEY (borrower, storage, block)
) USING heap;
CREATE INDEX loan_holder_index ON fuse.loan (holder, borrower);

--
-- Fuse tables
--

CREATE FUNCTION fuse.handler(internal) RETURNS table_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_handler';
CREATE ACCESS METHOD fuse TYPE TABLE HANDLER fuse.handler;
COMMENT ON ACCESS METHOD fuse IS 'immutable Parquet blocks under snapshot manifests';

--
-- Inspection
--

CREATE TYPE fuse.snapshot_info AS (
    snapshot_id text,
    snapshot_location text,
    format_version integer,
    previous_snapshot_id text,
    segment_count bigint,
    block_count bigint,
    row_count bigint,
    bytes_uncompressed bigint,
    bytes_compressed bigint,
    index_size bigint,
    "timestamp" timestamptz,
    operation text,
    query_ids uuid[]
);

CREATE TYPE fuse.segment_info AS (
    file_location text,
    format_version integer,
    block_count bigint,
    row_count bigint,
    bytes_uncompressed bigint,
    bytes_compressed bigint
);

CREATE TYPE fuse.block_info AS (
    block_location text,
    format text,
    compression text,
    row_count bigint,
    deleted_count bigint,
    block_size bigint,
    file_size bigint,
    bloom_filter_size bigint
);

CREATE FUNCTION @extschema@.fuse_snapshot(relation regclass) RETURNS SETOF fuse.snapshot_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_snapshots';
CREATE FUNCTION @extschema@.fuse_snapshot(schema_name name, table_name name) RETURNS SETOF fuse.snapshot_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_snapshots';

CREATE FUNCTION @extschema@.fuse_segment(relation regclass) RETURNS SETOF fuse.segment_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_segments';
CREATE FUNCTION @extschema@.fuse_segment(schema_name name, table_name name) RETURNS SETOF fuse.segment_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_segments';

CREATE FUNCTION @extschema@.fuse_block(relation regclass) RETURNS SETOF fuse.block_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_blocks';
CREATE FUNCTION @extschema@.fuse_block(schema_name name, table_name name) RETURNS SETOF fuse.block_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_blocks';

CREATE FUNCTION fuse.adopt_objects(relation regclass) RETURNS integer
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_adopt_objects';

CREATE FUNCTION fuse.block_bytes(relation regclass, block_location text)
    RETURNS bytea LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_block_bytes';
CREATE FUNCTION fuse.block_bytes(schema_name name, table_name name, block_location text)
    RETURNS bytea LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_block_bytes';

CREATE TYPE fuse.problem_info AS (
    location text,
    problem text,
    relation regclass,
    in_history boolean,
    first_ctid tid,
    last_ctid tid
);

CREATE FUNCTION fuse.check(relation regclass) RETURNS SETOF fuse.problem_info
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_inspect_check';
CREATE FUNCTION fuse.check(schema_name name, table_name name) RETURNS SETOF fuse.problem_info
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_inspect_check';

CREATE FUNCTION fuse.share_snapshot(relation regclass, snapshot_id text)
    RETURNS text LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_share_snapshot_function';

--
-- Clustering
--

CREATE FUNCTION fuse.cluster_by(t regclass, key text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_cluster_by_function';

CREATE FUNCTION fuse.recluster(t regclass, final boolean DEFAULT false,
                               condition text DEFAULT NULL, "limit" int DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_recluster_function';

CREATE TYPE fuse.clustering_info AS (
    cluster_key text,
    total_block_count bigint,
    constant_block_count bigint,
    average_overlaps double precision,
    average_depth double precision,
    block_depth_histogram jsonb
);

CREATE FUNCTION @extschema@.clustering_information(relation regclass) RETURNS SETOF fuse.clustering_info
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_inspect_clustering';
CREATE FUNCTION @extschema@.clustering_information(schema_name name, table_name name)
    RETURNS SETOF fuse.clustering_info
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_inspect_clustering';

--
-- Vacuum
--

CREATE PROCEDURE fuse.vacuum(
    t regclass,
    dry_run boolean DEFAULT false,
    INOUT snapshots bigint DEFAULT NULL,
    INOUT segments bigint DEFAULT NULL,
    INOUT blocks bigint DEFAULT NULL,
    INOUT bytes bigint DEFAULT NULL
) LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_vacuum_procedure';

--
-- Time travel
--

CREATE TYPE fuse.point;
CREATE FUNCTION fuse.point_input(cstring) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_point_in';
CREATE FUNCTION fuse.point_output(fuse.point) RETURNS cstring
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_point_out';
CREATE TYPE fuse.point (
    INPUT = fuse.point_input, OUTPUT = fuse.point_output, INTERNALLENGTH = 40, ALIGNMENT = double
);

CREATE FUNCTION fuse.at("timestamp" timestamptz) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_at_timestamp';
CREATE FUNCTION fuse.at("offset" double precision) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_at_offset';
CREATE FUNCTION fuse.at(statement uuid) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_at_statement';
CREATE FUNCTION fuse.at(snapshot text) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_at_snapshot';
CREATE FUNCTION fuse.at(stream regclass) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_at_stream';

CREATE FUNCTION fuse.before("timestamp" timestamptz) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_before_timestamp';
CREATE FUNCTION fuse.before("offset" double precision) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_before_offset';
CREATE FUNCTION fuse.before(statement uuid) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_before_statement';
CREATE FUNCTION fuse.before(snapshot text) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_before_snapshot';
CREATE FUNCTION fuse.before(stream regclass) RETURNS fuse.point
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_before_stream';

-- FROM t TABLESAMPLE fuse.past(point)
CREATE FUNCTION fuse.past(internal) RETURNS tsm_handler
    LANGUAGE c STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_past_handler';

CREATE FUNCTION @extschema@.last_query_id() RETURNS uuid
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'fuse_last_query_id';

CREATE FUNCTION @extschema@.to_timestamp_tz(value text, format text) RETURNS timestamptz
    LANGUAGE sql STRICT STABLE PARALLEL SAFE RETURN pg_catalog.to_timestamp(value, format);

--
-- Streams
--

CREATE TABLE fuse.stream (
    relid oid PRIMARY KEY,
    source oid NOT NULL,
    storage bigint NOT NULL,
    created_at timestamptz NOT NULL,
    advanced_at timestamptz NOT NULL,
    append_only boolean NOT NULL,
    show_initial_rows boolean NOT NULL,
    initial_pending boolean NOT NULL,
    stale "char" NOT NULL,
    offset_point bytea NOT NULL
) USING heap;
CREATE INDEX stream_source_index ON fuse.stream (source);

-- A stream is a foreign table on this server.  Its validator refuses any other use.
CREATE FUNCTION fuse.stream_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_stream_handler';
CREATE FUNCTION fuse.stream_validator(text[], oid) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_stream_validator';
CREATE FOREIGN DATA WRAPPER fuse_streams
    HANDLER fuse.stream_handler VALIDATOR fuse.stream_validator;
CREATE SERVER fuse_streams FOREIGN DATA WRAPPER fuse_streams;
GRANT USAGE ON FOREIGN SERVER fuse_streams TO PUBLIC;

CREATE FUNCTION fuse.create_stream(
    name text,
    on_table regclass,
    append_only boolean DEFAULT false,
    comment text DEFAULT NULL,
    or_replace boolean DEFAULT false,
    if_not_exists boolean DEFAULT false,
    point fuse.point DEFAULT NULL,
    show_initial_rows boolean DEFAULT false,
    copy_grants boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_create_stream_function';

CREATE FUNCTION fuse.clone_stream(
    name text,
    from_stream text,
    or_replace boolean DEFAULT false,
    if_not_exists boolean DEFAULT false,
    copy_grants boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_clone_stream_function';

-- The plain form of WITH (consume = ..., max_batch_size = ...): a condition that is always true.
CREATE FUNCTION fuse.read_stream_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_read_stream_support';
CREATE FUNCTION fuse.read_stream(
    stream regclass,
    consume boolean DEFAULT false,
    max_batch_size bigint DEFAULT NULL
) RETURNS boolean LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT fuse.read_stream_support
    AS 'MODULE_PATHNAME', 'fuse_read_stream';

CREATE FUNCTION fuse.drop_stream(
    name text,
    if_exists boolean DEFAULT false,
    cascade boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_drop_stream_function';

CREATE FUNCTION @extschema@.system$stream_has_data(stream regclass) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_stream_has_data_function';

CREATE FUNCTION fuse.stream_oid(name text) RETURNS oid
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'fuse_stream_oid_function';

CREATE FUNCTION fuse.stream_state(
    stream oid,
    OUT has_data boolean,
    OUT stale boolean,
    OUT stale_after timestamptz,
    OUT invalid_reason text
) LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'fuse_stream_state_function';

CREATE VIEW fuse.streams AS
SELECT c.relname AS name,
       n.nspname AS schema_name,
       pg_get_userbyid(c.relowner) AS owner,
       obj_description(c.oid, 'pg_class') AS comment,
       s.source::regclass::text AS table_name,
       CASE WHEN s.append_only THEN 'APPEND_ONLY' ELSE 'DEFAULT' END AS mode,
       s.show_initial_rows,
       s.created_at AS created_on,
       state.*
FROM fuse.stream s
JOIN pg_class c ON c.oid = s.relid
JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN LATERAL fuse.stream_state(c.oid) state ON true
WHERE NOT pg_is_other_temp_schema(n.oid);
GRANT SELECT ON fuse.streams TO PUBLIC;

CREATE FUNCTION fuse.show_streams(pattern text DEFAULT NULL, in_schema regnamespace DEFAULT NULL)
    RETURNS SETOF fuse.streams LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM fuse.streams s
    WHERE (pattern IS NULL OR s.name ILIKE pattern)
      AND (in_schema IS NULL
           OR s.schema_name = (SELECT nspname FROM pg_namespace WHERE oid = in_schema::oid))
    ORDER BY s.schema_name, s.name;
END;

CREATE FUNCTION fuse.describe_stream(stream text) RETURNS SETOF fuse.streams LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM fuse.streams s
    WHERE fuse.stream_oid(stream) IS NOT NULL
      AND (s.schema_name, s.name) = (SELECT n.nspname, c.relname
                                     FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                                     WHERE c.oid = fuse.stream_oid(stream));
END;

--
-- Streams in a dump.  src/command/stream_dump.c tells how these work together.
--

CREATE TABLE fuse.dumped_streams (stream text, unread boolean) USING heap;
CREATE FUNCTION fuse.take_dumped_stream() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_take_dumped_stream';
CREATE TRIGGER take BEFORE INSERT ON fuse.dumped_streams
    FOR EACH ROW EXECUTE FUNCTION fuse.take_dumped_stream();
ALTER TABLE fuse.dumped_streams ENABLE ALWAYS TRIGGER take;
GRANT SELECT, INSERT ON fuse.dumped_streams TO PUBLIC;

-- pg_dump appends this to its query of the table, and lets it use no view.
SELECT pg_extension_config_dump('fuse.dumped_streams', $$WHERE false UNION ALL
    SELECT c.oid::regclass::text, s.has_data IS NOT FALSE
    FROM pg_class c, fuse.stream_state(c.oid) s
    WHERE c.relkind = 'f' AND c.relpersistence <> 't' AND s.stale IS NOT NULL ORDER BY 1$$);

CREATE MATERIALIZED VIEW fuse.restored_streams USING heap AS SELECT true AS done;
GRANT SELECT ON fuse.restored_streams TO PUBLIC;
SELECT pg_extension_config_dump('fuse.restored_streams', '');

--
-- CHANGES and FLASHBACK
--

CREATE FUNCTION fuse.changes(internal) RETURNS tsm_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_changes_handler';
CREATE FUNCTION fuse.change_columns_support(internal) RETURNS internal
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_change_columns_support';
CREATE FUNCTION fuse.change_columns()
    RETURNS TABLE (metadata$action text, metadata$isupdate boolean, metadata$row_id text)
    LANGUAGE c STABLE SUPPORT fuse.change_columns_support
    AS 'MODULE_PATHNAME', 'fuse_change_columns';

-- The planner puts fuse.describe_change() in the place of fuse.change_columns(), and inlines it.
CREATE FUNCTION fuse.change_action(change tid) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_change_action';
CREATE FUNCTION fuse.change_is_update(change tid) RETURNS boolean
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'fuse_change_is_update';
CREATE FUNCTION fuse.change_row_id(change tid, relation regclass) RETURNS text
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'fuse_change_row_id';
CREATE FUNCTION fuse.describe_change(change tid, relation regclass)
    RETURNS TABLE (action text, is_update boolean, row_id text) LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    SELECT fuse.change_action(change), fuse.change_is_update(change),
           fuse.change_row_id(change, relation);
END;

CREATE FUNCTION fuse.flashback(relation regclass, point fuse.point) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_flashback_function';

--
-- Publishing for Iceberg's readers
--

CREATE TABLE fuse.iceberg (
    storage bigint NOT NULL,
    sequence_number bigint NOT NULL,
    snapshot_id bigint NOT NULL,
    published_at timestamptz NOT NULL,
    location text NOT NULL,
    blocks bigint[] NOT NULL,
    PRIMARY KEY (storage, sequence_number)
) USING heap;

CREATE FUNCTION fuse.publish(t regclass) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_publish_function';
CREATE FUNCTION fuse.unpublish(t regclass) RETURNS integer
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_unpublish_function';

CREATE VIEW fuse.published WITH (security_barrier) AS
SELECT s.relid::regclass AS relation, i.sequence_number, i.published_at, i.location
FROM fuse.iceberg i
JOIN fuse.storage s USING (storage)
WHERE has_table_privilege(s.relid, 'SELECT');
GRANT SELECT ON fuse.published TO PUBLIC;

--
-- Monitoring
--

CREATE FUNCTION fuse.progress_reports(
    OUT pid integer,
    OUT datid oid,
    OUT relid oid,
    OUT command text,
    OUT phase text,
    OUT done bigint,
    OUT total bigint,
    OUT started_at timestamptz
) RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'fuse_progress_reports';

CREATE VIEW fuse.progress AS
SELECT p.pid, p.datid, d.datname, p.relid, p.command, p.phase, p.done, p.total, p.started_at
FROM fuse.progress_reports() p
LEFT JOIN pg_database d ON d.oid = p.datid;
GRANT SELECT ON fuse.progress TO PUBLIC;

CREATE FUNCTION fuse.table_state(
    relation oid,
    OUT row_count bigint,
    OUT deleted_count bigint,
    OUT live_bytes bigint,
    OUT history_bytes bigint,
    OUT free_bytes bigint,
    OUT compression_ratio double precision,
    OUT block_count bigint,
    OUT small_blocks bigint,
    OUT oldest_point timestamptz
) RETURNS SETOF record LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_inspect_table';

CREATE VIEW fuse.tables AS
SELECT c.oid AS relid, n.nspname AS schema_name, c.relname AS name, state.*
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL fuse.table_state(c.oid) state
WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'fuse');
GRANT SELECT ON fuse.tables TO PUBLIC;

--
-- SHOW CREATE TABLE.  The search path makes every name come out with its schema.
--

CREATE FUNCTION fuse.column_definition(relation regclass, number smallint) RETURNS text
    LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT concat_ws(' ', quote_ident(a.attname),
        CASE WHEN c.relispartition THEN 'WITH OPTIONS'
             ELSE coalesce(serial.type, format_type(a.atttypid, a.atttypmod)) END,
        CASE WHEN a.attcollation <> t.typcollation AND NOT c.relispartition
             THEN 'COLLATE ' || a.attcollation::regcollation::text END,
        CASE WHEN a.attnotnull THEN 'NOT NULL' END,
        CASE WHEN serial.type IS NOT NULL
                  OR (a.attinhcount > 0 AND (a.attgenerated <> '' OR a.attidentity <> '')) THEN NULL
             WHEN a.attidentity <> '' THEN format(
                 'GENERATED %s AS IDENTITY (START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s%s)',
                 CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                 s.seqstart, s.seqincrement, s.seqmin, s.seqmax, s.seqcache,
                 CASE WHEN s.seqcycle THEN ' CYCLE' END)
             WHEN a.attgenerated <> '' THEN format(
                 'GENERATED ALWAYS AS (%s) %s', pg_get_expr(d.adbin, d.adrelid),
                 CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
             ELSE 'DEFAULT ' || pg_get_expr(d.adbin, d.adrelid) END)
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    LEFT JOIN pg_sequence s
        ON s.seqrelid = pg_get_serial_sequence(relation::text, a.attname)::regclass
    LEFT JOIN (VALUES ('int2', 'smallserial'), ('int4', 'serial'), ('int8', 'bigserial'))
            serial (base, type)
        ON serial.base = t.typname AND NOT c.relispartition
           AND pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', s.seqrelid::regclass)
    WHERE a.attrelid = relation AND a.attnum = number;
END;

CREATE FUNCTION fuse.show_create_table(relation regclass, OUT name text, OUT statement text)
    LANGUAGE plpgsql STRICT STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class;
    method text;
    space text;
    elements text;
    parents text;
    key text;
    options text[];
BEGIN
    SELECT * INTO c FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p', 'm');
    IF NOT FOUND THEN
        RAISE wrong_object_type USING MESSAGE = format('"%s" is not a table', relation);
    ELSIF NOT has_table_privilege(relation, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for table ' || c.relname;
    END IF;

    name := c.relname;
    method := (SELECT amname FROM pg_am WHERE oid = c.relam);
    space := (SELECT 'TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace
              WHERE oid = c.reltablespace);
    IF c.relkind = 'm' THEN
        statement := concat_ws(' ',
            format('CREATE MATERIALIZED VIEW %s USING %I', relation, method),
            (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', '
                                           ORDER BY option_name COLLATE "C") || ')'
             FROM pg_options_to_table(c.reloptions)),
            space, E'AS\n' || rtrim(pg_get_viewdef(relation), ';'),
            CASE WHEN NOT c.relispopulated THEN 'WITH NO DATA' END);
        RETURN;
    END IF;

    elements := array_to_string(
        ARRAY(SELECT fuse.column_definition(relation, attnum) FROM pg_attribute
              WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped ORDER BY attnum) ||
        ARRAY(SELECT format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid))
              FROM pg_constraint
              WHERE conrelid = relation AND contype NOT IN ('n', 't') AND conislocal
                AND conparentid = 0
              ORDER BY conname), E',\n    ');
    parents := (SELECT string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno)
                FROM pg_inherits WHERE inhrelid = relation);
    SELECT min(option_value) FILTER (WHERE option_name = 'cluster_by'),
           array_agg(format('%I = %L', option_name, option_value) ORDER BY option_name COLLATE "C")
               FILTER (WHERE option_name <> 'cluster_by')
    INTO key, options FROM pg_options_to_table(c.reloptions);

    statement := concat_ws(' ', 'CREATE',
        CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED' WHEN 't' THEN 'TEMPORARY' END, 'TABLE',
        CASE c.relpersistence WHEN 't' THEN quote_ident(c.relname)
             ELSE format('%s.%I', c.relnamespace::regnamespace, c.relname) END,
        CASE WHEN c.relispartition THEN 'PARTITION OF ' || parents END,
        E'(\n    ' || elements || E'\n)',
        CASE WHEN c.relispartition THEN pg_get_expr(c.relpartbound, c.oid)
             ELSE 'INHERITS (' || parents || ')' END,
        'PARTITION BY ' || pg_get_partkeydef(relation),
        CASE method WHEN 'fuse'
             THEN concat_ws(' ', 'ENGINE = FUSE', 'CLUSTER BY (' || key || ')',
                            array_to_string(options, ' '))
             ELSE nullif(concat_ws(' ', 'USING ' || quote_ident(method),
                                   'WITH (' || array_to_string(options, ', ') || ')'), '') END,
        space);
END
$$;

--
-- Compaction
--

CREATE FUNCTION fuse.optimize(t regclass, action text, "limit" int DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_optimize_function';

--
-- Object storage
--

-- Its servers are S3 endpoints, and their user mappings hold the keys.  It has no tables.
CREATE FUNCTION fuse.s3_validator(text[], oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_s3_validator';
CREATE FOREIGN DATA WRAPPER fuse_s3 VALIDATOR fuse.s3_validator;

--
-- The manifests hold rows that row security may hide, and the server trusts what they say.  So they
-- are closed also to pg_read_all_data and pg_write_all_data, and to the installer's default grants.
--

CREATE FUNCTION fuse.guard_manifest() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND rolsuper) THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied for table ' || TG_TABLE_NAME;
    END IF;
    RETURN NULL;
END
$$;

DO $$
DECLARE
    manifest regclass;
    grantees text;
BEGIN
    FOR manifest, grantees IN
        SELECT oid, (SELECT string_agg(DISTINCT grantee::regrole::text, ', ')
                     FROM aclexplode(relacl) WHERE grantee NOT IN (0, relowner))
        FROM pg_class
        WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r' AND relname <> 'dumped_streams'
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', manifest, concat_ws(', ', 'PUBLIC', grantees));
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', manifest);
        EXECUTE format('CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s'
                       ' EXECUTE FUNCTION fuse.guard_manifest()', manifest);
    END LOOP;
END
$$;
