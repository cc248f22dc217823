"""A value arrives with the class and content that it left with, or it is refused."""

import json
import pickle
import random
from collections import deque
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionMessageParam
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    RootModel,
    SecretStr,
    create_model,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypeAliasType

from agentic import InputError, OutputError, secret, strict_json, task
from agentic.inputs import traits
from agentic.inputs.hints import to_json
from agentic.inputs.typed_validator import validator_for

T = TypeVar("T")
NEW_YORK = ZoneInfo("America/New_York")


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: int | None = None


@dataclass(frozen=True)
class Box(Generic[T]):
    item: T


class Cat(BaseModel):
    name: str


class Dog(BaseModel):
    name: str


class Kitten(Cat):
    pass


class Circle(BaseModel):
    kind: Literal["circle"] = "circle"
    size: int = 1


class Square(BaseModel):
    kind: Literal["square"] = "square"
    size: int = 1


class Colour(Enum):
    RED = "red"


class Size(StrEnum):
    BIG = "big"


class Slot(NamedTuple):
    at: datetime
    length: timedelta


class Row(TypedDict):
    at: datetime


def definition(hint):
    def through(value): ...

    through.__annotations__ = {"value": hint, "return": hint}
    return task(through)


def passed_on(hint, value):
    """As from one task to the next: across a process, into a record and out, and validated."""
    through = definition(hint)
    dumped = pickle.loads(pickle.dumps(through.function.hints.dump_output(value)))
    payload = json.loads(strict_json.encode(traits.as_stored({"value": dumped})))
    traits.restore(payload)
    return through.function.hints.load_parameters(through.input_validator.validate(payload))[
        "value"
    ]


def portrait(value):
    """Equal only for values that a program cannot tell apart."""
    if isinstance(value, BaseModel):
        return type(value), sorted(value.model_fields_set), portrait(dict(value))
    if is_dataclass(value):
        return type(value), [portrait(getattr(value, each.name)) for each in fields(value)]
    if isinstance(value, Mapping):
        return type(value), [(portrait(key), portrait(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | deque):
        return type(value), list(map(portrait, value))
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, map(portrait, value)))
    if isinstance(value, datetime):
        return value.isoformat(), getattr(value.tzinfo, "key", None)
    return type(value), repr(value)


def moment(rng):
    zone = rng.choice([None, UTC, timezone(timedelta(hours=5.5)), NEW_YORK, ZoneInfo("Asia/Tokyo")])
    # New York repeats the second, and skips the third.
    day = rng.choice(
        [
            datetime(2026, 3, 7, 9),
            datetime(2026, 11, 1, 1, 30, fold=rng.randrange(2)),
            datetime(2026, 3, 8, 2, 30),
        ]
    )
    return day.replace(tzinfo=zone)


def one_of(*values):
    return lambda rng: rng.choice(values)


# Each is a hint, and what makes a value of it.
LEAVES = [
    (int, one_of(0, -3, 2**70)),
    (float, one_of(0.1, 2.0, -1e300)),
    (str, one_of("", "42", "é\n", "2030-01-31", "true")),
    (bool, one_of(True, False)),
    (bytes, one_of(b"", b"text")),
    (Decimal, one_of(Decimal("1.10"), Decimal("1E-9"))),
    (date, one_of(date(2030, 1, 31))),
    (time, one_of(time(9, 30))),
    (timedelta, one_of(timedelta(days=-400, microseconds=5))),
    (datetime, moment),
    (UUID, one_of(UUID(int=5))),
    (Path, one_of(Path("a/b"))),
    (Colour, one_of(Colour.RED)),
    (Size, one_of(Size.BIG)),
    (Literal["a", 1], one_of("a", 1)),
    (NewType("UserId", int), one_of(7)),
    (Annotated[str, AfterValidator(str.lower)], one_of("low")),
    (Patch, one_of(Patch(), Patch(name="Ann"), Patch(name="Ann", email=None))),
    (Annotated[Circle | Square, Field(discriminator="kind")], one_of(Circle(), Square(size=1))),
    (Circle | Square, one_of(Circle(size=2), Square())),
    (Slot, lambda rng: Slot(moment(rng), timedelta(hours=1))),
    (Row, lambda rng: {"at": moment(rng)}),
]
# JSON cannot always tell these apart, so they may be refused.
DOUBTFUL = [
    (Cat | Dog, one_of(Cat(name="a"), Dog(name="a"))),
    (Cat, one_of(Cat(name="a"), Kitten(name="a"))),
    (Cat | dict[str, str], one_of(Cat(name="a"), {"name": "a"})),
    (date | str, one_of(date(2030, 1, 31), "2030-01-31")),
    (tuple[int, ...] | list[int], one_of((1,), [1])),
    (Sequence[int], one_of((1,), [1])),
    (Set[int], one_of({1}, frozenset({1}))),
    (time, one_of(time(9), time(9, tzinfo=NEW_YORK))),
    (dict[datetime, int], lambda rng: {moment(rng): 1}),
]


