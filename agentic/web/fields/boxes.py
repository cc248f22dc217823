"""The fields that hold one value: text, a number, a date or a choice."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from typing import Any

from agentic import strict_json
from agentic.inputs.document import DECIMAL_PATTERN
from agentic.inputs.formats import EXPECTED
from agentic.web.fields.field import Field, Form, Spot
from agentic.web.fields.shape import ABSENT
from agentic.web.values import as_json, plain, visible

_DAY, _MINUTE = r"(?!0000)\d{4}-\d\d-\d\d", r"\d\d:\d\d"
_QUARTERS = (-38, -14, 14, 18, 22, 23, 26, 38, 42)
_ZONES = [
    f"{'-' if n < 0 else '+'}{abs(n) // 4:02}:{abs(n) % 4 * 15:02}" if n else "Z"
    for n in sorted((*range(-48, 57, 4), *_QUARTERS))
]


class Box(Field):
    widget = "line"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot)
        self.original = "" if self.given is ABSENT or self.given is None else self.write(self.given)
        self.text = form.get(self.name, self.original)
        self.is_changed = self.text != self.original

    def write(self, value: Any) -> str:
        return str(value)

    def parse(self, text: str) -> Any:
        return text.strip()

    def read(self) -> Any:
        if self.text.strip():
            return self.parse(self.text)
        return None if self.is_blank_null else ABSENT

    @property
    def is_blank_null(self) -> bool:
        """Whether an empty box means null, and not that no value is given."""
        return "null" in self.shape.types and not self.shape.is_open


class Line(Box):
    """Text with a format, such as an email address, in which spaces at the ends mean nothing."""

    @property
    def hint(self) -> str:
        expected = EXPECTED.get(self.shape.keyword("format"), "")
        return f"{super().hint} {expected[:1].upper()}{expected[1:]}".strip()


class Text(Box):
    """Kept as it was typed. A browser has one kind of line break, so CRLF is put back."""

    widget = "text"

    @staticmethod
    def can_hold(text: str) -> bool:
        lines = text.replace("\r\n", "\n")
        return visible(lines) == lines and text.count("\r\n") in (0, text.count("\n"))

    def write(self, value: Any) -> str:
        return str(value).replace("\r\n", "\n")

    def read(self) -> Any:
        if not self.text and self.is_blank_null:
            return None
        if not (self.text or self.has_given):
            return ABSENT
        is_crlf = isinstance(self.given, str) and "\r\n" in self.given
        return self.text.replace("\n", "\r\n") if is_crlf else self.text


class Number(Box):
    widget = "number"

    @property
    def is_unsigned(self) -> bool:
        """A phone's number pad may have no minus."""
        return bool(self.shape.keyword("minimum", self.shape.keyword("exclusiveMinimum", -1)) >= 0)

    def parse(self, text: str) -> Any:
        digits = (str(unicodedata.decimal(char, char)) for char in text.strip())
        text = "".join(digits).replace("\N{MINUS SIGN}", "-")
        if "," in text:
            raise ValueError("Enter a number with no comma, such as 1200 or 12.5")
        if not re.fullmatch(DECIMAL_PATTERN, text) or math.isinf(float(text)):
            raise ValueError("Enter a number, such as 12 or 12.5")
        if self.shape.is_decimal:
            return text
        return int(text) if text.lstrip("+-").isdigit() else float(text)


class Day(Box):
    widget = "date"
    FITS = re.compile(_DAY)


class Time(Box):
    widget = "time"
    FITS = re.compile(f"({_MINUTE}):00")

    def write(self, value: Any) -> str:
        return str(value)[:5]

    def parse(self, text: str) -> Any:
        return _with_seconds(text)


class Moment(Box):
    """A browser's picker has no time zone, so that is chosen beside it."""

    widget = "moment"
    FITS = re.compile(f"({_DAY}T{_MINUTE}):00(Z|[-+]{_MINUTE}|)")

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot, form)
        self.original_zone = self.given[19:] if self.original else "Z"
        self.zone = form.get(f"{self.name}.zone", self.original_zone)
        self.is_changed |= bool(self.text) and self.zone != self.original_zone
        naive = [""] if self.shape.keyword("format") == "iso-date-time" else []
        self.zones = list(dict.fromkeys([*_ZONES, *naive, self.original_zone]))

    def write(self, value: Any) -> str:
        return str(value)[:16]

    def parse(self, text: str) -> Any:
        return _with_seconds(text) + self.zone


def _with_seconds(text: str) -> str:
    return text.strip() + ":00" * (text.count(":") == 1)


class Choice(Box):
    widget = "choice"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot, form)
        listed = (*(self.shape.choices or ()), self.given)
        self.options = {
            self.write(c): plain(c) for c in listed if c is not ABSENT and c is not None
        }

    def write(self, value: Any) -> str:
        return json.dumps(value)

    def parse(self, text: str) -> Any:
        if text not in self.options:
            raise ValueError("Choose one")
        return json.loads(text)


class Json(Box):
    """For what no other field can hold, such as text with a control character."""

    widget = "json"

    def write(self, value: Any) -> str:
        return as_json(value)

    def parse(self, text: str) -> Any:
        try:
            return strict_json.parse(text)
        except strict_json.NotJson as error:
            raise ValueError(f"This is not JSON: {error}") from None


class Anything(Box):
    """Where the schema leaves the type open: JSON if it reads as that, and else text."""

    widget = "text"

    def parse(self, text: str) -> Any:
        try:
            value = strict_json.parse(text)
        except strict_json.NotJson:
            return text
        # As a number, "1.10" would read back as 1.1.
        is_lossy = isinstance(value, int | float) and strict_json.dumps(value) != text.strip()
        return text if is_lossy or not any(v.fits(value) for v in self.shape.variants) else value


class Ticks(Field):
    """A list of choices."""

    widget = "ticks"

    def __init__(self, spot: Spot, form: Form) -> None:
        super().__init__(spot)
        self.choices = self.shape.items[1].choices or []
        had = self.given if isinstance(self.given, list) else []
        self.original = [self.choices.index(item) for item in had]
        self.ticked = self.original
        if self.name in form:
            # Those that it had keep their order.
            order = dict.fromkeys([*self.original, *range(len(self.choices))])
            self.ticked = [n for n in order if f"{self.name}.{n}" in form]
        self.is_changed = self.ticked != self.original

    def read(self) -> Any:
        return [self.choices[n] for n in self.ticked]
