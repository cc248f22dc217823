"""What several threads ask of a store at the same time is done in one call."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary

from agentic.posix import at_fork
from agentic.stores import StoreProtocol

# A larger transaction would keep other writers waiting, and gain little.
_MOST_AT_ONCE = 256


class Job(Protocol):
    is_done: bool
    error: BaseException | None


J = TypeVar("J", bound=Job)


class _Queue(Generic[J]):
    def __init__(self) -> None:
        self.jobs: deque[J] = deque()
        self.working = threading.Lock()


class Shared(Generic[J]):
    """Whoever gets the lock calls `work` for all who are waiting for it."""

    def __init__(self, work: Callable[[StoreProtocol, list[J]], None]) -> None:
        self._work = work
        self._queues: WeakKeyDictionary[StoreProtocol, _Queue[J]] = WeakKeyDictionary()
        at_fork(after_in_child=self._queues.clear)

    def __call__(self, store: StoreProtocol, jobs: Sequence[J]) -> None:
        """Each job is done when this returns, or has its `error`."""
        queue = self._queues.get(store) or self._queues.setdefault(store, _Queue())
        # A signal handler may raise anywhere on the main thread, which must fail no other's run.
        is_main = threading.get_ident() == threading.main_thread().ident
        waiting: deque[J] = deque() if is_main else queue.jobs
        waiting += jobs
        with queue.working:
            while not jobs[-1].is_done:
                taken = [waiting.popleft() for _ in range(min(len(waiting), _MOST_AT_ONCE))]
                error = None
                try:
                    self._work(store, taken)
                except BaseException as raised:
                    error = raised
                finish([job for job in taken if not job.is_done], error)


def finish(jobs: Sequence[Job], error: BaseException | None) -> None:
    for job in jobs:
        job.error, job.is_done = error, True
