"""What one attempt logs and prints. All of it still goes where it went."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TextIO

# In characters: of one message, and of an attempt's start and of its end.
LONGEST_MESSAGE = 20_000
KEPT_AT_EACH_END = 250_000
# So that empty messages count too.
_PER_ENTRY = 100

# When, in milliseconds; the level's name; the message.
Logged = tuple[int, str, str]

_current: ContextVar[TaskLog | None] = ContextVar("agentic.task_log", default=None)
_formatter = logging.Formatter()


class TaskLog:
    """The task adds to it, and the driver takes from it. It is pickled empty."""

    # Set by the commands that run tasks. A library has no business with its host's stdout.
    keeps_prints = False

    def __init__(self, wake: Callable[[], object] | None = None) -> None:
        self.mask: Callable[[str], str] | None = None
        # In another process: the way to the driver's `add`.
        self.send: Callable[[Logged], object] | None = None
        self._wake = wake
        self._lock = threading.RLock()
        self._untaken: list[Logged] = []
        self._end: deque[Logged] | None = None
        self._start_size = self._end_size = self._left_out = 0
        self._printed = ""
        self._is_closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TaskLog, (), {"keeps_prints": self.keeps_prints}

    def __enter__(self) -> None:
        _hear_records()
        if self.keeps_prints:
            _hear_prints()
        self._token = _current.set(self)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)

    def say(self, level: str, message: str) -> None:
        message = self.mask(message) if self.mask else message
        if (extra := len(message) - LONGEST_MESSAGE) > 0:
            half = LONGEST_MESSAGE // 2
            message = f"{message[:half]} [{extra:,} characters left out] {message[-half:]}"
        message = message.encode(errors="backslashreplace").decode()
        (self.send or self.add)((int(time.time() * 1000), level, message))

    def print(self, text: str) -> None:
        """One `print` is one message, so that a secret of several lines is masked whole."""
        with self._lock:
            self._printed += text
            if text.endswith("\n") or len(self._printed) > KEPT_AT_EACH_END:
                self.end_print()

    def end_print(self) -> None:
        if self._printed:
            printed, self._printed = self._printed, ""
            self.say("INFO", printed.removesuffix("\n"))

    def add(self, entry: Logged) -> None:
        with self._lock:
            if self._is_closed:
                return
            if self._start_size < KEPT_AT_EACH_END:
                self._start_size += _size(entry)
                self._untaken.append(entry)
                if len(self._untaken) == 1 and self._wake is not None:
                    self._wake()
                return
            end = self._end = self._end or deque()
            end.append(entry)
            self._end_size += _size(entry)
            while self._end_size > KEPT_AT_EACH_END:
                self._end_size -= _size(end.popleft())
                self._left_out += 1

    def take(self) -> list[Logged]:
        with self._lock:
            taken, self._untaken = self._untaken, []
        return taken

    def close(self) -> list[Logged]:
        """All that has not been taken. Whatever comes later is dropped."""
        with self._lock:
            self.end_print()
            self._is_closed, self._wake = True, None
            rest, end, self._end = self.take(), self._end, None
        if end and self._left_out:
            rest.append((end[0][0], "WARNING", f"[{self._left_out:,} messages left out]"))
        return [*rest, *end] if end else rest


def _size(entry: Logged) -> int:
    return len(entry[2]) + _PER_ENTRY


@contextmanager
def _unheard() -> Iterator[None]:
    """For passing on what is kept already, as when a handler prints a record."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


@cache
def _hear_records() -> None:
    """Not by a handler: one on the root would silence `basicConfig` and Python's last resort."""
    call_handlers = logging.Logger.callHandlers

    def call_and_keep(self: logging.Logger, record: logging.LogRecord) -> None:
        if (log := _current.get()) is None:
            call_handlers(self, record)
            return
        with _unheard():
            call_handlers(self, record)
            # After the handlers, whose filters may have redacted it, and who report a bad format.
            with suppress(Exception):
                log.say(record.levelname, _formatter.format(record))

    logging.Logger.callHandlers = call_and_keep  # type: ignore[method-assign]


class _HeardStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if (log := _current.get()) is None:
            return self._stream.write(text)
        with _unheard():
            written = self._stream.write(text)
        log.print(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _hear_prints() -> None:
    """At each attempt, since the live progress puts streams of its own in place."""
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _HeardStream | None):
            setattr(sys, name, _HeardStream(stream))
