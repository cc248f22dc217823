"""The agent: System 1 follows what is known, System 2 looks further, and hard checks bind both."""

from collections import Counter
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from numbers import Integral
from random import Random
from time import perf_counter
from typing import Any

from agentic.agent.environment import Environment, Outcome
from agentic.agent.errors import (
    AgentTypeError,
    AgentValueError,
    PartFailed,
    call,
    check_callable,
    is_amount,
)
from agentic.agent.knowledge import Knowledge
from agentic.agent.log import Decision, DecisionLog, facts_of
from agentic.agent.options import Option, decide, system_1
from agentic.agent.person import AskPerson
from agentic.agent.planner import Planner
from agentic.agent.risk import Protect, RiskBudget, terms_of
from agentic.agent.slow_path import Budget, Meter, SlowPath
from agentic.agent.states import frozen
from agentic.agent.survey import Gain, Survey
from agentic.arguments import is_count
from agentic.stores import StoreLike

_COUNTS = ("steps", "s1", "s2", "fallback", "refused", "risky_takes")


@dataclass
class Episode:
    n: int
    seed: Any
    map: str
    meter: Meter
    random: Random
    # The knowledge's own number for it.
    serial: int
    counts: Counter[str] = field(default_factory=Counter)
    risk_spent: float = 0.0
    goals_done: frozenset[str] = frozenset()
    done: bool = False
    drift: bool = False
    stopped: str | None = None
    last_id: str | None = None

    def result(self) -> dict[str, Any]:
        return {
            "n": self.n,
            "seed": self.seed,
            "map": self.map,
            **_tally(self.counts),
            "s2_used": int(self.meter.spent["turns"]),
            "goals_done": sorted(self.goals_done),
            "done": self.done,
            "stopped": self.stopped,
            "drift": self.drift,
        }


def _tally(counts: Counter[str]) -> dict[str, Any]:
    share = counts["s1"] / counts["steps"] if counts["steps"] else 0.0
    return {name: counts[name] for name in _COUNTS} | {"s1_share": share}


