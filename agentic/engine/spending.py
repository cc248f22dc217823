"""What attempts have spent, from when the driver hears of it until it is stored."""

from __future__ import annotations

import math
import time
from functools import reduce

from agentic.journal import changes
from agentic.journal.entries import TaskEntry
from agentic.journal.writer import Journal
from agentic.tasks import amounts
from agentic.tasks.amounts import Amounts
from agentic.tasks.state import Change, TaskState

# A quick attempt's spending shares the record of its end.
_FIRST_SECONDS = 0.05
# A task that counts each token must not fill the run's log.
_PAUSE_SECONDS = 1.0


class Spending:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._unstored: dict[TaskState, Amounts] = {}
        self._stored_at = -math.inf
        # By `time.monotonic`.
        self.due_at = math.inf

    def add(self, task: TaskState, more: Amounts) -> None:
        if more:
            self._unstored[task] = amounts.plus(self._unstored.get(task, {}), more)
            soonest = max(time.monotonic() + _FIRST_SECONDS, self._stored_at + _PAUSE_SECONDS)
            self.due_at = min(self.due_at, soonest)

    def total(self) -> Amounts:
        return reduce(amounts.plus, self._unstored.values(), self._journal.state.spent)

    def take(self, task: TaskState) -> Change:
        """For a change that is staged at once."""
        if (more := self._unstored.pop(task, None)) is None:
            return {}
        if not self._unstored:
            self.due_at = math.inf
        return changes.spent(amounts.plus(task.amounts, more))

    def stage(self, *, at_once: bool) -> None:
        if self._unstored and (at_once or time.monotonic() >= self.due_at):
            self._stored_at = time.monotonic()
            for task in [*self._unstored]:
                self._journal.stage(TaskEntry(task, self.take(task)))
