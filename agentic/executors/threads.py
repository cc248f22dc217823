"""The default executor."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any

_Job = tuple["Future[Any]", Callable[[], Any]]


class ThreadExecutor(Executor):
    """Daemon threads, as many as there are jobs.

    A task that timed out may never return. It must hold up neither other tasks nor the
    interpreter's exit, and in a `ThreadPoolExecutor` it would do both.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._idle: list[None] = []
        self._threads: list[threading.Thread] = []

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            self._idle.pop()
        except IndexError:
            thread = threading.Thread(target=self._work, name="agentic-task", daemon=True)
            thread.start()
            self._threads.append(thread)
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while (job := self._jobs.get()) is not None:
            self._do(*job)
            del job

    def _do(self, future: Future[Any], fn: Callable[[], Any]) -> None:
        settle: Callable[[], Any] = bool
        if future.set_running_or_notify_cancel():
            try:
                settle = partial(future.set_result, fn())
            except BaseException as error:
                settle = partial(future.set_exception, error)
        # Idle before the result is out, so that the job it releases reuses this thread.
        self._idle.append(None)
        settle()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads if wait else ():
            thread.join()
