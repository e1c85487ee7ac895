"""Draws the times of queries as SVG: a line for each query, and a mark for each engine."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW, BOTTOM = 760, 170, 40, 84, 22, 34
COLUMN_HEIGHT, COLUMN_MARGIN = 200, 64

# Seconds, by query and then by engine.
Times = dict[str, dict[str, float]]

# Shapes differ too, for readers who can't tell the colours apart.
MARKS = {
    "heap": '<rect x="-4" y="-4" width="8" height="8" fill="#8c959f"/>',
    "DuckDB": '<path d="M0 -7L7 0L0 7L-7 0Z" fill="#e69f00"/>',
    "fuse": '<circle r="4.5" fill="#0969da"/>',
}


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {attributes}>{escape(content)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'


def mark(x: float, y: float, engine: str, size: float = 1) -> str:
    return f'<g transform="translate({x:.1f} {y:.0f}) scale({size:.2g})">{MARKS[engine]}</g>'


def decades(seconds: Times) -> range:
    """Return the powers of ten that a logarithmic axis needs."""
    powers = [
        math.log10(time) for times in seconds.values() for e, time in times.items() if e in MARKS
    ]
    return range(math.floor(min(powers)), math.ceil(max(powers) + 1e-9) + 1)


def place(time: float, axis: range) -> float:
    """Return how far along an axis a time lies, from 0 to 1."""
    return (math.log10(time) - axis[0]) / (axis[-1] - axis[0])


def tick(power: int) -> str:
    return f"{10.0**power:g} s" if power >= 0 else f"{10.0**power * 1000:g} ms"


def picture(title: str, height: int, legend: dict[str, str], parts: list[str]) -> str:
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(20, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for number, engine in enumerate(each for each in reversed(MARKS) if each in legend):
        left = LEFT + 180 * number
        head += [mark(left, 58, engine), text(left + 14, 58, legend[engine])]
    return "\n".join([*head, *parts, "</svg>\n"])


def draw(title: str, seconds: Times, legend: dict[str, str]) -> str:
    """Plot seconds[query][engine] in rows; the legend has each engine's label."""
    axis = decades(seconds)
    bottom = TOP + ROW * len(seconds)

    def x(time: float) -> float:
        return LEFT + place(time, axis) * (WIDTH - LEFT - RIGHT)

    parts = []
    for power in axis:
        parts.append(line(x(10.0**power), TOP, x(10.0**power), bottom, "#d0d7de"))
        parts.append(text(x(10.0**power), bottom + 14, tick(power), 'text-anchor="middle"'))
    for number, (query, times) in enumerate(seconds.items()):
        y = TOP + ROW * (number + 0.5)
        parts.append(line(LEFT, y, WIDTH - RIGHT, y, "#eaeef2"))
        parts.append(text(LEFT - 14, y, query, 'text-anchor="end"'))
        parts += [mark(x(times[engine]), y, engine) for engine in MARKS if engine in legend]
    return picture(title, bottom + BOTTOM, legend, parts)


def draw_columns(title: str, seconds: Times, legend: dict[str, str]) -> str:
    """The same in columns, for many queries with short names."""
    axis = decades(seconds)
    bottom = TOP + COLUMN_HEIGHT
    step = (WIDTH - 2 * COLUMN_MARGIN) / len(seconds)

    def y(time: float) -> float:
        return bottom - place(time, axis) * COLUMN_HEIGHT

    parts = []
    for power in axis:
        parts.append(
            line(COLUMN_MARGIN, y(10.0**power), WIDTH - COLUMN_MARGIN, y(10.0**power), "#d0d7de")
        )
        parts.append(text(COLUMN_MARGIN - 8, y(10.0**power), tick(power), 'text-anchor="end"'))
    for number, (query, times) in enumerate(seconds.items()):
        x = COLUMN_MARGIN + step * (number + 0.5)
        if number % math.ceil(ROW / step) == 0:
            parts.append(line(x, TOP, x, bottom, "#eaeef2"))
            parts.append(text(x, bottom + 14, query, 'text-anchor="middle"'))
        size = min(step / 11, 1)
        parts += [mark(x, y(times[engine]), engine, size) for engine in MARKS if engine in legend]
    return picture(title, bottom + BOTTOM, legend, parts)
