"""One type hint's way to JSON and back: pydantic converts, and jsonschema validates."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import SchemaSerializer, SchemaValidator, to_json

from agentic import strict_json
from agentic.errors import PlanError, Problem
from agentic.files import references
from agentic.files.file import KIND, NPY, File, reference_to
from agentic.files.tables import format_of
from agentic.inputs import completion, round_trip, type_errors
from agentic.inputs.derived_schema import StoredSchema, adapter_for
from agentic.inputs.secret_places import SecretPlaces, drop_secret_defaults
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import (
    Refused,
    fresh_json,
    is_record,
    json_copy,
    json_problems,
    plain_scalar,
    undescribed,
    unresolved,
)
from agentic.strict_json import Path

Mode = Literal["validation", "serialization"]

_JSON_KINDS = {"any", "str", "int", "float", "bool", "none", "list", "dict", "nullable", "union"}
# In a core schema, these hold the user's own values and not further schemas.
_DATA = frozenset({"default", "metadata", "expected", "members", "custom_error_context"})


class Codec:
    """Every method, and the constructor, raises `Refused`. Get one from `codec_for`."""

    def __init__(self, hint: Any, mode: Mode, namespace: Mapping[str, Any]) -> None:
        self._key = hint, mode
        try:
            self.adapter = adapter_for(hint, namespace)
            self.schema = self.adapter.json_schema(mode=mode, schema_generator=StoredSchema)
        except NameError as error:
            raise Refused.at((), unresolved(error)) from None
        except PlanError as error:  # an extra is missing
            raise Refused.at((), str(error)) from None
        except (PydanticUserError, TypeError, ValueError):
            name = hint.__name__ if isinstance(hint, type) else str(hint)
            raise Refused.at(
                (),
                f"JSON cannot describe {name}; use JSON types, a model, a dataclass or a "
                "TypedDict, and pass live objects through Context.resources",
            ) from None
        drop_secret_defaults(self.schema)
        self.validator = InputValidator(self.schema, trusted=True)
        parts = list(_parts(self.adapter.core_schema))
        kinds = {part["type"] for part in parts}
        self._loader: Any = self.adapter.validator
        self._writer: Any = self.adapter.serializer
        self._has_iterables = "generator" in kinds
        if self._has_iterables:
            core = _with_lists(self.adapter.core_schema)
            self._loader, self._writer = SchemaValidator(core), SchemaSerializer(core)
        self._is_json = kinds <= _JSON_KINDS and all(map(_has_text_keys, parts))
        self._large_kind = self.adapter.core_schema.get("metadata", {}).get(KIND)
        self._has_arrays = any(part.get("expected") == [NPY] for part in parts)
        self._has_union = "union" in kinds and not self._is_json
        self._has_traits = not kinds.isdisjoint(("model", "datetime", "generator"))
        # Or a branch that ignores some of the fields could win.
        is_closed = self._has_union and not any(map(_takes_extras, parts))
        self._extra = "forbid" if is_closed else None
        self.draws = any(
            part.get("default_factory", list) not in completion.EMPTY for part in parts
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return codec_for, self._key

    @cached_property
    def _secrets(self) -> SecretPlaces:
        # The schema for loading, since a serializer's return type hides that a field is secret.
        return SecretPlaces.of(self.adapter.json_schema(schema_generator=StoredSchema))

    def load(self, value: Any) -> Any:
        """A value that has met the schema, in the hinted type. They share nothing."""
        try:
            with references.loading(value):
                loaded = self._load(value)
            return round_trip.with_traits(loaded, value) if self._has_traits else loaded
        except ValidationError as error:
            problems = type_errors.problems_of(error, value)
        except Exception as error:
            problems = [type_errors.raised_by_validator(error, value)]
        raise Refused(problems)

    def _load(self, value: Any) -> Any:
        try:
            return self._parse(value)
        except ValidationError as error:
            extras = [e["loc"] for e in error.errors() if e["type"] == "extra_forbidden"]
            if self._extra or not extras:
                raise
        # The schema let them pass, so they are computed fields of a class that forbids extras.
        value = strict_json.copy(value)
        for location in extras:
            _, holder = type_errors.locate(location[:-1], value)
            if isinstance(holder, dict):
                holder.pop(location[-1], None)
        return self._parse(value)

    def _parse(self, value: Any) -> Any:
        # Not strict: the schema has held each value to its JSON type, and strict mode refuses a
        # date's text once it has passed through a "before" validator.
        return self._loader.validate_json(
            to_json(value), extra=self._extra, by_alias=True, by_name=True
        )

    def problems(self, value: Any) -> list[Problem]:
        """What the type's own validators say against a value that has met the schema."""
        try:
            self.load(value)
        except Refused as refused:
            return refused.problems
        return []

    def dump(self, value: Any) -> Any:
        """Fresh JSON that meets the schema, and has been seen to load back as the value."""
        if (kind := self._large_kind) and not isinstance(value, kind | dict):
            raise Refused.at((), f"must be a {_full_name(kind)}, not a {_full_name(type(value))}")
        if self._is_json:
            self._checked(dumped := fresh_json(value, self_described))
            return dumped
        try:
            dumped = self.json_copy(value)
        except Refused:
            value = self._with_lists(value) if self._has_iterables else value
            round_trip.refuse_unstorable(value)
            dumped = self._written(value)
            if problems := json_problems(dumped):
                raise Refused(problems) from None
            round_trip.compare(value, self._checked(dumped), self_described, exact=self._has_union)
            return dumped
        # It may be the JSON form of the hinted type, or stand for itself in a union.
        back = self._checked(dumped)
        if self._has_union:
            with suppress(ValidationError):
                itself = self._loader.validate_python(json_copy(value), strict=True)
                round_trip.require_same_classes(itself, back)
        return dumped

    def json_copy(self, value: Any) -> Any:
        """A copy of a value that is JSON already, which is not judged."""
        if self._has_arrays and any(format_of(type(v)) for _, v in round_trip.leaves(value)):
            raise Refused([])  # One of no dimensions would pass for a number.
        return json_copy(value)

    @staticmethod
    def _with_lists(value: Any) -> Any:
        try:
            return round_trip.with_lists(value)
        except ValidationError as error:
            problems = type_errors.problems_of(error, None)
        raise Refused(problems)

    def _checked(self, dumped: Any) -> Any:
        problems = self._secrets.problems(dumped) if self._secrets else None
        if problems := problems or self.validator.violations(dumped):
            raise Refused(problems)
        return self.load(dumped)

    def _written(self, value: Any) -> Any:
        try:
            # Wrong types and unknown objects are found on loading, where they have a path.
            with references.collected() as made:
                dumped = self._writer.to_python(
                    value, mode="json", by_alias=True, warnings=False, fallback=_unknown
                )
        except (TypeError, ValueError) as error:
            raise type_errors.undumpable(value, error) from None
        references.hold_again(dumped, made)
        return round_trip.settle(value, dumped)

    def drawn(self, value: Any) -> Any:
        """A valid value with what its default factories give, so that they run only once."""
        return self._completed(value, self.load(value), completion.Wanted.DRAWN)

    def converted(self, value: Any) -> Any:
        """A valid value as the type's own validators leave it, with all its defaults."""
        loaded = self.load(value)
        with suppress(Refused):  # A default is not validated, so it may not load back.
            return self._completed(value, loaded, completion.Wanted.EVERYTHING)
        return self._completed(value, loaded, completion.Wanted.CONVERTED)

    def _completed(self, value: Any, loaded: Any, wanted: completion.Wanted) -> Any:
        completed = completion.completed(value, loaded, self._written(loaded), wanted)
        if completed is not value:
            if problems := json_problems(completed):
                raise Refused(problems)
            round_trip.compare(loaded, self.load(completed), self_described, private=False)
        return completed


