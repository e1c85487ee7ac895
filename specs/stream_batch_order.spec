# Batches follow the order of commits and not of xids; consumers that wait get what remains.

setup
{
    CREATE TABLE t (id int) USING fuse;
    CREATE STREAM s ON TABLE t;
}
teardown { DROP STREAM s; DROP TABLE t; DROP TABLE IF EXISTS copy; }

session slow
step slow_write { BEGIN; INSERT INTO t VALUES (1); }
step slow_commit { COMMIT; }

session quick
step two { INSERT INTO t VALUES (2); }
step three { INSERT INTO t VALUES (3); }
step four { INSERT INTO t VALUES (4); }

session a
step begin { BEGIN; }
step batch { SELECT id FROM s WITH (consume = true, max_batch_size = 1); }
step commit { COMMIT; }

session b
step rest { SELECT id FROM s WITH CONSUME; }
step create_as { CREATE TABLE copy AS SELECT id FROM s; }
step copied { TABLE copy; }

permutation slow_write two three slow_commit four batch batch batch batch batch
permutation slow_write two three batch slow_commit four batch batch batch batch
permutation two three begin batch rest commit rest
permutation two three begin batch create_as commit copied rest
