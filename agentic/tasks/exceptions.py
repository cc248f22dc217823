"""Looks into exception groups, and makes exceptions without running their own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any


def within(error: BaseException) -> Iterator[BaseException]:
    """The error and, if it is a group, all that it holds at any depth."""
    waiting = [error]
    while waiting:
        yield (error := waiting.pop())
        if isinstance(error, BaseExceptionGroup):
            waiting += reversed(error.exceptions)


def leaves(error: BaseException) -> list[BaseException]:
    return [each for each in within(error) if not isinstance(each, BaseExceptionGroup)]


def class_names(error: BaseException) -> set[str]:
    """Those by which `escalate` can name it."""
    return {cls.__name__ for each in within(error) for cls in type(each).__mro__}


def rebuilt(cls: type[BaseException], args: Sequence[Any]) -> BaseException:
    """Only the built-in base is constructed, since the class's own arguments are unknown."""
    base: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    try:
        error: BaseException = base.__new__(cls, *args)
    except TypeError:  # it is written in C, or has several built-in bases
        error = cls.__new__(cls, *args)
    object.__setattr__(error, "args", tuple(args))  # it may be frozen
    with suppress(Exception):
        base.__init__(error, *args)
    return error
