# A row that is updated again with the same key gets its index entry without a unique check. The key
# is still taken, for whoever else wants it.

setup {
  CREATE TABLE counter (id int PRIMARY KEY, n int) USING fuse;
  INSERT INTO counter VALUES (1, 0), (2, 0);
  UPDATE counter SET n = 1;
}
teardown { DROP TABLE counter; }

session a
setup { BEGIN; }
step a_update { UPDATE counter SET n = n + 1 WHERE id = 1; }
step a_delete { DELETE FROM counter WHERE id = 1; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_insert { INSERT INTO counter VALUES (1, 10); }
step b_rekey { UPDATE counter SET id = 1 WHERE id = 2; }
step b_upsert { INSERT INTO counter VALUES (1, 10) ON CONFLICT (id) DO UPDATE SET n = counter.n + 10; }
step show { SELECT * FROM counter ORDER BY id; }

permutation a_update b_insert a_update a_commit show
permutation a_update b_insert a_rollback show
permutation a_update b_rekey a_commit show
permutation a_update b_upsert a_update a_commit show
permutation a_update b_insert a_delete a_commit show
