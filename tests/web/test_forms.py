import re
from datetime import date, datetime
from typing import Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, TypeAdapter

from agentic import HumanInterventionPortal, InputError, Plan, ask, each, secret, task
from agentic.web.fields.boxes import Box
from agentic.web.fields.forms import answer_field, answer_value, changed_values, parameter_fields
from agentic.web.fields.shape import ABSENT
from tests.support import echo, inc, single
from tests.web.samples import Bank, Card, Line, asked

SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e30, 1e30)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4)
ODD = [None, True, 0, 1.0, "", "<script>", "\r", "a\r\nb", "\t"]


def nested(inner):
    return st.lists(inner) | st.dictionaries(st.sampled_from(["", "items", "<script>"]), inner)


def answered(schema, form, given=ABSENT):
    schema = (
        schema if schema is None or isinstance(schema, dict) else TypeAdapter(schema).json_schema()
    )
    field = answer_field("a", "Answer", schema, form, given)
    try:
        return answer_value(field)
    except InputError:
        return {one.name: one.errors for one in field.walk() if one.errors}


@given(VALUES)
def test_a_fields_text_reads_back_as_its_value(value):
    [field] = parameter_fields("p", True, {"x": value}, {})
    boxes = [one for one in field.walk() if isinstance(one, Box)]
    assert not {"\r", "\0"} & {char for box in boxes for char in box.original}
    [posted] = parameter_fields("p", True, {"x": value}, {box.name: box.text for box in boxes})
    assert changed_values([posted]) == {}
    assert all(repr(box.read()) == repr(box.given) for box in boxes if box.given is not None)


class Tree(BaseModel):
    left: "Tree | None" = None
    more: list["Tree"] = []


@pytest.mark.parametrize(
    ("schema", "form", "expected"),
    [
        (None, {"a": "1.10"}, "1.10"),
        (None, {"a": "[1]"}, [1]),
        (None, {}, {"a": ["Fill this in"]}),
        (str, {"a": " 12\t\n"}, " 12\t\n"),
        (str | None, {"a": ""}, None),
        (int | str, {"a": "true"}, "true"),
        (int, {"a": " 05 "}, 5),
        (int, {"a": "\N{MINUS SIGN}\N{FULLWIDTH DIGIT FIVE}"}, -5),
        (int | None, {"a": " "}, None),
        (float, {"a": "+.5"}, 0.5),
        (float, {"a": "1,200"}, {"a": ["Enter a number with no comma, such as 1200 or 12.5"]}),
        (float, {"a": "1e999"}, {"a": ["Enter a number, such as 12 or 12.5"]}),
        (date, {"a": "2030-01-31 "}, "2030-01-31"),
        (date | None, {"a": ""}, None),
        (datetime, {"a": "2030-01-31T09:30", "a.zone": "+01:00"}, "2030-01-31T09:30:00+01:00"),
        ({"type": "string", "format": "email"}, {"a": " a@example.com "}, "a@example.com"),
        (bool, {"a": "false"}, False),
        (bool, {}, {"a": ["Choose one"]}),
        (Literal["a"] | None, {"a": ""}, None),
        (list[int], {}, []),
        (list[int], {"a": "0,3", "a.0": "1", "a.3": ""}, {"a.3": ["Fill this in"]}),
        (list[Literal["x", "y"]], {"a": "", "a.1": "on"}, ["y"]),
        (tuple[int, str], {"a.0": "1", "a.1": "1"}, [1, "1"]),
        (dict[str, int], {"a": "0", "a.0.0": "k", "a.0.1": "1"}, {"k": 1}),
        (
            dict[str, int],
            {"a": "0,1", "a.0.0": "k", "a.0.1": "1", "a.1.0": "k", "a.1.1": "2"},
            {"a.1.0": ["Another row has this name"]},
        ),
        (Line, {"a.0": "jar"}, {"item": "jar"}),
        (Line | None, {"a": "", "a.0.0": "jar"}, None),
        (Card | Bank, {"a": "1", "a.1.1": "X1"}, {"kind": "bank", "iban": "X1"}),
        (int | list[int], {"a": "0", "a.0": "7"}, 7),
        (Tree, {"a.0": "0", "a.0.0.1": "0"}, {"left": {"more": [{}]}}),
        ({"properties": {"n": {"type": "integer"}, "s": {}}}, {"a.0": "0", "a.1": ""}, {"n": 0}),
    ],
)
def test_answers(schema, form, expected):
    assert repr(answered(schema, form)) == repr(expected)