def codec_for(hint: Any, mode: Mode, namespace: Mapping[str, Any] | None = None) -> Codec:
    """`namespace` holds the names that the fields of a local class may use."""
    try:
        # `int | str` equals `str | int`, but does not load alike.
        found = _built(hint, repr(hint), mode)
    except TypeError:  # not hashable
        found = []
    if not found:
        found.append(Codec(hint, mode, namespace or {}))
    return found[0]


@lru_cache(maxsize=1024)
def _built(hint: Any, spelling: str, mode: Mode) -> list[Codec]:
    return []


def self_described(value: Any, path: Path) -> Any:
    """A model or dataclass instance as JSON, by its own class."""
    if (scalar := plain_scalar(value)) is not value:
        return fresh_json(scalar, self_described, path)
    if not (is_record(value) or isinstance(value, File)):
        raise Refused.at(path, undescribed(value))
    try:
        return codec_for(type(value), "serialization").dump(value)
    except Refused as refused:
        raise Refused(refused.under(path)) from None


def joint_schemas(codecs: Mapping[str, Codec]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A fresh validation schema for each name, and the `$defs` that they share."""
    schemas = {name: strict_json.copy(codec.schema) for name, codec in codecs.items()}
    named = [
        (name, codec)
        for name, codec in codecs.items()
        if "$defs" in codec.schema or not codec._is_json
    ]
    if not named:
        return schemas, {}
    joint, shared = TypeAdapter.json_schemas(
        [(name, "validation", codec.adapter) for name, codec in named],
        schema_generator=StoredSchema,
    )
    return schemas | {name: schema for (name, _), schema in joint.items()}, shared


def _full_name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}".removeprefix("builtins.")


def _unknown(value: Any) -> Any:
    if isinstance(value, File):
        return reference_to(value)
    return None if (plain := plain_scalar(value)) is value else plain


def _parts(core: Any) -> Iterator[dict[str, Any]]:
    if isinstance(core, dict):
        if is_schema := isinstance(core.get("type"), str):
            yield core
        for key, item in core.items():
            if not (is_schema and key in _DATA):
                yield from _parts(item)
    elif isinstance(core, list | tuple):
        for item in core:
            yield from _parts(item)


def _with_lists(core: Any) -> Any:
    """pydantic loads an `Iterable` as an iterator, which is read and checked only once."""
    if type(core) in (list, tuple):
        return type(core)(map(_with_lists, core))
    if not isinstance(core, dict):
        return core
    data = _DATA if isinstance(core.get("type"), str) else ()
    copy = {key: item if key in data else _with_lists(item) for key, item in core.items()}
    return {**copy, "type": "list"} if core.get("type") == "generator" else copy


def _has_text_keys(core: dict[str, Any]) -> bool:
    return core.get("keys_schema", {"type": "str"})["type"] in ("str", "any")


def _takes_extras(core: dict[str, Any]) -> bool:
    settings = core.get("extra_behavior"), core.get("config", {}).get("extra_fields_behavior")
    return "allow" in settings or bool(core.get("computed_fields"))
