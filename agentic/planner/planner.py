"""`TaskPlanner`: one run drafts a plan and has it approved, and a second run carries it out."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import asdict
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, Unpack

from agentic.arguments import is_count
from agentic.engine.opening import new_run_id
from agentic.engine.settings import RunSettings
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.hints import to_json
from agentic.journal.names import PLANNER, check_run_id
from agentic.journal.result import RunResult
from agentic.planner.approving import asking, same_people
from agentic.planner.checking import INVALID, Proposal, checked_plan
from agentic.planner.drafting import Drafter
from agentic.planner.handover import APPROVE, DRAFT, MOST_REDRAFTS, Handover, own_id
from agentic.planner.model import Model
from agentic.planner.prompts import Rejection
from agentic.planner.wording import describe
from agentic.plans.document_catalog import Tasks, catalog_of
from agentic.plans.plan import Plan, RunOptions
from agentic.stores.borrowing import borrowed
from agentic.tasks.approval import Approval
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition, task

_LONGEST_GOAL = 20_000

Rejected = Iterable[tuple[Proposal, str]]


class _Run(NamedTuple):
    plan: Plan
    inputs: dict[str, Any]
    options: RunOptions


class TaskPlanner:
    """Has a model draft a plan from `tasks`: a list, a mapping by name, or a module."""

    def __init__(
        self,
        tasks: Tasks,
        model: Model,
        *,
        attempts: int = 3,
        redrafts: int = 2,
        token_limit: int | None = None,
        max_steps: int = 30,
        name: str = "planned",
    ) -> None:
        if not callable(model):
            raise PlanError('model must be a function of a prompt, such as OpenAIModel("NAME")')
        if not all(map(is_count, (attempts, max_steps, 1 if token_limit is None else token_limit))):
            raise PlanError("attempts, max_steps and token_limit take a whole number, 1 or more")
        if not is_count(redrafts, 0) or redrafts > MOST_REDRAFTS:
            raise PlanError(f"redrafts takes a whole number from 0 to {MOST_REDRAFTS}")
        self._redrafts = redrafts
        self.name = Plan(name).name
        """The name of the plans that it drafts."""
        self._catalog = _catalog(tasks)
        self._drafter = Drafter(self._catalog, model, name, attempts, token_limit, max_steps)

    def plan(self, goal: str, *, rejected: Rejected = ()) -> Proposal:
        """Draft a plan. Nothing is stored, and nothing runs.

        `rejected` has earlier proposals, each with the note that says what was wrong with it.
        """
        return self._drafter.draft(_checked_goal(goal), _rejections(rejected), lambda _: None)

    async def aplan(self, goal: str, *, rejected: Rejected = ()) -> Proposal:
        """`plan`, with an async model on the caller's event loop, and a sync one on a thread."""
        goal, rejections = _checked_goal(goal), _rejections(rejected)
        return await self._drafter.adraft(goal, rejections, lambda _: None)

    def run(
        self, goal: str, *, approve: bool | Approval = True, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Draft, have a person approve, and run. The same goal and `run_id` resume.

        Until the plan is approved, the result is that of the latest planning run.
        """
        with closing(self._runs(goal, approve, options, is_async=False)) as runs:
            due = next(runs)
            while isinstance(due, _Run):
                due = runs.send(due.plan.run(due.inputs, **due.options))
            return due

    async def arun(
        self, goal: str, *, approve: bool | Approval = True, **options: Unpack[RunOptions]
    ) -> RunResult:
        """`run`, with an async model, tasks and observers on the caller's event loop."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        runs = self._runs(goal, approve, options, is_async=True)
        # The work between runs uses the store. One thread keeps it in order, after a cancel too.
        thread = ThreadPoolExecutor(1, "agentic-planner")
        try:
            due = await asyncio.wrap_future(thread.submit(runs.__next__))
            while isinstance(due, _Run):
                result = await due.plan.arun(due.inputs, **due.options)
                due = await asyncio.wrap_future(thread.submit(runs.send, result))
            return due
        finally:
            closed = thread.submit(runs.close)
            thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(closed))

    def _runs(
        self, goal: str, approve: bool | Approval, options: RunOptions, *, is_async: bool
    ) -> Generator[_Run | RunResult, RunResult, None]:
        """Gives each run to make and takes its result, until it gives the caller's."""
        if not isinstance(approve, bool | Approval):
            raise InputError(f"approve takes True, False or Approval(...), not {approve!r}")
        settings, goal = RunSettings.of(options), _checked_goal(goal)
        run_id = check_run_id(own_id(settings.run_id or new_run_id(self.name)))
        if not isinstance(settings.observers, Iterable):
            raise InputError("observers takes a list, as in observers=[TaskLogger()]")
        observers = list(settings.observers)
        with borrowed(settings.store) as store:
            handover = Handover(store, run_id, settings)
            own: RunOptions = {"run_id": run_id, "store": store, "observers": observers}
            if (approved := handover.outlived_approval()) is not None:
                if approved["goal"] != goal:
                    raise InputError(f"run {run_id!r} has another goal; use another run id")
                plan = checked_plan(approved["document"], approved["inputs"], self._catalog)
                yield (yield _Run(plan, approved["inputs"], options | own))
                return
            # As an input, `approve` cannot be changed by a resume.
            inputs = handover.stored_inputs()
            inputs |= {"goal": goal, "approve": bool(approve)}
            while True:
                check_run_id(handover.planning_id)
                handover.require_own_run()
                handover.propose()
                its: RunOptions = handover.options() | {
                    "run_id": handover.planning_id,
                    "store": store,
                    "observers": [handover, *observers],
                    "wait": settings.wait,
                    "check": settings.check,
                }
                planning = yield _Run(self._planning(inputs, approve, is_async), inputs, its)
                handover.take_over_options()
                may_redraft = planning.status == "rejected" and handover.redrafts < self._redrafts
                if not (request := handover.noted_rejection() if may_redraft else None):
                    break
                draft, note = planning.outputs[DRAFT], (request.resolution or {})["note"]
                rejection = {"plan": describe(draft["document"], draft["inputs"], {}), "note": note}
                rejections = [*inputs.get("rejections", ()), rejection]
                inputs = inputs | {"rejections": rejections, "people": same_people(request)}
                handover.redrafts += 1
            if planning.status != "completed" or APPROVE not in planning.outputs:
                yield planning
                return
            approved = planning.tasks[APPROVE].input["parameters"]
            plan = checked_plan(approved["document"], approved["inputs"], self._catalog)
            handover.start(plan, approved)
            yield (yield _Run(plan, approved["inputs"], options | own))

    def _draft_task(self, rejections: list[Rejection], is_async: bool) -> AnyDefinition:
        def draft(goal: str, ctx: Context) -> dict[str, Any]:
            """Have the model draft a plan."""
            return asdict(self._drafter.draft(goal, rejections, partial(_spend, ctx)))

        async def adraft(goal: str, ctx: Context) -> dict[str, Any]:
            """Have the model draft a plan."""
            return asdict(await self._drafter.adraft(goal, rejections, partial(_spend, ctx)))

        # Either form resumes a run that the other began.
        adraft.__name__, adraft.__qualname__ = draft.__name__, draft.__qualname__
        function: Any = adraft if is_async else draft
        return task(token_limit=self._drafter.token_limit)(function)

    def _planning(self, inputs: dict[str, Any], approve: bool | Approval, is_async: bool) -> Plan:
        goal, draft = inputs["goal"], self._draft_task(inputs.get("rejections", []), is_async)

        def is_valid(parameters: dict[str, Any], context: dict[str, Any]) -> bool:
            if parameters["goal"] != goal:
                raise InputError(INVALID, [Problem("goal", "cannot change; start a new run")])
            try:
                checked_plan(parameters["document"], parameters["inputs"], self._catalog)
            except PlanError as error:
                raise InputError(INVALID, error.problems) from None
            return True

        @task(approval=asking(approve, inputs.get("people"), self._catalog), rules=is_valid)
        def accept(goal: str, document: dict[str, Any], inputs: dict[str, Any]) -> None:
            """A model drafted this plan. Once approved, it runs with these inputs."""

        plan = Plan(PLANNER, goal=goal, escalate=())
        drafted = plan.add(DRAFT, draft, goal=plan.input["goal"]).output
        plan.add(APPROVE, accept, **{key: drafted[key] for key in ("goal", "document", "inputs")})
        return plan


