"""A state as plain data: frozen for storing and comparing, and flat for learning by field."""

import json
from collections.abc import Mapping
from math import isfinite
from typing import Any

from agentic.agent.errors import PartFailed, is_number

Field = tuple[Any, ...]
Flat = dict[Field, Any]
Signature = frozenset[tuple[Field, Any]]

ABSENT = ("absent",)
_KINDS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_LONGEST_VECTOR = 8
_encode = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode


def frozen(value: Any, source: str) -> Any:
    """A hashable copy, in which each container is a tuple that starts with its kind."""
    try:
        return _freeze(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise PartFailed(
            f"{source} is not plain data ({error}); use dicts, lists, text, numbers and None"
        ) from None


def _freeze(value: Any) -> Any:
    kind = type(value)
    if kind is int or kind is bool or value is None:
        return value
    if isinstance(value, str):
        return value if kind is str and value.isascii() else value.encode().decode()
    if isinstance(value, float) and isfinite(value):
        return float(value)
    if kind is dict or isinstance(value, Mapping):
        return ("dict", *[(_freeze(key), _freeze(item)) for key, item in value.items()])
    if isinstance(value, list | tuple):
        return ("list" if isinstance(value, list) else "tuple", *map(_freeze, value))
    if isinstance(value, set | frozenset):
        return ("set" if kind is set else "frozenset", *sorted(map(_freeze, value), key=repr))
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "tolist") and not isinstance(value, float):
        return _freeze(value.tolist())
    raise TypeError(f"it holds {value!r:.60}")


def thaw(value: Any) -> Any:
    if type(value) is not tuple:
        return value
    if value[0] == "dict":
        return {thaw(key): thaw(item) for key, item in value[1:]}
    return _KINDS[value[0]](map(thaw, value[1:]))


def as_lists(value: Any) -> Any:
    """Frozen data as JSON."""
    return [as_lists(item) if type(item) is tuple else item for item in value]


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if type(value) is list else value


def canonical(value: Any) -> str:
    """Frozen data as JSON text with sorted keys."""
    return _encode(_plain(value))


def _plain(value: Any) -> Any:
    if type(value) is not tuple:
        return value
    if value[0] == "dict":
        return {k if type(k) is str else canonical(k): _plain(item) for k, item in value[1:]}
    return [_plain(item) for item in value[1:]]


def flatten(state: Any) -> Flat:
    """A frozen state's fields. Dicts and vectors are opened; any other list is one value."""
    flat: Flat = {}
    _flatten(state, (), flat)
    return flat


def _flatten(value: Any, path: Field, flat: Flat) -> None:
    if type(value) is tuple and value[0] == "dict":
        if path or len(value) == 1:
            flat[(*path, "{}")] = None  # Keeps a dict in being while it is empty.
        for key, item in value[1:]:
            _flatten(item, (*path, ("dict", key)), flat)
    elif type(value) is tuple and len(value) > 1 and _is_vector(value, path):
        for index, item in enumerate(value[1:]):
            _flatten(item, (*path, (value[0], index)), flat)
    else:
        flat[path] = value


def _is_vector(value: tuple[Any, ...], path: Field) -> bool:
    if value[0] not in ("list", "tuple"):
        return False
    return not path or (len(value) <= _LONGEST_VECTOR + 1 and all(map(is_number, value[1:])))


def unflatten(flat: Flat) -> Any:
    """The state that has these fields, as its environment would give it."""
    if () in flat:
        return thaw(flat[()])
    kind, leaves = "dict", {}
    branches: dict[Any, Flat] = {}
    for path, value in flat.items():
        if path[0] != "{}":
            kind, key = path[0]
            if len(path) == 1:
                leaves[thaw(key)] = thaw(value) if type(value) is tuple else value
            else:
                branches.setdefault(key, {})[path[1:]] = value
    for key, branch in branches.items():
        leaves[thaw(key)] = unflatten(branch)
    return leaves if kind == "dict" else _KINDS[kind](leaves[index] for index in sorted(leaves))


def changed(before: Flat, after: Flat) -> list[Field]:
    fields = [field for field, value in after.items() if before.get(field, ABSENT) != value]
    if before.keys() != after.keys():
        fields += [field for field in before if field not in after]
    return fields
