"""A type hint's way to JSON and back. Hints made of JSON's own types need no pydantic."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from functools import cached_property
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import Refused, fresh_json, is_record, undescribed
from agentic.strict_json import Path

if TYPE_CHECKING:
    from agentic.inputs.typed import Mode, Typed

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_EXACT_IN_A_FLOAT = 2**53


class _NeedsPydantic(Exception):
    pass


def _plain_schema(hint: Any) -> dict[str, Any]:
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any or hint is object:
        return {}
    if isinstance(hint, type) and hint in _TYPES:
        return {"type": _TYPES[hint]}
    if origin is list and len(arguments) < 2:
        return {"type": "array", "items": _plain_schema(arguments[0] if arguments else Any)}
    if origin is dict and (not arguments or arguments[:-1] == (str,)):
        values = _plain_schema(arguments[1] if arguments else Any)
        return {"type": "object", "additionalProperties": values or True}
    if origin in (typing.Union, UnionType):
        return {"anyOf": [_plain_schema(argument) for argument in arguments]}
    raise _NeedsPydantic


def _scalar(hint: Any) -> type | None:
    return hint if isinstance(hint, type) and hint in _TYPES else None


def _give_up(value: Any, path: Path) -> Any:
    raise Refused([])


def self_described(value: Any, path: Path) -> Any:
    if not is_record(value):
        raise Refused.at(path, undescribed(value))
    from agentic.inputs.typed import dump_record

    return dump_record(value, path)


def json_copy(value: Any) -> Any:
    """A copy of a value that is JSON already. Raises `Refused` for any other."""
    return fresh_json(value, _give_up)


class Codec:
    """Every method, and the constructor, raises `Refused`."""

    def __init__(self, hint: Any, mode: Mode, namespace: Mapping[str, Any]) -> None:
        hint = NoneType if hint is None else hint
        try:
            self.schema = _plain_schema(hint)
        except _NeedsPydantic:
            from agentic.inputs.typed import Typed

            self.typed: Typed | None = Typed(hint, mode, namespace)
            self.schema = self.typed.schema
        else:
            self.typed = None
        # The class of a value, or of a list's items, that needs no conversion and no closer look.
        self._scalar = _scalar(hint)
        is_list = typing.get_origin(hint) is list and self.typed is None
        self._items = set(map(_scalar, typing.get_args(hint))) if is_list else None

    @cached_property
    def _validator(self) -> InputValidator:
        return InputValidator(self.schema, trusted=True)

    def load(self, value: Any) -> Any:
        if self.typed is not None:
            return self.typed.load(value)
        if type(value) is self._scalar:
            return value
        if type(value) is list and self._items and self._items.issuperset(map(type, value)):
            return value.copy()
        if self.schema and (problems := self._validator.problems(value)):
            raise Refused(problems)
        return _with_number_types(value, self.schema)

    def dump(self, value: Any) -> Any:
        if self.typed is None:
            dumped = fresh_json(value, self_described)
            exact = type(dumped) is self._scalar
            if self.schema and not exact and (problems := self._validator.problems(dumped)):
                raise Refused(problems)
            return dumped
        try:
            dumped = json_copy(value)
        except Refused:
            pass
        else:
            if problems := self.typed.secrets.problems(dumped):
                raise Refused(problems)
            self.typed.load(dumped)
            return dumped
        return self.typed.dump(value)


def _with_number_types(value: Any, schema: Any) -> Any:
    """A copy of a valid value, with 3 as 3.0 under a `float` hint and 3.0 as 3 under `int`."""
    if schema is True or not schema or value is None or isinstance(value, str | bool):
        return strict_json.copy(value)
    branches = schema.get("anyOf", [schema])
    types = [branch.get("type") for branch in branches]
    if None in types:
        return strict_json.copy(value)
    if isinstance(value, int):
        return value if "integer" in types or abs(value) > _EXACT_IN_A_FLOAT else float(value)
    if isinstance(value, float):
        return value if "number" in types else int(value)
    kind = "array" if isinstance(value, list) else "object"
    if types.count(kind) != 1:
        return strict_json.copy(value)
    branch = branches[types.index(kind)]
    if isinstance(value, list):
        return [_with_number_types(item, branch["items"]) for item in value]
    values = branch["additionalProperties"]
    return {key: _with_number_types(item, values) for key, item in value.items()}
