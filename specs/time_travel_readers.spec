# The past goes by commit times, whatever the order of the writes and the reader's snapshot.

setup {
  CREATE TABLE parted (id int) PARTITION BY LIST (id);
  CREATE TABLE t PARTITION OF parted DEFAULT USING fuse;
  CREATE TABLE target (id int, n int) USING heap;
}
setup { INSERT INTO t VALUES (1); INSERT INTO target VALUES (1, 0); }
setup { CREATE TABLE mark USING heap AS SELECT clock_timestamp() AS time; }
teardown { DROP TABLE parted, target, mark; }

session a
step a_begin { BEGIN; }
step a_insert { INSERT INTO t VALUES (2); }
step a_update { UPDATE target SET n = n + 1; }
step a_commit { COMMIT; }

session b
step b_insert { INSERT INTO t VALUES (3); }
step b_truncate { TRUNCATE t; }
step b_mark { UPDATE mark SET time = clock_timestamp(); }

session reader
step r_begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM mark; }
step r_present { SELECT id FROM t ORDER BY id; }
step r_latest { SELECT id FROM t AT (OFFSET => 0) ORDER BY id; }
step r_marked { SELECT id FROM t AT (TIMESTAMP => (SELECT time FROM mark)) ORDER BY id; }
step r_update {
  UPDATE target SET n = n + 10 * t.id FROM t AT (TIMESTAMP => (SELECT time FROM mark))
  WHERE t.id = target.id RETURNING n;
}
step r_update_parted {
  UPDATE target SET n = n + 10 * parted.id FROM parted AT (TIMESTAMP => (SELECT time FROM mark))
  WHERE parted.id = target.id RETURNING n;
}
step r_commit { COMMIT; }

# An earlier write that commits later is not in the past.
permutation a_begin a_insert b_insert b_mark r_marked a_commit r_marked r_latest

# A point can be later than the reader's snapshot.
permutation r_begin b_insert r_present r_latest r_commit

# A recheck after a concurrent update keeps its row of the past, though that has been truncated.
permutation b_truncate a_begin a_update r_update a_commit
permutation b_truncate a_begin a_update r_update_parted a_commit
