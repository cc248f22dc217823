from dataclasses import dataclass
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic.errors import InputError
from agentic.inputs.compatibility import RuledOut, Shape
from agentic.inputs.typed_validator import validator_for
from agentic.inputs.validator import InputValidator


@dataclass
class Order:
    total: float
    pair: tuple[int, str]
    parent: "Order | None" = None


@dataclass
class Bill:
    total: list[str]
    pair: Any
    parent: Any = None


@dataclass
class Note:
    text: str


def shape(hint):
    return Shape(validator_for(hint).schema)


def test_children_follow_references_and_unions():
    order = shape(list[Order]).item().child("parent").child("parent")
    assert order.types == {"object", "null"} and order.required == {"total", "pair"}
    assert order.child("total").types == {"number"}
    assert order.child("pair").child(1).types == {"string"}
    assert order.child("pair").child(-1).types == order.child("pair").item().types
    assert shape(Order | Note).child("text").types == {"string"}
    assert Shape(None).child("a").child(0).item().types is None
    assert shape(dict[str, int]).child("a").types == {"integer"}
    assert Shape({"allOf": [{"type": "number"}, {"type": "integer"}]}).types == {"integer"}


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda: shape(Order | None).child("totl"), "no field 'totl'; did you mean 'total'"),
        (lambda: shape(Order).child(0), "an object, which has no index 0"),
        (lambda: shape(Order).child("pair").child(2), "no index 2"),
        (lambda: shape(Order).child("pair").child(-3), "no index -3"),
        (lambda: shape(str).item(), "a string, which is not a list"),
        (lambda: Shape.list_of(shape(Order)).child("total"), "an array, which has no field"),
        (lambda: Shape.object_of({"pay": Shape(None)}).child("pai"), "did you mean 'pay'"),
    ],
)
def test_ruled_out(step, words):
    with pytest.raises(RuledOut, match=words):
        step()


@pytest.mark.parametrize(
    ("producer", "consumer", "words"),
    [
        (str, int, None),
        (float, int, None),
        (int, float, None),
        (int | None, int, None),
        (Any, Order, None),
        (dict, Order, None),
        (Order, Order, None),
        (Order, dict, None),
        (Literal["1"], Literal[1], None),
        (bool, int, "it is a boolean, but an integer is expected"),
        (int, str, "it is an integer, but a string is expected"),
        (list[int], int, "an array"),
        (list[bool], list[int], "in each item"),
        (Order, Bill, "at total, it is a number"),
        (Order, Note, "not allowed"),
        (Note, Order, "no field 'pair'"),
        (Literal["a"], Literal["b", "c"], "one of"),
    ],
)
def test_mismatch(producer, consumer, words):
    reason = shape(producer).mismatch(shape(consumer))
    assert reason is None if words is None else words in reason


def test_built_shapes():
    notes = Shape.list_of(Shape.object_of({"text": shape(str)}))
    assert notes.mismatch(shape(list[Note])) is None
    assert "no field" in notes.mismatch(shape(list[Order]))


names = st.sampled_from("ab")
values = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 1.5, "1", "true", "a"]),
    lambda inner: st.lists(inner, min_size=1, max_size=2) | st.dictionaries(names, inner),
    max_leaves=3,
)


def described(value, exact):
    if isinstance(value, list):
        return {"type": "array", "items": {"anyOf": [described(item, exact) for item in value]}}
    if isinstance(value, dict):
        fields = {name: described(item, exact) for name, item in value.items()}
        return {"properties": fields, "required": [*value], "additionalProperties": False}
    kinds = {bool: "boolean", int: "integer", float: "number", str: "string"}
    return {"const": value} if exact else {"type": kinds.get(type(value), "null")}


@given(values, values, st.booleans())
def test_a_value_that_is_accepted_was_never_ruled_out(value, other, exact):
    producer = Shape(described(value, exact))
    assert producer.mismatch(producer) is None
    consumer = described(other, exact)
    if producer.mismatch(Shape(consumer)):
        with pytest.raises(InputError):
            InputValidator(consumer, trusted=True).validate(value)
