"""One type hint's way to JSON and back, through pydantic."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Literal, get_args

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core.core_schema import ErrorType

from agentic import strict_json
from agentic.errors import Problem
from agentic.inputs import round_trip
from agentic.inputs.derived_schema import StoredSchema, adapter_for
from agentic.inputs.secret_places import NEVER_STORED, SecretPlaces, drop_secret_defaults
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import Refused, json_problems, unresolved
from agentic.strict_json import Path, format_path

Mode = Literal["validation", "serialization"]

# Errors whose message cannot quote the value.
_FROM_THE_TYPE_ALONE = set(get_args(ErrorType)) - {
    *("value_error", "assertion_error", "union_tag_invalid"),
    *("uuid_parsing", "zoneinfo_str", "import_error"),
}


class Typed:
    """Raises `Refused` for a hint that JSON cannot describe, and for a value that does not fit."""

    def __init__(self, hint: Any, mode: Mode, namespace: Mapping[str, Any]) -> None:
        try:
            self.adapter = adapter_for(hint, namespace)
            self.schema = self.adapter.json_schema(mode=mode, schema_generator=StoredSchema)
            # A serializer's own return type hides that its field is a secret.
            loading = self.adapter.json_schema(schema_generator=StoredSchema)
        except NameError as error:
            raise Refused.at((), unresolved(error)) from None
        except (PydanticUserError, TypeError, ValueError):
            name = hint.__name__ if isinstance(hint, type) else str(hint)
            raise Refused.at(
                (),
                f"JSON cannot describe {name}; use JSON types, a model, a dataclass or a "
                "TypedDict, and pass live objects through Context.resources",
            ) from None
        drop_secret_defaults(self.schema)
        self.secrets = SecretPlaces.of(loading)
        self._validator = InputValidator(self.schema, trusted=True)
        self._strict_suffices = not any(map(_needs_schema, _dicts(self.adapter.core_schema)))

    def load(self, value: Any) -> Any:
        text = strict_json.dumps(value)
        if self._strict_suffices:
            try:
                return self._validate(text, strict=True, extra="forbid")
            except Exception:
                pass  # The schema words it better, or finds that nothing is wrong.
        if problems := self._validator.violations(value):
            raise Refused(problems)
        # The schema has held each value to its JSON type. Strict mode would also refuse a
        # date's text once it has passed through a "before" validator.
        try:
            return self._load_checked(value)
        except ValidationError as error:
            problems = [_problem(found, value) for found in error.errors(include_url=False)]
        except Exception as error:
            text = _without_values(f"a validator raised {type(error).__name__}: {error}", value)
            problems = [Problem("", text)]
        raise Refused(list(dict.fromkeys(problems)))

    def _validate(self, text: str, **options: Any) -> Any:
        return self.adapter.validate_json(text, by_alias=True, by_name=True, **options)

    def _load_checked(self, value: Any) -> Any:
        try:
            return self._validate(strict_json.dumps(value))
        except ValidationError as error:
            extras = [e["loc"] for e in error.errors() if e["type"] == "extra_forbidden"]
            if not extras:
                raise
        # The schema let them pass, so they are computed fields of a class that forbids extras.
        value = strict_json.copy(value)
        for location in extras:
            _, holder = _locate(location[:-1], value)
            if isinstance(holder, dict):
                holder.pop(location[-1], None)
        return self._validate(strict_json.dumps(value))

    def dump(self, value: Any) -> Any:
        """JSON that has been seen to load back as the value."""
        round_trip.refuse_unstorable(value)
        try:
            # Wrong types and unknown objects are found below, where they have a path.
            dumped = self.adapter.dump_python(
                value, mode="json", by_alias=True, warnings=False, fallback=lambda _: None
            )
        except (TypeError, ValueError) as error:
            raise _undumpable(value, error) from None
        dumped = round_trip.settle(value, dumped)
        if problems := json_problems(dumped) or self.secrets.problems(dumped):
            raise Refused(problems)
        round_trip.compare(value, self.load(dumped), dump_record)
        return dumped


def dump_record(record: Any, path: Path) -> Any:
    """A model or dataclass instance as JSON, by its own class."""
    kind: Any = type(record)
    try:
        return _of_class(kind).dump(record)
    except Refused as refused:
        raise Refused(refused.under(path)) from None


@lru_cache(maxsize=256)
def _of_class(kind: Any) -> Typed:
    return Typed(kind, "serialization", {})


def joint_schemas(hints: Mapping[str, Typed]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A validation schema for each name, and the `$defs` that they share."""
    schemas, shared = TypeAdapter.json_schemas(
        [(name, "validation", typed.adapter) for name, typed in hints.items()],
        schema_generator=StoredSchema,
    )
    return {name: schema for (name, _), schema in schemas.items()}, shared


def _dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _dicts(item)


def _needs_schema(core: dict[str, Any]) -> bool:
    """Whether strict mode with `extra="forbid"` would judge this part wrongly."""
    if "allow" in (core.get("extra_behavior"), core.get("extra_fields_behavior")):
        return True  # "forbid" overrides the class's own setting
    has_int_keys = core.get("type") == "dict" and core.get("keys_schema", {}).get("type") == "int"
    return has_int_keys or bool(core.get("computed_fields"))


def _locate(location: tuple[str | int, ...], value: Any) -> tuple[Path, Any]:
    """pydantic's location without the names of union branches, and what is there."""
    path: list[str | int] = []
    for step in location:
        in_list = isinstance(value, list) and isinstance(step, int) and step < len(value)
        if in_list or (isinstance(value, dict) and step in value):
            path.append(step)
            value = value[step]
    return tuple(path), value


def _problem(error: Any, value: Any) -> Problem:
    path, found = _locate(error["loc"], value)
    if error["type"] == "missing":
        path = (*path, error["loc"][-1])
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if error["type"] not in _FROM_THE_TYPE_ALONE:
        message = _without_values(_without_values(message, error["input"]), found)
    return Problem(format_path(path), message)


def _without_values(message: str, value: Any) -> str:
    texts = {str(leaf) for _, leaf in round_trip.leaves(value) if leaf is not None}
    texts |= {repr(text)[1:-1] for text in texts}
    for text in sorted(texts, key=len, reverse=True):
        if len(text) >= 3:  # shorter ones are parts of ordinary words
            message = message.replace(text, "<value>")
    return message


def _undumpable(value: Any, error: Exception) -> Refused:
    for path, leaf in round_trip.leaves(value):
        if isinstance(leaf, bytes) and leaf.decode(errors="ignore").encode() != leaf:
            return Refused.at(path, "these bytes are not UTF-8; hint them as pydantic.Base64Bytes")
        if isinstance(leaf, str) and (problems := json_problems(leaf)):
            return Refused.at(path, problems[0].message)
    if "get_secret_value" in str(error):  # plain text, in a field that is hinted as a secret
        return Refused.at((), f"one of its fields {NEVER_STORED}")
    reason = _without_values(str(error), value)
    return Refused.at((), f"cannot be written as JSON ({reason}); check it against the hint")
