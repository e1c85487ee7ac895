"""Conditions that prune, with operands that a scan learns at different times.

Independent random conditions seldom leave a row when there are several, and then nothing can be
lost. These are all true of one row of the table, or are so for some values of the outer query.
"""

from random_expressions import Expressions, choose
from random_tables import Tables
from random_values import KEYS, KINDS, Kind

# {V} is the wanted value, {W} that of another row, and {N} an integer from an outer query.
OPERANDS = [
    *["{V}"] * 5,
    "CASE WHEN current_date > '2000-01-01' THEN {V} END",  # known when the scan starts
    *["(SELECT {V})"] * 3,  # known once a row has reached it
    "same({V})",
]
OUTER_OPERANDS = [
    *["CASE WHEN {N} < 9 THEN {V} ELSE {W} END"] * 2,
    "(SELECT CASE WHEN {N} > 0 THEN {V} WHEN {N} < 0 THEN {W} END)",
    "same(CASE WHEN {N} = 1 THEN {W} ELSE {V} END)",
]


def operand(make: Expressions, kind: Kind, value: str | None, other: str | None) -> str:
    template = make.rng.choice(OPERANDS + OUTER_OPERANDS * 2 if make.outer else OPERANDS)
    unwanted = make.literal(kind, other) if "{W}" in template else None
    return template.format(V=make.literal(kind, value), W=unwanted, N=make.outer)


def bounds(make: Expressions, tables: Tables, alias: str) -> list[str]:
    """Make conditions on the columns of t, or of a relation that has its rows."""
    rng = make.rng
    row = rng.choice(tables.samples)
    ordered = [KEYS[0], tables.cluster_key or KEYS[1]]
    conditions = []
    for _ in range(rng.choice([1, 2, 3, 3, 4, 5])):
        kind = rng.choice(rng.choice([ordered, KEYS + KINDS]))
        column, value = f"{alias}.{kind.name}", row[kind.name]
        others = [rng.choice(tables.samples)[kind.name] for _ in range(3)]
        dice = rng.random()
        if value is None or dice < 0.08:
            conditions.append(f"{column} IS {'NULL' if value is None else 'NOT NULL'}")
        elif dice < 0.3:
            items = [operand(make, kind, value, others[0])]
            items += [make.literal(kind, other) for other in others]
            conditions.append(f"{column} IN ({', '.join(items)})")
        else:
            operator = choose(rng, "[<=|<=|<=|>=|>=|>=|=|<|>]")
            conditions.append(f"{column} {operator} {operand(make, kind, value, others[0])}")
    return conditions
