"""Defaults and lossless conversion. What needs neither is returned as the same object."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from agentic import strict_json
from agentic.inputs.document import (
    Schema,
    SchemaDocument,
    item_schemas,
    own_types,
    property_schemas,
    unions,
)
from agentic.inputs.placeholders import HIDDEN, is_masked, shallow_copy
from agentic.inputs.traits import DEFAULT_TRAITS, given_traits, unset_in, with_unset

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_NEVER_CONVERTED: frozenset[type] = frozenset({int, bool, type(None), type(HIDDEN)})
_EVERY_CLASS = _NEVER_CONVERTED | {str, float, dict, list}
_FROM_TEXT = ("integer", "number", "boolean")
_BRANCHING = frozenset({"anyOf", "oneOf", "if", "dependentSchemas"})
# In subschemas. A schema's references can lead deeper than Python's stack goes.
_LOOK_AHEAD = 8
_BOOLEANS = {"true": True, "false": False}

# The properties whose defaults are being filled in: a recursive default must not go on for ever.
_Filling = tuple[int, ...]


class _Fields(NamedTuple):
    """What an object's schema does to its fields, worked out once."""

    # The classes that are never converted: by a field's name, and for any other name.
    kept: dict[str, frozenset[type]]
    kept_by_others: frozenset[type]
    # A field's name, schema and default.
    defaults: list[tuple[str, Any, Any]]


def convert_scalar(value: Any, types: frozenset[str]) -> Any:
    """The value as one of the types if that loses nothing, else the value itself."""
    if isinstance(value, float):
        whole = "integer" in types and "number" not in types and value.is_integer()
        return int(value) if whole and Decimal(repr(value)) == int(value) else value
    if not isinstance(value, str) or "string" in types:
        return value
    if "boolean" in types and value in _BOOLEANS:
        return _BOOLEANS[value]
    is_integer = _INTEGER.fullmatch(value)
    if "number" not in types:
        return int(value) if is_integer and "integer" in types else value
    if _NUMBER.fullmatch(value) and math.isfinite(number := float(value)):
        if is_integer:
            return int(value) if number == int(value) else value
        if Decimal(repr(number)) == Decimal(value):
            return number
    return value


