"""What the engine knows of tasks in other processes. Importing it loads none of their machinery."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.errors import AgenticError, NotFound

if TYPE_CHECKING:
    from agentic.executors.connection import DriverConnection


class NotStarted(AgenticError):
    """The executor could not start the task, so it had no effect."""


@dataclass
class RemoteLink:
    """A task's way back to its run. With no connection, it has only what was sent along."""

    resource_names: list[str]
    sent_envelope: dict[str, Any] | None = None
    sent_outputs: dict[str, Any] | None = None
    driver: DriverConnection | None = None
    kernel: None = None
    # The chunks that must go back with its outcome, for want of a connection.
    untold: list[Any] = field(default_factory=list)

    @property
    def cancelled(self) -> bool:
        return self.driver is not None and (self.driver.is_cancelled or self.driver.is_abandoned)

    @property
    def resources(self) -> Mapping[str, Any]:
        if self.resource_names:
            raise AgenticError(
                f"the run's resources ({', '.join(self.resource_names)}) stay in its own process; "
                "open what the task needs in a cached function of its module, or run on threads"
            )
        return {}

    def envelope(self) -> dict[str, Any]:
        return self.driver.ask("envelope") if self.driver else self.sent_envelope or {}

    def output_of(self, task_id: str) -> Any:
        if self.driver is not None:
            return self.driver.ask("output_of", task_id)
        if task_id not in (outputs := self.sent_outputs or {}):
            raise no_output(task_id)
        return strict_json.copy(outputs[task_id])

    def tell(self, event: str, data: dict[str, Any]) -> None:
        if self.driver is not None:
            self.driver.tell("tell", event, data)
        elif event == "chunk":
            self.untold.append(data["chunk"])


def no_output(task_id: str) -> NotFound:
    return NotFound(f"task {task_id!r} has no output here; depend on it with step.after(...)")
