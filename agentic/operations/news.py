"""Hearing of an answer or event at once on SQLite, which tells no process of another's commit."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from contextlib import suppress

from agentic.engine.run import Run
from agentic.errors import StoreError
from agentic.operations.resting import LATELY_SECONDS
from agentic.stores import SqliteStore, StoreProtocol

_LOOK_SECONDS = 0.01


class News:
    """It looks only while an answer is to be expected, so that an idle worker stays cheap."""

    def __init__(self, store: StoreProtocol) -> None:
        self._store = store if isinstance(store, SqliteStore) else None
        self._expected_until = -math.inf
        self._position = 0

    def expect(self) -> None:
        self._expected_until = time.monotonic() + LATELY_SECONDS

    def seconds_to_look(self, driven: Collection[Run]) -> float:
        if time.monotonic() >= self._expected_until and any(map(_waits, driven)):
            self.expect()
        is_expected = time.monotonic() < self._expected_until
        return _LOOK_SECONDS if self._store is not None and is_expected else math.inf

    def has_come(self, driven: Collection[Run]) -> bool:
        """Whether any trace has grown since the last look. Driven runs are told of their own."""
        if self._store is None:
            return False
        with suppress(StoreError):  # The look for due runs reports it.
            if self._position == (position := self._store.last_position()):
                return False
            self._position = position
            if waiting := [(run, run.journal) for run in driven if run.journal and _waits(run)]:
                seqs = self._store.last_seqs([run.run_id for run, _ in waiting])
                for (run, journal), seq in zip(waiting, seqs, strict=True):
                    if seq != journal.seq:
                        run.control.tell_of_news()
        return True


def _waits(run: Run) -> bool:
    return run.state is not None and run.state.waiting > 0
