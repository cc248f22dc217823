"""What the agent acts in, and how it reads an action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

from agentic.agent.errors import PartFailed
from agentic.agent.states import canonical, frozen, thaw


@dataclass(frozen=True)
class Outcome:
    """What a step led to. A refusal (`accepted=False`) keeps the state."""

    state: Any
    """The state after the step."""
    accepted: bool = True
    """False if the environment refused the action."""
    effect: Any = None
    """The environment's own account of the step. The agent learns from states instead."""
    done: bool = False
    """Whether the episode has ended."""
    info: dict[str, Any] = field(default_factory=dict)
    """Anything else that the environment has to say."""


@runtime_checkable
class Environment(Protocol):
    """What an agent acts in."""

    def reset(self, seed: Any, /) -> Any:
        """Begin an episode, and give its first state."""

    def actions(self, state: Any, /) -> Sequence[Any]:
        """The actions on offer in this state."""

    def step(self, action: Any, /) -> Outcome:
        """Take the action, and say what it led to."""


class Action(NamedTuple):
    key: str
    name: str
    args: dict[str, Any]
    frozen: Any
    # The arguments' values in order, frozen.
    operands: tuple[Any, ...] = ()


def read_action(action: Any) -> Action:
    return _named(action) if type(action) is str else from_frozen(frozen(action, "an action"))


@lru_cache(maxsize=1024)
def _named(name: str) -> Action:
    return Action(frozen(name, "an action"), name, {}, name)


def from_frozen(value: Any) -> Action:
    if isinstance(value, str):
        return _named(value)
    action, key = thaw(value), canonical(value)
    if type(action) is int:
        return Action(key, key, {}, value)
    if isinstance(action, list | tuple) and action:
        return Action(key, str(action[0]), {"args": list(action[1:])}, value, value[2:])
    if isinstance(action, Mapping) and isinstance(action.get("name"), str):
        args = {name: item for name, item in action.items() if name != "name"}
        operands = tuple(item for name, item in sorted(value[1:], key=repr) if name != "name")
        return Action(key, action["name"], args, value, operands)
    raise PartFailed(
        f"the environment's action {action!r:.80} has no name; "
        'write "pay", ("pay", 5) or {"name": "pay", "amount": 5}'
    )


def check_outcome(outcome: Any) -> None:
    if not isinstance(outcome, Outcome | bool):
        raise PartFailed(
            f"the environment's step gave {outcome!r:.80}; return Outcome(state, accepted=...)"
        )
    if isinstance(outcome, Outcome):
        for name in ("accepted", "done"):
            if (flag := getattr(outcome, name)) not in (True, False):
                raise PartFailed(f"the environment's Outcome has {name}={flag!r:.80}; give a bool")
        if not isinstance(outcome.info, Mapping):
            raise PartFailed(
                f"the environment's Outcome has info={outcome.info!r:.80}; give a dict"
            )
