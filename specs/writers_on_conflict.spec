# Two writers of one key: the second waits, then acts on what the first left.

setup { CREATE TABLE counter (id int PRIMARY KEY, hits int) USING fuse; }
teardown { DROP TABLE counter; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO counter VALUES (1, 1); }
step a_delete { DELETE FROM counter; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_insert { INSERT INTO counter VALUES (1, 10); }
step b_ignore { INSERT INTO counter VALUES (1, 10) ON CONFLICT DO NOTHING; }
step b_upsert {
  INSERT INTO counter VALUES (1, 10) ON CONFLICT (id) DO UPDATE SET hits = counter.hits + 10;
}
step b_commit { COMMIT; }
step show { SELECT * FROM counter; }

permutation a_begin a_insert b_insert a_commit show
permutation a_begin a_insert b_ignore a_commit show
permutation a_begin a_insert b_upsert a_commit show
permutation a_begin a_insert b_upsert a_rollback show
permutation a_insert a_begin a_delete b_upsert a_commit show
permutation a_begin a_insert b_snapshot b_upsert a_commit b_commit show
