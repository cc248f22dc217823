"""What the planner knows of a document's conditions: their words, and which can never work."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.document import name_types, type_of

COMPARISONS = {
    "eq": "is",
    "ne": "is not",
    "gt": "is more than",
    "ge": "is at least",
    "lt": "is less than",
    "le": "is at most",
    "in": "is one of",
}
_ORDERED = frozenset({"number", "string"})
_TEXT = frozenset({"string"})


def unless_lost(step: str) -> dict[str, Any]:
    """Always true. With its default, it waits for the step to complete or be left out."""
    return {"not": {"$from": step, "default": None, "in": []}}


def comparisons_in(condition: dict[str, Any]) -> Iterator[dict[str, Any]]:
    parts = [condition["not"]] if "not" in condition else condition.get("all", condition.get("any"))
    if parts is None:
        yield condition
    for part in parts or ():
        yield from comparisons_in(part)


def shape_of(value: Any) -> Shape:
    return value if isinstance(value, Shape) else Shape({"type": type_of(value)})


def why_not_comparable(subject: Any, comparison: str, operand: Any) -> str | None:
    """Each side is a value, or the `Shape` of one that only the run will have."""
    if comparison == "in":
        try:
            item = shape_of(operand).item()
        except RuledOut as error:
            return f'"in" takes a list, but {error}'
        items = operand if isinstance(operand, list) else [item]
        return next(filter(None, (why_not_comparable(subject, "eq", item) for item in items)), None)
    left, right = _kinds(subject), _kinds(operand)
    shared = right if left is None else left if right is None else left & right
    if shared is None:
        return None
    if not shared:
        return f"cannot compare {name_types(left or shared)} with {name_types(right or shared)}"
    if comparison not in ("eq", "ne"):
        return None if shared & _ORDERED else f"{comparison} compares only numbers or text"
    is_text = isinstance(operand, str) and isinstance(subject, Shape) and left == _TEXT
    return subject.mismatch(Shape({"enum": [operand]})) if is_text else None


def _kinds(value: Any) -> frozenset[str] | None:
    types = shape_of(value).types
    return types and frozenset(kind.replace("integer", "number") for kind in types)
