"""The steps that call a function: a task, or the one that `choose` picks."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from agentic.engine import failures
from agentic.engine.node import End, Node
from agentic.engine.rules import approval, versions
from agentic.engine.start import Start
from agentic.errors import InputError, Problem
from agentic.journal import changes, undoing
from agentic.plans import builtins
from agentic.plans.builtins import SUBJECT
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.state import Change, TaskState
from agentic.text import suggest

if TYPE_CHECKING:
    from agentic.executors.execution import Execution


class TaskStep(Node, kind="task"):
    has_missed = False  # the cache had no output that it could take
    last_call: Execution | None = None  # if it has outlived its attempt

    @property
    def declared(self) -> AnyDefinition | None:
        """Its task, if that is known before its parameters are."""
        return cast(AnyDefinition, self.placed.step.work)

    def definition(self, known: Change | None = None) -> AnyDefinition | None:
        """Its task, as far as `known` and its state say."""
        return self.declared

    def pick(self, values: dict[str, Any], known: Change) -> tuple[AnyDefinition, dict[str, Any]]:
        """Its task and that task's parameters. What to store of the choice goes into `known`."""
        return cast(AnyDefinition, self.placed.step.work), values

    @property
    def is_once(self) -> bool:
        """Once it has started as `once`, later code cannot take that back."""
        definition = self.definition()
        return self.state.once or (definition is not None and definition.options.once)

    @property
    def _has_effect(self) -> bool:
        return self.is_once or undoing.has_undo(self.run, self.state)

    def needs_fresh_evidence(self) -> bool:
        return self.placed.has_effect or self.state.is_followed or self.state.approvers > 0

    def open(self) -> bool:
        return True

    def accept_answer(self, value: Any) -> Any:
        definition = self.definition()
        return definition.accept_output(value, what="the answer") if definition else value

    def has_changed_since(self, request: dict[str, Any]) -> bool:
        if (definition := self.definition()) is not None and (
            self.state.version < definition.options.version
            or not approval.has_same_function(self, definition)
        ):
            return True
        return super().has_changed_since(request)

    def matches(self, stored: TaskState) -> bool:
        resolved, definition = self.resolve(), self.definition()
        return resolved.basis == stored.basis or (
            definition is not None and versions.is_same_once_upgraded(definition, stored, resolved)
        )

    def restore(self) -> None:
        if self.state.started_ms and (definition := self.definition()):
            self.scheduler.slots.recall_start(self, definition.options, self.state.started_ms)

    def cut_off(self, *, is_killed: bool = False) -> None:
        failures.cut_off(self, is_killed=is_killed)

    def revive(self) -> None:
        if self.state.attempt and self.is_once:
            self.reopen(changes.waiting())
            failures.ask_about(self, "failure", self.state.failure, {"tolerated": False})
        else:
            self.reopen(changes.retrying(changes.FRESH_ATTEMPTS))

    def preview(self) -> str:
        if self.run.budget.reached(self.run.spent):
            return "ask"
        with suppress(Exception):
            start = Start(self)
            start.prepare()
            return "run" if approval.question(start) is None else "ask"
        # Its parameters are not known yet, so a predicate may go either way.
        return super().preview()

    def on_failure(self, known: Change, error_types: set[str]) -> str:
        if (definition := self.definition(known)) is None:
            return super().on_failure(known, error_types)
        return "ask" if error_types & self.parent.escalated else definition.options.on_failure

    @property
    def stands(self) -> bool:
        return super().stands or (self.end is End.COMPLETED and self._has_effect)

    @property
    def ttl(self) -> float | None:
        return definition.options.ttl if (definition := self.definition()) else None


class Choose(TaskStep, kind="choose"):
    @property
    def _tools(self) -> dict[str, AnyDefinition]:
        return cast(builtins.Choose, self.placed.step.work).tools

    @property
    def declared(self) -> AnyDefinition | None:
        return None

    def definition(self, known: Change | None = None) -> AnyDefinition | None:
        tool = (known or {}).get("tool") or self.state.tool
        return self._tools.get(tool["name"]) if tool else None

    def pick(self, values: dict[str, Any], known: Change) -> tuple[AnyDefinition, dict[str, Any]]:
        name, arguments, tools = values[SUBJECT], values.get("arguments", {}), self._tools
        summary = f"step {self.id!r} cannot choose a task"
        if not isinstance(name, str) or name not in tools:
            shown = str(name)[:80]
            raise InputError(summary, [Problem("", f"no {shown!r}; {suggest(shown, tools)}")])
        known["tool"] = {"name": name, **tools[name].options.summary()}
        if not isinstance(arguments, dict):
            raise InputError(summary, [Problem("arguments", "must be a dict of parameters")])
        return tools[name], arguments

    def needs_fresh_evidence(self) -> bool:
        if not self.placed.has_effect:
            return super().needs_fresh_evidence()
        tool = self._tools.get(str(self.resolve().values[SUBJECT]))
        return tool is not None and tool.options.has_effect
