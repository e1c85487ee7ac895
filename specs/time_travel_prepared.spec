# A prepared transaction has its commit time, and so leaves later points undecided.

setup { CREATE TABLE t (id int) USING fuse; CREATE TABLE other (id int) USING fuse; }
setup { CREATE TABLE mark USING heap AS SELECT clock_timestamp() AS time; }
teardown { DROP TABLE t, other, mark; }

session writer
step prepare { BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'undecided'; }
step commit { COMMIT PREPARED 'undecided'; }
step rollback { ROLLBACK PREPARED 'undecided'; }

session reader
step mark { UPDATE mark SET time = clock_timestamp(); }
step read { SELECT id FROM t AT (TIMESTAMP => (SELECT time FROM mark)); }
step read_other { SELECT id FROM other AT (TIMESTAMP => (SELECT time FROM mark)); }

permutation prepare read mark read read_other commit read
permutation prepare mark read rollback read
