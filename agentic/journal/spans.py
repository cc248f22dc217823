"""When tasks were at work, as opposed to waiting: a few spans, however many tasks there are."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise

from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import RUNNING

# The end of a span that goes on.
OPEN = 2**53 - 1
_MOST = 12

# A start and an end, in milliseconds.
Span = Sequence[int]


def note_work(task: TaskState, old_status: str, change: Change, ts_ms: int) -> None:
    """For the fold, as a task leaves an attempt other than by completing, or is done again."""
    if not task.attempt or (old_status == "completed" and task.by_person):
        return
    if old_status == "completed":
        ts_ms = task.produced_ms
    elif "cuts" in change or (change.get("failure") or {}).get("type") == "CutOff":
        # Nobody saw it end, and this may be days later.
        ts_ms = task.started_ms
    task.worked = (*task.worked, (task.started_ms, max(task.started_ms, ts_ms)))


def of_task(task: TaskState) -> list[list[int]]:
    spans, start = [[*span] for span in task.worked], task.started_ms
    if task.status in RUNNING and task.attempt:
        spans.append([start, OPEN])
    elif task.attempt and task.status == "completed" and not task.by_person:
        spans.append([start, max(start, task.produced_ms)])
    return merged(spans) if spans[1:] else spans


def merged(spans: Iterable[Span]) -> list[list[int]]:
    """In order and apart. Where there are too many, the shortest gaps are closed."""
    joined: list[list[int]] = []
    for start, end in sorted(spans):  # type: ignore[type-var]
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    if len(joined) <= _MOST:
        return joined
    by_gap = sorted(range(1, len(joined)), key=lambda n: joined[n - 1][1] - joined[n][0])
    cuts = [0, *sorted(by_gap[: _MOST - 1]), len(joined)]
    return [[joined[first][0], joined[past - 1][1]] for first, past in pairwise(cuts)]
