"""Spark, in local mode, reads exports and blocks. scripts/test-spark fetches it and runs these."""

import pyarrow.parquet as pq
import pytest

from test_export import create_every_type, export
from test_parquet_blocks import CODECS, COLUMNS, save_blocks, table_rows

spark_sql = pytest.importorskip("pyspark.sql", reason="run scripts/test-spark")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """A session that listens only on loopback."""
    scratch = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        settings = {
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.ui.enabled": "false",
            "spark.local.dir": str(scratch),
            "spark.sql.warehouse.dir": str(scratch / "warehouse"),
            "spark.sql.session.timeZone": "UTC",
        }
        session = spark_sql.SparkSession.builder.master("local[1]").config(map=settings)
        with session.getOrCreate() as started:
            yield started


def test_spark_reads_exports(db, spark, tmp_path):
    expected = create_every_type(db, 2500)
    for codec in CODECS:
        (tmp_path / codec).write_bytes(export(db.connect(), "t", f", COMPRESSION {codec}"))
    found = table_rows(spark.read.parquet(str(tmp_path)).toArrow())
    assert found == [row for row in expected for _ in CODECS]


def test_spark_reads_blocks(db, spark, tmp_path):
    columns = ", ".join(f"{value} AS {name}" for name, (value, _) in COLUMNS.items())
    rows = f"SELECT n AS id, {columns} FROM generate_series(1, 2500) n"
    option = f"storage_uri = 'file://{db.cluster.data}/{db.name}'"
    db.execute(f"CREATE TABLE t USING fuse WITH ({option}) AS {rows} WITH NO DATA")
    for codec in CODECS:
        db.execute(f"ALTER TABLE t SET (compression = {codec})")
        db.execute(f"INSERT INTO t {rows}")
    paths = save_blocks(db, tmp_path)
    chunks = [c for path in paths for c in pq.read_metadata(path).row_group(0).to_dict()["columns"]]
    assert {encoding for chunk in chunks for encoding in chunk["encodings"]} >= {
        "DELTA_BINARY_PACKED",
        "DELTA_LENGTH_BYTE_ARRAY",
    }

    # Spark infers no schema from TIME or UUID.
    schema = """id int, flag boolean, small short, noise long, single float, real double,
                price decimal(12, 2), wide decimal(38, 3), day date, local timestamp_ntz,
                moment timestamp, kind string, note string, padded string, raw binary, doc string"""
    table = spark.read.schema(schema).parquet(str(tmp_path)).toArrow()
    selected = ", ".join(table.column_names).replace("doc", "doc::text")
    expected = db.connect().execute(f"SELECT {selected} FROM t ORDER BY id", binary=True)
    assert table_rows(table) == expected.fetchall()
