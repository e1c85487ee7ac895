# Writers that wait for each other are a deadlock, which the server finds.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE account (id int, balance int) USING fuse; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1, 1000) n; }
setup { INSERT INTO account SELECT n, 100 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE account; }

# The timeouts choose b as the victim.
session a
setup { BEGIN; SET deadlock_timeout = '10min'; }
step a_first { UPDATE account SET balance = 1 WHERE id = 5; }
step a_second { UPDATE account SET balance = 1 WHERE id = 1002; }
step a_commit { COMMIT; }

session b
setup { BEGIN; SET deadlock_timeout = '10ms'; }
step b_second { DELETE FROM account WHERE id = 1002; }
step b_first { DELETE FROM account WHERE id = 5; }
step b_rollback { ROLLBACK; }

session reader
step show {
  SELECT balance, count(*), min(id), max(id) FROM account GROUP BY balance ORDER BY balance;
}

permutation a_first b_second a_second(b_first) b_first(*) b_rollback a_commit show
