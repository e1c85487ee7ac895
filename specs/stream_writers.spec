# Streams beside open writers: a commit is reported once, however late it comes.

setup
{
    CREATE TABLE t (id int) USING fuse;
    CREATE TABLE u (id int) USING fuse;
    INSERT INTO t VALUES (0);
    CREATE STREAM s ON TABLE t;
    CREATE STREAM su ON TABLE u;
    CREATE TABLE sink (id int, action text) USING heap;
}
teardown { DROP STREAM s; DROP STREAM su; DROP TABLE t, u, sink; }

session slow
step slow_begin { BEGIN; }
step slow_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM sink; }
step slow_write { INSERT INTO t VALUES (1); DELETE FROM t WHERE id = 0; }
step slow_commit { COMMIT; }
step slow_prepare { PREPARE TRANSACTION 'stream_writer'; }
step slow_commit_prepared { COMMIT PREPARED 'stream_writer'; }

session quick
step quick_write { INSERT INTO t VALUES (2); INSERT INTO u VALUES (2); }
step quick_more { INSERT INTO t VALUES (3); }
step quick_replace { CREATE OR REPLACE STREAM s ON TABLE t; }
step quick_truncate { TRUNCATE t; }

session reader
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM sink; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step replace { CREATE OR REPLACE STREAM s ON TABLE t; }
step read_other { SELECT id FROM su; }
step consume
{
    INSERT INTO sink SELECT id, metadata$action FROM s ORDER BY id RETURNING *;
}
step note { INSERT INTO sink SELECT count(*) FROM s; }
step commit { COMMIT; }

# A writer that began first and commits last.
permutation slow_begin slow_write quick_write consume slow_commit consume consume
permutation slow_begin slow_write slow_prepare quick_write consume slow_commit_prepared consume

# Creating a stream waits for no writer, and reports those that commit after it.
permutation slow_begin slow_write quick_write replace slow_commit consume

# It omits what committed before it, even if its transaction's snapshot is older.
permutation repeatable quick_write replace quick_more consume commit consume

# One end point serves all streams: the first read, or the snapshot at REPEATABLE READ.
permutation begin quick_write read_other quick_more consume commit consume
permutation repeatable quick_write consume commit consume
permutation quick_write repeatable quick_truncate consume commit consume

# A stream created after the end point cannot be consumed up to it.
permutation repeatable quick_write quick_replace consume commit consume

# To SERIALIZABLE, reading a stream reads its source.
permutation serializable slow_serializable note slow_write commit slow_commit
