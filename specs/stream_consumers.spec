# Competing consumers: each change goes to exactly one of them.

setup
{
    CREATE TABLE t (id int) USING fuse;
    CREATE STREAM s ON TABLE t;
    CREATE TABLE sink (id int, consumer text) USING heap;
}
setup { INSERT INTO t VALUES (1); }
teardown { DROP STREAM IF EXISTS s; DROP TABLE t, sink; }

session a
step a_begin { BEGIN; }
step a_consume { INSERT INTO sink SELECT id, 'a' FROM s; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }
step a_savepoint { SAVEPOINT p; }
step a_undo { ROLLBACK TO p; }
step a_prepare { PREPARE TRANSACTION 'stream_consumer'; }
step a_commit_prepared { COMMIT PREPARED 'stream_consumer'; }
step a_rollback_prepared { ROLLBACK PREPARED 'stream_consumer'; }

session b
setup { PREPARE cached AS INSERT INTO sink SELECT id, 'b' FROM s; }
step b_begin { BEGIN; }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_read { SELECT id FROM s; }
step b_consume { INSERT INTO sink SELECT id, 'b' FROM s; }
step b_cached { EXECUTE cached; }
step b_merge
{
    MERGE INTO sink USING (SELECT id - 1 AS id FROM s) s ON sink.id = s.id
    WHEN MATCHED THEN UPDATE SET consumer = 'a, then b'
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'b alone');
}
step b_drop { DROP STREAM s; }
step b_commit { COMMIT; }
teardown { DEALLOCATE cached; }

session w
step write { INSERT INTO t VALUES (2); }
step result { SELECT * FROM sink UNION ALL SELECT id, 'unread' FROM s ORDER BY 1; }

# The second waits and gets what remains; a reader does not wait.
permutation a_begin a_consume write b_read b_consume a_commit result
permutation a_begin a_consume write b_consume a_rollback result
permutation a_begin a_savepoint a_consume b_consume a_undo a_commit result

# So does a cached plan, and a MERGE sees what the first one wrote.
permutation b_cached a_begin a_consume write b_cached a_commit result
permutation a_begin a_consume write b_merge a_commit result

# One that has read the older rows reads them again, but cannot consume.
permutation b_begin b_read a_consume b_read b_consume b_commit result
permutation a_begin a_consume b_repeatable b_consume a_commit b_commit result

# A prepared consumer still holds the stream.  The tester cannot see that wait, hence the marker.
permutation a_begin a_consume a_prepare write b_consume(*) a_commit_prepared result
permutation a_begin a_consume a_prepare write b_consume(*) a_rollback_prepared result

permutation a_begin a_consume b_drop a_commit
