# A rollback, also to a savepoint, releases those who wait for the rows that it restores, and only
# those.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = balance + 10 WHERE id IN (5, 1002); }
step a_delete { DELETE FROM account WHERE id IN (5, 1002); }
step a_neighbors { UPDATE account SET balance = 0 WHERE id IN (6, 1003); }
step a_savepoint { SAVEPOINT s; }
step a_release { RELEASE s; }
step a_undo { ROLLBACK TO s; }
step a_fail { UPDATE account SET balance = 1 / (1003 - id); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_update {
  WITH u AS (UPDATE account SET balance = balance * 2 WHERE id IN (5, 1002) RETURNING *)
  SELECT * FROM u ORDER BY id;
}
step b_delete {
  WITH d AS (DELETE FROM account WHERE id IN (5, 1002) RETURNING *) SELECT * FROM d ORDER BY id;
}

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_update b_update a_rollback show
permutation a_delete b_update a_rollback show
permutation a_neighbors a_savepoint a_update b_update a_undo a_commit show
permutation a_savepoint a_delete b_delete a_undo a_commit show
permutation a_savepoint a_fail b_update a_undo a_commit show

# These keep the row.
permutation a_savepoint a_update b_update a_release a_commit show
permutation a_savepoint a_update a_release b_update a_commit show
permutation a_update a_savepoint a_delete b_update a_undo a_commit show
