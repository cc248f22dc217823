"""Finding and claiming the runs that a worker can go on with."""

from __future__ import annotations

import logging
import math
import time
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

from agentic.blackboard import Kernel
from agentic.errors import NotFound, StoreError
from agentic.intervention import decisions
from agentic.intervention.quotas import Quota, quotas_among
from agentic.journal import names
from agentic.journal.writer import fingerprint
from agentic.operations.standstill import note_refusal
from agentic.operations.worker_log import cause_of, log
from agentic.stores import Claim, RunRow, StoreProtocol
from agentic.stores.claims import claim_lost
from agentic.stores.fleet import repeated_if_lost, serves_fleet
from agentic.stores.record import LOW, NORMAL
from agentic.tasks.status import FINISHED_RUNS

# How often to ask whether another driver still lives.
_PROBE_SECONDS = 0.4
_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 1.0, 60.0
# While more runs are due than it has slots, after so many it takes a low or a normal one first.
_IN_A_ROW = 16
_PAGE = 1000
_JITTER_MS = 500


class _Setback(NamedTuple):
    error: BaseException
    seconds: float
    retry_at: float


class DueRuns:
    """The store's due runs, less those that another driver has or that went wrong here."""

    def __init__(
        self, store: StoreProtocol, plans: list[str], retries: bool, worker_id: str
    ) -> None:
        self.setbacks: dict[str, _Setback] = {}
        self._store = store
        self._kernel = Kernel(store=store)
        self._plans = plans
        self._retries = retries
        self._worker_id = worker_id
        self._in_a_row = 0
        self._to_favour = cycle((LOW, NORMAL))
        self._probe_at: dict[RunRow, float] = {}
        self._has_moved = False
        # Nothing says what the clock showed before the worker started.
        self._latest_ms = math.inf

    def take(self, limit: int, driving: Mapping[str, object]) -> list[tuple[RunRow, Claim]]:
        """Claim up to so many of those that can go on."""
        self._follow_clock()
        constraints = self._kernel.constraints_in_force()
        for quota in quotas_among(constraints).values():
            self._wake_next_in(quota)
        holds, favoured = fingerprint(constraints), None
        if self._in_a_row >= _IN_A_ROW:
            self._in_a_row, favoured = 0, next(self._to_favour)
        if serves_fleet(self._store):
            but = [*driving, *self.put_off()]
            taken = self._store.claim_due(self._plans, holds, limit, but, favoured)
        else:
            taken = self._claim_listed(limit, driving, holds, favoured)
        # A short batch may only mean that rivals took the rest.
        self._in_a_row = self._in_a_row + len(taken) if taken else 0
        return taken

    def _claim_listed(
        self, limit: int, driving: Mapping[str, object], holds: str, favoured: int | None
    ) -> list[tuple[RunRow, Claim]]:
        taken: dict[str, tuple[RunRow, Claim]] = {}
        in_hand: Mapping[str, object] = ChainMap(taken, dict(driving))  # type: ignore[arg-type]
        rows = self._candidates(limit, in_hand, holds, favoured)
        try:
            while len(taken) < limit and (row := next(rows, None)):
                try:
                    if (claim := self.claim(row)) is not None:
                        taken[row.run_id] = row, claim
                except Exception as error:
                    self.set_back(row.run_id, error)
        except BaseException:
            self._store.release_many([claim for _, claim in taken.values()])
            raise
        return [*taken.values()]

    def _candidates(
        self, wanted: int, in_hand: Mapping[str, object], holds: str, favoured: int | None
    ) -> Iterator[RunRow]:
        """In turn. It ends only after a whole, fresh list."""
        limit = 0
        while True:
            # Room for all that will be passed over, so that they crowd out nothing.
            limit = max(2 * limit, len(in_hand) + len(self._probe_at) + len(self.setbacks) + wanted)
            rows = self._list(holds, limit, favoured)
            yield from (r for r in rows if r.run_id not in in_hand and self._is_ready(r))
            if len(rows) < limit and not self._has_moved:
                return

    def line_for(self, quota: Quota) -> list[str]:
        """The first of its runs in the quota's line, less those that it cannot drive."""
        limit, setbacks = quota.at_most + 1, self.setbacks
        line = self._store.read_line(
            names.quota_line(quota.tag), limit + len(setbacks), self._plans
        )
        return [run.run_id for run in line if run.run_id not in setbacks][:limit]

    def _wake_next_in(self, quota: Quota) -> None:
        """Nothing announces a free place, since its holder may have died."""
        if line := self.line_for(quota):
            for run_id in line[: quota.count_free(self._store)]:
                self._wake(run_id)

    @repeated_if_lost
    def _wake(self, run_id: str) -> None:
        row = self._store.get_run(run_id)
        if (
            row
            and row.status != "running"
            and (row.wake_ms or math.inf) > self._store.clock.now_ms()
        ):
            with self._store.transaction(run_id):
                decisions.wake(self._store, run_id)

    def _follow_clock(self) -> None:
        """A run that was due before the clock was set back is still due."""
        now_ms = self._store.clock.now_ms()
        if now_ms < self._latest_ms - _JITTER_MS:
            for status in ("queued", "running", "waiting", "undoing"):
                last = None
                while rows := self._store.list_runs(status, None, _PAGE, last):
                    last = rows[-1]
                    for row in rows:
                        if now_ms < (row.wake_ms or 0) <= row.updated_ms:
                            self._make_due(row, now_ms)
        self._latest_ms = now_ms

    @repeated_if_lost
    def _make_due(self, row: RunRow, now_ms: int) -> None:
        with self._store.transaction(row.run_id):
            if self._store.get_run(row.run_id) == row:
                self._store.put_run(replace(row, wake_ms=now_ms))

    def put_off(self) -> list[str]:
        """The runs not to try again yet. Those that have long not been due are forgotten."""
        now, setbacks = time.monotonic(), self.setbacks.items()
        self.setbacks = {i: s for i, s in setbacks if now < s.retry_at + _LONGEST_BACK_OFF_SECONDS}
        return [run_id for run_id, setback in setbacks if setback.retry_at > now]

    def _list(self, holds: str, limit: int, favoured: int | None) -> list[RunRow]:
        rows, self._has_moved = self._store.due_runs(self._plans, holds, limit, favoured), False
        self._probe_at = {row: self._probe_at[row] for row in rows if row in self._probe_at}
        if len(rows) < limit:
            ids = (row.run_id for row in rows)
            self.setbacks = {id: self.setbacks[id] for id in ids if id in self.setbacks}
        return rows

    def _is_ready(self, row: RunRow) -> bool:
        setback, now = self.setbacks.get(row.run_id), time.monotonic()
        is_put_off = self._probe_at.get(row, now) > now or (setback and setback.retry_at > now)
        return not is_put_off and row.status not in FINISHED_RUNS

    def claim(self, row: RunRow) -> Claim | None:
        """None unless the run is free, and still as it was listed."""
        if self._is_stale(row):
            return None
        if (claim := self._store.claim(row.run_id)) is None:
            self._probe_at[row] = time.monotonic() + _PROBE_SECONDS
            return None
        with ExitStack() as unless_kept:
            unless_kept.callback(claim.release)
            # Only this look counts: the run may just have failed, and driving would revive it.
            if self._is_stale(row):
                return None
            unless_kept.pop_all()
        return claim

    def _is_stale(self, row: RunRow) -> bool:
        is_stale = self._store.get_run(row.run_id) != row
        self._has_moved |= is_stale
        return is_stale

    def set_back(self, run_id: str, error: BaseException) -> None:
        with suppress(StoreError):
            # A claimed run cannot be deleted, so this worker stalled past its lease.
            if isinstance(error, NotFound) and self._store.get_run(run_id) is None:
                error = claim_lost()
        last = self.setbacks.get(run_id)
        if last is None or cause_of(last.error) != cause_of(error):
            news = f"Cannot go on in this worker: {cause_of(error)}"
            log(logging.ERROR, "error", run_id, news, error)
        if not isinstance(error, StoreError):
            note_refusal(self._store, run_id, self._worker_id, cause_of(error))
        seconds = _FIRST_BACK_OFF_SECONDS
        if last is not None:
            seconds = min(2 * last.seconds, _LONGEST_BACK_OFF_SECONDS)
        retry_at = time.monotonic() + seconds if self._retries else math.inf
        # The traceback would keep the whole run in memory.
        self.setbacks[run_id] = _Setback(error.with_traceback(None), seconds, retry_at)