class Agent:
    """Acts in `env`, learns into `knowledge`, and commits each decision to `storage`."""

    def __init__(
        self,
        env: Environment,
        *,
        knowledge: Knowledge,
        s2: SlowPath | Callable[[dict[str, Any]], int | None] | None = None,
        budget: Budget | float | None = None,
        storage: StoreLike = None,
        risk: Protect | RiskBudget | None = None,
        key: Callable[[Any], Any] | None = None,
        gain: Gain | None = None,
        seed: int = 0,
        max_options: int = 64,
        ask: AskPerson | None = None,
    ) -> None:
        for is_right, wanted, given in (
            (isinstance(env, Environment), "env needs reset, actions and step", env),
            (not isinstance(env, type), "env must be an instance", env),
            (isinstance(knowledge, Knowledge), "knowledge= takes a Knowledge()", knowledge),
            (not isinstance(s2, type), "s2= takes a function or a SlowPath instance", s2),
            (
                isinstance(risk, Protect | RiskBudget | None),
                "risk= takes Protect() or RiskBudget()",
                risk,
            ),
            (
                isinstance(budget, Budget | None) or is_amount(budget),
                "budget= takes a Budget() or a number, 0 or more",
                budget,
            ),
            (is_count(max_options), "max_options= takes a whole number, 1 or more", max_options),
            (isinstance(ask, AskPerson | None), "ask= takes an AskPerson()", ask),
        ):
            if not is_right:
                raise AgentTypeError(f"{wanted}; got {given!r:.80}")
        for name, function in (("key=", key), ("gain=", gain)):
            if function is not None:
                check_callable(function, name)
        self.env = env
        """The environment that it acts in."""
        self.knowledge = knowledge
        """What it has learned, with its goals and gates."""
        self.risk = risk or Protect()
        """The policy for actions that may be refused."""
        self._s2 = s2 if isinstance(s2, SlowPath | None) else SlowPath(s2)
        self._budget, self._key, self._gain, self._ask = budget, key, gain, ask
        self._seed, self._max_options = seed, max_options
        self.log = DecisionLog(storage)
        """Internal: the stored decisions."""
        self._planner = Planner(knowledge, seed)
        self.episodes: list[Episode] = []
        """The episodes that this object has played, oldest first."""
        self._pending: tuple[Survey, int] | None = None

    def new_episode(self, seed: Any = None, map: str | None = None) -> None:
        """Open the goals again and reset the budgets. The same seed means the same map."""
        map = frozen(f"seed {seed}" if map is None else str(map), "map=")
        self.knowledge.new_episode(map, self._key)
        self._planner.new_episode()
        self._pending = None
        n, serial = len(self.episodes) + 1, self.knowledge.world.episode
        random = Random(f"{self._seed} {n}")
        self.episodes.append(Episode(n, seed, map, Meter(self._budget), random, serial))

    def run(self, seed: Any = None, steps: int = 100, map: str | None = None) -> dict[str, Any]:
        """Play one episode of at most `steps` steps, and give its numbers."""
        for _ in self.play(seed, steps, map):
            pass
        return self.episodes[-1].result()

    def play(
        self, seed: Any = None, steps: int = 100, map: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """As `run`, a step at a time."""
        if not is_count(steps, 0):
            raise AgentValueError(f"steps must be a whole number, 0 or more, not {steps!r}")
        state = call("the environment's reset()", self.env.reset, seed)
        self.new_episode(seed, map)
        episode = self.episodes[-1]
        while episode.counts["steps"] < steps and not episode.done:
            by = self._decide(state)
            if self._pending is None:
                return
            survey, answer = self._pending
            outcome = call("the environment's step()", self.env.step, survey.offered[answer])
            if isinstance(outcome, bool):
                raise PartFailed("the environment's step() gave a bool; return Outcome(state)")
            learned = self.observe(outcome)
            state = outcome.state
            yield {
                "step": episode.counts["steps"],
                "decision": episode.last_id,
                "by": by,
                "action": survey.options[answer].action,
                "accepted": bool(outcome.accepted),
                "goals_done": learned["goals_done"],
            }

    def act(self, state: Any) -> Any:
        """The next action, once its decision is stored. None if nothing is allowed."""
        self._decide(state)
        return self._pending[0].offered[self._pending[1]] if self._pending else None

    def observe(self, outcome: Outcome | bool) -> dict[str, Any]:
        """Learn from what the last action led to."""
        if self._pending is None:
            raise AgentValueError("observe() has no action to go with; call act(state) first")
        (survey, i), episode = self._pending, self._current()
        learned = self.knowledge.record(
            survey.sight, survey.actions, survey.actions[i], survey.situations[i], outcome
        )
        self._pending = None
        episode.counts["refused"] += not (
            outcome if isinstance(outcome, bool) else outcome.accepted
        )
        episode.done = isinstance(outcome, Outcome) and bool(outcome.done)
        episode.drift |= learned["drift"]
        episode.goals_done = self.knowledge.agenda.done
        return learned

    def _current(self) -> Episode:
        if not self.episodes:
            self.new_episode()
        episode = self.episodes[-1]
        if episode.serial != self.knowledge.world.episode:
            raise AgentValueError(
                "another episode has started on this Knowledge, which serves one at a time; "
                "call new_episode(), or give each agent its own Knowledge"
            )
        return episode

    def _decide(self, state: Any) -> str:
        episode, self._pending = self._current(), None
        terms = terms_of(self.risk, episode.risk_spent)
        while True:
            survey, context = self._survey(state, episode, terms)
            options, inputs = survey.options, {}
            if system_1(options) is None:
                inputs = self._consult(survey, context, episode)
            by, answer = decide(options, inputs)
            if answer is not None or self._ask is None:
                break
            reply = self._ask.about(options, survey.sight.at, episode.map)
            if not reply.looks_again:
                inputs["person"] = reply.record
                by, answer = decide(options, inputs)
                break
        if answer is None:
            episode.stopped = _why_stopped(options)
            return by
        # Each decision rests on the one before, so `why` of the last gives the whole episode.
        earlier = [episode.last_id] if episode.last_id else []
        episode.last_id = self.log.write(options, context, terms, inputs, by, answer, earlier)
        episode.stopped = None
        episode.counts["steps"] += 1
        episode.counts["fallback" if by == "person" else by] += 1
        if options[answer].verdict == "refuse":
            episode.counts["risky_takes"] += 1
            episode.risk_spent += options[answer].risk
        self._planner.took(survey.actions[answer])
        self._pending = survey, answer
        return by

    def _survey(
        self, state: Any, episode: Episode, terms: list[float] | None
    ) -> tuple[Survey, dict[str, Any]]:
        knowledge = self.knowledge
        survey = Survey(self.env, knowledge, state, self._gain, self._max_options)
        knowledge.arrive(survey.sight, survey.met)
        episode.goals_done = knowledge.agenda.done
        self._planner.stand(survey.sight, survey.actions)
        survey.judge(self._planner, terms)
        context = {
            "goals_open": survey.goals_open,
            "at": survey.sight.at,
            "knowledge": knowledge.position(),
        }
        if (left := episode.meter.turns_left) is not None:
            return survey, context | {"s2_left": left}
        return survey, context

    def _consult(self, survey: Survey, context: dict[str, Any], episode: Episode) -> dict[str, Any]:
        """What the decision rests on when System 1 abstains."""
        inputs: dict[str, Any] = {"draw": episode.random.getrandbits(16)}
        meter = episode.meter
        if not meter.is_open or not survey.allowed:
            return inputs
        meter.spent["turns"] += 1
        start = perf_counter()
        try:
            survey.rank_for_search(self._planner, terms_of(self.risk, episode.risk_spent))
            if self._s2 is None:
                return inputs | {"s2": "search"}
            meter.spent["calls"] += 1
            self._s2.meter = meter
            answer = call("System 2", self._s2.think, facts_of(survey.options, deepcopy(context)))
        finally:
            meter.spent["ms"] += (perf_counter() - start) * 1000
        last = len(survey.options) - 1
        is_index = isinstance(answer, Integral) and not isinstance(answer, bool)
        if answer is not None and not (is_index and 0 <= int(answer) <= last):
            raise PartFailed(
                f"System 2 gave {answer!r:.80}; return an option's i, from 0 to {last}, or None"
            )
        return inputs | {"s2": None if answer is None else int(answer)}

    @property
    def decisions(self) -> list[Decision]:
        """All that the store holds, in order."""
        return self.log.decisions()

    def replay(self) -> dict[str, Any]:
        """Check the chain, and derive each stored decision again from its facts."""
        return self.log.replay()

    def report(self) -> dict[str, Any]:
        """Its `episodes`, their `totals`, the name of its `risk` policy, and its `knowledge`."""
        counts = sum((episode.counts for episode in self.episodes), Counter[str]())
        return {
            "episodes": [episode.result() for episode in self.episodes],
            "totals": {"episodes": len(self.episodes), **_tally(counts)},
            "risk": type(self.risk).__name__,
            "knowledge": self.knowledge.report(),
        }


def _why_stopped(options: list[Option]) -> str:
    if not options:
        return "the environment offers no action"
    held = (f"{option.action} ({', '.join(option.blocks) or option.reason})" for option in options)
    return f"no action is allowed: {'; '.join(held)}"
