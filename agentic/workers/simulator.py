"""Predictions from declarative rules."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentic import strict_json
from agentic.blackboard import Kernel, Role, Slot
from agentic.blackboard.payloads import PROPOSALS
from agentic.stores.checks import check_name, checked_confidence, is_number
from agentic.tasks.options import is_names
from agentic.text import suggest
from agentic.workers.worker import BaseWorker, View, WorkerError

# A record's kind, to the tests on its payload: `{"temperature": {"value__gt": 90}}`.
Conditions = dict[str, dict[str, Any]]

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "ne": operator.ne,
}


@dataclass
class SimRule:
    """If every condition holds, `action_type` is expected to go well (0 or more) or badly."""

    action_type: str
    """The `type` of the action that it predicts for."""
    expected_outcome: float
    """Below 0, it blocks an action that requires a prediction."""
    requires_beliefs: list[str] = field(default_factory=list)
    """The beliefs without which the kernel refuses the prediction."""
    percept_conditions: Conditions = field(default_factory=dict)
    """For each kind of percept, tests of its fields, such as `{"amount__gt": 500}`."""
    belief_conditions: Conditions = field(default_factory=dict)
    """For each kind of belief, tests of its fields."""
    confidence: float = 0.8
    """The prediction's confidence, from 0 to 1."""

    def __post_init__(self) -> None:
        check_name(self.action_type, "a rule's action_type")
        checked_confidence(self.confidence, "a rule's confidence")
        outcome, beliefs = self.expected_outcome, self.requires_beliefs
        if not (is_number(outcome) and math.isfinite(outcome)):
            raise WorkerError(f"expected_outcome must be a finite number, not {outcome!r}")
        if not (isinstance(beliefs, list | tuple) and is_names(tuple(beliefs))):
            raise WorkerError('requires_beliefs must be a list of kinds, such as ["overheating"]')
        _check_conditions(self.percept_conditions, "percept_conditions")
        _check_conditions(self.belief_conditions, "belief_conditions")

    def matches(self, view: View) -> bool:
        """Whether the view meets every condition."""
        return _all_hold(self.percept_conditions, view.get("percepts", {})) and _all_hold(
            self.belief_conditions, view.get("beliefs", {})
        )


def _check_conditions(conditions: Conditions, name: str) -> None:
    if not isinstance(conditions, dict) or not all(
        isinstance(tests, dict) and kind != PROPOSALS for kind, tests in conditions.items()
    ):
        raise WorkerError(f'{name} must map kinds to tests, as {{"heat": {{"value__gt": 90}}}}')
    strict_json.check(conditions)
    for tests in conditions.values():
        for test, expected in tests.items():
            _, has_operator, op = test.rpartition("__")
            if has_operator and op not in _OPERATORS:
                raise WorkerError(f"{test!r} has an unknown operator; {suggest(op, _OPERATORS)}")
            if has_operator and op != "ne" and not isinstance(expected, int | float | str):
                raise WorkerError(f"{test!r} needs a number or text to compare, not {expected!r}")


def _all_hold(conditions: Conditions, slot: dict[str, Any]) -> bool:
    return all(
        kind in slot and all(_holds(slot[kind], test, value) for test, value in tests.items())
        for kind, tests in conditions.items()
    )


def _holds(payload: dict[str, Any], test: str, expected: Any) -> bool:
    name, has_operator, op = test.rpartition("__")
    if not has_operator:
        return bool(payload.get(test) == expected)
    if name not in payload or (payload[name] is None and op != "ne"):
        return False
    try:
        return bool(_OPERATORS[op](payload[name], expected))
    except TypeError:
        # As "no match", it would silence a warning and leave a favourable rule standing.
        found = type(payload[name]).__name__
        raise WorkerError(
            f"{test!r} cannot compare a {found} with {expected!r}; record the field as that type"
        ) from None


@dataclass
class SimulatorWorker(BaseWorker):
    """Once a belief is committed, predicts by every rule that matches. One time, until `reset`."""

    worker_id: str = "simulator"
    role: Role = "planner"
    reads: frozenset[Slot] = frozenset({"percepts", "beliefs"})
    writes: frozenset[Slot] = frozenset({"predictions"})
    rules: list[SimRule] = field(default_factory=list)
    """The rules that it predicts by."""
    _done: bool = field(default=False, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.rules, list | tuple) or not all(
            isinstance(rule, SimRule) for rule in self.rules
        ):
            raise WorkerError('rules must be a list of SimRule, such as [SimRule("alert", 1.0)]')

    def reset(self) -> None:
        """Let it predict again."""
        self._done = False

    def should_activate(self, view: View) -> bool:
        """Whether a belief is committed, and it has not predicted yet."""
        return not self._done and any(kind != PROPOSALS for kind in view.get("beliefs", {}))

    def step(self, kernel: Kernel, trace_id: str, view: View) -> bool:
        """Predict by each rule that matches, unless the view has that prediction."""
        self._done = True
        known = view.get("predictions", {})
        matching = [
            rule
            for rule in self.rules
            if f"pred_{rule.action_type}" not in known and rule.matches(view)
        ]
        # The worst outcome comes last, and so is current. No reader sees the others alone.
        matching.sort(key=lambda rule: -rule.expected_outcome)
        with kernel.store.transaction(trace_id):
            committed = [_predict(rule, kernel, trace_id) for rule in matching]
        return any(committed)


def _predict(rule: SimRule, kernel: Kernel, trace_id: str) -> bool:
    payload = {
        "action_type": rule.action_type,
        "expected_outcome": rule.expected_outcome,
        "requires_beliefs": list(rule.requires_beliefs),
        "rule_conditions": {
            "percept_conditions": rule.percept_conditions,
            "belief_conditions": rule.belief_conditions,
        },
    }
    tested = [
        *(kernel.store.latest(trace_id, kind, "percepts") for kind in rule.percept_conditions),
        *(kernel.store.latest(trace_id, kind, "beliefs") for kind in rule.belief_conditions),
    ]
    proposal_id = kernel.append(
        "planner",
        "predictions",
        "PROPOSE",
        f"pred_{rule.action_type}",
        payload,
        trace_id,
        input_refs=[record.id for record in tested if record],
        confidence=rule.confidence,
    )
    return kernel.commit_prediction(proposal_id, trace_id)[0]
