"""Random queries on the tables of random_tables.py.

An expression that can fail stands only where no plan evaluates it on more rows than heap's does.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

from random_aggregates import general_call, grouping_sets
from random_bounds import bounds
from random_expressions import COMPARE, Expression, Expressions, choose, columns_of, listed
from random_joins import several_tables
from random_tables import Tables
from random_values import KINDS

CHANGES = ["stream", "changes"]
METADATA = [Expression("a.action", "text"), Expression("a.isupdate", "bool")]


@dataclass
class Query:
    sql: str
    outputs: list[Expression]
    sort_keys: list[int] = field(default_factory=list)  # among the outputs
    cuts_first: bool = False  # OFFSET may divide rows that tie
    cuts_last: bool = False  # and so may LIMIT
    may_be_spared: bool = False  # a plan may never evaluate an expression that fails
    hazards: int = 0  # how many different errors it can raise
    parameters: list[tuple[str, str]] = field(default_factory=list)
    features: set[str] = field(default_factory=set)
    more: Callable[[], Expression] | None = None  # makes a sort key that is no output


def as_key(expression: Expression) -> Expression:
    return replace(expression, open=expression.loose)


class Generator:
    """Makes one query."""

    def __init__(self, rng: Random, tables: Tables) -> None:
        self.rng = rng
        self.tables = tables
        self.make = Expressions(rng, tables.common)
        self.prunes = rng.random() < 0.4
        self.features: set[str] = set()
        self.may_be_spared = False
        self.only_scans = False

    def table(self) -> str:
        union = "(SELECT {0} FROM t UNION ALL SELECT {0} FROM u)"
        names = ", ".join(["id", "ref", *(kind.name for kind in KINDS)])
        tables = ["t", "past", *CHANGES, "u", union.format(names)]
        [table] = self.rng.choices(tables, [20, 3, 4, 1, 0 if self.prunes else 1, 1])
        return table

    def source(self, may_fail: bool) -> str:
        """FROM and WHERE. Afterwards expressions use its columns, and fail if they may."""
        rng, make = self.rng, self.make
        make.may_fail = False
        dice = 1 if self.only_scans else rng.random()
        if dice < 0.36:
            sql = several_tables(self)
        elif dice < 0.41:
            inner = self.grouped(may_fail=False)
            make.columns = [
                replace(output, sql=f"g.c{n}", summable=False)
                for n, output in enumerate(inner.outputs, 1)
                if not output.open and not output.rounded
            ] + [Expression("g.one", "int")]
            sql = f"(SELECT *, 1 AS one FROM ({inner.sql}) g) g"
        else:
            table = self.table()
            sql = f"{table} a"
            make.columns = columns_of("a")
            if table in CHANGES:
                make.columns += METADATA * 5
            make.may_fail = may_fail
        hazards = make.hazards
        count = rng.choice([0, 0, 0, 1] if self.prunes else [0, 0, 1, 1, 1, 2])
        conditions = [make.expression("bool").sql for _ in range(count)]
        if self.prunes and make.columns[0].sql == "a.id":
            self.features.add("prune")
            conditions += bounds(make, self.tables, "a")
            rng.shuffle(conditions)
        if conditions:
            self.features.add("filter")
        if make.outer and not self.prunes and rng.random() < 0.7:
            conditions.append(f"{make.column('int').sql} {choose(rng, COMPARE)} {make.outer}")
        if make.hazards > hazards:
            self.may_be_spared |= len(conditions) > 1 or any(
                word in conditions[0] for word in ("AND", "NOT", "BETWEEN")
            )
        make.may_fail = may_fail
        return f"FROM {sql}" + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

    def keys(self, count: int) -> list[Expression]:
        keys = [self.make.expression(depth=self.rng.choice([0, 0, 1, 2])) for _ in range(count)]
        return [as_key(key) for key in keys]

    def plain(self, may_fail: bool) -> Query:
        source = self.source(may_fail)
        outputs = [self.make.expression() for _ in range(self.rng.randint(1, 4))]
        outputs += self.extras()
        return Query(f"SELECT {listed(outputs)} {source}", outputs, more=self.make.expression)

    def extras(self) -> list[Expression]:
        """Now and then an output that a LIMIT must not be pushed below."""
        sql = self.rng.choice(
            ["count(*) OVER ()", "generate_series(1, 2)", "generate_series(1, 0)"]
        )
        return [Expression(sql, "int")] if self.rng.random() < 0.04 else []

    def distinct(self, may_fail: bool) -> Query:
        self.features.add("aggregate")
        source = self.source(may_fail)
        outputs = self.keys(self.rng.randint(1, 3))
        return Query(f"SELECT DISTINCT {listed(outputs)} {source}", outputs)

    def having(self, keys: list[Expression]) -> list[str]:
        rng, make = self.rng, self.make
        conditions = []
        for _ in range(rng.choice([1, 1, 2, 3])):
            if rng.random() < 0.4:
                # Where the first of these is NULL, the second would divide by zero.
                column = make.column(rng.choice(["int", "numeric", "text", "date"])).sql
                conditions.append(f"min({column}) <= max({column})")
                conditions.append(f"count(*) / count({column}) < 3")
            elif not (call := rng.choice([make.aggregate(), *keys])).rounded:
                condition = f"{call.sql} {choose(rng, COMPARE)} {make.value(call.family).sql}"
                conditions.append(f"({choose(rng, '[|count(*) > 1 OR ]')}{condition})")
            else:
                conditions.append("count(*) < 9")
        return conditions

    def grouped(self, may_fail: bool) -> Query:
        rng, make = self.rng, self.make
        self.features.add("aggregate")
        clauses = self.source(may_fail)
        keys = self.keys(rng.choice([0, 0, 1, 1, 1, 1, 2, 2, 3, 5]))
        calls = [make.aggregate() for _ in range(rng.choice([1, 1, 2, 3, 5]))]
        if rng.random() < 0.3:
            self.features.add("general call")
            calls += [general_call(make) for _ in range(rng.choice([1, 1, 3]))]
        if keys:
            grouping = ", ".join(str(n + 1) for n in range(len(keys)))
            # Stock plans differ on which of two equal keys an output is.
            are_columns = len(set(keys) & set(map(as_key, make.columns))) == len(keys)
            if are_columns and rng.random() < 0.5:
                self.features.add("grouping sets")
                grouping = grouping_sets(rng, len(keys))
                calls.append(Expression(f"grouping({', '.join(key.sql for key in keys)})", "int"))
            if rng.random() < 0.1:
                grouping += f", {make.expression(depth=1).sql}"
            clauses += f" GROUP BY {grouping}"
        plain_keys = [key for key in keys if "(" not in key.sql]
        if rng.random() < 0.25:
            clauses += f" HAVING {' AND '.join(self.having(plain_keys))}"
        exact = [call for call in calls if not call.open and not call.rounded]
        if exact and rng.random() < 0.2:
            columns = make.columns
            make.columns = exact + [key for key in plain_keys if not key.open]
            calls.append(make.expression(rng.choice(exact).family, 1))
            make.columns = columns
        outputs = keys + calls + self.extras()
        return Query(f"SELECT {listed(outputs)} {clauses}", outputs, more=make.aggregate)

    def order(self, query: Query, limited: bool, total: bool) -> None:
        """Add ORDER BY. If the order is to be total, no two rows that differ may tie."""
        rng = self.rng
        sortable = [n for n, output in enumerate(query.outputs) if not output.rounded]
        if not sortable or (total and len(sortable) < len(query.outputs)):
            return
        count = len(sortable) if total else rng.randint(1, len(sortable))
        query.sort_keys = rng.sample(sortable, count)
        terms = [str(n + 1) for n in query.sort_keys]
        if total and query.more and rng.random() < 0.5 and not (hidden := query.more()).rounded:
            terms.insert(0, hidden.sql)
        directions = "[| DESC][||| NULLS FIRST| NULLS LAST]"
        query.sql += " ORDER BY " + ", ".join(term + choose(rng, directions) for term in terms)
        if not limited:
            return
        self.features.add("limit")
        if total:
            query.outputs = [replace(output, open=output.loose) for output in query.outputs]
        has_offset, with_ties = rng.random() < 0.2, rng.random() < 0.1
        query.cuts_first, query.cuts_last = has_offset and not total, not (with_ties or total)
        query.sql += choose(rng, " OFFSET [1|7|200]") if has_offset else ""
        limit = choose(rng, "[0|1|1|3|10|10|10|100|2500|(SELECT 5)]")
        if self.make.outer and not with_ties and rng.random() < 0.3:
            limit = f"abs({self.make.outer})"
        query.sql += f" FETCH FIRST {limit} ROWS WITH TIES" if with_ties else f" LIMIT {limit}"

    def rescanned(self, inner: Query) -> Query:
        """Run a query again for each of some values, to its end or only to its first row."""
        self.features.add("rescan")
        values = "(VALUES (1), (40), (40), (NULL), (-3), (1)) o (n)"
        outer = Expression("o.n", "int")
        if not self.make.hazards and self.rng.random() < 0.2:
            sql = f"SELECT o.n, EXISTS (SELECT FROM ({inner.sql}) q OFFSET 1) FROM {values}"
            return Query(sql, [outer, Expression("EXISTS", "bool")])
        sql = f"SELECT * FROM {values}, LATERAL (SELECT * FROM ({inner.sql}) q OFFSET 0) q"
        return Query(sql, [outer, *inner.outputs])

    def query(self) -> Query:
        rng = self.rng
        [shape] = rng.choices([self.grouped, self.plain, self.distinct], [12, 7, 2])
        limited = rng.random() < (0.6 if shape == self.plain else 0.25)
        rescanned = rng.random() < (0.25 if self.prunes else 0.1)
        self.make.outer = "o.n" if rescanned else None
        total = rescanned or rng.random() < 0.3
        # Under a LIMIT, a plan that yields rows in order never gets to the later ones.
        self.only_scans = limited and total and shape == self.plain and rng.random() < 0.6
        query = shape(may_fail=self.only_scans or (not limited and rng.random() < 0.6))
        if limited or rng.random() < 0.15:
            self.order(query, limited, total)
        if rescanned:
            query = self.rescanned(query)
        query.may_be_spared = self.may_be_spared
        query.hazards = self.make.hazards
        query.parameters = self.make.parameters
        query.features = self.features
        return query
