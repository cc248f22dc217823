import json
import traceback
from typing import Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentic import InputError, LimitError, OpenAIModel, Plan, PlanError, TaskPlanner, task
from agentic.planner import DraftError, ModelError, Reply
from agentic.stores import MemoryStore
from tests.planner.shop import GOAL, TASKS, Scripted, ping, refund, step


def drafted(*replies, **options):
    return TaskPlanner(TASKS, Scripted(*replies), **options).plan(GOAL)


async def async_model(prompt):
    return refund()


@pytest.mark.parametrize(
    "model",
    [
        lambda prompt: refund(),
        lambda prompt: f"```json\n{json.dumps(refund())}\n```",
        lambda prompt: Reply(json.dumps(refund()), tokens=9),
        async_model,
    ],
)
def test_every_kind_of_reply_gives_the_same_document(model):
    proposal, order_id = TaskPlanner(TASKS, model).plan(GOAL), {"$from": "input.order_id"}
    assert proposal.inputs == {"order_id": "A-17"}
    assert proposal.document["steps"] == {
        "fetch": {"task": "fetch", "with": {"order_id": order_id}},
        "pay": {
            "task": "pay",
            "with": {"order_id": order_id, "amount": {"$from": "fetch.total"}},
            "after": ["fetch"],
        },
    }


def test_fan_out_objects_and_repeated_tasks():
    skus = {"each_of_step": 1, "field": "skus"}
    steps = [
        step("fetch", order_id="A"),
        step("restock", sku=skus, details={"json": '{"n": 2}'}),
        step("restock", sku={"from_step": 1, "field": "skus[1]"}, details=None),
    ]
    model = Scripted({"steps": steps})
    run = TaskPlanner(TASKS, model).run(GOAL, approve=False, store=MemoryStore())
    assert run.outputs["restock"] == [["a", {"n": 2}], ["b", {"n": 2}]]
    assert run.outputs["restock_2"] == ["b", None]
    jsonschema.validate({"steps": steps}, model.prompts[0].schema)


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ("Sure!", "not JSON"),
        ("x" * 50_001, "50000 characters"),
        ({"steps": [step("ping")] * 31}, "the most is 30"),
        ({"steps": [step("os.system")]}, "no task 'os.system'"),
        ({"steps": [step("fetch")]}, "is missing"),
        ({"steps": [step("fetch", order_id={"$secret": "KEY"})]}, "secret"),
        ({"steps": [step("restock", sku="a", details={"json": '{"$secret": "K"}'})]}, "secret"),
        ({"steps": [step("ping") | {"options": {"approval": False}}]}, "no other key"),
        (refund("lots"), "pay.amount"),
        (refund({"from_step": 1, "field": "totl"}), "totl"),
        (refund({"from_step": 2, "field": ""}), "earlier step"),
        (Reply(refund(), truncated=True), "cut off"),
    ],
    ids=range(12),
)
def test_a_bad_draft_goes_back_with_its_problems(bad, told):
    model = Scripted(bad, refund())
    assert TaskPlanner(TASKS, model).plan(GOAL).attempts == 2
    assert told in model.prompts[1].messages[-1]["content"]


def test_the_attempts_are_bounded_and_no_plan_is_final():
    with pytest.raises(DraftError, match="not JSON"):
        drafted("no", "no", attempts=2)
    with pytest.raises(DraftError, match="found no plan"):
        drafted({"steps": []})


def test_the_token_limit_binds_with_or_without_usage():
    assert drafted(Reply("no", 700), Reply(refund(), 800), token_limit=5000).tokens == 1500
    with pytest.raises(LimitError, match="5001 tokens"):
        drafted(Reply(refund(), 5001), token_limit=5000)
    with pytest.raises(LimitError, match="has used 0"):
        drafted(token_limit=10)
    with pytest.raises(LimitError):
        drafted(*["no"] * 10, attempts=100, token_limit=3000)


WORDS = st.sampled_from(["", "total", "$from", "$each", "json", "from_step", "field", "a.b", "["])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
OUTPUTS = st.builds(
    lambda kind, number, field: {kind: number, "field": field},
    st.sampled_from(["from_step", "each_of_step"]),
    st.just(1) | VALUES,
    VALUES,
)


@given(st.dictionaries(st.just("sku") | st.just("details") | WORDS, VALUES | OUTPUTS, max_size=2))
def test_any_draft_is_refused_or_is_a_valid_untrusted_document(parameters):
    steps = [step("fetch", order_id="A"), {"task": "restock", "with": parameters}]
    try:
        proposal = drafted({"steps": steps}, attempts=1)
    except DraftError as error:
        assert error.problems
    else:
        plan = Plan.from_document(proposal.document, TASKS, trusted=False)
        assert list(plan.steps) == ["fetch", "restock"]


def test_bad_arguments():
    for tasks, options in [([], {}), ([ping, Plan("p")], {}), (TASKS, {"attempts": 0})]:
        with pytest.raises(PlanError):
            TaskPlanner(tasks, Scripted(), **options)
    with pytest.raises(InputError):
        TaskPlanner(TASKS, Scripted()).plan(" ")
    with pytest.raises(ModelError, match="NoneType"):
        drafted(None)


