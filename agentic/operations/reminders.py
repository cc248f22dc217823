"""Reminders for the requests that outlive a cancel, whose runs no driver takes up."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Collection, Iterable
from typing import Any

from agentic.engine.observers import update_of
from agentic.executors.loop import EventLoop
from agentic.intervention import decisions, routing
from agentic.journal.request import Request
from agentic.journal.state import RunState
from agentic.signals import heard, logging_errors
from agentic.stores import RequestRow, StoreProtocol, listings
from agentic.stores.checks import checked_limit
from agentic.tasks.guards import Guards, under
from agentic.tasks.task import Task

_EVERY_SECONDS = 1.0


class Reminders:
    def __init__(self, plans: Collection[str], observers: Iterable[Any], loop: EventLoop) -> None:
        self._plans = plans
        self._updates = [update for update in map(update_of, observers) if update is not None]
        self._loop = loop
        self._look_at = 0.0

    def send_due(self, store: StoreProtocol) -> None:
        if time.monotonic() < self._look_at:
            return
        self._look_at = time.monotonic() + _EVERY_SECONDS
        for row in store.listed_open([listings.OUTLIVING], None, checked_limit(None)):
            is_due = routing.noticed(row.body, store.clock.now_ms()) is not None
            if is_due and row.body["plan"] in self._plans and decisions.remind(store, row.id):
                self._announce(store, row)

    def _announce(self, store: StoreProtocol, row: RequestRow) -> None:
        state = RunState(row.run_id)
        state.catch_up(store, 0)
        if (task := state.tasks[row.body["task_id"]]).request is None:
            return
        for update in self._updates:
            with logging_errors(update), under(Guards()):
                told = Task._showing(task), Request.of(task.request)
                if isinstance(given := update("intervention_reminded", *told), Awaitable):
                    self._loop.resolve(heard(update, given))
