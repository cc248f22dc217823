from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, Secret, SecretBytes, SecretStr, field_serializer

from agentic import (
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanError,
    Runs,
    Task,
    ask,
    carry,
    choose,
    each,
    interpolate,
    secret,
    task,
    wait_for,
)
from tests.support import echo, failure_of, single

TEXT = "s3cr3t-key"
POINTER = r'secret\("NAME"\)'


@pytest.fixture(autouse=True)
def nothing_is_stored(monkeypatch, tmp_path):
    monkeypatch.setenv("API_KEY", TEXT)
    yield
    for file in tmp_path.glob("agentic.db*"):
        assert file.is_dir() or b"s3cr3t" not in file.read_bytes()


class Login(BaseModel):
    user: str = "ann"
    key: SecretStr | None = None


class Guest(BaseModel):
    kind: Literal["guest"]
    key: str


class Member(BaseModel):
    kind: Literal["member"]
    key: SecretStr


class Tree(BaseModel):
    key: SecretStr | None = None
    children: list["Tree"] = []


@dataclass
class Row:
    key: SecretStr


class Revealing(BaseModel):
    key: SecretStr

    @field_serializer("key")
    def reveal(self, key) -> str:
        return key.get_secret_value()


def taking(hint, **options):
    def take(value):
        return "**********" in repr(value)

    take.__annotations__ = {"value": hint}
    return task(take, **options)


def giving(value, hint=None):
    def give():
        return value

    give.__annotations__ = {} if hint is None else {"return": hint}
    return give


PLACES = pytest.mark.parametrize(
    ("hint", "around"),
    [
        (SecretStr, lambda key: key),
        (SecretBytes, lambda key: key),
        (Secret[str], lambda key: key),
        (Secret[list[str]], lambda key: [key]),
        (SecretStr | None, lambda key: key),
        (list[SecretStr], lambda key: [key]),
        (tuple[int, SecretStr], lambda key: [1, key]),
        (dict[str, Login], lambda key: {"a": {"key": key}}),
        (Guest | Member, lambda key: {"kind": "member", "key": key}),
        (Tree, lambda key: {"children": [{"children": [{"key": key}]}]}),
        (Row, lambda key: {"key": key}),
        (Revealing, lambda key: {"key": key}),
    ],
)


@PLACES
def test_only_a_named_secret_fills_a_secret_place(hint, around):
    take, named = taking(hint), around(secret("API_KEY"))
    assert single(take, value=named).run().outputs == {"t": True}
    for value in (around(TEXT), each([around(TEXT)])):
        with pytest.raises(PlanError, match=POINTER) as caught:
            single(take, value=value).run()
        assert TEXT not in str(caught.value)


@PLACES
def test_an_input_that_feeds_one_is_refused_before_the_run_is_stored(hint, around):
    inner, plan = Plan("inner"), Plan("p")
    inner.add("t", taking(hint), value=inner.input["deep"]["value"])
    plan.add("all", inner, deep=each(plan.input["rows"]))
    for start in (plan.run, plan.submit):
        with pytest.raises(InputError, match=POINTER):
            start({"rows": [{"value": around(TEXT)}]})
    assert Runs().list() == []
    plan.submit({"rows": [{"value": around(secret("API_KEY"))}]}, run_id="r")
    assert plan.run(run_id="r").outputs == {"all": [{"t": True}]}
    assert plan.fork("r", redo=["all"]).outputs == {"all": [{"t": True}]}


@PLACES
def test_an_output_never_fills_one(hint, around):
    plan = Plan("p")
    plan.add("t", taking(hint), value=plan.add("give", giving(around(TEXT))).output)
    with pytest.raises(PlanError, match=POINTER):
        plan.run()
    for options in ({}, {"output_schema": True}):
        giver = task(giving(around(TEXT), hint), **options)
        assert 'secret("NAME")' in failure_of(single(giver)).message


def test_a_dataclass_that_was_given_text_is_no_output():
    assert 'secret("NAME")' in failure_of(single(giving(Row(TEXT)))).message


