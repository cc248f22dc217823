"""The long runs that a worker has lately left waiting, kept so that it need not read them again.

A kept run has no claim. It goes on from memory only if no other driver has had it since.
"""

from __future__ import annotations

import time
from itertools import takewhile

from agentic.engine.driver import Driven, Driver
from agentic.engine.run import Run
from agentic.plans.blueprint import Blueprint
from agentic.stores import Claim

LATELY_SECONDS = 600.0
# In records and tasks. A shorter run is read again within milliseconds.
LEAST_SIZE = 50
# For all but the last to be left.
_MOST_SIZE = 500_000


class RestingRuns:
    def __init__(self, most: int) -> None:
        self._most = most
        self._size = 0
        # Each with its size and the time until which it is kept. The oldest is first.
        self._kept: dict[str, tuple[Run, int, float]] = {}

    def keep(self, run: Run) -> None:
        if run.journal is None or not run.is_resting:
            return
        self._size += (size := run.journal.size)
        self._kept[run.run_id] = run, size, time.monotonic() + LATELY_SECONDS
        while len(self._kept) > self._most or self._size - size > _MOST_SIZE:
            drop(self._remove(next(iter(self._kept))))

    def take(self, run_id: str, claim: Claim, blueprint: Blueprint) -> Run | None:
        """None if the run must be read from the store."""
        if run_id not in self._kept:
            return None
        run, is_woken = self._remove(run_id), False
        try:
            is_woken = run.blueprint is blueprint and run.wake(claim)
        finally:
            if not is_woken:
                drop(run)
        return run if is_woken else None

    def drop_old(self) -> None:
        now = time.monotonic()
        old = [*takewhile(lambda run_id: self._kept[run_id][2] < now, self._kept)]
        drop(*map(self._remove, old))

    def drop_all(self) -> None:
        drop(*map(self._remove, list(self._kept)))

    def _remove(self, run_id: str) -> Run:
        run, size, _ = self._kept.pop(run_id)
        self._size -= size
        return run


def drop(*runs: Run) -> None:
    """Unwind the functions of their flows, side by side, since each may be slow to."""
    driver = Driver()
    for run in runs:
        driver.add(Driven(run.drop(), run.control.mailbox, lambda *end: None))
    driver.serve()
