"""Whether a start needs a person's approval, and asking for it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.durations import as_seconds
from agentic.engine import failures
from agentic.engine.rules import routing
from agentic.engine.rules.family import twin_of
from agentic.engine.start import Start
from agentic.errors import InputError
from agentic.executors.call import CallOutcome, Fault
from agentic.journal.changes import FRESH_ATTEMPTS, acted
from agentic.journal.names import step_path
from agentic.journal.request import effect_of
from agentic.tasks.asking import RoutingError
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.failure import Failure

if TYPE_CHECKING:
    from agentic.engine.steps.task import TaskStep

_MOST_SHOWN = 5

logger = logging.getLogger("agentic")


def is_approved(start: Start) -> bool:
    if (asked := question(start)) is not None:
        ask(start, asked)
    return asked is None


def question(start: Start) -> str | None:
    """What a person must be asked before this start, if anything."""
    state, options = start.node.state, start.definition.options
    is_once = options.once or state.once
    if not (is_once or state.approvers or start.node.run.fork or state.undoes):
        return start.doubt
    own = start.doubt or _own_question(start, is_once)
    # Any question names them, since its approval is the word that they need.
    if (warning := _warning(start, only_if_new=own is None)) is not None:
        return f"{warning} {own if state.attempt and own else 'Start it in this run?'}"
    return own


def _own_question(start: Start, is_once: bool) -> str | None:
    state = start.node.state
    is_same = start.is_unchanged and has_same_function(start.node, start.definition)
    has_word = effect_of(state.decision) in ("approve", "retry") and is_same
    if has_word and state.decision is not None:
        if not routing.is_decided_by_the_right_people(start, state.decision):
            warning = _second_start(start) if state.attempt else _fork_question(start)
            return warning or _usual_question(start)
        if _has_enough_approvers(start, state.decision):
            return None
    if state.granted and is_same:
        return None
    if is_once and state.attempt and not has_word:
        return _second_start(start)
    if (in_fork := _fork_question(start)) is not None:
        return in_fork
    return _usual_question(start) if state.approvers or _predicate_asks(start) else None


def _usual_question(start: Start) -> str:
    tool = f" ({chosen['name']})" if (chosen := start.known.get("tool")) else ""
    return f"Approve {start.node.id}{tool}? {start.definition.description}".rstrip()


def _second_start(start: Start) -> str:
    return f"Task {start.node.id} has started before. Start it again, with these parameters?"


def _fork_question(start: Start) -> str | None:
    id = start.node.id
    if not start.node.state.attempt and (fork := start.node.run.fork):
        if id in fork["ask"] or twin_of(id, start.known["basis"]) in fork["ask"]:
            return f"Run {fork['source']} already started or refused {id}. Start it in this run?"
        if start.definition.options.once and step_path(id) in fork["suspects"]:
            gone = f"a step that is gone, perhaps {id}"
            return f"Run {fork['source']} started or refused {gone}. Start it?"
    return None


def _has_enough_approvers(start: Start, decision: dict[str, Any]) -> bool:
    has_expired = decision["action"] == "expire"
    return has_expired or len(decision.get("approvals", [decision])) >= _approvers(start)


def _approvers(start: Start) -> int:
    approval = start.definition.options.approval
    return max(1, start.node.state.approvers, approval.count if approval else 0)


def has_same_function(node: TaskStep, definition: AnyDefinition) -> bool:
    """As when people were asked. A task that needs no approval may change its function."""
    state = node.state
    if not (state.approvers or definition.options.approval):
        return True
    if state.function is not None:
        return definition.is_called(state.function)
    # Of a task that has not stored it, the outline has the name.
    first = node.run.first_graph.get(step_path(node.id), {}).get("task")
    return first in (None, node.placed.step.task_name)


def _warning(start: Start, *, only_if_new: bool) -> str | None:
    """Of starts outside this run. The request that shows it stores which."""
    node = start.node
    once = start.definition.options.once or node.state.once
    warnings = node.parent.family.warnings(node.id, start.known["basis"], once=once)
    if once and node.parent.is_in_flow:
        warnings = node.parent.family.warnings_in_flow(node.id) | warnings
    if not warnings or (only_if_new and warnings.keys() <= set(node.state.warned_of)):
        return None
    start.known["warned_of"] = sorted(warnings)
    shown = list(dict.fromkeys(warnings.values()))
    more = [f"So may {len(shown) - _MOST_SHOWN} more runs have"] if shown[_MOST_SHOWN:] else []
    return "".join(f"{sentence}. " for sentence in (*shown[:_MOST_SHOWN], *more)).rstrip()


def asked_after_race(start: Start) -> bool:
    """Ask, in place of calling a task whose start is stored, if its family has a new one too.

    Each of the two looks after its own commit, so at least one sees the other.
    """
    if not start.node.state.once or not (warning := _warning(start, only_if_new=True)):
        return False
    start.node.scheduler.slots.release(start.node)
    if start.node.state.attempt == 1:
        start.known.update(acted(start.node.state, False))
    try:
        _open_approval(start, f"{warning} That was at the same moment. Start it in this run?")
    except RoutingError as error:
        failures.give_up(start.node, CallOutcome.of_error(Fault.INPUT, error), {})
    return True


def _predicate_asks(start: Start) -> bool:
    node, approval = start.node, start.definition.options.approval
    if approval is None or approval.when is None:
        return approval is not None
    digest = strict_json.digest(start.parameters)
    if node.scheduler.cleared.get(node) == digest:
        return False
    parameters = start.typed_parameters()
    try:
        answer = approval.when(parameters)
        # None is no "no": the predicate forgot to return.
        if answer or answer is None:
            return True
    except Exception as error:
        logger.warning("The approval predicate of %r raised %r; asking", node.id, error)
        return True
    node.scheduler.cleared[node] = digest
    return False


def ask(start: Start, question: str, refusal: InputError | None = None) -> None:
    if refusal is None:
        # A model's own validators count too: nobody is asked to approve invalid input.
        start.typed_parameters()
    strict_json.check_size(start.parameters, f"the input of task {start.node.id!r}")
    _open_approval(start, question, refusal)


def _open_approval(start: Start, question: str, refusal: InputError | None = None) -> None:
    node, approval, also = start.node, start.definition.options.approval, start.known.copy()
    del also["parameters"]
    also["function"], also["approvers"] = start.definition.identity, _approvers(start)
    if node.state.attempt:
        also.update(FRESH_ATTEMPTS)
    if (routed := routing.of_start(start)) != node.state.routing:
        also["routing"] = routed
    wording = routing.options(
        ("question", "on_expiry"), node, start.definition, start.parameters, start.secrets
    )
    warns, edits = question != _usual_question(start), dict(also.get("edits", node.state.edits))
    if "question" in wording:
        question = f"{question} {wording['question']}" if warns else wording["question"]
    if beside := node.parent.family.running(node.id, start.known["basis"]):
        question += " The other start may still be running."
    is_first_and_unedited = not (warns or edits or node.state.attempt)
    approves = wording.get("on_expiry") == "approve" and is_first_and_unedited
    node.ask(
        "approval",
        question,
        start.parameters,
        also.pop("basis"),
        expires=as_seconds(approval.expires) if approval else None,
        also=also,
        schema=start.definition.input_schema,
        count=also["approvers"],
        beside=beside or None,
        secrets=also.get("secrets") or None,
        edits=edits or None,
        routing=routed,
        words=question if approval and callable(approval.question) else None,
        warns=warns if "question" in wording else None,
        on_expiry={"approved": True} if approves else None,
        failure=refusal and Failure(type(refusal).__name__, str(refusal)).to_dict(),
    )


def is_refused_edit(start: Start) -> bool:
    """An approver's edit met the schema, which is all that the portal can check, but no more."""
    state = start.node.state
    # The edit may be an earlier one, which this approver left as it was.
    is_edit = (state.decision or {}).get("action") == "approve" and state.edits
    return bool(is_edit) and start.known.get("basis") == state.basis
