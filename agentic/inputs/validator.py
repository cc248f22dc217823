"""Check values against a JSON Schema: defaults, then lossless conversion, then validation."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from agentic import strict_json
from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.conversion import Converter
from agentic.inputs.document import Schema, SchemaDocument
from agentic.inputs.placeholders import is_masked, mask, unmask
from agentic.inputs.secret_places import SecretPlaces
from agentic.inputs.values import json_problems
from agentic.strict_json import Path

if TYPE_CHECKING:
    from agentic.inputs.judge import Judge

# A gathered list wraps outputs that are each within the limit.
MAX_DEPTH = strict_json.MAX_DEPTH + 5
_TOO_DEEP = Problem("", "is nested too deeply for this recursive schema; flatten the value")

Check = Callable[[Any], list[Problem]]


@lru_cache(256)
def _schema_problems(text: str) -> tuple[Problem, ...]:
    """It takes milliseconds, and an agent's tools are described anew in each run."""
    from agentic.inputs.schema_check import schema_problems

    return tuple(schema_problems(SchemaDocument(json.loads(text))))


class InputValidator:
    """One schema, checked once and then used for any number of values, from any thread.

    `trusted=True` is for a schema that was derived or checked before: it is not checked again, and
    a default that is filled into a model counts as not set. `also` judges what the schema accepts.
    """

    def __init__(
        self, schema: Schema, *, trusted: bool = False, also: Sequence[Check] = ()
    ) -> None:
        if not trusted:
            problems = json_problems(schema) or list(_schema_problems(strict_json.dumps(schema)))
            if problems:
                raise PlanError("the schema is not valid", problems)
        self.schema: Schema = strict_json.copy(schema)
        """The JSON Schema."""
        self.also = tuple(also)
        """Further judges of a value that the schema accepts."""
        self._is_trusted = trusted

    def __getstate__(self) -> dict[str, Any]:
        # What is built from the schema knows its parts by identity.
        built = ("secrets", "_judge", "_converter")
        return {name: value for name, value in vars(self).items() if name not in built}

    def validate(self, value: Any, *, what: str = "the input", skip: Collection[Path] = ()) -> Any:
        """The value with defaults and conversions, or an `InputError` that lists every problem.

        The argument is not changed, and the result shares with it every part that needed no
        change. What lies at or under a path in `skip` is neither converted nor judged.
        """
        known = mask(value, skip) if skip else value
        self.refuse_secrets(known, what)
        valid = self.validate_revealed(known, what)
        return unmask(valid, value) if skip else valid

    def accept(self, value: Any, *, what: str, skip: Collection[Path] = ()) -> Any:
        """`validate`, for a value that enters a run. A type adds its validators' conversions."""
        return self.validate(value, what=what, skip=skip)

    def refuse_secrets(self, value: Any, what: str) -> None:
        """Internal: raise `InputError` if a secret's place holds a plain value."""
        if self.secrets and (problems := self.secrets.problems(value)):
            raise InputError(f"{what} is not valid", problems)

    def validate_revealed(self, value: Any, what: str = "the input") -> Any:
        """`validate` for a value that will not be stored, and so may hold secrets."""
        if not (problems := json_problems(value, MAX_DEPTH)):
            try:
                value = self._converter.convert(value, self._judge.document.root)
                problems = self.violations(value)
            except RecursionError:
                problems = [_TOO_DEEP]
        if problems:
            raise InputError(f"{what} is not valid", problems)
        return value

    def problems(self, value: Any) -> list[Problem]:
        """Everything that is wrong with the value as it stands: no defaults, no conversion."""
        found = json_problems(value, MAX_DEPTH) or self.secrets.problems(value)
        return found or self.violations(value)

    def violations(self, value: Any) -> list[Problem]:
        """What the schema says against a value that is known to be JSON."""
        try:
            problems = self._judge.problems(value)
        except RecursionError:
            return [_TOO_DEEP]
        for check in self.also:
            if not problems and not is_masked(value):
                problems = check(value)
        return problems

    @cached_property
    def secrets(self) -> SecretPlaces:
        """Internal: the places in the schema that take secrets."""
        return SecretPlaces.of(self.schema)

    @cached_property
    def _judge(self) -> Judge:
        from agentic.inputs.judge import Judge

        return Judge(self.schema)

    @cached_property
    def _converter(self) -> Converter:
        return Converter(self._judge.document, self._judge.fits, notes_unset=self._is_trusted)
