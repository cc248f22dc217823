"""Giving runs to past due times."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any

from agentic.errors import InputError, NotFound
from agentic.executors.loop import shared_loop
from agentic.operations.schedules.announcing import require_own
from agentic.operations.schedules.state import State, trace_of
from agentic.operations.schedules.submitting import BadInputs, Scheduled, scheduled_in
from agentic.plans.plan import Plan
from agentic.plans.schedule import run_id_of
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.text import suggest


@dataclass
class Backfill:
    """Run ids, in the order of their due times."""

    submitted: list[str] = field(default_factory=list)
    """The runs that it queued."""
    present: list[str] = field(default_factory=list)
    """The runs that the store had already."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The runs that it could not queue, each with the reason."""


def backfill(
    store: StoreProtocol, plan: Plan, start: date, end: date, name: str | None, dry_run: bool
) -> Backfill:
    chosen, now_ms, report = _chosen(plan, name), store.clock.now_ms(), Backfill()
    spans = [_due_times(ours, start, end, now_ms) for ours in chosen.values()]
    for ours in chosen.values():
        _state_of(store, ours)
    for due_ms, its_name in heapq.merge(*spans):
        ours, run_id = chosen[its_name], run_id_of(its_name, due_ms)
        try:
            if is_new := store.get_run(run_id) is None:
                inputs = ours.inputs_at(due_ms, shared_loop())
                is_new = dry_run or _submit(store, ours, due_ms, inputs)
            (report.submitted if is_new else report.present).append(run_id)
        except BadInputs as error:
            report.skipped[run_id] = str(error)
    return report


def _chosen(plan: Plan, name: str | None) -> dict[str, Scheduled]:
    if not isinstance(plan, Plan):
        raise InputError(f"a backfill takes a plan or a flow, not a {type(plan).__name__}")
    if not (found := scheduled_in([plan])):
        raise InputError(
            f'plan {plan.name!r} has no schedule; give it one, as in plan.schedule("30 2 * * *")'
        )
    if name is not None and name not in found:
        raise NotFound(f"plan {plan.name!r} has no schedule {name!r}; {suggest(str(name), found)}")
    return found if name is None else {name: found[name]}


def _due_times(ours: Scheduled, start: date, end: date, now_ms: int) -> Iterator[tuple[int, str]]:
    first_ms, last_ms = _as_ms(start, ours, min), _as_ms(end, ours, max)
    if first_ms > last_ms:
        raise InputError(f"the span ends ({end}) before it starts ({start}); swap the two")
    return ((ms, ours.name) for ms in ours.cron.between(first_ms - 1, min(last_ms, now_ms)))


def _as_ms(moment: date, ours: Scheduled, side: Any) -> int:
    """A day, or a local time that comes twice, counts whole: `side` picks its start or its end."""
    if not isinstance(moment, date) or not 1970 < moment.year < 9000:
        raise InputError(f"a backfill takes dates or datetimes after 1970, not {moment!r}")
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, side(time.min, time.max))
    if moment.utcoffset() is not None:
        return int(moment.timestamp() * 1000)
    both = (moment.replace(tzinfo=ours.cron.zone, fold=fold).timestamp() for fold in (0, 1))
    return int(side(both) * 1000)


def _state_of(store: StoreProtocol, ours: Scheduled) -> State | None:
    if (state := State.load(store, ours.name)) is not None:
        require_own(state, ours, [ours.plan.name])
        if state.moved_to:
            raise InputError(
                f"schedule {ours.name!r} was moved to {state.moved_to}; backfill it there"
            )
    return state


@repeated_if_lost
def _submit(store: StoreProtocol, ours: Scheduled, due_ms: int, inputs: Any) -> bool:
    with store.transaction(trace_of(ours.name)):
        state = _state_of(store, ours)
        # A worker has yet to pass this time, and the run may be pruned before one does.
        if state is not None and due_ms > state.through_ms:
            state.backfilled.append(due_ms)
            state.save(store)
        return ours.submit(store, due_ms, inputs)
