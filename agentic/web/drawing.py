"""Where a run's steps go in its graph and on its timeline."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from agentic.tasks.status import FINISHED_RUNS

Step = dict[str, Any]

_WIDTH, _HEIGHT, _ACROSS, _DOWN, _MARGIN = 136, 58, 32, 16, 4
_THINNEST_BAR = 0.6


class Box(NamedTuple):
    step: Step
    x: int
    y: int
    width: int = _WIDTH
    height: int = _HEIGHT


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    # SVG paths, each with its arrowhead.
    edges: list[str]
    width: int
    height: int


class Bar(NamedTuple):
    step: Step
    is_critical: bool
    # Percentages of the run's span, and None for a step that has not started.
    start: float = 0
    length: float = 0
    seconds: float | None = None


def graph(steps: list[Step]) -> Graph:
    """Left to right, each step past all that it depends on. A sub-plan is one box."""
    outer = {step["path"]: step for step in steps if "/" not in step["path"]}
    after = {path: [p for p in step["after"] if p in outer] for path, step in outer.items()}
    column: dict[str, int] = {}
    for path in TopologicalSorter(after).static_order():
        column[path] = max((column[above] + 1 for above in after[path]), default=0)
    filled, boxes = Counter[int](), {}
    for path, step in outer.items():
        x, y = column[path] * (_WIDTH + _ACROSS), filled[column[path]] * (_HEIGHT + _DOWN)
        boxes[path] = Box(step, _MARGIN + x, _MARGIN + y)
        filled[column[path]] += 1
    return Graph(
        list(boxes.values()),
        [_edge(boxes[above], box) for path, box in boxes.items() for above in after[path]],
        max((box.x for box in boxes.values()), default=0) + _WIDTH + _MARGIN,
        max((box.y for box in boxes.values()), default=0) + _HEIGHT + _DOWN,
    )


def _edge(source: Box, target: Box) -> str:
    x, y, end_y = source.x + _WIDTH, source.y + _HEIGHT // 2, target.y + _HEIGHT // 2
    path = f"M{x} {y}"
    if target.x - x > _ACROSS:
        # Along the gap between two rows, so that it passes behind no box.
        gap_y = source.y + _HEIGHT + _DOWN // 2
        path += _curve(x, y, gap_y)
        x, y = target.x - _ACROSS, gap_y
        path += f"H{x}"
    return path + _curve(x, y, end_y) + "m-7 -4l6 4l-6 4"


def _curve(x: int, y: int, end_y: int) -> str:
    return f"C{x + _ACROSS // 2} {y} {x + _ACROSS // 4} {end_y} {x + _ACROSS - 8} {end_y}h8"


def timeline(run: dict[str, Any], now_ms: int) -> tuple[list[Bar], float]:
    """The bars, and the seconds that they span."""
    last_ms = run["updated_ms"] if run["status"] in FINISHED_RUNS else now_ms
    first_ms = run["created_ms"]
    span_ms = max(1, last_ms - first_ms, *((s["ended_ms"] or 0) - first_ms for s in run["steps"]))
    critical, bars = set(run["critical_path"]), []
    for step in run["steps"]:
        if step["started_ms"] is None:
            bars.append(Bar(step, step["path"] in critical))
            continue
        took_ms = max(0, (step["ended_ms"] or last_ms) - step["started_ms"])
        length = min(100, max(_THINNEST_BAR, 100 * took_ms / span_ms))
        start = min(100 - length, max(0, 100 * (step["started_ms"] - first_ms) / span_ms))
        bars.append(Bar(step, step["path"] in critical, start, length, took_ms / 1000))
    return bars, span_ms / 1000
