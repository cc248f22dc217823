"""A System 2 of the user's own, and what it may spend in an episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agentic.agent.errors import AgentTypeError, AgentValueError, check_callable, is_amount


@dataclass(frozen=True)
class Budget:
    """What System 2 may spend in an episode.

    System 2 is not asked once a limit is reached. None is no limit.
    """

    usd: float | None = None
    """The most dollars in an episode, as given to `SlowPath.charge`."""
    calls: int | None = None
    """The most turns in an episode."""
    ms: float | None = None
    """The most milliseconds in an episode."""
    tokens: int | None = None
    """The most tokens in an episode, as given to `SlowPath.charge`."""

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not is_amount(limit):
                raise AgentTypeError(f"a budget's {name} must be 0 or more, or None, not {limit!r}")


class Meter:
    """One episode's spending. A budget that is a number counts System 2's turns."""

    def __init__(self, budget: Budget | float | None) -> None:
        self.spent = dict.fromkeys(("usd", "calls", "ms", "tokens", "turns"), 0.0)
        limits = vars(budget) if isinstance(budget, Budget) else {"turns": budget}
        self._limits = {name: limit for name, limit in limits.items() if limit is not None}

    @property
    def is_open(self) -> bool:
        return all(self.spent[name] < limit for name, limit in self._limits.items())

    @property
    def turns_left(self) -> float | None:
        limit = self._limits.get("turns")
        return None if limit is None else max(0, limit - int(self.spent["turns"]))


class SlowPath:
    """A System 2 of your own.

    Wraps `f(facts)`, or is subclassed. It answers with an option's `i`, or None.
    """

    _function: Callable[[dict[str, Any]], int | None] | None = None
    meter: Meter | None = None
    """Internal: what the episode has spent."""

    def __init__(self, function: Callable[[dict[str, Any]], int | None] | None = None) -> None:
        if type(self).think is SlowPath.think:
            check_callable(function, "System 2, as in s2=f or SlowPath(f),")
        self._function = function

    def think(self, facts: dict[str, Any]) -> int | None:
        """Give the `i` of one of `facts["options"]`, or None to abstain."""
        assert self._function is not None
        return self._function(facts)

    def charge(self, usd: float = 0.0, tokens: int = 0) -> None:
        """Count what this turn cost against the episode's budget."""
        if not is_amount(usd) or not is_amount(tokens):
            raise AgentValueError(f"charge takes amounts of 0 or more, not {usd!r} and {tokens!r}")
        if self.meter:
            self.meter.spent["usd"] += usd
            self.meter.spent["tokens"] += tokens
