"""Compares two outcomes of a random query, tolerating only what PostgreSQL leaves open."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from random_queries import Query

Cells = tuple[str | None, ...]


@dataclass(frozen=True)
class Failure:
    sqlstate: str
    message: str


Outcome = list[Cells] | Failure


def interval_seconds(text: str) -> Fraction:
    """The length by which intervals are compared, from the ISO 8601 form."""
    days, _, time = text.partition("T")
    units = {"Y": 360 * 86400, "M": 30 * 86400, "D": 86400}, {"H": 3600, "M": 60, "S": 1}
    return sum(
        (
            Fraction(number) * seconds[unit]
            for part, seconds in zip((days, time), units, strict=True)
            for number, unit in re.findall(r"([-.\d]+)([A-Z])", part)
        ),
        Fraction(),
    )


def canonical(text: str | None, family: str) -> str | None:
    """Give equal values the same text."""
    if text is None:
        return None
    if family == "numeric" and "." in text:
        return text.rstrip("0").rstrip(".")
    if family == "float" and text == "-0":
        return "0"
    if family == "char":
        return text.rstrip(" ")
    if family == "ci":
        return unicodedata.normalize("NFC", text.lower())
    if family == "interval":
        return str(interval_seconds(text))
    return text


def close(a: str | None, b: str | None) -> bool:
    if a is None or b is None or a == b:
        return a == b
    return math.isclose(Decimal(a), Decimal(b), rel_tol=1e-9, abs_tol=1e-9)


def difference_in_rows(query: Query, expected: list[Cells], found: list[Cells]) -> str | None:
    """Compare rows that are in no order."""
    exact = [(n, output) for n, output in enumerate(query.outputs) if not output.rounded]
    rounded = [n for n, output in enumerate(query.outputs) if output.rounded]

    def identity(row: Cells) -> Cells:
        return tuple(canonical(row[n], each.family) if each.open else row[n] for n, each in exact)

    wanted, got = Counter(map(identity, expected)), Counter(map(identity, found))
    if wanted != got:
        return f"lacks {list(wanted - got)[:3]}, and has {list(got - wanted)[:3]}"
    for n in rounded:

        def place(row: Cells, n: int = n) -> tuple[str, float]:
            number = float(row[n] or "inf")
            return repr(identity(row)), -math.inf if math.isnan(number) else number

        for a, b in zip(sorted(expected, key=place), sorted(found, key=place), strict=True):
            if not close(a[n], b[n]):
                return f"has {b} in place of {a}"
    return None


def ties(query: Query, rows: list[Cells]) -> list[tuple[Cells, list[Cells]]]:
    """Divide rows into runs with equal sort keys."""

    def key(row: Cells) -> Cells:
        return tuple(canonical(row[n], query.outputs[n].family) for n in query.sort_keys)

    return [(value, list(run)) for value, run in itertools.groupby(rows, key)]


def difference_in_errors(query: Query, expected: Outcome, found: Outcome) -> str | None:
    if not isinstance(expected, Failure):
        return f"fails with {found}"
    if not isinstance(found, Failure):
        return None if query.may_be_spared else f"doesn't fail with {expected}"
    if query.hazards > 1 and is_data_error(found):
        return None
    return f"fails with {found} in place of {expected}"


def is_data_error(failure: Failure) -> bool:
    """Whether a value can be the cause. Casting NaN to an integer is "not supported"."""
    return failure.sqlstate.startswith(("22", "0A"))


def difference(query: Query, expected: Outcome, found: Outcome) -> str | None:
    """Say what is wrong with the outcome found, if anything."""
    if expected == found:
        return None
    if isinstance(expected, Failure) or isinstance(found, Failure):
        return difference_in_errors(query, expected, found)
    if len(expected) != len(found):
        rows = difference_in_rows(query, expected, found)
        return f"has {len(found)} rows in place of {len(expected)}: {rows}"
    wanted, got = ties(query, expected), ties(query, found)
    for n, ((key, rows), (found_key, found_rows)) in enumerate(zip(wanted, got, strict=True)):
        if key != found_key or len(rows) != len(found_rows):
            return f"sorts {len(found_rows)} of {found_key} in place of {len(rows)} of {key}"
        is_cut = (n == 0 and query.cuts_first) or (n == len(wanted) - 1 and query.cuts_last)
        if not is_cut and (problem := difference_in_rows(query, rows, found_rows)):
            return problem
    return None
