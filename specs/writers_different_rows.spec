# Writers of different rows never wait, even of neighbors in one block.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_insert { INSERT INTO account VALUES (2001, 1); }
step a_load { INSERT INTO account SELECT n, 2 FROM generate_series(3001, 3500) n; }
step a_update { UPDATE account SET balance = 3 WHERE id IN (5, 1001); }
step a_delete { DELETE FROM account WHERE id = 7; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_insert { INSERT INTO account VALUES (2002, 11); }
step b_load { INSERT INTO account SELECT n, 12 FROM generate_series(4001, 4500) n; }
step b_update { UPDATE account SET balance = 13 WHERE id IN (6, 1002); }
step b_merge {
  MERGE INTO account USING (VALUES (8), (1003), (2003)) v(id) ON account.id = v.id
  WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (v.id, 14);
}
step b_commit { COMMIT; }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_insert b_insert a_load b_load show b_commit show a_commit show
permutation a_update b_update a_delete b_merge show a_commit show b_commit show
permutation a_load a_update b_load b_update a_delete b_merge a_rollback b_commit show
