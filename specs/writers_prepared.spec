# A prepared transaction keeps its rows, and only those, until it is finished.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = balance + 10 WHERE id IN (5, 1002); }
step a_delete { DELETE FROM account WHERE id IN (5, 1002); }
step a_savepoint { SAVEPOINT s; }
step a_prepare { PREPARE TRANSACTION 'writer'; }
step a_commit { COMMIT PREPARED 'writer'; }
step a_rollback { ROLLBACK PREPARED 'writer'; }

session b
step b_update {
  WITH u AS (UPDATE account SET balance = balance * 2 WHERE id IN (5, 1002) RETURNING *)
  SELECT * FROM u ORDER BY id;
}
step b_delete {
  WITH d AS (DELETE FROM account WHERE id IN (5, 1002) RETURNING *) SELECT * FROM d ORDER BY id;
}
step b_impatient { SET lock_timeout = '50ms'; }
step b_patient { RESET lock_timeout; }
step b_neighbors { UPDATE account SET balance = 0 WHERE id IN (6, 1003); }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

# The tester can't see a wait for a prepared transaction. A timeout shows that there is one, and
# a step marked (*) is taken to be waiting.
permutation a_update a_prepare b_neighbors b_impatient b_update b_patient show a_commit b_update show
permutation a_savepoint a_delete a_prepare b_impatient b_delete b_patient a_rollback b_update show
permutation a_update a_prepare b_update(*) a_commit show
permutation a_update a_prepare b_delete(*) a_rollback show
permutation a_savepoint a_delete a_prepare b_update(*) a_commit show
