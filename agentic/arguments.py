"""Tests for the plain arguments that many functions take."""

from typing import Any

LONGEST_NAME = 200


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def is_name(value: Any, longest: int = LONGEST_NAME) -> bool:
    return isinstance(value, str) and 0 < len(value) <= longest and value.isprintable()