class Converter:
    """With `notes_unset`, a default that is filled into a model is noted as not set."""

    def __init__(
        self, document: SchemaDocument, fits: Callable[[Any, Schema], bool], *, notes_unset: bool
    ) -> None:
        self._document = document
        self._fits = fits
        self._notes_unset = notes_unset
        self._kept: dict[int, frozenset[type]] = {}
        self._fields: dict[int, _Fields] = {}

    def _kept_by(self, schema: Schema, depth: int = 0) -> frozenset[type]:
        """The classes of the values that this schema never converts, however deep they are."""
        if (kept := self._kept.get(id(schema))) is None:
            if depth > _LOOK_AHEAD:
                return _NEVER_CONVERTED
            # What a recursive schema, or another thread, finds meanwhile is true of every schema.
            self._kept[id(schema)] = _NEVER_CONVERTED
            converted = self._converted_by(schema, depth + 1)
            kept = self._kept[id(schema)] = _EVERY_CLASS.difference(converted)
        return kept

    def _converted_by(self, schema: Schema, depth: int) -> Iterator[type]:
        def keep_all(schemas: list[Schema]) -> bool:
            return all(self._kept_by(each, depth) == _EVERY_CLASS for each in schemas)

        for part in self._document.parts(schema):
            types = own_types(part)
            if "string" not in types and not types.isdisjoint(_FROM_TEXT):
                yield str
            if "integer" in types and "number" not in types:
                yield float
            leading, rest = item_schemas(part)
            if not keep_all([*leading, rest]):
                yield list
            named, matched = part.get("properties", {}), part.get("patternProperties", {})
            fields = [*named.values(), *matched.values(), part.get("additionalProperties", True)]
            if not keep_all(fields) or any(map(self._document.defaults, named.values())):
                yield dict
            branches = [branch for union in unions(part) for branch in union]
            branches += part.get("then", True), part.get("else", True)
            for branch in (*branches, *part.get("dependentSchemas", {}).values()):
                yield from _EVERY_CLASS - self._kept_by(branch, depth)

    def _fields_of(self, schema: dict[str, Any]) -> _Fields:
        if (fields := self._fields.get(id(schema))) is None:
            named = schema.get("properties", {})
            kept = {name: self._kept_by(each) for name, each in named.items()}
            others = self._kept_by(schema.get("additionalProperties", True))
            if "patternProperties" in schema:
                kept, others = {}, _NEVER_CONVERTED
            defaults = [
                (name, each, default)
                for name, each in named.items()
                for default in self._document.defaults(each)[:1]
            ]
            fields = self._fields[id(schema)] = _Fields(kept, others, defaults)
        return fields

    def convert(self, value: Any, schema: Schema, filling: _Filling = ()) -> Any:
        if type(value) in self._kept_by(schema) or isinstance(schema, bool):
            return value
        parts = self._document.parts(schema)
        for part in parts:
            if isinstance(value, dict):
                value = self._object(value, part, filling)
            elif isinstance(value, list):
                value = self._array(value, part, filling)
            else:
                value = convert_scalar(value, own_types(part))
        for part in parts:
            if _BRANCHING.isdisjoint(part):
                continue
            for branches in unions(part):
                value = self._union(value, branches, filling)
            if "if" in part and not is_masked(value):
                branch = "then" if self._fits(value, part["if"]) else "else"
                value = self.convert(value, part.get(branch, True), filling)
            for name, dependent in part.get("dependentSchemas", {}).items():
                if isinstance(value, dict) and name in value:
                    value = self.convert(value, dependent, filling)
        return value

    def _object(self, value: dict[str, Any], schema: dict[str, Any], filling: _Filling) -> Any:
        changes = {}
        kept, kept_by_others, defaults = self._fields_of(schema)
        for name, item in value.items():
            if type(item) in kept.get(name, kept_by_others):
                continue
            converted = item
            for subschema in property_schemas(schema, name):
                converted = self.convert(converted, subschema, filling)
            if converted is not item:
                changes[name] = converted
        for name, subschema, default in defaults:
            if name in value or id(subschema) in filling:
                continue
            item = given_traits(strict_json.copy(default), subschema.get(DEFAULT_TRAITS, ()))
            item = self.convert(item, subschema, (*filling, id(subschema)))
            # `"default": null` on a string is common, and means "may be left out".
            if self._fits(item, subschema):
                changes[name] = item
        if not changes:
            return value
        # pydantic gives each class a title.
        is_noted = self._notes_unset and "title" in schema
        unset = unset_in(value).union(changes.keys() - value.keys() if is_noted else ())
        changed = shallow_copy(value)
        changed.update(changes)
        if is_masked(changed):
            changed.unset = unset
        return changed if is_masked(changed) else with_unset(changed, unset)

    def _array(self, value: list[Any], schema: dict[str, Any], filling: _Filling) -> Any:
        leading, rest = item_schemas(schema)
        if not leading and self._kept_by(rest).issuperset(map(type, value)):
            return value
        result = value
        for index, item in enumerate(value):
            converted = self.convert(
                item, leading[index] if index < len(leading) else rest, filling
            )
            if converted is not item:
                if result is value:
                    result = shallow_copy(value)
                result[index] = converted
        return result

    def _union(self, value: Any, branches: list[Schema], filling: _Filling) -> Any:
        if isinstance(value, dict | list):
            branches = self._document.candidates(branches, value)
            if len(branches) == 1:
                return self.convert(value, branches[0], filling)
        fitting = [branch for branch in branches if self._fits(value, branch)]
        results = []
        for branch in fitting or branches:
            converted = self.convert(value, branch, filling)
            if fitting and converted is value:
                return value
            if converted is not value:
                results.append((converted, branch))
        for converted, branch in results:
            if self._fits(converted, branch):
                return converted
        # Nothing fits. Converted, "-1" is reported as too small and not as a string.
        return results[0][0] if len(results) == 1 and not fitting else value
