# A statement that waits for a row checks the new version against the change that it had joined.
setup
{
    CREATE TABLE t (id int, v int) USING fuse;
    CREATE TABLE copy (id int, v int) USING fuse;
    INSERT INTO t VALUES (1, 0), (2, 0), (3, 0);
    INSERT INTO copy TABLE t;
}
setup { CREATE STREAM s ON TABLE t; }
setup { UPDATE t SET v = id * 10; }
teardown { DROP STREAM s; DROP TABLE t, copy; }

session a
step a_update { BEGIN; UPDATE copy SET v = CASE id WHEN 2 THEN 1 ELSE 99 END WHERE id > 1; }
step a_commit { COMMIT; }

session b
step b_merge
{
    MERGE INTO copy USING (SELECT * FROM s WHERE metadata$action = 'INSERT' AND v > 0) c ON copy.id = c.id
    WHEN MATCHED AND copy.v < c.v THEN UPDATE SET v = copy.v + c.v;
}
step b_changes
{
    UPDATE copy SET v = copy.v + c.v FROM t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 's') c
    WHERE copy.id = c.id AND copy.v < c.v AND metadata$action = 'INSERT' AND metadata$isupdate;
}
step b_subquery
{
    UPDATE copy SET v = v + (SELECT max(v) FROM s WHERE s.id = copy.id AND s.v > copy.v) WHERE v < 99;
}
step result { SELECT * FROM copy ORDER BY id; }

permutation a_update b_merge a_commit result
permutation a_update b_changes a_commit result
permutation a_update b_subquery a_commit result
