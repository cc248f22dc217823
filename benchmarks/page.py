"""Put the figures of the last run of each benchmark into the manual, and draw the chart.

A table follows a line `<!-- benchmarks.NAME -->` in any page, and is replaced whole.
"""

import json
import re

import click

from benchmarks._chart import svg
from benchmarks.harness import ROOT, SAVED, Figure

DOCS = ROOT / "docs"
_TABLE = re.compile(r"^<!-- benchmarks\.(\w+) -->\n(?:\n(?:\|.*\n)+)?", re.MULTILINE)


def with_target(figure: Figure) -> str:
    if not figure.target:
        return figure.amount
    verdict = ", **missed**" if figure.is_short else ""
    return f"{figure.amount} ({'goal' if figure.is_goal else 'target'} {figure.target}{verdict})"


def table(figures: list[Figure]) -> str:
    columns = list(dict.fromkeys(figure.column for figure in figures))
    rows: dict[str, dict[str, list[str]]] = {}
    for figure in figures:
        row = rows.setdefault(figure.name, {column: [] for column in columns})
        row[figure.column].append(with_target(figure))
    lines = [["Case", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *map("; ".join, row.values())] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


@click.command(help=__doc__)
def main() -> None:
    saved = {
        file.stem: [Figure(**figure) for figure in json.loads(file.read_text())]
        for file in SAVED.glob("*.json")
    }
    if not saved:
        raise click.ClickException(f"there are no figures in {SAVED}; run `make bench` first")

    def renewed(found: re.Match[str]) -> str:
        if not (figures := saved.get(name := found[1])):
            click.echo(f"{name} has no saved figures, so its table stays as it is.")
            return found[0]
        return f"<!-- benchmarks.{name} -->\n\n{table(figures)}"

    for page in sorted(DOCS.glob("*.md")):
        text = page.read_text(encoding="utf-8")
        if (new := _TABLE.sub(renewed, text)) != text:
            page.write_text(new, encoding="utf-8")
            click.echo(f"Wrote {page}.")
    if compared := saved.get("orchestrators"):
        (DOCS / "performance.svg").write_text(svg(compared), encoding="utf-8")


if __name__ == "__main__":
    main()
