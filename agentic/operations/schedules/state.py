"""What a store keeps of its schedules.

Each trace here holds one record, which every change replaces, so that none grows. A transaction
that takes the index takes it before any schedule's trace, and that before a run's.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from agentic.blackboard import Kernel
from agentic.plans.cron import Cron
from agentic.stores import StoreProtocol
from agentic.text import shorten

# With a tab, no run can have these names.
INDEX = "schedules\tindex"
RESTORED = "schedules\trestored"
_OF_ONE = "schedule\t"
_KIND = "schedule"

MOST_CAUGHT_UP = 1000
MOST_COUNTED = 10_000
_MOST_SKIPS = 20
_LONGEST_REASON = 500


def trace_of(name: str) -> str:
    return _OF_ONE + name


def is_schedule_trace(trace_id: str) -> bool:
    return trace_id in (INDEX, RESTORED) or trace_id.startswith(_OF_ONE)


def read(store: StoreProtocol, trace_id: str) -> dict[str, Any] | None:
    record = store.latest(trace_id, _KIND, "percepts")
    return None if record is None else record.payload


def replace(store: StoreProtocol, trace_id: str, payload: dict[str, Any]) -> None:
    with store.transaction(trace_id):
        store.delete_trace(trace_id)
        Kernel(store=store).append("tool", "percepts", "COMMIT", _KIND, payload, trace_id)


def plans_by_name(store: StoreProtocol) -> dict[str, str]:
    return dict((read(store, INDEX) or {}).get("plans", {}))


def update_index(store: StoreProtocol, changed: dict[str, str | None]) -> None:
    """Its new head tells workers to look again at the schedules that they could not fire."""
    with store.transaction(INDEX):
        index = read(store, INDEX) or {"plans": {}, "revision": 0}
        plans = {name: plan for name, plan in (index["plans"] | changed).items() if plan}
        replace(store, INDEX, {"plans": plans, "revision": index["revision"] + 1})


@dataclass
class State:
    name: str
    # As the worker that started last has it.
    definition: dict[str, Any]
    # No worker will fire a due time up to here: each has had its run, or was skipped.
    through_ms: int
    # The newest due time that a worker gave a run.
    last_ms: int | None = None
    # Due times past `through_ms` that a backfill gave a run.
    backfilled: list[int] = field(default_factory=list)
    skips: list[dict[str, Any]] = field(default_factory=list)
    paused: dict[str, Any] | None = None
    # The worker that started last has the plan, and not this schedule.
    is_dropped: bool = False
    moved_to: str | None = None
    # Stands for that move.
    move: str | None = None

    @classmethod
    def load(cls, store: StoreProtocol, name: str) -> State | None:
        payload = read(store, trace_of(name))
        return None if payload is None else cls(**payload)

    def save(self, store: StoreProtocol) -> None:
        ahead = sorted({ms for ms in self.backfilled if ms > self.through_ms})
        self.backfilled = ahead[-MOST_CAUGHT_UP:]
        replace(store, trace_of(self.name), vars(self))

    @property
    def cron(self) -> Cron:
        return Cron(self.definition["cron"], self.definition["tz"])

    @property
    def status(self) -> str:
        if self.moved_to:
            return "moved"
        return "dropped" if self.is_dropped else "paused" if self.paused else "active"

    def skip_through(self, last_ms: int, reason: str) -> None:
        """Give up on every due time that is left, up to this moment."""
        cron, had_runs = self.cron, set(self.backfilled)
        left = (ms for ms in cron.between(self.through_ms, last_ms) if ms not in had_runs)
        if times := list(islice(left, MOST_COUNTED)):
            is_all = len(times) < MOST_COUNTED
            last = times[-1] if is_all else cron.newest(1, self.through_ms, last_ms)[0]
            self._note_skip(times[0], last, len(times), shorten(reason, _LONGEST_REASON))
        self.through_ms = max(self.through_ms, last_ms)

    def _note_skip(self, first_ms: int, last_ms: int, count: int, reason: str) -> None:
        """Skips for one reason, with no run between them, are one entry."""
        earlier = self.skips[-1] if self.skips else {}
        if earlier.get("reason") == reason and earlier["last_ms"] > (self.last_ms or 0):
            first_ms, count = self.skips.pop()["first_ms"], earlier["count"] + count
        skip = {"first_ms": first_ms, "last_ms": last_ms, "count": min(count, MOST_COUNTED)}
        self.skips = [*self.skips, skip | {"reason": reason}][-_MOST_SKIPS:]
