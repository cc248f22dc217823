"""Lengths of time. Wherever seconds are taken, a `timedelta` is too."""

import math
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
