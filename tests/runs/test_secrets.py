import html
import json
import logging
import reprlib
import traceback
from base64 import b64encode
from urllib.parse import quote

import pytest
from pydantic import TypeAdapter

from agentic import (
    Context,
    HumanInterventionPortal,
    InputError,
    Plan,
    PlanError,
    RunFailed,
    Runs,
    TaskLogger,
    each,
    interpolate,
    secret,
    task,
)
from tests.support import echo, failure_of, single

VALUE = "s3cr3t/\"é'-key"


@pytest.fixture(autouse=True)
def nothing_leaks(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("API_KEY", VALUE)
    caplog.set_level(logging.DEBUG)
    yield
    assert "s3cr3t" not in "".join(record.getMessage() for record in caplog.get_records("call"))
    for file in tmp_path.glob("agentic.db*"):
        assert file.is_dir() or b"s3cr3t" not in file.read_bytes()


def test_a_secret_reaches_the_task_through_sub_plans_and_pauses():
    @task(approval=lambda parameters: True)
    def call(headers: dict[str, str], n: int, ctx: Context) -> bool:
        assert ctx.input["parameters"]["headers"] == {"key": {"$secret": "API_KEY"}}
        return headers["key"] == VALUE

    inner, portal = Plan("inner"), HumanInterventionPortal()
    inner.add("call", call, headers={"key": inner.input["key"]}, n=1)
    plan = single(inner, key=secret("API_KEY"), item=each([1]))
    (request,) = plan.run(run_id="r").requests
    with pytest.raises(InputError, match="holds a secret"):
        portal.approve(request.id, {"headers": {"key": {"$secret": "HOME"}}})
    portal.approve(request.id, request.parameters | {"n": 2})
    assert plan.run(run_id="r").outputs == {"t": [{"call": True}]}


class Rich(Exception):
    def __init__(self, key):
        self.key = key

    def __str__(self):
        return f"refused {self.key}"


def chained(key):
    try:
        raise KeyError(key)
    except KeyError as error:
        raise ValueError("lookup") from error


def raising(make):
    def fn(key: str):
        raise make(key)

    return fn


def typed(key: int):
    pass


@pytest.mark.parametrize(
    "fn",
    [
        raising(ValueError),
        raising(KeyError),
        raising(Rich),
        raising(lambda key: OSError(2, "no", f"https://host.test/?k={quote(key)}")),
        raising(lambda key: ValueError(b64encode(key.encode()), "x" * 9_975, key * 2000)),
        chained,
        typed,
        lambda key: {"nested": [f"Bearer {key}"]},
        lambda key: {key: 1},
        lambda key: {key: object()},
    ],
)
def test_no_error_or_output_shows_it(fn):
    heard = []
    with pytest.raises(RunFailed) as caught:
        single(fn, key=secret("API_KEY")).run(
            run_id="r", observers=[TaskLogger(), lambda *event: heard.append(event)]
        )
    cause = caught.value.__cause__
    shown = [traceback.format_exception(caught.value), vars(cause), heard, Runs().events("r")]
    assert "s3cr3t" not in repr(shown)
    assert b64encode(VALUE.encode()).decode() not in repr(shown)


def test_retry_on_still_sees_the_errors_type_and_chunks_are_screened():
    @task(retries=1, retry_wait=0, retry_on=Rich)
    def call(key: str, ctx: Context):
        ctx.emit(f"using {key}")
        if ctx.attempt == 1:
            raise Rich(key)
        return ctx.feedback

    chunks = []
    result = single(call, key=secret("API_KEY")).run(
        observers=[lambda event, task, *args: event == "chunk" and chunks.append(*args)]
    )
    assert result.outputs == {"t": "Rich: refused [secret API_KEY]"}
    assert chunks == ["using [secret API_KEY]"] * 2


def test_data_cannot_pose_as_a_secret():
    plan = Plan("p")
    plan.add("t", lambda value, key: value, value=plan.input["value"], key=secret("API_KEY"))
    posing = {"$secret": "API_KEY"}
    assert plan.run({"value": posing}).outputs == {"t": posing}


def test_a_missing_secret_names_the_variable():
    assert "NO_SUCH_KEY" in failure_of(single(echo, value=secret("NO_SUCH_KEY"))).message


def test_a_secret_cannot_be_turned_into_stored_text():
    with pytest.raises(PlanError):
        interpolate("Bearer {key}", key=secret("API_KEY"))
    with pytest.raises(PlanError, match="never its value"):
        secret(VALUE)
    inner = Plan("inner")
    inner.add("t", echo, value=inner.input["key"].apply(str))
    assert "secret" in failure_of(single(inner, key=secret("API_KEY")), "t/t").message


def test_a_secret_can_be_a_default():
    plan = Plan("p")
    key = plan.input["key"].default(plan.input["other"].default(secret("API_KEY")))
    plan.add("t", lambda key: key == VALUE, key=key)
    assert plan.run({}).outputs == {"t": True}
    assert plan.run({"key": {"$secret": "API_KEY"}}).outputs == {"t": False}


@pytest.mark.parametrize(
    "spell",
    [
        html.escape,
        lambda key: key.encode().hex(),
        reprlib.repr,
        TypeAdapter(int).validate_python,
        lambda key: json.dumps(key).replace("&", "\\u0026"),
        lambda key: json.dumps(key).replace("/", "\\/"),
    ],
)
def test_a_shortened_or_escaped_secret_is_masked(spell, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cr3t&/" + "0123456789" * 6 + "s3cr3t")

    def call(key):
        raise ValueError(spell(key))

    failure = single(call, key=secret("API_KEY")).run(check=False).tasks["t"].failure
    assert "[secret API_KEY]" in failure.message
    assert "s3cr3t" not in failure.message + failure.traceback


def test_a_secret_streamed_in_pieces_is_screened_and_no_text_is_lost():
    def talk(key: str, ctx: Context):
        for character in f"so: {key}, yes":
            ctx.emit(character)

    chunks = []
    single(talk, key=secret("API_KEY")).run(
        observers=[lambda event, task, *args: event == "chunk" and chunks.append(*args)]
    )
    assert "".join(chunks) == "so: [secret API_KEY], yes"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_basic_header_is_masked_at_any_alignment(user):
    fn = raising(lambda key: ValueError(b64encode(f"{user}:{key}".encode()).decode()))
    before, after = failure_of(single(fn, key=secret("API_KEY"))).message.split("[secret API_KEY]")
    assert b64encode(f"{user}:".encode()).decode().startswith(before) and not after.strip("=")
