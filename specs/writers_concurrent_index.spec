# CREATE INDEX CONCURRENTLY indexes what was written while it waited.

setup { CREATE TABLE item (id int) USING fuse; }
setup { INSERT INTO item SELECT generate_series(1, 1000); }
teardown { DROP TABLE item; }

session a
setup { BEGIN; }
step a_write { INSERT INTO item VALUES (1001); UPDATE item SET id = 1002 WHERE id = 999; }
step a_duplicate { INSERT INTO item VALUES (7); }
step a_commit { COMMIT; }

session b
step b_write { BEGIN; INSERT INTO item VALUES (1003); DELETE FROM item WHERE id = 1000; }
step b_commit { COMMIT; }

session builder
setup { SET enable_seqscan = off; }
step build { CREATE UNIQUE INDEX CONCURRENTLY item_id ON item (id); }
step show { SELECT id FROM item WHERE id > 997 ORDER BY id; }

# The build scans the table after a commits, and only its validation finds the rows of b.
permutation a_write build b_write a_commit b_commit show
permutation a_duplicate build a_commit
