# At REPEATABLE READ, writing a row that has changed since the snapshot is an error.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = balance + 10 WHERE id IN (5, 1002); }
step a_delete { DELETE FROM account WHERE id IN (5, 1002); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step b_read { SELECT count(*), sum(balance) FROM account; }
step b_update {
  WITH u AS (UPDATE account SET balance = balance * 2 WHERE id IN (5, 1002) RETURNING *)
  SELECT * FROM u ORDER BY id;
}
step b_delete {
  WITH d AS (DELETE FROM account WHERE id IN (5, 1002) RETURNING *) SELECT * FROM d ORDER BY id;
}
step b_merge {
  MERGE INTO account USING (VALUES (1002)) v(id) ON account.id = v.id WHEN MATCHED THEN DELETE;
}
step b_neighbors { UPDATE account SET balance = 0 WHERE id IN (6, 1003); }
step b_commit { COMMIT; }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_update b_update a_commit b_commit show
permutation a_update b_delete a_commit b_commit show
permutation a_delete b_update a_commit b_commit show
permutation a_delete b_merge a_commit b_commit show
permutation b_read a_update a_commit b_read b_update b_commit show

# No error if the other writer gives up, or wrote other rows.
permutation a_update b_update a_rollback b_commit show
permutation b_read a_delete a_commit b_neighbors b_read b_commit show
