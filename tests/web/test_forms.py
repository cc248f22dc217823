import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import HumanInterventionPortal, InputError, Plan, ask, each, secret, task
from agentic.web.fields import answer_fields, answer_value, changed_values, fill, parameter_fields
from tests.support import echo, inc, single

SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.floats(-1e30, 1e30)
VALUES = st.recursive(SCALARS, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=4)


@given(VALUES)
def test_a_fields_text_reads_back_as_its_value(value):
    [field] = parameter_fields("p", True, {"x": value}, ())
    assert not {"\r", "\0"} & set(field.original)
    fill([field], {"p0": field.original})
    assert changed_values([field]) == {}
    assert repr(field.value()) == repr(value)


@pytest.mark.parametrize(
    ("schema", "typed", "widgets", "expected"),
    [
        (None, ["1.10"], "any", "1.10"),
        (None, ["[1]"], "any", [1]),
        ({"type": "string"}, ["12"], "text", "12"),
        ({"type": "boolean"}, ["false"], "choice", False),
        ({"anyOf": [{"enum": ["a"]}, {"type": "null"}]}, ["null"], "choice", None),
        ({"type": "array"}, ["[]"], "json", []),
        ({"properties": {"n": {"type": "integer"}, "s": {}}}, ["0", ""], "number any", {"n": 0}),
    ],
)
def test_answers(schema, typed, widgets, expected):
    fields = answer_fields("a", schema)
    fill(fields, {f"a{n}": text for n, text in enumerate(typed)})
    assert [field.widget for field in fields] == widgets.split()
    assert repr(answer_value(fields)) == repr(expected)


def test_a_blank_answer_is_refused():
    with pytest.raises(InputError, match="Give an answer"):
        answer_value(answer_fields("a", None))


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
    form |= {f"{good}.p0": "10", f"{bad}.p0": "2.5", "do": "approve:selected"}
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
