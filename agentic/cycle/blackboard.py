"""The state that one cycle's phases share."""

import warnings
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum, auto
from types import MappingProxyType
from typing import Any, NoReturn

from agentic.cycle.trace import CycleError
from agentic.text import suggest


class BlackboardKey(StrEnum):
    """The keys of a `CognitiveBlackboard`. The library gives none of them a behaviour."""

    STATES = auto()
    """The states observed."""
    GOALS = auto()
    """The goals pursued."""
    PLANS = auto()
    """The plans made."""
    ACTIONS = auto()
    """The actions chosen."""
    DISCREPANCY = auto()
    """Where the world differs from what was expected."""
    META_MONITOR = auto()
    """What it observed of its own cycle."""
    META_ASSESS = auto()
    """The agent's judgement of its own cycle."""
    META_CONTROL = auto()
    """The changes that it makes to its own cycle."""
    CUSTOM = auto()
    """Anything else."""

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        hint = suggest(str(value).lower(), [key.value for key in cls])
        raise CycleError(f"there is no blackboard key {value!r}; {hint}")


@dataclass(frozen=True)
class BlackboardSnapshot:
    """A copy of a `CognitiveBlackboard` at one moment.

    Read-only. `data` is keyed by the keys' values, such as "goals".
    """

    data: Mapping[str, Any]
    """A deep copy of the values."""
    cycle_id: str = ""
    """The cycle that it was taken in."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", MappingProxyType(dict(self.data)))

    def __reduce__(self) -> tuple[Any, ...]:
        # A mapping proxy can be neither pickled nor deep-copied.
        return type(self), (dict(self.data), self.cycle_id)


class CognitiveBlackboard:
    """The state that one cycle's phases share, in memory.

    No method suspends, so each is atomic among coroutines and no key waits for another.
    """

    def __init__(self) -> None:
        self._data: dict[BlackboardKey, Any] = {}

    async def set(self, key: BlackboardKey | str, value: Any) -> None:
        """Set the key. The value is not copied."""
        self._data[BlackboardKey(key)] = value

    async def get(self, key: BlackboardKey | str) -> Any | None:
        """The key's value, not a copy; None if it is unset."""
        return self._data.get(BlackboardKey(key))

    async def get_or_default(self, key: BlackboardKey | str, default: Any) -> Any:
        """The key's value, or `default` if it is unset."""
        return self._data.get(BlackboardKey(key), default)

    async def clear(self) -> None:
        """Unset every key."""
        self._data.clear()

    async def keys(self) -> list[BlackboardKey]:
        """The keys that are set."""
        return list(self._data)

    async def snapshot(self, cycle_id: str = "") -> BlackboardSnapshot:
        """A deep copy. A value that cannot be copied is shared instead, with a warning."""
        data = {key.value: value for key, value in self._data.copy().items()}
        for key, value in data.items():
            try:
                data[key] = deepcopy(value)
            except Exception as error:
                warnings.warn(
                    f"the snapshot shares the live value of {key!r}, "
                    f"since copying it raised {type(error).__name__}",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return BlackboardSnapshot(data, cycle_id)
