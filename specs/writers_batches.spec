# Statements that change rows a batch at a time wait, recheck and fail where they would on heap.

# Rows 1 to 2500 are in two batches of a Parquet block.  Rows 2400 and 2401 have been updated since.
setup { CREATE TABLE account (id int PRIMARY KEY, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 2500) n; }
setup { UPDATE account SET balance = 100 WHERE id IN (2400, 2401); }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = balance + 10 WHERE id IN (5, 6); }
step a_delete { DELETE FROM account WHERE id IN (5, 6); }
step a_update_later { UPDATE account SET balance = balance + 10 WHERE id IN (7, 2300); }
step a_share { SELECT id FROM account WHERE id = 2300 FOR SHARE; }
step a_key_share { SELECT id FROM account WHERE id = 2400 FOR KEY SHARE; }
step a_insert { INSERT INTO account VALUES (2300, 1); }
step a_flush { CREATE TEMP TABLE flushed () ON COMMIT DROP; }
step a_prepare { PREPARE TRANSACTION 'batches'; }
step a_commit_prepared { COMMIT PREPARED 'batches'; }
step a_serializable { SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT balance FROM account WHERE id = 2300; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET fuse.min_batch_modify_rows = 0; SET enable_indexscan = off; SET enable_bitmapscan = off; BEGIN; }
step b_repeatable { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM account; }
step b_serializable { SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM account; }
step b_savepoint { SAVEPOINT s; }
step b_undo { ROLLBACK TO s; }
step b_update { UPDATE account SET balance = balance * 2; }
step b_update_if { UPDATE account SET balance = 0 WHERE balance = 100; }
step b_update_later { UPDATE account SET balance = balance * 2 WHERE id > 2000; }
step b_delete_if { DELETE FROM account WHERE balance = 100; }
step b_join {
  UPDATE account SET balance = account.balance + other.total
  FROM (SELECT id / 2 AS id, sum(balance) AS total FROM account GROUP BY 1) other WHERE other.id = account.id;
}
step b_merge {
  MERGE INTO account USING generate_series(1, 2600) n ON id = n
  WHEN MATCHED AND balance = 100 AND n % 2 = 0 THEN DELETE
  WHEN MATCHED THEN UPDATE SET balance = balance + 1
  WHEN NOT MATCHED THEN INSERT VALUES (n, 7);
}
step b_commit { COMMIT; }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

# The other's claim is in memory, or in the manifest.
permutation a_update b_update a_commit b_commit show
permutation a_update a_flush b_update_if a_commit b_commit show
permutation a_update b_delete_if a_commit b_commit show
permutation a_update b_join a_commit b_commit show
permutation a_update b_merge a_commit b_commit show
permutation a_delete a_flush b_merge a_commit b_commit show
permutation a_delete b_update a_rollback b_commit show

# A waiter holds no row beyond the one that it waits for, and misses nothing that happens meanwhile.
permutation a_update b_update a_update_later a_commit b_commit show

# Locks, also on the id of a row that has been updated.
permutation a_share b_update a_commit b_commit show
permutation a_share a_prepare b_update(*) a_commit_prepared b_commit show
permutation a_key_share b_update b_commit a_commit show
permutation a_key_share b_delete_if a_commit b_commit show
permutation a_key_share a_prepare b_delete_if(*) a_commit_prepared b_commit show
permutation b_delete_if a_key_share b_commit a_commit show

# Others wait for a batch's claims, and follow them to the new versions.
permutation b_update a_update_later b_commit a_commit show
permutation b_merge a_update b_commit a_commit show
permutation b_update a_insert b_commit a_commit show
permutation b_merge a_insert b_commit a_commit show
permutation b_savepoint b_update a_update b_undo a_commit b_commit show

permutation b_repeatable a_update a_commit b_update b_commit show
permutation b_repeatable a_delete a_commit b_delete_if b_commit show
permutation a_serializable b_serializable a_update b_update_later a_commit b_commit show
