"""The README's examples and the demo's script run, and leave the report that they promise."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = {
    "readme": "".join(re.findall(r"```sql\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)),
    "demo": (ROOT / "scripts/demo.sql").read_text(),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_report_follows_the_table(make_db, name):
    db = make_db(extension=False)
    assert "ERROR" not in db.psql(SCRIPTS[name])
    orders = db.rows("SELECT id, amount FROM orders ORDER BY id")
    assert orders
    assert db.rows("SELECT id, amount FROM report ORDER BY id") == orders
    assert db.value("SELECT count(*) FROM order_changes") == 0
