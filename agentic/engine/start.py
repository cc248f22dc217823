"""A start in the making: the parameters that a task would get, and the record of its start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.engine.rules import routing, versions
from agentic.errors import InputError, Problem
from agentic.inputs.hints import to_json
from agentic.inputs.references import with_secrets_at
from agentic.inputs.values import plain_scalar
from agentic.intervention import liveness
from agentic.journal import changes
from agentic.journal.entries import TaskEntry
from agentic.strict_json import Path
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.function import TaskFunction
from agentic.tasks.options import is_names
from agentic.tasks.state import Change

if TYPE_CHECKING:
    from agentic.engine.rules.cache import Hit
    from agentic.engine.steps.task import TaskStep


class Start:
    definition: AnyDefinition
    parameters: dict[str, Any]
    entry: TaskEntry
    secrets: Sequence[Path] = ()
    # A question for a person, if the parameters could be read in two ways.
    doubt: str | None = None
    cache_key: str | None = None
    hit: Hit | None = None

    def __init__(self, node: TaskStep, *, has_slot: bool = False) -> None:
        self.node = node
        self.has_slot = has_slot
        # What is known so far, to be stored with the start, the request or the failure.
        self.known: Change = {}

    def prepare(self) -> None:
        """Raises if there are no valid parameters."""
        node, state, known = self.node, self.node.state, self.known
        resolved, what = node.resolve(), f"the input of task {node.id!r}"
        self.definition, given = definition, given = node.pick(resolved.values, known)
        if definition.options.approval or state.approvers:
            known["function"] = definition.identity
        if state.basis == resolved.basis and (state.edits or state.upgraded):
            given = with_secrets_at(state.upgraded, state.secrets) if state.upgraded else given
            given = {**given, **state.edits}
        elif state.edits or state.upgraded:
            # They were made from other parameters.
            known["edits"], known["upgraded"] = {}, None
        if definition.options.version != state.version:
            given = versions.upgrade_task(self, given, resolved)
        try:
            definition.input_validator.refuse_secrets(given, what)
        except InputError:
            known.pop("upgraded", None)  # What is known is stored with the failure.
            raise
        resolved.check_size(given)
        known["basis"], known["parameters"] = resolved.basis, given
        self.parameters, self.secrets = given, resolved.secrets_in(given)
        if self.secrets or state.secrets:
            known["secrets"] = [list(path) for path in self.secrets]
        valid = definition.input_validator.validate(given, what=what, skip=self.secrets)
        if (hints := definition.function.hints).draws:
            is_known = state.basis == resolved.basis and (state.attempt or state.asked)
            earlier = state.parameters if is_known else {}
            valid = hints.with_drawn(valid, earlier, earlier.keys() - state.edits.keys())
        if valid is not given:
            resolved.check_size(valid)
        known["parameters"] = self.parameters = valid
        if definition.options.rules:
            self._apply_rules(what)
        elif state.edits:
            self.typed_parameters()

    def typed_parameters(self) -> dict[str, Any]:
        function: TaskFunction = self.definition.function
        return function.typed_parameters(self.parameters, self.secrets)

    def _apply_rules(self, what: str) -> None:
        shown, problems = self.node.state.snapshot(), []
        shown.tool, shown.parameters = self.known.get("tool", shown.tool), {}
        for rule in self.definition.options.rules:
            answer = rule(self.typed_parameters(), self.node.run.envelope(shown)["context"])
            if (answer := plain_scalar(answer)) is not True:
                name = _name_of(rule)
                why = "refused it" if answer is False else "must return True, False or a reason"
                is_reason = isinstance(answer, str) and answer
                problems.append(Problem("", answer if is_reason else f"the rule {name} {why}"))
        if problems:
            raise InputError(f"{what} breaks a rule", problems)

    @property
    def is_unchanged(self) -> bool:
        """These are the parameters that the task last started with, or that a person saw."""
        state, text = self.node.state, strict_json.canonical
        is_same_basis = state.basis == self.known["basis"]
        return is_same_basis and text(state.parameters) == text(self.parameters)

    def propose(self) -> None:
        """Make `entry`, for the kernel to commit."""
        node, state, options = self.node, self.node.state, self.definition.options
        change = changes.started(state.attempt + (self.hit is None), self.known)
        if state.decision is not None and state.attempt:
            change.update(changes.FRESH_ATTEMPTS)
        if options.once or state.once or state.approvers:
            change.update(changes.as_once(liveness.process_name()))
        if options.undo is not None:
            change.update(changes.with_undo(liveness.process_name()))
        if options.approval and state.decision is not None and not state.approvers:
            change["approvers"] = 1  # A retry counts as the approval.
        if (routed := routing.of_start(self)) != state.routing:
            change["routing"] = routed  # A cancel has no code to work it out with.
        if "once" in change and (rules := _answer_rules(self.definition)) != state.answer_rules:
            change["answer_rules"] = rules
        node.scheduler.fresh_since.pop(node, None)
        self.entry = TaskEntry(state, change, node.sources())
        self.entry.action = self._action()
        self.entry.needs_prediction = bool(options.requires_prediction)

    def _action(self) -> dict[str, Any]:
        """What the kernel checks against constraints, beliefs and predictions."""
        options = self.definition.options
        action: dict[str, Any] = dict.fromkeys(options.tags, True)
        if beliefs := options.requires_beliefs:
            kinds = beliefs(self.typed_parameters()) if callable(beliefs) else beliefs
            if not (isinstance(kinds, list | tuple) and is_names(tuple(kinds))):
                raise InputError("requires_beliefs must give a list of beliefs' kinds")
            action["requires_beliefs"] = to_json(list(kinds), what="requires_beliefs")
        if prediction := options.requires_prediction:
            if callable(prediction):
                prediction = prediction(self.typed_parameters())
                if not is_names((prediction,)):
                    raise InputError('requires_prediction must give an action type, as "refund"')
            named = self.definition.name if prediction is True else prediction
            action["type"] = to_json(named, what="requires_prediction")
        return action


def _name_of(rule: Callable[..., Any]) -> str:
    if (name := getattr(rule, "__name__", type(rule).__name__)) != "<lambda>":
        return name
    return f"at {PurePath(rule.__code__.co_filename).name}:{rule.__code__.co_firstlineno}"


def _answer_rules(definition: AnyDefinition) -> dict[str, Any]:
    """For the request that a cancel opens."""
    required = list(definition.options.required_outputs)
    rules = {"answer_schema": definition.output_schema, "required_outputs": required or None}
    return {name: rule for name, rule in rules.items() if rule is not None}
