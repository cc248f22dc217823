"""What a tool or hook changed in the object that was given as `Runner.run(context=)`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, get_type_hints
from uuid import UUID

from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

_LEAVES = (str, int, float, type(None), Decimal, date, time, timedelta, UUID, Enum)
# Stands for the whole of a context that is a list or a set.
_ITEMS = ""


def snapshot(state: Any) -> dict[str, Any]:
    """Its fields that are data, as JSON. Clients, files and the like are left out."""
    found = {}
    for name, value in _fields(state).items():
        with suppress(RecursionError):
            if isinstance(name, str) and _is_data(value):
                found[name] = to_jsonable_python(value, inf_nan_mode="strings")
    return found


def since(before: dict[str, Any], state: Any) -> dict[str, Any]:
    now = snapshot(state)
    changed = {name: value for name, value in now.items() if before.get(name, ...) != value}
    removed = [name for name in before if name not in _fields(state)]
    return {"changed": changed, "removed": removed} if changed or removed else {}


def apply(changes: dict[str, Any], state: Any) -> None:
    for name in changes["removed"]:
        (state if isinstance(state, dict) else vars(state)).pop(name, None)
    for name, stored in changes["changed"].items():
        old = _fields(state).get(name)
        value = _loaded(stored, state, name, old)
        # In place, since the flow may hold the same list.
        if isinstance(old, list) and isinstance(value, list):
            old[:] = value
        elif isinstance(old, dict | set) and isinstance(value, type(old)):
            old.clear()
            old.update(value)
        elif isinstance(state, dict):
            state[name] = value
        else:
            object.__setattr__(state, name, value)


def _loaded(stored: Any, state: Any, name: str, old: Any) -> Any:
    """In its hinted type, else in that of the value that it replaces."""
    with suppress(Exception):
        return TypeAdapter(get_type_hints(type(state))[name]).validate_python(stored)
    if not isinstance(old, str | int | float) or isinstance(old, Enum):
        with suppress(Exception):
            return TypeAdapter(type(old)).validate_python(stored)
    return stored


def _fields(state: Any) -> Mapping[Any, Any]:
    if isinstance(state, dict):
        return state
    if isinstance(state, list | set):
        return {_ITEMS: state}
    if is_dataclass(state):
        return {field.name: getattr(state, field.name, None) for field in fields(state)}
    return getattr(state, "__dict__", {})


def _is_data(value: Any) -> bool:
    if isinstance(value, list | tuple | set | frozenset):
        return all(map(_is_data, value))
    if isinstance(value, dict | BaseModel) or is_dataclass(type(value)):
        return all(_is_data(key) and _is_data(item) for key, item in _fields(value).items())
    return isinstance(value, _LEAVES)
