"""The figures of `benchmarks.orchestrators`, as a chart."""

from collections.abc import Iterator
from html import escape

from benchmarks._comparison import ENGINES, OURS, TIME_UNIT
from benchmarks.harness import Figure

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 390, 136, 2
MARGIN, HEADER, LABEL_WIDTH, BAR_WIDTH, LINE = 16, 44, 84, 215, 17
# Each panel has its own linear scale. Prefect would flatten the others, so its bar may be cut.
OFF_SCALE = ENGINES["prefect"]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(case: str, row: list[Figure]) -> Iterator[str]:
    yield text(0, 12, case, 'font-weight="bold"')
    scaled = [figure for figure in row if figure.column != OFF_SCALE] or row
    longest = max(figure.value for figure in scaled)
    for place, figure in enumerate(sorted(row, key=lambda figure: figure.value)):
        top = 21 + place * LINE
        share = figure.value / longest
        width = BAR_WIDTH * min(share, 1.05)
        colour = "#0969da" if figure.column == ENGINES[OURS] else "#afb8c1"
        yield text(0, top + 10, figure.column)
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="12" fill="{colour}"/>'
        if share > 1.05:
            cut = f"M{LABEL_WIDTH + BAR_WIDTH - 12} {top + 13}l6 -14"
            yield f'<path d="{cut}" stroke="#fff" stroke-width="4"/>'
        yield text(LABEL_WIDTH + width + 5, top + 10, figure.amount)


def svg(figures: list[Figure]) -> str:
    rows: dict[str, list[Figure]] = {}
    for figure in figures:
        if figure.unit == TIME_UNIT:
            rows.setdefault(figure.name, []).append(figure)
    width = COLUMNS * PANEL_WIDTH + MARGIN
    height = HEADER + -(-len(rows) // COLUMNS) * PANEL_HEIGHT
    title = "Time per no-op task. Shorter is better; each panel has its own scale."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="12" '
        'fill="#1f2328">',
        f"<title>{title}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(MARGIN, 26, title, 'font-size="14"'),
    ]
    for place, (case, row) in enumerate(rows.items()):
        line, column = divmod(place, COLUMNS)
        corner = f"{MARGIN + column * PANEL_WIDTH} {HEADER + line * PANEL_HEIGHT}"
        parts += [f'<g transform="translate({corner})">', *panel(case, row), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
