"""Random expressions and aggregate calls, with what a comparison needs to know about them."""

import re
from dataclasses import dataclass, replace
from random import Random

from random_values import KINDS, Kind, quote


@dataclass(frozen=True)
class Expression:
    sql: str
    family: str
    loose: bool = False  # equal values can look different, as 1.0 and 1.00 do
    summable: bool = False  # floats whose sum is the same in any order
    open: bool = False  # any one of the equal values is right
    rounded: bool = False  # the last digits depend on the order of the rows


# In a template, {family} is any expression of that family, {T} is one of the template's own, and
# [a|b] is a choice. Each leading ! is a kind of error that it can raise; ~ makes a numeric loose.
COMPARE = "[=|=|<>|<|<=|>|>=]"
UNITS = "[year|quarter|month|week|day|hour|minute|second]"
FIELDS = "[year|quarter|month|week|day|dow|isodow|doy|isoyear|decade|century|epoch]"
STRIDE = "'[7 ms|5 min|1 day 1 s|1000 days]'"
PATTERN = "'[%|][a|A|ab|ä|_|\\%|a%b|語_|][%|]'"
REGEX = "'[|^][a|A|ab|ä|語|a?|(b)][|.*|.|b+|b*|\\w|%][|a|b][|$]'"
ANY_FAMILY = [
    "~CASE WHEN {bool} THEN {T} ELSE {T} END",
    "~CASE WHEN {bool} THEN {T} WHEN {bool} THEN {T} END",
    "~CASE {int} WHEN {int} THEN {T} WHEN 0 THEN {T} ELSE {T} END",
    "~[coalesce|coalesce|nullif|greatest|least]({T}, {T})",
]
STRINGS = [
    "[lower|upper|btrim|ltrim|rtrim|reverse]({T})",
    "[btrim|ltrim|rtrim]({T}, '[a|b A|ä]')",
    "[left|right]({T}, [-2|-1|0|1|3|9])",
    "substr({T}, [-1|0|1|2|10][|, 0|, 1|, 4])",
    "!substr({T}, ({int} % 4)::int, ({int} % 9)::int)",
    "{T} || {T}",
]
# Only deterministic collations can search.
SEARCHES = [
    "replace({T}, [{T}|'a'|'ä'|''], [{T}|''|'xyz'])",
    "split_part({T}, [{T}|'a'|'b'|' '], [1|2|3|-1|-2])",
    f"regexp_replace({{T}}, {REGEX}, '<\\&>'[|, 'g'|, 'i'])",
    f"substring({{T}} FROM {REGEX})",
]
TEMPLATES = {
    "int": [
        *["!{int} [+|-|*] {int}"] * 3,
        "!!{int} / {int}",
        "!{int} % {int}",
        "{int} [/|%] [2|7|-3|1000]",
        "!{int} / nullif({int}, 0)",
        "![-|abs]({int})",
        "!{int}::[int2|int4]",
        "{int}::int8",
        "{int} & {int}",
        "!!{numeric}::[int4|int8]",
        "!{float}::[int2|int4|int8]",
        "{bool}::int",
        "[length|octet_length]({[text|text|char|ci|bytea]})",
        "strpos({text}, [{text}|'a'|'ä'])",
        "!{date} - {date}",
        "!!CASE WHEN {bool} THEN {text}::int END",
        "({array})[[1]]",
    ],
    "float": [
        "!{float} [+|-] {[float|float|int]}",
        "!!{float} [*|/] {[float|float|numeric]}",
        "[-|abs|floor|ceil|round|trunc]({float})",
        "{[int|numeric|float]}::float8",
        "!!{[int|float]}::float4",
        "!sqrt({float})",
        f"date_part('{FIELDS}', {{[timestamp|timestamptz]}})",
    ],
    "numeric": [
        *["{numeric} [+|-|*] {[numeric|numeric|int]}"] * 5,
        "{numeric} * (1 [+|-] {numeric})",
        *["!~{numeric} [/|/|%] {[numeric|int]}"] * 2,
        "~{numeric} / [2|-3|0.04|100|7e10]",
        "~floor(extract(epoch FROM {[timestamp|timestamptz]}) / 300)",
        "[-|abs|ceil|floor|sign]({numeric})",
        "[round|trunc]({numeric}, [-1|0|1|5])",
        "{int}::numeric",
        "!{[numeric|int]}::numeric([10, 1|20, 6|38, 0])",
        f"~extract({FIELDS} FROM {{[date|timestamp|timestamptz]}})",
        "~extract([hour|minute|second|milliseconds|epoch] FROM {[timestamp|time|interval]})",
    ],
    "text": [
        *STRINGS,
        *SEARCHES,
        "concat({[text|char|int]}, '-', {[text|char|int|date]})",
        "to_char(date_trunc('month', {timestamp}), 'YYYY-MM')",
        "{[int|numeric|float|char|date|bool|mood|uuid]}::text",
        "{text}::varchar(2)",
        "{jsonb} ->> 'k'",
        "md5({text})",
    ],
    "icu": STRINGS + SEARCHES,
    "ci": STRINGS,
    "char": ["{[text|char]}::char([1|3|12])"],
    "date": ["!{date} [+|-] [1|365|2000000000]", "{[timestamp|timestamptz]}::date"],
    "timestamp": [
        *[f"date_trunc('{UNITS}', {{timestamp}})"] * 3,
        "date_trunc('[decade|century|milliseconds]', {timestamp})",
        f"!!date_bin({STRIDE}, {{timestamp}}, {{timestamp}})",
        "!!{[timestamp|date]} [+|-] {interval}",
        "!{[date|timestamptz]}::timestamp",
        "{timestamptz} AT TIME ZONE 'Asia/Kolkata'",
    ],
    "timestamptz": [
        f"date_trunc('{UNITS}', {{timestamptz}})",
        f"!!date_bin({STRIDE}, {{timestamptz}}, {{timestamptz}})",
        "!!to_timestamp({[float|int]})",
        "!!{timestamptz} [+|-] {interval}",
        "!{[date|timestamp]}::timestamptz",
    ],
    "interval": [
        "{interval} [+|-] {interval}",
        "{time} - {time}",
        "!!{timestamp} - {timestamp}",
        "!!{timestamptz} - {timestamptz}",
    ],
    "bool": [
        *["{bool} [AND|OR] {bool}"] * 4,
        "NOT {bool}",
        "{bool} IS [|NOT] [TRUE|FALSE|UNKNOWN]",
    ],
}
# Here {T} is any family, and {V} a value of it.
PREDICATES = [
    *[f"{{T}} {COMPARE} {{V}}"] * 6,
    f"{{V}} {COMPARE} {{T}}",
    *[f"{{T}} {COMPARE} {{T}}"] * 2,
    f"{{[int|numeric|float]}} {COMPARE} {{[int|numeric|float]}}",
    f"{{[date|timestamp|timestamptz]}} {COMPARE} {{[date|timestamp|timestamptz]}}",
    "{T} [|NOT] BETWEEN {V} AND {V}",
    "{T} [|NOT] IN ({V}, {V}, {[V|T]})",
    "{T} IS [|NOT] NULL",
    "{T} IS [|NOT] DISTINCT FROM {T}",
    f"{{[text|text|icu|char]}} [|NOT] [LIKE|LIKE|ILIKE] {PATTERN}",
    f"!{{ci}} LIKE {PATTERN}",
    f"{{[text|text|icu|char]}} [~|~|!~|~*] {REGEX}",
    "starts_with({text}, [{text}|'a'])",
]
# Those with kernels of their own come most often.
FAMILIES = [kind.family for kind in KINDS] + ["int", "int", "date", "timestamp", "timestamptz"] * 2
UNORDERED = {"bool", "uuid", "bytea", "jsonb"}  # without min and max
ALWAYS_LOOSE = {"float", "ci", "char", "interval"}


