"""Whether a start needs a person's approval, and asking for it."""

from __future__ import annotations

import logging

from agentic import strict_json
from agentic.engine.asking import open_request
from agentic.engine.failures import FRESH_ATTEMPTS
from agentic.engine.live import LiveRun
from agentic.engine.node import Node
from agentic.engine.rules.family import twin_of
from agentic.engine.start import Candidate
from agentic.errors import InputError
from agentic.journal.names import step_path
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.failure import Failure

_MOST_SHOWN = 5

logger = logging.getLogger("agentic")


def approval_question(candidate: Candidate) -> str | None:
    """What a person must be asked before this start, if anything."""
    state, options = candidate.node.state, candidate.definition.options
    is_once = options.once or state.once
    if not (is_once or state.approvers or candidate.run.state.fork):
        return candidate.doubt
    own = candidate.doubt or _own_question(candidate, is_once)
    # Any question names them, since its approval is the word that they need.
    if (warning := _warning(candidate, only_if_new=own is None)) is not None:
        return f"{warning} {own if state.attempt and own else 'Start it in this run?'}"
    return own


def _own_question(candidate: Candidate, is_once: bool) -> str | None:
    state, id = candidate.node.state, candidate.node.id
    decision = state.decision or {}
    is_same = candidate.is_unchanged and has_same_function(
        candidate.run, candidate.node, candidate.definition
    )
    has_word = decision.get("action") in ("approve", "retry") and is_same
    if has_word and len(decision.get("approvals", [decision])) >= _approvers(candidate):
        return None
    if state.granted and is_same:
        return None
    if is_once and state.attempt and not has_word:
        return f"Task {id} has started before. Start it again, with these parameters?"
    if not state.attempt and (fork := candidate.run.state.fork):
        if id in fork["ask"] or twin_of(id, candidate.known["basis"]) in fork["ask"]:
            return f"Run {fork['source']} already started or refused {id}. Start it in this run?"
        if candidate.definition.options.once and step_path(id) in fork["suspects"]:
            gone = f"a step that is gone, perhaps {id}"
            return f"Run {fork['source']} started or refused {gone}. Start it?"
    if state.approvers or _predicate_asks(candidate):
        tool = f" ({chosen['name']})" if (chosen := candidate.known.get("tool")) else ""
        return f"Approve {id}{tool}? {candidate.definition.description}".rstrip()
    return None


def _approvers(candidate: Candidate) -> int:
    approval = candidate.definition.options.approval
    return max(1, candidate.node.state.approvers, approval.count if approval else 0)


def has_same_function(run: LiveRun, node: Node, definition: AnyDefinition) -> bool:
    """As when people were asked. A task that needs no approval may change its function."""
    state = node.state
    if not (state.approvers or definition.options.approval):
        return True
    if state.function is not None:
        return definition.is_called(state.function)
    # Of a task that has not stored it, the outline has the name.
    first = run.state.first_graph.get(step_path(node.id), {}).get("task")
    return first in (None, node.placed.step.task_name)


def _warning(candidate: Candidate, *, only_if_new: bool) -> str | None:
    """Of starts outside this run. The request that shows it stores which."""
    node = candidate.node
    once = candidate.definition.options.once or node.state.once
    warnings = candidate.run.family.warnings(node.id, candidate.known["basis"], once=once)
    if not warnings or (only_if_new and warnings.keys() <= set(node.state.warned_of)):
        return None
    candidate.known["warned_of"] = sorted(warnings)
    shown = list(dict.fromkeys(warnings.values()))
    more = [f"So may {len(shown) - _MOST_SHOWN} more runs have"] if shown[_MOST_SHOWN:] else []
    return "".join(f"{sentence}. " for sentence in (*shown[:_MOST_SHOWN], *more)).rstrip()


def asked_after_race(candidate: Candidate) -> bool:
    """Ask, in place of calling a task whose start is stored, if its family has a new one too.

    Each of the two looks after its own commit, so at least one sees the other.
    """
    if not candidate.node.state.once or not (warning := _warning(candidate, only_if_new=True)):
        return False
    candidate.run.scheduler.slots.release(candidate.node)
    _open_approval(candidate, f"{warning} That was at the same moment. Start it in this run?")
    return True


def _predicate_asks(candidate: Candidate) -> bool:
    node, approval = candidate.node, candidate.definition.options.approval
    if approval is None or approval.when is None:
        return approval is not None
    digest = strict_json.digest(candidate.parameters)
    if node.cleared == digest:
        return False
    parameters = candidate.typed_parameters()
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


def ask_approval(candidate: Candidate, question: str, refusal: InputError | None = None) -> None:
    if refusal is None:
        # A model's own validators count too: nobody is asked to approve invalid input.
        candidate.typed_parameters()
    strict_json.check_size(candidate.parameters, f"the input of task {candidate.node.id!r}")
    _open_approval(candidate, question, refusal)


def _open_approval(candidate: Candidate, question: str, refusal: InputError | None = None) -> None:
    node, approval = candidate.node, candidate.definition.options.approval
    also = {k: v for k, v in candidate.known.items() if k not in ("basis", "parameters")}
    also["function"] = candidate.definition.identity
    also |= {"approvers": _approvers(candidate), **(FRESH_ATTEMPTS if node.state.attempt else {})}
    open_request(
        candidate.run,
        node,
        "approval",
        question,
        candidate.parameters,
        candidate.known["basis"],
        expires=approval.expires if approval else None,
        also=also,
        schema=candidate.definition.input_schema,
        count=also["approvers"],
        secrets=also.get("secrets"),
        edits=dict(also.get("edits", node.state.edits)) or None,
        failure=refusal and Failure(type(refusal).__name__, str(refusal)).to_dict(),
    )


def is_refused_edit(candidate: Candidate) -> bool:
    """An approver's edit met the schema, which is all that the portal can check, but no more."""
    decision = candidate.node.state.decision or {}
    is_edit = decision.get("action") == "approve" and decision.get("edits")
    return bool(is_edit) and candidate.known.get("basis") == candidate.node.state.basis
