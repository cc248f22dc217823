"""What follows a failed attempt: another one, the fallback, a person, or the end."""

from __future__ import annotations

import logging
from typing import Any

from agentic.engine.asking import open_request
from agentic.engine.live import LiveRun, definition_of, sources_of
from agentic.engine.node import Node
from agentic.engine.rules.family import unrecorded
from agentic.errors import AgenticError
from agentic.executors.call import Fault, Outcome
from agentic.intervention import first_start
from agentic.plans.builtins import Builtin
from agentic.tasks.failure import Failure
from agentic.tasks.state import Change

_MOST_CUTS = 3
FRESH_ATTEMPTS: Change = {"failures": 0, "cuts": 0, "fallback": False, "tolerated": False}

logger = logging.getLogger("agentic")


class CutOff(AgenticError):
    """An attempt's process ended before its result was stored."""


def is_once(node: Node) -> bool:
    """Once it has started as `once`, later code cannot take that back."""
    definition = definition_of(node)
    return node.state.once or (definition is not None and definition.options.once)


def attempt_failed(
    run: LiveRun, node: Node, outcome: Outcome, also: Change, late: dict[str, Any] | None
) -> None:
    """`late` is what the function gave, or None unless it is known to have ended."""
    assert outcome.failure is not None
    change = {**also, "failure": outcome.failure.to_dict()}
    if outcome.fault is Fault.UNKNOWN and is_once(node):
        _ask_unknown(run, node, change["failure"], change, late is not None, late)
    elif (again := _next_attempt(run, node, outcome)) is not None:
        run.change(node, {**change, **again, "status": "retrying"})
    else:
        give_up(run, node, outcome, also)


def _next_attempt(run: LiveRun, node: Node, outcome: Outcome) -> Change | None:
    definition, once, error = definition_of(node), is_once(node), outcome.error
    if definition is None or error is None or node.state.fallback or outcome.fault is Fault.INPUT:
        return None
    if not (definition.options.retries or definition.fallback):
        return None
    if once and (outcome.fault is not Fault.RAISED or definition.options.retry_on is None):
        return None
    failures = node.state.failures + 1
    try:
        is_covered = definition.retry_policy.covers(error, failures)
        wait = definition.retry_policy.wait_after(error, failures) if is_covered else None
        if wait is not None:
            # Rounded up, and from the next tick, so that the wait is never cut short.
            due_ms = run.clock.now_ms() + int(wait * 1000) + 1 if wait else None
            return {"failures": failures, "due_ms": due_ms}
    except Exception as broken:
        logger.error("retry_on or retry_wait of task %r raised %s", node.id, type(broken).__name__)
        return None
    if definition.fallback and (is_covered or not once):
        return {"failures": failures, "fallback": True}
    return None


def give_up(run: LiveRun, node: Node, outcome: Outcome, also: Change | None = None) -> None:
    """No attempt is left, or none could start."""
    assert outcome.failure is not None
    change = {**(also or {}), "failure": outcome.failure.to_dict()}
    work, definition = node.placed.step.work, definition_of(node, change)
    on_failure = work.on_failure if isinstance(work, Builtin) else "fail"
    if definition is not None:
        on_failure = definition.options.on_failure
        types = {outcome.failure.type, *(cls.__name__ for cls in type(outcome.error).__mro__)}
        if node.layer == "task" and (on_failure == "ask" or types & _escalated(run, node)):
            ask_about_failure(run, node, "failure", change["failure"], change)
            return
    if on_failure == "continue":
        change["tolerated"] = True
    else:
        run.errors[node.id] = outcome.cause
    run.change(node, {**change, "status": "failed"}, () if node.state.attempt else sources_of(node))


def _escalated(run: LiveRun, node: Node) -> frozenset[str]:
    return run.blueprint.plan.escalate.union(*(n.placed.step.plan.escalate for n in node.lineage()))


def cut_off(run: LiveRun, node: Node, *, is_killed: bool = False) -> None:
    """The task was running when its process ended."""
    cuts = node.state.cuts + 1
    if is_once(node):
        call = first_start.call_of(node.state)
        has_ended, late = first_start.look_up(run.journal.store, run.state.run_id, node.id, call)
        how = "ended" if has_ended or is_killed else "lost the run"
        failure = Failure.of(CutOff(f"its process {how} before the result was stored"))
        _ask_unknown(run, node, failure.to_dict(), {"cuts": cuts}, has_ended or is_killed, late)
    elif cuts < _MOST_CUTS:
        run.change(node, {"status": "retrying", "cuts": cuts})
    else:
        error = CutOff(f"its process ended {cuts} times before a result was stored")
        give_up(run, node, Outcome.of_error(Fault.UNKNOWN, error), {"cuts": cuts})


def _ask_unknown(
    run: LiveRun,
    node: Node,
    failure: dict[str, Any],
    change: Change,
    has_ended: bool,
    late: dict[str, Any] | None,
) -> None:
    state = node.state
    question = f"Task {node.id} may or may not have taken effect" + (
        ". Check, and retry, answer or skip."
        if has_ended
        else ", and if it is still running it may yet. Make sure that it has ended (process "
        f"{state.process or 'unknown'} started it). Then check, and retry, answer or skip."
    )
    if warnings := unrecorded(run.state):
        question = f"{[*warnings.values()][-1]}. {question}"
        change = {**change, "warned_of": sorted({*state.warned_of, *warnings})}
    call = None if has_ended else first_start.call_of(state)
    late = None if late == {"failure": failure} else late or None
    ask_about_failure(run, node, "unknown", failure, change, question, call=call, late=late)


def ask_about_failure(
    run: LiveRun,
    node: Node,
    kind: str,
    failure: dict[str, Any] | None,
    change: Change,
    question: str | None = None,
    evidence: list[dict[str, Any]] | None = None,
    **details: Any,
) -> None:
    state, definition, also = node.state, definition_of(node, change), dict(change)
    parameters, basis = also.pop("parameters", state.parameters), also.pop("basis", state.basis)
    question = question or f"Task {node.id} failed. Retry it, give its output, or skip it?"
    open_request(
        run,
        node,
        kind,
        question,
        parameters,
        basis,
        also=also,
        failure=failure,
        evidence=evidence,
        **details,
        schema=definition and definition.input_schema,
        answer_schema=definition and definition.output_schema,
        required_outputs=definition and list(definition.options.required_outputs),
        secrets=also.get("secrets", state.secrets),
        edits=dict(also.get("edits", state.edits)) or None,
    )
