"""Gathers one step's options: what is offered, predicted, blocked and worth taking."""

from collections.abc import Callable
from math import isfinite
from numbers import Real
from typing import Any

from agentic.agent.environment import Action, Environment, read_action
from agentic.agent.errors import AgentValueError, PartFailed, call
from agentic.agent.knowledge import Knowledge
from agentic.agent.options import GATE, RECENT_FAILURE, Option
from agentic.agent.planner import Planner

Gain = Callable[[Any, str], float]


class Survey:
    """Making one runs the user's code and changes nothing."""

    def __init__(
        self, env: Environment, knowledge: Knowledge, state: Any, gain: Gain | None, most: int
    ) -> None:
        self._knowledge = knowledge
        self._has_own_gain = gain is not None
        self.sight = knowledge.sight(state)
        self.offered = _offered(env, state, most)
        self.actions = tuple(map(read_action, self.offered))
        agenda, vocabulary = knowledge.agenda, knowledge.vocabulary
        self.met = agenda.reached(state, agenda.done)
        self.goals_open = agenda.open(state, agenda.done | self.met)
        is_any_plain = any(not action.args for action in self.actions)
        plain = vocabulary.situation(state, {}) if is_any_plain else frozenset()
        self.situations = [
            vocabulary.situation(state, action.args) if action.args else plain
            for action in self.actions
        ]
        self.options = []
        for i, action in enumerate(self.actions):
            prediction = knowledge.predict(self.sight.at, action, self.situations[i])
            closed = agenda.closed_to(state, action) if agenda.gates else ()
            option = Option(i, action.key, *prediction, [GATE + name for name in closed])
            if gain:
                option.gain = _gain(gain, state, action)
            self.options.append(option)

    def judge(self, planner: Planner, terms: list[float] | None) -> None:
        """Fill in each option's goal, choice and place in System 1's order."""
        knowledge, leads = self._knowledge, []
        for option, action in zip(self.options, self.actions, strict=True):
            if option.verdict == "refuse" and (
                goal := planner.would_finish(action, self.goals_open)
            ):
                leads.append(self._lead(option, goal, "skill"))
            option.judge(terms)
        if knowledge.failures:
            keys = [option.action for option in self.options if option.is_allowed]
            held = knowledge.failures.blocked(knowledge.map, self.sight.at, keys)
            for option in self.options:
                if option.action in held:
                    option.blocks.append(RECENT_FAILURE)
        self.allowed = {option.action for option in self.options if option.is_allowed}
        if way := planner.towards_goals(self.allowed):
            option = next(option for option in self.options if option.action == way[0])
            leads.append(self._lead(option, *way[1]))
            option.judge(terms)
        for rank, option in enumerate(leads):
            option.s1 = rank

    def _lead(self, option: Option, goal: str | None, via: str) -> Option:
        option.goal, option.via = goal, via
        if not self._has_own_gain:
            option.gain = 1.0
        return option

    def rank_for_search(self, planner: Planner, terms: list[float] | None) -> None:
        has_lead = any(option.via and option.is_allowed for option in self.options)
        experiment = None if has_lead else planner.towards_news(self.allowed, terms)

        def order(option: Option) -> tuple[Any, ...]:
            return (
                option.s1 is None,
                option.s1,
                not (option.choice == "take" and option.gain > 0),
                option.action != experiment,
                option.verdict == "refuse",
                planner.order(self.actions[option.i]),
            )

        allowed = [option for option in self.options if option.is_allowed]
        for rank, option in enumerate(sorted(allowed, key=order)):
            option.s2 = rank


def _offered(env: Environment, state: Any, most: int) -> list[Any]:
    offered = call("the environment's actions()", env.actions, state)
    if not isinstance(offered, list | tuple | range):
        raise PartFailed(f"the environment's actions() gave {offered!r:.80}; return a list")
    if len(offered) > most:
        raise AgentValueError(
            f"the environment offers {len(offered)} actions, past max_options={most}; raise that"
        )
    return list(offered)


def _gain(gain: Gain, state: Any, action: Action) -> float:
    value = call("gain=", gain, state, action.key)
    if not isinstance(value, Real) or not isfinite(value):
        raise PartFailed(f"gain= gave {value!r:.80} for {action.key!r}; return a finite number")
    return float(value)
