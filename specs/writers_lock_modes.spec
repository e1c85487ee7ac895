# Which of the four row locks conflict, with each other and with writes.

# Rows 1 to 1000 are in a Parquet block, and 1001 to 1003 in an inline one.
setup { CREATE TABLE job (id int PRIMARY KEY, tries int) USING fuse; }
setup { INSERT INTO job SELECT n, 0 FROM generate_series(1, 1000) n; }
setup { INSERT INTO job SELECT n, 0 FROM generate_series(1001, 1003) n; }
teardown { DROP TABLE job; }

session a
setup { BEGIN; }
step a_hold {
  SELECT id FROM job WHERE id = 997 FOR KEY SHARE;
  SELECT id FROM job WHERE id = 998 FOR SHARE;
  SELECT id FROM job WHERE id = 999 FOR NO KEY UPDATE;
  SELECT id FROM job WHERE id = 1000 FOR UPDATE;
  UPDATE job SET tries = 1 WHERE id = 1001;
  UPDATE job SET id = 0 WHERE id = 1002;
  DELETE FROM job WHERE id = 1003;
}
step a_commit { COMMIT; }

session b
step skip_key { SELECT * FROM job WHERE id > 995 ORDER BY id FOR KEY SHARE SKIP LOCKED; }
step skip_share { SELECT * FROM job WHERE id > 995 ORDER BY id FOR SHARE SKIP LOCKED; }
step skip_nokey { SELECT * FROM job WHERE id > 995 ORDER BY id FOR NO KEY UPDATE SKIP LOCKED; }
step skip_update { SELECT * FROM job WHERE id > 995 ORDER BY id FOR UPDATE SKIP LOCKED; }
step nowait_key { SELECT * FROM job WHERE id = 1000 FOR KEY SHARE NOWAIT; }
step nowait_share { SELECT * FROM job WHERE id = 999 FOR SHARE NOWAIT; }
step nowait_nokey { SELECT * FROM job WHERE id = 998 FOR NO KEY UPDATE NOWAIT; }
step nowait_update { SELECT * FROM job WHERE id = 997 FOR UPDATE NOWAIT; }
step wait_share { SELECT * FROM job WHERE id > 1000 ORDER BY id FOR SHARE; }

permutation a_hold skip_key skip_share skip_nokey skip_update a_commit skip_update
permutation a_hold nowait_key nowait_share nowait_nokey nowait_update a_commit nowait_update
permutation a_hold wait_share a_commit
