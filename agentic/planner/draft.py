"""From a model's draft to a plan document and its inputs.

Every value that the model wrote becomes an input, so none can be read as a directive.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from agentic import strict_json
from agentic.errors import PlanError, Problem
from agentic.planner.checking import GATE, INVALID
from agentic.planner.prompts import required_of
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.options import is_count
from agentic.text import suggest

_LONGEST_DRAFT = 50_000
# An input is stored two levels down, in the proposal's `inputs`.
_DEEPEST_INPUT = strict_json.MAX_DEPTH - 2
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_OUTPUTS = ({"from_step", "field"}, {"each_of_step", "field"})
_STEP = '{"task": NAME, "with": {PARAMETER: VALUE}}'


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
    if len(steps) > most:
        raise PlanError(f"the plan has {len(steps)} steps; the most is {most}")
    return steps


def _unused(name: str, taken: Any) -> str:
    stem = candidate = re.sub(r"\W", "_", name)[:100]
    number = 1
    while candidate in taken:
        number += 1
        candidate = f"{stem}_{number}"
    return candidate


def _is_output(value: Any) -> bool:
    return isinstance(value, dict) and set(value) in _OUTPUTS


class Conversion:
    """Gives `steps` and `inputs`, or raises `PlanError` with every problem of the draft's form."""

    def __init__(self, drafted: list[Any], catalog: Mapping[str, AnyDefinition]) -> None:
        self.steps: dict[str, Any] = {}
        self.inputs: dict[str, Any] = {}
        self._catalog = catalog
        self._ids: list[str] = []
        problems = []
        for number, step in enumerate(drafted, 1):
            name = step.get("task") if isinstance(step, dict) else None
            id = _unused(str(name) or "step", {"input", GATE, *self._ids})
            try:
                self.steps[id] = self._step(step)
            except PlanError as error:
                problems += [Problem(f"step {number}", str(p)) for p in error.problems]
            self._ids.append(id)
        if problems:
            raise PlanError(INVALID, problems)

    def _step(self, step: Any) -> dict[str, Any]:
        is_step = isinstance(step, dict) and set(step) <= {"task", "with"}
        if not is_step or not isinstance(given := step.get("with", {}), dict):
            raise PlanError(f"must be {_STEP}, with no other key")
        if not isinstance(name := step.get("task"), str) or name not in self._catalog:
            shown = str(name)[:80]
            raise PlanError(f"there is no task {shown!r}; {suggest(shown, self._catalog)}")
        required, arguments, problems = required_of(self._catalog[name]), {}, []
        for parameter, value in given.items():
            try:
                if value is not None or parameter in required:
                    arguments[parameter] = self._value(parameter, value)
            except (PlanError, strict_json.NotJson) as error:
                problems.append(Problem(parameter, str(error)))
        if problems:
            raise PlanError(INVALID, problems)
        # In order, so that nothing follows a step that failed or was rejected.
        after = {"after": self._ids[-1:]} if self._ids else {}
        return {"task": name, "with": arguments, **after}

    def _value(self, parameter: str, value: Any) -> Any:
        if _is_output(value):
            return self._output(value)
        if isinstance(value, list) and any(map(_is_output, value)):
            return [self._value(parameter, item) for item in value]
        data = _data(value)
        strict_json.check(data, _DEEPEST_INPUT)
        same = strict_json.canonical(data)
        others = {key for key, old in self.inputs.items() if strict_json.canonical(old) != same}
        name = _unused(parameter or "value", others)
        self.inputs[name] = data
        return {"$from": f"input.{name}"}

    def _output(self, value: dict[str, Any]) -> dict[str, Any]:
        number, field = (
            value["from_step" if "from_step" in value else "each_of_step"],
            value["field"],
        )
        if not is_count(number) or number > len(self._ids):
            earlier = f"use 1 to {len(self._ids)}" if self._ids else "write the value itself"
            raise PlanError(f"{number!r} is not the number of an earlier step; {earlier}")
        if not isinstance(field, str):
            raise PlanError('field must be text, or "" for the whole output')
        reference = {"$from": self._ids[number - 1] + (f".{field}" if field else "")}
        return reference if "from_step" in value else {"$each": reference}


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
        if "$from" in value or _is_output(value):
            raise PlanError('only a parameter or list item can be {"from_step": 1, "field": ""}')
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        _require_plain(item)
