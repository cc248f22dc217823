"""Walks over typed values, to make sure that what is stored comes back as it was."""

import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import datetime
from enum import Enum
from functools import lru_cache, partial
from typing import Any, cast
from zoneinfo import ZoneInfo

from agentic import strict_json
from agentic.files.file import File
from agentic.files.references import is_reference
from agentic.files.tables import format_of
from agentic.inputs.derived_schema import json_name
from agentic.inputs.traits import Zoned, in_zone, unset_in, with_unset
from agentic.inputs.values import (
    TOO_DEEP,
    Refused,
    is_record,
    json_problems,
    plain_scalar,
    undescribed,
    zone_of,
)
from agentic.strict_json import CONTAINERS, MAX_DEPTH, SCALARS, Path
from agentic.text import suggest

SEQUENCES = (list, tuple, deque)
_SETS = (set, frozenset)
_COLLECTIONS = (*SEQUENCES, *_SETS)


def fields_of(record: Any) -> dict[str, Any]:
    kind: Any = type(record)
    if (names := _dataclass_names(kind)) is not None:
        return {name: getattr(record, name, None) for name in names}
    values = record.__dict__
    fields = {name: values.get(name) for name in kind.__pydantic_fields__}
    return fields | extras if (extras := record.__pydantic_extra__) else fields


@lru_cache(maxsize=1024)
def _dataclass_names(kind: Any) -> tuple[str, ...] | None:
    is_dataclass = dataclasses.is_dataclass(kind)
    return tuple(field.name for field in dataclasses.fields(kind)) if is_dataclass else None


def stored_names(record: Any) -> dict[str, str]:
    """Each declared field's name in JSON."""
    kind: Any = type(record)
    return _stored_names(kind)


@lru_cache(maxsize=1024)
def _stored_names(kind: Any) -> dict[str, str]:
    if declared := getattr(kind, "__pydantic_fields__", None):
        return {name: json_name(name, field.validation_alias) for name, field in declared.items()}
    return {name: name for name in getattr(kind, "__dataclass_fields__", ())}


@lru_cache(maxsize=1024)
def _written_names(model: Any) -> dict[str, tuple[str, str]]:
    """By the name that pydantic writes: a field's own name, and its name in JSON."""
    stored = _stored_names(model)
    declared = model.__pydantic_fields__.items()
    return {field.serialization_alias or name: (name, stored[name]) for name, field in declared}


def unwrapped(value: Any) -> Any:
    while getattr(type(value), "__pydantic_root_model__", False):
        value = value.root
    return value


def _step(key: Any) -> str:
    return key if type(key) is str else str(key.value if isinstance(key, Enum) else key)


