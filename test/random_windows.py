"""Random queries that sort many rows: window functions, DISTINCT ON, ORDER BY and deep pages.

Where the order among peers would show, the id ends the ordering. Even floats are then exact.
"""

from dataclasses import replace

from random_expressions import Expression, choose
from random_queries import Generator, Query, columns_of, listed

DIRECTION = "[| DESC][||| NULLS FIRST| NULLS LAST]"
OFFSET = "[0|1|2|3|7|40|2500]"
PEER_FRAMES = [
    "",
    "",
    "[RANGE|GROUPS] BETWEEN [UNBOUNDED PRECEDING|CURRENT ROW] "
    "AND [CURRENT ROW|UNBOUNDED FOLLOWING]",
    "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING",
]
ROW_FRAMES = [
    "ROWS [UNBOUNDED PRECEDING|CURRENT ROW|1 PRECEDING|6 PRECEDING|(SELECT 3) PRECEDING]",
    f"ROWS BETWEEN UNBOUNDED PRECEDING AND {OFFSET} [PRECEDING|FOLLOWING]",
    "ROWS BETWEEN [0|1|5|30] PRECEDING AND [0|1|5|30] [PRECEDING|FOLLOWING]",
    "ROWS BETWEEN [0|1|5|30] FOLLOWING AND [0|1|5|30] FOLLOWING",
    "ROWS BETWEEN [2 PRECEDING|CURRENT ROW] AND 2 FOLLOWING[|||| EXCLUDE CURRENT ROW]",
]
ID = Expression("a.id", "int")


