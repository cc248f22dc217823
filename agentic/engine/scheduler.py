"""The scheduler: told what has ended, it says which nodes to look at next.

It is pure: no I/O, no clock and none of the user's code. Ending a node touches only that
node's dependents and its group. Looking at a node too often is harmless.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from heapq import heappop, heappush
from itertools import count

from agentic.engine.node import End, Node
from agentic.engine.slots import Slots
from agentic.plans.blueprint import Blueprint, Placement
from agentic.plans.step import Edge
from agentic.tasks.state import TaskState
from agentic.tasks.status import RunStatus


class Scheduler:
    def __init__(self, root: TaskState, tasks: Mapping[str, TaskState], concurrency: int) -> None:
        self.root = Node(root, "", "plan")
        self.nodes: dict[str, Node] = {}
        self.agenda: deque[Node] = deque()
        self.slots = Slots(concurrency)
        # Ordered sets.
        self.failed: dict[Node, None] = {}
        self.rejected: dict[Node, None] = {}
        self.backing_off: dict[Node, None] = {}
        self.held: dict[str, list[Node]] = {}
        self._tasks = tasks
        self._timers: list[tuple[int, int, Node]] = []
        self._listeners: dict[str, dict[Node, None]] = {}
        self._waiters: dict[Node, list[Node]] = {}
        self._arrivals = count()

    # Growing the graph

    def add_steps(self, group: Node, blueprint: Blueprint) -> None:
        prefix = f"{group.id}/" if group.id else ""
        steps: dict[str, Node] = {}
        group.members, group.steps = [], steps
        for id, placed in blueprint.placements.items():
            node = steps[id] = self._add(group, prefix + id, placed, 0)
            needs: list[tuple[Node, Edge]] = []
            node.needs, node.dependents, node.unmet = needs, [], len(placed.edges)
            for need, edge in placed.edges.items():
                needs.append((steps[need], edge))
                steps[need].dependents.append((node, edge))  # type: ignore[attr-defined]
            if not node.unmet:
                self.agenda.append(node)

    def add_member(self, group: Node, id: str) -> Node:
        node = self._add(group, id, group.placed, group.depth + 1)
        self.agenda.append(node)
        return node

    def _add(self, group: Node, id: str, placed: Placement, depth: int) -> Node:
        node = self.nodes[id] = Node(self._tasks[id], id, placed.layers[depth])
        assert group.members is not None
        node.placed, node.parent, node.depth = placed, group, depth
        node.position = len(group.members)
        group.members.append(node)
        group.unended += 1
        return node

    # Events

    def settle(self, node: Node, end: End) -> None:
        node.end = end
        self.clear_timer(node)
        if end:
            self._spoil(node, end)
        for dependent, edge in node.dependents:
            dependent.unmet -= 1
            if not dependent.unmet or (end >= End.BLOCKED and edge is not Edge.OUTCOME):
                self.agenda.append(dependent)
        if self._waiters:
            self.agenda.extend(self._waiters.pop(node, ()))
        node.parent.unended -= 1
        if not node.parent.unended and node.parent.id:
            self.agenda.append(node.parent)

    def _spoil(self, node: Node, end: End) -> None:
        if node.state.is_task and end is End.FAILED:
            self.failed[node] = None
        elif node.state.is_task and end is End.REJECTED:
            self.rejected[node] = None
        for dependent, _ in node.dependents:
            dependent.has_had_bad_need = True

    def unsettle(self, node: Node) -> list[Node]:
        """Take back a node's end, and every end that only followed from it. Gives them all."""
        undone, stack = [], [node]
        while stack:
            if (node := stack.pop()).end is None:
                continue
            node.end = None
            self.failed.pop(node, None)
            self.agenda.append(node)
            undone.append(node)
            for dependent, _ in node.dependents:
                dependent.unmet += 1
                if dependent.members is None and dependent.end in (End.BLOCKED, End.LOST):
                    stack.append(dependent)
            node.parent.unended += 1
            stack.append(node.parent)
        return undone

    def wait_for(self, node: Node, others: list[Node]) -> None:
        node.awaited = tuple(others)
        for other in others:
            self._waiters.setdefault(other, []).append(node)

    def listen(self, node: Node, name: str) -> None:
        self._listeners.setdefault(name, {})[node] = None

    def event_arrived(self, name: str) -> None:
        """Wake the task that has waited longest for an event of this name."""
        listeners = self._listeners.get(name, {})
        while listeners:
            del listeners[node := next(iter(listeners))]
            if node.end is None:
                self.agenda.append(node)
                return

    def holds_changed(self, in_force: set[str]) -> None:
        for record_id in [id for id in self.held if id not in in_force]:
            self.agenda.extend(self.held.pop(record_id))

    # Time

    def set_timer(self, node: Node, due_ms: int, *, is_backoff: bool = False) -> None:
        if node.due_ms != due_ms:
            node.due_ms = due_ms
            heappush(self._timers, (due_ms, next(self._arrivals), node))
        if is_backoff:
            self.backing_off[node] = None

    def clear_timer(self, node: Node) -> None:
        if node.due_ms is not None:
            node.due_ms = None
            self.backing_off.pop(node, None)

    def time_passed(self, now_ms: int) -> None:
        while self._timers and self._timers[0][0] <= now_ms:
            due_ms, _, node = heappop(self._timers)
            if node.due_ms == due_ms:
                self.clear_timer(node)
                self.agenda.append(node)

    def next_due(self) -> int | None:
        timers, opening = self._timers, self.slots.next_opening()
        # A timer that was cleared or moved stays in the heap until it comes up.
        while timers and timers[0][2].due_ms != timers[0][0]:
            heappop(timers)
        if not timers:
            return opening
        return timers[0][0] if opening is None else min(timers[0][0], opening)

    # The run as a whole

    @property
    def has_work_ahead(self) -> bool:
        """Something will start without anyone's help."""
        return bool(self.backing_off or self.slots.has_queued)

    def final_status(self) -> RunStatus:
        if self.root.unended:
            return RunStatus.WAITING
        if self.failed:
            return RunStatus.FAILED
        for node in self.rejected:
            if not any(around.outcome_readers() for around in node.lineage()):
                return RunStatus.REJECTED
        return RunStatus.COMPLETED
