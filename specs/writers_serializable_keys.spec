# Through an index, SERIALIZABLE conflicts reach no further than the row and the index page.
#
# The updated column is indexed so that heap, like fuse, makes no heap-only update.

setup {
  CREATE TABLE account (id int PRIMARY KEY, balance int) USING fuse;
  CREATE INDEX ON account (balance);
  INSERT INTO account SELECT id, 0 FROM generate_series(1, 2000) id;
}
teardown { DROP TABLE account; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step a_update { UPDATE account SET balance = 1 WHERE id = 1; }
step a_delete { DELETE FROM account WHERE id = 1; }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step b_update_far { UPDATE account SET balance = 1 WHERE id = 2000; }
step b_update_near { UPDATE account SET balance = 1 WHERE id = 2; }
step b_delete_near { DELETE FROM account WHERE id = 2; }
step b_read_near { SELECT balance FROM account WHERE id = 2; }
step b_commit { COMMIT; }

permutation a_update b_update_far a_commit b_commit

# A deletion adds no index entry, so it conflicts only with readers of its row.
permutation a_delete b_delete_near a_commit b_commit

# Each adds an entry to the page that the other has read.
permutation b_read_near a_update b_update_near a_commit b_commit
