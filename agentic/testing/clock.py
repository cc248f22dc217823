"""Time that passes only when a run has nothing else to do, or when a test says so."""

import threading
from datetime import UTC, datetime, timedelta

from agentic.clock import ManualClock, as_datetime, as_ms
from agentic.durations import as_seconds, is_seconds
from agentic.errors import InputError


class VirtualClock(ManualClock):
    """A clock for tests, which jumps over a run's waits.

    Give it to the store: `MemoryStore(clock=VirtualClock())`.
    """

    def __init__(self, start: datetime = datetime(2030, 1, 1, tzinfo=UTC)) -> None:
        if not isinstance(start, datetime) or start.tzinfo is None or start.timestamp() <= 0:
            raise InputError("start must be a datetime after 1970, with a time zone")
        super().__init__(as_ms(start))
        self._start_ms = self.ms
        self._lock = threading.Lock()

    @property
    def now(self) -> datetime:
        """The time that it shows, in UTC."""
        return as_datetime(self.ms)

    @property
    def elapsed(self) -> float:
        """Seconds since the start."""
        return (self.ms - self._start_ms) / 1000

    def advance(self, seconds: float | timedelta) -> None:
        """Move the time on."""
        amount = as_seconds(seconds)
        if not is_seconds(amount):
            raise InputError(f"advance takes seconds or a timedelta, 0 or more, not {seconds!r}")
        with self._lock:
            self.ms += round(amount * 1000)

    def idle_until(self, due_ms: int) -> float:
        with self._lock:
            self.ms = max(self.ms, due_ms)
        return 0
