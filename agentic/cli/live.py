"""Live progress on a terminal. An event only updates counts; drawing has its own pace."""

from __future__ import annotations

import re
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from agentic.cli.views import duration, tally
from agentic.journal.result import RunResult
from agentic.observers.inside import run_state, state_of
from agentic.tasks.task import Task
from agentic.text import printable, shorten

_MOST_ROWS = 15
_MEMBER = re.compile(r"[\[/#]")
# A row takes the first of these that any of its tasks has.
_STYLES = {
    "in_progress": "cyan",
    "verifying": "cyan",
    "retrying": "yellow",
    "waiting": "yellow",
    "failed": "red",
    "rejected": "red",
    "cancelled": "red",
    "pending": "dim",
    "completed": "green",
    "skipped": "dim",
}
_UNDER_WAY = ("in_progress", "verifying", "retrying", "waiting")


class _Row:
    """One of the plan's own steps, with all the tasks below it."""

    def __init__(self, step: str, position: int) -> None:
        self.step = step
        self.position = position
        self.counts: Counter[str] = Counter()
        self.under_way: dict[str, str] = {}  # task id to its progress, request or failure
        self.ending = ""
        self.is_group = False
        self.items = 0

    def text(self, width: int) -> Text:
        counts = +self.counts
        if (unheard := self.items - counts.total()) > 0:
            counts["pending"] += unheard
        status = next(status for status in _STYLES if counts[status])
        if self.is_group:
            oldest = islice(self.under_way.items(), 1)
            detail = "  ".join([tally(counts), *(f"{id} {text}" for id, text in oldest)])
        else:
            detail = self.under_way.get(self.step, self.ending)
        name = shorten(self.step, width).ljust(width)
        label = (f"  {status.replace('_', ' '):<11}  ", _STYLES[status])
        return Text.assemble(label, printable(f"{name}  {detail}".rstrip()))


class Board:
    """An observer that rich can draw, never taller than the terminal."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._title = ""
        self._statuses: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._rows: dict[str, _Row] = {}
        self._busy: dict[str, _Row] = {}
        self._recent: dict[str, _Row] = {}

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        with self._lock:
            if not self._title or new not in ("running", "waiting"):
                self._catch_up(run)

    def _catch_up(self, run: RunResult) -> None:
        """Events tell nothing of what an earlier process did, nor of an empty fan-out."""
        self._title = f"Run {run.run_id}"
        for id in self._statuses.keys() - run.tasks.keys():
            self._count(self._row(id), id, None)
        for task in run.tasks.values():
            self._place(task)

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        with self._lock:
            if not self._title:
                self._catch_up(RunResult.of(run_state(task)))
            if event_type == "status_change":
                row = self._place(task)
                self._recent.pop(row.step, None)
                self._recent[row.step] = row
                if len(self._recent) > _MOST_ROWS:
                    del self._recent[next(iter(self._recent))]
            elif task.id in (under_way := self._row(task.id).under_way):
                if event_type == "progress":
                    under_way[task.id] = _bar(*args)
                elif event_type == "intervention_requested":
                    under_way[task.id] = f"{args[0].kind} {args[0].id}"

    def _row(self, task_id: str) -> _Row:
        step = _MEMBER.split(task_id, maxsplit=1)[0]
        if step not in self._rows:
            self._rows[step] = _Row(step, len(self._rows))
        return self._rows[step]

    def _count(self, row: _Row, task_id: str, status: str | None) -> None:
        if (old := self._statuses.pop(task_id, None)) is not None:
            row.counts[old] -= 1
            self._counts[old] -= 1
        if status is not None:
            self._statuses[task_id] = status
            row.counts[status] += 1
            self._counts[status] += 1

    def _place(self, task: Task) -> _Row:
        row = self._row(task.id)
        if task.id != row.step and not row.is_group:
            # Members that have not started send no event.
            row.is_group, row.items = True, len(run_state(task).tasks[row.step].members or ())
            self._count(row, row.step, None)
        self._count(row, task.id, task.status)
        failure = shorten(str(task.failure or ""), 200)
        if task.status in _UNDER_WAY:
            row.under_way[task.id] = failure if task.status == "retrying" else ""
            if state_of(task).hold:
                row.under_way[task.id] = task.note or ""
        else:
            row.under_way.pop(task.id, None)
            row.ending = failure or duration(task)
        if row.under_way:
            self._busy[row.step] = row
        else:
            self._busy.pop(row.step, None)
        return row

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(1, min(_MOST_ROWS, console.height - 3))
        with self._lock:
            ranked = (self._busy.values(), reversed(self._recent.values()), self._rows.values())
            candidates = chain.from_iterable(islice(rows, 2 * room) for rows in ranked)
            chosen = [row for row in dict.fromkeys(candidates) if row.counts.total()][:room]
            width = min(30, max((len(row.step) for row in chosen), default=0))
            lines = [Text(printable(self._title), style="bold")] if self._title else []
            lines += [row.text(width) for row in sorted(chosen, key=lambda row: row.position)]
            if (hidden := len(self._rows) - room) > 0:
                lines.append(Text(f"  and {hidden} more steps; in all {tally(self._counts)}"))
        for line in lines:
            line.truncate(options.max_width, overflow="ellipsis")
            yield line


def _bar(done: float, total: float | None) -> str:
    if not total:
        return f"{done:.10g}"
    filled = round(10 * min(1, max(0, done / total)))
    return f"[{'#' * filled:.<10}] {done:.10g}/{total:.10g}"


@contextmanager
def live_board() -> Iterator[Board]:
    board, console = Board(), Console(markup=False, emoji=False, highlight=False)
    with Live(board, console=console, refresh_per_second=8, redirect_stderr=sys.stderr.isatty()):
        yield board
