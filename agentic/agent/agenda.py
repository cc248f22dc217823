"""Goals, their order, and the gates that block goals and actions."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

from agentic.agent.environment import Action
from agentic.agent.errors import AgentTypeError, AgentValueError, call, check_callable
from agentic.arguments import signature_of


class Goal(NamedTuple):
    done: Callable[[Any], Any]
    requires: tuple[str, ...]
    gates: tuple[str, ...]


class Gate(NamedTuple):
    check: Callable[..., Any]
    blocks: tuple[str, ...]
    sees_args: bool

    def covers(self, name: str) -> bool:
        return any(name == pattern or fnmatchcase(name, pattern) for pattern in self.blocks)


class Agenda:
    def __init__(self) -> None:
        self.goals: dict[str, Goal] = {}
        self.gates: dict[str, Gate] = {}
        self.done: frozenset[str] = frozenset()
        self.revision = 0

    def goal(
        self,
        name: str,
        done: Callable[[Any], Any],
        requires: Iterable[str] = (),
        gates: Iterable[str] = (),
    ) -> Self:
        _check_name(name, "goal")
        check_callable(done, f"the check of goal {name!r}")
        goal = Goal(done, _names(requires, "requires"), _names(gates, "gates"))
        if missing := [other for other in goal.requires if other not in self.goals]:
            raise AgentValueError(f"goal {name!r} requires {missing}; declare those goals first")
        self.goals[name] = goal
        self.revision += 1
        return self

    def gate(self, name: str, check: Callable[..., Any], blocks: Iterable[str] = ()) -> Self:
        """While `check(state)` or `check(state, args)` is false, what `blocks` names is blocked."""
        _check_name(name, "gate")
        if name in self.gates:
            raise AgentValueError(f"there is already a gate {name!r}; give each its own name")
        check_callable(check, f"the check of gate {name!r}")
        required = [
            parameter
            for parameter in signature_of(check).parameters.values()
            if parameter.default is parameter.empty
            and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        self.gates[name] = Gate(check, _names(blocks, "blocks"), len(required) == 2)
        self.revision += 1
        return self

    def met(self, state: Any, skip: Collection[str] = ()) -> frozenset[str]:
        return frozenset(
            name
            for name, goal in self.goals.items()
            if name not in skip and call(f"the check of goal {name!r}", goal.done, state)
        )

    def earned(self, met: frozenset[str], done: frozenset[str]) -> frozenset[str]:
        """Of the goals whose checks hold, the new ones whose required goals are done."""
        gained: frozenset[str] = frozenset()
        for name, goal in self.goals.items() if met else ():
            if name in met and name not in done and (done | gained).issuperset(goal.requires):
                gained |= {name}
        return gained

    def reached(self, state: Any, done: frozenset[str]) -> frozenset[str]:
        return self.earned(self.met(state, done), done)

    def open(self, state: Any, done: frozenset[str]) -> list[str]:
        return [
            name
            for name, goal in self.goals.items()
            if name not in done and done.issuperset(goal.requires) and self.admits(state, name)
        ]

    def admits(self, state: Any, goal: str) -> bool:
        """Whether the goal's gates are open. One that reads arguments judges only actions."""
        own = self.goals[goal].gates
        if missing := [name for name in own if name not in self.gates]:
            raise AgentValueError(f"goal {goal!r} names the gates {missing}; add with agenda.gate")
        return all(
            call(f"gate {name!r}", gate.check, state)
            for name, gate in self.gates.items()
            if not gate.sees_args and (name in own or gate.covers(goal))
        )

    def closed_to(self, state: Any, action: Action) -> list[str]:
        return [
            name
            for name, gate in self.gates.items()
            if (gate.covers(action.name) or action.key in gate.blocks)
            and not call(f"gate {name!r}", gate.check, *(state, action.args)[: 1 + gate.sees_args])
        ]

    def report(self) -> dict[str, list[str]]:
        return {"goals": list(self.goals), "gates": list(self.gates), "done": sorted(self.done)}


def _check_name(name: str, what: str) -> None:
    if not isinstance(name, str) or not name:
        raise AgentTypeError(f"a {what}'s name must be text, not {name!r:.80}")


def _names(names: Iterable[str], what: str) -> tuple[str, ...]:
    listed = (
        tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    )
    if not all(isinstance(name, str) for name in listed):
        raise AgentTypeError(f'{what}= takes names, as in {what}=["pay"], not {names!r:.80}')
    return tuple(map(str, listed))
