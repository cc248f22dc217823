"""The threads that tasks run on by default."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from agentic.posix import at_fork

_NAME = "agentic-task"
# Starting a thread costs as much as a task, so one that is idle stays this long.
_IDLE_SECONDS = 0.1


class Threads:
    """Daemon threads, as many as there are jobs that block.

    A task that timed out may never return. It must hold up neither other tasks nor the
    interpreter's exit, and in a `ThreadPoolExecutor` it would do both.

    Waking a thread costs more than a quick job does. So one is woken at a time: each that takes a
    job, and sees another behind it, wakes the next.
    """

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._waking = threading.Lock()
        # Each idle thread waits for its own lock.
        self._idle: dict[threading.Lock, bool] = {}

    def submit(self, job: Callable[[], None]) -> None:
        """The job must not raise."""
        self._jobs.append(job)
        self._wake_one()

    def _wake_one(self) -> None:
        if not self._waking.acquire(False):
            return
        try:
            self._idle.popitem()[0].release()
        except KeyError:
            self._start_thread()

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._work, name=_NAME, daemon=True).start()
        except RuntimeError:
            # The system allows no more threads. Those that we have will get to the job.
            self._waking.release()
            if not any(thread.name == _NAME for thread in threading.enumerate()):
                raise

    def _work(self) -> None:
        woken = threading.Lock()
        woken.acquire()
        while True:
            self._waking.release()
            self._take_jobs()
            self._idle[woken] = True
            # If it is no longer listed when its time is up, it is just being woken.
            if not woken.acquire(True, _IDLE_SECONDS):
                if self._idle.pop(woken, False):
                    return
                woken.acquire()

    def _take_jobs(self) -> None:
        jobs = self._jobs
        while jobs:
            try:
                job = jobs.popleft()
            except IndexError:
                return
            if jobs:
                self._wake_one()
            job()


class _Callers(threading.local):
    def __init__(self) -> None:
        self.threads = Threads()


_callers = _Callers()


def of_this_thread() -> Threads:
    """No other thread's, so that a thread-local reaches no further than under plain calls."""
    return _callers.threads


at_fork(after_in_child=_callers.__init__)  # type: ignore[misc]
