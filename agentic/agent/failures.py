"""Keeps the agent from repeating, for a while, what was just refused."""

from collections.abc import Mapping, Sequence
from typing import Any

from agentic.agent.errors import AgentTypeError, AgentValueError
from agentic.arguments import is_count

_DEFAULTS: dict[str, Any] = {"window": 10, "unit": "steps", "max_blocked": 8, "min_open": 1}


class FailureMemory:
    def __init__(self, settings: Mapping[str, Any] | bool) -> None:
        if not isinstance(settings, Mapping | bool):
            raise AgentTypeError(f"failures= takes True or a dict such as {_DEFAULTS}")
        self._settings = _DEFAULTS | ({} if isinstance(settings, bool) else dict(settings))
        for name, value in self._settings.items():
            is_valid = value in ("steps", "episodes") if name == "unit" else is_count(value, 0)
            if name not in _DEFAULTS or not is_valid:
                raise AgentValueError(
                    f"failures= cannot have {name}={value!r}; it takes whole numbers for window, "
                    'max_blocked and min_open, and a unit of "steps" or "episodes"'
                )
        self._now = 0
        # By map, place and action, oldest first.
        self._until: dict[tuple[str, str, str], int] = {}

    def tick(self, unit: str) -> None:
        if unit == self._settings["unit"]:
            self._now += 1
            self._until = {what: end for what, end in self._until.items() if end > self._now}

    def note(self, map: str, at: str, action: str, accepted: bool) -> None:
        self._until.pop((map, at, action), None)
        if not accepted:
            self._until[map, at, action] = self._now + self._settings["window"]
            if len(self._until) > self._settings["max_blocked"]:
                del self._until[next(iter(self._until))]
        self.tick("steps")

    def blocked(self, map: str, at: str, allowed: Sequence[str]) -> list[str]:
        """The oldest are let go until `min_open` of the otherwise allowed actions are open."""
        held = [
            action
            for (*where, action), end in self._until.items()
            if where == [map, at] and action in allowed and end > self._now
        ]
        return held[max(0, self._settings["min_open"] - (len(allowed) - len(held))) :]

    def report(self) -> dict[str, Any]:
        blocked = [
            {"map": map, "at": at, "action": action, "until": end}
            for (map, at, action), end in self._until.items()
        ]
        return {**self._settings, "now": self._now, "blocked": blocked}
