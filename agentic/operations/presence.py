"""Which workers live. Each holds a claim, which ends with its process, and writes now and then."""

from __future__ import annotations

import math
import os
import platform
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentic.clock import as_datetime
from agentic.errors import StoreError
from agentic.stores import Claim, StoreProtocol, WorkerRow
from agentic.stores.fleet import repeated_if_lost

_BEAT_SECONDS = 10.0
# A frozen process keeps its claim on SQLite.
SILENT_SECONDS = 30.0
# A run that is over sooner costs no write.
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class LiveWorker:
    """A worker that serves the store now. Its times are real, whatever the store's clock."""

    id: str
    """The worker's id."""
    host: str
    """The name of its machine."""
    pid: int
    """Its process id."""
    plans: list[str]
    """The names of the plans that it serves."""
    runs: list[str]
    """The ids of the runs that it has in hand."""
    started_at: datetime
    """When it started."""
    last_seen: datetime
    """When it last reported to the store."""

    def to_dict(self) -> dict[str, Any]:
        """The worker as JSON values."""
        times = {"started_at": self.started_at, "last_seen": self.last_seen}
        return vars(self) | {k: at.isoformat(timespec="milliseconds") for k, at in times.items()}


def live_workers(store: StoreProtocol) -> list[LiveWorker]:
    """The last to have started comes last."""
    return [
        LiveWorker(
            row.id,
            **{field: row.body[field] for field in ("host", "pid", "plans", "runs")},
            started_at=as_datetime(row.body["started_ms"]),
            last_seen=as_datetime(row.seen_ms),
        )
        for row in store.list_workers()
        if not _is_silent(store, row) and store.count_claimed([row.id])
    ]


def _is_silent(store: StoreProtocol, row: WorkerRow) -> bool:
    return store.real_clock.now_ms() - row.seen_ms > SILENT_SECONDS * 1000


class Presence:
    def __init__(self, store: StoreProtocol, plans: Collection[str]) -> None:
        self._store = store
        started_ms = store.real_clock.now_ms()
        # Ids sort by start, even within a millisecond. With a tab, no run can have this name.
        self.id = f"worker\t{started_ms:015d}-{time.monotonic_ns():020d}-{os.urandom(4).hex()}"
        self._body = {"host": platform.node(), "pid": os.getpid(), "plans": sorted(plans)}
        self._body["started_ms"] = started_ms
        self._claim: Claim | None = None
        self._runs: set[str] = set()
        self._beat_at = -math.inf
        self._compare_at = -math.inf

    def beat(self, runs: Collection[str]) -> bool:
        """Gives whether it wrote: only now and then, or once the runs in hand have changed."""
        if (now := time.monotonic()) < self._compare_at:
            return False
        self._compare_at = now + _SETTLE_SECONDS
        if now >= self._beat_at:
            self._hold_claim()
        elif self._runs == set(runs):
            return False
        self._put(self.id, self._body | {"runs": sorted(runs)})
        self._runs = set(runs)
        if now >= self._beat_at:
            self._beat_at = now + _BEAT_SECONDS
            for row in self._store.list_workers():
                if _is_silent(self._store, row):
                    self._put(row.id, None)
        return True

    def _hold_claim(self) -> None:
        """On PostgreSQL, a process that was frozen for a lease has lost it."""
        if self._claim is not None and not self._store.count_claimed([self.id]):
            self._claim.release()
            self._claim = None
        self._claim = self._claim or self._store.claim(self.id)

    @repeated_if_lost
    def _put(self, id: str, body: dict[str, Any] | None) -> None:
        self._store.put_worker(id, body)

    def close(self) -> None:
        """Another worker removes its row, once that is old."""
        if self._claim is not None:
            with suppress(StoreError):
                self._claim.release()
