"""Works out the parameters that a task would start with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from agentic import strict_json
from agentic.engine.failures import FRESH_ATTEMPTS
from agentic.engine.live import LiveRun, sources_of
from agentic.engine.node import Node
from agentic.engine.parameters import Resolved
from agentic.engine.rules import versions
from agentic.errors import InputError, Problem
from agentic.inputs.hints import to_json
from agentic.inputs.references import with_secrets_at
from agentic.intervention import liveness
from agentic.journal.entries import Entry
from agentic.plans.builtins import SUBJECT, Choose
from agentic.strict_json import Path
from agentic.tasks.definition import AnyDefinition, TaskDefinition
from agentic.tasks.options import is_names
from agentic.tasks.state import Change
from agentic.text import suggest


class Candidate:
    definition: AnyDefinition
    parameters: dict[str, Any]
    entry: Entry
    is_launched = False

    def __init__(self, run: LiveRun, node: Node) -> None:
        self.run = run
        self.node = node
        # What is known so far, to be stored with the start, the request or the failure.
        self.known: Change = {}
        self.secrets: Sequence[Path] = ()
        self._resolved: Resolved | None = None
        self._packed: Change | None = None
        # A question for a person, if the parameters could be read in two ways.
        self.doubt: str | None = None

    def propose_if_plain(self) -> bool:
        """`prepare` and `propose` for a task that is new and ready, if nothing is unusual."""
        node, run = self.node, self.run
        plain = node.placed.plain
        if plain is None or run.state.fork or run.blueprint.has_secrets:
            return False
        try:
            self._resolved = resolved = Resolved(run, node)
            if not (
                resolved.is_small
                and plain.input_validator.validate(resolved.values) is resolved.values
            ):
                return False
        except Exception:
            return False  # `prepare` will meet it too, and say what is wrong.
        self.definition, self.parameters = plain, resolved.values
        self.known = {"basis": resolved.basis, "parameters": resolved.values}
        change = {"status": "in_progress", "attempt": 1, **self.known}
        self.entry = Entry(node.state, change, sources_of(node))
        return True

    def prepare(self) -> None:
        """Raises if there are no valid parameters."""
        resolved = self._resolved or Resolved(self.run, self.node)
        state, work, known = self.node.state, self.node.placed.step.work, self.known
        if isinstance(work, Choose):
            given = self._choose(work, resolved.values)
        else:
            assert isinstance(work, TaskDefinition)
            self.definition, given = work, resolved.values
        if self.definition.options.approval or state.approvers:
            known["function"] = self.definition.identity
        if state.basis == resolved.basis and (state.edits or state.upgraded):
            given = with_secrets_at(state.upgraded, state.secrets) if state.upgraded else given
            given = {**given, **state.edits}
        elif state.edits or state.upgraded:
            # They were made from other parameters.
            known |= {"edits": {}, "upgraded": None}
        if self.definition.options.version != state.version:
            given = versions.upgrade_task(self, given, resolved)
        try:
            self.definition.input_validator.refuse_secrets(given, self._what)
        except InputError:
            known.pop("upgraded", None)  # What is known is stored with the failure.
            raise
        self._packed = resolved.packed(given)
        known |= {"basis": resolved.basis, "parameters": given}
        self.parameters, self.secrets = given, resolved.secrets_in(given)
        if self.secrets or state.secrets:
            known["secrets"] = [list(path) for path in self.secrets]
        valid = self.definition.input_validator.validate(given, what=self._what, skip=self.secrets)
        if valid is not given:
            self._packed = resolved.packed(valid)
        known["parameters"] = self.parameters = valid
        if self.definition.options.rules:
            self._apply_rules()
        elif state.edits:
            self.typed_parameters()

    @property
    def _what(self) -> str:
        return f"the input of task {self.node.id!r}"

    def _choose(self, work: Choose, values: dict[str, Any]) -> dict[str, Any]:
        name, arguments = values[SUBJECT], values.get("arguments", {})
        summary = f"step {self.node.id!r} cannot choose a task"
        if not isinstance(name, str) or name not in work.tools:
            shown = str(name)[:80]
            raise InputError(summary, [Problem("", f"no {shown!r}; {suggest(shown, work.tools)}")])
        self.definition = work.tools[name]
        self.known["tool"] = {"name": name, **self.definition.options.summary()}
        if not isinstance(arguments, dict):
            raise InputError(summary, [Problem("arguments", "must be a dict of parameters")])
        return arguments

    def typed_parameters(self) -> dict[str, Any]:
        """A fresh copy in the real types. A parameter that holds a secret stays in JSON form."""
        hidden = {
            str(path[0]): strict_json.copy(self.parameters[str(path[0])]) for path in self.secrets
        }
        plain = {name: value for name, value in self.parameters.items() if name not in hidden}
        return {**hidden, **self.definition.function.hints.load_parameters(plain)}

    def _apply_rules(self) -> None:
        shown, problems = self.node.state.snapshot(), []
        shown.tool, shown.parameters = self.known.get("tool"), {}
        for rule in self.definition.options.rules:
            answer = rule(self.typed_parameters(), self.run.state.envelope(shown)["context"])
            if answer is not True:
                name = getattr(rule, "__name__", "rule")
                why = "refused it" if answer is False else "must return True, False or a reason"
                is_reason = isinstance(answer, str) and answer
                problems.append(Problem("", answer if is_reason else f"the rule {name} {why}"))
        if problems:
            raise InputError(f"{self._what} breaks a rule", problems)

    @property
    def is_unchanged(self) -> bool:
        """These are the parameters that the task last started with, or that a person saw."""
        state, text = self.node.state, strict_json.canonical
        is_same_basis = state.basis == self.known["basis"]
        return is_same_basis and text(state.parameters) == text(self.parameters)

    def propose(self) -> None:
        """Make `entry`: the start, for the kernel to commit."""
        state, options = self.node.state, self.definition.options
        change = {"status": "in_progress", "attempt": state.attempt + 1, **self.known}
        if state.decision is not None and state.attempt:
            change |= FRESH_ATTEMPTS
        if options.once or state.once or state.approvers:
            change |= {"once": True, "granted": True, "process": liveness.process_name()}
        if options.approval and state.decision is not None and not state.approvers:
            change["approvers"] = 1  # A retry counts as the approval.
        if state.hold:
            change["note"] = None
        self.node.fresh_since = None
        self.entry = Entry(state, change, sources_of(self.node), self._packed)
        if options.tags or options.requires_beliefs or options.requires_prediction:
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
