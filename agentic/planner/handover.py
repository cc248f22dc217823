"""The records that join a planning run to the run of its plan."""

from __future__ import annotations

from typing import Any

from agentic.blackboard import Kernel
from agentic.durations import Seconds
from agentic.engine.settings import RunSettings
from agentic.errors import InputError, NotFound
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal import links, names
from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.planner.checking import GATE
from agentic.plans.plan import Plan, RunOptions
from agentic.stores import StoreProtocol
from agentic.tasks.amounts import as_limits
from agentic.tasks.task import Task

DRAFT, APPROVE = "draft", "approve"
MOST_REDRAFTS = 8
# The first draft's run is `ID:plan`, the second's `ID:plan:2`.
_SUFFIXES = [":plan", *(f":plan:{number}" for number in range(2, MOST_REDRAFTS + 2))]
PROPOSAL = "planner:proposal"
_APPROVAL = names.TASK + APPROVE
_STARTED = "planner:started"
_BUDGET = "planner:budget"
_GATE_EVENT = names.PLANNER_GATE_EVENT


def own_id(given: str) -> str:
    """The id of the plan's run, from that or from a planning run's."""
    return next((given.removesuffix(end) for end in _SUFFIXES if given.endswith(end)), given)


class Handover:
    """Every write happens once, so a resume after a crash may repeat any call."""

    def __init__(
        self, store: StoreProtocol, run_id: str, settings: RunSettings | None = None
    ) -> None:
        settings = settings or RunSettings.of({})
        self.run_id = run_id
        self._store = store
        self._kernel = Kernel(store=store)
        gate = store.latest(run_id, _GATE_EVENT)
        ids = [run_id + end for end in _SUFFIXES]
        value = gate.payload["value"] if gate else None
        approved = [id for id in ids if isinstance(value, dict) and id == value.get("run_id")]
        # The last counts: the rejected ones before it may have been pruned.
        stored = approved or [id for id in ids if store.get_run(id)]
        self.redrafts = ids.index(stored[-1]) if stored else 0
        # The caller's options. Each planning run hands them on to the next run.
        self._labels, self._user_context = settings.labels, settings.user_context
        self._budget = None if settings.budget is None else as_limits(settings.budget)
        self._deadline: Seconds | None = settings.deadline
        self._deadline_ms: int | None = None

    @property
    def planning_id(self) -> str:
        return self.run_id + _SUFFIXES[self.redrafts]

    def options(self) -> RunOptions:
        """For the next run. The deadline is that of the first, however many follow."""
        store, deadline = self._store, self._deadline
        if self._deadline_ms is not None:
            deadline = max(0, self._deadline_ms - store.clock.now_ms()) / 1000
        return {"labels": self._labels, "user_context": self._user_context, "deadline": deadline}

    def take_over_options(self) -> None:
        """From the planning run, which may have got them in an earlier call."""
        self._keep_budget()
        state = RunState.load(self._store, self.planning_id)
        self._labels, self._deadline_ms = state.terms.labels, state.terms.deadline_ms
        self._user_context, self._deadline = state.user_context or None, None

    def _keep_budget(self) -> None:
        """It is for the plan's run, so it is not the planning run's own."""
        with self._store.transaction(self.planning_id):
            record = self._store.latest(self.planning_id, _BUDGET)
            kept = record.payload["limits"] if record else None
            if self._budget is None:
                self._budget = kept
            elif self._budget != kept:
                self._note(_BUDGET, {"limits": self._budget})

    def _note(self, kind: str, payload: dict[str, Any]) -> None:
        self._kernel.append(
            "evidence_validator", "evidence", "COMMIT", kind, payload, self.planning_id
        )

    def stored_inputs(self) -> dict[str, Any]:
        if self._store.get_run(self.planning_id) is None:
            return {}
        return dict(RunState.load(self._store, self.planning_id).root.parameters)

    def noted_rejection(self) -> Request | None:
        """The planning run's request, if a person rejected it and said why."""
        changes = [r.payload for r in self._store.read(self.planning_id) if r.kind == _APPROVAL]
        decisions = [change["decision"] for change in changes if change.get("decision")]
        decision = decisions[-1] if decisions else {}
        if decision.get("action") != "reject" or not (decision.get("note") or "").strip():
            return None
        return HumanInterventionPortal(self._store).get(decision["request"])

    def require_own_run(self) -> None:
        store = self._store
        was_started = store.latest(self.planning_id, _STARTED) is not None
        if store.get_run(self.run_id) is None:
            if was_started:
                raise NotFound(
                    f"run {self.run_id!r} was pruned, and its approval is spent; use another run id"
                )
        elif store.latest(self.run_id, _GATE_EVENT) is None or not store.get_run(self.planning_id):
            raise InputError(f"run {self.run_id!r} exists, and is no planner's; use another run id")

    def outlived_approval(self) -> dict[str, Any] | None:
        """What was approved, if the plan's run is there and its planning run has been pruned."""
        gate = self._store.latest(self.run_id, _GATE_EVENT)
        if gate is None or self._store.get_run(self.planning_id) is not None:
            return None
        if "approved" not in gate.payload:
            raise NotFound(f"run {self.planning_id!r} was pruned, and with it the approved plan")
        return dict(gate.payload["approved"])

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As the planning run's first observer: others hear of a request after the proposal."""
        if (event_type, task.id) == ("output_available", DRAFT):
            self.propose()

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """Before the drafting, which a crash may cut off."""
        self._keep_budget()

    def propose(self) -> str | None:
        """Put the draft on the blackboard, if there is one. Gives the proposal's id."""
        with self._store.transaction(self.planning_id):
            for record in self._store.read(self.planning_id):
                if record.kind == PROPOSAL:
                    return record.id
            draft = self._store.latest(self.planning_id, names.TASK + DRAFT)
            if draft is None or "output" not in draft.payload:
                return None
            whole = links.Reader(self._store, self.planning_id).make_whole(draft)
            payload, refs = whole.payload["output"], [draft.id]
            return self._kernel.append(
                "planner", "plans", "PROPOSE", PROPOSAL, payload, self.planning_id, input_refs=refs
            )

    def start(self, plan: Plan, approved: dict[str, Any]) -> None:
        """Create the plan's run, with the event that opens its gate and cites the approval."""
        store, proposal = self._store, self.propose()
        approval = RunState.load(store, self.planning_id).tasks[APPROVE].record
        refs = [id for id in (approval, proposal) if id]
        with store.transaction(self.run_id):
            self.require_own_run()
            if store.get_run(self.run_id) is None:
                options: Any = {**self.options(), "run_id": self.run_id, "budget": self._budget}
                plan.submit(approved["inputs"], store=store, **options)
                value = {"run_id": self.planning_id, "proposal": proposal}
                # The planning run has finished, so it may be pruned while this one still waits.
                event = {"name": GATE, "value": value, "approved": approved}
                self._kernel.append(
                    "tool", "percepts", "COMMIT", _GATE_EVENT, event, self.run_id, input_refs=refs
                )
        with store.transaction(self.planning_id):
            if store.latest(self.planning_id, _STARTED) is None:
                self._note(_STARTED, {"run_id": self.run_id})
