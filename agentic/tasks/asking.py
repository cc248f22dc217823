"""The options that approvals and questions share: who decides, and when they are told."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from inspect import iscoroutinefunction
from typing import Any, TypeAlias, TypeVar

from agentic.durations import as_seconds, is_seconds
from agentic.errors import AgenticError, PlanError
from agentic.text import as_name

T = TypeVar("T")
# A value, or a function of the parameters that gives it.
Given: TypeAlias = T | Callable[[dict[str, Any]], T] | None
Names = str | Collection[str]

# These hold for all of a task's requests.
ROUTING = ("to", "not_by", "editable", "remind", "escalate_after", "escalate_to")


class RoutingError(AgenticError):
    """It is not known who may decide, or what to ask them. The task fails, and nobody is asked."""


def _names(value: Any) -> list[str] | None:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple | set | frozenset):
        return None
    if not all(isinstance(name, str) and as_name(name) for name in names):
        return None
    return sorted(names) if isinstance(names, set | frozenset) else list(dict.fromkeys(names))


def _someone(value: Any) -> list[str] | None:
    return _names(value) or None


def _wait(value: Any) -> Any:
    return seconds if is_seconds(seconds := as_seconds(value)) and seconds > 0 else None


def _words(value: Any) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def _on_expiry(value: Any) -> str | None:
    return value if isinstance(value, str) and value in ("approve", "reject") else None


# Each gives the value as it is stored, or None for a bad one.
_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "to": (_someone, 'a name, a group or a list of one or more, such as "finance"'),
    "not_by": (_names, "a name, a group or a list of them"),
    "editable": (_names, 'a list of parameters, such as ["memo"]'),
    "remind": (_wait, "seconds above 0, or a timedelta"),
    "escalate_after": (_wait, "seconds above 0, or a timedelta"),
    "escalate_to": (_someone, "a name, a group or a list of one or more"),
    "question": (_words, "text"),
    "on_expiry": (_on_expiry, '"reject" or "approve"'),
}


def check_options(options: Mapping[str, Any], is_later: Callable[[Any], bool] = callable) -> None:
    """`options` has those that were given. `is_later` tells the values that only a run knows."""
    for name, value in options.items():
        if iscoroutinefunction(value):
            raise PlanError(f"{name} must be a value, or a sync function of the parameters")
        if name not in _READERS or is_later(value):
            continue
        read, expected = _READERS[name]
        # A `to` that turns out empty fails its task, however it was given.
        if read(value) is None and not (name == "to" and _names(value or []) == []):
            raise PlanError(f"{name} must be {expected}, not {value!r}")
    if ("escalate_after" in options) != ("escalate_to" in options):
        raise PlanError('give escalate_after with escalate_to, as in 3600 and "managers"')


def worked_out(
    options: Mapping[str, Any], parameters: Callable[[], dict[str, Any]], task_id: str
) -> dict[str, Any]:
    """Each option's value for these parameters. Each function gets its own copy of them."""
    values = {}
    for name, value in options.items():
        what = f"`{name}` of task {task_id!r}"
        try:
            values[name] = value = value(parameters()) if callable(value) else value
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise RoutingError(f"{what} raised {cause}, so nobody was asked") from error
        if name in _READERS:
            read, expected = _READERS[name]
            if (stored := read(value)) is None:
                raise RoutingError(f"{what} gave {value!r}; it must give {expected}")
            values[name] = stored
    return values