class WindowGenerator(Generator):
    def rows(self) -> str:
        make = self.make
        make.may_fail = False
        make.columns = columns_of("a")
        conditions = [choose(self.rng, "[true|true|a.id % 7 <> 3|a.ref > 100]")]
        if make.outer:
            conditions.append(f"a.id % 50 <> {make.outer}")
        return f"FROM t a WHERE {' AND '.join(conditions)}"

    def key(self) -> str:
        if self.rng.random() < 0.3:
            return choose(self.rng, "[a.ref % 3|a.ref % 200|a.id / 4|a.id / 1500]")
        sql = self.make.expression(depth=self.rng.choice([0, 0, 0, 1])).sql
        return sql if "a." in sql else "a.ref"

    def terms(self, *counts: int) -> list[str]:
        return [self.key() + choose(self.rng, DIRECTION) for _ in range(self.rng.choice(counts))]

    def aggregate(self, total: bool) -> Expression:
        if total and self.rng.random() < 0.15:
            self.make.hazards += 2
            self.may_be_spared = True
            sql = "[sum(a.f8)|avg(a.f4)|sum(a.f4)|stddev(a.f4)|corr(a.f4, a.i2)|bit_xor(a.i4)]"
            return Expression(choose(self.rng, sql), "float")
        call = self.make.aggregate()
        call = replace(call, sql=call.sql.replace("(DISTINCT ", "(", 1))
        return replace(call, open=False, rounded=False) if total else call

    def call(self, total: bool) -> Expression:
        rng, make = self.rng, self.make
        dice = rng.random()
        if dice < 0.2:
            return Expression(choose(rng, "[rank|dense_rank|percent_rank|cume_dist]()"), "float")
        if dice < 0.65 or not total:
            return self.aggregate(total)
        value = make.expression(depth=rng.choice([0, 0, 1, 2]))
        other = make.column(value.family).sql
        template = rng.choice(
            [
                "[row_number()|ntile(1)|ntile(7)|ntile(3000)|ntile(NULL)]",
                "[lag|lead](VALUE[|, 0|, 2|, -3|, 2500|, NULL|, a.id % 3|, a.i2])",
                "[lag|lead](VALUE, [1|4|a.ref % 5 - 2], OTHER)",
                "[first_value(VALUE)|last_value(VALUE)|nth_value(VALUE, 3)]",
                "nth_value(VALUE, a.id % 4 + 1)",
            ]
        )
        sql = choose(rng, template).replace("OTHER", other).replace("VALUE", value.sql)
        return Expression(sql, value.family if "VALUE" in template else "int")

    def window(self, partition: str, total: bool) -> str:
        terms = self.terms(0, 1, 1, 2) + ([choose(self.rng, "a.id[| DESC]")] if total else [])
        frame = choose(self.rng, self.rng.choice(PEER_FRAMES + (ROW_FRAMES if total else [])))
        if "CURRENT ROW AND UNBOUNDED" in frame:  # On heap that can take quadratic time.
            partition = f"{partition}, a.id / 300" if partition else "PARTITION BY a.id / 300"
        if not terms:
            return f"({partition} {frame.replace('GROUPS', 'RANGE')})"
        return f"({partition} ORDER BY {', '.join(terms)} {frame})"

    def partition(self) -> str:
        keys = [self.key() for _ in range(self.rng.choice([0, 1, 1, 1, 2]))]
        return f"PARTITION BY {', '.join(keys)}" if keys else ""

    def windowed(self) -> Query:
        rng = self.rng
        self.features.add("window")
        source, partition = self.rows(), self.partition()
        outputs = [ID, self.make.expression(depth=0)]
        for _ in range(rng.choice([1, 1, 2, 3])):
            total = rng.random() < 0.7
            window = self.window(partition if rng.random() < 0.7 else self.partition(), total)
            for call in (self.call(total) for _ in range(rng.choice([1, 1, 2, 3]))):
                outputs.append(replace(call, sql=f"{call.sql} OVER {window}"))
        if rng.random() < 0.7:
            return Query(f"SELECT {listed(outputs)} {source}", outputs)
        rank = choose(rng, "[row_number()|rank()|dense_rank()|count(*)]")
        outputs.append(Expression(f"{rank} OVER {self.window(partition, True)}", "int"))
        condition = f"c{len(outputs)} {choose(rng, '[= 1|= 3|< 5|<= 2100|> 2]')}"
        sql = f"SELECT * FROM (SELECT {listed(outputs)} {source}) w WHERE {condition}"
        return Query(sql, outputs)

    def joined(self) -> Query:
        """A join's keys reach a window's or a DISTINCT ON's input, if it groups by them."""
        source = self.rows()
        inner = choose(
            self.rng,
            "[a.ref, a.id, count(*) OVER (PARTITION BY a.ref) n|"
            "a.ref, a.id, rank() OVER (PARTITION BY a.i2 ORDER BY a.ref) n|"
            "DISTINCT ON (a.ref) a.ref, a.id, 1 n]",
        )
        order = " ORDER BY a.ref, a.id DESC" if "DISTINCT" in inner else ""
        on = choose(self.rng, "w.[ref|ref|id] = u.[id|ref]")
        sql = f"SELECT w.* FROM (SELECT {inner} {source}{order}) w JOIN u ON {on}"
        return Query(sql, [ID, ID, ID])

    def firsts(self) -> Query:
        self.features.add("unique")
        source = self.rows()
        keys = [self.key() for _ in range(self.rng.choice([1, 1, 2]))]
        order = [key + choose(self.rng, DIRECTION) for key in dict.fromkeys(keys)]
        order += [term for term in self.terms(0, 1) if not any(key in term for key in keys)]
        outputs = [ID, self.make.expression(depth=1)]
        sql = f"SELECT DISTINCT ON ({', '.join(keys)}) {listed(outputs)} {source}"
        return Query(f"{sql} ORDER BY {', '.join(order)}, a.id", outputs, sort_keys=[0])

    def ordered(self) -> Query:
        self.features.add("sort")
        source = self.rows()
        outputs = [ID, *(self.make.expression(depth=1) for _ in range(self.rng.randint(0, 3)))]
        page = choose(self.rng, "[||| OFFSET 3| OFFSET 2500| OFFSET 4090 LIMIT 20]")
        order = ", ".join([*self.terms(1, 2, 3, 6), "a.id"])
        return Query(f"SELECT {listed(outputs)} {source} ORDER BY {order}{page}", outputs, [0])

    def query(self) -> Query:
        shapes = [self.windowed, self.firsts, self.ordered, self.joined]
        [shape] = self.rng.choices(shapes, [10, 2, 5, 1])
        self.make.outer = "o.n" if self.rng.random() < 0.08 else None
        query = shape()
        if self.make.outer:
            query = self.rescanned(query)
        query.may_be_spared = self.may_be_spared
        query.hazards = self.make.hazards
        query.parameters = self.make.parameters
        query.features = self.features
        return query
