"""Python values that no hint describes: is it JSON, and if not, where not."""

from collections.abc import Callable, Iterator, Sized
from datetime import datetime, time
from enum import Enum
from typing import Any

from agentic import strict_json
from agentic.errors import Problem
from agentic.files.references import Held
from agentic.inputs.placeholders import HIDDEN
from agentic.strict_json import (
    CONTAINERS,
    MAX_DEPTH,
    SCALARS,
    JsonDepthError,
    NotJson,
    Path,
    format_path,
)

TOO_DEEP = f"is nested past the limit of {MAX_DEPTH} levels, or holds itself; flatten the value"


class Refused(Exception):
    """A value cannot go to JSON, or come back from it. Callers say whose fault that is."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(problems)
        self.problems = problems

    @classmethod
    def at(cls, path: Path, message: str) -> "Refused":
        return cls([Problem(format_path(path[:20]), message)])

    def under(self, path: Path) -> list[Problem]:
        """The problems, as seen from a value that holds the refused one at `path`."""
        start = format_path(path)
        return [
            Problem(start + ("." if start and p.path[:1] not in "[" else "") + p.path, p.message)
            for p in self.problems
        ]


def is_record(value: Any) -> bool:
    """Whether it is an instance of a pydantic model or a dataclass."""
    kind = type(value)
    return hasattr(kind, "__pydantic_fields__") or hasattr(kind, "__dataclass_fields__")


def json_problems(value: Any, depth: int = MAX_DEPTH) -> list[Problem]:
    """Every place where the value is not strict JSON."""
    try:
        strict_json.check(value, depth)
    except NotJson:
        problems: list[Problem] = []
        try:
            problems += _not_json(value, (), depth)
        except JsonDepthError as error:
            problems.append(Problem(format_path(error.path), TOO_DEEP))
        return problems
    return []


def _not_json(value: Any, path: Path, depth: int) -> Iterator[Problem]:
    if isinstance(value, dict | list):
        if len(path) >= depth:
            raise JsonDepthError(TOO_DEEP, path[:20])
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(value, dict) and (wrong := _reason({key: None})):
                yield Problem(format_path(path), wrong)
                return
            yield from _not_json(item, (*path, key), depth)
    elif value is not HIDDEN and (wrong := _reason(value)):
        yield Problem(format_path(path), wrong)


def _reason(value: Any) -> str | None:
    try:
        strict_json.check(value)
    except NotJson as error:
        return error.reason
    return None


def fresh_json(value: Any, other: Callable[[Any, Path], Any], path: Path = ()) -> Any:
    """A copy made of plain JSON types. `other` converts, or refuses, whatever else it meets."""
    kind: type = type(value)
    if (kind is int and -(2**63) < value < 2**63) or (kind is str and value.isascii()):
        return value
    if kind in SCALARS or kind is Held:
        if wrong := _reason(value):
            raise Refused.at(path, wrong)
        return value
    if isinstance(value, CONTAINERS):
        if len(path) >= MAX_DEPTH:
            raise Refused.at(path, TOO_DEEP)
        return _fresh_container(value, other, path)
    # An array of no dimensions may be meant as an array, so it is left to `other`.
    if (scalar := plain_scalar(value)) is not value and not isinstance(value, Sized):
        return fresh_json(scalar, other, path)
    if not isinstance(value, Enum):
        # Their subclasses hold nothing but their value.
        for kind, plain in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if isinstance(value, kind):
                return fresh_json(plain(value), other, path)  # type: ignore[arg-type]
    return other(value, path)


def _fresh_container(value: Any, other: Callable[[Any, Path], Any], path: Path) -> Any:
    """Most items stay as they are, so they are copied at once, and the rest are replaced."""
    fresh: Any
    if isinstance(value, list):
        fresh = list(value)
        items: Any = enumerate(fresh)
    else:
        fresh = {}
        for key, item in value.items():
            fresh[key if type(key) is str and key.isascii() else _key(key, other, path)] = item
        items = fresh.items()
    for key, item in items:
        kind = type(item)
        if not ((kind is str and item.isascii()) or (kind is int and -(2**63) < item < 2**63)):
            fresh[key] = fresh_json(item, other, (*path, key))
    return fresh


def plain_scalar(value: Any) -> Any:
    """NumPy's boolean, integer or float as Python's own. Anything else is given back."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return (
            item if value.dtype.kind in "biuf" and type(item := value.item()) in SCALARS else value
        )
    return value


def zone_of(value: Any, path: Path = ()) -> str | None:
    """The name of a datetime's zone, unless its offset says it all."""
    if not isinstance(value, (datetime, time)) or value.tzinfo is None:
        return None
    if isinstance(value, time) and value.utcoffset() is None:
        raise Refused.at(path, "a time without a date would lose its zone; use a datetime")
    if isinstance(name := getattr(value.tzinfo, "key", None), str):
        return name
    if value.tzinfo.utcoffset(None) is None:
        fix = 'convert it with .astimezone(ZoneInfo("Europe/Paris")), naming its zone, or to UTC'
        raise Refused.at(path, f"its {type(value.tzinfo).__name__} zone would be lost; {fix}")
    return None


def _number_only(value: Any, path: Path) -> Any:
    if (scalar := plain_scalar(value)) is value:
        raise Refused([])
    return fresh_json(scalar, _number_only, path)


def json_copy(value: Any) -> Any:
    """A copy of a value that is JSON already. Raises `Refused` for any other."""
    return fresh_json(value, _number_only)


def _key(key: Any, other: Callable[[Any, Path], Any], path: Path) -> Any:
    if not isinstance(key, str):
        name = type(key).__name__
        fix = f"use string keys, or describe them with a hint such as dict[{name}, ...]"
        raise Refused.at(path, f"has a key of type {name}, which JSON would change; {fix}")
    return fresh_json(key, other, path)


def undescribed(value: Any) -> str:
    """Why a value that is not JSON cannot be stored without a hint, and the fix."""
    name = type(value).__name__
    if hasattr(value, "get_secret_value"):
        return f'a {name} is never stored; leave it out, and pass secret("NAME") where it is needed'
    if isinstance(value, Iterator):
        return f"a {name} cannot be stored; collect its items in a list"
    return (
        f"JSON cannot hold a value of type {name} unchanged; name that type in a hint, "
        "or use dicts, lists, strings, numbers, booleans and None"
    )


def unresolved(error: Exception) -> str:
    reason = str(error).partition("\n")[0]
    return (
        f"the hint cannot be resolved ({reason}); define or import that name at the top of "
        "the module, outside `if TYPE_CHECKING`"
    )
