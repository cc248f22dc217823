"""Lengths of time. Wherever seconds are taken, a `timedelta` is too."""

import math
from contextlib import suppress
from datetime import timedelta
from typing import Any

Seconds = float | timedelta

# About 300 years: due times must stay dates.
_LONGEST_WAIT = 1e10


def as_seconds(value: Any) -> Any:
    """Any value but a `timedelta` is left for the caller's own check."""
    return value.total_seconds() if isinstance(value, timedelta) else value


def is_seconds(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number and 0 <= value <= _LONGEST_WAIT and math.isfinite(value)


def from_json(value: Any) -> Any:
    """As `as_seconds`, for what a reference gives: there a `timedelta` is text, such as PT1H."""
    if isinstance(value, str) and value.startswith("P"):
        from pydantic import TypeAdapter

        with suppress(ValueError):
            return TypeAdapter(timedelta).validate_python(value).total_seconds()
    return value


def in_short(seconds: float) -> str:
    """As in "250 ms" or "1.5 h"."""
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds * 1000:.0f} ms"
