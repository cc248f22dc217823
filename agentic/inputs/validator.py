"""Check values against a JSON Schema: defaults, then lossless conversion, then validation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.conversion import Converter
from agentic.inputs.document import Document, Schema
from agentic.inputs.placeholders import mask, unmask
from agentic.inputs.secret_places import SecretPlaces
from agentic.inputs.shortcut import Shortcut
from agentic.inputs.values import json_problems
from agentic.strict_json import Path

if TYPE_CHECKING:
    from agentic.inputs.judge import Judge

# A gathered list wraps outputs that are each within the limit.
MAX_DEPTH = strict_json.MAX_DEPTH + 5
_FIELD_BY_FIELD = {"$schema", "$defs", "type", "properties", "required", "additionalProperties"}
_TOO_DEEP = Problem("", "is nested too deeply for this recursive schema; flatten the value")


class InputValidator:
    """One schema, checked once and then used for any number of values, from any thread.

    `trusted=True` skips the check of the schema, for one that was derived or checked before.
    """

    def __init__(self, schema: Schema, *, trusted: bool = False) -> None:
        if not trusted and (problems := json_problems(schema)):
            raise PlanError("the schema is not valid", problems)
        self.schema: Schema = strict_json.copy(schema)
        self._document = Document(self.schema)
        if not trusted:
            from agentic.inputs.schema_check import schema_problems

            if problems := schema_problems(self._document):
                raise PlanError("the schema is not valid", problems)
        self.secrets = SecretPlaces.of(self.schema)
        self._plainly_valid = Shortcut(self._document, complete=False)
        self._converter = Converter(self._document, self._fits)

    def validate(self, value: Any, *, what: str = "the input", skip: Collection[Path] = ()) -> Any:
        """The value with defaults and conversions, or an `InputError` that lists every problem.

        The argument is not changed, and the result shares with it every part that needed no
        change. What lies at or under a path in `skip` is neither converted nor judged.
        """
        known = mask(value, skip) if skip else value
        if self.secrets:
            self.refuse_secrets(known, what)
        return unmask(self.validate_revealed(known, what), value)

    def refuse_secrets(self, value: Any, what: str) -> None:
        if problems := self.secrets.problems(value):
            raise InputError(f"{what} is not valid", problems)

    def validate_revealed(self, known: Any, what: str = "the input") -> Any:
        """`validate` for a value that will not be stored, and so may hold secrets."""
        if not (problems := json_problems(known, MAX_DEPTH)):
            try:
                if self._converter.finished.test(self.schema)(known):
                    return known
                known = self._converter.convert(known, self.schema)
                problems = self._violations(known)
            except RecursionError:
                problems = [_TOO_DEEP]
        if problems:
            raise InputError(f"{what} is not valid", problems)
        return known

    @cached_property
    def is_finished(self) -> Callable[[Any], bool]:
        """For strict JSON of little depth: True only if `validate` would give it back as it is."""
        return self._converter.finished.test(self.schema)

    def takes_plainly(self, fields: Mapping[str, Any]) -> bool:
        """True only if these fields of an object are valid, whatever its other fields are."""
        if not isinstance(self.schema, dict) or self.schema.keys() - _FIELD_BY_FIELD:
            return False
        known, test = self.schema.get("properties", {}), self._plainly_valid.test
        try:
            return all(name in known and test(known[name])(item) for name, item in fields.items())
        except RecursionError:
            return False

    def problems(self, value: Any) -> list[Problem]:
        """Everything that is wrong with the value as it stands: no defaults, no conversion."""
        return self.secrets.problems(value) or self.violations(value)

    def violations(self, value: Any) -> list[Problem]:
        try:
            return json_problems(value, MAX_DEPTH) or self._violations(value)
        except RecursionError:
            return [_TOO_DEEP]

    def _violations(self, value: Any) -> list[Problem]:
        return [] if self._plainly_valid.test(self.schema)(value) else self._judge.problems(value)

    def _fits(self, value: Any, schema: Schema) -> bool:
        return self._plainly_valid.test(schema)(value) or self._judge.fits(value, schema)

    @cached_property
    def _judge(self) -> Judge:
        from agentic.inputs.judge import Judge

        return Judge(self._document)
