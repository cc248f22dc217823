from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypedDict, TypeVar
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import (
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    RootModel,
    SecretStr,
    computed_field,
    field_validator,
    model_validator,
)

import agentic
from agentic.errors import InputError, OutputError, PlanError
from agentic.inputs.hints import FunctionHints, to_json
from agentic.inputs.typed_validator import validator_for
from agentic.inputs.validator import InputValidator
from agentic.inputs.values import json_problems
from agentic.strict_json import canonical, dumps, parse

T = TypeVar("T")


class Context:
    pass


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    LOW = 1


class Line(TypedDict):
    day: date
    note: NotRequired[str]
    parts: NotRequired[list[Line]]


class Page(TypedDict, Generic[T]):
    item: T


class Point(NamedTuple):
    x: int
    tags: frozenset[str]


@dataclass
class Basket:
    lines: list[Line]
    tags: set[str] = field(default_factory=set)


class Order(BaseModel):
    id: str
    total: float = 0
    meta: Any = None


class RushOrder(Order):
    fee: int


class Aliased(BaseModel):
    both: int = Field(alias="Both")
    read: set[int] = Field(validation_alias="Read")
    written: int = Field(serialization_alias="Written")


@dataclass
class AliasedRow:
    tags: Annotated[set[int], Field(alias="Tags")]


@dataclass
class TwoNames:
    written: Annotated[int, Field(serialization_alias="Written")]


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    order: Order


class Computed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    side: int

    @computed_field
    def area(self) -> int:
        return self.side**2


class Login(BaseModel):
    since: datetime
    password: str = "long enough"

    @model_validator(mode="before")
    @classmethod
    def untouched(cls, data):
        return data

    @field_validator("password")
    @classmethod
    def is_long(cls, text):
        if len(text) < 10:
            raise ValueError(f"{text} is too short")
        return text


class Keyed(BaseModel):
    key: SecretStr = SecretStr("built in")
    pair: Any = (1, 2)


class Hidden(BaseModel):
    count: int = Field(0, exclude=True)


def through_fn(hint):
    def task(value): ...

    task.__annotations__ = {"value": hint, "return": hint}
    return task


def through(hint):
    return FunctionHints(through_fn(hint), Context)


def call(hints, **parameters):
    return hints.load_parameters(InputValidator(hints.input_schema).validate(parameters))


def paths(caught):
    return [problem.path for problem in caught.value.problems]


DAY = date(2030, 1, 31)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (int, 2**70),
        (None, None),
        (dict[str, list[float | None]], {"a": [1.5, None]}),
        (Order, Order(id="A", total=1.5, meta={"a": [1]})),
        (Basket, Basket([{"day": DAY, "parts": [{"day": DAY}]}], {"b", "a"})),
        (Page[date], {"item": DAY}),
        (Point, Point(1, frozenset("ab"))),
        (datetime, datetime(2030, 1, 31, 9, 30)),
        (datetime | None, datetime(2030, 1, 31, 9, 30, tzinfo=UTC)),
        (time, time(9, 30)),
        (timedelta, timedelta(days=-400, microseconds=5)),
        (Decimal, Decimal("1.10")),
        (Decimal, Decimal("1E-9")),
        (UUID, UUID(int=5)),
        (Colour, Colour.RED),
        (Level, Level.LOW),
        (Literal["a", 1], 1),
        (tuple[int, str], (1, "a")),
        (dict[int, date], {1: DAY}),
        (dict[Level, int], {Level.LOW: 1}),
        (dict[Colour, int], {Colour.RED: 1}),
        (Path, Path("a/b")),
        (bytes, b"text"),
        (Base64Bytes, b"\xff"),
        (Annotated[str, Field(pattern=r"^\p{L}+$")], "word"),
        (Aliased, Aliased(Both=1, Read={2}, written=3)),
        (AliasedRow, AliasedRow({1})),
        (Open, Open(order=Order(id="A"), more=1)),
        (list[Computed], [Computed(side=2)]),
        (Login, Login(since=datetime(2030, 1, 31))),
        (RootModel[set[int]], RootModel[set[int]]({2, 1})),
    ],
)
def test_a_value_reaches_the_next_task_as_itself(hint, value):
    hints = through(hint)
    stored = parse(dumps(hints.dump_output(value)))
    assert InputValidator(hints.output_schema).problems(stored) == []
    assert hints.dump_parameter("value", value) == stored
    for loaded in (hints.load_output(stored), call(hints, value=stored)["value"]):
        assert loaded == value and type(loaded) is type(value)


def test_a_zone_without_a_name_is_refused():
    class Autumn(tzinfo):
        def utcoffset(self, moment):
            return moment and timedelta(hours=1 if moment.fold else 2)

    with pytest.raises(OutputError, match="ZoneInfo"):
        through(datetime).dump_output(datetime(2030, 10, 27, 2, 30, tzinfo=Autumn()))


def cycle():
    value = {}
    value["a"] = value["b"] = value
    return value


