"""The planner's choice between an index and a Fuse Scan, and of workers for the scan."""

from harness import Database

CHOICES = {
    "id = 777": "Index Scan",
    "id IN (5, 50000, 99000)": "Index Scan",
    "id BETWEEN 5000 AND 5050": "Index Scan",
    "id > 20000": "Fuse Scan",
    "scattered = 777": "Index Scan",
    "scattered BETWEEN 5000 AND 5010": "Index Scan",
    "scattered < 20000": "Fuse Scan",
}


def test_index_for_few_rows_and_scan_for_many(db: Database) -> None:
    db.execute(
        """CREATE TABLE t USING fuse AS
               SELECT i AS id, i * 7919 % 100003 AS scattered, md5(i::text) AS note
               FROM generate_series(1, 100000) i;
           ALTER TABLE t ADD PRIMARY KEY (id);
           CREATE INDEX ON t (scattered);
           ANALYZE t;
           SET max_parallel_workers_per_gather = 0"""
    )

    def choice(condition: str) -> str:
        [explained] = db.value(f"EXPLAIN (FORMAT json) SELECT * FROM t WHERE {condition}")
        plan = explained["Plan"]
        return str(plan.get("Custom Plan Provider", plan["Node Type"]))

    assert {condition: choice(condition) for condition in CHOICES} == CHOICES


WORKERS = {
    "SELECT * FROM t WHERE scattered % 1000 = 0": True,
    "SELECT * FROM t WHERE scattered % 1000 = 0 AND id > 50000": True,
    "SELECT * FROM t WHERE scattered % 1000 = 0 AND id > 750000": False,
    "SELECT * FROM t ORDER BY scattered LIMIT 10": True,
    "SELECT * FROM t ORDER BY id DESC LIMIT 10": False,
    "SELECT * FROM t ORDER BY id DESC FETCH FIRST 10 ROWS WITH TIES": True,
}


def test_no_workers_for_what_pruning_makes_brief(db: Database) -> None:
    db.execute(
        """CREATE TABLE t USING fuse AS
               SELECT i AS id, hashint4(i) AS scattered FROM generate_series(1, 800000) i;
           ANALYZE t;
           SET max_parallel_workers_per_gather = 2;
           SET parallel_setup_cost = 2000"""
    )

    def has_workers(query: str) -> bool:
        return "Gather" in str(db.value(f"EXPLAIN (FORMAT json) {query}"))

    assert {query: has_workers(query) for query in WORKERS} == WORKERS
