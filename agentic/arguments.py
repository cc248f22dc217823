"""Tests for the plain arguments that many functions take, and what a function takes."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

LONGEST_NAME = 200


def is_count(value: Any, least: int = 1) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def is_name(value: Any, longest: int = LONGEST_NAME) -> bool:
    return isinstance(value, str) and 0 < len(value) <= longest and value.isprintable()


def signature_of(fn: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    """Leaves a hint unresolved if it names what is not defined, as one written as text is."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(
            fn, follow_wrapped=follow_wrapped, annotation_format=Format.FORWARDREF
        )
    return inspect.signature(fn, follow_wrapped=follow_wrapped)
