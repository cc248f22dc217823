"""Which function an approval was given for. Its body may change; its name and place may not."""

from __future__ import annotations

import dis
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from tokenize import TokenError
from types import CodeType, FunctionType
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


def carried_by(fn: Callable[..., Any]) -> list[str]:
    """`name=digest` for each constant that it was made with: by a factory, or in a frozen object.

    Any other cell or field may be a counter or a client, and so differ in each process.
    """
    while isinstance(fn := inspect.unwrap(fn), partial):
        fn = fn.func
    values = _frozen_fields(getattr(fn, "__self__", fn)) or {}
    if inspect.isfunction(fn):
        values = _from_factory(fn)
    for name, value in list(values.items()):
        values |= {f"{name}.{key}": it for key, it in (_frozen_fields(value) or {}).items()}
    constants = {name: value for name, value in values.items() if _is_constant(value)}
    return [f"{name}={strict_json.digest(_value(constants[name]))[:8]}" for name in constants]


def _from_factory(fn: FunctionType) -> dict[str, Any]:
    """Of its cells, those that are parameters of the function that made it."""
    outermost, *inner = fn.__qualname__.replace(".<locals>", "").split(".")
    maker: Any = fn.__globals__.get(outermost)
    while inner[1:] and inspect.isclass(maker):
        maker = getattr(maker, inner.pop(0), None)
    if not (fn.__closure__ and callable(maker)):
        return {}
    if (code := getattr(inspect.unwrap(maker), "__code__", None)) is None:
        return {}
    names = {*code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]} - _rebound_in(code)
    found: dict[str, Any] = {}
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__, strict=True):
        with suppress(ValueError):  # The cell is empty.
            found |= {name: cell.cell_contents} if name in names else {}
    return found


def _rebound_in(code: CodeType) -> set[str]:
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}
    return own.union(*(_rebound_in(c) for c in code.co_consts if isinstance(c, CodeType)))


def _frozen_fields(value: Any) -> dict[str, Any] | None:
    """Of a frozen dataclass or pydantic model, but for those that are made up for each object."""
    kind: Any = type(value)
    if is_dataclass(kind) and getattr(kind, "__dataclass_params__").frozen:  # noqa: B009
        names = [f.name for f in fields(kind) if f.init and f.default_factory is MISSING]
    elif hasattr(kind, "model_fields") and kind.model_config.get("frozen"):
        names = [name for name, f in kind.model_fields.items() if f.default_factory is None]
    else:
        return None
    return {name: getattr(value, name) for name in names}


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    return value is None or isinstance(value, str | Number | Enum)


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
    (one, *carried), (other, *other_carried) = one.split("\t"), other.split("\t")
    # A name that only one has was stored by an older version, or came with a change to the body.
    then, now = (dict(it.split("=") for it in each) for each in (carried, other_carried))
    if any(then[name] != now[name] for name in then.keys() & now.keys()):
        return False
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
