"""Why an attempt failed, as plain data that any process can read."""

from __future__ import annotations

from dataclasses import dataclass
from traceback import format_exception, format_exception_only
from typing import Any

_LONGEST_TEXT = 20_000


@dataclass(frozen=True)
class Failure:
    type: str
    message: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        """The whole text. `to_dict` shortens it, so that secrets can be removed before."""
        try:
            message = str(error)
        except Exception:
            message = "".join(format_exception_only(error)).strip()
        trace = "".join(format_exception(error)) if error.__traceback__ else ""
        return cls(type(error).__name__, message, trace)

    def to_dict(self) -> dict[str, Any]:
        return {
            "type": self.type,
            "message": storable(self.message),
            "traceback": storable(self.traceback),
        }

    def __str__(self) -> str:
        return f"{self.type}: {self.message}" if self.message else self.type


def storable(text: str) -> str:
    """Valid Unicode of a bounded length, with both ends kept."""
    if len(text) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2 - 10
        text = f"{text[:half]} [...] {text[-half:]}"
    return text.encode(errors="backslashreplace").decode()
