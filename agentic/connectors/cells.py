"""A CSV cell's text as a typed value, only where that loses nothing and has one reading."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

ColumnType = Literal["text", "integer", "number", "decimal", "boolean", "date"]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_GROUPING = " \u00a0\u202f'\u2019"
_NUMBERS = {
    point: re.compile(
        rf"([-+]?)(0?|[1-9][0-9]*|[1-9][0-9]{{0,2}}([{other}{_GROUPING}])[0-9]{{3}}(?:\3[0-9]{{3}})*)"
        rf"(?:[{point}]([0-9]+))?([eE][-+]?[0-9]{{1,3}})?"
    )
    for point, other in (".,", ",.")
}


@dataclass(frozen=True)
class CellReader:
    decimal: str | None = None
    date_format: str | None = None

    def read(self, text: str, kind: ColumnType) -> Any:
        """Raises `ValueError` with the end of a sentence about the text."""
        if kind == "text":
            return text
        convert: Callable[[str], Any] = getattr(self, f"_{kind}")
        return convert(text.strip()) if text.strip() else None

    def _exact(self, text: str) -> Decimal:
        readings = set()
        for point in self.decimal or ".,":
            found = _NUMBERS[point].fullmatch(text.replace("\u2212", "-"))
            # Digits are never grouped before an exponent.
            if found and (found[2] or found[4]) and not (found[3] and found[5]):
                sign, whole, _, fraction, exponent = found.groups("")
                readings.add(Decimal(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}"))
        if len(readings) > 1:
            both = " or ".join(map(str, sorted(readings)))
            raise ValueError(f'could be {both}; pass decimal="." or decimal=","')
        if not readings:
            raise ValueError(
                "is not a plain number; remove any unit or leading zero, or read the column as text"
            )
        return readings.pop()

    def _integer(self, text: str) -> int:
        # A spreadsheet shows a long id as 1.23457E+15, and saves it so.
        if "e" in text.lower() or (value := self._exact(text)) != int(value):
            raise ValueError("is not a whole number in digits; use the type number or text")
        return int(value)

    def _number(self, text: str) -> float:
        if Decimal(repr(number := float(value := self._exact(text)))) != value:
            raise ValueError("would lose digits as a float; use the type decimal")
        return number

    def _decimal(self, text: str) -> str:
        return format(self._exact(text), "f")

    def _boolean(self, text: str) -> bool:
        if text.lower() not in _BOOLEANS:
            raise ValueError("is not one of true, false, yes, no, 1 and 0")
        return _BOOLEANS[text.lower()]

    def _date(self, text: str) -> str:
        try:
            if self.date_format is None:
                return date.fromisoformat(text).isoformat()
            return datetime.strptime(text, self.date_format).date().isoformat()
        except ValueError:
            wanted = self.date_format or "2024-12-31"
            fix = 'give its layout, as in date_format="%d/%m/%Y"'
            raise ValueError(f"is not a date like {wanted}; {fix}") from None
