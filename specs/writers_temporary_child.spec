# TRUNCATE of a parent neither empties nor locks another session's temporary child.

setup { CREATE TABLE parent (id int) USING fuse; }
teardown { DROP TABLE parent; }

session a
step a_truncate { BEGIN; TRUNCATE parent; }
step a_commit { COMMIT; }

session b
setup { CREATE TEMP TABLE child () INHERITS (parent) USING fuse; INSERT INTO child VALUES (1); }
step b_read { SELECT * FROM child; }
teardown { DROP TABLE child; }

permutation a_truncate b_read a_commit