@pytest.mark.parametrize(
    ("given", "form", "expected"),
    [
        ("a\r\nb", {"a": "a\nc"}, "a\r\nc"),
        ({"n": 1.0, "s": "a"}, {"a.0": "1.0", "a.1": ""}, {"n": 1.0, "s": ""}),
        ([{"n": 1}, {"n": 2}], {"a": "1,2", "a.2.0": "3"}, [{"n": 2}, {"n": 3}]),
        ([True], {"a.0": "false"}, [False]),
    ],
)
def test_an_edit_of_a_value_with_no_schema_keeps_its_types(given, form, expected):
    assert repr(answered(None, form, given)) == repr(expected)


def test_a_schema_that_holds_itself_gives_a_small_form():
    schema = {"type": "object", "properties": {key: {"$ref": "#"} for key in "ab"}}
    schema["properties"]["c"] = {"type": "array", "items": {"$ref": "#"}, "minItems": 1}
    assert len(list(answer_field("a", "Answer", schema, {}).walk())) < 20


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.recursive(st.sampled_from(ODD), nested, max_leaves=5))
def test_any_value_has_a_card_and_is_answered_untouched(client, value):
    id = single(ask("Well?", suggest=[value]), shown=value).run().requests[0].id
    assert client.get(f"/requests/{id}").status_code == 200
    assert client.post("/", data={"do": f"answer:{id}"}).status_code == 303
    assert repr(HumanInterventionPortal().get(id).resolution["value"]) == repr([value])
    assert "<script>" not in client.get(f"/requests/{id}").text + client.get("/decisions").text


def test_rows_are_added_without_scripts_and_an_error_stands_beside_its_row(client):
    id = asked(list[Line])
    page = client.post(f"/requests/{id}", data={"do": f"add:{id}.a0", f"{id}.a0": "4"}).text
    assert f'name="{id}.a0" value="4,5"' in page and "At least 1, at most 99." in page
    form = {f"{id}.a0": "4,5", f"{id}.a0.4.0": "a", f"{id}.a0.5.0": "b", f"{id}.a0.5.1": "100"}
    page = client.post("/", data=form | {"do": f"answer:{id}"}).text
    assert re.findall(r'id="d\w+\.(\S+)">\s*<p class="error text">(.*?)<', page) == [
        ("a0.5.1", "Must be at most 99")
    ]


def test_an_emptied_parameter_is_none_or_its_default(client):
    def send(remark: str | None, copies: int = 1): ...

    id = single(task(send, approval=True), remark="a", copies=3).run().requests[0].id
    client.post("/", data={"do": f"approve:{id}", f"{id}.p0": "", f"{id}.p1": ""})
    assert HumanInterventionPortal().get(id).resolution["edits"] == {"remark": None, "copies": 1}


def test_a_secret_is_neither_shown_nor_editable(client, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-hunter2")
    value = {"key": secret("KEY"), "to": "account-7"}
    id = single(task(echo, approval=True), value=value).run().requests[0].id
    assert "hunter2" not in (text := client.get("/").text)
    assert "account-7" in text
    client.post("/", data={"do": f"approve:{id}", f"{id}.p0": "mine"})
    assert "edits" not in HumanInterventionPortal().get(id).resolution


def test_several_at_once_take_their_edits_and_lose_nothing(client, client_of):
    plan = single(task(inc, approval=True), n=each([1, 2, 3, 4]))
    good, bad, late, other = (request.id for request in plan.run().requests)
    client_of("on-call").post(f"/api/requests/{late}/reject")
    form = {f"{id}.note": f"about {id}" for id in (good, bad, late, other)}
    form |= {f"{id}.selected": "on" for id in (good, bad, late)}
    form |= {f"{good}.p0": "10", f"{bad}.p0": "2.5", "do": "approve:confirmed"}
    form["confirmed"] = ",".join(sorted([good, bad, late]))
    response = client.post("/", data=form)
    assert response.status_code == 422
    for kept in ('value="2.5"', "rejected by on-call", *(f"about {id}" for id in (late, other))):
        assert kept in response.text
    portal = HumanInterventionPortal()
    assert portal.get(good).resolution["edits"] == {"n": 10}
    assert [request.id for request in portal.pending()] == [bad, other]


def test_the_form_calls_only_a_requests_own_actions(client):
    plan = Plan("p")
    plan.add("q", ask("Well?"))
    id = plan.run().requests[0].id
    assert client.post("/", data={"do": f"get:{id}"}).status_code == 422
    assert client.post("/", data={"do": "reject:selected"}).status_code == 422
    assert client.post("/", data={"do": f"answer:{id}", f"{id}.a0": "a\r\nb"}).status_code == 303
    assert HumanInterventionPortal().get(id).resolution["value"] == "a\nb"
