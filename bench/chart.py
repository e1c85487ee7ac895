"""Draws the times of queries as SVG: a row for each query, and a mark for each engine."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, ROW, BOTTOM = 760, 170, 40, 84, 22, 34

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


def mark(x: float, y: float, engine: str) -> str:
    return f'<g transform="translate({x:.1f} {y:.0f})">{MARKS[engine]}</g>'


def draw(title: str, seconds: dict[str, dict[str, float]], legend: dict[str, str]) -> str:
    """Plot seconds[query][engine] on a logarithmic axis; the legend has each engine's label."""
    engines = [engine for engine in MARKS if engine in legend]
    powers = [math.log10(times[engine]) for times in seconds.values() for engine in engines]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = TOP + ROW * len(seconds)
    height = bottom + BOTTOM

    def x(time: float) -> float:
        return LEFT + (math.log10(time) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(20, 24, title, 'font-size="15" font-weight="bold"'),
    ]
    for number, engine in enumerate(reversed(engines)):
        left = LEFT + 180 * number
        parts += [mark(left, 58, engine), text(left + 14, 58, legend[engine])]
    for power in range(low, high + 1):
        tick = 10.0**power
        label = f"{tick:g} s" if power >= 0 else f"{tick * 1000:g} ms"
        parts.append(line(x(tick), TOP, x(tick), bottom, "#d0d7de"))
        parts.append(text(x(tick), bottom + 14, label, 'text-anchor="middle"'))
    for number, (query, times) in enumerate(seconds.items()):
        y = TOP + ROW * (number + 0.5)
        parts.append(line(LEFT, y, WIDTH - RIGHT, y, "#eaeef2"))
        parts.append(text(LEFT - 14, y, query, 'text-anchor="end"'))
        parts += [mark(x(times[engine]), y, engine) for engine in engines]
    return "\n".join([*parts, "</svg>\n"])
