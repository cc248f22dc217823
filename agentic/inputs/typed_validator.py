"""A validator for a type that is given in place of a schema, as in `Plan(inputs=Span)`."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from agentic.errors import InputError, PlanError, Problem
from agentic.inputs.mask import Mask
from agentic.inputs.references import Secret, find
from agentic.inputs.traits import unset_in, with_unset
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import Refused
from agentic.strict_json import Path


def validator_for(schema_or_type: Any) -> InputValidator:
    if isinstance(schema_or_type, InputValidator):
        return schema_or_type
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
        named = dict(find(valid, Secret))
        revealed = {path: os.environ.get(secret.name, "") for path, secret in named.items()}
        if not all(revealed.values()):
            # Only the process that calls the task has them, and it loads the type again.
            return valid
        mask = Mask((named[path].name, text) for path, text in revealed.items()) if named else None
        try:
            converted = _replaced(self.codec.converted(_replaced(valid, revealed)), named)
        except Refused as refused:
            redact = mask.redact_message if mask else str
            problems = [Problem(found.path, redact(found.message)) for found in refused.problems]
        else:
            if not (mask and _shows(converted, mask)):
                return converted
            problems = [
                Problem("", "a validator copies a secret to another field, which is stored")
            ]
        raise InputError(f"{what} is not valid", problems)


def _replaced(value: Any, parts: Mapping[Path, Any], path: Path = ()) -> Any:
    if not parts or path in parts:
        return parts.get(path, value)
    if isinstance(value, dict):
        items = {key: _replaced(item, parts, (*path, key)) for key, item in value.items()}
        return with_unset(items, unset_in(value))
    if isinstance(value, list):
        return [_replaced(item, parts, (*path, index)) for index, item in enumerate(value)]
    return value


def _shows(value: Any, mask: Mask) -> bool:
    if isinstance(value, Secret):
        return False
    if isinstance(value, dict | list):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return any(_shows(item, mask) for item in items)
    return isinstance(value, str) and mask.appears_in(value)
