"""SQLAlchemy creates, migrates, reflects and upserts fuse tables, and reads a stream."""

import pytest
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql


class Base(orm.DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customer"
    __table_args__ = ({"postgresql_using": "fuse"},)
    id: orm.Mapped[int] = orm.mapped_column(sa.Identity(), primary_key=True)
    name: orm.Mapped[str] = orm.mapped_column(unique=True)
    purchases: orm.Mapped[list["Purchase"]] = orm.relationship(cascade="all, delete-orphan")


class Purchase(Base):
    __tablename__ = "purchase"
    __table_args__ = ({"postgresql_using": "fuse"},)
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    customer_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("customer.id"), index=True)
    amount: orm.Mapped[int]


@pytest.fixture
def engine(db):
    """Two customers with three purchases, written through the ORM."""
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: db.connect(autocommit=False))
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session, session.begin():
        session.add(Customer(name="ann", purchases=[Purchase(amount=10), Purchase(amount=20)]))
        session.add(Customer(name="bob", purchases=[Purchase(amount=30)]))
    yield engine
    engine.dispose()


def test_create_change_and_drop(db, engine):
    tables = "SELECT relname FROM pg_class c JOIN pg_am a ON a.oid = relam WHERE amname = 'fuse'"
    assert sorted(db.rows(tables)) == [("customer",), ("purchase",)]
    with orm.Session(engine) as session, session.begin():
        ann, bob = session.scalars(sa.select(Customer).order_by(Customer.name).with_for_update())
        bob.purchases[0].amount += 1
        session.delete(ann)
        with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
            session.add(Customer(name="bob"))
    assert db.rows("SELECT customer_id, amount FROM purchase") == [(2, 31)]
    Base.metadata.drop_all(engine)
    assert db.rows(tables) == []


def test_migrate_and_reflect(engine):
    with engine.begin() as connection:
        for change in [
            "ADD COLUMN currency text NOT NULL DEFAULT 'EUR'",
            "RENAME COLUMN amount TO total",
            "ALTER COLUMN total TYPE numeric(12, 2)",
            "ADD CONSTRAINT positive CHECK (total > 0)",
        ]:
            connection.execute(sa.text(f"ALTER TABLE purchase {change}"))

    purchase = sa.Table("purchase", sa.MetaData(), autoload_with=engine)
    assert [(column.name, str(column.type)) for column in purchase.columns] == [
        ("id", "INTEGER"),
        ("customer_id", "INTEGER"),
        ("total", "NUMERIC(12, 2)"),
        ("currency", "TEXT"),
    ]
    assert purchase.primary_key.columns.keys() == ["id"]
    assert [key.target_fullname for key in purchase.foreign_keys] == ["customer.id"]
    assert [index.name for index in purchase.indexes] == ["ix_purchase_customer_id"]
    assert "positive" in {constraint.name for constraint in purchase.constraints}
    with engine.connect() as connection:
        rows = connection.execute(purchase.select().order_by(purchase.c.id)).all()
    assert rows == [(1, 1, 10, "EUR"), (2, 1, 20, "EUR"), (3, 2, 30, "EUR")]


def test_upsert_and_consume_a_stream(db, engine):
    with engine.begin() as connection:
        connection.execute(sa.text("CREATE STREAM changes ON TABLE purchase"))
        connection.execute(sa.text("CREATE TABLE audit (id int, amount int, action text)"))
        insert = postgresql.insert(Purchase).values([(1, 1, 5), (4, 2, 40)])
        total = Purchase.amount + insert.excluded.amount
        connection.execute(
            insert.on_conflict_do_update(index_elements=["id"], set_={"amount": total})
        )

    metadata = sa.MetaData()
    changes, audit = (
        sa.Table(name, metadata, autoload_with=engine) for name in ("changes", "audit")
    )
    query = sa.select(changes.c.id, changes.c.amount, changes.c["metadata$action"])
    expected = [(1, 10, "DELETE"), (1, 15, "INSERT"), (4, 40, "INSERT")]
    with engine.begin() as connection:
        assert sorted(connection.execute(query)) == expected
        connection.execute(audit.insert().from_select(audit.columns.keys(), query))
    assert sorted(db.rows("SELECT * FROM audit")) == expected
    assert db.rows("SELECT * FROM changes") == []
