"""The threads that tasks run on by default."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable


class Crew:
    """Daemon threads, as many as there are jobs that block.

    A task that timed out may never return. It must hold up neither other tasks nor the
    interpreter's exit, and in a `ThreadPoolExecutor` it would do both.

    Waking a thread costs more than a quick job does. So one is woken at a time, by a thread that
    takes a job and sees another behind it; a job that adds the next one wakes nobody.
    """

    def __init__(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._sleepers: list[threading.Lock] = []
        self._is_waking = False
        self._is_closed = False

    def add(self, job: Callable[[], None]) -> None:
        """Queue a job that does not raise. Call `rouse` next, unless this ends a job of ours."""
        self._jobs.append(job)

    def rouse(self) -> None:
        if not self._jobs:
            return
        with self._lock:
            if self._is_waking:
                return
            self._is_waking = True
            if self._sleepers:
                self._sleepers.pop().release()
                return
        try:
            threading.Thread(target=self._work, name="agentic-task", daemon=True).start()
        except RuntimeError:
            # The system allows no more threads. Those that we have will get to the job.
            self._is_waking = False
            if threading.current_thread().name != "agentic-task":
                raise

    def _work(self) -> None:
        bed = threading.Lock()
        bed.acquire()
        while True:
            with self._lock:
                self._is_waking = False
            self._drain()
            with self._lock:
                if self._is_closed:
                    return
                if self._jobs and not self._is_waking:
                    continue
                self._sleepers.append(bed)
            bed.acquire()

    def _drain(self) -> None:
        while True:
            try:
                job = self._jobs.popleft()
            except IndexError:
                return
            self.rouse()
            job()

    def close(self) -> None:
        """Drop the jobs that have not begun. A thread ends when its job does."""
        with self._lock:
            self._is_closed = True
            self._jobs.clear()
            while self._sleepers:
                self._sleepers.pop().release()
