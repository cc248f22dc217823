"""The nodes of a running plan, and the one rule for its edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from agentic.inputs.transformer import InputTransformer
from agentic.plans.blueprint import Placement
from agentic.plans.step import Edge
from agentic.tasks.state import TaskState


class End(IntEnum):
    """How a node ended, from best to worst."""

    COMPLETED = 0
    LEFT_OUT = 1  # by `when` or a person, or below such a step
    LOST = 2  # skipped below a rejection or a tolerated failure
    TOLERATED = 3  # failed under on_failure="continue"
    REJECTED = 4
    BLOCKED = 5  # still pending, below a failure
    FAILED = 6


# What a dependency's end means for a step that needs its output.
_PASSED_DOWN = {
    End.COMPLETED: End.COMPLETED,
    End.LEFT_OUT: End.LEFT_OUT,
    End.LOST: End.LOST,
    End.TOLERATED: End.LOST,
    End.REJECTED: End.LOST,
    End.BLOCKED: End.BLOCKED,
    End.FAILED: End.BLOCKED,
}
_ENDS = {"completed": End.COMPLETED, "rejected": End.REJECTED, "cancelled": End.LOST}


def end_of(task: TaskState) -> End:
    """The end that a task's status stands for."""
    if (end := _ENDS.get(task.status)) is not None:
        return end
    if task.status == "failed":
        return End.TOLERATED if task.tolerated else End.FAILED
    return End.LOST if task.lost else End.LEFT_OUT


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A task, or one layer of a step that has members: "each", "until" or "plan"."""

    state: TaskState
    id: str
    layer: str
    # The root has neither: it is the "plan" layer of the run itself.
    placed: Placement = field(init=False)
    parent: Node = field(init=False)

    depth: int = 0  # which of its step's layers it is; only layer 0 has edges
    position: int = 0  # its item's index, or its round's
    key: Any = None
    needs: Sequence[tuple[Node, Edge]] = ()
    dependents: Sequence[tuple[Node, Edge]] = ()
    unmet: int = 0
    has_had_bad_need: bool = False  # one has ended, at some time, in any way but completed
    end: End | None = None

    # A group, once it is opened
    members: list[Node] | None = None
    steps: dict[str, Node] = field(init=False)
    values: dict[str, Any] = field(init=False)
    unended: int = 0
    transformer: InputTransformer | None = None

    # A task
    is_queued: bool = False
    is_running: bool = False
    due_ms: int | None = None
    lane: Any = None
    cleared: str | None = None  # the parameters that were found to need no approval
    is_inherited: bool = False  # its request was opened by an earlier driver, perhaps other code
    fresh_since: int | None = None
    awaited: tuple[Node, ...] = ()  # what it waits for besides its dependencies

    def __repr__(self) -> str:
        return f"<Node {self.id!r}>"

    def lineage(self) -> list[Node]:
        """This node and the groups around it, from the inside out, but for the root."""
        return [self, *self.parent.lineage()] if self.id else []

    def verdict(self, *, afresh: bool = False) -> End | None:
        """COMPLETED if it may start, else how it must end. None until that is known.

        `afresh` sets aside that fresh evidence dropped this group before.
        """
        verdict = End.COMPLETED
        for need, edge in self.needs:
            if need.end and edge is not Edge.OUTCOME:
                is_excused = edge is Edge.DEFAULTED and need.end is End.LEFT_OUT
                verdict = verdict if is_excused else max(verdict, _PASSED_DOWN[need.end])
        if self.unmet and verdict is not End.BLOCKED:
            return None
        around = self.parent if afresh else self
        while around.id:
            if around.state.retired or around.state.dropped:
                verdict = max(verdict, End[(around.state.dropped or "left_out").upper()])
            around = around.parent
        return verdict

    @property
    def current_members(self) -> list[Node]:
        """Without the items that fresh evidence took out, which stay only until they end."""
        return [member for member in self.members or () if not member.state.retired]

    @property
    def deciding_members(self) -> list[Node]:
        """Those that the group's result comes from: for a loop, only its last round."""
        return (self.members or [])[-1:] if self.layer == "until" else self.current_members

    @property
    def previous_round(self) -> Node | None:
        loop = self.parent
        is_later_round = loop.layer == "until" and self.position
        return loop.members[self.position - 1] if is_later_round and loop.members else None

    @property
    def _counts(self) -> bool:
        is_optional = self.depth == 0 and self.placed.step.is_optional
        return not (is_optional and self.end and self.end < End.BLOCKED)

    def worst_member(self) -> End:
        members = self.deciding_members
        ends = {member.end for member in members if member.end is not None and member._counts}
        if self.state.dropped:
            ends.add(End[self.state.dropped.upper()])
        elif self.layer == "plan" and End.COMPLETED in ends:
            # A branch not taken spoils a sub-plan no more than it does a run.
            ends.discard(End.LEFT_OUT)
        return max(ends, default=End.COMPLETED)

    def outcome_readers(self) -> list[Node]:
        step_id = self.placed.step.id
        return [node for node, _ in self.dependents if step_id in node.placed.outcomes_read]
