# Bulk writes in the same range of rows conflict row by row.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

session a
setup { BEGIN; }
step a_grow {
  INSERT INTO account SELECT n, 100 FROM generate_series(1004, 70000) n; COMMIT; BEGIN;
}
step a_delete_even { DELETE FROM account WHERE id % 2 = 0; }
step a_update_even { UPDATE account SET balance = balance + 1 WHERE id % 2 = 0; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_delete_odd { DELETE FROM account WHERE id % 2 = 1; }
step b_delete_shuffled {
  DELETE FROM account USING (SELECT n FROM generate_series(1, 70000, 2) n ORDER BY md5(n::text)) s
  WHERE id = n;
}
step b_delete_thirds {
  WITH d AS (DELETE FROM account WHERE id % 3 = 0 RETURNING *) SELECT count(*), sum(balance) FROM d;
}
step b_update_hundredths { UPDATE account SET balance = balance * 2 WHERE id % 101 = 0; }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_grow a_delete_even b_delete_odd show a_commit show
permutation a_grow a_update_even b_delete_shuffled a_commit show
permutation a_grow a_delete_even b_delete_thirds a_commit show
permutation a_grow a_delete_even b_delete_thirds a_rollback show
permutation a_grow a_update_even b_update_hundredths a_commit show
