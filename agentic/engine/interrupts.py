"""Holds Ctrl-C and SIGTERM back until the drivers on the main thread have stored what they can."""

from __future__ import annotations

# `signal` wraps these to turn handlers into enums, which costs a short run a twentieth of its time.
import _signal as signal  # type: ignore[import-not-found]
import threading
from collections.abc import Callable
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


class deferred:
    """Call `stop` at each signal. When the last such block ends, the signal is raised again."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self._is_on_main = threading.get_ident() == threading.main_thread().ident

    def __enter__(self) -> None:
        if not self._is_on_main:
            return
        _stoppers.append(self._stop)
        if _caught:
            self._stop()
        for number in (signal.SIGINT, signal.SIGTERM):
            if number not in _usual and signal.getsignal(number) not in (signal.SIG_IGN, None):
                _usual[number] = signal.signal(number, _handle)

    def __exit__(self, *exception: object) -> None:
        if self._is_on_main:
            _stoppers.remove(self._stop)
            if not _stoppers:
                _take_usual_course()
