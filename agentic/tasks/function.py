"""A task's function with its type hints: all that an executor needs of the definition."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from operator import attrgetter
from typing import Any

from agentic.inputs.hints import FunctionHints
from agentic.inputs.references import as_template
from agentic.tasks.context import Context
from agentic.tasks.identity import code_digest
from agentic.tasks.layers import layers

_imported: dict[tuple[str, str, int], TaskFunction] = {}


class TaskFunction:
    def __init__(self, fn: Callable[..., Any], namespace: Mapping[str, Any] | None = None) -> None:
        self.fn = fn
        self.name: str = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)
        self.namespace = _local_names(fn) if namespace is None else namespace

    @cached_property
    def hints(self) -> FunctionHints:
        return FunctionHints(self.fn, Context, namespace=self.namespace)

    @cached_property
    def code_digest(self) -> str | None:
        return code_digest(self.fn)

    def __reduce__(self) -> tuple[Any, ...]:
        place = place_of(self.fn)
        return (TaskFunction, (self.fn,)) if place is None else (_function_at, place[1])

    def typed_parameters(
        self, parameters: Mapping[str, Any], secrets: Sequence[Sequence[str | int]]
    ) -> dict[str, Any]:
        """A fresh copy in the real types. A parameter that holds a secret stays in JSON form."""
        hidden = {
            str(path[0]): as_template(parameters[str(path[0])], str(path[0])) for path in secrets
        }
        plain = {name: value for name, value in parameters.items() if name not in hidden}
        return {**hidden, **self.hints.load_parameters(plain)}


def place_of(fn: Any) -> tuple[Any, tuple[str, str, int]] | None:
    """How to import it, though `@task` or a decorator took the name that pickle looks for."""
    module, name = getattr(fn, "__module__", None), getattr(fn, "__qualname__", "")
    with suppress(AttributeError, KeyError):
        for depth, layer in enumerate(layers(attrgetter(name)(sys.modules[module or ""]))):
            if layer is fn:
                return _layer_at, (str(module), name, depth)
    return None


def _layer_at(module: str, name: str, depth: int) -> Any:
    return list(layers(attrgetter(name)(import_module(module))))[depth]


def _function_at(module: str, name: str, depth: int) -> TaskFunction:
    fn = _layer_at(module, name, depth)
    # Its hints are then read once in a process, unless the module is loaded again.
    known = _imported.get((module, name, depth))
    if known is None or known.fn is not fn:
        known = _imported[module, name, depth] = TaskFunction(fn)
    return known


def _local_names(fn: Callable[..., Any]) -> Mapping[str, Any] | None:
    """The locals around a nested function, which its postponed annotations may name."""
    outer, nested, _ = getattr(fn, "__qualname__", "").rpartition(".<locals>.")
    frame: Any = sys._getframe() if nested else None
    while frame is not None and frame.f_code.co_qualname != outer:
        frame = frame.f_back
    return None if frame is None else dict(frame.f_locals)
