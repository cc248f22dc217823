"""The one way to start a task: visit what the scheduler names, and go down one list of checks.

This is where the user's small functions run, outside any transaction.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import cast

from agentic.engine import failures
from agentic.engine.node import End, Node
from agentic.engine.rules import approval, cache, fresh_evidence
from agentic.engine.rules.budget import BudgetRule
from agentic.engine.rules.quotas import QuotaPlaces
from agentic.engine.scheduler import Scheduler
from agentic.engine.start import Start
from agentic.engine.steps.task import TaskStep
from agentic.errors import InputError, StoreError
from agentic.executors.call import CallOutcome, Fault
from agentic.inputs.transformer import LeftOut
from agentic.tasks.definition import AnyDefinition

# True lets the start go on. A check that gives False has made the task wait, ask or end.
Check = Callable[[Start], bool]


class Starter:
    def __init__(self, scheduler: Scheduler, quotas: QuotaPlaces, budget: BudgetRule) -> None:
        self._scheduler = scheduler
        self._quotas = quotas
        self._checks: tuple[Check, ...] = (
            _is_past_back_off,
            _is_not_held,
            budget.is_within,
            _has_slot_or_may_ask,
            quotas.may_have_place,
            fresh_evidence.is_fresh,
            _has_valid_parameters,
            approval.is_approved,
            cache.look_up,
            _has_slot,
            quotas.take_place,
        )

    def advance(self, now_ms: int, may_start: bool) -> list[Start]:
        """Take every step that can be taken now. Gives the starts to commit."""
        scheduler, slots = self._scheduler, self._scheduler.slots
        starts: list[Start] = []
        scheduler.time_passed(now_ms)
        self._quotas.begin_turn()
        while True:
            while (node := scheduler.next_to_look_at()) is not None:
                self._visit(node, has_slot=False)
            if not may_start or (node := slots.take(now_ms)) is None:
                return starts
            if (start := self._visit(node, has_slot=True)) is not None:
                slots.occupy(node, now_ms)
                starts.append(start)

    def _visit(self, node: Node, has_slot: bool) -> Start | None:
        if node.end is not None or node.is_running or node.is_queued:
            return None
        start = None
        try:
            if node.visit():
                start = Start(cast(TaskStep, node), has_slot=has_slot)
                for check in self._checks:
                    if not check(start):
                        return None
                return start
        except LeftOut:
            node.leave(End.LEFT_OUT)
        except StoreError:
            raise
        except Exception as error:
            failures.give_up(
                node, CallOutcome.of_error(Fault.INPUT, error), start.known if start else {}
            )
        return None


def _is_past_back_off(start: Start) -> bool:
    node, due_ms = start.node, start.node.state.due_ms
    if due_ms is None or due_ms <= node.now_ms():
        return True
    node.scheduler.set_timer(node, due_ms, is_backoff=True)
    return False


def _is_not_held(start: Start) -> bool:
    """Whether to try at all. It is the kernel that refuses a start under a hold."""
    node = start.node
    return node.state.hold is None or not node.scheduler.keep_if_held(node, node.state.hold)


def _has_slot_or_may_ask(start: Start) -> bool:
    """Only a task that may have to ask is prepared early: a question needs no slot."""
    node, state = start.node, start.node.state
    if start.has_slot or (declared := node.declared) is None:
        return True
    if state.decision is None and (declared.options.approval or state.approvers):
        return True
    _enqueue(node, declared)
    return False


def _has_valid_parameters(start: Start) -> bool:
    try:
        start.prepare()
    except InputError as refusal:
        if not approval.is_refused_edit(start):
            raise
        approval.ask(start, f"The edit of {start.node.id} was refused. Edit again?", refusal)
        return False
    return True


def _has_slot(start: Start) -> bool:
    if start.has_slot:
        start.propose()
    else:
        _enqueue(start.node, start.definition)
    return start.has_slot


def _enqueue(node: TaskStep, definition: AnyDefinition) -> None:
    is_limited = not cache.may_hit(node, definition)
    node.scheduler.slots.enqueue(node, definition.options, is_limited=is_limited)
