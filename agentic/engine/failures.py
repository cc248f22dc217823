"""What follows a failed attempt: another one, the fallback, a person, or the end."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any, cast

from agentic.engine.flows import errors
from agentic.engine.node import Node
from agentic.engine.rules import routing
from agentic.engine.rules.family import unrecorded
from agentic.errors import AgenticError
from agentic.executors.call import CallOutcome, Fault
from agentic.intervention import first_start
from agentic.journal import changes
from agentic.tasks.asking import RoutingError
from agentic.tasks.exceptions import class_names
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change

if TYPE_CHECKING:
    from agentic.engine.steps.task import TaskStep

MOST_CUTS = 3

# What a `once` function gave: None unless it is known to have ended, and empty if it gave nothing.
Late = dict[str, Any] | None

logger = logging.getLogger("agentic")


class CutOff(AgenticError):
    """An attempt's process ended before its result was stored."""


def attempt_failed(node: TaskStep, outcome: CallOutcome, also: Change, late: Late) -> None:
    assert outcome.failure is not None
    change: Change = {**also, **changes.attempt_failed(outcome.failure)}
    if node.run.is_cancelled:
        node.record({**change, **_end_after_cancel(node, outcome)})
    elif outcome.fault is Fault.UNKNOWN and node.is_once:
        _ask_unknown(node, outcome.failure, change, late)
    elif (again := _next_attempt(node, outcome)) is not None:
        node.record(changes.retrying({**change, **again}))
    else:
        give_up(node, outcome, also)


def _end_after_cancel(node: TaskStep, outcome: CallOutcome) -> Change:
    """A `once` task that may have had its effect never shows as cancelled."""
    if node.state.once and outcome.fault is Fault.UNKNOWN:
        return changes.waiting()
    has_returned = node.state.once and outcome.fault is Fault.OUTPUT
    return changes.failed() if has_returned else changes.cancelled()


def _next_attempt(node: TaskStep, outcome: CallOutcome) -> Change | None:
    definition, once, error = node.definition(), node.is_once, outcome.error
    if definition is None or error is None or node.state.fallback or outcome.fault is Fault.INPUT:
        return None
    if not (definition.options.retries or definition.fallback):
        return None
    if once and (outcome.fault is not Fault.RAISED or definition.options.retry_on is None):
        return None
    failures = node.state.failures + 1
    try:
        is_covered = definition.retry_policy.covers(error, failures, once=once)
        wait = definition.retry_policy.wait_after(error, failures) if is_covered else None
        if wait is not None:
            # Rounded up, and from the next tick, so that the wait is never cut short.
            due_ms = node.now_ms() + int(wait * 1000) + 1 if wait else None
            return {"failures": failures, "due_ms": due_ms}
    except Exception as broken:
        logger.error("retry_on or retry_wait of task %r raised %s", node.id, type(broken).__name__)
        return None
    if definition.fallback and (is_covered or not once):
        return {"failures": failures, "fallback": True}
    return None


def give_up(node: Node, outcome: CallOutcome, also: Change) -> None:
    """No attempt is left, or none could start."""
    assert outcome.failure is not None
    change: Change = {**also, **changes.attempt_failed(outcome.failure)}
    types = {outcome.failure.type, *(() if outcome.error is None else class_names(outcome.error))}
    is_unrouted = outcome.fault is Fault.INPUT and isinstance(outcome.error, RoutingError)
    on_failure = "fail" if is_unrouted else node.on_failure(change, types)
    if on_failure == "ask":
        ask_about(
            cast("TaskStep", node), "failure", change["failure"], change, refused=outcome.refused
        )
        return
    if node.parent.is_in_flow and (cause := outcome.cause) is not None:
        change["error"] = errors.describe(cause)
    node.error = None if on_failure == "continue" else outcome.cause
    change.update(changes.failed(is_tolerated=on_failure == "continue"))
    node.record(change, () if node.state.attempt else node.sources())


def cut_off(node: TaskStep, *, is_killed: bool) -> None:
    cuts = node.state.cuts + 1
    if node.is_once:
        call = first_start.call_of(node.state)
        has_ended, late = first_start.look_up(node.journal.store, node.run.run_id, node.id, call)
        how = "ended" if has_ended or is_killed else "lost the run"
        failure = Failure.of(CutOff(f"its process {how} before the result was stored"))
        _ask_unknown(node, failure, {"cuts": cuts}, (late or {}) if how == "ended" else None)
    elif cuts < MOST_CUTS:
        node.record(changes.retrying({"cuts": cuts}))
    else:
        error = CutOff(f"its process ended {cuts} times before a result was stored")
        give_up(node, CallOutcome.of_error(Fault.UNKNOWN, error), {"cuts": cuts})


def _ask_unknown(node: TaskStep, failure: Failure, change: Change, late: Late) -> None:
    state, stored = node.state, failure.to_dict()
    question = f"Task {node.id} may or may not have taken effect" + (
        ". Check"
        if late is not None
        else ", and if it is still running it may yet. Make sure that it has ended (process "
        f"{state.process or 'unknown'} started it). Then check"
    )
    if warnings := unrecorded(node.run):
        question = f"{[*warnings.values()][-1]}. {question}"
        change = {**change, "warned_of": sorted({*state.warned_of, *warnings})}
    call = first_start.call_of(state) if late is None else None
    shown = None if late == {"failure": stored} else late or None
    ask_about(node, "unknown", stored, change, question, call=call, late=shown)


def ask_about(
    node: TaskStep,
    kind: str,
    failure: dict[str, Any] | None,
    change: Change,
    question: str | None = None,
    **details: Any,
) -> None:
    state, definition, also = node.state, node.definition(change), change.copy()
    parameters, secrets = (
        also.pop("parameters", state.parameters),
        also.get("secrets", state.secrets),
    )
    try:
        routed = routing.of_task(node, definition, parameters, secrets)
    except RoutingError as error:
        if failure is not None:
            error.args = (f"{error}. They were to be asked about {Failure(**failure)}",)
        give_up(node, CallOutcome.of_error(Fault.INPUT, error), change)
        return
    is_call = state.call is not None and not state.undoes
    if is_call and definition is not None and definition.output_problems(None):
        details["may_skip"] = False  # Its flow would get None.
    may_skip = details.get("may_skip", True)
    if kind == "unknown":
        question = f"{question}, and {'retry, answer or skip' if may_skip else 'retry or answer'}."
    choices = (
        "Retry it, give its output, or skip it" if may_skip else "Retry it, or give its output"
    )
    node.ask(
        kind,
        question or f"Task {node.id} failed. {choices}?",
        parameters,
        also.pop("basis", state.basis),
        also=also,
        failure=failure,
        **details,
        schema=definition and definition.input_schema,
        answer_schema=definition and definition.output_schema,
        required_outputs=(definition and list(definition.options.required_outputs)) or None,
        secrets=secrets or None,
        routing=routed,
        edits=dict(also.get("edits", state.edits)) or None,
    )
