"""Keeps a large run's summary in the store, so that readers need not fold the run."""

from __future__ import annotations

import time

from agentic.journal.state import RunState
from agentic.journal.summary import HEAD, Tally
from agentic.stores import StoreProtocol

_PAUSE_SECONDS = 0.25
# A run that is over by then is summed up once, and what it writes until then is quick to fold.
_FIRST_PAUSES = 4
# Summing up afresh costs by the run's size, so a run that keeps gaining steps pauses by it too.
_SECONDS_FOR_EACH_TASK = 0.0002


class SummaryKeeper:
    def __init__(self, store: StoreProtocol, state: RunState) -> None:
        self._store = store
        self._state = state
        self._tally: Tally | None = None
        self._next_at = time.monotonic() + _FIRST_PAUSES * _PAUSE_SECONDS
        # The ids of the tasks that have changed since the last write.
        self.changed: set[str] = set()
        self.is_kept = False

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_at and (bool(self.changed) or self._tally is None)

    def put_off(self, seconds: float = 0) -> None:
        self._next_at = time.monotonic() + max(seconds, _PAUSE_SECONDS)

    def forget(self) -> None:
        """What it wrote last may not have been stored."""
        self._tally = None

    def write(self, seq: int) -> None:
        """Needs a transaction, in which the state agrees with the records up to `seq`."""
        store, run_id = self._store, self._state.run_id
        may_be_stored = False
        is_reshaped = self._tally is not None and self._tally.shape != self._state.shape
        if self._tally is None or is_reshaped:
            may_be_stored = store.get_summary(run_id, HEAD) is not None
            tally = self._tally = Tally(self._state)
            names = list(tally.all_parts())
        else:
            tally, names = self._tally, self._tally.update(self.changed)
        has_written = False
        for name in names:
            part = tally.part(name) or {}
            # A resume finds most of it stored already.
            if not may_be_stored or part != store.get_summary(run_id, name):
                store.put_summary(run_id, name, part)
                has_written = True
        if has_written or (store.get_summary(run_id, HEAD) or {}).get("seq") != seq:
            stamp = {"seq": seq, "at_ms": store.clock.now_ms()}
            store.put_summary(run_id, HEAD, (tally.part(HEAD) or {}) | stamp)
        self.changed.clear()
        self.is_kept = True
        self.put_off(len(self._state.tasks) * _SECONDS_FOR_EACH_TASK if is_reshaped else 0)
