"""The agent's errors, and the one way in which it calls its user's code."""

from collections.abc import Callable
from math import isfinite
from types import CoroutineType
from typing import Any

from agentic.errors import AgenticError


class AgentTypeError(AgenticError, TypeError):
    """An argument is not of a kind that the agent takes."""


class AgentValueError(AgenticError, ValueError):
    """An argument or a call is out of range or out of order."""


class PartFailed(AgenticError):
    """An environment, vocabulary, check or System 2 raised or returned nonsense."""


def call(part: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = function(*arguments)
    except Exception as error:
        raise PartFailed(f"{part} raised {type(error).__name__}: {error}") from error
    if isinstance(result, CoroutineType):
        result.close()
        raise PartFailed(f"{part} is async; write it with a plain def")
    return result


def check_callable(value: object, what: str) -> None:
    if not callable(value):
        raise AgentTypeError(f"{what} must be a function, not {value!r:.80}")


def is_amount(value: object) -> bool:
    """A finite number, 0 or more."""
    return is_number(value) and isinstance(value, int | float) and isfinite(value) and value >= 0


def is_number(value: object) -> bool:
    return type(value) is int or isinstance(value, float)