@pytest.mark.parametrize(
    ("hint", "value", "path", "words"),
    [
        (float, float("nan"), "", "no nan"),
        (Order, Order(id="A", total=float("inf")), "total", "no inf"),
        (Any, [Order(id="A", meta={"a": float("nan")})], "[0].meta.a", "no nan"),
        (Decimal, Decimal("NaN"), "", "must"),
        (Any, {"a": {1: 2}}, "a", "dict[int, ...]"),
        (Order, Order(id="A", meta={1: 2}), "meta", "dict[int, ...]"),
        (dict, {"a": (1,)}, "a", "tuple"),
        (Order, Order(id="A", meta=(1,)), "meta", "tuple"),
        (Order, Order(id="A", meta={1}), "meta", "set"),
        (Order, Order(id="A", meta=DAY), "meta", "date"),
        (Order, Order(id="A", meta=Level.LOW), "meta", "Level"),
        (Order, Order(id="A", meta=[object()]), "meta[0]", "object"),
        (Any, {"a": Colour.RED}, "a", "Colour"),
        (Keyed, Keyed(pair=1), "key", "never stored"),
        (Any, (n for n in [1]), "", "in a list"),
        (list[date], (n for n in [DAY]), "", "in a list"),
        (list[Order], [RushOrder(id="A", fee=1)], "[0].fee", "would be lost"),
        (Hidden, Hidden(count=1), "count", "another value"),
        (Line, {"day": DAY, "nite": "x"}, "nite", "not a field"),
        (Order, {"id": "A", "totl": 1}, "totl", "did you mean 'total'"),
        (Any, cycle(), "a.a", "holds itself"),
        (Order, Order(id="A", meta=cycle()), "meta.a", "holds itself"),
        (int, "42", "", "must be an integer"),
        (int, True, "", "must be an integer"),
        (None, 1, "", "must be null"),
        (Order, None, "", "must be an object"),
        (Order, Order.model_construct(id=5), "id", "must be a string"),
        (tuple[int], (True,), "[0]", "bool"),
        (tuple[str], (DAY,), "[0]", "date"),
        (list[date], (DAY,), "", "tuple"),
        (date, datetime(2030, 1, 31), "", "date"),
        (str | date, DAY, "", "would come back as str"),
        (deque[int], deque([1], maxlen=3), "", "maxlen would be lost"),
        (dict[int, int], {1: 1, "1": 2}, "1", "another value"),
        (list[bytes], [b"\xff"], "[0]", "Base64Bytes"),
        (Order, Order.model_construct(id="\ud800"), "id", "surrogate"),
    ],
)
def test_what_would_not_come_back_is_refused(hint, value, path, words):
    with pytest.raises(OutputError) as caught:
        through(hint).dump_output(value)
    assert caught.value.problems[0].path.startswith(path)
    assert words in caught.value.problems[0].message


def test_outputs_without_a_hint_and_plain_dicts_for_a_model():
    bare = FunctionHints(lambda: None, Context)
    assert bare.output_schema is None
    assert bare.dump_output([Basket([], {"b", "a"})]) == [{"lines": [], "tags": ["a", "b"]}]
    assert bare.dump_output(AliasedRow({8, 1, 10})) == {"Tags": [1, 8, 10]}
    assert through(Order).dump_output({"id": "A"}) == {"id": "A"}
    assert through(Basket).dump_output({"lines": [{"day": DAY}]}) == {"lines": [{"day": str(DAY)}]}
    assert through(Computed).dump_output(Computed(side=2)) == {"side": 2, "area": 4}


@pytest.mark.parametrize("hint", [Any, dict, dict[str, list[int]], Annotated[dict, "x"]])
def test_nothing_is_shared(hint):
    hints, value = through(hint), {"a": [1]}
    copies = [hints.dump_output(value), hints.load_output(value), hints.dump_parameter("x", value)]
    copies += hints.load_parameters({"value": value, "unnamed": value}).values()
    assert all(copy == value and copy["a"] is not value["a"] for copy in copies)


def test_the_signature():
    async def task(
        a,
        run: Context | None,
        b: Annotated[int, Field(gt=0)] = 2,
        *rest,
        day: date = DAY,
        odd=(1,),
        loose: int = None,  # noqa: RUF013
        **more: date,
    ): ...

    hints = FunctionHints(task, Context)
    assert (hints.context_parameter, hints.is_async, hints.takes_extra) == ("run", True, True)
    assert (hints.names, hints.required) == (("a", "b", "day", "odd", "loose"), {"a"})
    assert call(hints, a=1, due="2030-01-31") == {"a": 1, "b": 2, "day": DAY, "due": DAY}
    with pytest.raises(InputError) as caught:
        call(hints, b=0, due=5)
    assert sorted(paths(caught)) == ["a", "b", "due"]


def test_numbers_arrive_as_the_hinted_type():
    assert (
        repr(call(through(dict[str, list[float]]), value={"a": [1]})) == "{'value': {'a': [1.0]}}"
    )
    assert repr(call(through(int | float), value=1)) == "{'value': 1}"


def test_a_default_that_json_would_change_is_left_to_the_class():
    assert call(through(Keyed), value={})["value"] == Keyed()


