\echo Use "ALTER EXTENSION fuse_stream UPDATE" to load this file. \quit

-- Other roles may have made functions and operators in the extension's schema.  Were it on the path,
-- one that matches better than the built-in would run here as a superuser, or be bound into a view.
SET LOCAL search_path = pg_catalog, pg_temp;

--
-- Streams
--

-- Null leaves it to the kind of statement; false never consumes.
CREATE OR REPLACE FUNCTION fuse.read_stream(
    stream regclass,
    consume boolean DEFAULT NULL,
    max_batch_size bigint DEFAULT NULL
) RETURNS boolean LANGUAGE c STABLE PARALLEL RESTRICTED SUPPORT fuse.read_stream_support
    AS 'MODULE_PATHNAME', 'fuse_read_stream';

ALTER TABLE fuse.stream
    ADD only_table boolean NOT NULL DEFAULT false,
    ADD carried_part integer NOT NULL DEFAULT 0,
    ADD dumped_rows bigint NOT NULL DEFAULT -1;

CREATE FUNCTION fuse.create_stream_on_only(
    name text,
    on_table regclass,
    append_only boolean DEFAULT false,
    comment text DEFAULT NULL,
    or_replace boolean DEFAULT false,
    if_not_exists boolean DEFAULT false,
    point fuse.point DEFAULT NULL,
    show_initial_rows boolean DEFAULT false,
    copy_grants boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_create_stream_on_only_function';

--
-- Unread changes in a dump.  src/command/stream/dump.c and restore.c explain how these work.
--

CREATE TABLE fuse.carried (
    stream oid NOT NULL,
    seq integer NOT NULL,
    part integer NOT NULL,
    storage bigint NOT NULL,
    row_count integer NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (stream, seq)
) USING heap;

ALTER TABLE fuse.dumped_streams
    ADD table_rows bigint, ADD seq integer, ADD part integer, ADD storage bigint,
    ADD names text[], ADD changes text[];

CREATE FUNCTION fuse.dump_stream(stream oid, dumped_tables oid[]) RETURNS SETOF fuse.dumped_streams
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'fuse_dump_stream';

-- pg_dump locks the tables that it dumps.  In a parallel dump it is the leader that has done so,
-- which is the session that has also read pg_extension.  If a worker can't tell which of several
-- leaders is its own, a table counts only if all of them dump it.
SELECT pg_extension_config_dump('fuse.dumped_streams', $$WHERE false UNION ALL
    SELECT d.*
    FROM (SELECT oid FROM pg_class WHERE relkind = 'f' AND relpersistence <> 't'
          ORDER BY oid::regclass::text) c,
        fuse.dump_stream(c.oid, ARRAY(
            WITH locks AS (SELECT pid, relation FROM pg_locks WHERE locktype = 'relation'),
            leaders AS (
                SELECT DISTINCT a.pid, a.pid = me.pid AS is_me
                FROM locks JOIN pg_stat_activity a USING (pid), pg_stat_activity me
                WHERE me.pid = pg_backend_pid() AND relation = 'pg_extension'::regclass
                  AND (a.pid = me.pid OR a.backend_xmin = me.backend_xmin AND
                       (a.datid, a.usesysid, a.application_name) =
                       (me.datid, me.usesysid, me.application_name))),
            own AS (SELECT pid FROM leaders WHERE is_me = (SELECT bool_or(is_me) FROM leaders))
            SELECT relation FROM locks JOIN own USING (pid)
            GROUP BY relation HAVING count(DISTINCT pid) = (SELECT count(*) FROM own))) d$$);

--
-- Time travel
--

CREATE FUNCTION @extschema@.last_query_id(n integer) RETURNS uuid
    LANGUAGE c STRICT STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'fuse_last_query_id';

CREATE TABLE fuse.membership (
    parent oid NOT NULL,
    changed_at timestamptz NOT NULL,
    xid xid8 NOT NULL,
    PRIMARY KEY (parent, changed_at, xid)
) USING heap;

CREATE FUNCTION fuse.flashback_only(relation regclass, point fuse.point) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_flashback_only_function';

-- src/planner/old_domains.c puts this where old rows could get into a column of a domain.
CREATE FUNCTION fuse.check_domains(value anyelement, nulls boolean) RETURNS anyelement
    LANGUAGE c STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'fuse_check_domains_function';

--
-- Other extensions
--

-- src/command/guard/repack.c adds this condition to pg_repack's search for tables.
CREATE FUNCTION fuse.can_repack(relation oid) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_can_repack';

--
-- CREATE OR REPLACE TABLE ... COPY GRANTS
--

CREATE FUNCTION fuse.copy_grants(from_table regclass, to_table regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_copy_grants_function';

--
-- SHOW CREATE TABLE.  What CREATE TABLE cannot say becomes a statement before or after it.  The search
-- path makes every name come out with its schema.
--

-- The sequences that a table's columns own.  "serial" is the type that would make the same one.
CREATE FUNCTION fuse.column_sequences(relation regclass)
    RETURNS TABLE (number smallint, sequence regclass, has_usual_name boolean, options text, serial text)
    LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT a.attnum, s.seqrelid, usual.name,
        format('START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s%s', s.seqstart, s.seqincrement,
               s.seqmin, s.seqmax, s.seqcache, CASE WHEN s.seqcycle THEN ' CYCLE' END),
        CASE WHEN usual.name AND a.attnotnull AND a.attinhcount = 0 AND c.reloftype = 0
                  AND (s.seqtypid, s.seqstart, s.seqincrement, s.seqmin, s.seqmax, s.seqcache, s.seqcycle)
                      = (a.atttypid, 1, 1, 1, serial.max, 1, false)
                  AND pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', s.seqrelid::regclass)
             THEN serial.type END
    FROM pg_depend owned
    JOIN pg_sequence s ON s.seqrelid = owned.objid
    JOIN pg_class q ON q.oid = s.seqrelid
    JOIN pg_class c ON c.oid = owned.refobjid
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, owned.refobjsubid)
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    JOIN (VALUES ('int2'::regtype, 'smallserial', 32767), ('int4', 'serial', 2147483647),
                 ('int8', 'bigserial', 9223372036854775807)) serial (base, type, max)
        ON serial.base = s.seqtypid
    CROSS JOIN LATERAL (SELECT q.relname::text = format('%s_%s_seq', c.relname, a.attname)) usual (name)
    WHERE owned.classid = 'pg_class'::regclass AND owned.refclassid = 'pg_class'::regclass
      AND owned.refobjid = relation AND owned.deptype IN ('a', 'i')
      AND (owned.deptype = 'i') = (a.attidentity <> '');
END;

CREATE OR REPLACE FUNCTION fuse.column_definition(relation regclass, number smallint) RETURNS text
    LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT concat_ws(' ', quote_ident(a.attname),
        CASE WHEN given.type THEN 'WITH OPTIONS'
             ELSE coalesce(s.serial, format_type(a.atttypid, a.atttypmod)) END,
        CASE WHEN a.attcollation <> t.typcollation AND NOT given.type
             THEN 'COLLATE ' || a.attcollation::regcollation::text END,
        -- From PostgreSQL 18 on, NOT NULL has a name and options.
        CASE WHEN n.oid IS NOT NULL OR a.attnotnull AND NOT EXISTS (
                 SELECT FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent
                 WHERE inhrelid = c.oid AND p.attname = a.attname AND p.attnotnull) THEN concat_ws(' ',
            CASE WHEN n.conname::text <> format('%s_%s_not_null', c.relname, a.attname)
                 THEN 'CONSTRAINT ' || quote_ident(n.conname) END,
            'NOT NULL', CASE WHEN n.connoinherit THEN 'NO INHERIT' END) END,
        CASE WHEN s.serial IS NOT NULL
                  OR (a.attinhcount > 0 AND (a.attgenerated <> '' OR a.attidentity <> '')) THEN NULL
             WHEN a.attidentity <> '' THEN format('GENERATED %s AS IDENTITY (%s%s)',
                 CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                 CASE WHEN NOT s.has_usual_name THEN format('SEQUENCE NAME %s ', s.sequence) END,
                 s.options)
             WHEN a.attgenerated <> '' THEN format(
                 'GENERATED ALWAYS AS (%s) %s', pg_get_expr(d.adbin, d.adrelid),
                 CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
             ELSE 'DEFAULT ' || pg_get_expr(d.adbin, d.adrelid) END)
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid
    JOIN pg_type t ON t.oid = a.atttypid
    CROSS JOIN LATERAL (SELECT c.relispartition OR c.reloftype <> 0) given (type)
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    LEFT JOIN pg_constraint n
        ON n.conrelid = c.oid AND n.contype = 'n' AND n.conkey = ARRAY[a.attnum] AND n.conislocal
    LEFT JOIN fuse.column_sequences(relation) s
        ON s.number = a.attnum AND (s.serial IS NOT NULL OR a.attidentity <> '')
    WHERE a.attrelid = relation AND a.attnum = column_definition.number;
END;

-- The statements that complete a table's definition, once it exists.
CREATE FUNCTION fuse.table_alterations(relation regclass) RETURNS SETOF text
    LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    WITH target AS (
        SELECT c.*, format('ALTER %s %s ',
                           CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'TABLE ONLY' END,
                           relation) AS alter
        FROM pg_class c WHERE c.oid = relation),
    keys AS (
        SELECT x.relname, x.reloptions, x.reltablespace, i.*
        FROM pg_constraint k JOIN pg_index i ON i.indexrelid = k.conindid
        JOIN pg_class x ON x.oid = i.indexrelid
        WHERE k.conrelid = relation AND k.contype IN ('p', 'u', 'x') AND k.conparentid = 0)
    SELECT statement FROM (
        SELECT 1, a.attnum, format('ALTER SEQUENCE %s OWNED BY %s.%I', s.sequence, relation, a.attname)
        FROM fuse.column_sequences(relation) s
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, s.number)
        WHERE s.serial IS NULL AND a.attidentity = ''
      UNION ALL
        SELECT 2, a.attnum, c.alter || format('ALTER %I ', a.attname) || change
        FROM target c
        JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
        JOIN pg_type t ON t.oid = a.atttypid
        LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
        LATERAL (SELECT bool_or(p.attnotnull), min(pg_get_expr(pd.adbin, pd.adrelid)), min(p.attstorage::text)
                 FROM pg_inherits JOIN pg_attribute p ON p.attrelid = inhparent AND p.attname = a.attname
                 LEFT JOIN pg_attrdef pd ON (pd.adrelid, pd.adnum) = (p.attrelid, p.attnum)
                 WHERE inhrelid = c.oid) parent (not_null, "default", storage),
        unnest(ARRAY[
            CASE WHEN a.attgenerated <> '' THEN NULL
                 WHEN d.adbin IS NULL AND parent.default IS NOT NULL THEN 'DROP DEFAULT'
                 WHEN NOT a.attislocal AND NOT c.relispartition
                 THEN 'SET DEFAULT ' || nullif(pg_get_expr(d.adbin, d.adrelid), parent.default) END,
            CASE WHEN NOT a.attislocal AND NOT c.relispartition AND a.attnotnull AND NOT parent.not_null
                 THEN 'SET NOT NULL'
                 WHEN parent.not_null AND NOT a.attnotnull THEN 'DROP NOT NULL' END,
            'SET STORAGE ' || CASE nullif(a.attstorage::text, coalesce(parent.storage, t.typstorage::text))
                WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
            'SET COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
            'SET STATISTICS ' || nullif(a.attstattarget, -1),
            (SELECT 'SET (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(a.attoptions) WHERE option_name LIKE 'n\_distinct%')]) change
      UNION ALL
        SELECT 3, 0, change
        FROM target c, keys k, unnest(ARRAY[
            (SELECT format('ALTER INDEX %s SET (', k.indexrelid::regclass)
                    || string_agg(format('%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_options_to_table(k.reloptions) WHERE NOT k.indisexclusion),
            (SELECT format('ALTER INDEX %s SET TABLESPACE %I', k.indexrelid::regclass, spcname)
             FROM pg_tablespace WHERE oid = k.reltablespace),
            CASE WHEN k.indisclustered THEN c.alter || format('CLUSTER ON %I', k.relname) END,
            CASE WHEN k.indisreplident
                 THEN c.alter || format('REPLICA IDENTITY USING INDEX %I', k.relname) END]) change
      UNION ALL
        SELECT 4, 0, c.alter || change
        FROM target c, unnest(ARRAY[
            (SELECT 'SET (' || string_agg(format('toast.%I = %L', option_name, option_value), ', ') || ')'
             FROM pg_class toast, pg_options_to_table(toast.reloptions) WHERE toast.oid = c.reltoastrelid),
            CASE WHEN c.relkind <> 'm' THEN 'REPLICA IDENTITY '
                || CASE c.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' END END,
            CASE WHEN c.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
            CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END]) change
    ) found (kind, number, statement)
    WHERE statement IS NOT NULL
    ORDER BY kind, number, statement COLLATE "C";
END;

CREATE OR REPLACE FUNCTION fuse.show_create_table(relation regclass, OUT name text, OUT statement text)
    LANGUAGE plpgsql STRICT STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c pg_class;
    method text;
    space text;
    elements text;
    parents text;
    key text;
    options text[];
    persistence text;
    before text[];
    after text[] := ARRAY(SELECT fuse.table_alterations(relation));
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
        statement := array_to_string(statement || after, E';\n');
        RETURN;
    END IF;

    persistence := CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED' WHEN 't' THEN 'TEMPORARY' END;
    before := ARRAY(
        SELECT concat_ws(' ', 'CREATE', persistence, 'SEQUENCE', s.sequence, 'AS', seqtypid::regtype, s.options)
        FROM fuse.column_sequences(relation) s
        JOIN pg_sequence ON seqrelid = s.sequence
        JOIN pg_attribute ON (attrelid, attnum) = (relation, s.number)
        WHERE s.serial IS NULL AND attidentity = '' ORDER BY s.number, s.sequence::text);
    elements := array_to_string(
        ARRAY(SELECT fuse.column_definition(relation, attnum) FROM pg_attribute
              WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
                AND (attislocal OR c.relispartition)
              ORDER BY attnum) ||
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

    statement := concat_ws(' ', 'CREATE', persistence, 'TABLE',
        CASE c.relpersistence WHEN 't' THEN quote_ident(c.relname)
             ELSE format('%s.%I', c.relnamespace::regnamespace, c.relname) END,
        CASE WHEN c.relispartition THEN 'PARTITION OF ' || parents END,
        'OF ' || nullif(c.reloftype, 0)::regtype,
        CASE WHEN elements <> '' THEN E'(\n    ' || elements || E'\n)'
             WHEN NOT c.relispartition AND c.reloftype = 0 THEN '()' END,
        CASE WHEN c.relispartition THEN pg_get_expr(c.relpartbound, c.oid)
             ELSE 'INHERITS (' || parents || ')' END,
        'PARTITION BY ' || pg_get_partkeydef(relation),
        CASE method WHEN 'fuse'
             THEN concat_ws(' ', 'ENGINE = FUSE', 'CLUSTER BY (' || key || ')',
                            array_to_string(options, ' '))
             ELSE nullif(concat_ws(' ', 'USING ' || quote_ident(method),
                                   'WITH (' || array_to_string(options, ', ') || ')'), '') END,
        space);
    statement := array_to_string(before || statement || after, E';\n');
END
$$;

--
-- Objects
--

CREATE FUNCTION fuse.forget_twin() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_forget_twin';

--
-- PURGE HISTORY, and the manifests' bytes
--

CREATE FUNCTION fuse.purge_history(t regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'fuse_purge_history_function';

CREATE FUNCTION fuse.manifest_state(
    relation oid,
    OUT manifest_bytes bigint,
    OUT purge_pending boolean
) LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_manifests';

CREATE OR REPLACE VIEW fuse.tables AS
SELECT c.oid AS relid, n.nspname AS schema_name, c.relname AS name, state.*, manifests.*
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL fuse.table_state(c.oid) state
CROSS JOIN LATERAL fuse.manifest_state(c.oid) manifests
WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'fuse');

--
-- Small commits.  src/format/README.md describes the columns.
--

CREATE TABLE fuse.pack (
    storage bigint NOT NULL,
    folder xid8 NOT NULL,
    first_xid xid8 NOT NULL,
    last_xid xid8 NOT NULL,
    low bigint NOT NULL,
    high bigint NOT NULL,
    inline_bytes bigint NOT NULL,
    seq integer NOT NULL,
    item_count integer NOT NULL,
    item_bytes integer NOT NULL,
    retired_cid cid NOT NULL,
    retired_by "char" NOT NULL,
    kind "char" NOT NULL,
    span "char" NOT NULL,
    journaled boolean NOT NULL,
    payload_checksum integer NOT NULL,
    checksum integer NOT NULL,
    payload bytea NOT NULL,
    PRIMARY KEY (storage, kind, folder, low, high, seq)
) USING heap;
ALTER TABLE fuse.pack ALTER payload SET STORAGE EXTERNAL;
CREATE INDEX pack_xid_index ON fuse.pack (storage, kind, span, first_xid, last_xid);
CREATE INDEX pack_time_index ON fuse.pack (storage, kind, low);

CREATE FUNCTION fuse.last_position(relation regclass) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_last_position';

-- Inserts alone leave dead rows here, and src/catalog/schema.c says why they had better stay a while.
ALTER TABLE fuse.segment SET (autovacuum_vacuum_threshold = 1000);

--
-- The new manifests are closed like the others.
--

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
          AND NOT relrowsecurity
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', manifest, concat_ws(', ', 'PUBLIC', grantees));
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', manifest);
        EXECUTE format('CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s'
                       ' EXECUTE FUNCTION fuse.guard_manifest()', manifest);
    END LOOP;
END
$$;

--
-- PostgreSQL runs a function in the FROM clause to its end, whatever the LIMIT.  These bodies are
-- inlined, which puts the call in a select list, where rows are made on demand.  A function that is
-- strict or volatile is not inlined.
--

CREATE FUNCTION fuse.snapshots(relation regclass) RETURNS SETOF fuse.snapshot_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_snapshots';
CREATE FUNCTION fuse.snapshots(schema_name name, table_name name) RETURNS SETOF fuse.snapshot_info
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'fuse_inspect_snapshots';

CREATE OR REPLACE FUNCTION @extschema@.fuse_snapshot(relation regclass)
    RETURNS SETOF fuse.snapshot_info LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (info).* FROM (SELECT fuse.snapshots(relation)) AS listing (info);
END;
CREATE OR REPLACE FUNCTION @extschema@.fuse_snapshot(schema_name name, table_name name)
    RETURNS SETOF fuse.snapshot_info LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (info).* FROM (SELECT fuse.snapshots(schema_name, table_name)) AS listing (info);
END;

--
-- To shorten a heap's file, vacuum takes an exclusive lock, whose replay cancels a standby's queries
-- whatever hot_standby_feedback says.  Every reader of a fuse table has the manifests locked.
--

DO $$
DECLARE
    manifest regclass;
BEGIN
    FOR manifest IN
        SELECT oid FROM pg_class WHERE relnamespace = 'fuse'::regnamespace AND relkind = 'r'
    LOOP
        EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = off, toast.vacuum_truncate = off)',
                       manifest);
    END LOOP;
END
$$;
