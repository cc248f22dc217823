"""A worker's part: giving each due time its run.

A run and the note that its time has passed are one commit, under the lock of the schedule's trace.
"""

from __future__ import annotations

import heapq
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from agentic.errors import StoreError
from agentic.executors.loop import EventLoop
from agentic.operations.schedules import restoring
from agentic.operations.schedules.announcing import announce
from agentic.operations.schedules.state import INDEX, MOST_CAUGHT_UP, State, trace_of
from agentic.operations.schedules.submitting import BadInputs, Scheduled, scheduled_in
from agentic.operations.worker_log import cause_of, log
from agentic.plans.cron import MINUTE_MS
from agentic.plans.plan import Plan
from agentic.plans.schedule import run_id_of
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost

_RETRY_SECONDS = 1.0
_MISSED = "missed in an outage or a pause"
_OVERLAPS = "the run {} had not ended"


class Firing:
    """Until a time is due, it costs one comparison and reads nothing."""

    def __init__(self, plans: Mapping[str, Plan], goes_on: Callable[[], bool]) -> None:
        self._plans = plans
        self._goes_on = goes_on
        self._ours = scheduled_in(plans.values())
        self._has_announced = False
        self._told: dict[str, str | None] = {}

    def open(self, store: StoreProtocol, loop: EventLoop) -> None:
        self._store, self._loop = store, loop
        if [s for plan in self._plans.values() for s in plan.schedules] != [
            each.schedule for each in self._ours.values()
        ]:
            self._ours, self._has_announced = scheduled_in(self._plans.values()), False
        self._is_ready = False
        # When to look at each again.
        self._ahead: list[tuple[int, str]] = [(0, name) for name in sorted(self._ours)]
        # Those that this worker may not fire, as of this head of the index.
        self._stopped: list[str] = []
        self._index_head = b""
        self._retry_at = 0.0
        self._last_cause: str | None = None
        # A name that is taken is refused now. A store that is down is tried again later.
        with suppress(StoreError):
            self._get_ready()

    def fire_due(self, *, raises: bool) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            self._get_ready()
            self._fire_due()
            self._last_cause = None
        except Exception as error:
            if raises:
                raise
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            if self._last_cause != (cause := cause_of(error)):
                log(logging.ERROR, "error", None, f"Cannot fire schedules: {cause}", error)
            self._last_cause = cause

    def _get_ready(self) -> None:
        if not self._has_announced:
            announce(self._store, self._plans, self._ours)
            self._has_announced = True
        if not self._is_ready:
            restoring.note_use(self._store)
            self._is_ready = True

    def _fire_due(self) -> None:
        if self._stopped and (head := self._store.head(INDEX).hash) != self._index_head:
            self._index_head = head
            while self._stopped:
                heapq.heappush(self._ahead, (0, self._stopped.pop()))
        now_ms = self._store.clock.now_ms()
        while self._ahead and self._ahead[0][0] <= now_ms and self._goes_on():
            # After an error it comes last, so that it keeps no other from firing.
            name, again_ms = heapq.heappop(self._ahead)[1], now_ms
            try:
                again_ms = self._catch_up(self._ours[name], now_ms)
            finally:
                if again_ms:
                    heapq.heappush(self._ahead, (again_ms, name))
                else:
                    self._stopped.append(name)

    def _catch_up(self, ours: Scheduled, now_ms: int) -> int:
        """Gives when to look again, or 0 if only a change to the index can let it fire."""
        if (state := self._ours_to_fire(ours)) is None:
            return 0
        if (next_ms := next(ours.cron.after(state.through_ms), 0)) > now_ms or not next_ms:
            return next_ms
        restoring.note_use(self._store)
        missed = ours.schedule.missed
        times = ours.cron.newest(MOST_CAUGHT_UP if missed == "all" else 1, state.through_ms, now_ms)
        for due_ms in times:
            if not self._goes_on():
                break
            if missed == "none" and now_ms - due_ms >= MINUTE_MS:
                self._settle(ours, due_ms, None, _MISSED)
            elif (state := self._ours_to_fire(ours)) is None:
                return 0
            elif state.through_ms < due_ms:
                self._fire(ours, due_ms)
        return now_ms

    def _ours_to_fire(self, ours: Scheduled) -> State | None:
        state = State.load(self._store, ours.name)
        why_not = _why_not(state, ours)
        if why_not and why_not != self._told.get(ours.name):
            level = logging.INFO if state and state.paused else logging.WARNING
            log(level, "schedule", None, f"Not firing the schedule {ours.name}: {why_not}")
        self._told[ours.name] = why_not
        return None if why_not else state

    def _fire(self, ours: Scheduled, due_ms: int) -> None:
        try:
            self._settle(ours, due_ms, ours.inputs_at(due_ms, self._loop), None)
        except BadInputs as error:
            self._settle(ours, due_ms, None, str(error), logging.ERROR)

    def _settle(
        self, ours: Scheduled, due_ms: int, inputs: Any, skip: str | None, level: int = logging.INFO
    ) -> None:
        if news := self._commit(ours, due_ms, inputs, skip):
            log(level, "schedule", run_id_of(ours.name, due_ms), news)

    @repeated_if_lost
    def _commit(self, ours: Scheduled, due_ms: int, inputs: Any, skip: str | None) -> str | None:
        """Gives what became of the time, unless another worker was first."""
        store, schedule = self._store, ours.schedule
        with store.transaction(trace_of(ours.name)):
            state = State.load(store, ours.name)
            if state is None or _why_not(state, ours) or due_ms <= state.through_ms:
                return None
            state.skip_through(due_ms - 1, _MISSED)
            has_run = due_ms in state.backfilled or store.get_run(run_id_of(ours.name, due_ms))
            may_skip = schedule.overlap == "skip" and schedule.missed != "all"
            if may_skip and not skip and (earlier := ours.unended_run(store, state.last_ms)):
                skip = _OVERLAPS.format(earlier)
            if skip and not has_run:
                state.skip_through(due_ms, skip)
                news = f"Skipped: {skip}"
            else:
                news = "" if has_run or not ours.submit(store, due_ms, inputs) else "Submitted"
                state.through_ms = state.last_ms = due_ms
            state.save(store)
        return news


def _why_not(state: State | None, ours: Scheduled) -> str | None:
    if state is None:
        return "it was removed from the store"
    if state.moved_to:
        return f"it was moved to {state.moved_to}"
    if state.is_dropped or state.definition != ours.definition:
        how = "does not have it" if state.is_dropped else "has another version of it"
        return f"a worker that started later {how}; restart this one to bring its own back"
    return "it is paused" if state.paused else None
