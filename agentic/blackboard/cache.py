"""Values with a lifetime, as percepts on the blackboard, shared by every run on the store.

A trace can only be deleted whole. So entries go in one trace for each window of time, as long as
their lifetime, and an index lists the windows. Opening a window deletes those that have run out.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from agentic.errors import AgenticError

if TYPE_CHECKING:
    from agentic.blackboard import Kernel
    from agentic.stores import Record

INDEX = "agentic.cache"

logger = logging.getLogger("agentic")


class Cache:
    def __init__(self, kernel: Kernel, seconds: float) -> None:
        self._kernel = kernel
        self._store = kernel.store
        self._lifetime_ms = max(1, round(seconds * 1000))
        # Lifetimes count from before the request, which is when the reply may have been true.
        self._began_ms = self._store.clock.now_ms()

    def _trace(self, window: int) -> str:
        return f"{INDEX}.{self._lifetime_ms}.{window}"

    def get(self, key: str) -> Record | None:
        window = self._store.clock.now_ms() // self._lifetime_ms
        for trace in (self._trace(window), self._trace(window - 1)):
            if record := self._store.latest(trace, key, "percepts"):
                return record if record.status == "ACTIVE" else None
        return None

    def put(self, entries: dict[str, dict[str, Any]], at_most: float | None = None) -> None:
        """Keep each payload, for no more than `at_most` seconds. A failure is only logged."""
        now_ms, lifetime_ms = self._store.clock.now_ms(), self._lifetime_ms
        kept_ms = lifetime_ms if at_most is None else min(lifetime_ms, int(at_most * 1000))
        if (ttl_ms := kept_ms - max(0, now_ms - self._began_ms)) <= 0:
            return
        window = now_ms // lifetime_ms
        try:
            with self._store.transaction(INDEX):
                if not self._store.last_seq(trace := self._trace(window)):
                    self._open(trace, (window + 2) * lifetime_ms, now_ms)
                for key, payload in entries.items():
                    self._kernel.append(
                        "tool", "percepts", "COMMIT", key, payload, trace, ttl_ms=ttl_ms
                    )
        except AgenticError as error:
            logger.warning("the cache was not updated: %s", error)

    def _open(self, trace: str, ends_ms: int, now_ms: int) -> None:
        listed = self._store.latest(INDEX, "windows", "percepts")
        windows = {trace: ends_ms}
        for other, other_ends_ms in (listed.payload if listed else {}).items():
            if other_ends_ms > now_ms:
                windows[other] = other_ends_ms
            else:
                self._store.delete_trace(other)
        self._store.delete_trace(INDEX)
        self._kernel.append("tool", "percepts", "COMMIT", "windows", windows, INDEX)
