"""What a value's JSON form does not say: which fields were never set, and a time's zone.

These ride on subclasses of `dict` and `str`, so the JSON, its digest and every comparison stay as
they are. A record keeps them in a field of their own, and `strict_json.copy` drops them.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from agentic.strict_json import SCALARS

# Beside a `default` in a schema: its traits.
DEFAULT_TRAITS = "x-default-traits"
_FIELD = "traits"


class Fields(dict[str, Any]):
    """A model's fields. Those in `unset` hold a default."""

    unset: frozenset[str] = frozenset()


class Zoned(str):
    """A date and time with its offset, in the zone of this IANA name."""

    zone = ""


def unset_in(value: Any) -> frozenset[str]:
    return value.unset if isinstance(value, Fields) else frozenset()


def with_unset(items: dict[str, Any], unset: Iterable[str]) -> dict[str, Any]:
    if not (names := frozenset(unset)):
        return items
    fields = Fields(items)
    fields.unset = names
    return fields


def shallow_copy(fields: Mapping[str, Any]) -> dict[str, Any]:
    return with_unset(dict(fields), unset_in(fields))


def in_zone(text: str, zone: str) -> Zoned:
    zoned = Zoned(text)
    zoned.zone = zone
    return zoned


def traits_of(value: Any) -> list[Any]:
    """As JSON: each trait in the value, with its path."""
    found: list[Any] = []
    _collect(value, (), found)
    return found


def as_stored(payload: dict[str, Any]) -> dict[str, Any]:
    """A record's payload, with the traits of the values in it."""
    return {**payload, _FIELD: found} if (found := traits_of(payload)) else payload


def _collect(value: Any, path: tuple[str | int, ...], found: list[Any]) -> None:
    if isinstance(value, dict):
        if type(value) is Fields:
            found.append([list(path), {"unset": sorted(value.unset)}])
        for key, item in value.items():
            if type(item) not in SCALARS:
                _collect(item, (*path, key), found)
    elif isinstance(value, list):
        if not SCALARS.issuperset(map(type, value)):
            for index, item in enumerate(value):
                _collect(item, (*path, index), found)
    elif isinstance(value, Zoned):
        found.append([list(path), {"zone": value.zone}])


def given_traits(value: Any, traits: Iterable[Any]) -> Any:
    """Undo `traits_of`, in place as far as can be."""
    top = [value]
    for path, trait in traits:
        holder: Any = top
        *way, last = [0, *list(path)]
        for key in way:
            holder = holder[key]
        if "zone" in trait:
            holder[last] = in_zone(holder[last], trait["zone"])
        else:
            holder[last] = with_unset(holder[last], trait["unset"])
    return top[0]


def restore(payload: dict[str, Any]) -> None:
    """Undo `as_stored`, in place."""
    if _FIELD in payload:
        given_traits(payload, payload.pop(_FIELD))


def refilled(value: Any, earlier: Any) -> Any:
    """The value with the fields that only `earlier`, a completed copy of it, has."""
    if isinstance(value, list) and isinstance(earlier, list) and len(value) == len(earlier):
        items = list(map(refilled, value, earlier))
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    if not (isinstance(value, dict) and isinstance(earlier, dict)):
        return value
    fields = {key: refilled(item, earlier.get(key)) for key, item in value.items()}
    added = {key: item for key, item in earlier.items() if key not in value}
    if not added and all(fields[key] is item for key, item in value.items()):
        return value
    return with_unset(fields | added, unset_in(value).union(added))
