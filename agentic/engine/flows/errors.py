"""An error as it is stored for a flow, and the exception that the flow gets for it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

from agentic import strict_json
from agentic.errors import AgenticError, Rejected, TaskFailed
from agentic.tasks.exceptions import rebuilt
from agentic.tasks.failure import Failure, storable
from agentic.tasks.identity import is_same, module_of

# `classes`, `args`, `attributes`, and for a group its `members`. `task` is where it was raised.
Stored = dict[str, Any]

_LARGEST_PART = 20_000
_MOST_MEMBERS = 20
# Built-in errors keep these outside their `__dict__`.
_FIELDS = ("errno", "strerror", "filename", "filename2", "name", "path")
# These mean something else to a flow, or to Python.
_NEVER = (Rejected, TaskFailed, StopIteration, StopAsyncIteration)


def describe(error: BaseException, depth: int = 3) -> Stored:
    if isinstance(error, TaskFailed):
        return {**error._stored, "task": error.task_id}
    named = {name: getattr(error, name, None) for name in _FIELDS if hasattr(type(error), name)}
    stored: Stored = {
        "classes": [f"{module_of(cls)}:{cls.__qualname__}" for cls in type(error).__mro__[:-1]],
        "args": [arg for arg in error.args if _is_storable(arg)],
        "attributes": {k: v for k, v in (named | vars(error)).items() if _is_storable({k: v})},
    }
    if isinstance(error, BaseExceptionGroup) and depth:
        stored["members"] = [
            describe(member, depth - 1) | {"message": storable(Failure.of(member).message)}
            for member in error.exceptions[:_MOST_MEMBERS]
        ]
    copy: Stored = strict_json.copy(stored)
    return copy


def _is_storable(value: Any) -> bool:
    with suppress(Exception):
        return len(strict_json.encode(value, 20)) <= _LARGEST_PART
    return False


def rebuild(failure: Failure, stored: Stored, task_id: str) -> TaskFailed:
    """No constructor is called, and nothing is imported."""
    classes = tuple(cls for name in stored.get("classes", ()) for cls in _loaded(name))
    members = [
        rebuild(
            Failure(member["classes"][0].rpartition(":")[2], member["message"]), member, task_id
        )
        for member in stored.get("members", ())
    ]
    kind: Any = _subclass(classes, bool(members))
    error: TaskFailed
    if issubclass(kind, BaseExceptionGroup):
        error = BaseExceptionGroup.__new__(kind, failure.message, members)
    else:
        error = rebuilt(kind, strict_json.copy(stored.get("args", [failure.message])))  # type: ignore[assignment]
    for name, value in strict_json.copy(stored.get("attributes", {})).items():
        with suppress(Exception):
            setattr(error, name, value)
    vars(error).update(failure=failure, task_id=stored.get("task", task_id), _stored=stored)
    return error


def _loaded(name: str) -> list[type]:
    module, _, qualname = name.partition(":")
    with suppress(Exception):
        named: object = attrgetter(qualname)(sys.modules[module])
        if isinstance(named, type):
            return [named]
    # It is local to a function, or its module goes by another name in this process.
    found = (cls for cls in _subclasses(Exception) if cls.__qualname__ == qualname)
    return [cls for cls in found if is_same(name, f"{module_of(cls)}:{qualname}")][::-1]


def _subclasses(base: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(base)
    for cls in subclasses:
        if not issubclass(cls, TaskFailed):
            yield cls
            yield from _subclasses(cls)


@lru_cache(256)
def _subclass(classes: tuple[type, ...], is_group: bool) -> type[TaskFailed]:
    """Of `TaskFailed`, and of as many of these as can be joined to it."""
    kind, bases = TaskFailed, list[type]([TaskFailed])
    for cls in classes:
        is_usable = issubclass(cls, Exception) and not issubclass(cls, _NEVER)
        if (
            is_usable
            and not issubclass(kind, cls)
            and (is_group or not issubclass(cls, BaseExceptionGroup))
        ):
            with suppress(Exception):
                joined: Any = type(cls)(
                    "TaskFailed", (*bases, cls), {"__module__": AgenticError.__module__}
                )
                if not issubclass(joined, BaseExceptionGroup):
                    rebuilt(joined, ())
                kind, bases = joined, [*bases, cls]
    return kind
