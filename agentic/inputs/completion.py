"""Adds to a JSON value what loading it gave: defaults, and the conversions of validators."""

import dataclasses
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from agentic.inputs import round_trip
from agentic.inputs.traits import Zoned, unset_in, with_unset
from agentic.inputs.values import is_record

# Default factories that always give the same.
EMPTY = (list, dict, set, tuple, frozenset)


class Wanted(IntEnum):
    """Each includes the one before."""

    DRAWN = 0  # defaults that could differ the next time
    CONVERTED = 1  # what validators have changed, and what any default factory gives
    EVERYTHING = 2  # fixed defaults that the schema does not show


def completed(given: Any, loaded: Any, dumped: Any, wanted: Wanted) -> Any:
    """`dumped` is the JSON form of `loaded`. What has not changed is the same object as given."""
    loaded = round_trip.unwrapped(loaded)
    if hasattr(loaded, "get_secret_value"):
        return given
    if isinstance(given, dict) and isinstance(dumped, dict):
        if is_record(loaded):
            return _record(given, loaded, dumped, wanted)
        if isinstance(loaded, Mapping) and given.keys() == dumped.keys():
            items = zip(dumped, loaded.values(), strict=False)
            if loaded.keys() == given.keys():
                items = zip(loaded, loaded.values(), strict=True)
            changes = {key: completed(given[key], item, dumped[key], wanted) for key, item in items}
            return _changed(given, changes)
    are_lists = isinstance(given, list) and isinstance(dumped, list)
    if are_lists and isinstance(loaded, round_trip.SEQUENCES) and len(given) == len(dumped):
        found = [completed(*each, wanted) for each in zip(given, loaded, dumped, strict=False)]
        return given if all(new is old for new, old in zip(found, given, strict=False)) else found
    if wanted is Wanted.DRAWN or _has_secret(loaded) or _is_as_given(given, loaded, dumped):
        return given
    return dumped


def _record(given: dict[str, Any], loaded: Any, dumped: dict[str, Any], wanted: Wanted) -> Any:
    changes, fields = {}, round_trip.fields_of(loaded)
    for name, key in round_trip.stored_names(loaded).items():
        if key in given and key in dumped:
            changes[key] = completed(given[key], fields[name], dumped[key], wanted)
        elif (
            key in dumped and wanted >= _needed_for(loaded, name) and not _has_secret(fields[name])
        ):
            changes[key] = dumped[key]
    return _changed(given, changes)


def _changed(given: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    added = changes.keys() - given.keys()
    if not added and all(item is given[key] for key, item in changes.items()):
        return given
    return with_unset(given | changes, unset_in(given) | added)


def _needed_for(record: Any, name: str) -> Wanted:
    kind = type(record)
    field = getattr(kind, "__pydantic_fields__", None) or kind.__dataclass_fields__
    factory = getattr(field.get(name), "default_factory", None)
    if factory is None or factory is dataclasses.MISSING:
        return Wanted.EVERYTHING
    return Wanted.CONVERTED if factory in EMPTY else Wanted.DRAWN


def _has_secret(value: Any) -> bool:
    return any(hasattr(leaf, "get_secret_value") for _, leaf in round_trip.leaves(value))


def _is_as_given(given: Any, loaded: Any, dumped: Any) -> bool:
    """Whether no validator has changed it. 5 for a `Decimal` stays a number, as it was written."""
    if given == dumped and isinstance(given, bool) == isinstance(dumped, bool):
        return not isinstance(dumped, Zoned) or isinstance(given, Zoned)
    kind: Any = type(loaded)
    if isinstance(given, dict | list) or kind in (str, int, float, bool) or type(dumped) is Zoned:
        return False
    try:
        return repr(_adapter(kind).validate_python(given)) == repr(loaded)
    except Exception:
        return False


@lru_cache(maxsize=256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
