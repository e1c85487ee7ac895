# A foreign key holds against concurrent writers, from fuse to heap and from heap to fuse.

setup {
  CREATE TABLE region (id int PRIMARY KEY) USING heap;
  CREATE TABLE shop (id int PRIMARY KEY, region int REFERENCES region, name text) USING fuse;
  CREATE TABLE sale (shop int REFERENCES shop) USING heap;
  INSERT INTO region VALUES (1), (2);
  INSERT INTO shop VALUES (1, 1, 'old');
}
teardown { DROP TABLE sale, shop, region; }

session a
setup { BEGIN; }
step add_sale { INSERT INTO sale VALUES (1); }
step add_shop { INSERT INTO shop VALUES (2, 2, 'new'); }
step a_commit { COMMIT; }

session b
step b_begin { BEGIN; }
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM shop; }
step rename_shop { UPDATE shop SET name = 'renamed'; }
step renumber_shop { UPDATE shop SET id = 3; }
step drop_shop { DELETE FROM shop; }
step drop_region { DELETE FROM region WHERE id = 2; }
step b_commit { COMMIT; }

# The lock on the key lets other columns change, and follows the row when they do.
permutation add_sale rename_shop drop_shop a_commit
permutation b_begin rename_shop add_sale b_commit renumber_shop a_commit
permutation b_begin drop_shop add_sale b_commit a_commit
permutation add_shop drop_region a_commit
permutation b_begin drop_region add_shop b_commit a_commit
permutation b_snapshot add_shop a_commit drop_region b_commit
