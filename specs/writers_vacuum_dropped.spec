# VACUUM skips a table that is dropped while it waits for an earlier one.

setup { CREATE TABLE kept (id int) USING fuse; CREATE TABLE dropped (id int) USING fuse; }
teardown { DROP TABLE kept; }

session a
step a_lock { BEGIN; LOCK kept IN SHARE MODE; }
step a_drop { DROP TABLE dropped; COMMIT; }

session b
step b_vacuum { VACUUM kept, dropped; }

permutation a_lock b_vacuum a_drop