def leaves(value: Any, but: Set[type] = frozenset(), path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each with its path. Items of the classes in `but` are passed over."""
    if len(path) > MAX_DEPTH:
        raise Refused.at(path, TOO_DEEP)
    items: Iterable[tuple[Any, Any]]
    if isinstance(value := unwrapped(value), _COLLECTIONS):
        items = enumerate(value)
    elif isinstance(value, Mapping):
        items = zip(map(_step, value), value.values(), strict=True)
    elif is_record(value):
        items = fields_of(value).items()
    else:
        yield path, value
        return
    for step, item in items:
        if type(item) not in but:
            yield from leaves(item, but, (*path, step))


def refuse_unstorable(value: Any) -> None:
    """Refuse what pydantic would write as null or asterisks, or use up, without a word."""
    for path, leaf in leaves(value, but=SCALARS - {float}):
        zone_of(leaf := plain_scalar(leaf), path)
        if isinstance(leaf, float) and not math.isfinite(leaf):
            raise Refused.at(path, f"JSON has no {leaf}; use None or a string instead")
        if type(leaf) not in SCALARS and (
            isinstance(leaf, Iterator) or hasattr(leaf, "get_secret_value")
        ):
            raise Refused.at(path, undescribed(leaf))


def settle(value: Any, dumped: Any) -> Any:
    """pydantic's dump, with sets sorted, fields under the names that load, and traits."""
    if type(value) in SCALARS:
        return dumped
    value = unwrapped(value)
    if not isinstance(dumped, CONTAINERS):
        zone = getattr(value.tzinfo, "key", None) if isinstance(value, datetime) else None
        return in_zone(dumped, zone) if zone and isinstance(dumped, str) else dumped
    if isinstance(dumped, list):
        if isinstance(value, _COLLECTIONS) and len(value) == len(dumped):
            dumped = list(map(settle, value, dumped))
        return sorted(dumped, key=_order) if isinstance(value, _SETS) else dumped
    if isinstance(value, Mapping) and len(value) == len(dumped):
        if value.keys() == dumped.keys():
            return {key: settle(value[key], item) for key, item in dumped.items()}
        return dict(zip(dumped, map(settle, value.values(), dumped.values()), strict=True))
    if not is_record(value):
        return dumped
    fields = fields_of(value)
    names: dict[str, tuple[str, str]] = {}
    if _dataclass_names(kind := cast(Any, type(value))) is None:
        names = _written_names(kind)
    elif not fields.keys() <= dumped.keys():  # aliases, in the order of the fields
        names = {key: (name, key) for key, name in zip(dumped, fields, strict=False)}
    settled = {}
    for key, item in dumped.items():
        name, stored = names.get(key, (key, key))
        settled[stored] = settle(fields.get(name), item)
    were_set = getattr(value, "__pydantic_fields_set__", fields)
    unset = (key for name, key in stored_names(value).items() if name not in were_set)
    return with_unset(settled, settled.keys() & unset)


def with_traits(value: Any, stored: Any) -> Any:
    """A value that was just loaded, given the traits of its JSON form. It is changed in place."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, datetime):
        return _in_its_zone(value, stored.zone) if isinstance(stored, Zoned) else value
    if _is_lazy(value):
        return str(stored) if isinstance(stored, str) else with_traits(list(value), stored)
    if unwrapped(value) is not value:
        value.__dict__["root"] = with_traits(value.root, stored)
    elif isinstance(stored, list) and isinstance(value, SEQUENCES) and len(value) == len(stored):
        items = map(with_traits, value, stored)
        if isinstance(value, tuple):
            return getattr(value, "_make", type(value))(items)
        for index, item in enumerate(list(items)):
            value[index] = item
    elif isinstance(stored, list) and isinstance(value, _SETS):
        zoned = {datetime.fromisoformat(text): text for text in stored if type(text) is Zoned}
        return type(value)(with_traits(item, zoned.get(item)) for item in value) if zoned else value
    elif isinstance(stored, dict) and isinstance(value, dict):
        is_renamed = len(value) == len(stored) and value.keys() != stored.keys()
        for key, name in zip(list(value), stored if is_renamed else list(value), strict=True):
            value[key] = with_traits(value[key], stored.get(name))
    elif isinstance(stored, dict) and is_record(value):
        fields, unset = fields_of(value), unset_in(stored)
        for name, key in stored_names(value).items():
            if (item := with_traits(fields.get(name), stored.get(key))) is not fields.get(name):
                object.__setattr__(value, name, item)
            if key in unset:
                getattr(value, "__pydantic_fields_set__", set()).discard(name)
    return value


def _in_its_zone(value: datetime, zone: str) -> datetime:
    """Unless a validator has moved it to another."""
    zoned = (value.replace(tzinfo=ZoneInfo(zone), fold=fold) for fold in (0, 1))
    same = (each for each in zoned if each.utcoffset() == value.utcoffset())
    return value if zone_of(value) else next(same, value)


def _is_lazy(value: Any) -> bool:
    """What a model's own validator makes of an `Iterable` field, even of a list."""
    return type(value).__name__ == "ValidatorIterator"


def with_lists(value: Any, depth: int = MAX_DEPTH) -> Any:
    """The value with a list for each such iterator. In place, since reading uses them up."""
    if type(value) in SCALARS:
        return value
    if not depth:
        raise Refused.at((), TOO_DEEP)
    if _is_lazy(value):
        value = list(value)
    if isinstance(value, CONTAINERS):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = with_lists(value[key], depth - 1)
    elif is_record(value):
        for name, item in fields_of(value).items():
            if (listed := with_lists(item, depth - 1)) is not item:
                object.__setattr__(value, name, listed)
    return value


def require_same_classes(given: Any, back: Any, path: Path = ()) -> None:
    """Refuse JSON that a union takes as it is, but would load as another of its branches."""
    if type(given) in (dict, list, str) and type(back) is not type(given):
        raise _changed(given, back, path)
    if type(given) is list:
        for index, (item, other) in enumerate(zip(given, back, strict=False)):
            require_same_classes(item, other, (*path, index))
    elif type(given) is dict:
        for key in given.keys() & back.keys():
            require_same_classes(given[key], back[key], (*path, key))


def _order(item: Any) -> tuple[int, Any]:
    return (0, item) if type(item) in (int, float) else (1, strict_json.canonical(item))


def compare(
    given: Any,
    back: Any,
    check_record: Callable[[Any, Path], Any],
    path: Path = (),
    *,
    private: bool = True,
    exact: bool = False,
) -> None:
    """Refuse unless `back`, loaded from the dump of `given`, is the same value.

    Unless `exact`, a part of `given` may be the JSON form of its hint: in a union it could as well
    stand for itself. `private` compares the private attributes of models too.
    """
    kind = type(given)
    if kind in SCALARS and kind is type(back) and given == back:
        return
    if kind is type(back) and (table := format_of(kind)):
        if part := table.difference(given, back):
            raise Refused.at(path, f"{part} would come back changed; give it a plainer type")
        return
    if exact and kind in (dict, list, str) and type(back) is not kind:
        raise _changed(given, back, path)
    given, inner = plain_scalar(given), partial(compare, private=private, exact=exact)
    if isinstance(given, File) and is_reference(back):  # under `Any`, where it describes itself
        return
    if is_record(given):
        if not is_record(back):  # under `Any`, where it describes itself
            check_record(given, path)
            return
        fields, kept = fields_of(given), fields_of(back)
        if kind is not type(back) or fields.keys() != kept.keys():
            _require_same_class(given, back, path)
        if private:
            _require_same_private(given, back, path)
        given, back = fields, kept
    elif is_record(back):  # given in its JSON form
        if (root := unwrapped(back)) is not back:
            inner(given, root, check_record, path)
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
            if type(key) is not str and zone_of(key, path):
                raise Refused.at(
                    path, "a key would lose its zone; use UTC keys, or a list of pairs"
                )
            inner(item, back[key], check_record, (*path, _step(key)))
    elif isinstance(given, SEQUENCES) and (kind is list or isinstance(given, type(back))):
        if not isinstance(back, _SETS):
            if not isinstance(back, (*SEQUENCES, Iterator)) or len(given) != len(items := [*back]):
                raise _changed(given, back, path)
            if isinstance(back, deque) and getattr(given, "maxlen", None) not in (
                None,
                back.maxlen,
            ):
                raise Refused.at(path, "its maxlen would be lost; return a list, and cut that")
            for index, item in enumerate(given):
                inner(item, items[index], check_record, (*path, index))
    elif not _same(given, back):
        raise _changed(given, back, path)
    elif isinstance(back, datetime) and zone_of(given) not in (None, zone_of(back)):
        raise Refused.at(path, "its zone would be lost here; hint it as a plain datetime field")


def _require_same_class(given: Any, back: Any, path: Path) -> None:
    name, kept = type(given).__name__, fields_of(back)
    lost = [field for field in fields_of(given) if field not in kept]
    if lost and isinstance(given, type(back)):
        message = f"this field of {name} would be lost; name that class in the hint"
        raise Refused.at((*path, lost[0]), message)
    if _origin(type(given)) is not _origin(type(back)):
        fix = "name that class in the hint; in a union, give each class a Literal field of its own"
        raise Refused.at(path, f"this {name} would come back as {type(back).__name__}; {fix}")


def _origin(kind: type) -> Any:
    """`Page` for `Page[int]`, which pydantic makes a class of its own."""
    return getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind


def _require_same_private(given: Any, back: Any, path: Path) -> None:
    kept = getattr(back, "__pydantic_private__", None) or {}
    for name, item in (getattr(given, "__pydantic_private__", None) or {}).items():
        # A lock or a client is no content, and equals no other.
        if not json_problems(item) and item != kept.get(name):
            raise Refused.at((*path, name), "a private attribute would be lost; make it a field")


def _same(given: Any, back: Any) -> bool:
    if isinstance(given, bool) != isinstance(back, bool):
        return False
    if type(given) is str and type(back) not in SCALARS:  # the JSON form of a date, say
        return True
    if isinstance(given, Enum) or isinstance(back, Enum):
        return given is back or (type(given) in SCALARS and given == back.value)
    if isinstance(given, datetime) and isinstance(back, datetime):
        # In the hour that a clock change repeats, `==` across time zones is always false.
        return given.isoformat() == back.isoformat() or given == back
    related = isinstance(given, type(back)) or isinstance(back, type(given))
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
