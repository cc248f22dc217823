"""`PlanOrchestrator`: the observer that releases a task's dependents, in every run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from agentic.engine.node import end_of
from agentic.engine.scheduler import Scheduler
from agentic.engine.settings import RunSettings
from agentic.errors import PlanError
from agentic.inputs.references import Reference
from agentic.journal.result import RunResult
from agentic.journal.writer import Journal
from agentic.plans.blueprint import Blueprint
from agentic.plans.plan import Plan
from agentic.stores import StoreLike
from agentic.tasks.engine import engine
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, RUNNING
from agentic.tasks.task import Task

Agent = Callable[..., Any]


class PlanOrchestrator:
    """Releases each task once those that it depends on have ended.

    Each run has one. Made by hand, it runs `Task` objects and updates them.

    A second `execute_plan` resumes the same run, unless it is given another `run_id`.
    """

    def __init__(
        self, plan_id: str, store: StoreLike = None, observers: Iterable[Any] = ()
    ) -> None:
        self.plan_id = plan_id
        """The name of the plan that its tasks form."""
        self.tasks: dict[str, Task] = {}
        """The tasks that were added, by id."""
        self._observers = list(observers)
        self._dependencies: dict[str, list[str]] = {}
        self._agents: dict[str, Agent] = {}
        self._place: dict[str, Any] = {"store": store}

    def attach(self, journal: Journal, scheduler: Scheduler) -> None:
        """Internal: listen to the run's journal."""
        self._scheduler = scheduler
        journal.status_change.connect(self.on_status_change, weak=False)

    def on_status_change(self, task: TaskState, old: str, new: str) -> None:
        """Release the dependents of a task that has ended, before the turn commits."""
        if new in RUNNING or (node := self._scheduler.nodes.get(task.id)) is None:
            return
        if new in ENDED:
            self._scheduler.settle(node, end_of(task))
        else:
            self._scheduler.look_at(node)

    def add_task(self, task: Task, dependencies: Iterable[str | Task] = ()) -> None:
        """`dependencies` are the ids of the tasks that must complete first."""
        if task.id in self.tasks:
            raise PlanError(
                f"{self.plan_id!r} already has a task {task.id!r}; give each its own id"
            )
        if isinstance(dependencies, str):
            raise PlanError(f"dependencies takes a list of ids: dependencies=[{dependencies!r}]")
        task._by_hand().orchestrator = self
        self.tasks[task.id] = task
        self._dependencies[task.id] = [d.id if isinstance(d, Task) else d for d in dependencies]

    def execute_plan(self, agent: Agent | None = None, **run_options: Any) -> RunResult:
        """Run the tasks. An `agent` is called in place of each one's function."""
        return self._execute(dict.fromkeys(self.tasks, agent), run_options)

    def _execute(self, agents: dict[str, Agent | None], options: dict[str, Any]) -> RunResult:
        for id, agent in agents.items():
            if agent is not None:
                self._agents[id] = agent
            elif self.tasks[id]._by_hand().has_function:
                self._agents.pop(id, None)
        inputs = options.pop("inputs", None)
        observers = [*self._observers, *options.get("observers", ())]
        settings = RunSettings.of({**self._place, **options, "observers": observers})
        run = engine().prepare(self._blueprint(), inputs, settings, handmade=self.tasks)
        self._place = {"store": settings.store, "run_id": run.run_id}
        try:
            return engine().execute(run)
        finally:
            # Tasks that an earlier process finished, or that never started, had no event.
            for id, task in self.tasks.items():
                if run.state is not None and id in run.state.tasks:
                    task._state = run.state.tasks[id].snapshot()

    def _blueprint(self) -> Blueprint:
        plan = Plan(self.plan_id)
        for id, task in self.tasks.items():
            made = task._by_hand()
            step = plan.add(id, made.definition_for(id, self._agents.get(id)), **made.parameters)
            step.description = made.text
            step.predecessors += [Reference(need) for need in self._dependencies[id]]
        # By hand, a wrong parameter is the task's failure.
        return Blueprint(plan, check_parameters=False)
