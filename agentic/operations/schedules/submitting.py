"""The run of one due time, for a worker and for a backfill alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from agentic.engine.opening import Opening
from agentic.engine.submission import Submission
from agentic.errors import AgenticError, PlanError
from agentic.executors.loop import EventLoop
from agentic.journal.names import order_line
from agentic.operations.schedules import restoring
from agentic.plans.plan import Plan
from agentic.plans.schedule import Schedule, is_run_of, run_id_of
from agentic.stores import StoreProtocol
from agentic.tasks.guards import Guards, under
from agentic.tasks.status import FINISHED_RUNS


class BadInputs(Exception):
    """A due time has no inputs that the plan takes. The message says why."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(f"its inputs failed: {type(error).__name__}: {error}")


class Scheduled:
    """A schedule with its plan."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self.plan = plan
        self.schedule = schedule
        self.name = schedule.name
        self.cron = schedule.cron
        self._options = dict(schedule.options)
        # Under "skip" too, for the runs of a backfill or a catch-up, and one that is resumed.
        if schedule.overlap != "allow" and self._options.get("order_key") is None:
            self._options["order_key"] = f"schedule:{self.name}"

    @property
    def definition(self) -> dict[str, Any]:
        return {"plan": self.plan.name, **self.schedule.definition}

    def check(self) -> None:
        """What would fail at every due time is refused before the first."""
        try:
            if not callable(self.schedule.inputs):
                Opening(self.plan.blueprint(), self.schedule.inputs, None).valid_inputs()
            Submission(Plan("check"), None, self._options)
        except AgenticError as error:
            raise PlanError(f"schedule {self.name!r} cannot submit a run: {error}") from None

    def inputs_at(self, due_ms: int, loop: EventLoop) -> Any:
        """Outside any transaction, since it calls the user's code."""
        inputs = self.schedule.inputs
        try:
            if callable(inputs):
                with under(Guards()):
                    inputs = loop.resolve(inputs(self.cron.local(due_ms)))
            Opening(self.plan.blueprint(), inputs, None).valid_inputs()
        except (Exception, SystemExit) as error:
            raise BadInputs(error) from error
        return inputs

    def submit(self, store: StoreProtocol, due_ms: int, inputs: Any) -> bool:
        """False if the store has that run."""
        run_id = run_id_of(self.name, due_ms)
        with store.transaction(run_id):
            if store.get_run(run_id) is not None:
                return False
            try:
                self.plan.submit(inputs, run_id=run_id, store=store, **self._options)
            except ValueError as error:
                raise BadInputs(error) from error
            restoring.mark_if_doubtful(store, run_id, due_ms)
        return True

    def unended_run(self, store: StoreProtocol, last_ms: int | None) -> str | None:
        # It has no order key if it was fired under overlap="allow".
        last = None if last_ms is None else store.get_run(run_id_of(self.name, last_ms))
        if last is not None and last.status not in FINISHED_RUNS:
            return last.run_id
        line = store.read_line(order_line(self._options["order_key"]), None, [self.plan.name])
        return next((row.run_id for row in line if is_run_of(self.name, row.run_id)), None)


def scheduled_in(plans: Iterable[Plan]) -> dict[str, Scheduled]:
    found: dict[str, Scheduled] = {}
    for plan in plans:
        for schedule in plan.schedules:
            if (other := found.get(schedule.name)) is not None:
                raise name_taken(schedule.name, plan.name, other.plan.name)
            found[schedule.name] = Scheduled(plan, schedule)
            found[schedule.name].check()
    return found


def name_taken(name: str, plan: str, owner: str, more: str = "") -> PlanError:
    return PlanError(
        f"plan {plan!r} cannot have a schedule {name!r}: plan {owner!r} has one, and their runs "
        f"would share ids; give it another name={more}"
    )
