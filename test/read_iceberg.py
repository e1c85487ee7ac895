"""Reads published tables for test_iceberg.py, under a Python that has pyiceberg.

Each request on standard input, and each reply, is one pickle.
"""

import pickle
import sys
import traceback

from pyiceberg.conversions import from_bytes
from pyiceberg.table import StaticTable


def describe(table, task):
    def by_name(metrics, decode=lambda _, value: value):
        fields = (field for field in table.schema().fields if field.field_id in (metrics or {}))
        return {f.name: decode(f.field_type, metrics[f.field_id]) for f in fields}

    return {
        "path": task.file.file_path,
        "deletes": [file.record_count for file in task.delete_files],
        "lower": by_name(task.file.lower_bounds, from_bytes),
        "upper": by_name(task.file.upper_bounds, from_bytes),
        "nulls": by_name(task.file.null_value_counts),
    }


def read(location, properties, where):
    table = StaticTable.from_metadata(location, properties)
    scan = table.scan(row_filter=where)
    return {
        "columns": {field.name: str(field.field_type) for field in table.schema().fields},
        "files": [describe(table, task) for task in scan.plan_files()],
        "rows": [tuple(row.values()) for row in scan.to_arrow().to_pylist()],
    }


while sys.stdin.buffer.peek():
    try:
        reply = read(*pickle.load(sys.stdin.buffer))
    except Exception:
        reply = traceback.format_exc()
    pickle.dump(reply, sys.stdout.buffer)
    sys.stdout.buffer.flush()
