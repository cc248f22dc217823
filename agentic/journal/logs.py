"""What a run's tasks logged, stored in batches on the trace of its stream."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentic.clock import as_datetime
from agentic.journal import names
from agentic.stores import StoreProtocol

LOGS = "logs"
BATCH_SECONDS = 0.25

# Their messages then fit in one record, however they are escaped.
_BATCH_ENTRIES = 100
_PAGE = 50

# A task's id, its attempt, the time in milliseconds, the level's name and the message.
Stored = tuple[str, int, int, str, str]


@dataclass(frozen=True)
class LogEntry:
    """One message that a task logged or printed."""

    task_id: str
    """The task that logged it."""
    attempt: int
    """The attempt that logged it."""
    level: str
    """The name of its level."""
    message: str
    """Its text."""
    at: datetime
    """When it was logged, in UTC."""

    def to_dict(self) -> dict[str, Any]:
        """The entry as JSON values."""
        return {**vars(self), "at": self.at.isoformat()}


def write(store: StoreProtocol, run_id: str, entries: Sequence[Stored]) -> None:
    for start in range(0, len(entries), _BATCH_ENTRIES):
        batch = [[*entry] for entry in entries[start : start + _BATCH_ENTRIES]]
        store.append(names.stream_trace(run_id), "percepts", "COMMIT", LOGS, {LOGS: batch}, "tool")


class LogReader:
    """Each `read` gives what is new, of the task and those inside it, or of the whole run."""

    def __init__(self, store: StoreProtocol, run_id: str, task_id: str | None) -> None:
        self._store = store
        self._trace = names.stream_trace(run_id)
        self._task_id = task_id
        self._run_id = run_id
        self._seq = 0

    def read(self) -> Iterator[LogEntry]:
        while records := self._store.read(self._trace, self._seq, _PAGE):
            self._seq, inside = records[-1].seq, self._starts_of_inner_ids()
            for record in records:
                for id, attempt, ms, level, message in record.payload.get(LOGS, ()):
                    if self._task_id in (None, id) or id.startswith(inside):
                        yield LogEntry(id, attempt, level, message, as_datetime(ms))

    def _starts_of_inner_ids(self) -> tuple[str, ...]:
        """`name#2` is a round of a loop, or else a flow's second call: those have no `#1`."""
        is_loop = self._store.latest(self._run_id, f"{names.TASK}{self._task_id}#1") is not None
        return tuple(f"{self._task_id}{mark}" for mark in ("[/#" if is_loop else "[/"))
