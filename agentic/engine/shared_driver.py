"""The driver that a process's `arun`s and workers share, one for each store, on its own thread.

Turns call users' code, which may block. A turn that takes too long keeps its thread, and the
driver goes on with the other runs on a new one.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from agentic.engine.driver import Driven, Driver
from agentic.engine.needs import Need
from agentic.executors.threads import Threads
from agentic.posix import at_fork

_LOOK_SECONDS = 0.02
# After two slow turns within this time, all turns are taken aside for as long.
_SLOW_SECONDS = 1.0

_threads = Threads()
_drivers: dict[Hashable, SharedDriver] = {}
_lock = threading.Lock()


def drive_shared(store: Hashable, run: Driven, check: Callable[[], None]) -> None:
    """`check` is called now and then, until the run has ended."""
    with _lock:
        is_new = store not in _drivers
        if is_new:
            _drivers[store] = SharedDriver(store)
        (driver := _drivers[store]).checks[run] = check
        driver.add(run)
    if is_new:
        _threads.submit(driver.serve_to_the_end)
        _threads.submit(driver.watch)


class SharedDriver(Driver):
    def __init__(self, key: Hashable) -> None:
        super().__init__()
        self._key = key
        self.checks: dict[Driven, Callable[[], None]] = {}
        # The turn being taken. Of the thread that takes it and the watcher, one removes it.
        self._current: dict[int, Driven] = {}
        self._is_busy = threading.Event()
        self._is_over = False
        self._was_slow_at = self._aside_until = -math.inf

    def serve_to_the_end(self) -> None:
        while self.serve():
            with _lock:
                if self._inbox.empty():
                    del _drivers[self._key]
                    self._is_over = True
                    self._is_busy.set()
                    return

    def _poll(self) -> None:
        super()._poll()
        for run in self._runs:
            self.checks[run]()

    def _note(self, run: Driven, need: Need | None) -> None:
        super()._note(run, need)
        if need is None:
            del self.checks[run]

    def _advance(self, run: Driven, value: Any, error: BaseException | None) -> bool:
        if self._aside_until > time.monotonic():
            _threads.submit(partial(self._advance_aside, run, value, error))
            return True
        self._current[number := next(self._arrivals)] = run
        if not self._is_busy.is_set():
            self._is_busy.set()
        need = run.advance(value, error)
        if is_serving := self._current.pop(number, None) is not None:
            self._note(run, need)
        else:
            self._inbox.put(partial(self._note, run, need))
        return is_serving

    def _advance_aside(self, run: Driven, value: Any, error: BaseException | None) -> None:
        self._inbox.put(partial(self._note, run, run.advance(value, error)))

    def watch(self) -> None:
        while not self._is_over:
            self._is_busy.clear()
            if not (self._current or self._is_over):
                self._is_busy.wait()
            seen = [*self._current]
            time.sleep(_LOOK_SECONDS)
            for number in seen:
                if self._current.pop(number, None) is not None:
                    self._note_slow()
                    _threads.submit(self.serve_to_the_end)

    def _note_slow(self) -> None:
        now = time.monotonic()
        if now < max(self._was_slow_at, self._aside_until) + _SLOW_SECONDS:
            self._aside_until = now + _SLOW_SECONDS
        self._was_slow_at = now


def _start_afresh() -> None:
    global _threads, _lock
    _threads, _lock = Threads(), threading.Lock()
    _drivers.clear()


at_fork(after_in_child=_start_afresh)
