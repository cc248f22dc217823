"""`until(predicate)`: one member for each round."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from agentic import strict_json
from agentic.engine.node import Node
from agentic.engine.steps.group import Group
from agentic.engine.steps.sub_plan import output_of
from agentic.errors import LimitError
from agentic.journal import changes
from agentic.tasks.state import Change, TaskState


class LoopLimitReached(LimitError):
    """A loop made all its rounds, and its predicate never held."""


class Loop(Group, kind="until"):
    def plan_members(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        stored = self.state.members if self.state.group == self.kind else None
        return values, list(stored or [f"{self.id}#1"])

    def before(self, member: Node) -> Node | None:
        return self.members[member.position - 1] if member.position and self.members else None

    def _carried_from(self, member: Node) -> Node | None:
        """The round before, unless the loop started over with this one."""
        return self.before(member) if member.position > self.state.first_round else None

    def parameters_of(self, member: Node) -> dict[str, Any]:
        if (carried := self.placed.step.carried) and (previous := self._carried_from(member)):
            return {**self.values, carried: output_of(previous)}
        return dict(self.values)

    @property
    def deciding_members(self) -> list[Node]:
        return (self.members or [])[-1:]

    @property
    def stands(self) -> bool:
        return super().stands if self.members is None else self.placed.has_effect

    @property
    def can_close_unvisited(self) -> bool:
        return self.state.ended == "completed" or bool(self.worst_end())

    def decision(self) -> Any:
        return self.members[-1].decision() if self.members else None

    def goes_on(self) -> bool:
        loop, rounds = self.placed.step.loop, self.members
        assert loop is not None and rounds
        if loop.predicate(strict_json.copy(rounds[-1].state.output)):
            return False
        if len(rounds) - self.state.first_round >= loop.limit:
            raise LoopLimitReached(
                f"step {self.id!r} reached its limit of {loop.limit} rounds, and the predicate "
                "of until() never held"
            )
        self._add_round()
        return True

    def _add_round(self) -> Node:
        self.check_room(2)
        id = f"{self.id}#{len(self.members or ()) + 1}"
        self.record(changes.member_added(id))
        return self.add_member(id)

    def follow(self, prior: TaskState, restore: Callable[[Node], None]) -> bool:
        for _ in (prior.members or ())[1:]:
            if self.unended:
                break
            restore(self._add_round())
        return bool(prior.ended)

    def refill(self, change: Change) -> None:
        if starts_over := self.end is not None:
            change["first_round"] = len(change["members"])
        super().refill(change)
        if starts_over:
            self._add_round()
