"""A node's parameters, worked out from the outputs above it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from typing import Any

from agentic import strict_json
from agentic.engine.live import LiveRun
from agentic.engine.node import End, Node
from agentic.inputs.references import Reference, Secret, find
from agentic.inputs.transformer import LEFT_OUT, InputTransformer
from agentic.journal import links
from agentic.plans.builtins import SUBJECT, Ask
from agentic.strict_json import Path
from agentic.tasks.state import Change

# Below this many characters, a copy is about as small as a link.
_WORTH_LINKING = 400
# Text this short needs no links, and is within the limits: each level takes two brackets.
_SMALL = min(_WORTH_LINKING, 2 * strict_json.MAX_DEPTH)
_OUTCOME_STATUS = {
    End.COMPLETED: "completed",
    End.LEFT_OUT: "skipped",
    End.LOST: "skipped",
    End.TOLERATED: "failed",
    End.REJECTED: "rejected",
    End.BLOCKED: "pending",
    End.FAILED: "failed",
}


class NotReady(Exception):
    """A step that the parameters read has not produced its value."""


class Resolved:
    """A node's parameters before defaults and edits. They share structure with their sources."""

    __slots__ = ("_is_large", "_may_have_secrets", "_node", "basis", "is_small", "values")

    def __init__(self, run: LiveRun, node: Node) -> None:
        step = node.placed.step
        self._node = node
        self.values: dict[str, Any] = (
            _member_parameters(node) if node.depth else _transformer(node).transform(step.template)
        )
        compared = self.values
        if isinstance(step.work, Ask) and isinstance(step.work.subject, str):
            # Rewording a question does not void its answer.
            compared = {name: value for name, value in compared.items() if name != SUBJECT}
        text = strict_json.canonical(compared)
        self.basis = sha256(text.encode()).hexdigest()[:20]
        self._is_large = len(text) > _WORTH_LINKING
        self.is_small = len(text) <= _SMALL
        self._may_have_secrets = run.blueprint.has_secrets

    def secrets_in(self, parameters: Any) -> list[Path]:
        return [path for path, _ in find(parameters, Secret)] if self._may_have_secrets else []

    def packed(self, parameters: Any) -> Change | None:
        """The parameters as they are stored, if that differs. Enforces the limit on their size."""
        if not self._is_large:
            return None
        origins = {id(part): origin for part, origin in _origins(self._node) if _is_bulky(part)}
        inline, found = links.pack(parameters, origins)
        strict_json.check_size(inline, f"the input of task {self._node.id!r}")
        return {"parameters": inline, "links": found} if found else None


def conditions_hold(node: Node) -> bool:
    if node.depth or not (conditions := node.placed.step.conditions):
        return True
    return all(_transformer(node).transform(condition) for condition in conditions)


def _transformer(node: Node) -> InputTransformer:
    scope = node.parent
    if scope.transformer is None:
        scope.transformer = InputTransformer(partial(_look_up, scope))
    return scope.transformer


def _member_parameters(node: Node) -> dict[str, Any]:
    step, parent = node.placed.step, node.parent
    if parent.layer == "each" and step.fanned:
        return {**parent.values, step.fanned: parent.values[step.fanned][node.position]}
    if step.carried and (previous := _carried_from(node)):
        return {**parent.values, step.carried: _output(previous)}
    return dict(parent.values)


def _carried_from(node: Node) -> Node | None:
    """The round before, unless the loop started over with this one."""
    return node.previous_round if node.position > node.parent.state.first_round else None


def _look_up(scope: Node, reference: Reference) -> Any:
    if reference.field == "input":
        return scope.values
    source = scope.steps[reference.source]
    if reference.field == "output":
        return _output(source)
    if source.end is None:
        raise NotReady(source.id)
    if source.layer != "each":
        return _outcome(source)
    if source.state.status == "failed":
        return [{"key": None, **_outcome(source)}]
    return [{"key": member.key, **_outcome(member)} for member in source.current_members]


def _output(source: Node) -> Any:
    if source.end is End.COMPLETED:
        return source.state.output
    if source.end is End.LEFT_OUT:
        return LEFT_OUT
    raise NotReady(source.id)


def _outcome(node: Node) -> dict[str, Any]:
    assert node.end is not None
    # A group speaks through the member that it ended like.
    worst = node
    while not worst.state.is_task and node.end is not End.COMPLETED:
        alike = [member for member in worst.current_members if member.end is node.end]
        if not alike:
            break
        worst = alike[0]
    return {
        "status": _OUTCOME_STATUS[node.end],
        "output": node.state.output if node.end is End.COMPLETED else None,
        "failure": worst.state.failure,
        "note": worst.state.note,
    }


def _origins(node: Node) -> Iterator[tuple[Any, links.Origin]]:
    """The stored values that the node's parameters can be made of, each with its place."""
    parent, step = node.parent, node.placed.step
    if node.depth:
        for name, value in parent.values.items():
            yield value, (parent.id, "parameters", (name,))
        if parent.layer == "each" and step.fanned:
            path: Path = (step.fanned, node.position)
            yield parent.values[step.fanned][node.position], (parent.id, "parameters", path)
        if previous := _carried_from(node):
            yield previous.state.output, (previous.id, "output", ())
        return
    for reference, _ in node.placed.references:
        if reference.field == "input":
            yield from _along(parent.values, reference.leading_keys, parent.id, "parameters")
            continue
        source = parent.steps[reference.source]
        if reference.field == "output":
            yield from _along(source.state.output, reference.leading_keys, source.id, "output")
            continue
        for member in source.members or () if source.layer == "each" else [source]:
            yield member.state.output, (member.id, "output", ())


def _along(value: Any, keys: Path, id: str, field: str) -> Iterator[tuple[Any, links.Origin]]:
    path: list[str | int] = []
    for key in keys:
        path.append(str(key) if isinstance(value, dict) else key)
        try:
            value = value[path[-1]]
        except (LookupError, TypeError):
            return
    yield value, (id, field, tuple(path))
    # Where a default or a conversion copied the top level, the parts below are still shared.
    if isinstance(value, dict):
        yield from ((item, (id, field, (*path, key))) for key, item in value.items())


def _is_bulky(value: Any) -> bool:
    return (
        len(value) > (80 if isinstance(value, str) else 0) if hasattr(value, "__len__") else False
    )
