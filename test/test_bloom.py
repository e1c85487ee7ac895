"""Other readers can use a block's bloom filters, and the private ones don't mislead them."""

import duckdb
import pyarrow.parquet as pq


def test_other_readers(db, tmp_path):
    db.execute(
        "CREATE TABLE t USING fuse AS SELECT n * 2 AS k, md5(n::text) AS s, n::char(6) AS c,"
        " jsonb_build_object('n', n) AS j FROM generate_series(1, 5000) n"
    )
    path = tmp_path / "block.parquet"
    path.write_bytes(db.value("SELECT fuse.block_bytes('t', block_location) FROM fuse_block('t')"))
    assert pq.read_table(path).num_rows == 5000

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as duck:

        def excludes(column, value):
            probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?)"
            return duck.execute(probe, [str(path), column, value]).fetchall() == [(True,)]

        assert not any(excludes("k", k) for k in range(2, 100, 2))
        assert sum(excludes("k", k) for k in range(3, 103, 2)) >= 45
        assert not excludes("s", db.value("SELECT md5('7')"))
        assert excludes("s", "absent")
        assert not excludes("c", "7     ")
        assert duck.read_parquet(str(path)).filter("k = 14").fetchall()[0][2] == "7     "
