# After waiting for a concurrent update, a Fuse Scan applies all its quals, vectorized or not,
# to the row's new version.

setup
{
  CREATE TABLE items (id int, state text, stock int) USING fuse;
  INSERT INTO items SELECT n, 'open', 10 FROM generate_series(1, 500) n;
  CREATE TABLE orders (item int, quantity int) USING fuse;
  INSERT INTO orders SELECT n, n FROM generate_series(1, 500) n;
}

teardown { DROP TABLE items, orders; }

session first
step change
{
  BEGIN;
  UPDATE items SET state = 'closed' WHERE id = 1;
  UPDATE items SET stock = 11 WHERE id = 2;
  UPDATE items SET stock = 20 WHERE id = 3;
}
step commit { COMMIT; }

session second
step take
{
  UPDATE items SET stock = stock - quantity FROM orders
  WHERE item = id AND id <= 4 AND quantity < 100 AND state = 'open' AND stock % 2 = 0;
}
step lock { SELECT * FROM items WHERE id <= 4 AND state = 'open' AND stock % 2 = 0 FOR UPDATE; }
step show { SELECT * FROM items WHERE id <= 4 ORDER BY id; }

permutation change take commit show
permutation change lock commit