def choose(rng: Random, template: str) -> str:
    """Make a template's choices. [[1]] stands for a subscript."""
    return re.sub(r"\[([^][]+|\[\d\])\]", lambda m: rng.choice(m[1].split("|")), template)


def columns_of(alias: str) -> list[Expression]:
    return [
        Expression(f"{alias}.id", "int"),
        Expression(f"{alias}.ref", "int"),
        *(Expression(f"{alias}.{k.name}", k.family, k.loose, k.summable) for k in KINDS),
    ]


def listed(expressions: list[Expression]) -> str:
    return ", ".join(f"{each.sql} AS c{n}" for n, each in enumerate(expressions, 1))


class Expressions:
    """Makes the expressions of one query, and keeps its parameters."""

    def __init__(self, rng: Random, common: dict[str, list[str]]) -> None:
        self.rng = rng
        self.common = common
        self.columns: list[Expression] = []
        self.outer: str | None = None  # an integer from an outer query
        self.parameters: list[tuple[str, str]] = []  # type and value
        self.parameter_share = rng.choice([0, 0, 0, 0.5])
        self.max_depth = rng.choice([0, 1, 2, 2])  # Shortcuts apply only to simple queries.
        self.may_fail = False
        self.hazards = 0  # how many different errors the expressions so far can raise

    def value(self, family: str) -> Expression:
        """A constant, a parameter or an uncorrelated subquery."""
        rng = self.rng
        if family == "int" and self.outer and rng.random() < 0.5:
            return Expression(self.outer, family)
        kind = rng.choice([kind for kind in KINDS if kind.family == family])
        choices = [rng.choice(self.common[kind.name]), kind.value(rng, 0.4), None]
        [value] = rng.choices(choices, [20, 12, 1])
        sql = self.literal(kind, value)
        if rng.random() < 0.06:
            sql = choose(rng, "[(SELECT |same(]") + sql + ")"
        return Expression(sql, family, kind.loose)

    def literal(self, kind: Kind, value: str | None) -> str:
        """A constant or a parameter."""
        type_name = kind.type.partition(" COLLATE")[0]
        sql = f"{quote(value)}::{type_name}"
        if self.rng.random() >= self.parameter_share:
            return sql
        self.parameters.append((type_name, sql))
        return f"${len(self.parameters)}"

    def column(self, family: str) -> Expression:
        if columns := [column for column in self.columns if column.family == family]:
            return self.rng.choice(columns)
        null_test = f"{self.rng.choice(self.columns).sql} IS NULL"
        case = self.fill("~CASE WHEN @ THEN {V} ELSE {V} END", family, family, 0)
        return replace(case, sql=case.sql.replace("@", null_test, 1))

    def fill(self, template: str, family: str, own: str, depth: int) -> Expression:
        """Fill in a template. Its first operand always depends on a column."""
        operands: list[Expression] = []

        def operand(match: re.Match[str]) -> str:
            wanted = own if match[1] in ("T", "V") else match[1]
            if match[1] == "V" or (operands and wanted != "bool" and self.rng.random() < 0.4):
                operands.append(self.value(wanted))
            else:
                operands.append(self.expression(wanted, depth))
            return operands[-1].sql

        body = template.lstrip("!~")
        marks = template.removesuffix(body)
        self.hazards += marks.count("!")
        sql = re.sub(r"\{(\w+)\}", operand, choose(self.rng, body))
        uneven = "~" in marks or any(each.loose for each in operands)
        loose = family in ALWAYS_LOOSE or (family == "numeric" and uneven)
        return Expression(f"({sql})", family, loose)

    def pick(self, templates: list[str]) -> str:
        return self.rng.choice([t for t in templates if self.may_fail or not t.startswith("!")])

    def expression(self, family: str | None = None, depth: int = 2) -> Expression:
        rng = self.rng
        family = family or rng.choice(FAMILIES)
        depth = min(depth, self.max_depth + self.may_fail)
        if family == "bool" and rng.random() < (0.6 if depth > 0 else 0.85):
            return self.fill(self.pick(PREDICATES), family, rng.choice(FAMILIES), depth - 1)
        if depth <= 0 or (family != "bool" and rng.random() < 0.45):
            return self.column(family)
        own = TEMPLATES.get(family, [])
        template = self.pick(own if own and rng.random() < 0.8 else ANY_FAMILY)
        return self.fill(template, family, family, depth - 1)

    def aggregate(self) -> Expression:
        """A call that belongs to this query, as one of outer values alone would not."""
        while True:
            call = self.call()
            is_outer = self.outer and self.outer in call.sql
            if not is_outer or any(column.sql in call.sql for column in self.columns):
                return call

    def call(self) -> Expression:
        rng = self.rng
        distinct = "DISTINCT " if rng.random() < 0.15 else ""
        function = choose(
            rng,
            "[count(*)|count|count|sum|sum|sum|avg|avg|min|max|min|max|bool_and|bool_or|"
            + rng.choice(["var_pop", "var_samp", "stddev_pop", "stddev_samp"])
            + "]",
        )
        where = f" FILTER (WHERE {self.expression('bool', 1).sql})" if rng.random() < 0.2 else ""
        if function == "count(*)":
            return Expression(f"count(*){where}", "int")
        argument = self.argument(function)
        sql = f"{function}({distinct}{argument.sql}){where}"
        if function == "count":
            return Expression(sql, "int")
        if function in ("min", "max", "bool_and", "bool_or"):
            return Expression(sql, argument.family, argument.loose, open=argument.loose)
        family = "numeric" if argument.family == "int" else argument.family
        # Which of 1.0 and 1.00 DISTINCT keeps decides a sum's scale, and a quotient's last digits.
        is_open = bool(distinct) and argument.loose
        rounded = (family == "float" and function not in ("sum", "avg")) or (
            is_open and family == "numeric" and function != "sum"
        )
        if is_open and family == "interval":
            sql, is_open = f"{function}({argument.sql}){where}", False
        return Expression(sql, family, loose=True, open=is_open, rounded=rounded)

    def argument(self, function: str) -> Expression:
        rng = self.rng
        if function == "count":
            return self.expression(depth=1)
        if function in ("min", "max"):
            return self.expression(rng.choice([f for f in FAMILIES if f not in UNORDERED]), 1)
        if function.startswith("bool"):
            return self.expression("bool", 1)
        floats = [
            column
            for column in self.columns
            if column.summable and (self.may_fail or "huge" not in column.sql)
        ]
        if floats and rng.random() < 0.25:
            column = rng.choice(floats)
            self.hazards += "huge" in column.sql
            return column
        if function in ("sum", "avg") and rng.random() < 0.05:
            return self.column("interval")
        return self.expression(rng.choice(["int", "numeric"]))
