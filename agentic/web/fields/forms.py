"""A request's two forms: its parameters, and its answer."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

from agentic import strict_json
from agentic.errors import InputError
from agentic.web.fields.field import Field, Fixed, Form, Spot
from agentic.web.fields.nesting import field_for, member_spots
from agentic.web.fields.shape import ABSENT, Shape

_LONGEST_PARAMETER = 10_000
_LONGEST_ANSWER = 200_000


class Mistyped(InputError):
    """The fields have the problems."""

    def __init__(self) -> None:
        super().__init__("what was typed is not valid")


def parameter_fields(
    prefix: str,
    schema: Any,
    values: Mapping[str, Any],
    form: Form,
    *,
    secrets: Container[str] = (),
    editable: Container[str] | None = None,
) -> list[Field]:
    spots = member_spots(prefix, Spot(prefix, (), "", Shape.of(schema), dict(values)))
    fields: list[Field] = []
    # Those that were given come first.
    for key in {**values, **spots}:
        spot = spots[key]
        if editable is not None and key not in editable:
            fields += [Fixed(spot, "locked")] if key in values else []
        elif key in secrets:
            fields.append(Fixed(spot, "secret"))
        else:
            fields.append(_unless_large(spot, form, _LONGEST_PARAMETER))
    return fields


def answer_field(name: str, label: str, schema: Any, form: Form, given: Any = ABSENT) -> Field:
    spot = Spot(name, (), label, Shape.of(schema), given, is_required=True)
    return _unless_large(spot, form, _LONGEST_ANSWER)


def _unless_large(spot: Spot, form: Form, longest: int) -> Field:
    is_large = spot.given is not ABSENT and len(strict_json.dumps(spot.given)) > longest
    return Fixed(spot, "large") if is_large else field_for(spot, form)


def changed_values(fields: list[Field]) -> dict[str, Any]:
    values = {str(one.spot.path[0]): _edited(one) for one in fields if one.is_changed}
    if any(one.has_errors for one in fields):
        raise Mistyped
    return values


def _edited(field: Field) -> Any:
    """An edit cannot take a parameter away, so an emptied field means its default."""
    if (default := field.shape.own("default", ABSENT)) is ABSENT:
        return field.needed_value()
    return default if (value := field.value()) is ABSENT else value


def answer_value(field: Field) -> Any:
    value = field.needed_value()
    if field.has_errors:
        raise Mistyped
    return value
