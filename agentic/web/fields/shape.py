"""`Shape`: what a form needs to know of one part of a JSON Schema."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from agentic.inputs.document import (
    ALL_TYPES,
    DECIMAL_PATTERN,
    SchemaDocument,
    item_schemas,
    own_choices,
    own_types,
    type_of,
    unions,
)

ABSENT: Any = object()

_MOST_BRANCHES = 32
_OF_A_UNION = ("default", "description")
_IMPLYING = {"properties": "object", "items": "array"}
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "in steps of {}",
    "minLength": "{} or more characters",
    "maxLength": "up to {} characters",
    "minItems": "{} or more",
    "maxItems": "up to {}",
}

Parts = list[dict[str, Any]]


class Shape:
    def __init__(self, document: SchemaDocument, parts: Parts, branches: list[Parts]) -> None:
        self._document = document
        self._parts = parts
        # Its alternatives, each as the parts that apply to it.
        self._branches = branches
        self.types = frozenset[str]().union(*map(_types, branches))

    @classmethod
    def of(cls, schema: Any, document: SchemaDocument | None = None) -> Shape:
        schema = True if schema is None else schema
        document = document or SchemaDocument(schema)
        parts = document.parts(schema)
        return cls(document, parts, _branches(document, parts, []))

    @classmethod
    def like(cls, value: Any) -> Shape:
        """For another row of a list that has no schema."""
        return cls.of(_schema_like(value))

    @cached_property
    def variants(self) -> list[Shape]:
        """Its alternatives, but for null."""
        others = (parts for parts in self._branches if _types(parts) - {"null"})
        return [Shape(self._document, parts[::-1], [parts]) for parts in others]

    def alone(self) -> Shape:
        """A variant without the null, the default and the words of the union that it is in."""
        parts = [{k: v for k, v in p.items() if k not in _OF_A_UNION} for p in self._parts]
        parts.append({"type": sorted(self.types - {"null"})})
        return Shape(self._document, parts, [parts])

    @property
    def is_open(self) -> bool:
        return self.types == ALL_TYPES

    @property
    def is_decimal(self) -> bool:
        return bool(self.keyword("pattern") == DECIMAL_PATTERN)

    def keyword(self, name: str, otherwise: Any = None) -> Any:
        found = (part[name] for parts in self._branches for part in parts if name in part)
        return next(found, otherwise)

    def own(self, name: str, otherwise: Any = None) -> Any:
        """As `keyword`, but not from one of its alternatives."""
        return next((part[name] for part in self._parts if name in part), otherwise)

    @property
    def title(self) -> str:
        """Not that of a model which it refers to: two fields may share one."""
        return str(self._parts[0].get("title", "")) if self._parts else ""

    @cached_property
    def choices(self) -> list[Any] | None:
        found = list(map(_choices, self._branches))
        return None if None in found else [choice for some in found for choice in some or ()]

    @cached_property
    def properties(self) -> dict[str, Shape]:
        declared = (part.get("properties", {}) for part in self._all_parts)
        return {key: self._inner(inner) for some in declared for key, inner in some.items()}

    @cached_property
    def required(self) -> set[str]:
        return {key for part in self._all_parts for key in part.get("required", ())}

    @cached_property
    def other_properties(self) -> Shape:
        return self._inner(self.keyword("additionalProperties", True))

    @cached_property
    def items(self) -> tuple[list[Shape], Shape]:
        """Those of a tuple's places, and that of all other items."""
        listing = (part for part in self._all_parts if part.keys() & {"items", "prefixItems"})
        leading, rest = item_schemas(next(listing, {}))
        return list(map(self._inner, leading)), self._inner(rest)

    @property
    def limits(self) -> list[str]:
        if len(self.variants) > 1 and not self.is_decimal:
            return []
        found = ((words, self.keyword(name)) for name, words in _LIMITS.items())
        return [words.format(str(n).removesuffix(".0")) for words, n in found if n is not None]

    def fits(self, value: Any) -> bool:
        """By its type, its keys and its tags, which is enough to tell variants apart."""
        if type_of(value) not in self.types or value not in (self.choices or [value]):
            return False
        if not isinstance(value, dict):
            return True
        tags = ((value[k], it.choices) for k, it in self.properties.items() if k in value)
        has_room = bool(self.other_properties.types) or value.keys() <= self.properties.keys()
        is_tagged = all(choices is None or tag in choices for tag, choices in tags)
        return has_room and is_tagged and self.required <= value.keys()

    @property
    def _all_parts(self) -> Parts:
        return [part for parts in self._branches for part in parts]

    def _inner(self, schema: Any) -> Shape:
        return Shape.of(schema, self._document)


def _branches(document: SchemaDocument, parts: Parts, outer: Parts) -> list[Parts]:
    union = next((branches for part in parts for branches in unions(part)), None)
    if union is None or len(union) > _MOST_BRANCHES or len(outer) > _MOST_BRANCHES:
        return [[*outer, *parts]]
    inner = (_branches(document, document.parts(one), [*outer, *parts]) for one in union)
    return [branch for some in inner for branch in some]


def _types(parts: Parts) -> frozenset[str]:
    types = ALL_TYPES.intersection(*map(own_types, parts))
    implied = (kind for key, kind in _IMPLYING.items() if any(key in part for part in parts))
    return frozenset(implied) or types if types == ALL_TYPES else types


def _choices(parts: Parts) -> list[Any] | None:
    if listed := next(filter(None, map(own_choices, parts)), None):
        return listed
    types = _types(parts)
    if not types <= {"boolean", "null"}:
        return None
    return [True, False] * ("boolean" in types) + [None] * ("null" in types)


def _schema_like(value: Any) -> Any:
    if isinstance(value, dict):
        return {"type": "object", "properties": {k: _schema_like(v) for k, v in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": _schema_like(value[0]) if value else True}
    return True if value is None else {"type": type_of(value).replace("integer", "number")}
