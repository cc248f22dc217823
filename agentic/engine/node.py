"""A node of a running plan: its edges, and the way from pending to an end that all kinds share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

from agentic.engine.parameters import Resolved
from agentic.errors import InputError
from agentic.intervention import decisions, routing
from agentic.journal import changes
from agentic.journal.entries import TaskEntry
from agentic.journal.request import effect_of
from agentic.plans.step import Edge
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED

if TYPE_CHECKING:
    from agentic.engine.scheduler import Scheduler
    from agentic.engine.steps.group import Group
    from agentic.journal.state import RunState
    from agentic.journal.writer import Journal
    from agentic.plans.blueprint import Placement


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
_OUTCOME_STATUS = {
    End.COMPLETED: "completed",
    End.LEFT_OUT: "skipped",
    End.LOST: "skipped",
    End.TOLERATED: "failed",
    End.REJECTED: "rejected",
    End.BLOCKED: "pending",
    End.FAILED: "failed",
}

# By the name that `Placement.kinds` gives. A subclass adds itself.
KINDS: dict[str, type[Node]] = {}


def end_of(task: TaskState) -> End:
    """The end that a task's status stands for."""
    if (end := _ENDS.get(task.status)) is not None:
        return end
    if task.status == "failed":
        return End.TOLERATED if task.tolerated else End.FAILED
    return End.LOST if task.lost else End.LEFT_OUT


