# FLASHBACK waits for writers and holds them up, and does neither with readers.

setup
{
    CREATE TABLE t (id int PRIMARY KEY, v int) USING fuse;
    INSERT INTO t VALUES (1, 0), (2, 0);
}
setup { CREATE STREAM mark ON TABLE t; }
setup { UPDATE t SET v = 1 WHERE id = 1; }
teardown { DROP STREAM mark; DROP TABLE t; }

session owner
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step flashback { ALTER TABLE t FLASHBACK TO (STREAM => 'mark'); }
step merge
{
    MERGE INTO t USING t CHANGES (INFORMATION => DEFAULT) AT (STREAM => 'mark') c
    ON t.id = c.id AND c.metadata$action = 'INSERT'
    WHEN MATCHED THEN UPDATE SET v = t.v + 100 * c.v;
}
step commit { COMMIT; }

session other
step other_begin { BEGIN; }
step write { UPDATE t SET v = v + 10; }
step read { SELECT * FROM t ORDER BY id; }
step other_commit { COMMIT; }

# It undoes the commit that it waited for.
permutation other_begin write flashback other_commit read

# A reader sees the old rows until it commits, and a waiting writer then the restored ones.
permutation other_begin read begin flashback read write commit other_commit read

# It cannot undo a commit that its transaction's snapshot does not see.
permutation repeatable write flashback commit read
permutation repeatable flashback commit read

# A statement that waits for a writer rechecks against the same row of CHANGES.
permutation other_begin write merge other_commit read
