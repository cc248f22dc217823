"""What lies between a callable and its function: decorators, partials and bound methods."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, update_wrapper
from inspect import Parameter
from types import MethodType
from typing import Any

from agentic.arguments import signature_of
from agentic.errors import PlanError

# A mock has every attribute, and so no last layer.
_MOST_LAYERS = 100


def layers(fn: Any) -> Iterator[Any]:
    """From the outside in, starting with `fn`."""
    for _ in range(_MOST_LAYERS):
        yield fn
        if type(fn) is MethodType:
            fn = fn.__func__
        elif isinstance(fn, partial):
            fn = fn.func
        elif hasattr(fn, "__wrapped__"):
            fn = fn.__wrapped__
        elif callable(fn) and not (inspect.isroutine(fn) or inspect.isclass(fn)):
            fn = fn.__call__
        else:
            return


def hidden_by(fn: Any) -> list[Callable[..., Any]]:
    """What a decorator that does not use `functools.wraps` may pass its arguments on to."""
    *outer, inner = layers(fn)
    if not inspect.isfunction(inner) or not {*_kinds(inner)} >= _ANY_ARGUMENTS:
        return []
    held = [value for layer in outer for value in getattr(layer, "__dict__", {}).values()]
    for cell in inner.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            held.append(cell.cell_contents)
    is_named = any(kind not in _ANY_ARGUMENTS for kind in _kinds(inner)[1:])
    return [] if is_named else [v for v in held if callable(v) and hasattr(v, "__qualname__")]


_ANY_ARGUMENTS = {Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD}


def _kinds(function: Any) -> list[Any]:
    return [p.kind for p in signature_of(function, follow_wrapped=False).parameters.values()]


def look_like(wrapper: Any, fn: Callable[..., Any]) -> None:
    """Give the wrapper the function's name, docstring and hints."""
    update_wrapper(wrapper, fn, updated=())
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        # `update_wrapper` leaves these out, and the class's own would pass for them.
        wrapper.__annotations__ = get_annotations(fn, format=Format.FORWARDREF)


def async_attribute(wrapper: Any, noun: str, name: str) -> Any:
    """For `__getattr__`: by these `inspect`, and so a decorator above, knows that it is async."""
    is_asked = name in ("__code__", "__defaults__", "__kwdefaults__")
    if is_asked and inspect.iscoroutinefunction(wrapper.fn):
        return getattr(wrapper.fn, name)
    raise AttributeError(f"a {noun} has no attribute {name!r}", name=name, obj=wrapper)


def check_decorators(name: str, fn: Any, *, is_once: bool) -> None:
    """Refuse those that are known to break a task."""
    *outer, inner = layers(fn)
    for layer in outer:
        if hasattr(layer, "cache_info") and hasattr(layer, "cache_parameters"):
            if type(layer).__module__ == "functools" and inspect.iscoroutinefunction(inner):
                raise PlanError(
                    f"task {name!r} is async, so functools would cache a coroutine, which can be "
                    "awaited only once; remove the cache, or cache a sync function that it calls"
                )
        elif hasattr(layer, "dispatch") and hasattr(layer, "registry"):
            raise PlanError(
                f"task {name!r} dispatches on a positional argument, but tasks are called by name; "
                "call it from a function with named parameters"
            )
        elif inspect.isfunction(layer) and _kinds(layer) == [Parameter.VAR_POSITIONAL]:
            if signature_of(fn).parameters:
                raise PlanError(
                    f"a decorator of task {name!r} takes only *args, but tasks are called by name; "
                    "let it pass on **kwargs too"
                )
        elif is_once and _retries_everything(layer):
            raise PlanError(
                f"task {name!r} has once or approval, and tenacity's retry would repeat it after "
                "any error; remove that, and write retries=2, retry_on=ConnectionRefusedError"
            )


def _retries_everything(layer: Any) -> bool:
    predicate = getattr(getattr(layer, "retry", None), "retry", None)
    types = getattr(predicate, "exception_types", ())
    return isinstance(types, type | tuple) and issubclass(Exception, types)
