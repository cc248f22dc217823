"""`Approval`: when people must agree to a task's start, and who."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from inspect import iscoroutinefunction
from typing import Any

from agentic.arguments import is_count
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import PlanError
from agentic.tasks.asking import ROUTING, Given, Names, check_options


def checked_expires(expires: Seconds | None) -> float | None:
    seconds: float | None = as_seconds(expires)
    if seconds is not None and not (is_seconds(seconds) and seconds > 0):
        raise PlanError(f"expires must be a number of seconds above 0, not {expires!r}")
    return seconds


@dataclass(frozen=True, slots=True)
class Approval:
    """Ask `count` different people, when `when(parameters)` holds, within `expires` seconds.

    Each keyword takes a value, or a function of the parameters that gives it.
    """

    when: Callable[[dict[str, Any]], Any] | None = None
    """A predicate over the parameters. Default: always ask."""
    count: int = 1
    """How many different people must approve."""
    expires: Seconds | None = None
    """The time after which `on_expiry` applies."""
    _: KW_ONLY
    to: Given[Names] = None
    """The names and groups that alone may decide. Default: anyone."""
    not_by: Given[Names] = None
    """The names and groups that may not decide."""
    editable: Given[Names] = None
    """The parameters that an approver may change. Default: all."""
    question: Given[str] = None
    """The words that the approver reads."""
    remind: Given[Seconds] = None
    """The time between reminders."""
    escalate_after: Given[Seconds] = None
    """The time after which `escalate_to` may decide too."""
    escalate_to: Given[Names] = None
    """The names and groups that the request escalates to."""
    on_expiry: Given[str] = "reject"
    """`reject`, or `approve` to let the task start."""

    def __post_init__(self) -> None:
        if self.when is not None and (not callable(self.when) or iscoroutinefunction(self.when)):
            raise PlanError("an approval's predicate must be a sync function of the parameters")
        if not is_count(self.count):
            raise PlanError(f"Approval(count=) must be 1 or more, not {self.count!r}")
        object.__setattr__(self, "expires", checked_expires(self.expires))
        check_options(given := self.given())
        if given.get("on_expiry", "reject") != "reject" and self.expires is None:
            raise PlanError("on_expiry needs expires=, the time after which it applies")
        for name, value in given.items():
            if isinstance(value, list | set):
                # An approval is hashable, and a later change to the list must not reach it.
                kept = tuple(value) if isinstance(value, list) else frozenset(value)
                object.__setattr__(self, name, kept)

    def given(self, names: Iterable[str] = (*ROUTING, "question", "on_expiry")) -> dict[str, Any]:
        """Internal: those of the named options that are set."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def covers(self, other: Approval) -> bool:
        """Whether it asks whenever `other` would, as many people, and none that `other` bars."""
        limits = other.given(("to", "not_by", "editable", "escalate_to"))
        return (
            self.count >= other.count
            and self.when in (None, other.when)
            and limits.items() <= self.given().items()
            and (not other.to or self.escalate_to in (None, other.escalate_to))
            and self.on_expiry in ("reject", other.on_expiry)
        )

    def with_bound(self, bound: Mapping[str, Any]) -> Approval:
        """For a partial, whose functions must still get the parameters that it has fixed."""

        def wrapped(function: Callable[[dict[str, Any]], Any]) -> Any:
            return lambda rest: function({**bound, **rest})

        options = {"when": self.when, **self.given()}
        return replace(self, **{k: wrapped(v) for k, v in options.items() if callable(v)})
