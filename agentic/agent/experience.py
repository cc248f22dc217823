"""One step as it was observed: the only thing that knowledge stores, and is rebuilt from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from agentic.agent.action_model import Situation
from agentic.agent.environment import Action, from_frozen
from agentic.agent.states import Flat, as_lists, as_tuples, canonical, flatten


@dataclass(frozen=True, eq=False)
class Sight:
    """A frozen state, and its key."""

    state: Any
    at: str

    @cached_property
    def flat(self) -> Flat:
        return flatten(self.state)


@dataclass(frozen=True, eq=False)
class Experience:
    episode: int
    map: str
    # Whether places are named by the user's key, or have to be inferred.
    is_keyed: bool
    before: Sight
    offered: tuple[Action, ...]
    action: Action
    situation: Situation
    accepted: bool
    # None if the outcome came as a bare True.
    after: Sight | None
    done: bool = False
    goals: tuple[str, ...] = ()
    # Supplies the state that an earlier bare True left out.
    is_sequel: bool = False

    def to_payload(self) -> dict[str, Any]:
        payload = {
            "episode": self.episode,
            "map": self.map,
            "before": self._stored(self.before),
            "offered": as_lists([action.frozen for action in self.offered]),
            "action": as_lists([self.action.frozen])[0],
            "situation": as_lists(sorted(self.situation)),
            "accepted": self.accepted,
        }
        optional = {
            "after": self.after and self.accepted and self._stored(self.after),
            "done": self.done,
            "goals": list(self.goals),
            "sequel": self.is_sequel,
        }
        return payload | {name: value for name, value in optional.items() if value}

    def _stored(self, sight: Sight) -> Any:
        return as_lists([sight.state, sight.at] if self.is_keyed else [sight.state])

    @classmethod
    def from_payload(cls, payload: dict[str, Any]) -> Self:
        before = _sight(*as_tuples(payload["before"]))
        after = _sight(*as_tuples(payload["after"])) if "after" in payload else None
        return cls(
            payload["episode"],
            payload["map"],
            len(payload["before"]) == 2,
            before,
            tuple(map(from_frozen, as_tuples(payload["offered"]))),
            from_frozen(as_tuples(payload["action"])),
            frozenset(as_tuples(payload["situation"])),
            payload["accepted"],
            after if payload["accepted"] else before,
            payload.get("done", False),
            tuple(payload.get("goals", ())),
            payload.get("sequel", False),
        )


def _sight(state: Any, at: str | None = None) -> Sight:
    return Sight(state, canonical(state) if at is None else at)
