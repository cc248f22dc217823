"""`Field`: one value in a form, and what the form does with any kind of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentic.errors import Problem
from agentic.strict_json import Path, format_path
from agentic.web.fields.shape import ABSENT, Shape

Form = Mapping[str, str]


@dataclass(frozen=True)
class Spot:
    """Where a field stands, and what it holds before anything is typed."""

    # Its control's name in the form.
    name: str
    path: Path
    label: str
    shape: Shape
    given: Any = ABSENT
    is_required: bool = False


class Field:
    # The macro in fields.html that draws it.
    widget: str
    is_changed = False

    def __init__(self, spot: Spot) -> None:
        self.spot = spot
        self.name, self.label, self.shape = spot.name, spot.label, spot.shape
        self.given = spot.given
        self.errors: list[str] = []
        self.children: Sequence[Field] = ()

    @property
    def has_given(self) -> bool:
        return self.given is not ABSENT

    @property
    def is_required(self) -> bool:
        return self.spot.is_required and "null" not in self.shape.types

    @property
    def hint(self) -> str:
        limits = ", ".join(self.shape.limits)
        limits = f"{limits[0].upper()}{limits[1:]}." if limits else ""
        return f"{self.shape.own('description', '')} {limits}".strip()

    def value(self) -> Any:
        """`ABSENT` for none. What nobody touched is never parsed. A mistake goes to `errors`."""
        if self.has_given and not self.is_changed:
            return self.given
        try:
            return self.read()
        except ValueError as error:
            self.errors.append(str(error))
            return ABSENT

    def needed_value(self) -> Any:
        if (value := self.value()) is ABSENT and not self.has_errors:
            self.errors.append(
                "Choose one" if self.widget in ("choice", "either") else "Fill this in"
            )
        return value

    def read(self) -> Any:
        return self.given

    def walk(self) -> Iterator[Field]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def has_errors(self) -> bool:
        return any(one.errors for one in self.walk())

    def take(self, problem: Problem) -> bool:
        """Put the problem beside the innermost field that it is about, if it is about this one."""
        own = format_path(self.spot.path)
        if own and not f"{problem.path}.".startswith((f"{own}.", f"{own}[")):
            return False
        if not any(child.take(problem) for child in self.children):
            self.errors.append(problem.message if problem.path == own else str(problem))
        return True


class Fixed(Field):
    """Shown, and not editable. `why` is "locked", "secret", "file" or "large"."""

    widget = "fixed"

    def __init__(self, spot: Spot, why: str) -> None:
        super().__init__(spot)
        self.why = why
