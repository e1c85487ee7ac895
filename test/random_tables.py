"""Random tables with a random history, made alike in the schemas on_heap and on_fuse.

Each schema has a table t, a small table u with the same columns, and t as it once was, past.
The changes to t since some point are there twice: on fuse, as a stream and as a CHANGES clause.
"""

from random import Random

from harness import Connection
from random_values import DEFINITIONS, KEYS, KINDS, Kind, Row, column_values, quote

SCHEMAS = {"on_heap": "heap", "on_fuse": "fuse"}

# The changes between the tables origin and t, worked out on heap.
HEAP_CHANGES = """CREATE TABLE on_heap.stream AS
SELECT {names}, action, EXISTS (SELECT FROM on_heap.origin JOIN on_heap.t USING (id)
                                WHERE id = changed.id) AS isupdate
FROM (SELECT *, 'DELETE' AS action FROM on_heap.origin x
      WHERE NOT EXISTS (SELECT FROM on_heap.t y WHERE x.id = y.id AND x::text = y::text)
      UNION ALL
      SELECT *, 'INSERT' FROM on_heap.t x
      WHERE NOT EXISTS (SELECT FROM on_heap.origin y WHERE x.id = y.id AND x::text = y::text)
) changed;
CREATE VIEW on_heap.changes AS TABLE on_heap.stream"""


def definition(kinds: list[Kind]) -> str:
    return ", ".join(["id int", "ref int", *(f"{kind.name} {kind.type}" for kind in kinds)])


def names(kinds: list[Kind]) -> str:
    return ", ".join(["id", "ref", *(kind.name for kind in kinds)])


def copy_field(value: str | None) -> str:
    return "\\N" if value is None else value.replace("\\", "\\\\").replace("\t", "\\t")


