"""Moving schedules with `copy`, so that none fires in both stores.

Each stops in the source before the runs are copied, and starts in the target after them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from secrets import token_hex

from agentic.operations.schedules.state import INDEX, State, plans_by_name, trace_of, update_index
from agentic.plans.schedule import is_run_of
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.stores.transfer import SqlStore
from agentic.tasks.status import FINISHED_RUNS


def stop_schedules(source: SqlStore, target: SqlStore) -> tuple[list[State], dict[str, str]]:
    """Gives those that are bound for the target, and by name why the others are not."""
    leaving, refused, there = [], {}, plans_by_name(target)
    for name, plan in plans_by_name(source).items():
        if there.get(name, plan) != plan:
            refused[name] = f"in the target that name belongs to the plan {there[name]!r}"
        elif (state := _stop(source, name, target.path)) is None:
            continue
        elif state.moved_to == target.path:
            leaving.append(state)
        else:
            refused[name] = f"it was moved to {state.moved_to}; copy it from there"
    return leaving, refused


@repeated_if_lost
def _stop(source: StoreProtocol, name: str, to: str) -> State | None:
    with source.transaction(trace_of(name)):
        if (state := State.load(source, name)) and not state.moved_to:
            state.moved_to, state.move = to, token_hex(8)
            state.save(source)
    return state


def unended_among(source: StoreProtocol, name: str, run_ids: Iterable[str]) -> str | None:
    """The target cannot see such a run, so its own could overlap it."""
    rows = (source.get_run(run_id) for run_id in run_ids if is_run_of(name, run_id))
    return next((row.run_id for row in rows if row and row.status not in FINISHED_RUNS), None)


@repeated_if_lost
def start_schedule(target: StoreProtocol, left: State) -> bool:
    """False if it had arrived before."""
    # It outlasts a move back, after which copying again must not start the schedule here.
    receipt = f"copy\t{trace_of(left.name)}"
    with target.transaction(INDEX), target.transaction(trace_of(left.name)):
        if target.get_cursor(receipt) == left.move:
            return False
        state = replace(left, moved_to=None, move=None)
        if (own := State.load(target, left.name)) and not own.moved_to:
            # A worker has been there first, and so is the one that started last.
            state.definition, state.is_dropped = own.definition, own.is_dropped
            state.through_ms = max(state.through_ms, own.through_ms)
            state.last_ms = max(state.last_ms or 0, own.last_ms or 0) or None
            state.backfilled = [*state.backfilled, *own.backfilled]
            state.paused = state.paused or own.paused
        state.save(target)
        update_index(target, {state.name: state.definition["plan"]})
        target.put_cursor(receipt, str(left.move))
    return True
