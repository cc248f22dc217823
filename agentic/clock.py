"""The time that a store and everything on it go by."""

import time
from datetime import UTC, datetime


class Clock:
    """The system's clock. Give a store a subclass to control time."""

    def now_ms(self) -> int:
        """The time, in milliseconds since the Unix epoch."""
        return time.time_ns() // 1_000_000

    def idle_until(self, due_ms: int) -> float:
        """Called when nothing can happen before `due_ms`; gives the seconds to really wait."""
        return max(0.0, (due_ms - self.now_ms()) / 1000)


class ManualClock(Clock):
    """Stands still until a test moves `ms`."""

    def __init__(self, ms: int = 1_000_000) -> None:
        self.ms = ms
        """The time that it shows, in milliseconds since the Unix epoch."""

    def now_ms(self) -> int:
        return self.ms


def as_datetime(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)


def as_ms(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def as_iso(ms: int) -> str:
    return as_datetime(ms).isoformat(timespec="milliseconds")
