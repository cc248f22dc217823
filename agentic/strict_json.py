"""The one JSON codec. What it accepts reads back unchanged, from every store."""

import json
import math
from collections.abc import Iterable
from enum import Enum
from hashlib import sha256
from typing import Any

from agentic.errors import AgenticError, LimitError

Path = tuple[str | int, ...]

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
# Python refuses to print or parse an integer of more than 4,300 digits.
_LARGEST_INTEGER = 10**4299
CONTAINERS = (dict, list)
SCALARS: frozenset[type] = frozenset({str, int, float, bool, type(None)})


_COMPACT: dict[str, Any] = {"separators": (",", ":"), "allow_nan": False, "check_circular": False}
_encode = json.JSONEncoder(ensure_ascii=False, **_COMPACT).encode
_encode_sorted = json.JSONEncoder(sort_keys=True, **_COMPACT).encode


class NotJson(AgenticError):
    """JSON cannot hold the value at `path` unchanged."""

    def __init__(self, reason: str, path: Path = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return f"{format_path(self.path)}: {self.reason}" if self.path else self.reason


class JsonTypeError(NotJson, TypeError):
    """A set, a tuple, a key that is no string, an arbitrary object."""


class JsonValueError(NotJson, ValueError):
    """NaN, infinity, a lone surrogate, an integer too long to read back, malformed text."""


class JsonDepthError(JsonValueError, LimitError):
    """Nested past the limit, or inside itself."""


def format_path(path: Iterable[str | int]) -> str:
    """`("items", 2, "sku")` reads `items[2].sku`."""
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return text.removeprefix(".")


def check(value: Any, depth: int = MAX_DEPTH) -> None:
    """Raise `NotJson` unless the value is strict JSON, at most `depth` containers deep."""
    if isinstance(value, CONTAINERS):
        _check_container(value, depth)
    elif isinstance(value, str):
        if not value.isascii():
            _check_text(value)
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise JsonValueError(f"JSON has no {value}; use None or a string instead")
    elif isinstance(value, int):
        if abs(value) > _LARGEST_INTEGER:
            raise JsonValueError("the integer is too long to read back; use a string instead")
    elif value is not None:
        raise JsonTypeError(
            f"JSON cannot hold a value of type {type(value).__name__} unchanged; "
            "use dicts, lists, strings, numbers, booleans and None"
        )


def _check_text(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise JsonValueError("the text has a lone surrogate; decode it as valid Unicode") from None


def _check_container(container: dict[Any, Any] | list[Any], depth: int) -> None:
    if depth <= 0:
        raise JsonDepthError(f"nested past the limit of {MAX_DEPTH} levels; flatten the value")
    items: Iterable[tuple[Any, Any]]
    if isinstance(container, dict):
        _check_keys(container)
        items = container.items()
    else:
        items = enumerate(container)
    for key, item in items:
        kind = type(item)
        if (kind is str and item.isascii()) or (kind is int and -(2**63) < item < 2**63):
            continue
        try:
            (_check_container if kind in CONTAINERS else check)(item, depth - 1)
        except NotJson as error:
            error.path = (key, *error.path[:19])
            raise


def _check_keys(container: dict[Any, Any]) -> None:
    try:
        keys = "".join(container)
    except TypeError:
        kind = next(type(key) for key in container if not isinstance(key, str))
        raise JsonTypeError(f"a key is of type {kind.__name__}; JSON keys are strings") from None
    if not keys.isascii():
        _check_text(keys)


def dumps(value: Any) -> str:
    """Compact text for a value that has passed `check`. Keys keep their order."""
    return _encode(value)


def encode(value: Any, depth: int = MAX_DEPTH) -> str:
    """`check`, then `dumps`."""
    check(value, depth)
    return dumps(value)


def check_size(value: Any, what: str) -> None:
    """Raise `LimitError` if the checked value is past the limit for one input or output."""
    text = dumps(value)
    if len(text) * 4 > MAX_BYTES and (size := len(text.encode())) > MAX_BYTES:
        raise LimitError(
            f"{what} is {size / 2**20:.1f} MiB of JSON, past the limit of 16 MiB; "
            "pass it as a File or a DataFrame"
        )


def parse(text: str) -> Any:
    """Read JSON that came from outside: no duplicate keys, and only what `check` allows."""
    try:
        value = json.loads(text, object_pairs_hook=_without_duplicates)
    except RecursionError:
        raise JsonDepthError(f"nested past the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise JsonValueError(str(error)) from None
    check(value)
    return value


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice; keep one")
        found[key] = value
    return found


def copy(value: Any) -> Any:
    """A deep copy of a JSON value, made of plain dicts, lists and text."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, dict):
        return {key: item if type(item) in SCALARS else copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) in SCALARS else copy(item) for item in value]
    return str(value) if isinstance(value, str) and not isinstance(value, Enum) else value


def canonical(value: Any) -> str:
    """Text that is equal for equal JSON. Unlike `==`, it tells `1` from `true` and `1.0`."""
    return _encode_sorted(value)


def digest(value: Any) -> str:
    return sha256(canonical(value).encode()).hexdigest()[:32]
