"""`Plan`: a graph of steps, and the ways to run it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from agentic import strict_json
from agentic.arguments import is_count, is_name
from agentic.errors import PlanError
from agentic.inputs.references import Reference
from agentic.inputs.typed_validator import validator_for
from agentic.plans import builtins
from agentic.plans.blueprint import Blueprint
from agentic.plans.step import Step
from agentic.tasks.calls import Call, Wanted, dump_arguments
from agentic.tasks.definition import AnyDefinition, as_definition
from agentic.tasks.engine import engine
from agentic.tasks.guards import require_flow

if TYPE_CHECKING:
    from concurrent.futures import Executor
    from datetime import datetime
    from decimal import Decimal

    from agentic.durations import Seconds
    from agentic.journal.result import RunResult
    from agentic.plans.document_catalog import Tasks
    from agentic.plans.schedule import Missed, Overlap, Schedule
    from agentic.stores import StoreLike

ESCALATE = ("AuthenticationError", "PermissionDeniedError", "UnknownDomainError")
_STEP_ID = re.compile(r"[\w-]{1,200}")
_BUILTIN_CALLS = {
    builtins.ask: 'ask("Ship it?")',
    builtins.sleep: "sleep(60)",
    builtins.wait_for: 'wait_for("paid")',
    builtins.choose: 'choose(ref, {"name": task})',
}


class RunOptions(TypedDict, total=False):
    """The options of `run`, `arun`, `fork`, `perform` and `execute_plan`."""

    run_id: str | None
    """An id that exists resumes that run. Default: the plan's name and a random suffix."""
    store: StoreLike
    """A path, a URL or a store. Default: `$AGENTIC_STORE`, else `.agentic/agentic.db`."""
    observers: Iterable[Any]
    """Observers of this call, after the plan's own."""
    user_context: Mapping[str, Any] | None
    """A JSON object for the tasks' envelopes. It is stored."""
    resources: Mapping[str, Any] | None
    """What tasks find in `Context.resources`. It is not stored."""
    executor: Executor | None
    """Where functions are called, in place of the threads."""
    concurrency: int
    """The most tasks at once. Default: 16."""
    wait: bool
    """True blocks through requests, timers, events and holds, and never returns `waiting`."""
    check: bool
    """By default a failed run raises `RunFailed`. False returns it."""
    budget: Mapping[str, float | Decimal] | None
    """Limits on what the run spends, such as `{"usd": 2}`. It is stored."""
    labels: Mapping[str, str] | None
    """Texts to find the run by."""
    deadline: Seconds | None
    """How long the run may take before it is cancelled."""


class SubmitOptions(TypedDict, total=False):
    """The options of `submit` and `asubmit`."""

    run_id: str | None
    """An id is queued once. Default: the plan's name and a random suffix."""
    store: StoreLike
    """A path, a URL or a store. Default: `$AGENTIC_STORE`, else `.agentic/agentic.db`."""
    user_context: Mapping[str, Any] | None
    """A JSON object for the tasks' envelopes. It is stored."""
    budget: Mapping[str, float | Decimal] | None
    """Limits on what the run spends, such as `{"usd": 2}`."""
    priority: str
    """`high`, `normal` or `low`: the order in which workers take up runs."""
    not_before: datetime | Seconds | None
    """The time, or the delay, before which the run does not start."""
    order_key: str | None
    """Runs with the same key go one at a time, in order."""
    labels: Mapping[str, str] | None
    """Texts to find the run by."""
    deadline: Seconds | None
    """How long the run may take before it is cancelled."""
    connection: Any
    """Your own database connection, whose transaction then includes the submit."""


