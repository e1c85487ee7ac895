# An exclusion check meets rows that their writer still buffers. The index on circles is lossy: it
# has only their bounding boxes, so "near" is found as a candidate for "first", and doesn't touch it.

setup
{
  CREATE FUNCTION required(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN ASSERT n IS NOT NULL; RETURN n; END $$;
  CREATE TABLE plot (id int, note text, centre point, radius float8,
    CONSTRAINT apart EXCLUDE USING gist (circle(centre, radius) WITH &&)) USING fuse;
  CREATE UNIQUE INDEX ON plot (required(id));
  CREATE TABLE later (id int, area circle,
    EXCLUDE USING gist (area WITH &&) DEFERRABLE INITIALLY DEFERRED) USING fuse;
  CREATE TABLE word (w text, EXCLUDE USING hash (w WITH =)) USING fuse;
  CREATE TABLE toasted (w text) USING heap;
  INSERT INTO toasted SELECT string_agg(md5(n::text), '') FROM generate_series(1, 3000) n;
  INSERT INTO plot VALUES (0, 'old', '(100,100)', 1);
}
teardown { DROP TABLE plot, later, word, toasted; DROP FUNCTION required; }

session a
setup { BEGIN; }
step a_first { INSERT INTO plot VALUES (1, 'first', '(0,0)', 1); }
step a_move { UPDATE plot SET centre = '(0,0)' WHERE id = 0; }
step a_near_far { INSERT INTO plot VALUES (5, 'near far', '(51.9,51.9)', 1); }
step a_save { SAVEPOINT s; }
step a_far { INSERT INTO plot VALUES (6, 'far', '(20,20)', 1); }
step a_undo { ROLLBACK TO s; }
step a_release { RELEASE s; }
step a_flush { COMMENT ON TABLE later IS NULL; }
step a_later { INSERT INTO later VALUES (1, '<(0,0),1>'); }
step a_later_gone { DELETE FROM later WHERE id = 1; }
step a_word { INSERT INTO word TABLE toasted; }
step a_commit { COMMIT; }
step a_abort { ROLLBACK; }

session b
setup { BEGIN; }
step b_touch { INSERT INTO plot VALUES (2, 'touch', '(1,1)', 1); }
step b_near { INSERT INTO plot VALUES (3, 'near', '(1.9,1.9)', 1); }
step b_far { INSERT INTO plot VALUES (4, 'far', '(50,50)', 1); }
step b_try_touch { INSERT INTO plot VALUES (2, 'touch', '(1,1)', 1) ON CONFLICT DO NOTHING RETURNING id; }
step b_try_near { INSERT INTO plot VALUES (3, 'near', '(1.9,1.9)', 1) ON CONFLICT DO NOTHING RETURNING id; }
step b_try_id { INSERT INTO plot VALUES (1, 'id', '(70,70)', 1) ON CONFLICT DO NOTHING RETURNING id; }
step b_later_touch { INSERT INTO later VALUES (2, '<(1,1),1>'); }
step b_later_near { INSERT INTO later VALUES (3, '<(1.9,1.9),1>'); }
step b_later_gone { DELETE FROM later WHERE id = 2; }
step b_word { INSERT INTO word TABLE toasted ON CONFLICT DO NOTHING RETURNING length(w); }
step b_commit { COMMIT; }
step b_show { SELECT id FROM plot UNION ALL SELECT -id FROM later ORDER BY 1; }

permutation a_first b_touch a_commit b_commit b_show
permutation a_first b_touch a_abort b_commit b_show
permutation a_move b_near b_touch a_commit b_commit b_show

# Each comes near a row of the other, and neither waits.
permutation a_first b_far b_near a_near_far a_commit b_commit b_show

permutation a_first b_try_near b_try_touch a_commit b_commit b_show
permutation a_first b_try_touch a_abort b_commit b_show
permutation a_first b_try_id a_commit b_commit b_show
permutation a_word b_word a_commit b_commit
permutation a_word b_word a_abort b_commit

# Savepoints, and rows that leave the buffer.
permutation a_far a_save a_first b_near b_touch a_undo b_commit a_commit b_show
permutation a_first a_save a_far a_undo b_near b_touch a_commit b_commit b_show
permutation a_first a_save a_far a_flush b_near b_touch a_commit b_commit b_show
permutation a_save a_first a_release a_save a_far a_undo b_near b_touch a_commit b_commit b_show
permutation a_first a_flush b_near b_touch a_commit b_commit b_show

# A deferred check waits only at the commit.
permutation a_later b_later_touch b_commit a_commit b_show
permutation a_later b_later_touch b_commit a_abort b_show
permutation a_later b_later_touch a_later_gone b_commit a_commit b_show
permutation a_later b_later_touch b_later_gone b_commit a_commit b_show
permutation a_later b_later_near b_commit a_commit b_show
