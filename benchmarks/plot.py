"""The docs' plots, as SVG."""

import math
from statistics import median
from typing import Any
from xml.sax.saxutils import escape

from byheart.bench.comparison import Comparison

WIDTH, ROW, TOP = 760, 20, 50
LEFT, RIGHT = 200, 570  # of the bars
AHEAD, BEHIND, INK, GRID = "#2166ac", "#c2410c", "#222", "#ddd"
CENTRED = 'text-anchor="middle"'


def plot(groups: dict[str, list[Comparison]]) -> str:
    """A bar for each comparison with the peers. The scale is logarithmic: half is as long as double."""
    speedups = [speedup for group in groups.values() for each in group for speedup in each.speedups]
    least = min(-1, math.floor(math.log2(min(speedups))))
    most = max(1, math.ceil(math.log2(max(speedups))))
    bottom = TOP + ROW * sum(len(group) + 1 for group in groups.values())

    def x(speedup: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (math.log2(speedup) - least) / (most - least), 1)

    shapes = []
    for power in range(least, most + 1):
        shapes.append(line(x(2**power), TOP - 4, x(2**power), bottom, GRID if power else INK))
        shapes.append(text(x(2**power), TOP - 9, f"{2**power:g}x", CENTRED))
    y = TOP
    for heading, group in groups.items():
        shapes.append(text(10, y + 14, heading, 'font-weight="bold"'))
        y += ROW
        for comparison in group:
            middle = median(comparison.speedups)
            start, end = sorted((x(1), x(middle)))
            colour = AHEAD if middle >= 1 else BEHIND
            shapes += [
                text(20, y + 14, comparison.measure),
                f'<rect x="{start}" y="{y + 3}" width="{end - start:.1f}" height="14" fill="{colour}"/>',
                line(x(min(comparison.speedups)), y + 10, x(max(comparison.speedups)), y + 10, INK),
                text(RIGHT + 12, y + 14, f"{middle:.2f}x {comparison.best_peer}"),
            ]
            y += ROW
    title = "byheart's speed over the best peer's: the median and the range of the turns"
    return svg(title, shapes, bottom + 10)


def learning_curve(points: list[dict[str, Any]]) -> str:
    """Accuracy and cost by the number of rows taught, which doubles from point to point."""
    left, right, top, bottom = 60, 560, 45, 245

    def x(place: int) -> float:
        return round(left + (right - left) * place / (len(points) - 1), 1)

    def y(share: float) -> float:
        return round(bottom - (bottom - top) * share, 1)

    shapes = [text((left + right) / 2, bottom + 38, "Rows taught", CENTRED)]
    for share in (0, 0.25, 0.5, 0.75, 1):
        shapes.append(line(left, y(share), right, y(share), GRID if share else INK))
        shapes.append(text(left - 20, y(share) + 4, f"{share:.0%}", 'text-anchor="end"'))
    shapes += [text(x(at), bottom + 18, f"{point['taught']:,}", CENTRED) for at, point in enumerate(points)]
    for name, colour, shares in (
        ("Right answers", AHEAD, [point["right"] / point["rows"] for point in points]),
        ("Rows that need the model", BEHIND, [point["model share"] for point in points]),
    ):
        corners = " ".join(f"{x(at)},{y(share)}" for at, share in enumerate(shares))
        shapes.append(f'<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        for at, share in enumerate(shares):
            shapes.append(text(x(at), y(share) - 8, f"{share:.0%}", f'{CENTRED} fill="{colour}"'))
        shapes.append(text(right + 20, y(shares[-1]) + 4, name, f'fill="{colour}"'))
    return svg("Sorting a bank's messages into 77 intents, as more rows are taught", shapes, bottom + 50)


def svg(title: str, shapes: list[str], height: int) -> str:
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    font = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(10, 20, title),
    ]
    return "\n".join([*head, *shapes, "</svg>\n"])


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}" stroke="{colour}"/>'
