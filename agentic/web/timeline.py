"""Where a run's steps go on its timeline, with work apart from waiting."""

from __future__ import annotations

from typing import Any, NamedTuple

from agentic.journal import names
from agentic.tasks.status import FINISHED_RUNS

_THINNEST = 0.6


class Bar(NamedTuple):
    # Percentages of the run's span.
    start: float
    length: float


class Lane(NamedTuple):
    step: dict[str, Any]
    is_critical: bool
    # From its start to its end, and the parts of that in which a task of its ran.
    whole: Bar | None
    work: list[Bar]
    work_seconds: float
    wait_seconds: float
    progress: dict[str, dict[str, Any]]


def timeline(run: dict[str, Any], now_ms: int, is_stuck: bool = False) -> tuple[list[Lane], float]:
    """The lanes, and the seconds that they span. In a stuck run, nothing is at work."""
    last_ms = run["updated_ms"] if run["status"] in FINISHED_RUNS else now_ms
    # Not from the run's creation: a long time in the queue would leave the steps no room.
    starts = [step["started_ms"] for step in run["steps"] if step["started_ms"] is not None]
    first_ms = min(starts, default=run["created_ms"])
    span_ms = max(1, last_ms - first_ms, *((s["ended_ms"] or 0) - first_ms for s in run["steps"]))

    def bar(start_ms: int, end_ms: int) -> Bar:
        length = min(100, max(_THINNEST, 100 * (end_ms - start_ms) / span_ms))
        start = min(100 - length, max(0, 100 * (start_ms - first_ms) / span_ms))
        return Bar(round(start, 2), round(length, 2))

    reports: dict[str, dict[str, Any]] = {}
    for id, report in run["progress"].items():
        reports.setdefault(names.step_path(id), {})[id] = report
    critical, lanes = set(run["critical_path"]), []
    for step in run["steps"]:
        if (start_ms := step["started_ms"]) is None:
            lanes.append(Lane(step, False, None, [], 0, 0, {}))
            continue
        end_ms = max(start_ms, step["ended_ms"] or last_ms)
        work = [
            (start, max(start, end or (start if is_stuck else end_ms)))
            for start, end in step["work"]
        ]
        work_ms = sum(end - start for start, end in work)
        seconds = work_ms / 1000, max(0, end_ms - start_ms - work_ms) / 1000
        bars = bar(start_ms, end_ms), [bar(*span) for span in work]
        path = step["path"]
        lanes.append(Lane(step, path in critical, *bars, *seconds, reports.get(path, {})))
    return lanes, span_ms / 1000
