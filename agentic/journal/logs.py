"""What a run's tasks logged, stored in batches on the trace of its stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from agentic.clock import as_datetime
from agentic.journal import names
from agentic.stores import Record, StoreProtocol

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


def of_task(store: StoreProtocol, run_id: str, task_id: str | None) -> Callable[[str], bool]:
    """Whether an id is that task's, or that of one inside it. With None, every id is."""
    if task_id is None:
        return lambda id: True
    # `name#2` is a round of a loop, or else a flow's second call: those have no `#1`.
    is_loop = store.latest(run_id, f"{names.TASK}{task_id}#1") is not None
    inside = tuple(f"{task_id}{mark}" for mark in ("[/#" if is_loop else "[/"))
    return lambda id: id == task_id or id.startswith(inside)


def entries_in(record: Record, is_wanted: Callable[[str], bool]) -> list[LogEntry]:
    return [
        LogEntry(id, attempt, level, message, as_datetime(ms))
        for id, attempt, ms, level, message in record.payload.get(LOGS, ())
        if is_wanted(id)
    ]


class LogReader:
    """Each `read` gives what is new, of the task and those inside it, or of the whole run."""

    def __init__(self, store: StoreProtocol, run_id: str, task_id: str | None) -> None:
        self._store = store
        self._run_id = run_id
        self._task_id = task_id
        self._seq = 0

    def read(self) -> Iterator[LogEntry]:
        while records := self._store.read(names.stream_trace(self._run_id), self._seq, _PAGE):
            self._seq = records[-1].seq
            is_wanted = of_task(self._store, self._run_id, self._task_id)
            for record in records:
                yield from entries_in(record, is_wanted)
