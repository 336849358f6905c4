"""The chart of docs/performance.md: a panel of bars for each case."""

from html import escape

from .cases import Metric
from .report import Row, quantity
from .systems import SYSTEMS

COLUMNS, PANEL_WIDTH, MARGIN = 2, 430, 20
NAME_WIDTH, BAR_WIDTH, LINE = 60, 270, 20
GYRE_COLOUR, PEER_COLOUR = "#0b6e99", "#a9b3bc"


def _panel(row: Row, x: int, y: int) -> list[str]:
    """Each panel has its own scale, from zero."""
    values = {name: value for name in row.series if (value := row.value(name))}
    better = "longer" if row.case.metric is Metric.RATE else "shorter"
    shapes = [
        f'<text x="{x}" y="{y + 14}"><tspan font-weight="bold">{escape(row.title)}'
        f'</tspan><tspan dx="8" font-size="11" fill="#59636e">{better} is better'
        "</tspan></text>"
    ]
    for line, (name, value) in enumerate(values.items(), start=1):
        top, left = y + line * LINE + 2, x + NAME_WIDTH
        width = max(1, round(BAR_WIDTH * value / max(values.values())))
        colour = GYRE_COLOUR if name == "gyre" else PEER_COLOUR
        shapes += [
            f'<text x="{x}" y="{top + 12}">{SYSTEMS[name].title}</text>',
            f'<rect x="{left}" y="{top}" width="{width}" height="15" fill="{colour}"/>',
            f'<text x="{left + width + 6}" y="{top + 12}">'
            f"{quantity(value, row.case.metric)}</text>",
        ]
    return shapes


def svg(rows: list[Row]) -> str:
    shapes: list[str] = []
    y = MARGIN
    for first in range(0, len(rows), COLUMNS):
        band = rows[first : first + COLUMNS]
        for column, row in enumerate(band):
            shapes += _panel(row, MARGIN + column * PANEL_WIDTH, y)
        y += (max(len(row.series) for row in band) + 1) * LINE + MARGIN
    width = COLUMNS * PANEL_WIDTH + MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
            f'viewBox="0 0 {width} {y}" font-family="sans-serif" font-size="13" '
            'fill="#1f2328">',
            "<title>Gyre beside its peers</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
