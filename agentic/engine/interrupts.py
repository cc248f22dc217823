"""Holds Ctrl-C and SIGTERM back until the runs of the main thread have stored what they can."""

from __future__ import annotations

import ctypes
import inspect
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType
from typing import Any

from agentic.posix import IS_POSIX, at_fork

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# `signal.signal` resets what `siginterrupt` or a C library has set, and cannot read it.
_sigaction = ctypes.PyDLL(None).sigaction if IS_POSIX else lambda *_: 0
_Action = ctypes.c_long * 64  # room for any system's `struct sigaction`


class _Handler:
    """Stands in for the host's handler of one signal."""

    def __init__(self, number: int, usual: Any) -> None:
        self._number, self._usual, self._action = number, usual, _Action()
        _sigaction(number, None, self._action)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self not in _handlers:
            # The host took this for the usual handler, and has put it back or chained to it.
            self.pass_on(frame)
            return
        _caught.append(self)
        for stop in [*_stoppers.values()]:
            stop()
        if len(_caught) > 2:
            # The driver is stuck in the user's code, such as an observer.
            _take_usual_course()

    def withdraw(self) -> None:
        """A handler that the host has set meanwhile stays."""
        current: Any = signal.getsignal(self._number)
        if current is self:
            signal.signal(self._number, self._usual)
            _sigaction(self._number, self._action, None)

    def pass_on(self, frame: FrameType | None = None) -> None:
        if callable(self._usual):
            # Not raised again: an event loop has already heard it, through `set_wakeup_fd`.
            self._usual(self._number, frame)
        else:
            self.withdraw()
            if signal.getsignal(self._number) is signal.SIG_DFL:
                signal.raise_signal(self._number)


# Signal handlers belong to the whole process, so this state does too.
_stoppers: dict[deferred, Callable[[], None]] = {}
_handlers: list[_Handler] = []
_caught: list[_Handler] = []


def _withdraw() -> list[_Handler]:
    """Gives the handlers that caught a signal."""
    while _handlers:
        _handlers[-1].withdraw()
        _handlers.pop()
    caught = list(dict.fromkeys(_caught))
    _caught.clear()
    return caught


def _take_usual_course() -> None:
    with ExitStack() as each:  # one handler's exception must not lose the other signal
        for handler in reversed(_withdraw()):
            each.callback(handler.pass_on, inspect.currentframe())


class deferred:
    """Call `stop` at each signal. When the last such block ends, the host hears the signal."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop

    def __enter__(self) -> None:
        if threading.get_ident() != threading.main_thread().ident:
            return
        _stoppers[self] = self._stop
        if _caught:
            self._stop()
        for number in _SIGNALS:
            usual = signal.getsignal(number)
            if usual not in (signal.SIG_IGN, None, *_handlers):
                _handlers.append(handler := _Handler(number, usual))
                signal.signal(number, handler)

    def __exit__(self, *exception: object) -> None:
        if _stoppers.pop(self, None) and not _stoppers:
            _take_usual_course()


class _Fork(threading.local):
    """A child gets the host's handlers. Signals wait until then, or Python would drop them."""

    def before(self) -> None:
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def in_parent(self) -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def in_child(self) -> None:
        _stoppers.clear()
        _withdraw()
        self.in_parent()


_fork = _Fork()
at_fork(before=_fork.before, after_in_parent=_fork.in_parent, after_in_child=_fork.in_child)
