"""A validator for a type that is given in place of a schema, as in `Plan(inputs=Span)`."""

from collections.abc import Collection
from typing import Any

from agentic.errors import InputError, PlanError
from agentic.inputs.references import secret_paths
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import Refused
from agentic.strict_json import Path


def validator_for(schema_or_type: Any) -> InputValidator:
    if isinstance(schema_or_type, dict | bool):
        return InputValidator(schema_or_type)
    if isinstance(schema_or_type, str | list | tuple | int | float):
        given = type(schema_or_type).__name__
        raise PlanError(f"a {given} is no schema; give a JSON Schema as a dict, or a type")
    return TypedValidator(schema_or_type)


class TypedValidator(InputValidator):
    def __init__(self, hint: Any) -> None:
        from agentic.inputs.codec import codec_for

        try:
            self.codec = codec_for(hint, "validation")
        except Refused as refused:
            raise PlanError("the type has no schema", refused.problems) from None
        super().__init__(self.codec.schema, trusted=True)

    def accept(self, value: Any, *, what: str, skip: Collection[Path] = ()) -> Any:
        valid = self.validate(value, what=what, skip=skip)
        if secret_paths(valid):
            # Its validators would need the secret, which only the task that takes it may read.
            return valid
        try:
            return self.codec.converted(valid)
        except Refused as refused:
            problems = refused.problems
        raise InputError(f"{what} is not valid", problems)
