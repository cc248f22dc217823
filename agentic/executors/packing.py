"""Turns tasks and exceptions into bytes for another process. Nothing here is ever stored."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import io
import pickle
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import cloudpickle
from typing_extensions import Format, get_annotations

from agentic.errors import AgenticError
from agentic.tasks.definition import TaskDefinition, is_definition
from agentic.tasks.exceptions import leaves, rebuilt
from agentic.tasks.failure import Failure
from agentic.tasks.function import TaskFunction, place_of

# Pickle sends these by name, which a script's own functions do not have elsewhere.
_CACHED: Any = type(functools.cache(len))


def pack(value: Any) -> bytes:
    with io.BytesIO() as file:
        _Pickler(file).dump(value)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if value is dataclasses.MISSING:  # a copy would pass for a field's default
            return getattr, (dataclasses, "MISSING")
        if is_definition(value):
            return TaskDefinition, (value.function, value._given)
        if isinstance(value, TaskFunction):
            called = inspect.unwrap(getattr(value.fn, "func", value.fn))
            if _is_importable(getattr(called, "__module__", "")) and place_of(value.fn):
                return NotImplemented
            # A copy of a function has only the globals that its code uses.
            visible = {**getattr(called, "__globals__", {}), **(value.namespace or {})}
            return TaskFunction, (value.fn, _hinted_names(called, visible))
        if type(value) is _CACHED:
            place = place_of(value) if _is_importable(value.__module__) else None
            return place or (_cached, (value.__wrapped__, value.cache_parameters()))
        return super().reducer_override(value)


def _cached(fn: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(fn)


def _is_importable(name: str) -> bool:
    """If it is not, all that the module defines is sent whole from now on."""
    module = sys.modules.get(name)
    if module is None or name == "__main__":
        return False
    file = getattr(module, "__file__", None)
    if file and Path(file).stem not in ("__init__", name.rpartition(".")[2]) and file[-3:] == ".py":
        cloudpickle.register_pickle_by_value(module)
    return name not in cloudpickle.list_registry_pickle_by_value()


def _hinted_names(fn: Any, visible: Mapping[str, Any]) -> dict[str, Any]:
    """The names that hints written as text use, in the function and in the classes they name."""
    found: dict[str, Any] = {}
    hints, seen = _hints_of(fn), set()
    while hints:
        hint = hints.pop()
        hint = getattr(hint, "__forward_arg__", hint)
        if isinstance(hint, str):
            unquoted = re.findall(r"\w+", re.sub(r"'[^']*'|\"[^\"]*\"", "", hint))
            for name in set(re.findall(r"\w+", hint)) & visible.keys() - found.keys():
                # A word in quotes may be mere text, as in a `Literal`.
                if name in unquoted or isinstance(visible[name], type):
                    found[name] = visible[name]
                    hints.append(visible[name])
        elif get_args(hint):
            hints += get_args(hint)
        elif isinstance(hint, type) and hint not in seen:
            seen.add(hint)
            hints += [h for cls in hint.__mro__ for h in _hints_of(cls)]
    return found


def _hints_of(owner: Any) -> list[Any]:
    return list(get_annotations(owner, format=Format.FORWARDREF).values())


def pack_error(error: BaseException, message: str) -> list[bytes]:
    """Forms of the error, the most faithful first, since the reader may lack its class."""
    if isinstance(error, BaseExceptionGroup):
        held = [(leaf, Failure.of(leaf).message) for leaf in leaves(error)]
        members = [_Member(pack_error(leaf, text), text) for leaf, text in held]
        whole, args = [], (error.message, members)
        plain_args: tuple[Any, ...] = args
    else:
        whole, plain_args = _whole(error), (message,)
        args = error.args if _packed(error.args) else plain_args
    attributes = {name: value for name, value in vars(error).items() if _packed(value)}
    parts = [(type(error), args, attributes)]
    parts += [
        (cls, plain_args, {}) for cls in type(error).__mro__ if issubclass(cls, BaseException)
    ]
    return whole + list(filter(None, map(_packed, parts)))


def _whole(error: BaseException) -> list[bytes]:
    with suppress(BaseException):
        copy = pickle.loads(packed := pack(error))
        # A constructor that formats its arguments would do so twice.
        if type(copy) is type(error) and str(copy) == str(error):
            return [packed]
    return []


@dataclasses.dataclass
class _Member:
    """Arrives as an error of a group. Each has its own forms, so that none spoils another."""

    forms: list[bytes]
    message: str

    def __reduce__(self) -> tuple[Any, ...]:
        return unpack_error, (self.forms, self.message)


def unpack_error(forms: list[bytes], message: str) -> BaseException:
    for form in forms:
        with suppress(Exception):
            if isinstance(loaded := pickle.loads(form), BaseException):
                return loaded
            cls, args, attributes = loaded
            error = rebuilt(cls, args)
            vars(error).update(attributes)
            return error
    return AgenticError(message)


def _packed(value: Any) -> bytes | None:
    try:
        pickle.loads(packed := pack(value))
    except BaseException:
        return None
    return packed
