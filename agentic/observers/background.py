"""`Background`: a slow observer on a thread of its own."""

from __future__ import annotations

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import Any, Literal, NamedTuple

from agentic.arguments import is_count
from agentic.engine.observers import update_of
from agentic.engine.verification import VerificationHub
from agentic.errors import PlanError
from agentic.executors.loop import EventLoop
from agentic.journal.result import RunResult
from agentic.observers.inside import frozen_run, frozen_task
from agentic.tasks.guards import Guards, under
from agentic.tasks.task import Task

logger = logging.getLogger("agentic")


class _Delivery(NamedTuple):
    receiver: Callable[..., Any] | None
    args: tuple[Any, ...]
    # Only for a drain. Its result is the thread, if that ends here.
    reached: Future[threading.Thread | None] | None = None


class Background:
    """Runs an observer on a thread of its own.

    Up to `queue` events wait for the observer. Past that the run waits, or they are dropped.
    """

    def __init__(
        self, observer: Any, queue: int = 1000, overflow: Literal["block", "drop"] = "block"
    ) -> None:
        if not is_count(queue):
            raise PlanError(f"queue must be a whole number, 1 or more, not {queue!r}")
        if overflow not in ("block", "drop"):
            raise PlanError(f'overflow must be "block" or "drop", not {overflow!r}')
        if isinstance(observer, VerificationHub):
            raise PlanError("a VerificationHub decides on outputs; pass it without Background")
        self.observer = observer
        """The observer that it feeds."""
        self.dropped = 0
        """How many events were dropped."""
        self._update = update_of(observer)
        self._room = queue
        self._drops = overflow == "drop"
        self._waiting: deque[_Delivery] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def __repr__(self) -> str:
        return f"Background({self.observer!r})"

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: queue a task's event, with a snapshot of the task."""
        if self._update is not None:
            snapshot = frozen_task(task)
            self._offer(_Delivery(self._update, (event_type, snapshot, *args)))

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """As an observer: queue a change of the run's status."""
        if (hook := getattr(self.observer, "run_changed", None)) is not None:
            self._offer(_Delivery(hook, (frozen_run(run), old, new)))

    def drain(self) -> None:
        """Wait for the events given so far, but not for those that other runs add meanwhile."""
        reached: Future[threading.Thread | None] = Future()
        with self._changed:
            if (thread := self._thread) is None:
                return
            self._add(_Delivery(getattr(self.observer, "drain", None), (), reached))
        if thread is not threading.current_thread() and (ending := reached.result()):
            ending.join()

    def _offer(self, delivery: _Delivery) -> None:
        with self._changed:
            if self._drops and len(self._waiting) >= self._room:
                self.dropped += 1
                return
            # An observer that starts a run of its own would be waiting for itself.
            if threading.current_thread() is not self._thread:
                self._changed.wait_for(lambda: len(self._waiting) < self._room)
            self._add(delivery)

    def _add(self, delivery: _Delivery) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._serve, name="agentic-observer", daemon=True)
            thread.start()
            self._thread = thread
        self._waiting.append(delivery)
        self._changed.notify_all()

    def _serve(self) -> None:
        """Until a drain finds nothing behind it."""
        with closing(EventLoop()) as loop:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting)
                    receiver, args, reached = self._waiting.popleft()
                    self._changed.notify_all()
                try:
                    if receiver is not None:
                        with under(Guards()):
                            loop.resolve(receiver(*args))
                except BaseException:
                    logger.exception("The observer %r raised; the run goes on", self.observer)
                if reached is None:
                    continue
                with self._changed:
                    if is_over := not self._waiting:
                        self._thread = None
                reached.set_result(threading.current_thread() if is_over else None)
                if is_over:
                    return
