# Compaction, reclustering and vacuum beside old snapshots, open cursors and unread streams, which
# wait for nothing and read what they would have read without them.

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
step layout
{
    SELECT (SELECT count(*) FROM fuse_block('t')) AS blocks,
           (SELECT count(*) FROM fuse_snapshot('t')) AS snapshots;
}

session writer
step write { UPDATE t SET v = v + 1 WHERE id = 1; DELETE FROM t WHERE id = 2; }
step delete_block { DELETE FROM t WHERE id % 3 = 0; }
step w_consume { INSERT INTO original SELECT id FROM s WHERE false; }
# This would overwrite any page that was freed too early.
step load { INSERT INTO t SELECT generate_series(1001, 2000), 1; }

session reader
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step rows
{
    SELECT count(*), sum(id) AS ids, sum(v) AS vs,
           count(*) FILTER (WHERE v = 0 AND t.ctid <> place) AS moved
    FROM t LEFT JOIN original USING (id);
}
step by_index
{
    SET LOCAL enable_seqscan = off;
    SELECT * FROM t WHERE id <= 3 ORDER BY id;
}
step open { DECLARE c CURSOR FOR SELECT * FROM t; FETCH 2 FROM c; }
step open_stream { DECLARE c CURSOR FOR SELECT id, v, metadata$action FROM s; }
step drain
{
    DO $$
    DECLARE c refcursor = 'c'; r record; n int = 0; ids int = 0; vs int = 0;
    BEGIN
        LOOP
            FETCH c INTO r;
            EXIT WHEN NOT FOUND;
            n = n + 1; ids = ids + r.id; vs = vs + r.v;
        END LOOP;
        RAISE NOTICE '% rows, ids %, vs %', n, ids, vs;
    END $$;
}
step changes
{
    SELECT id, v, metadata$action AS action, metadata$isupdate AS isupdate,
           metadata$row_id = row_id AS same_row_id
    FROM s LEFT JOIN original USING (id) ORDER BY id, action;
}
step totals
{
    SELECT metadata$action AS action, count(*), sum(id) AS ids,
           count(*) FILTER (WHERE metadata$row_id = row_id) AS same_row_id
    FROM s LEFT JOIN original USING (id) GROUP BY 1 ORDER BY 1;
}
step at_offset { SELECT count(*), sum(id) AS ids, sum(v) AS vs FROM t AT (STREAM => s); }
step consume { INSERT INTO original SELECT id FROM s WHERE false; }
step commit { COMMIT; }

# Maintenance is no change, while it is open or afterwards.
permutation layout k_begin compact purge rows changes k_commit layout rows changes
permutation layout k_begin recluster purge rows changes k_commit layout rows changes

# An old snapshot keeps its rows, though retention and the stream have let go of them.
permutation repeatable rows write delete_block compact w_consume vacuum load rows by_index commit rows
permutation repeatable rows write delete_block recluster w_consume vacuum load rows by_index commit rows
permutation repeatable rows write delete_block w_consume k_begin compact purge rows k_commit load rows commit
permutation repeatable rows write delete_block w_consume k_begin recluster purge rows k_commit load rows commit

# So does a cursor that has read a part of the first block.
permutation begin open write delete_block compact w_consume vacuum load drain commit
permutation begin open write delete_block recluster w_consume vacuum load drain commit
permutation begin open delete_block w_consume k_begin compact purge k_commit load drain commit
permutation begin open delete_block w_consume k_begin recluster purge k_commit load drain commit

# An unread stream keeps its changes and its offset, past the retention.
permutation write compact vacuum changes at_offset
permutation write recluster vacuum changes at_offset
permutation write delete_block compact vacuum load totals at_offset
permutation write delete_block recluster vacuum load totals at_offset
permutation write k_begin compact purge changes consume k_commit vacuum changes
permutation write k_begin recluster purge changes consume k_commit vacuum changes

# A stream that is being read or consumed.
permutation write delete_block begin open_stream compact w_consume vacuum load drain commit
permutation write delete_block begin open_stream recluster w_consume vacuum load drain commit
permutation write begin consume compact vacuum changes commit delete_block vacuum totals
permutation write begin consume recluster vacuum changes commit delete_block vacuum totals
permutation repeatable changes compact vacuum consume commit write changes
permutation repeatable changes recluster vacuum consume commit write changes
