"""The nodes of a run that is being undone: a task in doubt, and an undo."""

from __future__ import annotations

from typing import Any

from agentic.engine.node import Node, end_of
from agentic.engine.steps.task import TaskStep
from agentic.errors import PlanChanged
from agentic.intervention import cancel, first_start
from agentic.journal import changes, undoing
from agentic.journal.request import effect_of
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED


class InDoubt(Node):
    """A task that may have taken effect. It never starts again: a person says what it did."""

    definition: AnyDefinition | None = None

    def visit(self) -> bool:
        state = self.state
        if state.request is not None:
            self._watch_request(state.request)
        elif state.decision is not None and effect_of(state.decision) == "answer":
            self.take_answer(state.decision["value"])
        elif undoing.is_in_doubt(state):
            self._ask()
        elif state.status in ENDED:
            self.scheduler.settle(self, end_of(state))
        else:
            self.record(changes.as_it_was(state.was) if state.was else cancel.ending_of(state))
        return False

    def _ask(self) -> None:
        state, definition, was = self.state, self.definition, str(self.state.status)
        if was in ("skipped", "cancelled"):
            self.record(changes.pending())
        call = first_start.call_of(state)
        has_ended, late = first_start.look_up(self.journal.store, self.run.run_id, self.id, call)
        has_ended |= state.may_have_acted == "returned"
        self.ask(
            "unknown",
            f"The run is being undone, and task {self.id} may or may not have taken effect."
            + ("" if has_ended else " If it is still running, it may yet.")
            + " Check, and answer with the output to undo, or skip it if nothing happened.",
            state.parameters,
            state.basis,
            also={"was": was} if was in ENDED else None,
            failure=state.failure,
            may_retry=False,
            call=None if has_ended else call,
            late=late,
            answer_schema=definition and definition.output_schema,
            required_outputs=(definition and list(definition.options.required_outputs)) or None,
            secrets=state.secrets or None,
            routing=state.routing,
        )

    def accept_answer(self, value: Any) -> Any:
        definition = self.definition
        return definition.accept_output(value, what="the answer") if definition else value

    def basis(self) -> str | None:
        return self.state.basis


class Undo(TaskStep):
    is_missing = False  # today's code does not have it

    @property
    def subject(self) -> TaskState:
        return self.run.tasks[self.state.undoes or ""]

    @property
    def inherited_routing(self) -> dict[str, Any]:
        return self.subject.routing or {}

    def open(self) -> bool:
        if self.is_missing:
            raise PlanChanged(
                f"the code no longer has task {self.subject.id!r} with an undo; put it back and "
                "retry, or undo it by hand and answer"
            )
        return True

    def on_failure(self, known: Change, error_types: set[str]) -> str:
        return "ask"
