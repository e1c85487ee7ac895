# ALTER TABLE beside the readers and consumers of the table's stream.
setup
{
  CREATE TABLE altered (id int) USING fuse;
  CREATE TABLE altered_copy (id int) USING heap;
  CREATE STREAM altered_changes ON TABLE altered;
}
teardown { DROP TABLE altered, altered_copy CASCADE; }

session owner
step o_begin { BEGIN; }
step o_insert { INSERT INTO altered VALUES (1); }
step o_add { ALTER TABLE altered ADD more int DEFAULT 7; }
step o_rewrite { ALTER TABLE altered SET UNLOGGED; }
step o_commit { COMMIT; }

session reader
step r_begin { BEGIN; }
step r_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM altered_copy; }
step r_insert { INSERT INTO altered VALUES (2); }
step r_read { SELECT to_jsonb(s) - 'metadata$row_id' AS change FROM altered_changes s; }
step r_consume { INSERT INTO altered_copy SELECT id FROM altered_changes; }
step r_commit { COMMIT; }

# A reader that waited sees the new columns, or the new history.
permutation o_insert o_begin o_add r_read o_commit
permutation o_insert r_consume o_begin o_rewrite o_insert r_read o_commit

# A rewrite that waited goes by what has committed meanwhile.
permutation o_insert r_begin r_consume o_rewrite r_commit r_read
permutation r_begin r_insert o_rewrite r_commit r_read

# A snapshot from before the rewrite can't read the stream, which is not stale for that.
permutation r_snapshot o_rewrite r_read r_commit r_read