def _spend(ctx: Context, tokens: int) -> None:
    ctx.use_tokens(tokens)
    if ctx.cancelled:
        raise PlanError("the run has stopped, so the model is not asked again")


def _rejections(rejected: Rejected) -> list[Rejection]:
    rejections = []
    for pair in rejected if isinstance(rejected, Iterable) else [rejected]:
        match pair:
            case (Proposal() as proposal, str() as note) if note.strip():
                rejections.append(Rejection(plan=str(proposal), note=to_json(note, what="a note")))
            case _:
                raise InputError('rejected takes pairs, as in rejected=[(proposal, "Too much")]')
    return rejections


def _checked_goal(goal: str) -> str:
    if not isinstance(goal, str) or not goal.strip() or len(goal) > _LONGEST_GOAL:
        raise InputError(
            f'a goal is text of 1 to {_LONGEST_GOAL} characters, such as "Refund order A-17"'
        )
    to_json(goal, what="the goal")
    return goal.strip()


def _catalog(tasks: Tasks) -> dict[str, AnyDefinition]:
    """A planner composes tasks. The plans that a module offers too are left out."""
    offered = catalog_of(tasks)
    catalog = {name: work for name, work in offered.items() if not isinstance(work, Plan)}
    if len(catalog) < len(offered) and not isinstance(tasks, ModuleType):
        raise PlanError("a planner takes tasks, not plans; give it the plan's tasks")
    if not catalog:
        raise PlanError("a planner needs tasks: a list of functions, or a module with @task ones")
    return catalog
