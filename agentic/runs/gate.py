"""A task's last steps before it starts: its input is validated, and people have their say."""

from __future__ import annotations

import logging
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, Problem
from agentic.journal.names import step_path
from agentic.journal.writer import Entry
from agentic.plans.builtins import SUBJECT, Choose
from agentic.runs.asking import open_request
from agentic.runs.failures import FRESH_ATTEMPTS
from agentic.runs.graph import Node
from agentic.runs.live import LiveRun, sources_of
from agentic.runs.values import Resolved
from agentic.tasks.definition import AnyDefinition, TaskDefinition
from agentic.tasks.state import Change
from agentic.text import suggest

logger = logging.getLogger("agentic")


class Candidate:
    """A task with the parameters that it would start with."""

    definition: AnyDefinition
    parameters: dict[str, Any]
    entry: Entry

    def __init__(self, run: LiveRun, node: Node) -> None:
        self._run = run
        self.node = node
        # What is known so far, to be stored with the start, the request or the failure.
        self.known: Change = {}

    def prepare(self) -> None:
        """Raises if there are no valid parameters."""
        state, work, known = self.node.state, self.node.placed.step.work, self.known
        resolved = Resolved(self._run, self.node)
        if isinstance(work, Choose):
            given = self._choose(work, resolved.values)
        else:
            assert isinstance(work, TaskDefinition)
            self.definition, given = work, resolved.values
        if state.edits and state.basis == resolved.basis:
            given = {**given, **state.edits}
        elif state.edits:
            # They were made to other parameters.
            known["edits"] = {}
        self._packed = resolved.packed(given)
        known |= {"basis": resolved.basis, "parameters": given}
        self.secrets = resolved.secrets_in(given)
        if self.secrets or state.secrets:
            known["secrets"] = [list(path) for path in self.secrets]
        what = f"the input of task {self.node.id!r}"
        valid = self.definition.input_validator.validate(given, what=what, skip=self.secrets)
        if valid is not given:
            self._packed = resolved.packed(valid)
        known["parameters"] = self.parameters = valid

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

    @property
    def _is_unchanged(self) -> bool:
        """These are the parameters that the task last started with, or that a person saw."""
        state, text = self.node.state, strict_json.canonical
        return state.basis == self.known["basis"] and text(state.parameters) == text(
            self.parameters
        )

    @property
    def approvers(self) -> int:
        approval = self.definition.options.approval
        return max(1, self.node.state.approvers, approval.count if approval else 0)

    def approval_question(self) -> str | None:
        """What a person must be asked before this start, if anything."""
        state, options, id = self.node.state, self.definition.options, self.node.id
        if not (options.once or state.once or state.approvers or self._run.state.fork):
            return None
        decision = state.decision or {}
        action = decision.get("action")
        if action in ("approve", "retry") and self._is_unchanged:
            if len(decision.get("approvals", [decision])) >= self.approvers:
                return None
        elif state.granted and (self._is_unchanged or not state.approvers):
            if self._is_unchanged:
                return None
        elif state.attempt and (options.once or state.once):
            return f"Task {id} has started before. Start it again, with these parameters?"
        if not state.attempt and (source := self._started_in_source()):
            return f"Run {source} already started or refused {id}. Start it in this run?"
        if state.approvers or self._predicate_asks():
            about = self.definition.description
            return f"Approve {id}?" + (f" {about}" if about else "")
        return None

    def _started_in_source(self) -> str | None:
        if (fork := self._run.state.fork) is None:
            return None
        # An item keeps its parameters when its index, and so its id, shifts.
        twin = f"{step_path(self.node.id)} {self.known['basis']}"
        return fork["source"] if self.node.id in fork["ask"] or twin in fork["ask"] else None

    def _predicate_asks(self) -> bool:
        approval = self.definition.options.approval
        if approval is None or approval.when is None:
            return approval is not None
        digest = strict_json.digest(self.parameters)
        if self.node.cleared != digest:
            try:
                answer = approval.when(self._typed_parameters())
                # A coroutine or None is no "no": the predicate is async, or forgot to return.
                if answer or answer is None:
                    return True
            except InputError:
                raise
            except Exception as error:
                logger.warning(
                    "The approval predicate of %r raised %r; asking", self.node.id, error
                )
                return True
            self.node.cleared = digest
        return False

    def _typed_parameters(self) -> dict[str, Any]:
        hidden = {path[0] for path in self.secrets}
        plain = {name: value for name, value in self.parameters.items() if name not in hidden}
        typed = self.definition.function.hints.load_parameters(plain)
        return strict_json.copy({name: self.parameters[str(name)] for name in hidden}) | typed  # type: ignore[no-any-return]

    def ask_approval(self, question: str) -> None:
        # A model's own validators count too: nobody is asked to approve invalid input.
        self._typed_parameters()
        strict_json.check_size(self.parameters, f"the input of task {self.node.id!r}")
        state, approval = self.node.state, self.definition.options.approval
        also = {k: v for k, v in self.known.items() if k not in ("basis", "parameters")}
        open_request(
            self._run,
            self.node,
            "approval",
            question,
            self.parameters,
            self.known["basis"],
            expires=approval.expires if approval else None,
            also={**also, **(FRESH_ATTEMPTS if state.attempt else {}), "approvers": self.approvers},
            schema=self.definition.input_schema,
            count=self.approvers,
            secrets=also.get("secrets"),
            edits=dict(also.get("edits", state.edits)) or None,
        )

    def propose(self) -> None:
        """Make `entry`: the start, for the kernel to commit."""
        state, options = self.node.state, self.definition.options
        change = {"status": "in_progress", "attempt": state.attempt + 1, **self.known}
        if state.decision is not None and state.attempt:
            change |= FRESH_ATTEMPTS
        if options.once or state.once or state.approvers:
            change |= {"once": True, "granted": True}
        if state.hold:
            change["note"] = None
        self.node.fresh_since = None
        action = dict.fromkeys(options.tags, True)
        self.entry = Entry(state, change, sources_of(self.node), self._packed, action=action)
