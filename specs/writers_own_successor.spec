# A statement waits for a row, and then finds that it has changed the new version itself.

setup {
  CREATE TABLE account (id int, balance int) USING fuse;
  INSERT INTO account VALUES (1, 100);
  CREATE FUNCTION run(command text) RETURNS bool LANGUAGE plpgsql
    AS 'BEGIN EXECUTE command; RETURN true; END';
}
teardown { DROP TABLE account; DROP FUNCTION run; }

session a
setup { BEGIN; }
step a_update { UPDATE account SET balance = 200; }
step a_commit { COMMIT; }

session b
step twice {
  WITH first AS (UPDATE account SET balance = balance + 1 RETURNING id)
  UPDATE account SET balance = 0 FROM first;
}
step function_updates {
  WITH first AS (UPDATE account SET balance = balance + 1
                 RETURNING run('UPDATE account SET balance = 7'))
  UPDATE account SET balance = 0 FROM first;
}
step function_deletes {
  WITH first AS (UPDATE account SET balance = balance + 1 RETURNING run('DELETE FROM account'))
  UPDATE account SET balance = 0 FROM first;
}
step show { SELECT * FROM account; }

permutation a_update twice a_commit show
permutation a_update function_updates a_commit show
permutation a_update function_deletes a_commit show
