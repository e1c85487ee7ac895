# A recheck after a concurrent update shares the stored rows of a WITH query with its statement,
# whichever of the two is the first to need them.

setup
{
  CREATE TABLE accounts USING fuse AS SELECT g AS id, g AS kind, 0::bigint AS total FROM generate_series(1, 4) g;
  CREATE TABLE fees USING fuse AS SELECT g % 10 AS kind, g AS fee FROM generate_series(1, 20) g;
}

teardown { DROP TABLE accounts, fees; }

session first
step change { BEGIN; UPDATE accounts SET kind = kind + 5 WHERE id IN (2, 3); }
step commit { COMMIT; }

session second
step always
{
  WITH f AS MATERIALIZED (TABLE fees)
  UPDATE accounts a SET total = (SELECT sum(fee) FROM f WHERE f.kind = a.kind);
}
step in_recheck
{
  WITH f AS MATERIALIZED (TABLE fees)
  UPDATE accounts a SET total = CASE WHEN kind > 5 THEN (SELECT sum(fee) FROM f WHERE f.kind = a.kind) END;
}
step show { SELECT * FROM accounts ORDER BY id; }

permutation change always commit show
permutation change in_recheck commit show
