"""Which function an approval was given for. Its body may change; its name and place may not."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from tokenize import TokenError
from types import CodeType
from typing import Any
from uuid import UUID

from agentic import strict_json
from agentic.tasks.layers import hidden_by

_PRINTS_ITS_VALUE = (bytes, Number, PurePath, UUID, Enum, date, time, timedelta)


def identify(fn: Callable[..., Any]) -> str:
    """`module:name`, and a digest of what a name does not tell: bound values, a lambda's code."""
    details: list[Any] = []
    while isinstance(fn := inspect.unwrap(fn), partial):
        details += [
            *map(_value, fn.args),
            *([k, _value(v)] for k, v in sorted(fn.keywords.items())),
        ]
        fn = fn.func
    named: Any = fn if hasattr(fn, "__qualname__") else type(fn)
    name = named.__qualname__
    if inspect.ismethod(fn):
        owner = fn.__self__ if isinstance(fn.__self__, type) else type(fn.__self__)
        named, name = owner, f"{owner.__qualname__}.{fn.__name__}"
    elif name.endswith("<lambda>"):
        details += _code(named.__code__)
    details += [each.__qualname__ for each in hidden_by(fn)]
    digest = f" {strict_json.digest(details)[:8]}" if details else ""
    return f"{module_of(named)}:{name}{digest}"


def code_digest(fn: Callable[..., Any]) -> str | None:
    """Of its name and source. None if it carries values that those do not show."""
    if not inspect.isfunction(fn) or fn.__closure__ or hasattr(fn, "__wrapped__"):
        return None
    source = None
    with suppress(OSError, SyntaxError, TokenError):
        source = inspect.getsource(fn)
    # The file may have changed since it was imported, and lambdas can share a line.
    return strict_json.digest([module_of(fn), fn.__qualname__, source, _compiled(fn.__code__)])


def _compiled(part: Any) -> Any:
    if isinstance(part, CodeType):
        return [part.co_code.hex(), _compiled((part.co_names, part.co_varnames, part.co_consts))]
    if isinstance(part, frozenset):
        return sorted(map(repr, part))
    return list(map(_compiled, part)) if isinstance(part, tuple) else ascii(part)


def is_same(one: str, other: str) -> bool:
    """A module has a longer or a shorter name, by the folder that it is run or imported from."""
    (module, _, name), (other_module, _, other_name) = one.partition(":"), other.partition(":")
    short, long = sorted((module, other_module), key=len)
    return name == other_name and (not short or f".{long}".endswith(f".{short}"))


def module_of(named: Any) -> str:
    name = getattr(named, "__module__", None) or ""
    if name not in ("__main__", "__mp_main__"):
        return name.rstrip("_")  # The command line adds these to a name that is taken.
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return "" if file.startswith("<") else Path(file).stem


def _value(value: Any) -> Any:
    try:
        return _described(value)
    except RecursionError:
        return type(value).__qualname__


def _described(value: Any) -> Any:
    if callable(value):
        return identify(value).partition(":")[2]
    with suppress(Exception):
        return strict_json.digest(value)
    if isinstance(value, set | frozenset):
        return sorted(strict_json.digest(_described(each)) for each in value)
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    if isinstance(value, dict):
        return _described(frozenset(strict_json.digest(_described(pair)) for pair in value.items()))
    if is_dataclass(value) or hasattr(type(value), "model_fields"):
        names = [f.name for f in fields(value)] if is_dataclass(value) else type(value).model_fields
        return [type(value).__qualname__, *(_described(getattr(value, name)) for name in names)]
    if isinstance(value, _PRINTS_ITS_VALUE):
        return repr(value)
    # Any other object may print differently in each process.
    return type(value).__qualname__


def _code(code: CodeType) -> list[Any]:
    constants = [_code(c) if isinstance(c, CodeType) else _value(c) for c in code.co_consts]
    return [code.co_code.hex(), list(code.co_names), list(code.co_freevars), constants]
