"""Validation by jsonschema, taught about placeholders, tagged unions and decimal steps."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from agentic.errors import Problem
from agentic.inputs.document import Document, Schema
from agentic.inputs.formats import CHECKER
from agentic.inputs.messages import NOTHING, describe
from agentic.inputs.placeholders import HIDDEN, is_masked

_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError]]

# Their verdict on a container rests on all that it holds.
_WHOLE_VALUE = ("enum", "const", "uniqueItems", "contains", "unevaluatedItems")


class Judge:
    def __init__(self, document: Document) -> None:
        self._document = document
        base: Any = validators.validator_for(document.root, default=Draft202012Validator)
        keywords: dict[str, _Keyword] = {
            "anyOf": self._union(exclusive=False),
            "oneOf": self._union(exclusive=True),
            "multipleOf": _multiple_of,
            "$ref": self._follow,
        }
        for name in base.VALIDATORS.keys() & {*_WHOLE_VALUE, "if", "not"}:
            keywords[name] = _unless_undecided(name, base.VALIDATORS[name])
        kind: Any = validators.extend(base, keywords)  # type: ignore[no-untyped-call]
        descend = kind.descend

        def descend_known(validator: Any, instance: Any, schema: Any, **options: Any) -> Any:
            if schema is False:  # jsonschema would report it without its path
                schema = NOTHING
            elif instance is HIDDEN:
                return iter(())
            elif schema is document.root:
                schema = self._root
            return descend(validator, instance, schema, **options)

        kind.descend = descend_known
        # On meeting `$schema`, jsonschema goes back to its own class for that dialect.
        root = document.root
        if isinstance(root, dict):
            root = {key: value for key, value in root.items() if key != "$schema"}
        self._root = root
        self._validator = kind(root, registry=Registry(), format_checker=CHECKER)

    def fits(self, value: Any, schema: Schema) -> bool:
        errors = self._validator.descend(value, schema)
        return next(errors, None) is None

    def problems(self, value: Any) -> list[Problem]:
        errors = self._validator.descend(value, self._document.root)
        return list(dict.fromkeys(describe(errors, self._document)))

    def _follow(self, validator: Any, reference: str, instance: Any, schema: Any) -> Any:
        # Resolved once, and right for a subschema judged on its own under a nested `$id`.
        resolved = self._document.resolved(self._document.root if schema is self._root else schema)
        return validator.descend(instance, resolved.contents, resolver=resolved.resolver)

    def _union(self, *, exclusive: bool) -> _Keyword:
        def check(
            validator: Any, branches: list[Schema], instance: Any, schema: Any
        ) -> Iterator[ValidationError]:
            candidates = self._document.candidates(branches, instance)
            if len(candidates) == 1:
                yield from validator.descend(instance, candidates[0])
                return
            failures = []
            for branch in candidates:
                if errors := list(validator.descend(instance, branch)):
                    failures.append(errors)
                elif not exclusive or is_masked(instance):
                    return
            matches = len(candidates) - len(failures)
            if matches != 1:
                error = ValidationError("")
                error.__dict__.update(matches=matches, failures=failures)
                yield error

        return check


def _multiple_of(validator: Any, step: Any, instance: Any, schema: Any) -> list[ValidationError]:
    # In binary floating point, 19.99 is no multiple of 0.01.
    wrong = validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step))
    return [ValidationError("")] if wrong else []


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
