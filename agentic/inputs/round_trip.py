"""Walks over typed values, to make sure that what is stored comes back as it was."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from enum import Enum
from typing import Any

from agentic import strict_json
from agentic.inputs.derived_schema import json_name
from agentic.inputs.values import TOO_DEEP, Refused, is_record, undescribed
from agentic.strict_json import MAX_DEPTH, Path
from agentic.text import suggest

_SEQUENCES = (list, tuple, deque)
_SETS = (set, frozenset)
_SCALARS = frozenset({str, int, float, bool, type(None)})


def fields_of(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return {
            field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)
        }
    declared = {name: record.__dict__.get(name) for name in type(record).__pydantic_fields__}
    return declared | (record.__pydantic_extra__ or {})


def _unwrapped(value: Any) -> Any:
    return value.root if getattr(type(value), "__pydantic_root_model__", False) else value


def _step(key: Any) -> str:
    return str(key.value if isinstance(key, Enum) else key)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if len(path) > MAX_DEPTH:
        raise Refused.at(path, TOO_DEEP)
    if type(value) in _SCALARS:
        yield path, value
    elif isinstance(value := _unwrapped(value), (*_SEQUENCES, *_SETS)):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    elif isinstance(value, Mapping) or is_record(value):
        for key, item in (value if isinstance(value, Mapping) else fields_of(value)).items():
            yield from leaves(item, (*path, _step(key)))
    else:
        yield path, value


def refuse_unstorable(value: Any) -> None:
    """Refuse what pydantic would write as null or asterisks, or use up, without a word."""
    for path, leaf in leaves(value):
        if isinstance(leaf, float) and not math.isfinite(leaf):
            raise Refused.at(path, f"JSON has no {leaf}; use None or a string instead")
        if type(leaf) not in _SCALARS and (
            isinstance(leaf, Iterator) or hasattr(leaf, "get_secret_value")
        ):
            raise Refused.at(path, undescribed(leaf))


def settle(value: Any, dumped: Any) -> Any:
    """pydantic's dump of the value, with sets sorted and fields under the names that load."""
    if not isinstance(dumped, dict | list):
        return dumped
    value = _unwrapped(value)
    if isinstance(dumped, list):
        if isinstance(value, (*_SEQUENCES, *_SETS)) and len(value) == len(dumped):
            dumped = list(map(settle, value, dumped))
        return sorted(dumped, key=_order) if isinstance(value, _SETS) else dumped
    if isinstance(value, Mapping) and len(value) == len(dumped):
        if value.keys() == dumped.keys():
            return {key: settle(value[key], item) for key, item in dumped.items()}
        return dict(zip(dumped, map(settle, value.values(), dumped.values()), strict=True))
    if not is_record(value):
        return dumped
    fields = fields_of(value)
    names = {}
    if dataclasses.is_dataclass(value):
        if not fields.keys() <= dumped.keys():  # aliases, in the order of the fields
            names = {key: (name, key) for key, name in zip(dumped, fields, strict=False)}
    else:
        for name, field in type(value).__pydantic_fields__.items():
            names[field.serialization_alias or name] = name, json_name(name, field.validation_alias)
    settled = {}
    for key, item in dumped.items():
        name, stored = names.get(key, (key, key))
        settled[stored] = settle(fields.get(name), item)
    return settled


def _order(item: Any) -> tuple[int, Any]:
    return (0, item) if type(item) in (int, float) else (1, strict_json.canonical(item))


def compare(
    given: Any, back: Any, check_record: Callable[[Any, Path], Any], path: Path = ()
) -> None:
    """Refuse unless `back`, loaded from the dump of `given`, is the same value."""
    kind = type(given)
    if kind in _SCALARS and kind is type(back) and given == back:
        return
    if is_record(given):
        if not is_record(back):  # under `Any`, where it describes itself
            check_record(given, path)
            return
        if not isinstance(given, type(back)):
            raise _changed(given, back, path)
        given, back = fields_of(given), fields_of(back)
        if lost := [name for name in given if name not in back]:
            message = f"this field of {kind.__name__} would be lost; name that class in the hint"
            raise Refused.at((*path, lost[0]), message)
    elif is_record(back):  # given in its JSON form
        if (root := _unwrapped(back)) is not back:
            compare(given, root, check_record, path)
            return
        if not isinstance(given, Mapping):
            raise _changed(given, back, path)
        declared = getattr(type(back), "__pydantic_fields__", {})
        back = fields_of(back)
        back |= {json_name(n, field.validation_alias): back[n] for n, field in declared.items()}
    if isinstance(given, Mapping) and isinstance(back, Mapping):
        for key, item in given.items():
            if key not in back and type(key) is str:
                message = f"is not a field of the hinted type; {suggest(key, map(str, back))}"
                raise Refused.at((*path, key), message)
            if key not in back:
                name = type(key).__name__
                fix = f"use string keys, or describe them with a hint such as dict[{name}, ...]"
                raise Refused.at(path, f"a key of type {name} would not come back; {fix}")
            compare(item, back[key], check_record, (*path, _step(key)))
    elif isinstance(given, _SEQUENCES) and (kind is list or isinstance(given, type(back))):
        if not isinstance(back, _SETS):
            if not isinstance(back, (*_SEQUENCES, Iterator)) or len(given) != len(items := [*back]):
                raise _changed(given, back, path)
            for index, item in enumerate(given):
                compare(item, items[index], check_record, (*path, index))
    elif not _same(given, back):
        raise _changed(given, back, path)


def _same(given: Any, back: Any) -> bool:
    if isinstance(given, bool) != isinstance(back, bool):
        return False
    if type(given) is str and type(back) not in _SCALARS:  # the JSON form of a date, say
        return True
    if isinstance(given, Enum) or isinstance(back, Enum):
        return given is back or (type(given) in _SCALARS and given == back.value)
    if isinstance(given, datetime) and isinstance(back, datetime):
        # In the hour that a clock change repeats, `==` across time zones is always false.
        return given.isoformat() == back.isoformat() or given == back
    related = isinstance(given, type(back)) or isinstance(back, type(given))
    if isinstance(given, _SETS):
        related = isinstance(back, _SETS)
    return (related or (type(given), type(back)) == (int, float)) and bool(given == back)


def _changed(given: Any, back: Any, path: Path) -> Refused:
    name = type(given).__name__
    if type(given) is type(back):
        fix = "check the hint, and any validator, serializer or `exclude` on this field"
        return Refused.at(path, f"this {name} would come back with another value; {fix}")
    if back is None:
        return Refused.at(path, undescribed(given))
    fix = f"give it a hint that says {name}, or convert it"
    return Refused.at(path, f"this {name} would come back as {type(back).__name__}; {fix}")
