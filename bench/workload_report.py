"""The analytic workload's scores, and its results as Markdown."""

import statistics
from dataclasses import dataclass

import chart
from common import MEGABYTE, format_table
from query_memory import Peak

# As in ClickBench's score, so that the fastest queries don't decide it.
SCORE_OFFSET_SECONDS = 0.010
UPDATED = "fuse, updated"

Times = chart.Times


@dataclass
class Load:
    seconds: float
    size: int


def engines_of(times: Times) -> list[str]:
    return list(next(iter(times.values())))


def baseline_of(times: Times) -> str:
    """Return the engine that scores are relative to."""
    return next(name for name in ("DuckDB", "heap", "fuse") if name in engines_of(times))


def ratios(times: Times, engine: str, baseline: str) -> dict[str, float]:
    return {
        query: (row[engine] + SCORE_OFFSET_SECONDS) / (row[baseline] + SCORE_OFFSET_SECONDS)
        for query, row in times.items()
    }


def score(times: Times, engine: str) -> float:
    return statistics.geometric_mean(ratios(times, engine, baseline_of(times)).values())


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.1f}"


def describe_loads(loads: dict[str, Load]) -> str:
    rows = [
        ["load, s", *(f"{load.seconds:.1f}" for load in loads.values())],
        ["size, MB", *(f"{load.size / MEGABYTE:,.0f}" for load in loads.values())],
    ]
    return format_table(["", *loads], rows)


def describe_times(title: str, times: Times, notes: dict[str, dict[str, str]] | None = None) -> str:
    """Make a table and its summary. The notes are further columns, by heading and then by query."""
    notes = notes or {}
    engines, baseline = engines_of(times), baseline_of(times)
    ratio = ratios(times, "fuse", baseline)
    rows = [
        [query, *(milliseconds(row[engine]) for engine in engines), f"{ratio[query]:.2f}"]
        + [column[query] for column in notes.values()]
        for query, row in times.items()
    ]
    rows.append(["**score**", *(f"**{score(times, engine):.2f}**" for engine in engines)])
    rows[-1] += [""] * (1 + len(notes))
    worst = max(ratio, key=lambda query: ratio[query])
    summary = [
        f"Fuse scores {score(times, 'fuse'):.2f} against {baseline}. "
        f"Its worst ratio of time + 10 ms is {ratio[worst]:.2f}, on `{worst}`."
    ]
    if "heap" in engines:
        slower = [f"`{query}`" for query, row in times.items() if row["fuse"] > row["heap"]]
        summary.append(f"It is slower than heap on {', '.join(slower) or 'no query'}.")
    if UPDATED in engines:
        factor = score(times, UPDATED) / score(times, "fuse")
        summary.append(f"With 5% of the rows updated, its score is {factor:.2f} times that.")
    table = format_table([f"{title}, ms", *engines, f"fuse / {baseline}", *notes], rows)
    return "\n".join([table, "", *summary])


def describe_growth(before: Times, after: Times, peaks: dict[str, Peak], limit: int) -> str:
    header = ["ten times the rows"]
    for engine in engines_of(after):
        header += [f"{engine}, ms", "growth"]
    rows = []
    for query, row in after.items():
        cells = [query]
        for engine, seconds in row.items():
            cells += [milliseconds(seconds), f"{seconds / before[query][engine]:.1f}"]
        peak = peaks[query]
        rows.append([*cells, *(f"{size / MEGABYTE:,.0f}" for size in (peak.private, peak.total))])
    over = [
        f"`{query}`"
        for query, peak in peaks.items()
        if peak.private > limit or peak.total > limit * peak.processes
    ]
    return (
        f"{format_table([*header, 'largest process, MB', 'all, with shared, MB'], rows)}\n\n"
        f"Fuse scores {score(after, 'fuse'):.2f} against {baseline_of(after)}. "
        f"A hash table may take {limit // MEGABYTE} MB in each process; "
        f"memory exceeds that on {', '.join(over) or 'no query'}."
    )


def draw(times: Times, rows: int) -> str:
    legend = {name: f"{name}, score {score(times, name):.2f}" for name in engines_of(times)}
    return chart.draw(f"Query times at {rows:,} rows a table (left is faster)", times, legend)
