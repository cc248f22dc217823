"""Runs that may have killed their last worker. Each is tried alone, so that only it pays for that.

A task that was running leaves its start in the store. Code that a turn calls, such as an `.apply`,
leaves nothing, so a worker notes each run that it takes, for its first seconds: a run that kills
every worker is the longest due, and is taken up then.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace

from agentic.engine.failures import MOST_CUTS
from agentic.errors import AgenticError
from agentic.intervention.status import set_status
from agentic.journal import undoing
from agentic.journal.state import RunState
from agentic.stores import Claim, RunRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.status import ENDED, FINISHED_RUNS, RUNNING

_FIRST_SECONDS = 5.0
_PART = "taken"
_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 2_000, 3_600_000


class SetAside(AgenticError):
    """The run has ended each worker that took it up."""


class Suspects:
    def __init__(self, store: StoreProtocol) -> None:
        self._store = store
        self._until = time.monotonic() + _FIRST_SECONDS
        self.set_aside: dict[str, BaseException] = {}
        # For each run to note: its last place, and how many workers have died there.
        self._deaths: dict[str, tuple[int, int]] = {}

    def is_suspect(self, row: RunRow, claim: Claim) -> bool:
        """Raises `SetAside` once there is no doubt."""
        store, run_id = self._store, row.run_id
        if time.monotonic() < self._until:
            seq, noted = store.last_seq(run_id), store.get_summary(run_id, _PART) or {}
            deaths = noted["times"] if noted.get("seq") == seq else 0
            if deaths >= MOST_CUTS and not noted.get("has_paused"):
                self.set_aside[run_id] = error = self._set_aside(row, claim, deaths)
                raise error
            self._deaths[run_id] = seq, deaths
            if deaths:
                return True
        return row.status in ("running", "undoing") and any(
            not task.once and task.cuts + (task.status in RUNNING) >= MOST_CUTS - 1
            for task in RunState.load(store, run_id).tasks.values()
            if task.status not in ENDED
        )

    @repeated_if_lost
    def note_taken(self, claims: Mapping[str, Claim]) -> None:
        if noted := {id: claim for id, claim in claims.items() if id in self._deaths}:
            with self._store.shared_transaction(noted):
                for id in noted:
                    seq, deaths = self._deaths[id]
                    self._store.put_summary(id, _PART, {"seq": seq, "times": deaths + 1})

    def note_left(self, run_id: str, status: str | None) -> None:
        """The worker has outlived the run's turns, even if they stored nothing."""
        if (noted := self._deaths.pop(run_id, None)) is None or status in FINISHED_RUNS:
            return
        if self._store.last_seq(run_id) == noted[0]:
            self._store.put_summary(run_id, _PART, {})

    @repeated_if_lost
    def _set_aside(self, row: RunRow, claim: Claim, deaths: int) -> SetAside:
        store, run_id = self._store, row.run_id
        why = (
            f"it was set aside, because {deaths} workers in a row ended on taking it up. Look at "
            "its .apply functions, predicates and validators, then resume it with `agentic run`"
        )
        with store.transaction(run_id, claim):
            if row.status == "undoing" and store.get_run(run_id) == row:
                # An undo is never given up: the deaths may have had another cause.
                pause_ms = min(_FIRST_PAUSE_MS << (deaths - MOST_CUTS), _LONGEST_PAUSE_MS)
                store.put_run(
                    replace(row, wake_ms=store.clock.now_ms() + pause_ms, held_under=None)
                )
                noted = {"seq": store.last_seq(run_id), "times": deaths, "has_paused": True}
                store.put_summary(run_id, _PART, noted)
            elif store.get_run(run_id) == row:
                state = RunState.load(store, run_id)
                set_status(store, row, state, undoing.ending(state, "failed", note=why))
        return SetAside(why)
