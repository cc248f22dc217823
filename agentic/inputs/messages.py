"""jsonschema's errors in our words: what is expected, and never the value, which may be secret."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from agentic.errors import Problem
from agentic.inputs.document import (
    DECIMAL,
    DECIMAL_PATTERN,
    SchemaDocument,
    name_types,
    own_types,
    property_schemas,
    type_of,
)
from agentic.inputs.formats import EXPECTED
from agentic.inputs.patterns import source_of
from agentic.strict_json import Path, dumps, format_path
from agentic.text import suggest

NOTHING: dict[str, Any] = {"not": {}}

_TEMPLATES = {
    "const": "must be {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be greater than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have at least {} character(s)",
    "maxLength": "must have at most {} character(s)",
    "minItems": "must have at least {} item(s)",
    "maxItems": "must have at most {} item(s)",
    "minProperties": "must have at least {} field(s)",
    "maxProperties": "must have at most {} field(s)",
    "uniqueItems": "must not hold the same item twice",
    "contains": "must hold an item that matches {}",
    "minContains": "must hold at least {} item(s) that match `contains`",
    "maxContains": "must hold at most {} item(s) that match `contains`",
    "unevaluatedItems": "has items that the schema does not allow",
    "not": "must not match {}",
}


def describe(errors: Iterable[Any], document: SchemaDocument) -> Iterator[Problem]:
    for error in errors:
        for path, message in _findings(error, document):
            yield Problem(format_path((*error.path, *path)), message)


def _findings(error: Any, document: SchemaDocument) -> Iterator[tuple[Path, str]]:
    keyword, rule = error.validator, error.validator_value
    value, schema = error.instance, error.schema
    if keyword == "required":
        unknown = [name for name in value if name not in schema.get("properties", rule)]
        for name in rule:
            if name not in value:
                yield (name,), _missing(name, unknown, schema, document)
    elif keyword in ("dependentRequired", "dependencies"):
        for given, needed in rule.items():
            if given in value and isinstance(needed, list):
                for name in needed:
                    if name not in value:
                        yield (name,), f"is required when {given!r} is given; add it"
    elif keyword == "additionalProperties":
        known = schema.get("properties", {})
        for name in value:
            if name not in known and property_schemas(schema, name) == [False]:
                yield (name,), _unknown(name, known, schema)
    elif keyword == "unevaluatedProperties":
        known = [name for part in document.parts(schema) for name in part.get("properties", ())]
        # Only jsonschema's message says which they are.
        for name in value:
            if repr(name) in error.message:
                wrong = f"must match {_shown(rule)}"
                yield (name,), wrong if rule else _unknown(name, known, schema)
    elif _is_about_a_name(error):
        yield (value,), "the name " + _message(error, document)
    else:
        yield (), _message(error, document)


def _is_about_a_name(error: Any) -> bool:
    steps = iter(error.schema_path)
    for step in steps:
        if step == "propertyNames":
            return True
        if step in ("properties", "patternProperties", "dependentSchemas"):
            next(steps, None)
    return False


def _missing(
    name: str, unknown: list[str], schema: dict[str, Any], document: SchemaDocument
) -> str:
    types = document.types(schema.get("properties", {}).get(name, True))
    message = f"is required; add {name_types(types)}"
    if suggest(name, unknown).startswith("did you mean"):
        return f"{message}, or correct the field with a similar name"
    return message


def _unknown(name: str, known: Iterable[str], schema: dict[str, Any]) -> str:
    if patterns := schema.get("patternProperties"):
        return (
            f"is not a known field; other names must match {' or '.join(map(source_of, patterns))}"
        )
    return f"is not a known field; {suggest(name, known)}"


def _message(error: Any, document: SchemaDocument) -> str:
    keyword, rule, schema = error.validator, error.validator_value, error.schema
    if schema is NOTHING:
        return "is not allowed; remove it"
    if keyword == "type":
        return _wrong_type(own_types(schema), error.instance)
    if keyword == "enum":
        return "must be one of " + _shown(rule)[1:].removesuffix("]")
    if keyword == "pattern" and source_of(rule) == DECIMAL_PATTERN:
        return "must be a number, such as 12 or 12.5"
    if keyword == "pattern":
        return f"must match the pattern {source_of(rule)}"
    if keyword == DECIMAL:
        return "must" + str(error.message).partition("should")[2]
    if keyword == "format":
        return f"must be {EXPECTED[rule]}"
    if keyword in ("anyOf", "oneOf"):
        return _union_message(error, document)
    if keyword in ("items", "additionalItems"):
        return (
            f"must have at most {len(schema.get('prefixItems') or schema['items'] or ())} item(s)"
        )
    if keyword in ("minimum", "maximum") and schema.get(f"exclusive{keyword.title()}") is True:
        keyword = f"exclusive{keyword.title()}"
    return _TEMPLATES.get(keyword, f"must meet {keyword}: {{}}").format(_shown(rule))


def _union_message(error: Any, document: SchemaDocument) -> str:
    if not hasattr(error, "matches"):  # jsonschema's own, from a metaschema
        return "must match one of the forms that the schema allows"
    if error.matches:
        return f"must match exactly one alternative, but matches {error.matches}"
    if not error.failures:
        types = frozenset().union(*map(document.types, error.validator_value))
        return _wrong_type(types, error.instance)
    alternatives = (
        ", and ".join(dict.fromkeys(map(str, describe([first, *islice(rest, 2)], document))))
        for first, rest in error.failures
    )
    listed = " or ".join(f"({text[:300]})" for text in dict.fromkeys(alternatives))
    return f"must match one alternative: {listed}"


def _wrong_type(types: frozenset[str], value: Any) -> str:
    return f"must be {name_types(types)}, not {name_types(frozenset({type_of(value)}))}"


def _as_written(rule: Any) -> Any:
    if isinstance(rule, dict):
        return {source_of(key): _as_written(item) for key, item in rule.items()}
    return list(map(_as_written, rule)) if isinstance(rule, list) else source_of(rule)


def _shown(rule: Any) -> str:
    text = dumps(_as_written(rule)).replace('","', '", "')
    return text if len(text) <= 200 else text[:200] + "..."
