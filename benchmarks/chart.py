"""Draw the samples that `benchmarks.orchestrators --save` wrote, and print them as a table."""

import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TextIO

import click

from benchmarks._comparison import ENGINES, OURS, Sample, fastest
from benchmarks._peers import ROOT

Rows = dict[str, dict[str, Sample]]

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 390, 136, 2
MARGIN, HEADER, LABEL_WIDTH, BAR_WIDTH, LINE = 16, 44, 84, 215, 17
# Each panel has its own linear scale. Prefect would flatten the others, so its bar may be cut.
OFF_SCALE = "prefect"


def microseconds(sample: Sample) -> str:
    return f"{sample.seconds_per_task * 1e6:,.0f} µs"


def cell(row: dict[str, Sample], engine: str) -> str:
    sample = row.get(engine)
    if sample is None:
        return ""
    if engine == OURS or OURS not in row:
        return microseconds(sample)
    ratio = sample.seconds_per_task / row[OURS].seconds_per_task
    note = f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
    if sample.target:
        note += f"; target {sample.target:g}, {'met' if ratio >= sample.target else '**missed**'}"
    return f"{microseconds(sample)} ({note})"


def table(rows: Rows) -> str:
    engines = [engine for engine in ENGINES if any(engine in row for row in rows.values())]
    lines = [["Work", *map(ENGINES.get, engines)], ["---"] * (len(engines) + 1)]
    lines += [[case, *(cell(row, engine) for engine in engines)] for case, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def panel(case: str, row: dict[str, Sample]) -> Iterator[str]:
    yield text(0, 12, case, 'font-weight="bold"')
    scaled = [sample for sample in row.values() if sample.engine != OFF_SCALE] or row.values()
    longest = max(sample.seconds_per_task for sample in scaled)
    for place, sample in enumerate(sorted(row.values(), key=lambda s: s.seconds_per_task)):
        top = 21 + place * LINE
        share = sample.seconds_per_task / longest
        width = BAR_WIDTH * min(share, 1.05)
        colour = "#0969da" if sample.engine == OURS else "#afb8c1"
        yield text(0, top + 10, ENGINES[sample.engine])
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="12" fill="{colour}"/>'
        if share > 1.05:
            cut = f"M{LABEL_WIDTH + BAR_WIDTH - 12} {top + 13}l6 -14"
            yield f'<path d="{cut}" stroke="#fff" stroke-width="4"/>'
        yield text(LABEL_WIDTH + width + 5, top + 10, microseconds(sample))


def svg(rows: Rows) -> str:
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


@click.command(help=__doc__)
@click.argument("saved", type=click.File())
@click.option(
    "--svg",
    "target",
    type=click.Path(dir_okay=False, path_type=Path),
    default=ROOT / "docs/performance.svg",
    help="Default: docs/performance.svg.",
)
def main(saved: TextIO, target: Path) -> None:
    report = json.load(saved)
    rows = fastest([Sample(**sample) for sample in report["samples"]])
    target.write_text(svg(rows), encoding="utf-8")
    click.echo(table(rows))
    if sizes := [row["prefect"].tasks for row in rows.values() if "prefect" in row]:
        click.echo(f"\nPrefect ran at most {max(sizes)} tasks of each kind of work.")
    click.echo(
        "\nTime per task; in brackets, that time over ours. "
        f"Best of {report['rounds']}. {report['machine']}."
    )


if __name__ == "__main__":
    main()
