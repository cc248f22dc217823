"""A run's overview as lines: the tree of its steps, and their timeline."""

from __future__ import annotations

import locale
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rich.cells import cell_len, set_cell_size

from agentic.cli.output import WIDEST_COLUMN, padded, table
from agentic.cli.views import tally
from agentic.durations import in_short
from agentic.text import count, printable

Step = dict[str, Any]

_WIDTH_WHEN_PIPED = 100
_NOUNS = {"each": "fan-out", "until": "loop", "plan": "sub-plan", "flow": "sub-flow"}


class Glyphs(NamedTuple):
    branch: str
    last: str
    stem: str
    critical: str
    other: str


_PLAIN = Glyphs("|- ", "`- ", "|  ", "#", "=")
_DRAWN = Glyphs("├─ ", "└─ ", "│  ", "█", "░")


class Canvas(NamedTuple):
    glyphs: Glyphs
    width: int
    # A pipe's reader gets whole lines.
    cuts: bool

    @classmethod
    def of_stdout(cls) -> Canvas:
        is_terminal = sys.stdout.isatty()
        # Python writes UTF-8 in the C locale, whatever the terminal can show.
        is_drawn = is_terminal and sys.stdout.encoding == locale.getencoding().lower() == "utf-8"
        width = shutil.get_terminal_size().columns if is_terminal else _WIDTH_WHEN_PIPED
        return cls(_DRAWN if is_drawn else _PLAIN, width, is_terminal)

    def fit(self, text: str, width: int | None = None) -> str:
        text, width = printable(text), width or self.width
        if not self.cuts or cell_len(text) <= width:
            return text
        return set_cell_size(text, max(0, width - 3)) + "..."[:width]

    def table(self, rows: list[list[str]]) -> list[str]:
        """The last column takes the room that is left."""
        most = max(8, self.width // 3)
        cells = ([*(self.fit(cell, most) for cell in row[:-1]), row[-1]] for row in rows)
        return [self.fit(line) for line in table(cells)]


def tree_lines(
    steps: list[Step], results: Callable[[Step], list[str]], canvas: Canvas
) -> list[str]:
    """`results` gives a plain step's one result, or the notable ones of a folded step."""
    rows = [["STEP", "STATUS", "TIME", "RESULT"]]
    for step, label in zip(steps, _labels(steps, canvas.glyphs), strict=True):
        is_timed = step["started_ms"] and step["ended_ms"]
        took = in_short((step["ended_ms"] - step["started_ms"]) / 1000) if is_timed else ""
        first, *rest = [*_folded(step), *results(step)] or [""]
        status = step["status"].replace("_", " ") + ", tolerated" * step["is_tolerated"]
        rows.append([label, status, took, first])
        rows += [["", "", "", line] for line in rest]
    return canvas.table(rows)


def is_plain(step: Step) -> bool:
    return bool(step["layers"] == ["task"] and step["total"] == 1)


def _folded(step: Step) -> list[str]:
    if is_plain(step) or not step["total"]:
        return []
    noun = _NOUNS.get(step["layers"][step["layers"][0] == "calls"])
    return [(f"{noun}: " if noun else "") + tally(Counter(step["counts"]))]


def _labels(steps: list[Step], glyphs: Glyphs) -> Iterator[str]:
    last_of = {step["path"].rpartition("/")[0]: step["path"] for step in steps}
    stems: dict[str, str] = {}
    for step in steps:
        parent, _, name = (path := step["path"]).rpartition("/")
        if parent not in stems:  # at the top, or below a step of an earlier page
            stems[path] = ""
            yield path
            continue
        is_last = last_of[parent] == path
        stems[path] = stems[parent] + ("   " if is_last else glyphs.stem)
        yield stems[parent] + (glyphs.last if is_last else glyphs.branch) + name


def timeline_lines(run: dict[str, Any], end_ms: int, canvas: Canvas) -> list[str]:
    """Steps that have not ended are drawn up to `end_ms`."""
    steps = [s for s in run["steps"] if s["started_ms"] and "/" not in s["path"]]
    if not steps:
        return []
    start = min(step["started_ms"] for step in steps)
    length = max(1, max(step["ended_ms"] or end_ms for step in steps) - start)
    labels = [canvas.fit(step["path"], max(8, canvas.width // 3)) for step in steps]
    margin = min(WIDEST_COLUMN, max(map(cell_len, labels)))
    room, glyphs = max(1, canvas.width - margin - 4), canvas.glyphs
    lines = [f"Timeline of {in_short(length / 1000)}; {glyphs.critical} is the critical path"]
    for step, label in zip(steps, labels, strict=True):
        left = min(room - 1, (step["started_ms"] - start) * room // length)
        right = max(left + 1, ((step["ended_ms"] or end_ms) - start) * room // length)
        glyph = glyphs.critical if step["path"] in run["critical_path"] else glyphs.other
        bar = glyph * (right - left - 1) + (glyph if step["ended_ms"] else ">")
        lines.append(f"{padded(label, margin)}  |{padded(' ' * left + bar, room)}|")
    if len(path := run["critical_path"]) > 1:
        more = f"... ({count(len(path) - 6, 'step')}{' or more' * run['critical_path_is_cut']})"
        lines.append("Critical path: " + " > ".join([more, *path[-6:]] if path[7:] else path))
    return [canvas.fit(line) for line in lines]
