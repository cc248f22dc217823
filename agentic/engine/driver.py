"""Which thread takes the driver's next step."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from queue import Empty, SimpleQueue

from agentic.executors.threads import Crew

# What another thread wants the driver to do.
Letter = Callable[[], None]
# Gives the seconds until the next step is due, or None when the driver is done.
Step = Callable[[], float | None]
_FIRST_WAIT_SECONDS = 0.1


class Relay:
    """Runs steps one at a time, on the caller's thread or on the one whose task just ended.

    The second way runs a chain with no change of thread. It is not taken while anyone listens,
    because observers may rely on the caller's thread.
    """

    def __init__(self) -> None:
        self.crew = Crew()
        self.letters: deque[Letter] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._is_over = False
        self._is_queued = False
        self._error: BaseException | None = None
        self._caller_wakes_at = math.inf

    def ring(self) -> None:
        """Wake the caller's thread. Safe in a signal handler."""
        self._bell.put(None)

    def post(self, letter: Letter) -> None:
        self.letters.append(letter)
        self.ring()

    def post_from_crew(self, letter: Letter) -> None:
        """`post`, as the last act of one of the crew's jobs."""
        self.letters.append(letter)
        if self._is_heard():
            self.ring()
        elif not self._is_queued:
            # Behind the jobs that are waiting, so that quick ones share a turn.
            self._is_queued = True
            self.crew.jobs.append(self._step_on_crew)

    def run(self, step: Step, is_heard: Callable[[], bool], *, uses_crew: bool) -> None:
        self.context = copy_context()
        self.crew.share_callers_threads()
        self._step, self._is_heard = step, is_heard
        try:
            begins_on_crew = uses_crew and not is_heard()
            seconds = self._hand_over() if begins_on_crew else self._step_on_caller()
            while seconds is not None:
                self._wait(seconds)
                seconds = self._step_on_caller()
        finally:
            # Letting go of the driver frees it at once, with no work for the garbage collector.
            self._is_over, self._step = True, lambda: None
            self.crew.close()
        if self._error is not None:
            raise self._error

    def _hand_over(self) -> float:
        """With every step on one thread, a short run stays in one processor's caches."""
        self._caller_wakes_at = time.monotonic() + _FIRST_WAIT_SECONDS
        self.post_from_crew(lambda: None)
        return _FIRST_WAIT_SECONDS

    def _wait(self, seconds: float) -> None:
        self.crew.rouse()
        try:
            self._bell.get(seconds > 0, seconds if seconds > 0 else None)
        except Empty:
            return
        for _ in range(self._bell.qsize()):
            self._bell.get()

    def _step_on_caller(self) -> float | None:
        with self._lock:
            seconds = None if self._is_over else self._step()
            self._is_over = seconds is None
            self._caller_wakes_at = time.monotonic() + (seconds or 0)
            return seconds

    def _step_on_crew(self) -> None:
        with self._lock:
            self._is_queued = False
            if self._is_over or not self.letters:
                return
            try:
                seconds = self.context.run(self._step)
            except BaseException as error:
                seconds, self._error = None, error
            self._is_over = seconds is None
            due = time.monotonic() + (seconds or 0)
            if self._is_over or due < self._caller_wakes_at - 0.001:
                self._caller_wakes_at = due
                self.ring()
