"""`MetricsCollector`: counts and timings, from the times stored with each event."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from math import ceil, fsum
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from agentic.journal.result import RunResult
    from agentic.tasks.task import Task

# A call can be quicker than the clock's tick.
_SHORTEST_SECONDS = 1e-7


class _Transition(NamedTuple):
    task_id: str
    old: str
    new: str
    at: datetime


@dataclass(slots=True)
class _Stopwatch:
    """Adds up a task's time in each status, from its first start."""

    at: datetime
    last_call: float | None
    seconds: float = 0

    def lap(self, at: datetime, last_call: float | None) -> None:
        # A call that has just ended timed itself, which leaves out the observers around it.
        if last_call is not None and last_call != self.last_call:
            self.seconds += last_call
        else:
            self.seconds += max(0, (at - self.at).total_seconds())
        self.at, self.last_call = at, last_call


@dataclass(slots=True)
class _Run:
    """What was heard of one run."""

    status: str | None = None
    transitions: list[_Transition] = field(default_factory=list)
    statuses: dict[str, str] = field(default_factory=dict)
    stopwatches: dict[str, _Stopwatch] = field(default_factory=dict)
    # When each task completed, and the seconds that it took.
    timings: dict[str, tuple[datetime, float]] = field(default_factory=dict)
    tokens: dict[str, int] = field(default_factory=dict)
    failures: Counter[str] = field(default_factory=Counter)
    attempts: int = 0
    retries: int = 0
    requests: int = 0

    def hear(self, event_type: str, task: Task, args: tuple[Any, ...]) -> None:
        if task.tokens:
            self.tokens[task.id] = task.tokens
        if event_type == "status_change" and (at := task.updated_at):
            self._move(task, _Transition(task.id, str(args[0]), str(args[1]), at))
        elif event_type == "failure_occurred":
            self.failures[args[0].type] += 1
        elif event_type == "intervention_requested":
            self.requests += 1

    def _move(self, task: Task, transition: _Transition) -> None:
        id, _, new, at = transition
        self.transitions.append(transition)
        self.statuses[id] = new
        if id in self.stopwatches:
            self.stopwatches[id].lap(at, task.seconds)
        if new == "in_progress":
            self.stopwatches.setdefault(id, _Stopwatch(at, task.seconds))
            self.attempts += 1
            self.retries += task.attempt > 1
        elif new == "completed" and (stopwatch := self.stopwatches.pop(id, None)):
            self.timings[id] = at, max(round(stopwatch.seconds, 7), _SHORTEST_SECONDS)


class MetricsCollector:
    """Measures what it hears. One collector can serve many runs, on any threads."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._runs: dict[str | None, _Run] = {}

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: measure a task's event."""
        with self._lock:
            self._run(task.run_id).hear(event_type, task, args)

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """As an observer: note the run's new status."""
        with self._lock:
            self._run(run.run_id).status = str(new)

    def _run(self, run_id: str | None) -> _Run:
        if run_id not in self._runs:
            self._runs[run_id] = _Run()
        return self._runs[run_id]

    def for_run(self, run_id: str) -> MetricsCollector:
        """A live view of one run's share."""
        view = MetricsCollector()
        with self._lock:
            view._lock, view._runs = self._lock, {run_id: self._run(run_id)}
        return view

    def clear(self) -> None:
        """Forget everything, as a long-lived process should after each report."""
        with self._lock:
            self._runs.clear()

    @property
    def task_timings(self) -> dict[str, float]:
        """Seconds from first start to completion. Of equal ids, the last to complete."""
        with self._lock:
            timings = [timing for run in self._runs.values() for timing in run.timings.items()]
        return {id: seconds for id, (_, seconds) in sorted(timings, key=lambda t: t[1][0])}

    @property
    def status_transitions(self) -> dict[str, list[dict[str, Any]]]:
        """Each with `from`, `to` and a Unix `timestamp`. Equal ids list one run after another."""
        with self._lock:
            transitions = [move for run in self._runs.values() for move in run.transitions]
        by_task: dict[str, list[dict[str, Any]]] = {}
        for id, old, new, at in transitions:
            by_task.setdefault(id, []).append({"from": old, "to": new, "timestamp": at.timestamp()})
        return by_task

    def summary(self) -> dict[str, Any]:
        """Totals over every run heard, as JSON."""
        with self._lock:
            runs = self._runs.values()
            statuses = Counter(status for run in runs for status in run.statuses.values())
            failures = Counter(name for run in runs for name in run.failures.elements())
            return {
                "runs": dict(Counter(run.status for run in runs if run.status)),
                "tasks": statuses.total(),
                "statuses": dict(statuses),
                "attempts": sum(run.attempts for run in runs),
                "retries": sum(run.retries for run in runs),
                "failures": failures.total(),
                "failure_types": dict(failures),
                "requests": sum(run.requests for run in runs),
                "tokens": sum(sum(run.tokens.values()) for run in runs),
                "durations": _spread([s for run in runs for _, s in run.timings.values()]),
            }


def _spread(seconds: list[float]) -> dict[str, float | None]:
    seconds, count, total = sorted(seconds), len(seconds), fsum(seconds)
    ranks = {"p50": 0.5, "p95": 0.95, "max": 1}
    return {
        "count": count,
        "total": round(total, 7),
        "mean": round(total / count, 7) if count else None,
        **{
            name: seconds[ceil(count * rank) - 1] if count else None for name, rank in ranks.items()
        },
    }
