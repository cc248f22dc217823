"""`TaskPlanner`: one run drafts a plan and has it approved, and a second run carries it out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict
from types import ModuleType
from typing import Any, Unpack

from agentic.engine.opening import new_run_id
from agentic.engine.settings import RunSettings
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.hints import to_json
from agentic.journal.names import check_run_id
from agentic.journal.result import RunResult
from agentic.planner.checking import INVALID, Proposal, checked_plan
from agentic.planner.drafting import Drafter
from agentic.planner.handover import APPROVE, DRAFT, PLANNING, Handover
from agentic.planner.model import Model
from agentic.plans.document_catalog import Tasks, catalog_of
from agentic.plans.plan import Plan, RunOptions
from agentic.stores.borrowing import borrowed
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition, task
from agentic.tasks.options import Approval, is_count

_LONGEST_GOAL = 20_000


class TaskPlanner:
    """Has a model draft a plan from `tasks`: a list, a mapping by name, or a module."""

    def __init__(
        self,
        tasks: Tasks,
        model: Model,
        *,
        attempts: int = 3,
        token_limit: int | None = None,
        max_steps: int = 30,
        name: str = "planned",
    ) -> None:
        if not callable(model):
            raise PlanError('model must be a function of a prompt, such as OpenAIModel("NAME")')
        if not all(map(is_count, (attempts, max_steps, 1 if token_limit is None else token_limit))):
            raise PlanError("attempts, max_steps and token_limit take a whole number, 1 or more")
        self.name = Plan(name).name
        self._catalog = _catalog(tasks)
        self._drafter = Drafter(self._catalog, model, name, attempts, token_limit, max_steps)

    def plan(self, goal: str) -> Proposal:
        """Draft a plan. Nothing is stored, and nothing runs."""
        return self._drafter.draft(_checked_goal(goal))

    def run(
        self, goal: str, *, approve: bool | Approval = True, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Draft, have a person approve, and run. The same goal and `run_id` resume.

        Until the plan is approved, the result is that of the planning run, `RUN_ID:plan`.
        """
        if not isinstance(approve, bool | Approval):
            raise InputError(f"approve takes True, False or Approval(...), not {approve!r}")
        settings, goal = RunSettings.of(options), _checked_goal(goal)
        run_id = check_run_id((settings.run_id or new_run_id(self.name)).removesuffix(PLANNING))
        check_run_id(run_id + PLANNING)
        if not isinstance(settings.observers, Iterable):
            raise InputError("observers takes a list, as in observers=[TaskLogger()]")
        observers = list(settings.observers)
        with borrowed(settings.store) as store:
            handover = Handover(store, run_id)
            own: RunOptions = {"run_id": run_id, "store": store, "observers": observers}
            if (approved := handover.outlived_approval()) is not None:
                if approved["goal"] != goal:
                    raise InputError(f"run {run_id!r} has another goal; use another run id")
                plan = checked_plan(approved["document"], approved["inputs"], self._catalog)
                return plan.run(approved["inputs"], **(options | own))
            handover.require_own_run()
            handover.propose()
            planning = self._planning(goal, approve).run(
                # As an input, `approve` cannot be changed by a resume.
                {"goal": goal, "approve": bool(approve)},
                run_id=handover.planning_id,
                store=store,
                observers=[handover, *observers],
                user_context=settings.user_context,
                wait=settings.wait,
                check=settings.check,
            )
            if planning.status != "completed" or APPROVE not in planning.outputs:
                return planning
            approved = planning.tasks[APPROVE].input["parameters"]
            plan = checked_plan(approved["document"], approved["inputs"], self._catalog)
            handover.start(plan, approved, settings.user_context)
            return plan.run(approved["inputs"], **(options | own))

    def _planning(self, goal: str, approve: bool | Approval) -> Plan:
        @task(token_limit=self._drafter.token_limit)
        def draft(goal: str, ctx: Context) -> dict[str, Any]:
            """Have the model draft a plan."""

            def spend(tokens: int) -> None:
                ctx.use_tokens(tokens)
                if ctx.cancelled:
                    raise PlanError("the run has stopped, so the model is not asked again")

            return asdict(self._drafter.draft(goal, spend))

        def is_valid(parameters: dict[str, Any], context: dict[str, Any]) -> bool:
            if parameters["goal"] != goal:
                raise InputError(INVALID, [Problem("goal", "cannot change; start a new run")])
            try:
                checked_plan(parameters["document"], parameters["inputs"], self._catalog)
            except PlanError as error:
                raise InputError(INVALID, error.problems) from None
            return True

        @task(approval=approve, rules=is_valid)
        def accept(goal: str, document: dict[str, Any], inputs: dict[str, Any]) -> None:
            """A model drafted this plan. Once approved, it runs with these inputs."""

        plan = Plan("planner", goal=goal, escalate=())
        drafted = plan.add(DRAFT, draft, goal=plan.input["goal"]).output
        plan.add(APPROVE, accept, **{key: drafted[key] for key in ("goal", "document", "inputs")})
        return plan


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