def test_every_kind_of_callable():
    class Shop:
        def price(self, order: Order, rate: float = 1.0) -> float: ...

        async def __call__(self, order: Order) -> None: ...

    def connect(order: Order, pool: Callable, key: str): ...

    @functools.wraps(Shop().price)
    def wrapped(*args, **kwargs): ...

    partial = functools.partial(connect, pool=print, key="hunter2")
    for fn in (Shop().price, Shop(), partial, wrapped, functools.cache(Shop().price)):
        hints = FunctionHints(fn, Context)
        assert hints.required == {"order"} and hints.is_async == isinstance(fn, Shop)
        assert call(hints, order={"id": "A"})["order"] == Order(id="A")
        assert "hunter2" not in dumps(hints.input_schema)


def test_local_classes_resolve_through_the_closure_or_the_namespace():
    class Inner(TypedDict):
        day: date

    @dataclass
    class Outer:
        inner: Inner

    def task(outer: Outer): ...

    def closes(inner: Inner):
        return Inner

    with pytest.raises(PlanError, match=r"task\(\).*\n.*outer: .*'Outer'.*top of the module"):
        FunctionHints(task, Context)
    inner = {"day": "2030-01-31"}
    assert call(FunctionHints(closes, Context), inner=inner) == {"inner": {"day": DAY}}
    hints = FunctionHints(task, Context, locals())
    assert call(hints, outer={"inner": inner}) == {"outer": Outer({"day": DAY})}


def test_functions_that_cannot_be_tasks():
    def task(a, /, b: Callable, c: list[Context], d: type[int], e: int = Field(1)) -> Context: ...

    def generator():
        yield

    with pytest.raises(PlanError) as caught:
        FunctionHints(task, Context)
    assert paths(caught) == [*"abcde", "return"]
    with pytest.raises(PlanError, match="generator"):
        FunctionHints(generator, Context)


def test_a_failing_validator_gives_the_path_and_not_the_value():
    with pytest.raises(InputError) as caught:
        login = {"since": "2030-01-31T09:30:00", "password": "hunter2"}
        call(through(list[Login | None]), value=[login])
    assert str(caught.value.problems[0]) == "value[0].password: <value> is too short"
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("hint", "value", "path"),
    [
        (Order, {"id": "A", "typo": 1}, "value.typo"),
        (Open, {"order": {"id": "A", "typo": 1}}, "value.order.typo"),
        (Line, {"day": "2030-01-31", "typo": 1}, "value.typo"),
        (Order, {"id": "A", "total": "1"}, "value.total"),
        (int, True, "value"),
        (dict[int, int], {"1": 1, "01": 2}, "value.01"),
    ],
)
def test_hints_bind_even_under_a_looser_schema(hint, value, path):
    with pytest.raises(InputError) as caught:
        agentic.task(through_fn(hint), input_schema=True).input_validator.validate({"value": value})
    assert paths(caught) == [path]


def test_a_literal_that_is_json_is_not_judged():
    assert through(int).dump_parameter("value", "42") == "42"
    with pytest.raises(InputError) as caught:
        through(int).dump_parameter("value", [DAY])
    assert paths(caught) == ["value[0]"]


def test_a_schema_or_a_type():
    schema = {"type": "string"}
    assert validator_for(schema).schema == schema and validator_for(bool).schema == {
        "type": "boolean"
    }
    assert InputValidator(validator_for(Order).schema).validate({"id": "A"})["total"] == 0
    for wrong in ("string", Context, TwoNames):
        with pytest.raises(PlanError):
            validator_for(wrong)


def test_to_json():
    value = (DAY, Decimal("1.10"), Colour.RED, Path("a"), Basket([]))
    expected = ["2030-01-31", "1.10", "red", "a", {"lines": [], "tags": []}]
    assert to_json(value, what="the input") == expected
    for wrong in (float("nan"), Decimal("NaN"), {1}, {1: 2}, object(), SecretStr("x")):
        with pytest.raises(InputError, match="the answer") as caught:
            to_json({"a": [wrong]}, what="the answer")
        assert paths(caught) == ["a[0]"]


RICH = through(dict[int, tuple[Decimal, datetime, timedelta, frozenset[str], float, UUID]])
rows = st.tuples(
    st.decimals(allow_nan=False, allow_infinity=False),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
    st.timedeltas(timedelta(days=-99999), timedelta(days=99999)),
    st.frozensets(st.text()),
    st.floats(allow_nan=False, allow_infinity=False),
    st.uuids(),
)


@given(st.dictionaries(st.integers(), rows, max_size=2))
def test_hinted_values_round_trip(value):
    stored = parse(dumps(RICH.dump_output(value)))
    assert InputValidator(RICH.output_schema, trusted=True).problems(stored) == []
    assert RICH.load_output(stored) == value
    assert all(row[3] == sorted(row[3], key=canonical) for row in stored.values())


ORDER = through(Order)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates() | st.binary(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=4,
)


@given(anything)
def test_a_value_under_any_comes_back_exactly_or_is_refused(value):
    try:
        stored = ORDER.dump_output(Order(id="A", meta=value))
    except OutputError:
        assert json_problems(value)
    else:
        assert repr(ORDER.load_output(parse(dumps(stored))).meta) == repr(value)
