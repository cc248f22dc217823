"""The catalog as a model sees it: in words, and as a schema that constrains its reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from agentic import strict_json
from agentic.errors import Problem
from agentic.inputs.compatibility import Shape
from agentic.planner.conditions import COMPARISONS
from agentic.tasks.definition import AnyDefinition

_RULES = """\
You turn a goal into a plan: a list of steps that run in order, each calling one task.
Reply with JSON alone: {"steps": [{"task": NAME, "with": {PARAMETER: VALUE}}]}
A VALUE is one of:
- a string, number, boolean or list, taken from the goal;
- {"from_step": 1, "field": "a.b"}: a field of an earlier step's output; steps count from 1, \
and the field "" is the whole output;
- {"each_of_step": 1, "field": ""}: such a list; the task runs once for each item;
- {"json": "..."}: an object, written as JSON text;
- null, to leave out an optional parameter.
A step with "when": CONDITION runs only if that holds; so do the steps that read its output.
A CONDITION is {"value": {"from_step": 1, "field": "total"}, "is": "gt", "to": VALUE}, \
with eq, ne, gt, ge, lt, le or in; or {"all": [CONDITION]}, {"any": [CONDITION]} or \
{"not": CONDITION}.
The step {"for_each": LIST, "steps": [STEP]} runs its inner steps for each item of a list, and \
counts as one step. In them, {"from_item": true, "field": ""} is the item or a field of it, and \
{"from_inner_step": 1, "field": ""} is an earlier inner step's output.
Use only the steps that the goal needs. \
If the tasks cannot meet the goal, reply {"steps": []}.

Tasks:"""
_AGAIN = 'Write a plan that meets every note. If a note wants nothing done, reply {"steps": []}.'
_LONGEST_QUOTE = 8000
_SCALARS = ("string", "integer", "number", "boolean")
_PROBLEMS_SENT, _LONGEST_PROBLEM = 10, 400


class Rejection(TypedDict):
    plan: str  # in words
    note: str


def opening(
    goal: str, catalog: Mapping[str, AnyDefinition], rejections: Sequence[Rejection]
) -> list[dict[str, str]]:
    lines = [_RULES]
    for name, task in catalog.items():
        lines.append(f"- {name}: {task.description}")
        lines.append(f"  parameters: {strict_json.dumps(task.input_schema)}")
        if task.output_schema is not None:
            lines.append(f"  output: {strict_json.dumps(task.output_schema)}")
    asked = [goal]
    for rejection in rejections:
        plan, note = rejection["plan"][:_LONGEST_QUOTE], rejection["note"][:_LONGEST_QUOTE]
        asked.append(f"A person rejected this plan:\n{plan}\nTheir note: {note}")
    if rejections:
        asked.append(_AGAIN)
    return [
        {"role": "system", "content": "\n".join(lines)},
        {"role": "user", "content": "\n\n".join(asked)},
    ]


def repair(draft: str, problems: list[Problem]) -> list[dict[str, str]]:
    listed = "".join(f"- {str(p)[:_LONGEST_PROBLEM]}\n" for p in problems[:_PROBLEMS_SENT])
    return [
        {"role": "assistant", "content": draft},
        {"role": "user", "content": f"That plan has problems:\n{listed}Write all of it again."},
    ]


def parameters_of(task: AnyDefinition) -> dict[str, Any]:
    schema = task.input_schema
    declared = schema.get("properties", {}) if isinstance(schema, dict) else {}
    return dict.fromkeys(task.function.hints.names, True) | declared


def required_of(task: AnyDefinition) -> frozenset[str]:
    return task.function.hints.required | Shape(task.input_schema).required


def draft_schema(catalog: Mapping[str, AnyDefinition]) -> dict[str, Any]:
    """Strict mode wants closed objects with every key required, and knows few keywords.

    So a task's own schema gives only the types here. The check applies the rest.
    """
    calls, arguments, when = [], {}, {"when": _ref("condition")}
    for index, (name, task) in enumerate(catalog.items()):
        arguments[f"with_{index}"] = _arguments(task)
        call = {"task": {"type": "string", "enum": [name]}, "with": _ref(f"with_{index}")}
        calls += [_closed(**call), _closed(**call, **when)]
    number, text = {"type": "integer"}, {"type": "string"}
    single = [{"type": ["string", "number", "boolean", "null"]}, _ref("json"), _ref("output")]
    listed = _list({"anyOf": single})
    fan_out = {"for_each": {"anyOf": [listed, _ref("output")]}, "steps": _list(_ref("call"))}
    comparison = {
        "value": _ref("output"),
        "is": {"type": "string", "enum": list(COMPARISONS)},
        "to": {"anyOf": [*single, listed]},
    }
    conditions = _list(_ref("condition"))
    joined = [{"all": conditions}, {"any": conditions}, {"not": _ref("condition")}]
    reads = {"from_step": number, "from_inner_step": number, "from_item": {"type": "boolean"}}
    step = {"anyOf": [_ref("call"), _closed(**fan_out), _closed(**fan_out, **when)]}
    return _closed(steps=_list(step)) | {
        "$defs": {
            "call": {"anyOf": calls},
            "condition": {"anyOf": [_closed(**form) for form in (comparison, *joined)]},
            "output": {
                "anyOf": [_closed(**{key: kind}, field=text) for key, kind in reads.items()]
            },
            "each": _closed(each_of_step=number, field=text),
            "json": _closed(json=text),
            **arguments,
        }
    }


def _ref(name: str) -> dict[str, Any]:
    return {"$ref": f"#/$defs/{name}"}


def _list(item: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def _closed(**properties: Any) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _arguments(task: AnyDefinition) -> dict[str, Any]:
    required, choices = required_of(task), {}
    for name, schema in parameters_of(task).items():
        absent = [] if name in required else [{"type": "null"}]
        choices[name] = {"anyOf": [*_values(schema), _ref("each"), *absent]}
    return _closed(**choices)


def _values(schema: Any, in_list: bool = False) -> list[dict[str, Any]]:
    known = schema if isinstance(schema, dict) else {}
    kind, names = known.get("type"), known.get("enum")
    written: list[dict[str, Any]]
    if names and all(isinstance(name, str) for name in names):
        written = [{"type": "string", "enum": names}]
    elif kind in _SCALARS:
        written = [{"type": kind}]
    elif kind == "array" and not in_list:
        written = [{"type": "array", "items": {"anyOf": _values(known.get("items"), True)}}]
    else:
        written = [{"type": ["string", "number", "boolean"]}, _ref("json")]
    return [*written, _ref("output")]
