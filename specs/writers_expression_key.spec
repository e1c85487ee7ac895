# A writer waits for another's uncommitted key in an expression index, without computing the
# expression over anything but that row's real values.

setup {
  CREATE FUNCTION fold(name text) RETURNS text IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN ASSERT name IS NOT NULL; RETURN lower(name); END $$;
  CREATE TABLE tag (name text NOT NULL, hits int) USING fuse;
  CREATE UNIQUE INDEX ON tag (fold(name));
}
teardown { DROP TABLE tag; DROP FUNCTION fold; }

session a
setup { BEGIN; }
step a_insert { INSERT INTO tag VALUES ('Red', 1); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_insert { INSERT INTO tag VALUES ('RED', 10); }
step b_upsert {
  INSERT INTO tag VALUES ('RED', 10) ON CONFLICT (fold(name)) DO UPDATE SET hits = tag.hits + 10;
}
step show { SELECT * FROM tag; }

permutation a_insert b_insert a_commit show
permutation a_insert b_upsert a_commit show
permutation a_insert b_upsert a_rollback show
