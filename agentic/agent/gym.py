"""Any Gymnasium environment with discrete actions, as an `Environment`."""

from collections.abc import Callable, Sequence
from typing import Any

from agentic.agent.environment import Outcome
from agentic.agent.errors import AgentTypeError, AgentValueError
from agentic.agent.states import frozen, thaw
from agentic.errors import AgenticError
from agentic.extras import needs_extra


class GymnasiumMissing(AgenticError, ImportError):
    """The `gym` extra is not installed."""


class GymEnvironment:
    """A Gymnasium environment with discrete actions.

    `env` is an environment or its id. `decode` turns an observation into the state.

    Actions are `names`, or else their numbers as text; an `action_mask` in `info` limits the
    offer. `refused(reward, info)` says which steps count as refusals.
    """

    def __init__(
        self,
        env: Any,
        *,
        names: Sequence[str] | None = None,
        decode: Callable[[Any], Any] | None = None,
        refused: Callable[[float, dict[str, Any]], bool] | None = None,
    ) -> None:
        try:
            import gymnasium
        except ImportError as error:
            raise GymnasiumMissing(needs_extra("GymEnvironment", "gym")) from error
        self.env: Any = gymnasium.make(env) if isinstance(env, str) else env
        """The Gymnasium environment."""
        space = getattr(self.env, "action_space", None)
        if not isinstance(space, gymnasium.spaces.Discrete):
            raise AgentTypeError(f"the agent needs a Discrete action space, not {space!r}")
        numbers = range(int(space.start), int(space.start + space.n))
        names = [str(number) for number in numbers] if names is None else list(names)
        if not len(names) == len(set(names)) == len(numbers):
            raise AgentValueError(f"names= needs {len(numbers)} different names, one per action")
        self._numbers = dict(zip(names, numbers, strict=True))
        self._decode, self._refused = decode, refused
        self._mask: Any = None
        self._state: Any = None

    def reset(self, seed: int | None = None) -> Any:
        """Begin an episode, and give its first state."""
        return self._read(*self.env.reset(seed=seed))

    def actions(self, state: Any) -> list[str]:
        """The names of the actions that the latest mask allows."""
        return [name for i, name in enumerate(self._numbers) if self._mask is None or self._mask[i]]

    def step(self, action: str) -> Outcome:
        """Take the named action. The episode is done once it terminates or is truncated."""
        before = self._state
        observation, reward, terminated, truncated, info = self.env.step(self._numbers[action])
        state = self._read(observation, info)
        # A step that changed the state was not refused, whatever it cost.
        is_refused = self._refused and state == before and self._refused(float(reward), info)
        details = {**info, "reward": float(reward), "truncated": bool(truncated and not terminated)}
        return Outcome(state, not is_refused, done=bool(terminated or truncated), info=details)

    def _read(self, observation: Any, info: dict[str, Any]) -> Any:
        self._mask = info.get("action_mask")
        state = self._decode(observation) if self._decode else observation
        self._state = thaw(frozen(state, "the observation"))
        return self._state
