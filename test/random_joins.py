"""Random FROM clauses of several tables: joins, and what the planner turns into joins or groupings.

Each function returns the clause, and leaves its columns with the generator's expressions. Heap runs
a subquery for each outer row, so one of the two sides is always small.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from random_bounds import bounds
from random_expressions import COMPARE, Expression, choose, columns_of, listed
from random_values import KINDS

if TYPE_CHECKING:
    from random_queries import Generator

TYPES = "[JOIN|JOIN|JOIN|LEFT JOIN|LEFT JOIN|RIGHT JOIN|FULL JOIN]"
FEW_ROWS = "(SELECT * FROM t WHERE id % 199 = 3)"


def same_kind(g: "Generator", left: str, right: str) -> tuple[str, str]:
    """A column of each table, which can be compared."""
    rng = g.rng
    kind = rng.choice([k for k in KINDS if not k.loose or rng.random() < 0.3])
    other = rng.choice([kind, rng.choice([k for k in KINDS if k.family == kind.family])])
    return f"{left}.{kind.name}", f"{right}.{other.name}"


def equality(g: "Generator", left: str, right: str) -> str:
    if g.rng.random() < 0.33:
        return choose(g.rng, f"{left}.[ref % 30|ref % 30|id|i2|tally] = {right}.[id|ref]")
    return " = ".join(same_kind(g, left, right))


def unique_equality(g: "Generator", left: str, right: str) -> str:
    """A condition that few pairs of two large tables meet."""
    return choose(g.rng, "[{0}.ref = {1}.id|{0}.id = {1}.ref|{0}.id = {1}.id]").format(left, right)


def with_extras(g: "Generator", condition: str) -> str:
    """Now and then add a second key, or any condition on a and b."""
    if g.rng.random() < 0.15:
        condition += f" AND {equality(g, 'a', 'b')}"
    g.make.columns = columns_of("a") + columns_of("b")
    if g.rng.random() < 0.25:
        condition += f" AND {g.make.expression('bool', 1).sql}"
    return condition


def partner(g: "Generator") -> tuple[str, str]:
    """A table b for a, and their condition."""
    if g.rng.random() > (0.7 if g.prunes else 0.5):
        return "u", with_extras(g, equality(g, "a", "b"))
    inner = "t"
    if g.prunes:  # The keys that are left prune the other side.
        inner = f"(SELECT * FROM t WHERE {' AND '.join(bounds(g.make, g.tables, 't'))})"
    return inner, with_extras(g, unique_equality(g, "a", "b"))


def pair(g: "Generator") -> str:
    g.features.add("join")
    inner, condition = partner(g)
    return f"{g.table()} a {choose(g.rng, TYPES)} {inner} b ON {condition}"


def wide_pair(g: "Generator") -> str:
    """Neither side fits in memory, and one key may be very common."""
    g.features |= {"join", "wide join"}
    wide = "(SELECT *, repeat('x', 300) || id AS pad FROM t OFFSET 0)"
    skewed = "least(a.ref, 99) = b.id", "a.id = least(b.ref, 99)"
    keys = g.rng.choice([unique_equality(g, "a", "b"), g.rng.choice(skewed)])
    condition = with_extras(g, f"{keys} AND a.pad <> b.pad")
    if g.rng.random() < 0.3:
        test = f"{choose(g.rng, '[|NOT]')} EXISTS (SELECT FROM {wide} b WHERE {condition})"
        return filtered(g, wide, test)
    return f"{wide} a {choose(g.rng, TYPES)} {wide} b ON {condition}"


def chain(g: "Generator") -> str:
    """Three to five tables, which the planner may reorder."""
    rng = g.rng
    g.features.add("join")
    aliases = "abcde"[: rng.randint(3, 5)]
    sql = f"{g.table()} a"
    for n, alias in enumerate(aliases[1:], 1):
        other = rng.choice(aliases[:n])
        table, condition = rng.choice(
            [("t", unique_equality(g, other, alias)), ("u", f"{other}.ref % 20 = {alias}.id")]
        )
        sql += f" {choose(rng, TYPES)} {table} {alias} ON {condition}"
    g.make.columns = [column for alias in aliases for column in columns_of(alias)]
    return sql


def keyless(g: "Generator") -> str:
    g.features.add("keyless join")
    left, right = same_kind(g, "a", "b")
    condition = choose(g.rng, f"{left} [<|>=|IS NOT DISTINCT FROM] {right}[| OR a.ref = b.ref]")
    g.make.columns = columns_of("a") + columns_of("b")
    return f"{g.table()} a {choose(g.rng, '[|LEFT|RIGHT]')} JOIN u b ON b.id < 4 AND ({condition})"


def filtered(g: "Generator", outer: str, test: str) -> str:
    g.make.columns = columns_of("a")
    return f"(SELECT * FROM {outer} a WHERE {test}) a"


def exists(g: "Generator") -> str:
    g.features.add("join")
    inner, condition = partner(g)
    test = f"{choose(g.rng, '[|NOT]')} EXISTS (SELECT FROM {inner} b WHERE {condition})"
    return filtered(g, g.table(), test)


def not_in(g: "Generator") -> str:
    rng = g.rng
    g.features.add("not in")
    left, right = rng.choice([same_kind(g, "a", "b"), ("a.ref", "b.ref")])
    outer, inner = rng.choice([(g.table(), "u"), (FEW_ROWS, "t")])
    where = choose(rng, f"[{right} IS NOT NULL|{right} IS NOT NULL|b.id % 3 = 0|false]")
    return filtered(g, outer, f"{left} NOT IN (SELECT {right} FROM {inner} b WHERE {where})")


def with_value(g: "Generator", outer: str, value: Expression) -> str:
    """Rows of a with one more column, which a condition keeps the planner from dropping."""
    g.make.columns = columns_of("a") + [replace(value, sql="a.sub", summable=False)] * 40
    rows = f"(SELECT *, {value.sql} AS sub FROM {outer} a) a"
    return f"(SELECT * FROM {rows} WHERE sub IS NOT NULL OR id % 2 = 0) a"


def subquery(g: "Generator") -> str:
    """A correlated subquery that stands for a value."""
    rng, make = g.rng, g.make
    g.features.add("subquery")
    outer, inner = rng.choice([("t", "u"), (FEW_ROWS, "t"), (FEW_ROWS, "t")])
    body = f"FROM {inner} b WHERE {equality(g, 'a', 'b')}"
    make.columns = columns_of("b")
    if rng.random() < 0.3:
        body += f" AND {make.expression('bool', 1).sql}"
    call = make.aggregate()
    if rng.random() < 0.6 and not call.open and not call.rounded:
        return with_value(g, outer, replace(call, sql=f"(SELECT {call.sql} {body})"))
    left, right = same_kind(g, "a", "b")
    test = rng.choice([f"EXISTS (SELECT {body})", f"{left} IN (SELECT {right} {body})"])
    test = f"{choose(rng, '[|NOT]')} {test}"
    if rng.random() < 0.5:
        return with_value(g, outer, Expression(f"({test})", "bool"))
    return filtered(g, outer, f"a.id % 3 = 0 OR {test}")


def lookup(g: "Generator") -> str:
    """A subquery that no join can replace."""
    rng = g.rng
    g.features.add("lookup")
    condition = rng.choice([equality(g, "a", "b"), "a.ref = b.ref", "a.id = b.ref"])
    if rng.random() < 0.4:
        condition += choose(rng, f" AND b.i4 {COMPARE} a.i4")
    value = rng.choice(columns_of("b"))
    sql = f"(SELECT {value.sql} FROM t b WHERE {condition} ORDER BY b.id DESC LIMIT 1)"
    return with_value(g, FEW_ROWS, replace(value, sql=sql))


def named(alias: str, outputs: list[Expression]) -> list[Expression]:
    return [replace(each, sql=f"{alias}.c{n}", summable=False) for n, each in enumerate(outputs, 1)]


def set_operation(g: "Generator") -> str:
    rng, make = g.rng, g.make
    g.features.add("set operation")
    make.columns = columns_of("a")
    columns = [c for c in make.columns if not c.loose]
    outputs = [Expression("a.ref % 7", "int"), *rng.sample(columns, rng.randint(0, 2))]

    def arm() -> str:
        where = rng.choice(["true", "a.id % 3 = 0", make.expression("bool", 1).sql])
        return f"SELECT {listed(outputs)} FROM {rng.choice([g.table(), 'u'])} a WHERE {where}"

    sql = arm()
    for _ in range(rng.choice([1, 1, 2])):
        sql += choose(rng, " [UNION|INTERSECT|EXCEPT|INTERSECT ALL|EXCEPT ALL] ") + arm()
    make.columns = named("s", outputs)
    return f"({sql}) s"


def with_query(g: "Generator") -> str:
    """A WITH query with two readers."""
    rng, make = g.rng, g.make
    make.columns = columns_of("a")
    outputs = [*make.columns[:2], *(make.expression(depth=1) for _ in range(rng.randint(1, 3)))]
    where = rng.choice(["true", make.expression("bool", 1).sql])
    body = f"SELECT {listed(outputs)} FROM {rng.choice(['t', 'past'])} a WHERE {where}"
    kept = rng.choice(["MATERIALIZED", ""])
    g.features.add("kept with" if kept else "copied with")
    make.columns = named("w", outputs * 2)
    names = ", ".join(f"c{n}" for n in range(1, 2 * len(outputs) + 1))
    readers = f"SELECT * FROM q x {choose(rng, TYPES)} q y ON x.c1 = y.c2"
    return f"(WITH q AS {kept} ({body}) {readers}) w ({names})"


SHARES = {
    pair: 8,
    wide_pair: 3,
    chain: 3,
    keyless: 2,
    exists: 3,
    not_in: 2,
    subquery: 4,
    lookup: 3,
    set_operation: 3,
    with_query: 3,
}


def several_tables(g: "Generator") -> str:
    [shape] = g.rng.choices(list(SHARES), list(SHARES.values()))
    return shape(g)
