"""`Schedules`: the schedules in a store, from any process."""

from __future__ import annotations

import builtins
from dataclasses import asdict, dataclass
from datetime import date, datetime
from itertools import islice
from typing import Any

from agentic.errors import InputError, NotFound
from agentic.intervention.decisions import check_signature
from agentic.operations.presence import live_workers
from agentic.operations.schedules.backfill import Backfill, backfill
from agentic.operations.schedules.state import (
    INDEX,
    MOST_COUNTED,
    State,
    plans_by_name,
    trace_of,
    update_index,
)
from agentic.plans.cron import MINUTE_MS
from agentic.plans.plan import Plan
from agentic.plans.schedule import run_id_of
from agentic.stores import StoreLike, StoreProtocol, open_store
from agentic.stores.fleet import repeated_if_lost
from agentic.text import suggest

_TIMES_AHEAD = 5


@dataclass(frozen=True)
class Skip:
    """Due times in a row that got no run, for one reason."""

    first: datetime
    """The first of them."""
    last: datetime
    """The last of them."""
    count: int
    """How many."""
    reason: str
    """Why, in words."""

    @property
    def how_many(self) -> str:
        """Internal: the count, in words."""
        return f"{self.count:,}" + " or more" * (self.count >= MOST_COUNTED)


@dataclass(frozen=True)
class StoredSchedule:
    """A schedule as the store has it. Times are in its zone."""

    name: str
    """Unique in the store."""
    plan: str
    """The name of the plan that it runs."""
    cron: str
    """Its cron expression."""
    tz: str
    """The name of its time zone."""
    missed: str
    """`latest`, `all` or `none`."""
    overlap: str
    """`skip`, `queue` or `allow`."""
    status: str
    """`active`, `paused`, `overdue`, `dropped` or `moved`."""
    note: str | None
    """Why it does not fire, unless it is active."""
    next_times: list[datetime]
    """Its coming due times."""
    last: datetime | None
    """The last due time that got a run."""
    last_run_id: str | None
    """That run."""
    last_status: str | None
    """That run's status. None once it has been pruned."""
    skipped: list[Skip]
    """The latest due times that got no run."""

    @classmethod
    def of(cls, store: StoreProtocol, state: State) -> StoredSchedule:
        """Internal: from its record."""
        cron, now_ms = state.cron, store.clock.now_ms()
        status, note = state.status, _note(state)
        late_ms = next(cron.between(state.through_ms, now_ms - MINUTE_MS), None)
        if status == "active" and late_ms is not None:
            status = "overdue"
            note = f"due since {in_words(cron.local(late_ms))}, but {_why_late(store, state)}"
        ahead = cron.after(max(state.through_ms, now_ms))
        run_id = None if state.last_ms is None else run_id_of(state.name, state.last_ms)
        run = None if run_id is None else store.get_run(run_id)
        return cls(
            name=state.name,
            **{key: state.definition[key] for key in ("plan", "cron", "tz", "missed", "overlap")},
            status=status,
            note=note,
            next_times=[]
            if status in ("moved", "dropped")
            else list(map(cron.local, islice(ahead, _TIMES_AHEAD))),
            last=None if state.last_ms is None else cron.local(state.last_ms),
            last_run_id=run_id,
            last_status=None if run is None else str(run.status),
            skipped=[
                Skip(cron.local(s["first_ms"]), cron.local(s["last_ms"]), s["count"], s["reason"])
                for s in state.skips
            ],
        )

    def to_dict(self) -> dict[str, Any]:
        """Its fields, as JSON."""
        found: dict[str, Any] = _as_json(asdict(self))
        return found


class Schedules:
    """The schedules in a store, from any process."""

    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)
        """The store that it acts on."""

    def list(self) -> builtins.list[StoredSchedule]:
        """Those that a worker has seen, by name."""
        states = (State.load(self.store, name) for name in sorted(plans_by_name(self.store)))
        return [StoredSchedule.of(self.store, state) for state in states if state]

    def get(self, name: str) -> StoredSchedule:
        """The schedule of that name. Raises `NotFound` if there is none."""
        return StoredSchedule.of(self.store, self._find(name))

    def pause(self, name: str, *, by: str | None = None, note: str | None = None) -> StoredSchedule:
        """No worker fires it until `resume`. Its runs go on."""
        check_signature(by, note)
        return self._set_paused(name, {"by": by, "note": note})

    def resume(self, name: str) -> StoredSchedule:
        """Its `missed` says what becomes of the times that passed meanwhile."""
        return self._set_paused(name, None)

    @repeated_if_lost
    def remove(self, name: str) -> None:
        """Forget it, and free its name. A worker that starts with it counts afresh."""
        with self.store.transaction(INDEX):
            self.store.delete_trace(trace_of(self._find(name).name))
            update_index(self.store, {name: None})

    def backfill(
        self, plan: Plan, start: date, end: date, *, name: str | None = None, dry_run: bool = False
    ) -> Backfill:
        """Submit the past due times from `start` to `end`, both included, that have no run."""
        return backfill(self.store, plan, start, end, name, dry_run)

    def _find(self, name: str) -> State:
        known = plans_by_name(self.store)
        if not isinstance(name, str) or name not in known:
            hint = suggest(str(name), known) if known else "a worker with its plan stores it"
            raise NotFound(f"there is no schedule {name!r}; {hint}")
        if (state := State.load(self.store, name)) is None:
            raise NotFound(f"the schedule {name!r} has just been removed")
        return state

    @repeated_if_lost
    def _set_paused(self, name: str, paused: dict[str, Any] | None) -> StoredSchedule:
        store = self.store
        with store.transaction(INDEX), store.transaction(trace_of(self._find(name).name)):
            state = self._find(name)
            if state.moved_to or (state.is_dropped and not (paused or state.paused)):
                raise InputError(f"schedule {name!r} does not fire here: {_note(state)}")
            if state.paused != paused:
                state.paused = paused
                state.save(store)
                update_index(store, {})
        return StoredSchedule.of(store, state)


def in_words(time: datetime) -> str:
    return time.strftime("%Y-%m-%d %H:%M %Z")


def _note(state: State) -> str | None:
    if state.moved_to:
        return f"it was moved to {state.moved_to}"
    if state.is_dropped:
        return "the worker that started last has its plan, but not this schedule"
    if state.paused:
        by, note = state.paused["by"], state.paused["note"]
        return f"paused by {by or 'someone'}" + f": {note}" * bool(note)
    return None


def _why_late(store: StoreProtocol, state: State) -> str:
    if not any(state.definition["plan"] in worker.plans for worker in live_workers(store)):
        return "no live worker has its plan; start one"
    return "no worker has fired it; if their logs say that they have another version, restart one"


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(part) for key, part in value.items()}
    if isinstance(value, list):
        return [*map(_as_json, value)]
    return value.isoformat() if isinstance(value, datetime) else value
