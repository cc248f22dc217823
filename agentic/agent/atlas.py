"""One map: what each place looks like and offers, and where its actions led."""

from collections import deque
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from agentic.agent.action_model import Situation
from agentic.agent.effects import Change, Rule, induce
from agentic.agent.environment import Action
from agentic.agent.errors import is_number
from agentic.agent.states import Field, Flat, Signature

Place = Hashable
Value = TypeVar("Value")
_REMEMBERED = 8


@dataclass(eq=False)
class Passage:
    """An action that was accepted at a place."""

    origin: Signature
    change: Change
    to: Place
    episode: int
    _checked: tuple[Rule, Collection[Field], bool] | None = None

    def follows(self, rule: Rule, ignored: Collection[Field]) -> bool:
        last = self._checked
        if last is None or last[0] is not rule or last[1] != ignored:
            last = self._checked = rule, ignored, rule.explains(self.change, ignored)
        return last[2]

    @cached_property
    def own_rule(self) -> Rule:
        return induce([self.change])


@dataclass
class Edge:
    # When it was last tried.
    episode: int
    passages: deque[Passage] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    # By the state that it was tried in: the situation if it was refused, else None.
    refusals: dict[Signature, Situation | None] = field(default_factory=dict)


@dataclass
class Site:
    # As it was found on the first arrival of an episode, and as it was last seen.
    found_as: Flat
    left_as: Flat
    episode: int
    offers: dict[Signature, tuple[Action, ...]] = field(default_factory=dict)
    edges: dict[str, Edge] = field(default_factory=dict)
    ends_episode: bool = False

    def look(self, episode: int) -> Flat:
        return self.left_as if episode == self.episode else self.found_as


class Atlas:
    def __init__(self) -> None:
        self.sites: dict[Place, Site] = {}
        self.endings: set[Signature] = set()
        # The latest episode in which the map was not as it had been.
        self.contradicted_in = -1
        self._ranges: dict[Field, tuple[float, float]] = {}

    def add(self, place: Place, flat: Flat, episode: int) -> Site:
        for name, value in flat.items():
            if is_number(value):
                low, high = self._ranges.get(name, (value, value))
                self._ranges[name] = min(low, value), max(high, value)
        site = self.sites[place] = Site(flat, flat, episode)
        return site

    def encloses(self, flat: Flat, fields: frozenset[Field]) -> bool:
        """Whether these fields lie between values that were seen on this map."""
        return all(
            is_number(flat.get(name)) and low <= flat[name] <= high
            for name, (low, high) in self._ranges.items()
            if name in fields
        )


def remember(
    memory: dict[Signature, Value], signature: Signature, value: Value, most: int = _REMEMBERED
) -> None:
    """Keep the few newest entries, newest last."""
    memory.pop(signature, None)
    memory[signature] = value
    if len(memory) > most:
        del memory[next(iter(memory))]


def nearest(memory: dict[Signature, Value], signature: Signature) -> Signature:
    """The remembered state most like this one; the newest of equals."""
    if signature in memory:
        return signature
    if len(memory) == 1:
        return next(iter(memory))
    return min(reversed(memory), key=lambda other: len(other ^ signature))
