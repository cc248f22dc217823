"""A plan as a picture: boxes and arrows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

from agentic.inputs.references import Reference, find
from agentic.plans.builtins import Ask, Choose, Sleep, WaitFor
from agentic.plans.step import Edge, Step
from agentic.text import printable

if TYPE_CHECKING:
    from agentic.plans.blueprint import Blueprint

_LONGEST_LINE = 60
_FLOW = "a flow: its steps are its calls"
_EDGE_LABELS = {Edge.REQUIRED: "", Edge.DEFAULTED: "default", Edge.OUTCOME: "outcome"}
_BUILTIN_SHAPES = {"ask": "person", "sleep": "wait", "wait_for": "wait"}


@dataclass
class Box:
    """A step. Its `id` is made up, so that no name can be taken for a keyword."""

    id: str
    lines: list[str]
    shape: str
    inner: Picture | None


@dataclass
class Arrow:
    source: Box
    target: Box
    label: str
    carries_required_data: bool


@dataclass
class Picture:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)


def picture_of(blueprint: Blueprint, numbers: Iterator[int] | None = None) -> Picture:
    numbers = numbers or count(1)
    boxes: dict[str, Box] = {}
    arrows = []
    if blueprint.plan.kind == "flow":
        return Picture([Box("n1", [_shortened(blueprint.plan.name), _FLOW], "task", None)])
    for id, placed in blueprint.placements.items():
        name = f"n{next(numbers)}"
        is_graph = placed.layers[-1] == "plan"
        inner = picture_of(placed.inner, numbers) if placed.inner and is_graph else None
        lines = [_shortened(line) for line in (id, *_marks(placed.step))]
        boxes[id] = Box(name, lines, _shape(placed.step), inner)
        for source, kinds in _edge_kinds(placed.step).items():
            label = ", ".join(filter(None, kinds))
            arrows.append(Arrow(boxes[source], boxes[id], label, "" in kinds))
    return Picture(list(boxes.values()), arrows)


def picture_of_outline(graph: Mapping[str, Any]) -> Picture:
    """The steps that a run has stored. A flow has one for each name that it called."""
    boxes: dict[str, Box] = {}
    pictures = {"": Picture()}
    for number, (path, step) in enumerate(graph.items(), 1):
        scope, _, name = path.rpartition("/")
        if scope not in pictures:
            pictures[scope] = boxes[scope].inner = Picture()
        shape = _BUILTIN_SHAPES.get(step.get("task"), "task")
        box = boxes[path] = Box(f"n{number}", [_shortened(name)], shape, None)
        pictures[scope].boxes.append(box)
        above = (boxes[path.removesuffix(name) + id] for id in step.get("after", ()))
        pictures[scope].arrows += [Arrow(source, box, "", True) for source in above]
    return pictures[""]


def _shortened(line: str) -> str:
    return printable(line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 3] + "...")


def _marks(step: Step) -> Iterator[str]:
    work = step.work
    if isinstance(work, Choose):
        yield f"choose: {', '.join(work.tools)}"
    elif isinstance(work, Ask | Sleep | WaitFor) and not isinstance(work.subject, Reference):
        yield f"{step.task_name}: {work.subject}" + " s" * isinstance(work, Sleep)
    elif step.task_name != step.id:
        yield step.task_name
    if getattr(work, "kind", None) == "flow":
        yield _FLOW
    if step.fanned:
        yield f"for each {step.fanned}"
    if step.loop:
        yield f"repeats, limit {step.loop.limit}"
    for definition in step.definitions:
        whose = f"{definition.name} " if isinstance(work, Choose) else ""
        if approval := definition.options.approval:
            people = f" by {approval.count}" if approval.count > 1 else ""
            yield f"{whose}{'may need' if approval.when else 'needs'} approval{people}"
        elif definition.options.once:
            yield f"{whose}runs once"


def _shape(step: Step) -> str:
    if isinstance(step.work, Ask) or any(d.options.approval for d in step.definitions):
        return "person"
    if isinstance(step.work, Sleep | WaitFor):
        return "wait"
    return "each" if step.fanned else "task"


def _edge_kinds(step: Step) -> dict[str, dict[str, None]]:
    uses = {id(part): "when" for part in _within(step.conditions)}
    uses |= {id(part): "after" for part in step.predecessors}
    as_data = {id(part) for part in _within(step.template)}
    kinds: dict[str, dict[str, None]] = {}
    for reference, edge in step.references():
        if reference.field != "input":
            found = kinds.setdefault(reference.source, {})
            if id(reference) in uses:
                found[uses[id(reference)]] = None
            if id(reference) in as_data or edge is not Edge.REQUIRED:
                found[_EDGE_LABELS[edge]] = None
    return kinds


def _within(template: Any) -> Iterator[Reference]:
    for _, reference in find(template, Reference):
        yield reference
        yield from _within([argument for _, argument in reference.operations])
