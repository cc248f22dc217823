"""No attempt starts once a sum has reached its limit. The run asks once, for all that wait."""

from __future__ import annotations

from typing import Any

from agentic.engine.node import Node
from agentic.engine.scheduler import Scheduler
from agentic.engine.spending import Spending
from agentic.engine.start import Start
from agentic.intervention import decisions
from agentic.intervention.cancel import end_tasks
from agentic.journal import changes, names
from agentic.journal.entries import TaskEntry
from agentic.journal.writer import Journal
from agentic.tasks import amounts
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED


class BudgetRule:
    def __init__(self, journal: Journal, scheduler: Scheduler, spending: Spending) -> None:
        self._journal = journal
        self._budget = journal.state.budget
        self._scheduler = scheduler
        self._spending = spending
        # They keep their status and any approval, so nothing is stored for each.
        self._waiting: dict[Node, None] = {}
        request = self._budget.request
        if request is not None and request["parameters"] != self._budget.limits:
            scheduler.to_close.append((request["id"], "withdraw"))

    def is_within(self, start: Start) -> bool:
        budget = self._budget
        if self._journal.state.is_past_budget:
            return True
        if budget.request is None and budget.rejected is None:
            if not (budget.limits and (reached := budget.reached(self._spending.total()))):
                return True
            self._ask(start.node, reached)
        self._waiting[start.node] = None
        return False

    def _ask(self, node: Node, reached: dict[str, float]) -> None:
        self._spending.stage(at_once=True)
        if node.state.is_new and node.state.call is not None:
            # A flow's call is unknown to readers until it has a record.
            node.record(changes.pending())
        limits = self._budget.limits
        used = amounts.in_words(reached, {name: limits[name] for name in reached})
        rest = " without its remaining undos" if node.run.is_undoing else ""
        question = (
            f"The run has spent {used}, so nothing more starts. "
            f"Approve with a higher limit, or reject to end the run{rest}."
        )
        request = decisions.new_request(node.run, node.id, "budget", question, node.now_ms())
        request |= {"parameters": limits, "basis": None, "schema": _schema(limits, reached)}
        self._journal.stage_for_run(names.RUN_BUDGET, {"request": request})

    def request_closed(self) -> None:
        for node in self._waiting:
            self._scheduler.look_at(node)
        self._waiting.clear()

    def withdraw_if_unneeded(self) -> bool:
        """For a run with nothing else to do. Gives whether no task was waiting any longer."""
        request = self._budget.request
        if request is None or any(node.end is None for node in self._waiting):
            return False
        self._scheduler.to_close.append((request["id"], "withdraw"))
        return True

    def end_if_rejected(self) -> bool:
        """Gives whether the run is ending. An effect that may have happened is settled first."""
        if (rejected := self._budget.rejected) is None or self._scheduler.slots.in_use:
            return False
        if self._journal.state.is_past_budget:
            return False
        tasks = self._journal.state.tasks
        requests = [task.request for task in tasks.values() if task.request is not None]
        if any(request["kind"] == "unknown" for request in requests):
            return False
        self._scheduler.to_close += [(request["id"], "cancel") for request in requests]
        if not requests:
            self._reject(tasks.get(rejected["task_id"]), rejected["resolution"])
            end_tasks(self._journal)
        return True

    def _reject(self, task: TaskState | None, decision: dict[str, Any]) -> None:
        """The task that the request named shows why the run ended, though it may have no node."""
        if task is None or task.status in ENDED or task.once or not task.is_task:
            return
        why = f": {decision['note']}" if decision["note"] else "."
        note = f"{decision['by'] or 'Someone'} refused a higher budget{why}"
        self._journal.stage(TaskEntry(task, changes.waiting()))
        self._journal.stage(TaskEntry(task, {**changes.rejected(), "note": note}))


def _schema(limits: dict[str, float], reached: dict[str, float]) -> dict[str, Any]:
    properties = {
        name: {
            "type": "integer" if name == amounts.TOKENS else "number",
            **({"exclusiveMinimum": reached[name]} if name in reached else {"minimum": limit}),
        }
        for name, limit in limits.items()
    }
    return {
        "type": "object",
        "properties": properties,
        "required": list(limits),
        "additionalProperties": False,
    }