def test_the_official_client_asks_for_strict_output_within_what_is_left(server):
    server.says({"steps": []}, finish="length", tokens=1000)
    server.says(refund())
    proposal = TaskPlanner(TASKS, OpenAIModel("m", temperature=0), token_limit=3000).plan(GOAL)
    assert (proposal.attempts, proposal.tokens) == (2, 1100)
    (path, key, first), (_, _, second) = server.requests
    assert (path, key, first["temperature"]) == ("/v1/chat/completions", "Bearer sk-test-key", 0)
    assert second["max_tokens"] + 1000 < first["max_tokens"] < 3000
    shape = first["response_format"]["json_schema"]
    assert shape["strict"] is True
    jsonschema.validate(refund(), shape["schema"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [step("other")]}, shape["schema"])

    def require_closed(node):
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert node["required"] == list(node["properties"])
        return node

    json.loads(json.dumps(shape["schema"]), object_hook=require_closed)


def limits(server):
    return [{k: v for k, v in body.items() if "tokens" in k} for _, _, body in server.requests]


def test_the_limit_goes_by_the_name_that_the_server_knows(server):
    planner = TaskPlanner(TASKS, OpenAIModel("m", max_tokens=50))
    server.says(refund())
    server.answers.append((400, {"error": {"message": "Use 'max_completion_tokens' instead."}}))
    server.says(refund())
    server.says(refund())
    for _ in range(3):
        planner.plan(GOAL)
    assert limits(server) == [{"max_tokens": 50}] * 2 + [{"max_completion_tokens": 50}] * 2


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "No credit for sk-test-key"}},
        {"error": "No credit", "choices": []},
        {"choices": [{"finish_reason": "error", "error": {"message": "No credit"}}]},
        {"detail": "No credit"},
        ["No credit"],
    ],
)
def test_an_error_under_status_200_is_passed_on(server, body):
    server.answers.append((200, body))
    with pytest.raises(ModelError, match="No credit") as caught:
        TaskPlanner(TASKS, OpenAIModel("m")).plan(GOAL)
    assert "sk-test-key" not in str(caught.value)


@pytest.mark.parametrize("size", ['13"', "two\nlines", "a\\b"])
def test_a_value_that_strict_mode_refuses_is_not_sent_but_is_checked(server, size):
    def order(size, enum):
        pass

    order.__annotations__ = {"size": Literal[size, "big"], "enum": Literal["red", "tan"]}
    server.says({"steps": [step("order", size="other", enum="red")]})
    server.says({"steps": [step("order", size=size, enum="red")]})
    assert TaskPlanner([order], OpenAIModel("m")).plan(GOAL).attempts == 2
    shape = server.requests[0][2]["response_format"]["json_schema"]
    assert shape["strict"] and "\\" not in json.dumps(shape) and '"red"' in json.dumps(shape)


def test_a_name_that_strict_mode_refuses_is_sent_without_it(server):
    order = task(lambda **given: None, input_schema={"properties": {'13"': {"type": "integer"}}})
    server.says({"steps": [step("order", **{'13"': 1})]})
    TaskPlanner({"order": order}, OpenAIModel("m")).plan(GOAL)
    assert server.requests[0][2]["response_format"]["json_schema"]["strict"] is False


def test_refusals_missing_usage_and_wrong_answers(server):
    planner = TaskPlanner(TASKS, OpenAIModel("m"))
    server.says(None, refusal="I cannot")
    server.says(None, finish="content_filter")
    server.answers.append((200, {"hello": 1}))
    for told in ("I cannot", "content filter", "no chat completion"):
        with pytest.raises(ModelError, match=told):
            planner.plan(GOAL)
    server.says(refund(), tokens=None)
    assert planner.plan(GOAL).tokens > 300


def test_a_key_that_the_server_echoes_is_shown_nowhere(server):
    server.answers.append((401, {"error": {"message": "bad key sk-test-key"}}))
    with pytest.raises(ModelError, match="bad key") as caught:
        TaskPlanner(TASKS, OpenAIModel("m")).plan(GOAL)
    assert "sk-test-key" not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None


@pytest.mark.parametrize(("refusal", "message"), [("no", "refused: no"), (True, "must be text")])
def test_a_refusal_needs_no_content(refusal, message):
    planner = TaskPlanner({"one": lambda: 1}, lambda prompt: Reply(None, refusal=refusal))
    with pytest.raises(ModelError, match=message):
        planner.plan("Count")


@pytest.mark.parametrize("depth", [98, 99, 100, 101])
def test_a_draft_too_deep_to_store_goes_back(depth):
    model = Scripted(
        {"steps": [step("echo", value={"json": "[" * depth + "]" * depth})]},
        {"steps": [step("echo", value=1)]},
    )
    planner = TaskPlanner({"echo": task(lambda value: None)}, model)
    assert planner.run(GOAL, store=MemoryStore()).requests[0].kind == "approval"
    assert ("nested past" in model.prompts[-1].messages[-1]["content"]) == (depth > 98)


def test_a_local_model_is_reached_without_the_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    server.says(refund())
    TaskPlanner(TASKS, OpenAIModel("m")).plan(GOAL)
    # A proxy is sent the whole URL.
    assert server.requests[0][0] == "/v1/chat/completions"
