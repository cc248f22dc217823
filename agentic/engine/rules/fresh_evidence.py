"""Fresh evidence: before a `once` task starts, what has expired above it is produced again.

Nothing about a refresh is held in memory. Each look finds the topmost stale tasks from the
stored changes alone, so a refresh that a crash interrupts goes on where it stopped.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from agentic.engine.node import End, Node
from agentic.engine.start import Start
from agentic.engine.steps.group import Group
from agentic.inputs.transformer import LeftOut
from agentic.journal import changes

# A node's result, or (True) the parameters that a group hands to its members.
_Vertex = tuple[Node, bool]
_NO_EVIDENCE = (math.inf, math.inf)


def is_fresh(start: Start) -> bool:
    """If not, the refresh has begun, and the node will be looked at again."""
    node = start.node
    if not (node.parent.has_ttl and node.needs_fresh_evidence()):
        return True
    if any(other.end is None for other in node.awaited):
        return False
    node.scheduler.fresh_since.setdefault(node, node.run.changes)
    search = _Search(node)
    if search.busy or search.stale:
        for stale, why in search.stale:
            stale.reopen({**changes.stale(why), **changes.FRESH_ATTEMPTS})
        node.scheduler.wait_for(node, search.busy + [stale for stale, _ in search.stale])
    elif not search.regroup:
        return True
    for group in search.regroup:
        if group.verdict() is End.BLOCKED:
            node.scheduler.settle(node, End.BLOCKED)
            node.record(changes.pending())
            return False
        _regroup(group)
        node.scheduler.look_at(node)
    return False


class _Search:
    """Walks upwards from a task, and finds what is stale with nothing stale above it."""

    def __init__(self, start: Node) -> None:
        self.stale: list[tuple[Node, str]] = []
        self.busy: list[Node] = []
        self.regroup: list[Group] = []
        self._now = start.now_ms()
        self._since = start.scheduler.fresh_since[start]
        # For a vertex with nothing stale at or above it: that evidence's first expiry and reading.
        self._fresh = start.scheduler.known_fresh
        is_dirty: dict[_Vertex, bool] = {}
        stack: list[tuple[_Vertex, list[_Vertex] | None]] = [(v, None) for v in _inputs(start)]
        while stack:
            vertex, above = stack.pop()
            node, is_inputs = vertex
            if above is not None:
                is_dirty[vertex] = any(is_dirty[v] for v in above) or self._judge(node, is_inputs)
                if not is_dirty[vertex]:
                    self._note_fresh(vertex, above)
            elif vertex in is_dirty:
                continue
            elif self._is_still_fresh(vertex):
                is_dirty[vertex] = False
            elif not is_inputs and (node.end is None or node.stands):
                is_dirty[vertex] = node.end is None
                self.busy += [node] if node.end is None else []
            else:
                above = list(_above(node, is_inputs))
                stack += [(vertex, above), *((v, None) for v in above)]

    def _is_still_fresh(self, vertex: _Vertex) -> bool:
        expires_ms, read_at = self._fresh.get(vertex, (0, 0))
        return self._now < expires_ms or self._since < read_at

    def _note_fresh(self, vertex: _Vertex, above: list[_Vertex]) -> None:
        node, state = vertex[0], vertex[0].state
        found = [self._fresh.get(other, _NO_EVIDENCE) for other in above]
        if node.ttl and node.end is End.COMPLETED:
            found.append((state.produced_ms + node.ttl * 1000, state.read_at))
        expiries, readings = zip(_NO_EVIDENCE, *found, strict=True)
        self._fresh[vertex] = min(expiries), min(readings)

    def _judge(self, node: Node, is_inputs: bool) -> bool:
        if isinstance(node, Group) and node.members is not None:
            if is_stale := is_inputs and node.is_outdated:
                self.regroup.append(node)
            return is_stale
        # The search passes through a timer, which is not slept again.
        if node.end is End.COMPLETED and not node.is_evidence:
            return False
        state, ttl = node.state, node.ttl if node.end is End.COMPLETED else None
        if node.is_outdated:
            self.stale.append((node, "outdated"))
        elif ttl and state.read_at <= self._since and state.produced_ms + ttl * 1000 <= self._now:
            self.stale.append((node, "expired"))
        else:
            return False
        return True


def _inputs(node: Node) -> Iterator[_Vertex]:
    yield from ((need, False) for need, _ in node.needs)
    if node.parent.id:
        yield node.parent, True


def _above(node: Node, is_inputs: bool) -> Iterator[_Vertex]:
    if is_inputs or not isinstance(node, Group) or node.members is None:
        yield from _inputs(node)
    elif members := node.deciding_members:
        yield from ((member, False) for member in members)
    else:
        yield node, True


def _regroup(group: Group) -> None:
    """Hand the group's members its new parameters. Those that are stale are found next."""
    verdict = group.verdict(afresh=True)
    try:
        if verdict is End.COMPLETED and group.conditions_hold():
            group.refill(group.describe())
        else:
            _drop(group, verdict or End.LEFT_OUT)
    except LeftOut:
        _drop(group, End.LEFT_OUT)
    for task in group.run.walk(group.state):
        if task.request is not None and (node := group.scheduler.nodes.get(task.id)):
            node.is_inherited = True
            group.scheduler.look_at(node)
    group.scheduler.look_at(group)


def _drop(group: Group, end: End) -> None:
    group.reopen(changes.group_ended(None))
    group.record(changes.dropped(end.name.lower()))
