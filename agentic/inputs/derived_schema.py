"""pydantic's JSON Schemas, adjusted to say what is really stored and loaded."""

import re
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import typing_extensions
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from agentic.files.hints import adapter_with_tables
from agentic.inputs.document import DECIMAL, DECIMAL_PATTERN
from agentic.inputs.patterns import UNICODE, is_regex
from agentic.inputs.values import Refused, json_problems

_RELOADABLE = (date, time, timedelta, Decimal, Enum, PurePath, UUID)
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of")
_DIGITS = ("max_digits", "decimal_places")
_Json = dict[str, Any]


def adapter_for(hint: Any, namespace: Mapping[str, Any]) -> TypeAdapter[Any]:
    if sys.version_info < (3, 12):
        _admit_typed_dicts(hint, namespace, set())
    return adapter_with_tables(hint, namespace)


def json_name(name: str, alias: Any) -> str:
    """A field's one name in JSON: the first plain name that it is validated by."""
    if hasattr(alias, "convert_to_aliases"):
        alias = alias.convert_to_aliases()
    for choice in alias if isinstance(alias, list) else [[alias]]:
        if isinstance(choice, list) and len(choice) == 1 and isinstance(choice[0], str):
            return choice[0]
    return name


class StoredSchema(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def json_or_python_schema(self, schema: Any) -> _Json:
        result = super().json_or_python_schema(schema)
        # pydantic marks `SecretStr` and `SecretBytes` this way, but not `Secret[...]`.
        wrapper = schema["python_schema"].get("function", {}).get("function")
        if getattr(wrapper, "__qualname__", "").startswith("Secret."):
            return {"allOf": [result], "format": "password", "writeOnly": True}
        return result

    def model_fields_schema(self, schema: Any) -> _Json:
        fields = {
            name: {**field, "serialization_alias": json_name(name, field.get("validation_alias"))}
            for name, field in schema["fields"].items()
        }
        renamed: Any = {**schema, "fields": fields}
        return self._with_computed(super().model_fields_schema(renamed), schema)

    def dataclass_args_schema(self, schema: Any) -> _Json:
        for field in schema["fields"]:
            _require_one_name(field["name"], field)
        return self._with_computed(super().dataclass_args_schema(schema), schema)

    def _with_computed(self, result: _Json, schema: Any) -> _Json:
        """Computed fields are stored, so a reader must accept them; none is ever required."""
        for field in schema.get("computed_fields", ()):
            name = field.get("alias") or field["property_name"]
            result["properties"].setdefault(name, {"readOnly": True})
            if name in result.get("required", ()):
                result["required"].remove(name)
        return result

    def model_schema(self, schema: Any) -> _Json:
        result = super().model_schema(schema)
        return result if schema.get("root_model") else _closed(result)

    def dataclass_schema(self, schema: Any) -> _Json:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> _Json:
        for name, field in schema["fields"].items():
            _require_one_name(name, field)
        return _closed(super().typed_dict_schema(schema))

    def datetime_schema(self, schema: Any) -> _Json:
        return _offset_optional(super().datetime_schema(schema), schema)

    def time_schema(self, schema: Any) -> _Json:
        return _offset_optional(super().time_schema(schema), schema)

    def decimal_schema(self, schema: Any) -> _Json:
        result = super().decimal_schema(schema)
        bounds = {key: str(schema[key]) for key in _BOUNDS if schema.get(key) is not None}
        digits = {key: schema[key] for key in _DIGITS if schema.get(key) is not None}
        for branch in result.get("anyOf", [result]):
            is_text = branch.get("type") == "string"
            if is_text:
                branch["pattern"] = DECIMAL_PATTERN  # str(Decimal) may have an exponent
            if limits := bounds | digits if is_text else digits:
                branch[DECIMAL] = limits
        return result

    def str_schema(self, schema: Any) -> _Json:
        result = super().str_schema(schema)
        if not is_regex(result.get("pattern", "")):  # Rust's syntax; pydantic still enforces it
            del result["pattern"]
        return _any_alphabet(result, [result.get("pattern", "")])

    def dict_schema(self, schema: Any) -> _Json:
        result = super().dict_schema(schema)
        keys = schema.get("keys_schema", {})
        if keys.get("type") == "int":
            result["propertyNames"] = {"pattern": "^(0|-?[1-9][0-9]*)$"}  # or "01" replaces "1"
        elif "$ref" in result.get("propertyNames", ()) and keys.get("sub_type") != "str":
            del result["propertyNames"]  # an IntEnum's keys are text, which its schema refuses
        return _any_alphabet(result, result.get("patternProperties", ()))

    def is_subclass_schema(self, schema: Any) -> _Json:
        return self.handle_invalid_for_json_schema(schema, "a class")

    def get_default_value(self, schema: Any) -> Any:
        """Publish only defaults that load back as themselves. The class supplies the others."""
        default = super().get_default_value(schema)
        if (
            isinstance(default, datetime)
            and default.tzinfo
            and default.tzinfo.utcoffset(None) is None
        ):
            return NoDefault  # Its text would lose the zone.
        if isinstance(default, _RELOADABLE) and schema["schema"]["type"] != "any":
            return default
        # A default is not validated, so it must not pass through a validator as if it were input.
        if json_problems(default) or schema["schema"]["type"].startswith("function"):
            return NoDefault
        return default


def _require_one_name(name: str, field: Any) -> None:
    if json_name(name, field.get("validation_alias")) != field.get("serialization_alias", name):
        fix = "give it one `alias=`, or make the class a pydantic model"
        raise Refused.at((), f"the field {name!r} is written and read under two names; {fix}")


def _any_alphabet(result: _Json, patterns: Iterable[str]) -> _Json:
    if any(re.search(r"\\[wWbB]", pattern) for pattern in patterns):
        result[UNICODE] = True
    return result


def _closed(result: _Json) -> _Json:
    if "properties" in result:
        result.setdefault("additionalProperties", False)
    return result


def _offset_optional(result: _Json, schema: Any) -> _Json:
    if result.get("format") in ("date-time", "time") and schema.get("tz_constraint") != "aware":
        result["format"] = "iso-" + result["format"]
    return result


def _admit_typed_dicts(hint: Any, namespace: Mapping[str, Any], seen: set[type]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, so point each one at a twin.

    The pointer is an attribute of the class because a dataclass's fields cannot be rewritten.
    """
    for argument in typing.get_args(hint):
        _admit_typed_dicts(argument, namespace, seen)
    if inner := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
        if hint not in seen:  # a NewType or an alias
            seen.add(hint)
            _admit_typed_dicts(inner, namespace, seen)
        return
    kind: Any = typing.get_origin(hint) or hint
    if not isinstance(kind, type) or kind in seen or hasattr(kind, "__pydantic_fields__"):
        return
    seen.add(kind)
    if is_dataclass(kind) or typing_extensions.is_typeddict(kind) or hasattr(kind, "_fields"):
        module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        names = {**namespace, **module, kind.__name__: kind}
        fields = typing.get_type_hints(kind, localns=names, include_extras=True)
        for field in fields.values():
            _admit_typed_dicts(field, namespace, seen)
        if typing.is_typeddict(kind) and not hasattr(kind, "__get_pydantic_core_schema__"):
            _point_at_twin(kind, fields)


def _point_at_twin(kind: Any, fields: dict[str, Any]) -> None:
    for name, hint in fields.items():
        if typing.get_origin(hint) not in (typing.Required, typing.NotRequired):
            marker: Any = typing.Required if name in kind.__required_keys__ else typing.NotRequired
            fields[name] = marker[hint]
    body = {"__annotations__": fields, "__module__": kind.__module__, "__doc__": kind.__doc__}
    if hasattr(kind, "__pydantic_config__"):
        body["__pydantic_config__"] = kind.__pydantic_config__
    bases: list[Any] = [typing_extensions.TypedDict]
    if variables := getattr(kind, "__parameters__", ()):
        bases.append(typing.Generic[variables])  # type: ignore[index]
    twin: Any = types.new_class(kind.__name__, tuple(bases), exec_body=lambda ns: ns.update(body))

    def core_schema(source: Any, handler: Any) -> Any:
        arguments = typing.get_args(source)
        return handler.generate_schema(twin[arguments] if arguments else twin)

    kind.__get_pydantic_core_schema__ = staticmethod(core_schema)
