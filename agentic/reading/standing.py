"""A step's status, from how its own instances ended and not from its worst task."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from agentic.journal.summary import OPEN_GROUP, TOLERATED
from agentic.tasks.status import ENDED

Counts = Mapping[str, int]

WORST_FIRST = (
    *("failed", "rejected", "waiting", "retrying", "in_progress", "verifying"),
    *("cancelled", "pending", "completed", "skipped"),
)
_UNDER_WAY = ("in_progress", "verifying", "retrying", "waiting")
_OVER = ENDED | {TOLERATED}


def status_of(own: Counts, tasks: Counts, is_forgiven: bool) -> tuple[str, bool]:
    """Also whether that is a failure which the run went on from. `is_forgiven` says so of all."""
    if not _OVER.issuperset(own):
        if busy := next((status for status in _UNDER_WAY if status in tasks), None):
            return busy, False
        if OPEN_GROUP in own:
            return min({*tasks, "pending"}, key=WORST_FIRST.index), False
    ends = {TOLERATED if end == "failed" and is_forgiven else end for end in own}
    if TOLERATED in ends and ends <= {TOLERATED, "skipped"}:
        return "failed", True
    return min(ends - {TOLERATED}, key=WORST_FIRST.index), False


def status_unopened(path: str, own_of: Callable[[str], Counts]) -> str:
    """For a step of a sub-plan that was never opened: it is as the nearest step around it."""
    while path := path.rpartition("/")[0]:
        if own := own_of(path):
            if not _OVER.issuperset(own):
                break
            return "cancelled" if "cancelled" in own else "skipped"
    return "pending"
