"""From a model's draft to a plan document and its inputs.

Every value that the model wrote becomes an input, so none can be read as a directive.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from agentic import strict_json
from agentic.arguments import is_count
from agentic.errors import PlanError, Problem
from agentic.planner.checking import GATE, INVALID
from agentic.planner.conditions import COMPARISONS, unless_lost
from agentic.planner.prompts import required_of
from agentic.tasks.definition import AnyDefinition
from agentic.text import suggest

_LONGEST_DRAFT = 50_000
# An input is stored two levels down, in the proposal's `inputs`.
_DEEPEST_INPUT = strict_json.MAX_DEPTH - 2
_DEEPEST_CONDITION = 5
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_READS = ("from_step", "each_of_step", "from_inner_step", "from_item")
_STEP = '{"task": NAME, "with": {PARAMETER: VALUE}}'
_FAN_OUT = '{"for_each": LIST, "steps": [STEP]}'
_CONDITION = '{"value": {"from_step": 1, "field": "total"}, "is": "gt", "to": 100}'
ITEM = "item"


def read_steps(text: str, most: int) -> list[Any]:
    if len(text) > _LONGEST_DRAFT:
        raise PlanError(f"the reply has more than {_LONGEST_DRAFT} characters")
    fenced = _FENCED.fullmatch(text.strip())
    try:
        draft = strict_json.parse(fenced[1] if fenced else text)
    except strict_json.NotJson as error:
        raise PlanError(f"the reply is not JSON: {error}") from None
    steps = draft["steps"] if isinstance(draft, dict) and set(draft) == {"steps"} else None
    if not isinstance(steps, list):
        raise PlanError(f'the reply must be {{"steps": [{_STEP}]}}, with no other key')
    inner = (step.get("steps") for step in steps if isinstance(step, dict))
    if (total := len(steps) + sum(len(s) for s in inner if isinstance(s, list))) > most:
        raise PlanError(f"the plan has {total} steps; the most is {most}")
    return steps


def _unused(name: str, taken: Any) -> str:
    stem = candidate = re.sub(r"\W", "_", name)[:100]
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{stem}_{number}"
    return candidate


def _named(name: str, value: Any, known: dict[str, Any]) -> str:
    """Put the value among the others, under a name that only an equal one may share."""
    same = strict_json.canonical(value)
    others = {key for key, old in known.items() if strict_json.canonical(old) != same}
    known[name := _unused(name or "value", others)] = value
    return name


def _is_read(value: Any) -> bool:
    return isinstance(value, dict) and any(set(value) == {key, "field"} for key in _READS)


@contextmanager
def _noting(where: str, problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except PlanError as error:
        problems += [Problem(where, str(problem)) for problem in error.problems]
    except strict_json.NotJson as error:
        problems.append(Problem(where, str(error)))


class Conversion:
    """One list of steps: the draft's own, or those that a fan-out runs for each item."""

    def __init__(
        self, catalog: Mapping[str, AnyDefinition], outer: Conversion | None = None
    ) -> None:
        # The draft's values. In a fan-out: the references that hand values in from outside.
        self.inputs: dict[str, Any] = {}
        self._catalog = catalog
        self._outer = outer
        self._ids: list[str] = []
        # The steps that a condition may leave out.
        self._uncertain: set[str] = set()
        self._is_uncertain = False

    def steps(self, drafted: list[Any]) -> dict[str, Any]:
        """Raises `PlanError` with every problem of the draft's form."""
        steps: dict[str, Any] = {}
        problems: list[Problem] = []
        for number, step in enumerate(drafted, 1):
            is_fan_out = isinstance(step, dict) and "for_each" in step
            name = step.get("task") if isinstance(step, dict) else None
            id = _unused("each" if is_fan_out else str(name) or "step", {"input", GATE, *self._ids})
            self._is_uncertain = False
            with _noting(f"{'inner ' * bool(self._outer)}step {number}", problems):
                node = self._fan_out(step) if is_fan_out else self._task(step)
                steps[id] = node | self._order(step.get("when"))
            self._ids.append(id)
            if self._is_uncertain:
                self._uncertain.add(id)
        if problems:
            raise PlanError(INVALID, problems)
        return steps

    def _order(self, when: Any) -> dict[str, Any]:
        """Nothing follows a step that failed or was rejected. One that was left out is passed."""
        conditions = [] if when is None else [self._condition(when, 1)]
        self._is_uncertain |= bool(conditions)
        conditions += [unless_lost(id) for id in self._ids[-1:] if id in self._uncertain]
        order: dict[str, Any] = {}
        if certain := [id for id in self._ids if id not in self._uncertain]:
            order["after"] = certain[-1:]
        if conditions:
            order["when"] = {"all": conditions} if conditions[1:] else conditions[0]
        return order

    def _task(self, step: Any) -> dict[str, Any]:
        is_step = isinstance(step, dict) and set(step) <= {"task", "with", "when"}
        if not is_step or not isinstance(given := step.get("with", {}), dict):
            raise PlanError(f'must be {_STEP} or {_FAN_OUT}, with no other key but "when"')
        if not isinstance(name := step.get("task"), str) or name not in self._catalog:
            shown = str(name)[:80]
            raise PlanError(f"there is no task {shown!r}; {suggest(shown, self._catalog)}")
        required, arguments = required_of(self._catalog[name]), {}
        problems: list[Problem] = []
        for parameter, value in given.items():
            with _noting(parameter, problems):
                if value is not None or parameter in required:
                    arguments[parameter] = self._value(parameter, value, may_fan_out=True)
        if problems:
            raise PlanError(INVALID, problems)
        return {"task": name, "with": arguments}

    def _fan_out(self, step: dict[str, Any]) -> dict[str, Any]:
        if self._outer:
            raise PlanError("a for_each cannot be inside another")
        drafted = step.get("steps")
        if set(step) - {"for_each", "steps", "when"} or not (isinstance(drafted, list) and drafted):
            raise PlanError(f'must be {_FAN_OUT}, with a step or more, and no other key but "when"')
        inner = Conversion(self._catalog, self)
        inner.inputs[ITEM] = {"$each": self._value("items", step["for_each"])}
        steps = inner.steps(drafted)
        # An item whose steps are all left out leaves the fan-out out too.
        self._is_uncertain |= inner._uncertain == set(steps)
        return {"plan": {"steps": steps}, "with": inner.inputs}

    def _condition(self, node: Any, depth: int) -> dict[str, Any]:
        keys = set(node) if isinstance(node, dict) else set()
        if depth > _DEEPEST_CONDITION:
            raise PlanError(f"a condition is nested at most {_DEEPEST_CONDITION} deep")
        if keys == {"not"}:
            return {"not": self._condition(node["not"], depth + 1)}
        if keys in ({"all"}, {"any"}):
            [(word, parts)] = node.items()
            if not (isinstance(parts, list) and parts):
                raise PlanError(f'"{word}" takes a list of one or more conditions')
            return {word: [self._condition(part, depth + 1) for part in parts]}
        if keys != {"value", "is", "to"} or not _is_read(node["value"]):
            raise PlanError(f'a condition must be like {_CONDITION}, or "all", "any" or "not"')
        if not isinstance(comparison := node["is"], str) or comparison not in COMPARISONS:
            raise PlanError(f'a condition\'s "is" must be one of {", ".join(COMPARISONS)}')
        subject = self._value("value", node["value"])
        name = f"{node['value']['field'] or 'value'}_{comparison}"
        return {**subject, comparison: self._value(name, node["to"])}

    def _value(self, name: str, value: Any, *, may_fan_out: bool = False) -> Any:
        if _is_read(value):
            if "each_of_step" not in value:
                return self._read(name, value)
            if not may_fan_out:
                raise PlanError("each_of_step must be a whole parameter; here, use from_step")
            whole = {"from_step": value["each_of_step"], "field": value["field"]}
            return {"$each": self._read(name, whole)}
        if isinstance(value, list) and any(map(_is_read, value)):
            return [self._value(name, item) for item in value]
        if self._outer:
            return self._handed_in(name, self._outer._value(name, value))
        data = _data(value)
        strict_json.check(data, _DEEPEST_INPUT)
        return {"$from": f"input.{_named(name, data, self.inputs)}"}

    def _handed_in(self, name: str, reference: Any) -> dict[str, Any]:
        return {"$from": f"input.{_named(name, reference, self.inputs)}"}

    def _read(self, name: str, value: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(field := value["field"], str):
            raise PlanError('field must be text, or "" for the whole output')
        [(kind, number)] = [item for item in value.items() if item[0] != "field"]
        if self._outer and kind == "from_step":
            return self._handed_in(name, self._outer._read(name, value))
        if not self._outer and kind != "from_step":
            raise PlanError(f"{kind} is only for the steps of a for_each")
        if kind == "from_item":
            if number is not True:
                raise PlanError('write {"from_item": true, "field": ""}')
            source = f"input.{ITEM}"
        elif not is_count(number) or number > len(self._ids):
            earlier = f"use 1 to {len(self._ids)}" if self._ids else "write the value itself"
            raise PlanError(f"{number!r} is not the number of an earlier step; {earlier}")
        else:
            source = self._ids[number - 1]
            self._is_uncertain |= source in self._uncertain
        return {"$from": source + (f".{field}" if field[:1] not in "[" else field)}


def _data(value: Any) -> Any:
    if isinstance(value, list):
        return [_data(item) for item in value]
    if isinstance(value, dict) and set(value) == {"json"} and isinstance(value["json"], str):
        value = strict_json.parse(value["json"])
    _require_plain(value)
    return value


def _require_plain(value: Any) -> None:
    """As data these would be harmless, but not what the model meant or an approver would read."""
    if isinstance(value, dict):
        if "$secret" in value:
            raise PlanError("a drafted plan cannot name a secret")
        if "$from" in value or _is_read(value):
            raise PlanError('only a parameter or list item can be {"from_step": 1, "field": ""}')
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _require_plain(item)
