"""The runs that a worker has in hand: taking them up, and hearing that they were left."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from agentic.engine.entry import hand_over
from agentic.engine.run import Run
from agentic.engine.settings import RunSettings
from agentic.errors import StoreError
from agentic.executors.loop import EventLoop
from agentic.journal.result import RunResult
from agentic.operations import resting
from agentic.operations.due_runs import DueRuns
from agentic.operations.news import News
from agentic.operations.suspects import Suspects
from agentic.operations.worker_log import log
from agentic.plans.plan import Plan
from agentic.stores import Claim, RunRow, StoreProtocol

_POLL_SECONDS = 0.1
# A run with a longer wait ahead rests in the store, and holds no slot.
_PATIENCE_SECONDS = 1.0

FROM_MEMORY = "Taken up from memory"

Ended = tuple[str, RunResult | None, BaseException | None]
# Each run as it is left, or None to wake. Safe in a signal handler.
Mail = SimpleQueue[Ended | None]


class Driving:
    def __init__(
        self,
        store: StoreProtocol,
        plans: Mapping[str, Plan],
        options: Mapping[str, Any],
        slots: int,
        loop: EventLoop,
        mail: Mail,
        due: DueRuns,
    ) -> None:
        self.runs: dict[str, Run] = {}
        self._store = store
        self._plans = plans
        self._options = options
        self._slots = slots
        self._loop = loop
        self._mail = mail
        self._due = due
        self._suspects = Suspects(store)
        self._resting = resting.RestingRuns(slots)
        self._news = News(store)
        # Claimed, and waiting for the worker to have no other run.
        self._to_try_alone: deque[tuple[RunRow, Claim]] = deque()
        self._alone: str | None = None

    @property
    def errors(self) -> dict[str, BaseException]:
        """Of the runs that had to be left."""
        errors = {run_id: setback.error for run_id, setback in self._due.setbacks.items()}
        return errors | self._suspects.set_aside

    def fill_slots(self, is_stopped: Callable[[], bool]) -> None:
        while not is_stopped() and self._alone not in self.runs:
            if self._to_try_alone:
                if self.runs:
                    return
                self._alone = self._to_try_alone[0][0].run_id
                self._start([self._to_try_alone.popleft()])
                continue
            self._alone, free = None, self._slots - len(self.runs)
            if not free or not (taken := self._due.take(free, self.runs)):
                return
            usual = [(row, claim) for row, claim in taken if self._is_usual(row, claim)]
            if self._to_try_alone:
                self._store.release_many([claim for _, claim in usual])
            else:
                self._start(usual)

    def _is_usual(self, row: RunRow, claim: Claim) -> bool:
        try:
            if not self._suspects.is_suspect(row, claim):
                return True
            self._to_try_alone.append((row, claim))
        except Exception as error:
            self._give_back(row, claim, error)
        return False

    def _give_back(self, row: RunRow, claim: Claim, error: Exception) -> None:
        claim.release()
        self._due.set_back(row.run_id, error)

    def _start(self, taken: list[tuple[RunRow, Claim]]) -> None:
        try:
            self._suspects.note_taken({row.run_id: claim for row, claim in taken})
        except Exception as error:
            for row, claim in taken:
                self._give_back(row, claim, error)
            return
        for row, claim in taken:
            try:
                run = self.runs[row.run_id] = self._run_for(row, claim)
            except Exception as error:
                self._give_back(row, claim, error)
                continue
            log(logging.DEBUG, "taken", run.run_id, FROM_MEMORY if run.is_resting else "Taken up")
            needs = run.execute_claimed(self._store, claim)
            hand_over(run, needs, partial(self._left, run.run_id))

    def _run_for(self, row: RunRow, claim: Claim) -> Run:
        blueprint = self._plans[row.plan].blueprint()
        if (kept := self._resting.take(row.run_id, claim, blueprint)) is not None:
            return kept
        settings = RunSettings(run_id=row.run_id, **self._options)
        settings.loop, settings.patience = self._loop, _PATIENCE_SECONDS
        settings.quota_line, settings.kept_from = self._due.line_for, resting.LEAST_SIZE
        return Run(blueprint, None, settings)

    def _left(self, run_id: str, result: RunResult | None, error: BaseException | None) -> None:
        self._mail.put((run_id, result, error))

    def read_mail(self) -> None:
        """Wait until a run is left, or another may be due."""
        self._resting.drop_old()
        for run_id, result, error in filter(None, self._wait_for_mail()):
            run = self.runs.pop(run_id)
            with suppress(StoreError):
                self._suspects.note_left(run_id, result.status if result else None)
            if error is not None:
                resting.drop(run)
                self._due.set_back(run_id, error)
            elif result is not None:
                self._resting.keep(run)
                if result.status == "waiting":
                    self._news.expect()
                self._due.setbacks.pop(run_id, None)
                log(logging.DEBUG, "left", run_id, f"Left {result.status}")

    def _wait_for_mail(self) -> list[Ended | None]:
        """Empty once it is time to look for due runs."""
        until, driven = time.monotonic() + _POLL_SECONDS, self.runs.values()
        while (left := until - time.monotonic()) > 0:
            with suppress(Empty):
                first = self._mail.get(timeout=min(left, self._news.seconds_to_look(driven)))
                return [first, *(self._mail.get() for _ in range(self._mail.qsize()))]
            if self._news.has_come(driven):
                break
        return []

    def release_unstarted(self) -> None:
        self._store.release_many([claim for _, claim in self._to_try_alone])
        self._to_try_alone.clear()

    def drop_resting(self) -> None:
        self._resting.drop_all()
