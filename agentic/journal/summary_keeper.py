"""Keeps a large run's summary in the store, so that readers need not fold the run."""

from __future__ import annotations

import time

from agentic.journal.state import RunState
from agentic.journal.summary import HEAD, Tally
from agentic.stores import StoreProtocol

_PAUSE_SECONDS = 0.25


class SummaryKeeper:
    def __init__(self, store: StoreProtocol, state: RunState) -> None:
        self._store = store
        self._state = state
        self._tally: Tally | None = None
        self._next_at = 0.0
        # The ids of the tasks that have changed since the last write.
        self.changed: set[str] = set()

    @property
    def is_due(self) -> bool:
        return (bool(self.changed) or self._tally is None) and time.monotonic() >= self._next_at

    def write(self) -> None:
        """Needs a transaction, in which the state and the stored records agree."""
        store, run_id = self._store, self._state.run_id
        if self._tally is None or self._tally.shape != self._state.shape:
            tally = self._tally = Tally(self._state)
            # A resume finds most of it stored already.
            parts = [p for p in tally.all_parts() if tally.part(p) != store.get_summary(run_id, p)]
        else:
            tally, parts = self._tally, self._tally.update(self.changed)
        for name in parts:
            store.put_summary(run_id, name, tally.part(name) or {})
        seq = store.last_seq(run_id)
        if parts or (store.get_summary(run_id, HEAD) or {}).get("seq") != seq:
            stamp = {"seq": seq, "at_ms": store.clock.now_ms()}
            store.put_summary(run_id, HEAD, (tally.part(HEAD) or {}) | stamp)
        self.changed.clear()
        self._next_at = time.monotonic() + _PAUSE_SECONDS
