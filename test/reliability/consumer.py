"""A client that competes with others for the changes of every stream."""

from reliability.owner import Owner
from reliability.schema import STREAMED, consume_changes, consume_inserts

RECEIPTS = "keyed"


class Consumer(Owner):
    def __init__(self, number: int, seed: int) -> None:
        super().__init__("consumer", number, seed)

    def step(self) -> None:
        self.transaction(self.consume_with_receipt)

    def consume_with_receipt(self) -> None:
        """The receipt is a row of its own, by which the checker knows which commits have lasted."""
        if self.rng.random() < 0.2:
            self.savepoint(self.consume)
        else:
            self.consume()

        item = self.new_item(self.first_id)
        if self.draft.rows[RECEIPTS]:
            self.draft.rows[RECEIPTS][self.first_id] = item
        else:
            self.draft.insert(RECEIPTS, [item])
        self.execute(
            f"INSERT INTO {RECEIPTS} VALUES (%s, %s, %s)"
            " ON CONFLICT (id) DO UPDATE SET amount = excluded.amount, note = excluded.note",
            item,
        )

    def consume(self) -> None:
        statement = self.rng.choice([consume_changes, consume_inserts])
        options = "WITH (max_batch_size = 100)" if self.rng.random() < 0.25 else ""
        self.execute(statement(self.rng.choice(STREAMED), options))