def hint_and_maker(rng, leaves, depth):
    if not depth:
        return rng.choice(leaves)
    hint, make = hint_and_maker(rng, leaves, depth - 1)
    name = f"M{rng.getrandbits(40)}"

    def some(rng):
        return [make(rng) for _ in range(rng.randrange(3))]

    def model():
        config = rng.choice(
            [{}, {"alias_generator": to_camel}, {"frozen": True}, {"extra": "forbid"}]
        )
        kind = create_model(
            name,
            __config__=ConfigDict(populate_by_name=True, **config),
            the_item=(hint, ...),
            the_count=(int, 3),
            tags=(list[str], Field(default_factory=list)),
        )
        extras = one_of({}, {"the_count": 3}, {"tags": []})
        return kind, lambda rng: kind.model_construct(the_item=make(rng), **extras(rng))

    def root():
        return RootModel[hint], lambda rng: RootModel[hint].model_construct(make(rng))

    return rng.choice(
        [
            lambda: (list[hint], some),
            lambda: (Sequence[hint], some),
            lambda: (deque[hint], lambda rng: deque(some(rng))),
            lambda: (tuple[hint, ...], lambda rng: tuple(some(rng))),
            lambda: (tuple[int, hint], lambda rng: (1, make(rng))),
            lambda: (Mapping[str, hint], lambda rng: {"b": make(rng), "a": make(rng)}),
            lambda: (dict[int, hint], lambda rng: dict(enumerate(some(rng)))),
            lambda: (hint | None, lambda rng: rng.choice([None, make(rng)])),
            lambda: (TypeAliasType(name, hint), make),
            lambda: (Box[hint], lambda rng: Box(make(rng))),
            lambda: (Page[hint], lambda rng: Page[hint].model_construct(items=some(rng))),
            model,
            root,
        ]
    )()


@pytest.mark.parametrize("seed", range(8))
def test_a_value_arrives_as_it_left(seed):
    rng = random.Random(seed)
    for _ in range(30):
        hint, make = hint_and_maker(rng, LEAVES, rng.randrange(4))
        for value in (make(rng), make(rng)):
            assert portrait(passed_on(hint, value)) == portrait(value), hint


def test_a_doubtful_value_arrives_as_it_left_or_is_refused():
    rng, refusals = random.Random(0), 0
    for _ in range(100):
        hint, make = hint_and_maker(rng, DOUBTFUL, rng.randrange(3))
        try:
            arrived = passed_on(hint, value := make(rng))
        except OutputError:
            refusals += 1
        else:
            assert portrait(arrived) == portrait(value), hint
    assert 10 < refusals < 70


def test_traits_change_neither_the_json_nor_its_digest():
    value = [Patch(name="Ann"), datetime(2026, 3, 7, 9, tzinfo=NEW_YORK)]
    plain = [{"name": "Ann", "email": None}, "2026-03-07T09:00:00-05:00"]
    dumped = to_json(value, what="it")
    assert dumped == plain and strict_json.digest(dumped) == strict_json.digest(plain)
    assert len(traits.traits_of(dumped)) == 2
    assert list(map(type, strict_json.copy(dumped))) == [dict, str]


