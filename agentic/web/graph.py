"""Where a run's steps and their dependencies go in its graph."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from statistics import fmean
from typing import Any, NamedTuple

from rich.cells import cell_len

from agentic.text import printable
from agentic.web.step_words import state_of

Step = dict[str, Any]

# Of the monospaced fonts that runs.css sets, rounded up.
_CHARACTER, _LINE, _PADDING = 8, 17, 10
_LONGEST_LINE = 24
_BETWEEN_LAYERS, _BETWEEN_BOXES, _LANE, _MARGIN = 36, 14, 2, 6
# Up to this width it reads from left to right. Past it, the narrower way wins.
_WIDE = 900


class Box(NamedTuple):
    step: Step
    lines: list[str]
    x: float
    y: float
    width: float
    height: float


class Edge(NamedTuple):
    source: str
    target: str
    # An SVG path, with its arrowhead.
    path: str


class Graph(NamedTuple):
    boxes: list[Box]
    edges: list[Edge]
    width: float
    height: float


@dataclass(eq=False)
class _Place:
    """A box in its layer, or the lane by which one step's edges pass that layer."""

    breadth: float
    depth: float = 0
    above: list[_Place] = field(default_factory=list)
    centre: float = 0
    start: float = 0


def graph(steps: list[Step]) -> Graph:
    """In layers, each step past all that it depends on. A sub-plan is one box."""
    outer = {step["path"]: step for step in steps if "/" not in step["path"]}
    across = _Layout(outer, is_down=False)
    if across.size[0] > _WIDE and (down := _Layout(outer, is_down=True)).size < across.size:
        return down.drawn()
    return across.drawn()


def _lines(name: str) -> list[str]:
    """The whole name, broken after a `_` or `-` where it can be."""
    marked = printable(name).replace(" ", "\0").replace("_", "_ ").replace("-", "- ")
    lines = [""]
    for word in textwrap.wrap(marked, _LONGEST_LINE, break_on_hyphens=False):
        for part in word.split():
            if lines[-1] and len(lines[-1] + part) > _LONGEST_LINE:
                lines.append("")
            lines[-1] += part.replace("\0", " ")
    return lines


class _Layout:
    """Lanes are shared only by edges from one step, so a line never suggests a false one."""

    def __init__(self, steps: dict[str, Step], *, is_down: bool) -> None:
        self._steps, self._is_down = steps, is_down
        self._after = {path: [p for p in s["after"] if p in steps] for path, s in steps.items()}
        self._level: dict[str, int] = {}
        for path in TopologicalSorter(self._after).static_order():
            self._level[path] = max((self._level[p] + 1 for p in self._after[path]), default=0)
        layers: list[list[_Place]] = [[] for _ in {*self._level.values()}]
        # For each step: its box, and then its lane in each layer that its edges pass.
        self._trails = {path: [self._box_of(step)] for path, step in steps.items()}
        for path, [box, *_] in [*self._trails.items()]:
            layers[self._level[path]].append(box)
            for source in self._after[path]:
                trail, first = self._trails[source], self._level[source]
                while first + len(trail) < self._level[path]:
                    layers[first + len(trail)].append(lane := _Place(_LANE, above=trail[-1:]))
                    trail.append(lane)
                box.above.append(trail[self._level[path] - first - 1])
        self._ends: list[float] = []
        for layer in layers:
            _spread(layer)
            start = self._ends[-1] + _BETWEEN_LAYERS if self._ends else _MARGIN
            for place in layer:
                place.start = start
            self._ends.append(start + max(place.depth for place in layer))
        places = [place for layer in layers for place in layer]
        shift = _MARGIN - min((p.centre - p.breadth / 2 for p in places), default=0)
        for place in places:
            place.centre = round(place.centre + shift)
        breadth = max((p.centre + p.breadth / 2 for p in places), default=0) + _MARGIN
        self.size = self._xy(max(self._ends, default=0) + _MARGIN, breadth)

    def _xy(self, along: float, across: float) -> tuple[float, float]:
        return (across, along) if self._is_down else (along, across)

    def _box_of(self, step: Step) -> _Place:
        lines = [*_lines(step["path"]), state_of(step)]
        width = max(12, *map(cell_len, lines)) * _CHARACTER + 2 * _PADDING
        depth, breadth = self._xy(width, len(lines) * _LINE + _PADDING + 2)
        return _Place(breadth, depth)

    def drawn(self) -> Graph:
        boxes = []
        for path, step in self._steps.items():
            box = self._trails[path][0]
            corner = self._xy(box.start, box.centre - box.breadth / 2)
            boxes.append(Box(step, _lines(path), *corner, *self._xy(box.depth, box.breadth)))
        edges = [self._edge(source, path) for path in self._steps for source in self._after[path]]
        return Graph(boxes, edges, *self.size)

    def _edge(self, source: str, target: str) -> Edge:
        def at(along: float, across: float) -> str:
            return "{:g} {:g}".format(*self._xy(along, across))

        first, trail = self._level[source], self._trails[source]
        last, passed = trail[0], trail[1 : self._level[target] - first]
        path = f"M{at(last.start + last.depth, last.centre)}"
        for level, place in enumerate([*passed, end := self._trails[target][0]], first):
            if place.centre != last.centre:
                # It turns only between layers, so it passes behind no box.
                left, right = self._ends[level], place.start - 6 * (place is end)
                middle = (left + right) / 2
                path += f"L{at(left, last.centre)}C{at(middle, last.centre)} "
                path += f"{at(middle, place.centre)} {at(right, place.centre)}"
            last = place
        path += f"L{at(end.start, end.centre)}m{at(-6, -4)}l{at(5, 4)}l{at(-5, 4)}"
        return Edge(source, target, path)


def _spread(layer: list[_Place]) -> None:
    """Put each as near to the middle of those above it as its neighbours allow."""
    wanted = {place: fmean([p.centre for p in place.above] or [0]) for place in layer}
    layer.sort(key=wanted.__getitem__)
    # Stretches of places that touch: the sum of the shifts that they want, and their number.
    stretches: list[tuple[float, int]] = []
    packed = 0.0
    for place in layer:
        place.centre = packed + place.breadth / 2
        packed += place.breadth + _BETWEEN_BOXES
        total, count = wanted[place] - place.centre, 1
        while stretches and stretches[-1][0] / stretches[-1][1] > total / count:
            more, others = stretches.pop()
            total, count = total + more, count + others
        stretches.append((total, count))
    shifts = (total / count for total, count in stretches for _ in range(count))
    for place, shift in zip(layer, shifts, strict=True):
        place.centre += shift