class Tables:
    """Makes the tables, and keeps a psql script that would make them again."""

    def __init__(self, connection: Connection, rng: Random, rows: int) -> None:
        self.connection = connection
        self.rng = rng
        self.rows = rows
        self.script: list[str] = []
        # Values that both tables and the queries draw on, so that comparisons find matches.
        self.common = {kind.name: [kind.ordinary(rng) for _ in range(5)] for kind in KINDS}
        self.leaves = ["t"]  # the tables of on_fuse that hold t's rows
        self.cluster_key = rng.choice([None, KEYS[1], rng.choice(KINDS)])

        self.run(DEFINITIONS)
        self.run("CREATE SCHEMA on_heap; CREATE SCHEMA on_fuse")
        self.samples = self.stage("t_rows", rows + 300)
        self.stage("u_rows", rng.choice([1, 8, 25]))
        self.create("u", KINDS, partitioned=False)
        self.on_both("INSERT INTO {schema}.u SELECT * FROM u_rows")
        self.make_history()

    def run(self, statement: str) -> None:
        self.script.append(f"{statement};")
        self.connection.execute(statement.encode())

    def on_both(self, statement: str) -> None:
        for schema in SCHEMAS:
            self.run(statement.replace("{schema}", schema))

    def stage(self, table: str, rows: int) -> list[Row]:
        """Fill a heap table from which both schemas take their rows, and return some of them."""
        rng = self.rng
        columns = [column_values(rng, kind, self.common[kind.name], rows) for kind in KINDS]
        records = [
            (str(n), str(rng.randrange(rows)), *values)
            for n, values in enumerate(zip(*columns, strict=True))
        ]
        data = "".join("\t".join(map(copy_field, record)) + "\n" for record in records)
        self.run(f"CREATE TABLE {table} ({definition(KINDS)})")
        self.script.append(f"COPY {table} FROM STDIN;\n{data}\\.")
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(data)
        return [
            {kind.name: value for kind, value in zip(KEYS + KINDS, record, strict=True)}
            for record in rng.choices(records[: self.rows + 1], k=100)
        ]

    def create(self, table: str, kinds: list[Kind], partitioned: bool) -> None:
        rng = self.rng
        block = rng.choice([*(self.rows // blocks + 1 for blocks in (30, 12, 3)), 10**6])
        options = (
            f"USING fuse WITH (row_per_block = {block}, block_per_segment = {rng.choice([2, 99])},"
            f" compression = {rng.choice(['lz4', 'zstd', 'none'])})"
        )
        columns = (
            f"(doomed text, {definition(kinds)})" if table == "t" else f"({definition(kinds)})"
        )
        self.run(f"CREATE TABLE on_heap.{table} {columns}")
        if not partitioned:
            self.run(f"CREATE TABLE on_fuse.{table} {columns} {options}")
            return
        self.run(f"CREATE TABLE on_fuse.{table} {columns} PARTITION BY HASH (ref)")
        self.leaves = [f"part{n}" for n in range(3)]
        for n in range(3):
            # A partition may have its columns in another order.
            own = f"({definition(rng.sample(kinds, len(kinds)))}, doomed text)"
            self.run(f"CREATE TABLE on_fuse.part{n} {own} {options}")
            self.run(
                f"ALTER TABLE on_fuse.{table} ATTACH PARTITION on_fuse.part{n}"
                f" FOR VALUES WITH (MODULUS 3, REMAINDER {n})"
            )

    def insert(self, kinds: list[Kind], first: int, end: int) -> None:
        self.on_both(
            f"INSERT INTO {{schema}}.t ({names(kinds)}) SELECT {names(kinds)} FROM t_rows"
            f" WHERE id >= {first} AND id < {end}"
        )

    def change(self) -> None:
        """Delete or update scattered rows, or adjacent ones."""
        rng = self.rng
        first, kind = rng.randint(0, self.rows), rng.choice(KINDS)
        where = rng.choice(
            [f"ref % {rng.choice([3, 20, 500])} = 1", f"id BETWEEN {first} AND {first * 1.3}"]
        )
        update = f"UPDATE {{schema}}.t SET {kind.name} = {quote(kind.value(rng, 0.2))}"
        self.on_both(f"{rng.choice(['DELETE FROM {schema}.t', update])} WHERE {where}")

    def now(self) -> str:
        """Return a point for a later statement, which stays right when the script is replayed."""
        name = f"point{len(self.script)}"
        self.run(
            f"DO $$BEGIN EXECUTE format('CREATE FUNCTION {name}() RETURNS timestamptz IMMUTABLE"
            " PARALLEL SAFE RETURN %L::timestamptz', now()); END$$"
        )
        return f"(TIMESTAMP => {name}())"

    def start_changes(self) -> str:
        """Create the streams, and return their offset."""
        self.run("CREATE TABLE on_heap.origin AS TABLE on_heap.t")
        for leaf in self.leaves:
            self.run(f"CREATE STREAM on_fuse.{leaf}_stream ON TABLE on_fuse.{leaf}")
        return self.now()

    def show_changes(self, start: str) -> None:
        """Make the relations stream and changes."""
        self.run(HEAP_CHANGES.format(names=names(KINDS)))
        clause = f" CHANGES (INFORMATION => DEFAULT) AT {start} END {self.now()}"
        columns = f"{names(KINDS)}, metadata$action AS action, metadata$isupdate AS isupdate"
        for view, suffix in ("stream", "_stream"), ("changes", clause):
            selects = (f"SELECT {columns} FROM on_fuse.{leaf}{suffix}" for leaf in self.leaves)
            self.run(f"CREATE VIEW on_fuse.{view} AS {' UNION ALL '.join(selects)}")

    def cluster(self, key: Kind) -> None:
        for leaf in self.leaves:
            self.run(f"ALTER TABLE on_fuse.{leaf} CLUSTER BY ({key.name})")
            if self.rng.random() < 0.7:
                self.run(f"ALTER TABLE on_fuse.{leaf} RECLUSTER FINAL")

    def make_history(self) -> None:
        rng = self.rng
        added = rng.sample(KINDS, 4)
        original = [kind for kind in KINDS if kind not in added]
        self.create("t", original, partitioned=rng.random() < 0.25)
        middle = rng.randint(0, self.rows)
        self.insert(original, 0, middle)
        self.on_both("ALTER TABLE {schema}.t DROP doomed")
        for kind in added:
            default = quote(rng.choice([None, kind.value(rng, 0.3)]))
            self.on_both(f"ALTER TABLE {{schema}}.t ADD {kind.name} {kind.type} DEFAULT {default}")
        start = self.start_changes()
        self.insert(KINDS, middle, self.rows)
        if self.cluster_key:
            self.cluster(self.cluster_key)
        for _ in range(rng.choice([0, 0, 2])):
            self.change()

        self.run("CREATE TABLE on_heap.past AS TABLE on_heap.t")
        self.run(f"CREATE VIEW on_fuse.past AS SELECT * FROM on_fuse.t AT {self.now()}")
        for n in range(rng.choice([0, 0, 3])):  # inline blocks
            self.insert(KINDS, self.rows + 30 * n, self.rows + 30 * n + rng.randint(1, 30))
        for _ in range(rng.choice([0, 1, 3])):
            self.change()
        self.show_changes(start)
        self.run("SET default_statistics_target = 3; ANALYZE on_heap.t, on_heap.u, on_heap.past")
        if rng.random() < 0.8:
            self.run("ANALYZE on_fuse.t, on_fuse.u")

    def begin_writing(self) -> None:
        """Open a transaction that has buffered rows and deletions of its own."""
        self.run("BEGIN")
        self.insert(KINDS, self.rows + 100, self.rows + self.rng.choice([101, 300]))
        self.change()
