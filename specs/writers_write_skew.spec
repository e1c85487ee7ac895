# SERIALIZABLE fails one of two transactions that each write what the other read.

setup {
  CREATE TABLE doctor (id int PRIMARY KEY, on_call bool) USING fuse;
  INSERT INTO doctor VALUES (1, true), (2, true);
}
teardown { DROP TABLE doctor; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step a_scan { SELECT count(*) FROM doctor WHERE on_call; }
step a_lookup { SELECT on_call FROM doctor WHERE id = 2; }
step a_leave { UPDATE doctor SET on_call = false WHERE id = 1; }
step a_hire { INSERT INTO doctor VALUES (3, true); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL enable_seqscan = off; }
step b_scan { SELECT count(*) FROM doctor WHERE on_call; }
step b_lookup { SELECT on_call FROM doctor WHERE id = 1; }
step b_leave { UPDATE doctor SET on_call = false WHERE id = 2; }
step b_hire { INSERT INTO doctor VALUES (4, true); }
step b_commit { COMMIT; }

permutation a_scan b_scan a_leave b_leave a_commit b_commit
permutation a_scan b_scan a_hire b_hire a_commit b_commit
permutation a_lookup b_lookup a_leave b_leave a_commit b_commit

# The reads come after the writes, which are still buffered.
permutation a_hire b_hire a_scan b_scan a_commit b_commit
permutation a_leave b_leave a_lookup b_lookup a_commit b_commit

# One after the other is no conflict.
permutation a_scan a_leave a_commit b_scan b_leave b_commit
