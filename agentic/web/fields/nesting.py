"""The fields that hold other fields, and `field_for`, which picks the kind of each."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from agentic import strict_json
from agentic.files.references import KEY
from agentic.inputs.document import type_of
from agentic.inputs.formats import EXPECTED
from agentic.web.fields import boxes
from agentic.web.fields.field import Field, Fixed, Form, Spot
from agentic.web.fields.shape import ABSENT, Shape
from agentic.web.values import label_of, plain

MOST_ROWS = 200
# Of names such as `id.a0.1.2`. It ends a model that holds itself.
_DEEPEST = 12
_MOST_TICKS = 60
_CONTAINERS = {"object", "array"}
_KINDS = {"string": "Text", "array": "A list", "object": "Details", "boolean": "Yes or no"}
_PICKERS: dict[str, type[boxes.Day | boxes.Time | boxes.Moment]] = {
    "date": boxes.Day,
    "iso-time": boxes.Time,
    "date-time": boxes.Moment,
    "iso-date-time": boxes.Moment,
}


def field_for(spot: Spot, form: Form) -> Field:
    if spot.given is ABSENT:
        spot = replace(spot, given=spot.shape.own("default", ABSENT))
    shape, given = spot.shape, spot.given
    is_blank = given is ABSENT or given is None
    if isinstance(given, dict) and KEY in given:
        return Fixed(spot, "file")
    if shape.choices is not None:
        return boxes.Choice(spot, form)
    types = shape.types - {"null"} if is_blank else frozenset({type_of(given)})
    if is_blank and shape.is_open:
        return boxes.Anything(spot, form)
    if not (types if shape.is_open else shape.types) & _CONTAINERS:
        return _box(spot, types)(spot, form)
    if spot.name.count(".") > _DEEPEST or (not is_blank and _is_long(given)):
        return boxes.Json(spot, form)
    if not shape.is_open and (len(shape.variants) > 1 or _may_be_left_out(spot)):
        return Either(spot, form)
    if not types & _CONTAINERS:
        return _box(spot, types)(spot, form)
    if "object" not in types:
        return boxes.Ticks(spot, form) if _is_ticked(shape, given) else Rows(spot, form)
    is_record = shape.properties or (not is_blank and given and shape.other_properties.is_open)
    return Group(spot, form) if is_record else Pairs(spot, form)


def _box(spot: Spot, types: frozenset[str]) -> type[boxes.Box]:
    text = spot.given if isinstance(spot.given, str) else None
    if types & _CONTAINERS or (text is not None and not boxes.Text.can_hold(text)):
        return boxes.Json
    if types <= {"integer", "number"} or spot.shape.is_decimal:
        return boxes.Number
    if types == {"boolean"}:
        return _YesOrNo
    if types != {"string"}:
        return boxes.Anything
    format = spot.shape.keyword("format") if len(spot.shape.variants) == 1 else None
    if (picker := _PICKERS.get(format or "")) and (text is None or picker.FITS.fullmatch(text)):
        return picker
    is_line = format in EXPECTED and format != "regex" and "\n" not in (text or "")
    return boxes.Line if is_line else boxes.Text


class _YesOrNo(boxes.Choice):
    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(replace(spot, shape=Shape.like(True)), form)


def _is_long(value: Any) -> bool:
    return isinstance(value, list | dict) and len(value) > MOST_ROWS


def _may_be_left_out(spot: Spot) -> bool:
    is_optional = not spot.is_required and spot.given is ABSENT and "object" in spot.shape.types
    # Further in, it may be a model that holds itself.
    is_shown_at_once = not spot.shape.required and len(spot.path) < 2
    return "null" in spot.shape.types or (is_optional and not is_shown_at_once)


def _is_ticked(shape: Shape, given: Any) -> bool:
    leading, item = shape.items
    had, choices = given if isinstance(given, list) else [], item.choices or []
    if leading or "boolean" in item.types or not 0 < len(choices) <= _MOST_TICKS:
        return False
    is_distinct = len(set(map(strict_json.canonical, had))) == len(had)
    return is_distinct and all(one in choices for one in had)


def member_spots(prefix: str, parent: Spot) -> dict[str, Spot]:
    """One for each key that an object has, or may have."""
    shape, spots = parent.shape, {}
    given = parent.given if isinstance(parent.given, dict) else {}
    for n, key in enumerate({**shape.properties, **given}):
        inner = shape.properties.get(key) or shape.other_properties
        # pydantic makes a title of every name.
        is_own = inner.title and inner.title != key.replace("_", " ").title().strip()
        label = inner.title if is_own else label_of(key)
        path, value = (*parent.path, key), given.get(key, ABSENT)
        spots[key] = Spot(f"{prefix}{n}", path, label, inner, value, key in shape.required)
    return spots


class Group(Field):
    widget = "group"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot)
        spots = member_spots(f"{self.name}.", spot)
        self._members = {key: _member(one, form) for key, one in spots.items()}
        self._had = self.given if isinstance(self.given, dict) else {}
        self.children = list(self._members.values())
        self.is_changed = any(one.is_changed for one in self.children)

    def read(self) -> Any:
        values = {
            key: one.needed_value() if one.spot.is_required else one.value()
            for key, one in self._members.items()
            if one.is_changed or one.spot.is_required or key in self._had
        }
        return {key: value for key, value in values.items() if value is not ABSENT}


def _member(spot: Spot, form: Form) -> Field:
    """A tag, which can be only one thing, is not asked for."""
    choices = spot.shape.choices or []
    if len(choices) == 1 and spot.is_required and spot.given is ABSENT:
        spot = replace(spot, given=choices[0])
    return field_for(spot, form)


class Rows(Field):
    """Each row has a number for as long as it is there. The first are those of the given items.

    The form lists the numbers, and a button's `add:NAME` or `remove:NAME` changes that list.
    """

    widget = "rows"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot)
        self._had = self._given_rows()
        places = len(self.shape.items[0])
        least = max(places, self.shape.keyword("minItems", 0) if spot.is_required else 0)
        first = range(min(len(self._had) if self.has_given else least, MOST_ROWS))
        self.original = ",".join(map(str, first))
        listed = re.findall(r"[0-9]{1,6}", form.get(self.name, self.original))[:MOST_ROWS]
        pressed = form.get("do")
        numbers = [n for n in dict.fromkeys(map(int, listed)) if pressed != self._removal(n)]
        self.is_added_to = pressed == f"add:{self.name}"
        self.is_pressed = self.is_added_to or len(numbers) < len(listed)
        if self.is_added_to:
            numbers.append(max([len(self._had) - 1, *numbers]) + 1)
        self.text = ",".join(map(str, numbers))
        self.children = [self._row(place, n, form) for place, n in enumerate(numbers)]
        self.is_changed = self.text != self.original or any(c.is_changed for c in self.children)
        self.can_remove = not places
        self.can_add = len(numbers) < min(self.shape.keyword("maxItems", MOST_ROWS), MOST_ROWS)

    def _removal(self, number: int) -> str:
        return f"remove:{self.name}.{number}"

    def _given_rows(self) -> list[Any]:
        return self.given if isinstance(self.given, list) else []

    def _row(self, place: int, number: int, form: Form) -> Field:
        leading, shape = self.shape.items
        given = self._had[number] if number < len(self._had) else ABSENT
        if place < len(leading):
            shape = leading[place]
        elif shape.is_open and given is ABSENT and self._had:
            shape = Shape.like(self._had[0])
        name, path = f"{self.name}.{number}", (*self.spot.path, place)
        return field_for(Spot(name, path, f"{self.label} {place + 1}", shape, given, True), form)

    def read(self) -> Any:
        return [one.needed_value() for one in self.children]


class Pairs(Rows):
    """An object whose keys are free: rows of a name and a value."""

    def _given_rows(self) -> list[Any]:
        return list(self.given.items()) if isinstance(self.given, dict) else []

    def _row(self, place: int, number: int, form: Form) -> Field:
        key, value = self._had[number] if number < len(self._had) else (ABSENT, ABSENT)
        name, label = f"{self.name}.{number}", f"{self.label} {place + 1}"
        path = (*self.spot.path, form.get(f"{name}.0", "" if key is ABSENT else key))
        inner = Spot(f"{name}.1", path, "Value", self.shape.other_properties, value, True)
        named = Spot(f"{name}.0", path, "Name", Shape.like(""), key, True)
        row = Field(Spot(name, path, label, Shape.of(True)))
        row.widget, row.children = "group", [field_for(named, form), field_for(inner, form)]
        row.is_changed = any(one.is_changed for one in row.children)
        return row

    def read(self) -> Any:
        pairs = {}
        for row in self.children:
            key, value = (one.needed_value() for one in row.children)
            if key is not ABSENT and key in pairs:
                row.children[0].errors.append("Another row has this name")
            pairs[key] = value
        return pairs


class Either(Field):
    """One of several kinds of value, or none. Only the chosen kind's fields count."""

    widget = "either"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot)
        shapes = self.shape.variants
        self.may_be_none = "null" in self.shape.types or not spot.is_required
        fitting = (n for n, shape in enumerate(shapes) if shape.fits(self.given))
        has_value = self.has_given and self.given is not None
        self.original = str(next(fitting, 0)) if has_value else ""
        self.text = form.get(self.name, self.original)
        self.titles = {
            str(n): _title(shape) if shapes[1:] else "Filled in" for n, shape in enumerate(shapes)
        }
        # Only the chosen kind has fields, since a model may hold itself in many ways.
        if self.text in self.titles:
            given = self.given if self.text == self.original else ABSENT
            name, shape = f"{self.name}.{self.text}", shapes[int(self.text)].alone()
            self.children = [field_for(Spot(name, spot.path, self.label, shape, given, True), form)]
        self.is_pressed = form.get("do") == f"show:{self.name}"
        self.is_changed = self.text != self.original or any(c.is_changed for c in self.children)

    def read(self) -> Any:
        if self.children:
            return self.children[0].needed_value()
        return None if "null" in self.shape.types else ABSENT


def _title(shape: Shape) -> str:
    if shape.choices:
        return " or ".join(map(plain, shape.choices[:3]))
    return shape.title or next((w for t, w in _KINDS.items() if t in shape.types), "A number")
