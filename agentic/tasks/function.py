"""A task's function with its type hints: all that an executor needs of the definition."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from importlib import import_module
from typing import Any

from agentic.inputs.hints import FunctionHints
from agentic.tasks.context import Context


class TaskFunction:
    def __init__(self, fn: Callable[..., Any], namespace: Mapping[str, Any] | None = None) -> None:
        self.fn = fn
        self.name: str = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)
        self.namespace = _local_names(fn) if namespace is None else namespace

    @cached_property
    def hints(self) -> FunctionHints:
        return FunctionHints(self.fn, Context, namespace=self.namespace)

    @property
    def is_named(self) -> bool:
        """Whether `@task` took the function's name in its module, where pickle looks for it."""
        module = sys.modules.get(getattr(self.fn, "__module__", ""))
        named = getattr(module, getattr(self.fn, "__qualname__", ""), None)
        return getattr(getattr(named, "function", None), "fn", None) is self.fn

    def __reduce__(self) -> tuple[Any, ...]:
        if self.is_named:
            return _import_function, (self.fn.__module__, self.fn.__qualname__)
        return TaskFunction, (self.fn,)


def _import_function(module: str, name: str) -> Any:
    return reduce(getattr, (name, "function"), import_module(module))


def _local_names(fn: Callable[..., Any]) -> Mapping[str, Any] | None:
    """The locals around a nested function, which its postponed annotations may name."""
    outer, nested, _ = getattr(fn, "__qualname__", "").rpartition(".<locals>.")
    frame: Any = sys._getframe() if nested else None
    while frame is not None and frame.f_code.co_qualname != outer:
        frame = frame.f_back
    return None if frame is None else dict(frame.f_locals)