class Node:
    """A kind of step is a subclass that defines `open`: `class Sleep(Node, kind="sleep")`."""

    kind: ClassVar[str]
    # Whether fresh evidence leaves its result as it is, and whether that result is evidence.
    is_final: ClassVar[bool] = False
    is_evidence: ClassVar[bool] = True

    journal: Journal
    scheduler: Scheduler
    # Defaults live on the class, so that a run of a million nodes holds little for each.
    position = 0  # among its group's members
    key: Any = None  # its item's
    needs: Sequence[tuple[Node, Edge]] = ()
    dependents: Sequence[tuple[Node, Edge]] = ()
    unmet = 0
    end: End | None = None
    members: list[Node] | None = None  # a group's, once it is opened
    error: BaseException | None = None  # behind its failure, if this driver saw that
    is_queued = False
    is_running = False
    due_ms: int | None = None
    lane: Any = None
    is_inherited = False  # its request was opened by an earlier driver, perhaps of other code
    # In a flow: it was cancelled; its own function has ended; it finds its members as it goes.
    is_withdrawn = False
    has_returned = False
    finds_members = False
    awaited: tuple[Node, ...] = ()  # what it waits for besides its dependencies

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind, KINDS[kind] = kind, cls

    def __init__(self, state: TaskState, placed: Placement, parent: Group, depth: int) -> None:
        self.state = state
        self.id = state.id
        self.placed = placed
        self.parent = parent
        # Which of its step's layers it is. Only the first has edges.
        self.depth = depth
        self.journal, self.scheduler = parent.journal, parent.scheduler

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r}>"

    # What a kind of step defines

    def open(self) -> bool:
        """All that it needs has completed: take its next step. True asks for a start."""
        raise NotImplementedError

    def resolve(self) -> Resolved:
        return Resolved(self, self.parent.parameters_of(self))

    def take_answer(self, value: Any) -> bool:
        """A person has given its output. False leaves the answer to `open`."""
        try:
            # The portal has checked the schema. The type's own validators need the code.
            value = self.accept_answer(value)
        except InputError as refusal:
            self._ask_again(refusal)
        else:
            is_default = (
                self.state.decision is not None and self.state.decision["action"] == "expire"
            )
            change = changes.defaulted(value) if is_default else changes.answered(value)
            self.record({**change, "basis": self.basis()})
        return True

    def accept_answer(self, value: Any) -> Any:
        return value

    def _ask_again(self, refusal: InputError) -> None:
        assert self.state.decision is not None
        old = dict(decisions.find_request(self.journal.store, self.state.decision["request"]).body)
        expires = (old["expires_ms"] - old["created_ms"]) / 1000 if "expires_ms" in old else None
        for key in ("id", "run_id", "task_id", "plan", "created_ms", "expires_ms", "resolution"):
            old.pop(key, None)
        old["failure"] = Failure(type(refusal).__name__, str(refusal)).to_dict()
        self.ask(expires=expires, **old)

    def has_changed_since(self, request: dict[str, Any]) -> bool:
        return bool(self.basis() != request["basis"])

    def matches(self, stored: TaskState) -> bool:
        """Whether a completed task would get the same parameters today."""
        return self.resolve().basis == stored.basis

    def restore(self) -> None:
        """Take up what an earlier driver left."""

    def cut_off(self, *, is_killed: bool = False) -> None:
        """It was running when its process ended."""
        self.record(changes.retrying())

    def revive(self) -> None:
        """Its run is resumed after it failed."""
        self.reopen(changes.revived())

    def preview(self) -> str:
        """For a node that has not ended: "ask" or "run"."""
        return "ask" if any(d.options.approval for d in self.placed.step.definitions) else "run"

    def on_failure(self, known: Change, error_types: set[str]) -> str:
        """One of "fail", "continue" or "ask", for an error of these classes."""
        return str(getattr(self.placed.step.work, "on_failure", "fail"))

    @property
    def stands(self) -> bool:
        """Fresh evidence never has it produced again, as for answers, events and failures."""
        if self.end in (End.LEFT_OUT, End.LOST):
            return self.state.by_person or self.state.once
        return self.is_final or self.end is not End.COMPLETED or self.state.by_person

    @property
    def inherited_routing(self) -> dict[str, Any]:
        """Who decides about it, as far as its own approval does not say."""
        return {}

    @property
    def ttl(self) -> float | None:
        return None

    def outcome(self) -> Any:
        """What `.outcome` gives, once it has ended."""
        assert self.end is not None
        output = self.state.output if self.end is End.COMPLETED else None
        told = {"failure": self.state.failure, "note": self.state.note}
        return {"status": _OUTCOME_STATUS[self.end], "output": output, **told}

    def decision(self) -> Any:
        """What `.decision` gives, once it has ended."""
        return self.state.decided

    def unlink(self) -> None:
        """Its run is over here. Without cycles it is freed at once, and not by the collector."""
        self.needs = self.dependents = ()

    # The way to an end

    def visit(self) -> bool:
        """Take the next step that can be taken now. Gives whether it asks for a start."""
        state = self.state
        if state.status in ENDED:
            self.scheduler.settle(self, end_of(state))
        elif self.parent.is_in_flow and self._gives_way():
            pass
        elif state.request is not None:
            self._watch_request(state.request)
        elif (state.decision and self._obey(state.decision)) or (end := self.verdict()) is None:
            pass
        elif end is not End.COMPLETED:
            self.leave(end)
        elif not self.conditions_hold():
            self.leave(End.LEFT_OUT)
        else:
            return self.open()
        return False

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

    def conditions_hold(self) -> bool:
        conditions = self.placed.step.conditions
        return bool(self.depth) or not conditions or all(map(self.parent.evaluate, conditions))

    def leave(self, end: End) -> None:
        """End it without a start."""
        if end is not End.BLOCKED:
            self.record(changes.skipped(is_lost=end is End.LOST), self.sources())
            return
        self.scheduler.settle(self, end)
        if self.state.status != "pending":
            self.record(changes.pending())

    def _obey(self, decision: dict[str, Any]) -> bool:
        """End the task, if that is what was decided."""
        self.scheduler.clear_timer(self)
        action = effect_of(decision)
        if action == "reject":
            self.record(changes.rejected(has_expired=decision["action"] == "expire"))
        elif action == "cancel":
            self.record(changes.cancelled())
        elif action == "skip":
            self.record(changes.skipped_by_person())
        else:
            return action == "answer" and self.take_answer(decision["value"])
        return True

    def _gives_way(self) -> bool:
        """End a call that its flow has cancelled, or that waits though the function has ended."""
        state, is_cancelled = self.state, self.is_cancelled_call
        if not (is_cancelled or self.is_left_behind):
            return False
        if state.request is not None:
            # What a `once` task has done stays a question for a person.
            if is_closing := not (state.once and state.request["kind"] != "approval"):
                self.scheduler.to_close.append((state.request["id"], "cancel"))
            return is_closing
        if state.decision is not None:
            is_ending = is_cancelled and effect_of(state.decision) in ("approve", "retry")
        else:
            is_ending = is_cancelled or state.status == "waiting"
        if is_ending:
            self.record(changes.cancelled())
        return is_ending

    @property
    def is_cancelled_call(self) -> bool:
        return bool(self.id) and (self.is_withdrawn or self.parent.is_cancelled_call)

    @property
    def is_left_behind(self) -> bool:
        return bool(self.id) and (self.parent.has_returned or self.parent.is_left_behind)

    def came_ms(self) -> float:
        """When what it waits for came, or will."""
        if self.state.decision is not None:
            return datetime.fromisoformat(self.state.decision["at"]).timestamp() * 1000
        return (self.state.request or {}).get("expires_ms") or self.state.due_ms or math.inf

    def _watch_request(self, request: dict[str, Any]) -> None:
        if decisions.has_expired(request, self.now_ms()):
            self.scheduler.to_close.append((request["id"], "expire"))
            return
        is_before_start = request["kind"] in ("approval", "question")
        if is_before_start and self.is_inherited and (verdict := self.verdict()) is not None:
            self.is_inherited = False
            if verdict is not End.COMPLETED or self.has_changed_since(request):
                self.scheduler.to_close.append((request["id"], "withdraw"))
                return
        notice_ms = routing.next_notice_ms(request)
        if notice_ms is not None and notice_ms <= self.now_ms():
            self.scheduler.to_close.append((request["id"], "remind"))
        else:
            self._set_timer_for(request)

    def _set_timer_for(self, request: dict[str, Any]) -> None:
        if times := [*filter(None, (request.get("expires_ms"), routing.next_notice_ms(request)))]:
            self.scheduler.set_timer(self, min(times))

    # For kinds of step and for rules

    @property
    def run(self) -> RunState:
        return self.journal.state

    def now_ms(self) -> int:
        return self.journal.store.clock.now_ms()

    def record(self, change: Change, sources: Sequence[TaskState | str] = ()) -> None:
        self.journal.stage(TaskEntry(self.state, change, sources))

    def reopen(self, change: Change) -> None:
        """Take back its end with this change, and with it the ends that followed from it."""
        for node in self.scheduler.unsettle(self):
            if node is self:
                self.record(change)
            elif node.state.status in ("skipped", "failed"):
                node.record(changes.no_longer_lost())
            if node.state.ended:
                node.record(changes.group_ended(None))

    def ask(
        self,
        kind: str,
        question: str,
        parameters: Mapping[str, Any],
        basis: str | None,
        *,
        expires: float | None = None,
        also: Change | None = None,
        **details: Any,
    ) -> None:
        """Open a request. It holds all that deciding it takes, because the portal has no plan."""
        request = decisions.new_request(self.run, self.id, kind, question, self.now_ms())
        request |= {"parameters": parameters, "basis": basis}
        request |= {key: value for key, value in details.items() if value is not None}
        self.scheduler.fresh_since.pop(self, None)
        self.is_inherited = False
        if expires is not None:
            request["expires_ms"] = request["created_ms"] + round(expires * 1000)
        if "routing" in request:
            request["routing"] = routing.timed(request["routing"], request["created_ms"])
        self._set_timer_for(request)
        evidence = (record["id"] for record in details.get("evidence") or ())
        self.record(changes.asked(request, also or {}), [*self.sources(), *evidence])

    def sources(self) -> list[TaskState | str]:
        """What its parameters, and its right to start, rest on."""
        sources: list[TaskState | str] = [need.state for need, _ in self.needs]
        if self.parent.id or self.placed.reads_input:
            sources.append(self.parent.state)
        sources += self.parent.rests_on(self)
        return sources

    def basis(self) -> str | None:
        try:
            return self.resolve().basis
        except Exception:
            return None

    def lineage(self) -> list[Node]:
        """This node and the groups around it, from the inside out, but for the root."""
        found, node = [], self
        while node.id:
            found.append(node)
            node = node.parent
        return found

    def outcome_readers(self) -> list[Node]:
        step_id = self.placed.step.id
        return [node for node, _ in self.dependents if step_id in node.placed.outcomes_read]

    @property
    def is_outdated(self) -> bool:
        """A refresh has changed, or is changing, something that it read."""
        read_at = self.state.read_at
        if self.parent.state.regrouped_at > read_at:
            return True
        sources = [need.state for need, _ in self.needs]
        if previous := self.parent.before(self):
            sources.append(previous.state)
        return any(source.changed_at > read_at or source.is_being_redone for source in sources)
