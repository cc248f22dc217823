"""The scheduler: told what has ended, it says which nodes to look at next.

It is pure: no I/O, no clock and none of the user's code. Ending a node touches only that
node's dependents and its group. Looking at a node too often is harmless.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import TYPE_CHECKING

from agentic.engine.node import End, Node
from agentic.engine.slots import Slots
from agentic.plans.step import Edge
from agentic.tasks.status import RunStatus

if TYPE_CHECKING:
    from agentic.engine.steps.group import Group


class Scheduler:
    def __init__(self, concurrency: int) -> None:
        self.nodes: dict[str, Node] = {}
        self.slots = Slots(concurrency)
        # Ordered sets.
        self.failed: dict[Node, None] = {}
        self.rejected: dict[Node, None] = {}
        self.backing_off: dict[Node, None] = {}
        # By the record of the constraint that holds them.
        self.held: dict[str, list[Node]] = {}
        # Requests to close (or "remind" of) after this turn. A person may yet get there first.
        self.to_close: list[tuple[str, str]] = []
        # What fresh evidence has found out. It holds until an end is taken back.
        self.known_fresh: dict[tuple[Node, bool], tuple[float, float]] = {}
        # For each start that looks for fresh evidence: the run's count of changes when it began to.
        self.fresh_since: dict[Node, int] = {}
        # The parameters that were found to need no approval.
        self.cleared: dict[Node, str] = {}
        self._has_taken_back = False
        self._agenda: deque[Node] = deque()
        self._lifted: set[str] = set()
        self._timers: list[tuple[int, int, Node]] = []
        self._listeners: dict[str, dict[Node, None]] = {}
        self._waiters: dict[Node, list[Node]] = {}
        self._arrivals = count()

    def add(self, node: Node) -> None:
        group = node.parent
        assert group.members is not None
        self.nodes[node.id], node.position = node, len(group.members)
        group.members.append(node)
        group.unended += 1

    def unlink(self) -> None:
        for by_node in (self.nodes, self.known_fresh, self.fresh_since, self.cleared):
            by_node.clear()

    def look_at(self, node: Node) -> None:
        self._agenda.append(node)

    def next_to_look_at(self) -> Node | None:
        return self._agenda.popleft() if self._agenda else None

    def sort_agenda(self, key: Callable[[Node], float]) -> None:
        self._agenda = deque(sorted(self._agenda, key=key))

    @property
    def agenda(self) -> list[Node]:
        return list(self._agenda)

    @property
    def has_agenda(self) -> bool:
        return bool(self._agenda)

    # Events

    def settle(self, node: Node, end: End) -> None:
        node.end = end
        self.clear_timer(node)
        if end:
            self._note_bad_end(node, end)
        for dependent, edge in node.dependents:
            dependent.unmet -= 1
            if not dependent.unmet or (end >= End.BLOCKED and edge is not Edge.OUTCOME):
                self._agenda.append(dependent)
        if self._waiters:
            self._agenda.extend(self._waiters.pop(node, ()))
        node.parent.unended -= 1
        if node.parent.member_ended(node):
            self._agenda.append(node.parent)

    def _note_bad_end(self, node: Node, end: End) -> None:
        """A flow's function hears of its own calls, and decides what that means."""
        if node.parent.is_in_flow:
            return
        if node.state.is_task and end is End.FAILED:
            self.failed[node] = None
        elif (node.state.is_task or node.finds_members) and end is End.REJECTED:
            self.rejected[node] = None

    def unsettle(self, node: Node) -> list[Node]:
        """Take back a node's end, and every end that only followed from it. Gives them all."""
        undone, stack = [], [node]
        self.known_fresh.clear()
        self._has_taken_back = True
        while stack:
            if (node := stack.pop()).end is None:
                continue
            node.end = None
            self.failed.pop(node, None)
            self._agenda.append(node)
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
                self._agenda.append(node)
                return

    def keep_if_held(self, node: Node, record_id: str) -> bool:
        """Until that constraint is known to have been lifted."""
        if is_held := record_id not in self._lifted:
            self.held.setdefault(record_id, []).append(node)
        return is_held

    def found_in_force(self, record_id: str) -> None:
        self._lifted.discard(record_id)

    def holds_changed(self, in_force: set[str]) -> None:
        for record_id in [id for id in self.held if id not in in_force]:
            self._lifted.add(record_id)
            self._agenda.extend(self.held.pop(record_id))

    def look_again(self) -> None:
        """After a rest, at what time may have outdated, as a new driver would."""
        for node in self.fresh_since:
            node.awaited = ()
            self._agenda.append(node)
        # An open request may show a result that has been produced again.
        for node in self.nodes.values() if self._has_taken_back else ():
            if node.state.request is not None:
                node.is_inherited = True
                self._agenda.append(node)
        self.fresh_since, self.cleared, self._has_taken_back = {}, {}, False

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
                self._agenda.append(node)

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

    def final_status(self, root: Group) -> RunStatus:
        if root.unended:
            return RunStatus.WAITING
        if self.failed:
            return RunStatus.FAILED
        for node in self.rejected:
            if not any(around.outcome_readers() for around in node.lineage()):
                return RunStatus.REJECTED
        return RunStatus.COMPLETED
