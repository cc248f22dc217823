"""The tasks that holds keep from starting, and so what a release would let go."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from agentic.intervention.holds import Hold, tag_of
from agentic.journal.state import RunState
from agentic.stores import RunRow, StoreProtocol
from agentic.tasks.status import FINISHED_RUNS
from agentic.text import brief

_MOST_ROWS = 2000
_MOST_RUNS = 200
_MOST_TASKS = 50


class HeldTask(NamedTuple):
    run_id: str
    task_id: str
    # Each as JSON, perhaps cut.
    parameters: Mapping[str, str]
    since_ms: int
    # Its other tags that are held, so that this release alone would not start it.
    also: list[str]


@dataclass
class Stopped:
    """What the holds on one tag stop. `tasks` has the first."""

    tasks: list[HeldTask] = field(default_factory=list)
    total: int = 0
    run_ids: set[str] = field(default_factory=set)


def stopped_in(store: StoreProtocol, holds: list[Hold], run_ids: list[str]) -> dict[str, Stopped]:
    """By tag. Only the tags that stop something are there."""
    found: dict[str, Stopped] = {}
    held = dict.fromkeys(hold.tag for hold in holds)
    for run_id in run_ids if holds else ():
        state, tags_of = RunState.load(store, run_id), dict[str, str | None]()
        for task in state.tasks.values():
            if task.hold is None or state.status in FINISHED_RUNS:
                continue
            if task.hold not in tags_of:
                tags_of[task.hold] = tag_of(store, task.hold)
            own = {tags_of[task.hold], *(task.tool or state.step_of(task)).get("tags", ())}
            for tag in (tags := [tag for tag in held if tag in own]):
                stopped = found.setdefault(tag, Stopped())
                stopped.total += 1
                stopped.run_ids.add(run_id)
                if len(stopped.tasks) < _MOST_TASKS:
                    shown = task.held_with or {k: brief(v) for k, v in task.parameters.items()}
                    also = [other for other in tags if other != tag]
                    stopped.tasks.append(HeldTask(run_id, task.id, shown, task.updated_ms, also))
    return found


def held_runs(store: StoreProtocol) -> tuple[list[str], bool]:
    """The runs that may have a held task, and whether there are more than these."""
    plans = {plan for plan, status, _ in store.count_runs() if status not in FINISHED_RUNS}
    # No set of holds has this fingerprint, so every run that rests under one counts as due.
    resting = store.due_runs(plans, "-", _MOST_ROWS)
    ids = [*dict.fromkeys(row.run_id for row in _candidates(store, resting))]
    return ids[:_MOST_RUNS], len(ids) > _MOST_RUNS or len(resting) == _MOST_ROWS


def may_be_held(run: RunRow) -> bool:
    """Whether to look for its held tasks, which reads the whole run."""
    is_resting_free = run.status == "waiting" and run.held_under is None
    return run.status not in FINISHED_RUNS and not is_resting_free


def _candidates(store: StoreProtocol, resting: list[RunRow]) -> Iterator[RunRow]:
    yield from (row for row in resting if row.held_under is not None)
    for status in ("running", "undoing"):
        yield from store.list_runs(status, None, _MOST_RUNS + 1)
