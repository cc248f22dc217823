"""Whether a start needs a person's approval, and asking for it."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from agentic import strict_json
from agentic.engine.rules.family import twin_of
from agentic.engine.start import Start
from agentic.errors import InputError
from agentic.journal.changes import FRESH_ATTEMPTS
from agentic.journal.names import step_path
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
    if not (is_once or state.approvers or start.node.run.fork):
        return start.doubt
    own = start.doubt or _own_question(start, is_once)
    # Any question names them, since its approval is the word that they need.
    if (warning := _warning(start, only_if_new=own is None)) is not None:
        return f"{warning} {own if state.attempt and own else 'Start it in this run?'}"
    return own


def _own_question(start: Start, is_once: bool) -> str | None:
    state, id = start.node.state, start.node.id
    decision = state.decision or {}
    is_same = start.is_unchanged and has_same_function(start.node, start.definition)
    has_word = decision.get("action") in ("approve", "retry") and is_same
    if has_word and len(decision.get("approvals", [decision])) >= _approvers(start):
        return None
    if state.granted and is_same:
        return None
    if is_once and state.attempt and not has_word:
        return f"Task {id} has started before. Start it again, with these parameters?"
    if not state.attempt and (fork := start.node.run.fork):
        if id in fork["ask"] or twin_of(id, start.known["basis"]) in fork["ask"]:
            return f"Run {fork['source']} already started or refused {id}. Start it in this run?"
        if start.definition.options.once and step_path(id) in fork["suspects"]:
            gone = f"a step that is gone, perhaps {id}"
            return f"Run {fork['source']} started or refused {gone}. Start it?"
    if state.approvers or _predicate_asks(start):
        tool = f" ({chosen['name']})" if (chosen := start.known.get("tool")) else ""
        return f"Approve {id}{tool}? {start.definition.description}".rstrip()
    return None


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
    _open_approval(start, f"{warning} That was at the same moment. Start it in this run?")
    return True


def _predicate_asks(start: Start) -> bool:
    node, approval = start.node, start.definition.options.approval
    if approval is None or approval.when is None:
        return approval is not None
    digest = strict_json.digest(start.parameters)
    if node.cleared == digest:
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
    node.cleared = digest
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
    node.ask(
        "approval",
        question,
        start.parameters,
        also.pop("basis"),
        expires=approval.expires if approval else None,
        also=also,
        schema=start.definition.input_schema,
        count=also["approvers"],
        beside=node.parent.family.running(node.id, start.known["basis"]),
        secrets=also.get("secrets"),
        edits=dict(also.get("edits", node.state.edits)) or None,
        failure=refusal and Failure(type(refusal).__name__, str(refusal)).to_dict(),
    )


def is_refused_edit(start: Start) -> bool:
    """An approver's edit met the schema, which is all that the portal can check, but no more."""
    decision = start.node.state.decision or {}
    is_edit = decision.get("action") == "approve" and decision.get("edits")
    return bool(is_edit) and start.known.get("basis") == start.node.state.basis