class Plan:
    """A graph of steps.

    Build it once with `add`. It then serves any number of runs, also at the same time.
    """

    kind = "plan"
    """Internal: the engine's class of step for it."""

    def __init__(
        self,
        name: str,
        goal: str = "",
        inputs: Any = None,
        observers: Iterable[Any] = (),
        escalate: Iterable[str | type[BaseException]] = ESCALATE,
        *,
        version: int = 1,
        upgrade: Callable[[dict[str, Any], int], Any] | None = None,
    ) -> None:
        if not is_count(version) or not (upgrade is None or callable(upgrade)):
            raise PlanError(
                "version takes a number from 1, and upgrade(inputs, version) a function"
            )
        if not is_name(name):
            raise PlanError('a plan needs a name of 1 to 200 printable characters: Plan("refund")')
        if not isinstance(goal, str):
            raise PlanError(f"the goal of plan {name!r} must be text")
        if isinstance(escalate, str):
            raise PlanError(f"escalate takes a list of names: escalate=[{escalate!r}]")
        self.name = name
        """The name that runs are stored under, and that workers know it by."""
        self.goal = goal
        """What it is for, in words. Envelopes carry it."""
        self.version = version
        """The version of its inputs."""
        self.upgrade = upgrade
        """Converts the inputs of a run that began under an older version."""
        self.observers = observers if not isinstance(observers, Iterable) else list(observers)
        """The observers of each of its runs."""
        self.escalate = frozenset(e if isinstance(e, str) else e.__name__ for e in escalate)
        """The names of the error classes that open a `failure` request."""
        self.input_validator = None if inputs is None else validator_for(inputs)
        """Validates a run's inputs; None if `inputs=` was not given."""
        self.steps: dict[str, Step] = {}
        """Its steps, by id."""
        self.schedules: tuple[Schedule, ...] = ()
        """The schedules that were declared on it."""
        self.revision = 0
        """Internal: counts its changes."""
        self._blueprint: Blueprint | None = None
        # By `id(fn)`: a callable need not be hashable, and its definition keeps it alive.
        self._definitions: dict[int, AnyDefinition] = {}

    @staticmethod
    def load(path: str | os.PathLike[str], tasks: Tasks = (), *, trusted: bool = True) -> Plan:
        """`from_document` for a JSON or YAML file. Each problem gives its line."""
        from agentic.plans.document import load

        return load(path, tasks, trusted=trusted)

    @staticmethod
    def from_document(document: Any, tasks: Tasks = (), *, trusted: bool = True) -> Plan:
        """A checked plan that can name only `tasks`: a mapping, a list or a module.

        With `trusted=False` the document may not read secrets, or set options or escalation.
        """
        from agentic.plans.document import build

        return build(document, tasks, trusted=trusted)

    def __repr__(self) -> str:
        return f"<Plan {self.name!r} with {len(self.steps)} steps>"

    @property
    def input(self) -> Reference:
        """A reference to a run's inputs."""
        return Reference("input", "input", plan=self)

    def add(
        self, id: str, fn: Callable[..., Any] | Plan | builtins.Builtin, /, **parameters: Any
    ) -> Step:
        """Add a step. Each reference among its parameters makes it depend on another.

        `fn` is a function, a task, a plan or a built-in such as `ask(...)`. Every keyword is one of
        its parameters. Options go on the task, with `@task(...)` or `with_options`, and conditions
        and loops on the `Step` that this returns.
        """
        if not isinstance(id, str) or not _STEP_ID.fullmatch(id) or id == "input":
            raise PlanError(
                f"{id!r} cannot be a step's id; use up to 200 letters, digits, _ and -, "
                'and not "input", as in plan.add("order", fetch)'
            )
        if id in self.steps:
            raise PlanError(f"plan {self.name!r} already has a step {id!r}; give each its own id")
        for builtin, call in _BUILTIN_CALLS.items():
            if fn is builtin:
                raise PlanError(f"step {id!r}: call it, as in plan.add({id!r}, {call})")
        work = fn if isinstance(fn, Plan | builtins.Builtin) else self._definition_of(fn)
        self.steps[id] = step = Step(self, id, work, parameters)
        self.revision += 1
        return step

    def _definition_of(self, fn: Callable[..., Any]) -> AnyDefinition:
        """Steps that call one function share its schemas and validators."""
        if id(fn) not in self._definitions:
            self._definitions[id(fn)] = as_definition(fn)
        return self._definitions[id(fn)]

    def check(self) -> None:
        """Raise `PlanError`, listing every problem that shows without running."""
        self.blueprint()

    def blueprint(self, enclosing: tuple[Plan, ...] = ()) -> Blueprint:
        """Internal: the validated form that runs use."""
        if self._blueprint is None or not self._blueprint.is_current:
            self._blueprint = Blueprint(self, enclosing)
        return self._blueprint

    def _repr_html_(self) -> str:
        from agentic.plans.notebook import plan_html

        return plan_html(self)

    def run(self, inputs: Any = None, **options: Unpack[RunOptions]) -> RunResult:
        """Run until nothing more can be done. The same `run_id` resumes."""
        return engine().run(self, inputs, options)

    async def arun(self, inputs: Any = None, **options: Unpack[RunOptions]) -> RunResult:
        """`run`, with async tasks and observers on the caller's event loop."""
        return await engine().arun(self, inputs, options)

    def start(self, /, **inputs: Any) -> Call[Any]:
        """In a flow: run this plan as one of its calls. The result is its outputs."""
        copy, parameters = strict_json.copy, dump_arguments(None, inputs)
        wanted = Wanted(self.name, self, parameters, copy, copy)
        return require_flow(f"{self.name}.start").start(wanted)

    def submit(self, inputs: Any = None, **options: Unpack[SubmitOptions]) -> str:
        """Queue a run for `agentic worker`, once per id, and give the id."""
        return engine().submit(self, inputs, options)

    async def asubmit(self, inputs: Any = None, **options: Unpack[SubmitOptions]) -> str:
        """`submit`, without stalling the event loop. Its `connection` may be an async one."""
        return await engine().asubmit(self, inputs, options)

    def schedule(
        self,
        cron: str,
        tz: str = "UTC",
        inputs: Mapping[str, Any] | Callable[[datetime], Any] | None = None,
        name: str | None = None,
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        **submit_options: Any,
    ) -> Schedule:
        """Have any worker with this plan submit one run for each due time."""
        from agentic.plans.cron import Cron
        from agentic.plans.schedule import Schedule

        name = self.name if name is None else name
        if any(other.name == name for other in self.schedules):
            raise PlanError(
                f"plan {self.name!r} already has a schedule {name!r}; give each its own name="
            )
        schedule = Schedule(name, Cron(cron, tz), inputs, missed, overlap, submit_options)
        self.schedules += (schedule,)
        return schedule

    def preview(
        self, run_id: str | None = None, store: StoreLike = None, *, inputs: Any = None
    ) -> dict[str, str]:
        """What resuming would do to each task: "keep", "run", "ask" or "conflict".

        It writes nothing. With `inputs`, or with no id, the run need not exist yet.
        """
        return engine().preview(self, run_id, store, inputs)

    def fork(
        self, source_run_id: str, redo: Iterable[str | Step] = (), **options: Unpack[RunOptions]
    ) -> RunResult:
        """Start a new run that keeps the source's outputs, but for `redo` and all below."""
        steps = [redo] if isinstance(redo, str | Step) else redo
        ids = [step.id if isinstance(step, Step) else step for step in steps]
        return engine().fork(self, source_run_id, ids, options)
