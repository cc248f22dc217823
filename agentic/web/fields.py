"""Form fields from a JSON Schema, and JSON values from what was typed in them."""

from __future__ import annotations

import json
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentic import strict_json
from agentic.errors import InputError, Problem
from agentic.inputs.document import ALL_TYPES, Document, own_choices, own_types, unions
from agentic.web.rendering import as_json, visible

_LONGEST_EDITABLE = 10_000
_MOST_BRANCHES = 32
_ABSENT: Any = object()


@dataclass
class Field:
    # The input's name in the form; and the value's key, or None for a whole answer.
    name: str
    key: str | None
    # text, lines, number, choice, json or any; secret and large are not editable.
    widget: str
    original: str
    description: str = ""
    # Each option's JSON and its label.
    options: dict[str, str] = field(default_factory=dict)
    types: frozenset[str] = frozenset()
    is_required: bool = False
    text: str = ""
    errors: list[str] = field(default_factory=list)

    @property
    def is_changed(self) -> bool:
        """By text, so that a value that nobody touched is never parsed and sent back."""
        return self.text != self.original

    def value(self) -> Any:
        if self.widget in ("text", "lines"):
            return self.text
        if "null" in self.types and self.widget != "json" and not self.text.strip():
            return None
        try:
            value = strict_json.parse(self.text)
        except strict_json.NotJson as error:
            if self.widget == "any":
                return self.text
            raise ValueError(_EXPECTED.get(self.widget, f"This is not JSON: {error}")) from None
        if self.widget == "number" and type(value) not in (int, float):
            raise ValueError(_EXPECTED["number"])
        # As a number, "1.10" would read back as 1.1.
        is_lossy = isinstance(value, int | float) and strict_json.dumps(value) != self.text
        return self.text if self.widget == "any" and is_lossy else value

    def refuse(self, problem: Problem) -> None:
        self.errors.append(problem.message if problem.path == self.key else str(problem))

    def owns(self, problem: Problem) -> bool:
        return self.key is None or f"{problem.path}.".startswith((f"{self.key}.", f"{self.key}["))


_EXPECTED = {"number": "Enter a number, such as 12 or 12.5", "choice": "Choose one"}


def parameter_fields(
    prefix: str, schema: Any, values: Mapping[str, Any], secrets: Container[str]
) -> list[Field]:
    document, root = _document(schema)
    declared = _properties(document, root)
    fields = []
    for number, key in enumerate({**values, **declared}):
        name, value = f"{prefix}{number}", values.get(key, _ABSENT)
        if key in secrets:
            fields.append(Field(name, key, "secret", as_json(value), text=as_json(value)))
        else:
            fields.append(_field(name, key, document, declared.get(key, True), value))
    return fields


def answer_fields(prefix: str, schema: Any) -> list[Field]:
    """One for each property of an object, or one for the whole answer."""
    document, root = _document(schema)
    if not (declared := _properties(document, root)):
        return [_field(f"{prefix}0", None, document, root, _ABSENT)]
    required = {key for part in document.parts(root) for key in part.get("required", ())}
    fields = [
        _field(f"{prefix}{number}", key, document, inner, _ABSENT)
        for number, (key, inner) in enumerate(declared.items())
    ]
    for one in fields:
        one.is_required = one.key in required
    return fields


def fill(fields: list[Field], form: Mapping[str, str]) -> None:
    for one in fields:
        if one.widget not in ("secret", "large"):
            one.text = form.get(one.name, one.original)


def changed_values(fields: list[Field]) -> dict[str, Any]:
    values, problems = {}, []
    for one in fields:
        if one.is_changed:
            try:
                values[one.key or ""] = one.value()
            except ValueError as error:
                problems.append(Problem(one.key or "", str(error)))
    if problems:
        raise InputError("what was typed is not valid", problems)
    return values


def answer_value(fields: list[Field]) -> Any:
    values = changed_values(fields)
    if fields[0].key is not None:
        return values
    if not values and fields[0].options != {"null": "(none)"}:
        raise InputError("Give an answer first")
    return values.get("")


def _document(schema: Any) -> tuple[Document, Any]:
    root = True if schema is None else schema
    return Document(root), root


def _properties(document: Document, schema: Any) -> dict[str, Any]:
    parts = document.parts(schema)
    return {key: inner for part in parts for key, inner in part.get("properties", {}).items()}


def _branches(document: Document, schema: Any) -> Iterator[list[dict[str, Any]]]:
    """The schema's alternatives, each as the parts that apply to it."""
    parts = document.parts(schema)
    union = next((branches for part in parts for branches in unions(part)), None)
    if union is None or len(union) > _MOST_BRANCHES:
        yield parts
    else:
        yield from ([*parts, *document.parts(branch)] for branch in union)


def _types(parts: list[dict[str, Any]]) -> frozenset[str]:
    return frozenset(ALL_TYPES).intersection(*map(own_types, parts))


def _choices(parts: list[dict[str, Any]]) -> list[Any] | None:
    if listed := next(filter(None, map(own_choices, parts)), None):
        return listed
    types = _types(parts)
    if not types <= {"boolean", "null"}:
        return None
    return [True, False] * ("boolean" in types) + [None] * ("null" in types)


def _label(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "(none)", True: "yes", False: "no"}[value]
    return visible(value) if isinstance(value, str) else as_json(value)


def _field(name: str, key: str | None, document: Document, schema: Any, value: Any) -> Field:
    branches = list(_branches(document, schema))
    types = frozenset[str]().union(*map(_types, branches))
    choices = [_choices(parts) for parts in branches]
    widget = _widget(types, value) if None in choices else "choice"
    options = {}
    if widget == "choice":
        listed = [choice for some in choices for choice in some or ()]
        options = {json.dumps(c): _label(c) for c in (*listed, value) if c is not _ABSENT}
        text = "" if value is _ABSENT else json.dumps(value)
    elif value is _ABSENT or (value is None and widget != "json"):
        text = ""
    else:
        text = value if widget in ("text", "lines") else as_json(value)
    if len(text) > _LONGEST_EDITABLE:
        widget = "large"
    said = (part["description"] for part in document.parts(schema) if "description" in part)
    return Field(name, key, widget, text, str(next(said, "")), options, types, text=text)


def _widget(types: frozenset[str], value: Any) -> str:
    if isinstance(value, str):
        # A browser would change or hide a control character, so JSON spells it out.
        return "json" if visible(value) != value else "lines" if "\n" in value else "text"
    if type(value) in (int, float):
        return "number"
    if value is not _ABSENT and value is not None:
        return "json"
    if types == ALL_TYPES:
        return "any"
    if types - {"null"} <= {"integer", "number"}:
        return "number"
    return "text" if "string" in types and not types & {"object", "array"} else "json"
