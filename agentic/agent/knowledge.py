"""Everything that the agent is told or learns, kept as a chain of experiences."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any, Self

from agentic.agent.action_model import ActionModel, Feature, Prediction, Situation, Vocabulary
from agentic.agent.agenda import Agenda
from agentic.agent.environment import Action, Outcome, check_outcome, read_action
from agentic.agent.errors import AgentValueError, PartFailed, call, is_amount
from agentic.agent.experience import Experience, Sight
from agentic.agent.experience_log import ExperienceLog
from agentic.agent.failures import FailureMemory
from agentic.agent.maps import MapFacts
from agentic.agent.states import canonical, frozen, thaw
from agentic.agent.world import World
from agentic.stores import StoreLike

DEFAULT_MAP = "seed None"


class Knowledge:
    """What an agent has learned, with its goals and gates.

    With a `path` or store, each observation is committed before it is learned from.
    """

    def __init__(
        self,
        path: StoreLike = None,
        *,
        vocabulary: Vocabulary | Mapping[str, Feature] | None = None,
        failures: Mapping[str, Any] | bool | None = None,
        severity: float = 1.0,
    ) -> None:
        if not is_amount(severity):
            raise AgentValueError(f"severity must be a number, 0 or more, not {severity!r}")
        if not isinstance(vocabulary, Vocabulary):
            vocabulary = Vocabulary({} if vocabulary is None else vocabulary)
        self.vocabulary = vocabulary
        """The named functions that refusals are blamed on."""
        self.agenda = Agenda()
        """The goals and gates. `agenda.gate(name, check, blocks=)` adds a gate."""
        self.model = ActionModel(vocabulary, severity)
        """Internal: what predicts refusals from the vocabulary."""
        self.failures = None if failures is None or failures is False else FailureMemory(failures)
        """Internal: the recent refusals, if they are remembered."""
        self.skills: dict[str, list[str]] = {}
        """For each goal, the actions that finished it."""
        self.maps = MapFacts()
        """Internal: what each action did at each place."""
        self.world = World()
        """Internal: the learned effects and places."""
        self.map = DEFAULT_MAP
        """Internal: the name of the episode's map."""
        self.key: Callable[[Any], Any] | None = None
        """Internal: the episode's function from a state to its place."""
        self._last_sight = Sight(None, "null")
        self._position, self._digest = 0, b""
        self._unfinished: Experience | None = None
        self._chain = None if path is None else ExperienceLog(path)
        if self._chain:
            self._restore(self._chain)
        self.new_episode()

    def goal(
        self,
        name: str,
        done: Callable[[Any], Any],
        requires: Iterable[str] = (),
        gates: Iterable[str] = (),
    ) -> Self:
        """Declare a goal. Once `done(state)` holds, it is done for the episode."""
        self.agenda.goal(name, done, requires, gates)
        return self

    def new_episode(self, map: str = DEFAULT_MAP, key: Callable[[Any], Any] | None = None) -> None:
        """Begin an episode on this map, with no goal done. `key` names a state's place."""
        self.key, self._unfinished = key, None
        self.agenda.done = frozenset()
        self._enter(map, key is not None, self.world.episode + 1)

    def _enter(self, map: str, is_keyed: bool, episode: int) -> None:
        self.map = map
        self.world.enter(map, is_keyed, episode)
        if self.failures:
            self.failures.tick("episodes")

    def sight(self, state: Any) -> Sight:
        """Internal: a frozen copy of the state, with its place."""
        copy = frozen(state, "the environment's state")
        at = canonical(copy) if self.key is None else self.key_of(state)
        # A step starts where the last one ended, and the same object saves comparing them again.
        if (self._last_sight.state, self._last_sight.at) != (copy, at):
            self._last_sight = Sight(copy, at)
        return self._last_sight

    def key_of(self, state: Any) -> str:
        """Internal: the name of the place that the state is in."""
        if self.key is None:
            return canonical(frozen(state, "the environment's state"))
        at = frozen(call("key=", self.key, state), "what key= returned")
        if at is None:
            raise PartFailed("key= returned None; return text that names the place")
        return at if isinstance(at, str) else canonical(at)

    def predict(self, at: str, action: Action, situation: Situation) -> Prediction:
        """Internal: whether the action will be accepted here, and the risk."""
        if self.vocabulary.features:
            return self.model.predict(action.name, situation)
        fact = self.maps.get(self.map, at, action.key)
        if fact is None:
            return self.model.unknown
        if fact.accepted:
            return self.model.accepted(fact.successes)
        if fact.tried_in < self.world.atlas.contradicted_in:
            # The map has changed since, so what was shut may be open.
            return self.model.unknown
        return Prediction("refuse", 0.5 * self.model.severity, 1, "refused here last time")

    def verdict(self, at: str, action: Action, situation: Situation) -> str:
        """Internal: `accept`, `refuse` or `unknown`."""
        if situation:
            return self.model.verdict(action.name, situation)
        return self.predict(at, action, situation).verdict

    def observe(self, state: Any, action: Any, outcome: Outcome | bool) -> dict[str, Any]:
        """Learn from one step. Gives `prediction, surprise, drift, goals_done, skills`."""
        taken, before = read_action(action), self.sight(state)
        situation = self.vocabulary.situation(state, taken.args)
        already = self.agenda.reached(state, self.agenda.done)
        return self.record(before, (), taken, situation, outcome, already)

    def record(
        self,
        before: Sight,
        offered: tuple[Action, ...],
        action: Action,
        situation: Situation,
        outcome: Outcome | bool,
        already: frozenset[str] = frozenset(),
    ) -> dict[str, Any]:
        """All of the user's code runs, and the store is written, before anything changes."""
        check_outcome(outcome)
        accepted = outcome if isinstance(outcome, bool) else bool(outcome.accepted)
        after, done = None if accepted else before, False
        goals: list[str] = []
        if isinstance(outcome, Outcome):
            # Running out of time says nothing about the state that it happened in.
            done = bool(outcome.done) and not outcome.info.get("truncated")
            goals = sorted(self.agenda.reached(outcome.state, self.agenda.done | already))
            after = self.sight(outcome.state) if accepted else before
        prediction = self.predict(before.at, action, situation)
        where = self.world.episode, self.map, self.key is not None
        skills = goals if accepted else []
        step = Experience(
            *where, before, offered, action, situation, accepted, after, done, tuple(skills)
        )
        drift = self._commit(step)
        self.agenda.done = self.agenda.done.union(already, goals)
        self._unfinished = None if after else step
        return {
            "prediction": {**prediction._asdict(), "action": action.name},
            "surprise": prediction.verdict == ("refuse" if accepted else "accept"),
            "drift": drift,
            "goals_done": goals,
            "skills": list(skills),
        }

    def arrive(self, sight: Sight, met: frozenset[str]) -> None:
        """Take in the state that the agent is in, which completes a step that gave a bare True."""
        if step := self._unfinished:
            self._commit(replace(step, after=sight, goals=tuple(sorted(met)), is_sequel=True))
            self._unfinished = None
        self.agenda.done |= met

    def _commit(self, step: Experience) -> bool:
        if self._chain:
            self._chain.append(step)
        return self._learn(step)

    def _learn(self, step: Experience) -> bool:
        self._position += 1
        summary = (
            step.map,
            step.before.at,
            step.action.key,
            step.accepted,
            step.after and step.after.at,
        )
        self._digest = sha256(self._digest + repr(summary).encode()).digest()
        if not step.is_sequel:
            if self.model.learn(step.action.name, step.situation, step.accepted):
                self.world.touched.add(("action", step.action.name))
                self.world.discoveries += step.accepted
            if self.failures:
                self.failures.note(step.map, step.before.at, step.action.key, step.accepted)
        for goal in step.goals:
            if step.action.key not in self.skills.setdefault(goal, []):
                self.skills[goal].append(step.action.key)
        self.world.learn(step)
        return self.maps.learn(step)

    def _restore(self, chain: ExperienceLog) -> None:
        episode = None
        for step in chain.read():
            if {name for name, _ in step.situation} != self.vocabulary.features.keys():
                situation = self.vocabulary.situation(thaw(step.before.state), step.action.args)
                step = replace(step, situation=situation)
            if episode != (episode := (step.map, step.is_keyed, step.episode)):
                self._enter(*episode)
            self._learn(step)

    def position(self) -> dict[str, Any]:
        """How many steps it has learned from, and a running hash of them."""
        return {"position": self._position, "hash": self._digest[:8].hex()}

    def report(self) -> dict[str, Any]:
        """What is known: `store`, `agenda`, `skills`, `maps`, `actions` and `failures`."""
        return {
            "store": self.position(),
            "agenda": self.agenda.report(),
            "skills": {goal: list(actions) for goal, actions in self.skills.items()},
            "maps": self.maps.report(),
            "actions": self.model.report(),
            "failures": self.failures.report() if self.failures else None,
        }
