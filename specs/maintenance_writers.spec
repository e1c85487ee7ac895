# Compaction, reclustering and vacuum beside writers of the very rows that they move: neither
# waits for the other, no write is lost, and every row keeps its ctid and row id.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse
        WITH (row_per_block = 300, cluster_by = 'id', data_retention_num_snapshots_to_keep = 1,
              autovacuum_enabled = off);
}
setup { CREATE STREAM s ON TABLE t; }
# Three short blocks that overlap, so that compacting and reclustering both replace them all.
setup { INSERT INTO t SELECT generate_series(1, 600, 3), 0; }
setup { INSERT INTO t SELECT generate_series(2, 600, 3), 0; }
setup { INSERT INTO t SELECT generate_series(3, 600, 3), 0; }
setup
{
    CREATE TABLE original (id int, place tid, row_id text) USING heap;
    INSERT INTO original SELECT id, t.ctid, s.metadata$row_id FROM t JOIN s USING (id);
}
teardown { DROP STREAM s; DROP TABLE t, original; }

session keeper
step k_begin { BEGIN; }
step compact { OPTIMIZE TABLE t COMPACT; }
step recluster { ALTER TABLE t RECLUSTER FINAL; }
step purge { OPTIMIZE TABLE t PURGE; }
# VACUUM TABLE, without the report, which depends on the snapshots of the whole cluster.
step vacuum
{
    DO $$
    DECLARE snapshots bigint; segments bigint; blocks bigint; bytes bigint;
    BEGIN CALL fuse.vacuum('t', false, snapshots, segments, blocks, bytes); END $$;
}
step k_commit { COMMIT; }
step k_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step k_rollback { ROLLBACK; }
step layout
{
    SELECT (SELECT count(*) FROM fuse_block('t')) AS blocks,
           (SELECT count(*) FROM fuse_snapshot('t')) AS snapshots;
}

session writer
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step write
{
    INSERT INTO t VALUES (601, 1);
    UPDATE t SET v = v + 1 WHERE id = 1;
    DELETE FROM t WHERE id = 2;
}
step write_again { UPDATE t SET v = v + 10 WHERE id IN (1, 2, 3); }
step lock { SELECT id FROM t WHERE id = 1 FOR UPDATE; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session rival
step r_update { UPDATE t SET v = v + 100 WHERE id IN (1, 2) RETURNING *; }
step r_skip_locked { SELECT id FROM t WHERE id <= 3 ORDER BY id FOR UPDATE SKIP LOCKED; }
step r_duplicate { INSERT INTO t VALUES (3, 5); }
step r_reuse_key { INSERT INTO t VALUES (2, 5); }
step r_upsert { INSERT INTO t VALUES (3, 5) ON CONFLICT (id) DO UPDATE SET v = t.v + 5; }
step rows
{
    SELECT count(*), sum(id) AS ids, sum(v) AS vs,
           count(*) FILTER (WHERE v = 0 AND t.ctid <> place) AS moved
    FROM t LEFT JOIN original USING (id);
}
step changes
{
    SELECT id, v, metadata$action AS action, metadata$isupdate AS isupdate,
           metadata$row_id = row_id AS same_row_id
    FROM s LEFT JOIN original USING (id) ORDER BY id, action;
}

# The writer comes first, and ends during or after the maintenance.
permutation begin write compact vacuum layout write_again commit rows changes
permutation begin write recluster vacuum layout write_again commit rows changes
permutation begin write k_begin compact purge commit k_commit rows changes
permutation begin write k_begin recluster purge commit k_commit rows changes
permutation begin write compact vacuum rollback rows changes
permutation begin write recluster vacuum rollback rows changes

# The maintenance comes first, and is still open.
permutation k_begin compact purge write write_again k_commit vacuum rows changes
permutation k_begin recluster purge write write_again k_commit vacuum rows changes
permutation k_begin compact purge write k_rollback vacuum rows changes
permutation k_begin recluster purge write k_rollback vacuum rows changes
permutation compact k_begin purge layout write k_commit rows changes

# A row that has only moved is no conflict at REPEATABLE READ, for either side.
permutation repeatable compact vacuum write commit rows changes
permutation repeatable recluster vacuum write commit rows changes
permutation k_repeatable write compact purge k_commit vacuum rows changes
permutation k_repeatable write recluster purge k_commit vacuum rows changes

# Row locks outlast the move. The rival waits for the writer alone, and then follows its update.
permutation begin lock compact vacuum r_skip_locked r_update commit rows
permutation begin lock recluster vacuum r_skip_locked r_update commit rows
permutation begin write r_update compact vacuum commit rows changes
permutation begin write r_update recluster vacuum commit rows changes

# Unique checks find a row during and after its move, and wait only for the deleter of a key.
permutation k_begin compact purge r_duplicate k_commit vacuum r_duplicate r_upsert rows changes
permutation k_begin recluster purge r_duplicate k_commit vacuum r_duplicate r_upsert rows changes
permutation begin write r_reuse_key compact vacuum commit rows
permutation begin write r_reuse_key recluster vacuum commit rows
permutation begin write r_reuse_key compact vacuum rollback rows
permutation begin write r_reuse_key recluster vacuum rollback rows