def test_a_default_that_is_filled_in_is_not_set():
    assert passed_on(Patch, {"name": "Ann"}).model_dump(exclude_unset=True) == {"name": "Ann"}

    ann, then = Patch(name="Ann"), datetime(2026, 3, 7, tzinfo=NEW_YORK)

    @task
    def call(patch: Patch = ann, at: datetime = then): ...

    loaded = call.function.hints.load_parameters(call.input_validator.validate({}))
    assert loaded["patch"].model_fields_set == {"name"} and loaded["at"].tzinfo is NEW_YORK


def test_a_set_of_times_keeps_its_zones():
    (arrived,) = passed_on(set[datetime], {datetime(2026, 3, 7, 9, tzinfo=NEW_YORK)})
    assert arrived.tzinfo is NEW_YORK


def test_a_private_attribute_is_not_lost_silently():
    class Counted(BaseModel):
        _count: int = PrivateAttr(0)

    counted = Counted()
    assert passed_on(Counted, counted) == counted
    counted._count = 1
    with pytest.raises(OutputError, match="make it a field"):
        passed_on(Counted, counted)


def test_numpy_scalars_are_numbers():
    assert portrait(passed_on(int, np.int64(3))) == portrait(3)
    assert passed_on(Any, {"a": [np.bool_(True), np.float32(0.5)]}) == {"a": [True, 0.5]}
    assert portrait(passed_on(Box[int], Box(np.uint8(3)))) == portrait(Box(3))
    assert portrait(passed_on(tuple[bool, float], (np.True_, np.float64(1)))) == portrait(
        (True, 1.0)
    )
    for hint, wrong in (
        (int, np.float64(1.5)),
        (float, np.float32("nan")),
        (Any, np.datetime64(1, "ns")),
    ):
        with pytest.raises(OutputError):
            passed_on(hint, wrong)


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Iterable[date], [date(2030, 1, 31)]),
        (list[TypeAliasType("Text", str)], ["hi"]),
        (
            list[ChatCompletionMessageParam],
            [
                {"role": "user", "content": "hi"},
                {"role": "user", "content": [{"type": "text", "text": "hi"}]},
                {"role": "assistant", "content": None, "tool_calls": [CALL]},
                {"role": "tool", "content": "42", "tool_call_id": "c"},
            ],
        ),
        (
            "anthropic",
            [
                {"role": "user", "content": "hi"},
                {
                    "role": "assistant",
                    "content": [
                        {"type": "text", "text": "so"},
                        {"type": "tool_use", "id": "c", "name": "f", "input": {"a": [1]}},
                    ],
                },
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "c", "content": "42"}],
                },
            ],
        ),
    ],
)
def test_the_model_vendors_messages_arrive_as_lists_and_text(hint, value):
    if hint == "anthropic":  # slow to import, so only the process with this test does
        hint = list[import_module("anthropic.types").MessageParam]
    assert passed_on(hint, value) == value
    chat = create_model("Chat", messages=(hint, ...))
    assert passed_on(chat, chat(messages=deepcopy(value))).messages == value


def test_a_vendors_reply_passes():
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a"}}
    reply = ChatCompletion(id="1", created=1, model="m", object="chat.completion", choices=[choice])
    reply._request_id = "as the client sets it"
    assert passed_on(ChatCompletion, reply).to_dict() == reply.to_dict()


@pytest.mark.parametrize(
    "text",
    ["2030-01-31 09:30:00", "2030-01-31T09:30", "2030-01-31 09:30Z", "2030-01-31T09:30+0000"],
)
def test_a_datetime_as_people_write_it(text):
    assert passed_on(datetime, text).replace(tzinfo=None) == datetime(2030, 1, 31, 9, 30)
    with pytest.raises(OutputError):
        passed_on(datetime, text.replace("01-31", "02-31"))


@pytest.mark.parametrize("wrong", [9999, "9999", "250.01", "0", "-1e2", "1.005", 1.005])
def test_a_decimals_limits_are_in_its_schema(wrong):
    class Refund(BaseModel):
        amount: Annotated[Decimal, Field(gt=0, le=250, decimal_places=2)]

    validator = validator_for(json.loads(json.dumps(validator_for(Refund).schema)))
    assert validator.validate({"amount": "249.90"}) == {"amount": "249.90"}
    with pytest.raises(InputError) as caught:
        validator.validate({"amount": wrong})
    (problem,) = caught.value.problems
    assert problem.path == "amount" and problem.message.startswith("must ")


