"""The column types of random tables, and their ordinary and awkward values."""

import datetime
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

DEFINITIONS = """
DO $$ BEGIN
    CREATE COLLATION icu (provider = icu, locale = 'de');
    CREATE COLLATION ci (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN -- a server without ICU
    CREATE COLLATION icu FROM "POSIX";
    CREATE COLLATION ci FROM "POSIX";
END $$;
CREATE DOMAIN amount AS numeric(9, 3);
CREATE DOMAIN label AS text CHECK (VALUE <> 'never');
CREATE DOMAIN tally AS int;
CREATE FUNCTION same(anyelement) RETURNS anyelement STABLE PARALLEL SAFE COST 1
    LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad')"""

Draw = Callable[[Random], str]


@dataclass(frozen=True)
class Kind:
    """A column. Those of one family can stand for each other in an expression."""

    name: str
    family: str
    type: str
    ordinary: Draw
    awkward: list[str]
    loose: bool = False  # equal values can look different
    summable: bool = False  # floats whose sum is the same in any order

    def value(self, rng: Random, awkward_share: float) -> str:
        return rng.choice(self.awkward) if rng.random() < awkward_share else self.ordinary(rng)


def integer(limit: int) -> Draw:
    return lambda rng: str(rng.randint(-limit // 4, limit) >> rng.choice([0, 0, 4, 30]))


def extremes(bits: int) -> list[str]:
    top = 2 ** (bits - 1)
    return [str(n) for n in (-top, 1 - top, -1, 0, top // 2, top - 2, top - 1)]


def decimal(digits: int, *scales: int) -> Draw:
    def draw(rng: Random) -> str:
        limit = 10 ** rng.choice([1, 2, digits])
        return f"{rng.randrange(-limit // 3, limit)}e-{rng.choice(scales)}"

    return draw


def nines(precision: int, scale: int) -> list[str]:
    return [f"{sign}{'9' * precision}e-{scale}" for sign in "+-"] + ["0", "1", f"1e-{scale}"]


def word(pieces: int) -> Draw:
    parts = ["a", "A", "b", "B", "ab", "z", "ä", "Ä", "é", "語", " ", "%", "_", "1"]
    return lambda rng: "".join(rng.choices(parts, k=rng.randint(1, pieces)))


def moment(rng: Random) -> str:
    seconds = rng.randint(-(10**9), 10**9) // rng.choice([1, 100, 10**4])
    fraction = rng.choice([0, rng.randrange(10**6)])
    return str(datetime.datetime(2000, 1, 1) + datetime.timedelta(0, seconds, fraction))


def span(rng: Random) -> str:
    return f"{rng.randint(-2, 14)} mon {rng.randint(-31, 31)} day {rng.randint(-30, 30)} hour"


def one_of(*values: str) -> Draw:
    return lambda rng: rng.choice(values)


SPECIAL = ["NaN", "Infinity", "-Infinity", "0", "-0"]
NUMERICS = [*SPECIAL, "1", "1.0", "1.00", "0.000", "1e60", "1e-45", str(2**63), str(1 - 2**127)]
STRINGS = ["", " ", "a", "a ", "A", "e\u0301", "é", "\\", "a\tb"]
TEXTS = [*STRINGS, "prefix that is long a", "prefix that is long b", "ab" * 150, "12", "-7"]
DAYS = ["infinity", "-infinity", "2000-01-01", "1999-12-31", "2024-02-29", "0001-12-31 BC"]
MOMENTS = [*DAYS, "4000-03-01 BC", "290000-01-01", "2021-03-28 01:30", "1999-12-31 23:59:59.999999"]
SPANS = ["1 mon", "30 days", "720 hours", "0", "1 day -24 hours", "-0.000001 sec", "100 years"]

KINDS = [
    Kind("i2", "int", "int2", integer(100), extremes(16)),
    Kind("i4", "int", "int4", integer(30000), extremes(32)),
    Kind("i8", "int", "int8", integer(10**9), extremes(64)),
    Kind("tally", "int", "tally", integer(9), extremes(32)),
    Kind("f4", "float", "float4", decimal(6, 0, 3), [*SPECIAL, "3e38", "1e-40"], loose=True),
    Kind("f8", "float", "float8", decimal(15, 0, 9), [*SPECIAL, "-1e308", "5e-324"], loose=True),
    Kind("s4", "float", "float4", lambda r: str(r.randint(-8, 8) / 2), SPECIAL, True, True),
    Kind("s8", "float", "float8", lambda r: str(r.randint(-999, 999) / 8), SPECIAL, True, True),
    Kind("huge", "float", "float8", one_of("0", "1", "2"), ["1e308"], True, True),
    Kind("n", "numeric", "numeric", decimal(9, 0, 1, 2, 7), NUMERICS, loose=True),
    Kind("n0", "numeric", "numeric", decimal(17, 0), NUMERICS, loose=True),
    Kind("n12", "numeric", "numeric(12, 2)", decimal(7, 2), [*nines(12, 2), "NaN"]),
    Kind("n18", "numeric", "numeric(18, 4)", decimal(18, 4), nines(18, 4)),
    Kind("n38", "numeric", "numeric(38, 10)", decimal(25, 10), nines(38, 10)),
    Kind("amount", "numeric", "amount", decimal(5, 3), nines(9, 3)),
    Kind("b", "bool", "bool", one_of("t", "f"), ["f"]),
    Kind("s", "text", "text", word(12), TEXTS),
    Kind("v", "text", "varchar(8)", word(3), STRINGS),
    Kind("label", "text", "label", word(2), TEXTS),
    Kind("de", "icu", "text COLLATE icu", word(4), TEXTS),
    Kind("ci", "ci", "text COLLATE ci", word(3), TEXTS, loose=True),
    Kind("c", "char", "char(6)", word(3), STRINGS),
    Kind("bp", "char", "bpchar", word(2), STRINGS, loose=True),
    Kind("d", "date", "date", lambda r: moment(r)[:10], [*DAYS, "5000000-01-01"]),
    Kind("ts", "timestamp", "timestamp", moment, MOMENTS),
    Kind("tz", "timestamptz", "timestamptz", moment, MOMENTS),
    Kind("tm", "time", "time", lambda r: moment(r)[11:], ["00:00", "24:00"]),
    Kind("iv", "interval", "interval", span, SPANS, loose=True),
    Kind("uu", "uuid", "uuid", lambda r: str(uuid.UUID(int=r.getrandbits(128))), ["0" * 32]),
    Kind("bin", "bytea", "bytea", lambda r: "\\x" + r.randbytes(3).hex(), ["", "\\x00", "\\xff"]),
    Kind("mood", "mood", "mood", one_of("sad", "calm", "glad"), ["sad"]),
    Kind("list", "array", "int[]", lambda r: f"{{{r.randrange(4)},1}}", ["{}", "{NULL}"]),
    Kind("doc", "jsonb", "jsonb", lambda r: f'{{"k": {r.randrange(40)}}}', ["null", '{"k": "a"}']),
]

# id is unique and rises with the order of insertion; ref is the id of some row. Neither is updated.
KEYS = [Kind(name, "int", "int", integer(100), []) for name in ("id", "ref")]

Row = dict[str, str | None]


def quote(value: str | None) -> str:
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"


def column_values(rng: Random, kind: Kind, common: list[str], rows: int) -> Iterator[str | None]:
    """Yield stretches of unlike character, so that one column's chunks get different encodings."""
    has_awkward = rng.random() < 0.4
    while rows > 0:
        length = min(rows, rng.choice([rows, rng.randint(1, rows)]))
        rows -= length
        awkward_share = has_awkward * rng.choice([0, 0.002, 0.3])
        null_share = rng.choice([0, 0, 0, 0, 0.01, 0.2, 0.2, 0.9, 1])
        distinct = rng.choice([0, 0, 1, 30, 300, length, length])
        pool = [kind.value(rng, awkward_share) for _ in range(min(distinct, length))]
        if distinct != 1:
            pool += common + kind.awkward * (awkward_share > 0.1)
        values = rng.choices(pool, k=length)
        if rng.random() < 0.25:
            values.sort(key=float if kind.family == "int" else str)
        yield from (None if rng.random() < null_share else value for value in values)
