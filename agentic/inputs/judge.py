"""Validation by jsonschema, taught about placeholders, tagged unions, patterns and decimals."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from agentic.errors import Problem
from agentic.inputs.document import DECIMAL, Schema, SchemaDocument
from agentic.inputs.formats import CHECKER
from agentic.inputs.messages import NOTHING, describe
from agentic.inputs.patterns import UNICODE, translated
from agentic.inputs.placeholders import HIDDEN, is_masked

_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError]]

# Their verdict on a container rests on all that it holds.
_WHOLE_VALUE = ("enum", "const", "uniqueItems", "contains", "unevaluatedItems")
# With one of these, where a reference leads depends on the way that led to it.
_SCOPING = frozenset({"$id", "id", "$schema", "$dynamicRef", "$dynamicAnchor", "$recursiveRef"})
_NO_ERRORS: Iterator[ValidationError] = iter(())


class _Subschema(dict[str, Any]):
    """It keeps its jsonschema validator, which `descend` would otherwise build for each value."""

    document: SchemaDocument
    validator: Any = None
    target: Schema | None = None


class Judge:
    def __init__(self, schema: Schema) -> None:
        root = _own_copy(schema if isinstance(schema, dict) else {"allOf": [schema]})
        self.document = document = SchemaDocument(root)
        kind = _extended(validators.validator_for(root, default=Draft202012Validator))
        # On meeting `$schema`, jsonschema goes back to its own class for that dialect.
        root.pop("$schema", None)
        walked: list[tuple[Any, Any]] = list(document.walk())
        weakref.finalize(self, _unlink, [part for part, _ in walked]).atexit = False
        for part, _ in walked:
            part.document = document
            _translate_patterns(part)
        self._validator = kind(root, registry=Registry(), format_checker=CHECKER)
        if any(part is not root and not _SCOPING.isdisjoint(part) for part, _ in walked):
            return
        for part, resolved in walked:
            part.validator = self._validator.evolve(schema=part)
            if resolved is not None and isinstance(resolved.contents, _Subschema):
                part.target = resolved.contents

    def fits(self, value: Any, schema: Schema) -> bool:
        errors = self._validator.descend(value, schema, resolver=self.document.resolver(schema))
        return next(errors, None) is None

    def problems(self, value: Any) -> list[Problem]:
        errors = () if value is HIDDEN else list(self._validator.iter_errors(value))
        return list(dict.fromkeys(describe(errors, self.document))) if errors else []


def _unlink(parts: list[_Subschema]) -> None:
    """Their cycles pass through a registry's maps, into which the garbage collector cannot see."""
    for part in parts:
        vars(part).clear()


def _own_copy(value: Any) -> Any:
    if isinstance(value, dict):
        return _Subschema({key: _own_copy(item) for key, item in value.items()})
    return list(map(_own_copy, value)) if isinstance(value, list) else value


def _translate_patterns(schema: dict[str, Any]) -> None:
    if "pattern" in schema:
        schema["pattern"] = translated(schema["pattern"], unicode=UNICODE in schema)
    if named := schema.get("patternProperties"):
        unicode = UNICODE in schema
        schema["patternProperties"] = {translated(p, unicode=unicode): named[p] for p in named}


@cache
def _extended(base: Any) -> Any:
    keywords: dict[str, _Keyword] = {
        "anyOf": partial(_union, False),
        "oneOf": partial(_union, True),
        "multipleOf": _multiple_of,
        "$ref": partial(_follow, base.VALIDATORS["$ref"]),
        DECIMAL: _decimal,
    }
    for name in base.VALIDATORS.keys() & {*_WHOLE_VALUE, "if", "not"}:
        keywords[name] = _unless_undecided(name, base.VALIDATORS[name])
    kind: Any = validators.extend(base, keywords)  # type: ignore[no-untyped-call]
    descend_afresh = kind.descend

    def descend(
        validator: Any,
        instance: Any,
        schema: Any,
        path: Any = None,
        schema_path: Any = None,
        resolver: Any = None,
    ) -> Any:
        if type(schema) is _Subschema:
            if instance is HIDDEN:
                return _NO_ERRORS
            if schema.validator is not None:
                # Lazily: looking for an error here would take a frame more for each level.
                errors = schema.validator.iter_errors(instance)
                return map(partial(_placed, path, schema_path), errors)
        elif schema is False:  # jsonschema would report it without its path
            schema = NOTHING
        elif is_masked(instance):  # A metaschema knows no placeholders.
            return _NO_ERRORS
        return descend_afresh(validator, instance, schema, path, schema_path, resolver)

    kind.descend = descend
    return kind


def _placed(path: Any, schema_path: Any, error: ValidationError) -> ValidationError:
    if path is not None:
        error.path.appendleft(path)
    if schema_path is not None:
        error.schema_path.appendleft(schema_path)
    return error


def _follow(look_up: _Keyword, validator: Any, reference: str, instance: Any, schema: Any) -> Any:
    if (target := getattr(schema, "target", None)) is None:
        return look_up(validator, reference, instance, schema)
    return validator.descend(instance, target)


def _union(
    exclusive: bool, validator: Any, branches: list[Schema], instance: Any, schema: Any
) -> Iterator[ValidationError]:
    if isinstance(schema, _Subschema):
        branches = schema.document.candidates(branches, instance)
    if len(branches) == 1:
        yield from validator.descend(instance, branches[0])
        return
    failures = []
    for branch in branches:
        errors = validator.descend(instance, branch)
        if (first := next(errors, None)) is not None:
            failures.append((first, errors))
        elif not exclusive or is_masked(instance):
            return
    if (matches := len(branches) - len(failures)) != 1:
        error = ValidationError("")
        error.__dict__.update(matches=matches, failures=failures)
        yield error


def _multiple_of(validator: Any, step: Any, instance: Any, schema: Any) -> list[ValidationError]:
    # In binary floating point, 19.99 is no multiple of 0.01.
    wrong = validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step))
    return [ValidationError("")] if wrong else []


def _decimal(validator: Any, limits: Any, instance: Any, schema: Any) -> list[ValidationError]:
    """JSON Schema's bounds pass over text, which is how a `Decimal` is written."""
    try:
        _decimal_validator(tuple(limits.items())).validate_python(str(instance))
    except ValueError as error:
        found = error.errors()[0]  # type: ignore[attr-defined]
        if found["type"] not in ("decimal_parsing", "finite_number"):  # The pattern says so.
            return [ValidationError(found["msg"])]
    return []


@lru_cache(maxsize=256)
def _decimal_validator(limits: tuple[tuple[str, Any], ...]) -> Any:
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.decimal_schema(**dict(limits)))


def _unless_undecided(name: str, keyword: _Keyword) -> _Keyword:
    def check(validator: Any, rule: Any, instance: Any, schema: Any) -> Iterable[ValidationError]:
        masked = schema is not NOTHING and is_masked(instance)
        if masked and (name in _WHOLE_VALUE or _reads_hidden(rule, instance)):
            return ()
        return keyword(validator, rule, instance, schema)

    return check


def _reads_hidden(condition: Schema, instance: Any) -> bool:
    if isinstance(condition, bool):
        return False
    if not isinstance(instance, dict) or condition.keys() - {"type", "required", "properties"}:
        return True
    return any(is_masked(instance.get(name)) for name in condition.get("properties", ()))
