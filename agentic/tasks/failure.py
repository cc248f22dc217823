"""Why an attempt failed, as plain data that any process can read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from traceback import format_exception, format_tb
from typing import Any

from agentic.tasks.exceptions import leaves

_LONGEST_TEXT = 20_000


@dataclass(frozen=True)
class Failure:
    """Why an attempt failed, as plain data that any process can read."""

    type: str
    """The name of the error's class, or the code of the kernel's refusal."""
    message: str
    """The error's text."""
    traceback: str = ""
    """The traceback as text, if there is one."""

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        """The whole text. `to_dict` shortens it, so that secrets can be removed before."""
        message = _message(error)
        if isinstance(error, BaseExceptionGroup):
            causes = (str(cls(type(leaf).__name__, _message(leaf))) for leaf in leaves(error))
            message = f"{error.message}: {'; '.join(dict.fromkeys(causes))}"
        failure = cls(type(error).__name__, message)
        if error.__traceback__ is None:
            return failure
        try:
            trace = format_exception(error)
        except BaseException:  # it runs the error's own code, such as `__getattr__`
            trace = [*format_tb(error.__traceback__), f"{failure}\n"]
        return replace(failure, traceback="".join(trace))

    def to_dict(self) -> dict[str, Any]:
        """The failure as JSON values."""
        return {
            "type": self.type,
            "message": storable(self.message),
            "traceback": storable(self.traceback),
        }

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def _message(error: BaseException) -> str:
    try:
        return "".join(str(error))  # plain text, whatever subclass it gave
    except BaseException:
        return "<exception str() failed>"


def storable(text: str) -> str:
    """Valid Unicode of a bounded length, with both ends kept."""
    if len(text) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2 - 10
        text = f"{text[:half]} [...] {text[-half:]}"
    return text.encode(errors="backslashreplace").decode()
