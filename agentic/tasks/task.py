"""`Task`: one unit of work in a run, as observers see it and as it is made by hand."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.clock import Clock, as_datetime
from agentic.errors import PlanError
from agentic.inputs.envelope import ContextManager
from agentic.inputs.references import as_template
from agentic.tasks.amounts import as_numbers
from agentic.tasks.definition import AnyDefinition, as_definition
from agentic.tasks.engine import engine
from agentic.tasks.failure import Failure
from agentic.tasks.state import TaskState
from agentic.tasks.status import TaskStatus

if TYPE_CHECKING:
    from agentic.engine.orchestrator import PlanOrchestrator


def observer_key(observer: Any) -> object:
    """Two empty recorders are equal but not the same; a bound method is new at each access."""
    owner = getattr(observer, "__self__", None)
    return id(observer) if owner is None else (id(owner), getattr(observer, "__name__", ""))


def _no_function(**parameters: Any) -> None:
    """Holds the options of a task that will get an agent."""


class Handmade:
    """What a `Task` made by hand was given. It stands in for the run until there is one."""

    run_id = None

    def __init__(self, definition: AnyDefinition, parameters: dict[str, Any], text: str) -> None:
        self.definition = definition
        self.parameters = parameters
        self.text = text
        self.observers: dict[object, Any] = {}
        self.orchestrator: PlanOrchestrator | None = None
        self._created_ms = Clock().now_ms()

    def description(self, task: TaskState) -> str:
        return self.text

    def envelope(self, task: TaskState) -> dict[str, Any]:
        return ContextManager(task.id).envelope(
            as_template(self.parameters, f"the input of task {task.id!r}"),
            options=self.definition.options.summary(),
            created_ms=self._created_ms,
        )

    @property
    def has_function(self) -> bool:
        return self.definition.function.fn is not _no_function

    def definition_for(self, task_id: str, agent: Callable[..., Any] | None) -> AnyDefinition:
        if agent is not None:
            return self.definition.with_function(agent)
        if not self.has_function:
            raise PlanError(
                f"task {task_id!r} has nothing to call; write Task({task_id!r}, fn), "
                "or pass an agent, as in perform(agent)"
            )
        return self.definition


@dataclass
class _Detached:
    """What a pickled task keeps of its run."""

    run_id: str | None
    text: str
    input: dict[str, Any]

    def description(self, task: TaskState) -> str:
        return self.text

    def envelope(self, task: TaskState) -> dict[str, Any]:
        return deepcopy(self.input)


class Task:
    """One unit of work in a run.

    In a result or an event it is a snapshot. One that you make is updated as it runs.
    """

    _handmade: Handmade | None = None

    def __init__(
        self,
        id: str,
        fn: Callable[..., Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        description: str = "",
        **options: Any,
    ) -> None:
        if not isinstance(parameters, Mapping | None):
            raise PlanError(f'the parameters of task {id!r} must be a dict, such as {{"n": 1}}')
        definition = as_definition(_no_function if fn is None else fn).with_options(**options)
        self._handmade = Handmade(definition, dict(parameters or {}), description)
        self._state = TaskState(id, self._handmade)

    @classmethod
    def _showing(cls, state: TaskState) -> Task:
        task = object.__new__(cls)
        task._state = state
        return task

    @property
    def id(self) -> str:
        """Its id in the run."""
        return self._state.id

    @property
    def run_id(self) -> str | None:
        """The id of its run; None for a task made by hand that has not run."""
        return self._state.run.run_id

    @property
    def description(self) -> str:
        """What it does, in words."""
        return self._state.run.description(self._state)

    @property
    def status(self) -> TaskStatus:
        """Where it stands."""
        return self._state.status

    @property
    def input(self) -> dict[str, Any]:
        """The envelope."""
        return self._state.run.envelope(self._state)

    @property
    def output(self) -> Any:
        """A copy of its output, as JSON values."""
        return strict_json.copy(self._state.output)

    @property
    def failure(self) -> Failure | None:
        """Why the last attempt failed. None once the task has completed."""
        return None if self._state.failure is None else Failure(**self._state.failure)

    @property
    def attempt(self) -> int:
        """How many attempts have started."""
        return self._state.attempt

    @property
    def cached(self) -> str | None:
        """The id of the run that made its output, if that was taken from the cache."""
        return self._state.cached

    @property
    def undone(self) -> bool:
        """Its undo has completed."""
        return self._state.undone

    @property
    def note(self) -> str | None:
        """What a person wrote with their decision, or why it is held."""
        return self._state.note

    @property
    def tokens(self) -> int:
        """Used by all its attempts."""
        return self._state.tokens

    @property
    def spent(self) -> dict[str, float]:
        """The sums of `Context.spend`, over all its attempts."""
        return as_numbers(self._state.amounts)

    @property
    def seconds(self) -> float | None:
        """How long its function ran, in the latest attempt that returned or raised."""
        return self._state.seconds

    @property
    def started_at(self) -> datetime | None:
        """When its latest attempt started."""
        return as_datetime(self._state.started_ms) if self._state.started_ms else None

    @property
    def updated_at(self) -> datetime | None:
        """When its latest change was made: in an event, the time of that event."""
        return as_datetime(self._state.updated_ms) if self._state.updated_ms else None

    def __repr__(self) -> str:
        return f"<Task {self.id!r} {self.status}>"

    def __getstate__(self) -> dict[str, Any]:
        """Once it has run, a copy is a snapshot."""
        if self.run_id is None:
            return vars(self)
        state = self._state.snapshot()
        state.run = _Detached(self.run_id, self.description, self.input)
        return {"_state": state}

    def _by_hand(self) -> Handmade:
        if self._handmade is None:
            raise PlanError(
                f"task {self.id!r} is a snapshot from a run; to observe or resume the run, "
                "write plan.run(run_id=..., observers=[...])"
            )
        return self._handmade

    def add_observer(self, observer: Any) -> None:
        """For a task made by hand: let the observer hear its events."""
        self._by_hand().observers[observer_key(observer)] = observer

    def remove_observer(self, observer: Any) -> None:
        """For a task made by hand: stop telling the observer."""
        self._by_hand().observers.pop(observer_key(observer), None)

    def perform(self, agent: Callable[..., Any] | None = None, **run_options: Any) -> Any:
        """Run it and give its output. An error does not raise: it becomes `failure`."""
        engine().perform(self, agent, run_options)
        return self.output

    def retry(self, agent: Callable[..., Any] | None = None, **run_options: Any) -> Any:
        """Resume its run, which gives a failed task fresh attempts."""
        if self.run_id is None:
            raise PlanError(f"task {self.id!r} has not run yet; call perform() first")
        return self.perform(agent, **run_options)