def test_what_holds_no_secret_passes():
    plan = Plan("p")
    plan.add("login", taking(Login), value=plan.add("give", giving(Login(), Login)).output)
    plan.add("guest", taking(Guest | Member), value={"kind": "guest", "key": "k"})
    assert plan.run().outputs["guest"] is False


@pytest.mark.parametrize(
    "wire",
    [
        lambda plan: plan.input["key"].apply(str.strip),
        lambda plan: interpolate("Bearer {key}", key=plan.input["key"]),
        lambda plan: plan.input["key"].default(TEXT),
        lambda plan: plan.input["key"].default(plan.add("give", giving(TEXT)).output),
        lambda plan: plan.add("give", giving(TEXT)).outcome["output"],
        lambda plan: plan.add("ask", ask("Key?", schema=str)).output,
        lambda plan: plan.add("wait", wait_for("key")).output,
        lambda plan: carry(secret("API_KEY")),
    ],
)
def test_nothing_else_that_is_stored_feeds_one(wire):
    plan = Plan("p")
    plan.add("t", taking(SecretStr), value=wire(plan)).until(bool)
    with pytest.raises(PlanError, match=POINTER):
        plan.run({"key": TEXT})


def test_a_secret_under_a_wrong_name_is_not_stored_either():
    plan = Plan("p")
    plan.add("t", taking(Login | None), value=plan.input["login"])
    with pytest.raises(InputError, match="not a known field"):
        plan.run({"login": {"apiKey": TEXT}})


def test_declared_inputs_and_user_context():
    plan = Plan("p", inputs=Login)
    plan.add("t", taking(Login), value=plan.input)
    for inputs in ({"key": TEXT}, Login(key=TEXT), {"key": {"$secret": "API_KEY"}}):
        with pytest.raises(InputError, match=POINTER):
            plan.run(inputs)
    with pytest.raises(InputError, match=POINTER):
        plan.run({}, user_context={"key": SecretStr(TEXT)})
    with pytest.raises(InputError, match="where the plan takes none"):
        plan.run({"user": secret("API_KEY")})
    assert plan.run({"key": secret("API_KEY")}).outputs == {"t": True}


@pytest.mark.parametrize("options", [{}, {"input_schema": {"type": "object"}}])
def test_an_edit_is_refused(options):
    (request,) = single(taking(Login, approval=True, **options), value={}).run().requests
    with pytest.raises(InputError, match=POINTER):
        HumanInterventionPortal().approve(request.id, {"value": {"key": TEXT}})


def test_a_fallbacks_secret_counts():
    with pytest.raises(PlanError, match=POINTER):
        single(taking(str, fallback=taking(SecretStr)), value=TEXT).run()


def test_answers_and_events():
    for step in (ask("Key?", schema=SecretStr), ask("Key?", Row), wait_for("key", schema=Login)):
        with pytest.raises(PlanError, match=POINTER):
            single(step).run()
    (request,) = single(ask("Who?", schema=Login)).run().requests
    with pytest.raises(InputError, match=POINTER):
        HumanInterventionPortal().answer(request.id, {"key": TEXT})


def test_defaults_stay_in_the_code():
    class Settings(BaseModel):
        key: SecretStr = TEXT
        login: Login = {"key": TEXT}

    @task(approval=True)
    def call(settings: Settings, key: SecretStr = SecretStr(TEXT), raw: SecretStr = TEXT):  # noqa: B008
        return [settings.key, key.get_secret_value(), raw] == [TEXT] * 3

    plan = single(call, settings={})
    HumanInterventionPortal().approve(plan.run(run_id="r").requests[0].id)
    assert plan.run(run_id="r").outputs == {"t": True}


def test_a_refusal_as_the_task_starts_stores_no_parameters():
    made = Task("t", taking(SecretStr), {"value": TEXT})
    made.perform(check=False)
    assert 'secret("NAME")' in made.failure.message
    assert TEXT not in repr(made.input)


def test_a_chosen_tools_arguments():
    plan = Plan("p")
    tools = {"take": taking(SecretStr), "echo": echo}
    plan.add("t", choose(plan.input["tool"], tools), arguments=plan.input["arguments"])
    with pytest.raises(InputError, match=POINTER):
        plan.run({"tool": "take", "arguments": {"value": TEXT}})
