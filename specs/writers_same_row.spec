# At READ COMMITTED, a writer waits for the one that holds its row, then works on the row's latest
# version if that still qualifies.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = balance + 10 WHERE id IN (5, 1002); }
step a_rename { UPDATE account SET id = -id WHERE id IN (5, 1002); }
step a_delete { DELETE FROM account WHERE id IN (5, 1002); }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_update {
  WITH u AS (UPDATE account SET balance = balance * 2 WHERE id IN (5, 1002) RETURNING *)
  SELECT * FROM u ORDER BY id;
}
step b_delete {
  WITH d AS (DELETE FROM account WHERE id IN (5, 1002) RETURNING *) SELECT * FROM d ORDER BY id;
}
step b_update_if { UPDATE account SET balance = 0 WHERE id IN (5, 6, 1002) AND balance = 100; }
step b_delete_if { DELETE FROM account WHERE id IN (5, 6, 1002) AND balance = 100; }
step b_join {
  UPDATE account SET balance = account.balance + other.balance
  FROM account other WHERE account.id IN (5, 1002) AND other.id = account.id + 1;
}
step b_merge {
  MERGE INTO account USING (VALUES (5), (1002)) v(id) ON account.id = v.id
  WHEN MATCHED AND balance = 100 THEN DELETE
  WHEN MATCHED THEN UPDATE SET balance = balance + 1
  WHEN NOT MATCHED THEN INSERT VALUES (v.id, 7);
}
step b_commit { COMMIT; }

session c
step c_update { UPDATE account SET balance = balance + 1 WHERE id IN (5, 1002); }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_update b_update a_commit b_commit show
permutation a_update b_delete a_commit b_commit show
permutation a_update b_merge a_commit b_commit show
permutation a_update b_join a_commit b_commit show

# The latest version no longer qualifies.
permutation a_update b_update_if a_commit b_commit show
permutation a_update b_delete_if a_commit b_commit show
permutation a_rename b_update a_commit b_commit show
permutation a_rename b_merge a_commit b_commit show

# There is no latest version.
permutation a_delete b_update a_commit b_commit show
permutation a_delete b_delete a_commit b_commit show
permutation a_delete b_merge a_commit b_commit show

# Chains of versions.
permutation a_update a_update b_update a_update a_commit b_commit show
permutation a_update b_update a_delete a_commit b_commit show
permutation a_update b_update a_commit c_update b_commit show
