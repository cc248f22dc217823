"""What schemas rule out before anything runs. Only what is certainly wrong is reported."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from agentic import strict_json
from agentic.errors import AgenticError
from agentic.inputs.conversion import convert_scalar
from agentic.inputs.document import (
    ALL_TYPES,
    Schema,
    SchemaDocument,
    is_secret,
    item_schemas,
    name_types,
    own_choices,
    own_types,
    property_schemas,
    type_of,
    unions,
)
from agentic.strict_json import Path, format_path
from agentic.text import suggest

# Past this many combinations of union branches, further unions are not looked at.
_MOST_FORMS = 256
_CONVERTS_TO = {"string": {"integer", "number", "boolean"}, "number": {"integer"}}


class RuledOut(AgenticError, LookupError):
    """No value of this shape has that key or index."""


class Shape:
    """What is known about a value from its checked schema. `Shape(None)` knows nothing."""

    def __init__(self, schema: Schema | None) -> None:
        root = True if schema is None else strict_json.copy(schema)
        self._expand: Callable[[], list[_Form]] = lambda: _forms(SchemaDocument(root), root)

    @classmethod
    def _of(cls, expand: Callable[[], list[_Form]]) -> Shape:
        shape = cls(None)
        shape._expand = expand
        return shape

    @classmethod
    def list_of(cls, item: Shape) -> Shape:
        return cls._built({"type": "array", "items": item})

    @classmethod
    def object_of(cls, fields: Mapping[str, Shape]) -> Shape:
        """An object with these fields and no others."""
        closed = {"type": "object", "additionalProperties": False}
        return cls._built({**closed, "properties": dict(fields), "required": list(fields)})

    @classmethod
    def _built(cls, schema: dict[str, Any]) -> Shape:
        return cls._of(lambda: [_Form(((SchemaDocument(True), schema),))])

    @cached_property
    def _forms(self) -> list[_Form]:
        return self._expand()

    @property
    def types(self) -> frozenset[str] | None:
        """The JSON types that it may have, or None for any. "number" includes integers."""
        types = self._types
        if types == ALL_TYPES:
            return None
        return types - {"integer"} if "number" in types else types

    @property
    def _types(self) -> frozenset[str]:
        return frozenset().union(*(form.types for form in self._forms))

    @property
    def required(self) -> frozenset[str]:
        """The fields that an object must be given: required, and without a default."""
        each = [form.required for form in self._forms if "object" in form.types]
        return frozenset.intersection(*each) if each else frozenset()

    @property
    def names(self) -> list[str]:
        return [name for form in self._forms for name in form.names]

    @property
    def identity(self) -> frozenset[int]:
        """The same wherever a recursive schema comes round again."""
        return frozenset(part for form in self._forms for part in form.identity)

    @property
    def is_secret(self) -> bool:
        return any(form.is_secret for form in self._forms)

    def needs_secret(self, seen: frozenset[frozenset[int]] = frozenset()) -> bool:
        """Whether every valid value holds a secret."""
        if self.identity in seen:
            return False
        return all(form.is_secret for form in self._forms) or (
            self.types == frozenset({"object"})
            and any(self.child(name).needs_secret(seen | {self.identity}) for name in self.required)
        )

    def child(self, key: str | int) -> Shape:
        """The shape of `value[key]`."""
        what = f"field {key!r}" if isinstance(key, str) else f"index {key}"
        forms = self._those("object" if isinstance(key, str) else "array", f"has no {what}")
        if found := [inner for form in forms for inner in form.child(key)]:
            return Shape._of(lambda: found)
        if isinstance(key, int):
            raise RuledOut(f"there is no {what}; the array is shorter than that")
        names = dict.fromkeys(name for form in forms for name in form.names if name != key)
        raise RuledOut(f"there is no {what}; {suggest(key, names)}")

    def item(self) -> Shape:
        """The shape of any one item of an array."""
        found = [inner for form in self._those("array", "is not a list") for inner in form.items()]
        return Shape._of(lambda: found) if found else Shape(None)

    def _those(self, kind: str, otherwise: str) -> list[_Form]:
        if forms := [form for form in self._forms if kind in form.types]:
            return forms
        raise RuledOut(f"the value is {name_types(self._types)}, which {otherwise}")

    def mismatch(self, consumer: Shape) -> str | None:
        """Why the consumer accepts no value of this shape, even after conversion, or None.

        Lists whose items cannot match count as a mismatch, although an empty one would pass.
        """
        return _mismatch(self._forms, consumer._forms, (), set())


@dataclass(frozen=True, eq=False)
class _Form:
    """One way through a schema's unions: subschemas that all apply."""

    parts: tuple[tuple[SchemaDocument, dict[str, Any]], ...]

    @cached_property
    def types(self) -> frozenset[str]:
        types = ALL_TYPES
        for _, part in self.parts:
            types &= own_types(part)
        return types

    @property
    def identity(self) -> tuple[int, ...]:
        return tuple(id(part) for _, part in self.parts)

    @property
    def is_secret(self) -> bool:
        return any(is_secret(part) for _, part in self.parts)

    @property
    def choices(self) -> list[Any] | None:
        listed = (own_choices(part) for _, part in self.parts)
        return next((choices for choices in listed if choices is not None), None)

    @property
    def names(self) -> list[str]:
        return [name for _, part in self.parts for name in part.get("properties", ())]

    @property
    def required(self) -> frozenset[str]:
        return frozenset(
            name for _, part in self.parts for name in part.get("required", ())
        ) - frozenset(
            name
            for document, part in self.parts
            for name, field in part.get("properties", {}).items()
            if not isinstance(field, Shape) and document.defaults(field)
        )

    def child(self, key: str | int) -> list[_Form]:
        applying = []
        for document, part in self.parts:
            if isinstance(key, str):
                applying += [_forms(document, field) for field in property_schemas(part, key)]
                continue
            leading, rest = item_schemas(part)
            if (key if key >= 0 else -key - 1) >= part.get("maxItems", float("inf")):
                return []
            if key >= 0:
                applying.append(_forms(document, leading[key] if key < len(leading) else rest))
        return self.items() if isinstance(key, int) and key < 0 else _all_of(applying)

    def items(self) -> list[_Form]:
        applying = []
        for document, part in self.parts:
            leading, rest = item_schemas(part)
            has_rest = part.get("maxItems", float("inf")) > len(leading)
            schemas = [*leading, rest] if has_rest else leading
            applying.append([form for schema in schemas for form in _forms(document, schema)])
        return _all_of(applying)


