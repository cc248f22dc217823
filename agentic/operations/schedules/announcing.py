"""A worker that starts makes its own schedules the store's, for each plan that it has."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping

from agentic.operations.schedules.state import INDEX, State, plans_by_name, trace_of, update_index
from agentic.operations.schedules.submitting import Scheduled, name_taken
from agentic.stores import StoreProtocol
from agentic.stores.fleet import repeated_if_lost


@repeated_if_lost
def announce(store: StoreProtocol, plans: Collection[str], ours: Mapping[str, Scheduled]) -> None:
    """Raises `PlanError`, and changes nothing, if another plan has one of the names."""

    def differing() -> list[str]:
        stored = [name for name, plan in plans_by_name(store).items() if plan in plans]
        names = sorted({*ours, *stored})
        return [name for name in names if not _agrees(State.load(store, name), ours.get(name))]

    if not differing():
        return
    with store.transaction(INDEX):
        names = differing()
        for name in names:
            with store.transaction(trace_of(name)):
                state = State.load(store, name)
                if state is not None and name in ours:
                    require_own(state, ours[name], plans)
                if changed := _changed(state, ours.get(name), store.clock.now_ms()):
                    changed.save(store)
        update_index(store, {name: ours[name].plan.name for name in names if name in ours})


def require_own(state: State, ours: Scheduled, plans: Collection[str]) -> None:
    if not state.is_dropped and (owner := state.definition["plan"]) not in plans:
        command = shlex.join(["agentic", "schedules", "remove", state.name])
        more = f", or, if that plan is gone, run `{command}`"
        raise name_taken(state.name, ours.plan.name, owner, more)


def _agrees(state: State | None, ours: Scheduled | None) -> bool:
    if state is None or state.is_dropped:
        return ours is None
    return ours is not None and state.definition == ours.definition


def _changed(state: State | None, ours: Scheduled | None, now_ms: int) -> State | None:
    if state is None:
        return None if ours is None else State(ours.name, ours.definition, now_ms)
    if ours is None:
        state.is_dropped = True
        return state
    if state.is_dropped:
        state.skip_through(now_ms, "the code had dropped the schedule")
    elif any(state.definition[key] != ours.definition[key] for key in ("plan", "cron", "tz")):
        state.skip_through(now_ms, "the schedule was changed")
    state.definition, state.is_dropped = ours.definition, False
    return state
