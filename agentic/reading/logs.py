"""A stretch of a run's log, read without the rest of it."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from agentic.journal import logs, names
from agentic.journal.logs import LogEntry
from agentic.reading.index import Index
from agentic.reading.task_detail import task_detail
from agentic.stores import Record, StoreProtocol


class Stretch(NamedTuple):
    entries: list[LogEntry]
    # Of the whole log, or of the task's.
    total: int


class _Counts(Index):
    """How many entries each record has, by its `seq`: in all, and of each task."""

    def clear(self) -> None:
        self.in_all: dict[int, int] = {}
        self.by_task = defaultdict[str, dict[int, int]](dict)

    def note(self, record: Record) -> None:
        if entries := record.payload.get(logs.LOGS):
            self.in_all[record.seq] = len(entries)
            for id, count in Counter(entry[0] for entry in entries).items():
                self.by_task[id][record.seq] = count


def has_logs(store: StoreProtocol, run_id: str) -> bool:
    return store.latest(names.stream_trace(run_id), logs.LOGS) is not None


def stretch(store: StoreProtocol, run_id: str, task_id: str | None, part: slice) -> Stretch:
    """That part of `Runs.logs`."""
    if not has_logs(store, run_id):
        return Stretch([], 0)
    is_wanted, counts = logs.of_task(store, run_id, task_id), Counter[int]()
    with _Counts.of(store, names.stream_trace(run_id)) as index:
        if task_id is None:
            counts.update(index.in_all)
        else:
            for id in filter(is_wanted, index.by_task):
                counts.update(index.by_task[id])
    start, stop, _ = part.indices(total := counts.total())
    entries: list[LogEntry] = []
    for seq, count in sorted(counts.items()):
        if start < count and stop > 0:
            for record in store.read(index.trace_id, seq - 1, 1):
                entries += logs.entries_in(record, is_wanted)[max(0, start) : stop]
        start, stop = start - count, stop - count
    return Stretch(entries, total)


def page(store: StoreProtocol, run_id: str, task_id: str | None, skip: int, most: int) -> Stretch:
    """Raises `NotFound` for a task that the run does not have."""
    found = stretch(store, run_id, task_id, slice(skip, skip + most))
    if task_id is not None and not found.total:
        task_detail(store, run_id, task_id)
    return found


def last(store: StoreProtocol, run_id: str, task_id: str, most: int) -> Stretch:
    return stretch(store, run_id, task_id, slice(-most, None))
