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
    STATES = auto()
    GOALS = auto()
    PLANS = auto()
    ACTIONS = auto()
    DISCREPANCY = auto()
    META_MONITOR = auto()
    META_ASSESS = auto()
    META_CONTROL = auto()
    CUSTOM = auto()

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        hint = suggest(str(value).lower(), [key.value for key in cls])
        raise CycleError(f"there is no blackboard key {value!r}; {hint}")


@dataclass(frozen=True)
class BlackboardSnapshot:
    """Read-only. `data` is keyed by the keys' values, such as "goals"."""

    data: Mapping[str, Any]
    cycle_id: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", MappingProxyType(dict(self.data)))

    def __reduce__(self) -> tuple[Any, ...]:
        # A mapping proxy can be neither pickled nor deep-copied.
        return type(self), (dict(self.data), self.cycle_id)


class CognitiveBlackboard:
    """No method suspends, so each is atomic among coroutines and no key waits for another."""

    def __init__(self) -> None:
        self._data: dict[BlackboardKey, Any] = {}

    async def set(self, key: BlackboardKey | str, value: Any) -> None:
        self._data[BlackboardKey(key)] = value

    async def get(self, key: BlackboardKey | str) -> Any | None:
        return self._data.get(BlackboardKey(key))

    async def get_or_default(self, key: BlackboardKey | str, default: Any) -> Any:
        return self._data.get(BlackboardKey(key), default)

    async def clear(self) -> None:
        self._data.clear()

    async def keys(self) -> list[BlackboardKey]:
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
