"""Holds Ctrl-C and SIGTERM back until the drivers on the main thread have stored what they can."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Signal handlers belong to the whole process, so this state does too.
_stoppers: list[Callable[[], None]] = []
_usual: dict[int, Any] = {}
_caught: list[int] = []


def _handle(number: int, frame: object) -> None:
    _caught.append(number)
    for stop in _stoppers:
        stop()
    if len(_caught) > 2:
        # The driver is stuck in the user's code, such as an observer.
        _take_usual_course()


def _take_usual_course() -> None:
    for number, handler in _usual.items():
        if signal.getsignal(number) is _handle:
            signal.signal(number, handler)
    caught = dict.fromkeys(_caught)
    _usual.clear()
    _caught.clear()
    for number in caught:
        signal.raise_signal(number)


@contextmanager
def deferred(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` at each signal. When the last such block ends, the signal is raised again."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _stoppers.append(stop)
    if _caught:
        stop()
    for number in (signal.SIGINT, signal.SIGTERM):
        if number not in _usual and signal.getsignal(number) not in (signal.SIG_IGN, None):
            _usual[number] = signal.signal(number, _handle)
    try:
        yield
    finally:
        _stoppers.remove(stop)
        if not _stoppers:
            _take_usual_course()
