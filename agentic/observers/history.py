"""`ExecutionHistoryStore`: how each step has fared, across runs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from math import ceil, log
from threading import Lock
from typing import TYPE_CHECKING, Any

from agentic.journal import names
from agentic.observers.inside import run_state
from agentic.stores import Record, StoreLike, StoreProtocol, open_store
from agentic.tasks.status import RUNNING

if TYPE_CHECKING:
    from agentic.tasks.task import Task

_PAGE = 500
# Durations are counted in buckets, each this much wider than the last.
_GROWTH = 1.02
_SHORTEST_SECONDS = 1e-7
_MOST_TYPES = 50
_TYPES_SHOWN = 5
_OTHER_TYPES = "(other)"
_LONGEST_MESSAGE = 200


@dataclass(slots=True)
class _Tally:
    """One step's attempts, in a size that does not grow with their number."""

    buckets: Counter[int] = field(default_factory=Counter)
    total: float = 0
    longest: float = 0
    failures: Counter[str] = field(default_factory=Counter)
    messages: dict[str, str] = field(default_factory=dict)

    def succeeded(self, seconds: float) -> None:
        self.buckets[ceil(log(max(seconds, _SHORTEST_SECONDS), _GROWTH))] += 1
        self.total += seconds
        self.longest = max(self.longest, seconds)

    def failed(self, type: str, message: str) -> None:
        if type not in self.failures and len(self.failures) >= _MOST_TYPES:
            type = _OTHER_TYPES
        self.failures[type] += 1
        self.messages[type] = message[:_LONGEST_MESSAGE]

    def _percentile(self, share: float) -> float:
        rank = ceil(self.buckets.total() * share)
        for bucket in sorted(self.buckets):
            if (rank := rank - self.buckets[bucket]) <= 0:
                break
        return round(min(_GROWTH**bucket, self.longest), 7)

    def summary(self) -> dict[str, Any]:
        successes, failures = self.buckets.total(), self.failures.total()
        durations = successes and {
            "mean": round(self.total / successes, 7),
            "p50": self._percentile(0.5),
            "p95": self._percentile(0.95),
            "max": self.longest,
        }
        return {
            "attempts": successes + failures,
            "successes": successes,
            "failures": failures,
            "success_rate": successes / (successes + failures),
            "durations": durations or None,
            "commonest_failures": [
                {"type": type, "count": count, "message": self.messages[type]}
                for type, count in self.failures.most_common(_TYPES_SHOWN)
            ],
        }


class ExecutionHistoryStore:
    """Counts the attempts that it hears as an observer and, given a store, all that it holds."""

    def __init__(self, store: StoreLike = None) -> None:
        self.store = None if store is None else open_store(store)
        """The store whose runs it counts, if it was given one."""
        self._lock = Lock()
        self._plans: dict[str, dict[str, _Tally]] = {}
        self._cursor: str | None = None

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: count an attempt that ended."""
        has_failed = event_type == "failure_occurred"
        has_succeeded = event_type == "status_change" and args[1] == "completed"
        if not (has_failed or (has_succeeded and args[0] in RUNNING and task.cached is None)):
            return
        run = run_state(task)
        row = None if self.store is None else self.store.get_run(run.run_id)
        if row is not None and (row.plan, row.created_ms) == (run.plan, run.created_ms):
            return  # It will be counted when it is read.
        with self._lock:
            tally = self._tally(run.plan or "", task.id)
            if has_failed:
                tally.failed(args[0].type, args[0].message)
            else:
                tally.succeeded(task.seconds or 0)

    def stats(self, plan: str | None = None) -> dict[str, dict[str, dict[str, Any]]]:
        """By plan and then step, as JSON. Each call reads only what was stored since the last."""
        with self._lock:
            self._catch_up()
            return {
                name: {step: tally.summary() for step, tally in steps.items()}
                for name, steps in sorted(self._plans.items())
                if plan in (None, name)
            }

    def _tally(self, plan: str, task_id: str) -> _Tally:
        steps, step = self._plans.setdefault(plan, {}), names.step_path(task_id)
        if step not in steps:
            steps[step] = _Tally()
        return steps[step]

    def _catch_up(self) -> None:
        while self.store is not None and (page := self.store.feed(self._cursor, _PAGE)):
            run_ids = {record.prov.trace_id for _, record in page}
            rows = {run_id: self.store.get_run(run_id) for run_id in run_ids}
            for cursor, record in page:
                if (row := rows[record.prov.trace_id]) and record.kind.startswith(names.TASK):
                    self._count(row.plan, record)
                self._cursor = cursor

    def _count(self, plan: str, record: Record) -> None:
        change, task_id = record.payload, record.kind.removeprefix(names.TASK)
        if failure := change.get("failure"):
            self._tally(plan, task_id).failed(failure["type"], failure["message"])
        elif change.get("status") == "completed" and "seconds" in change:
            self._tally(plan, task_id).succeeded(change["seconds"])


def stats_of_plan(store: StoreProtocol, plan: str) -> dict[str, dict[str, dict[str, Any]]]:
    """As `stats(plan)`, for one look: it reads that plan's runs, and not the store's feed."""
    history = ExecutionHistoryStore()
    # Oldest first, so that a failure's latest message wins.
    for row in reversed(store.list_runs(None, plan)):
        after = 0
        while page := store.read(row.run_id, after, _PAGE):
            for record in page:
                if record.kind.startswith(names.TASK):
                    history._count(plan, record)
            after = page[-1].seq
    return history.stats()
