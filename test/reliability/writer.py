"""Random transactions on a writer's own rows, which keep the tables at a steady size."""

from reliability.client import Violation
from reliability.model import Item
from reliability.owner import Owner
from reliability.schema import (
    IDS_PER_OWNER,
    REBUILT,
    SHARED,
    TALLY_ROWS,
    TRUNCATED,
    create_table,
)

LIVE_ROWS = 400  # of one writer in one table
SIZES = (2, 10, 40, 140, 300)  # more than 128 rows make a Parquet block
BULK_ROWS = 2000  # enough for Fuse Insert, and for COPY to load vectors
TABLESPACES = ("pg_default", "other")
UNNEST = "SELECT * FROM unnest(%b::bigint[], %b::bigint[], %b::text[])"
# The last release, on which a run may begin, has no such setting.
MODIFY_BATCHES = """SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name = 'fuse.min_batch_modify_rows'"""


def columns(items: list[Item]) -> list[list[object]]:
    return [list(column) for column in zip(*items, strict=True)]


class Writer(Owner):
    def __init__(self, number: int, seed: int) -> None:
        super().__init__("writer", number, seed)
        self.tables = [*SHARED, *{0: [TRUNCATED], 1: [REBUILT]}.get(number, [])]

    def step(self) -> None:
        if self.rng.random() < 0.35:
            self.trickle()
        else:
            self.transaction(self.several_changes)

    def trickle(self) -> None:
        """A run of commits of one row, or of one row in each of several tables."""
        table = self.rng.choice(self.tables)
        for _ in range(self.rng.choice([1, 5, 25])):
            if not self.can_go_on():
                return
            if self.rng.random() < 0.7:
                self.autocommit(lambda: self.change_one(table))
            else:
                self.transaction(self.change_one_in_each)

    def change_one_in_each(self) -> None:
        for table in self.rng.sample(self.tables, self.rng.randint(2, 3)):
            self.change_one(table)

    def change_one(self, table: str) -> None:
        """The draft changes first, since the statement may commit without an answer."""
        rows, choice = self.draft.rows[table], self.rng.random()
        if not rows or choice < 0.4:
            self.insert_one(table)
            return
        # The newest rows are the likeliest to come from a small commit themselves.
        key = self.rng.choice(list(rows)[-self.rng.choice([1, 5, LIVE_ROWS]) :])
        if choice < 0.75:
            self.draft.add(table, key, 1)
            self.expect(1, f"UPDATE {table} SET amount = amount + 1 WHERE id = %s", [key])
        else:
            del rows[key]
            self.expect(1, f"DELETE FROM {table} WHERE id = %s", [key])

    def several_changes(self) -> None:
        # Little memory seals blocks in mid-statement, and those of outer savepoints too.
        if self.rng.random() < 0.2:
            self.execute("SET LOCAL fuse.write_buffer_size = '64kB'")
        if self.rng.random() < 0.4:
            self.execute(MODIFY_BATCHES)
        for _ in range(self.rng.randint(1, 3)):
            self.change()
        if self.rng.random() < 0.3:
            self.add_to_tally()

    def change(self) -> None:
        table = self.rng.choice(self.tables)
        choice = self.rng.random()
        if choice < 0.25:
            self.savepoint(self.several_changes if choice < 0.05 else self.change)
        elif table not in SHARED and choice < 0.5:
            self.start_afresh(table)
        elif len(self.draft.rows[table]) > LIVE_ROWS:
            self.delete_oldest(table)
        else:
            loads = [self.insert_one, self.insert_many, self.copy, self.upsert]
            others = [self.update, self.update_key, self.delete, self.read]
            self.rng.choice(loads + others)(table)

    def new_items(self, table: str, count: int) -> list[Item]:
        items = [self.new_item() for _ in range(count)]
        self.draft.insert(table, items)
        return items

    def load_size(self) -> int:
        return BULK_ROWS if self.rng.random() < 0.12 else self.rng.choice(SIZES)

    def insert_one(self, table: str) -> None:
        self.execute(f"INSERT INTO {table} VALUES (%s, %s, %s)", self.new_items(table, 1)[0])

    def insert_many(self, table: str) -> None:
        items = self.new_items(table, self.load_size())
        self.execute(f"INSERT INTO {table} {UNNEST}", columns(items))

    def copy(self, table: str) -> None:
        items = self.new_items(table, self.load_size())
        statement = f"COPY {table} FROM STDIN"
        with self.watching(statement), self.connection.cursor().copy(statement) as copy:
            copy.write("".join(f"{key}\t{amount}\t{note}\n" for key, amount, note in items))

    def upsert(self, table: str) -> None:
        """Recent ids are those of live rows, of deleted ones, and of some that never committed."""
        live = list(self.draft.rows[table])
        keys = {self.next_id - self.rng.randrange(500) for _ in range(self.rng.choice([1, 15]))}
        keys.update(self.rng.sample(live, min(len(live), self.rng.choice([0, 1, 15]))))
        items = [self.new_item(key) for key in sorted({max(key, self.first_id) for key in keys})]
        for item in items:
            if item[0] in self.draft.rows[table]:
                self.draft.add(table, item[0], item[1])
            else:
                self.draft.insert(table, [item])
        self.execute(
            f"INSERT INTO {table} AS t {UNNEST}"
            " ON CONFLICT (id) DO UPDATE SET amount = t.amount + excluded.amount",
            columns(items),
        )

    def change_some(self, table: str, statement: str) -> list[int]:
        """Run the statement on one row or on a part of them, and return their ids."""
        rows = self.draft.rows[table]
        if rows and self.rng.random() < 0.4:
            keys = [self.rng.choice(list(rows))]
            self.expect(len(keys), f"{statement} WHERE id = %s", keys)
        else:
            modulus = self.rng.choice([2, 7, 40])
            remainder = self.rng.randrange(modulus)
            keys = [key for key in rows if key % modulus == remainder]
            condition = "id / %s = %s AND id %% %s = %s"
            parameters = [IDS_PER_OWNER, self.number, modulus, remainder]
            self.expect(len(keys), f"{statement} WHERE {condition}", parameters)
        return keys

    def expect(self, count: int, statement: str, parameters: list[int]) -> None:
        found = self.execute(statement, parameters).rowcount
        if found != count:
            raise Violation(f"{statement} {parameters} met {found} rows, not {count}")

    def update(self, table: str) -> None:
        for key in self.change_some(table, f"UPDATE {table} SET amount = amount + 1"):
            self.draft.add(table, key, 1)

    def update_key(self, table: str) -> None:
        if rows := self.draft.rows[table]:
            old, new = self.rng.choice(list(rows)), self.new_item()[0]
            self.expect(1, f"UPDATE {table} SET id = %s WHERE id = %s", [new, old])
            rows[new] = (new, *rows.pop(old)[1:])

    def delete(self, table: str) -> None:
        for key in self.change_some(table, f"DELETE FROM {table}"):
            del self.draft.rows[table][key]

    def delete_oldest(self, table: str) -> None:
        keys = sorted(self.draft.rows[table])[: -LIVE_ROWS // 2]
        self.expect(
            len(keys), f"DELETE FROM {table} WHERE id BETWEEN %s AND %s", [self.first_id, keys[-1]]
        )
        for key in keys:
            del self.draft.rows[table][key]

    def read(self, table: str) -> None:
        query = f"SELECT * FROM {table} WHERE id / %s = %s"
        found = self.execute(query, [IDS_PER_OWNER, self.number]).fetchall()
        if sorted(found) != sorted(self.draft.rows[table].values()):
            raise Violation(f"a transaction reads other rows in {table} than it has written")

    def add_to_tally(self) -> None:
        row = self.rng.randrange(TALLY_ROWS)
        column = f"by_{self.number}"
        self.expect(1, f"UPDATE tally SET {column} = {column} + 1 WHERE id = %s", [row])
        self.draft.tally[row] += 1

    def start_afresh(self, table: str) -> None:
        """Make new files and load them, which under wal_level = minimal skips WAL."""
        # Below the threshold a commit logs such files whole, and above it syncs them.
        self.execute(f"SET LOCAL wal_skip_threshold = {self.rng.choice([0, 2048])}")
        way = self.rng.randrange(5) if table == REBUILT else 0
        if way == 0:
            self.execute(f"TRUNCATE {table}")
            self.draft.rows[table].clear()
        elif way == 1:
            self.execute(f"DROP TABLE {table}; {create_table(table)}")
            self.draft.rows[table].clear()
        elif way == 2:
            self.execute(f"ALTER TABLE {table} ALTER amount TYPE bigint USING amount + 1")
            for key in self.draft.rows[table]:
                self.draft.add(table, key, 1)
        elif way == 3:
            self.execute(f"ALTER TABLE {table} SET ACCESS METHOD heap")
            self.execute(f"ALTER TABLE {table} SET ACCESS METHOD fuse")
        else:
            self.execute(f"ALTER TABLE {table} SET TABLESPACE {self.rng.choice(TABLESPACES)}")
        self.rng.choice([self.insert_many, self.copy])(table)
