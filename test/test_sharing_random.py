"""Families of tables made by snapshot_loc, each beside a heap twin, under random statements."""

import os
import random

import pytest

from test_sharing import location

OPTIONS = "autovacuum_enabled = off, data_retention_num_snapshots_to_keep = 1, row_per_block = 300"
KINDS = {
    "int": "(g * {n}) % 997",
    "text": "nullif('v' || (g * {n}) % 97, 'v0')",
    "char(8)": "((g * {n}) % 997)::text",
    "numeric": "((g * {n}) % 997) / 4.0",
}
PARALLEL = (
    "SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0;"
    " SET LOCAL min_parallel_table_scan_size = 0"
)


class Family:
    """Table t<n> has the twin h<n>, and the columns id and tables[n]."""

    def __init__(self, db, seed):
        self.db, self.random, self.last = db, random.Random(seed), 0
        self.tables = {0: {f"c{self.number()}": kind for kind in KINDS}}
        columns = ", ".join(f"{name} {kind}" for name, kind in self.tables[0].items())
        db.execute(f"CREATE TABLE t0 (id int, {columns}) USING fuse WITH ({OPTIONS})")
        db.execute("CREATE TABLE h0 (LIKE t0)")
        self.insert(0, 700)

    def number(self):
        self.last += 1
        return self.last

    def both(self, n, statement):
        self.db.execute(";".join(statement.replace("@", f"{side}{n}") for side in "th"))

    def insert(self, n, count=None):
        first = self.number() * 1000
        values = ", ".join(KINDS[kind].format(n=name[1:]) for name, kind in self.tables[n].items())
        self.both(
            n,
            f"INSERT INTO @ (id, {', '.join(self.tables[n])}) SELECT g, {values} FROM"
            f" generate_series({first}, {first + (count or self.random.choice([2, 400]))}) g",
        )

    def change(self, n):
        where = f"WHERE id % {self.random.choice([3, 11])} = {self.random.randrange(3)}"
        self.both(
            n, self.random.choice([f"DELETE FROM @ {where}", f"UPDATE @ SET id = id {where}"])
        )

    def alter(self, n):
        name, kind = f"c{self.number()}", self.random.choice(list(KINDS))
        gone = self.random.choice(list(self.tables[n]))
        default = self.random.choice(["NULL", f"'{self.last}'"])
        self.db.execute(f"ALTER TABLE t{n} DROP CLUSTER KEY")
        self.both(n, f"ALTER TABLE @ DROP {gone}, ADD {name} {kind} DEFAULT {default}")
        del self.tables[n][gone]
        self.tables[n][name] = kind

    def share(self, n):
        new = self.number()
        columns = [f"{name} {kind}" for name, kind in self.tables[n].items()]
        columns.append(self.random.choice(["id int", "id int UNIQUE"]))
        self.random.shuffle(columns)
        self.db.execute(
            f"CREATE TABLE t{new} ({', '.join(columns)}) USING fuse"
            f" WITH ({OPTIONS}, snapshot_loc = '{location(self.db, f't{n}')}');"
            f" CREATE TABLE h{new} AS TABLE h{n}"
        )
        self.tables[new] = dict(self.tables[n])

    def maintain(self, n):
        key = self.random.choice(list(self.tables[n]))
        for statement in self.random.choice(
            [
                ["VACUUM FULL @"],
                ["OPTIMIZE TABLE @ COMPACT", "VACUUM @"],
                [f"ALTER TABLE @ CLUSTER BY ({key})", "ALTER TABLE @ RECLUSTER FINAL", "VACUUM @"],
            ]
        ):
            self.db.execute(statement.replace("@", f"t{n}"))

    def remove(self, n):
        statement = self.random.choice(
            ["DROP TABLE @", "ALTER TABLE @ ALTER id TYPE int USING +id"]
        )
        if len(self.tables) == 1:
            return
        end = self.random.choice(["COMMIT", "COMMIT", "ROLLBACK"])
        self.db.execute("BEGIN")
        self.both(n, statement)
        self.db.execute(f"PREPARE TRANSACTION '{self.db.name}'")
        self.db.execute(f"{end} PREPARED '{self.db.name}'")
        if end == "COMMIT" and statement.startswith("DROP"):
            del self.tables[n]

    def check(self, n):
        names = list(self.tables[n])
        name = self.random.choice(names)
        value = self.db.value(f"SELECT coalesce(max({name}::text), '0') FROM h{n}")
        self.db.execute(f"BEGIN; {PARALLEL if self.random.random() < 0.1 else ''}")
        for query in [
            f"SELECT id, {', '.join(names)} FROM @ ORDER BY 1",
            f"SELECT count(*), count({name}), min({name}), max({name}), max(id) FROM @",
            f"SELECT id FROM @ WHERE {name} = '{value}' ORDER BY 1",
            f"SELECT {name} FROM @ ORDER BY 1 LIMIT 3",
        ]:
            ours, heap = (self.db.rows(query.replace("@", f"{side}{n}")) for side in "th")
            assert ours == heap, query
        self.db.execute("COMMIT")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
def test_family(db, seed):
    family = Family(db, seed)
    steps = [family.insert, family.change, family.alter, family.maintain, family.remove]
    for _ in range(30):
        step = family.random.choice(steps + [family.share] * 2 * (len(family.tables) < 4))
        step(family.random.choice(list(family.tables)))
        family.check(family.random.choice(list(family.tables)))
    for n in family.tables:
        family.check(n)