def test_a_hints_pattern_means_what_pydantic_says():
    word = Annotated[str, Field(pattern=r"^\w+$")]
    assert passed_on(word, "Zoë") == "Zoë"
    assert validator_for(word).problems("Zoe\n")


class Order(BaseModel):
    code: str
    total: Decimal = Decimal(0)
    id: UUID = Field(default_factory=uuid4)
    tags: list[str] = Field(default_factory=list)
    patch: Patch = Patch(name="Ann")
    key: SecretStr = Field(default_factory=lambda: SecretStr("s3cr3t"))

    @field_validator("code")
    @classmethod
    def in_capitals(cls, code):
        return code.upper()

    @model_validator(mode="after")
    def is_known(self):
        if self.code == "NONE":
            raise ValueError("there is no such order")
        return self


def test_a_types_own_validators_bind_and_convert():
    accept = validator_for(Order).accept
    accepted = accept({"code": "a-1", "total": 5}, what="it")
    assert UUID(accepted.pop("id"))
    assert accepted == {
        "code": "A-1",
        "total": 5,
        "tags": [],
        "patch": {"name": "Ann", "email": None},
    }
    with pytest.raises(InputError, match="no such order"):
        accept({"code": "none"}, what="it")


def test_validators_bind_beside_a_secret_and_never_show_it(monkeypatch):
    class Login(BaseModel):
        user: Annotated[str, AfterValidator(str.lower)]
        key: SecretStr

        @model_validator(mode="after")
        def careless(self):
            if self.user == "nobody":
                raise ValueError(f"refused {self.key.get_secret_value().encode().hex()}")
            self.user = self.user or self.key.get_secret_value()
            return self

    def accept(user):
        given = {"user": user, "key": secret("KEY")}
        return validator_for(Login).accept(given, what="it", skip=[("key",)])

    monkeypatch.setenv("KEY", "s3cr3t-key")
    assert accept("Ann") == {"user": "ann", "key": {"$secret": "KEY"}}
    with pytest.raises(InputError, match=r"refused \[secret KEY\]"):
        accept("nobody")
    with pytest.raises(InputError, match="copies a secret"):
        accept("")


def test_a_conversion_that_would_apply_twice_is_refused():
    with pytest.raises(InputError, match="another value"):
        validator_for(Annotated[int, AfterValidator(lambda n: n * 2)]).accept(1, what="it")


def test_a_type_in_place_of_a_tasks_schema_binds():
    checked = task(lambda **fields: None, input_schema=Order, output_schema=Order)
    assert "no such order" in str(checked.output_problems({"code": "none"}))
    with pytest.raises(InputError, match="no such order"):
        checked.input_validator.validate({"code": "none"})


def test_a_default_factory_is_drawn_once():
    @dataclass
    class Batch:
        orders: list[Order]
        id: UUID = field(default_factory=uuid4)

    hints, given = definition(Batch).function.hints, {"value": {"orders": [{"code": "a"}]}}
    drawn = hints.with_drawn(given, {}, ())
    assert set(drawn["value"]["orders"][0]) == {"code", "id"}
    assert hints.load_parameters(drawn) == hints.load_parameters(drawn)
    assert hints.load_parameters(drawn)["value"].orders[0].model_fields_set == {"code"}
    assert hints.with_drawn(given, drawn, ()) == drawn
    assert hints.with_drawn(given, given, ["value"]) == given


def test_an_extra_field_that_would_not_come_back_is_refused():
    class Note(BaseModel, extra="allow"):
        @model_validator(mode="before")
        @classmethod
        def forget(cls, fields):
            return {}

    @task
    def write() -> Note: ...

    note = Note()
    note.colour = "red"
    with pytest.raises(OutputError, match="colour: this field of Note would be lost"):
        write.function.hints.dump_output(note)