def _forms(document: SchemaDocument, schema: Schema | Shape) -> list[_Form]:
    if isinstance(schema, Shape):
        return schema._forms
    parts = document.parts(schema)
    applying = [[_Form(tuple((document, part) for part in parts))]]
    for part in parts:
        for branches in unions(part):
            applying.append([form for branch in branches for form in _forms(document, branch)])
    return _all_of(applying)


def _all_of(applying: Iterable[list[_Form]]) -> list[_Form]:
    forms = [_Form(())]
    for alternatives in applying:
        if len(forms) * len(alternatives) <= _MOST_FORMS:
            joined = (_Form(one.parts + other.parts) for one, other in product(forms, alternatives))
            forms = [form for form in joined if form.types]
    return forms


def _mismatch(given: list[_Form], wanted: list[_Form], path: Path, open_: set[Any]) -> str | None:
    if not given:
        return None
    reasons = []
    for producer, consumer in product(given, wanted):
        for kind in sorted(producer.types):
            if kind in consumer.types or _CONVERTS_TO.get(kind, set()) & consumer.types:
                # A pair met before is a recursive schema, or is reported where it was first met.
                if (pair := (producer.identity, consumer.identity, kind)) in open_:
                    return None
                open_.add(pair)
                if (reason := _clash(producer, consumer, kind, path, open_)) is None:
                    return None
                open_.remove(pair)
                reasons.append(reason)
    if reasons:
        return reasons[0]
    have, want = (frozenset().union(*(f.types for f in forms)) for forms in (given, wanted))
    return _at(path, f"it is {name_types(have)}, but {name_types(want)} is expected")


def _clash(producer: _Form, consumer: _Form, kind: str, path: Path, open_: set[Any]) -> str | None:
    if kind == "array":
        items, wanted = producer.items(), consumer.items()
        reason = _mismatch(items, wanted, (), open_) if wanted else None
        return reason and _at(path, f"in each item, {reason}")
    if kind == "object":
        for name in sorted(producer.required | consumer.required):
            field, wanted = producer.child(name), consumer.child(name)
            if not field and name in consumer.required:
                return _at(path, f"it has no field {name!r}, which is required")
            if field and not wanted:
                return _at(
                    path, f"its field {name!r} is not allowed; {suggest(name, consumer.names)}"
                )
            if reason := _mismatch(field, wanted, (*path, name), open_):
                return reason
    elif producer.choices is not None and consumer.choices is not None:
        values = [convert_scalar(value, consumer.types) for value in producer.choices]
        scalars = all(type_of(value) not in ("array", "object") for value in values)
        if scalars and not any(value in consumer.choices for value in (*values, *producer.choices)):
            have, want = map(strict_json.dumps, (producer.choices, consumer.choices))
            return _at(path, f"it is one of {have}, but one of {want} is expected")
    return None


def _at(path: Path, reason: str) -> str:
    return f"at {format_path(path)}, {reason}" if path else reason
