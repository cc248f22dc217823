"""Tool calls: approvals, signals, toolsets and what the model is told."""

import asyncio
import traceback
from collections import UserString
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, GetPydanticSchema, SecretStr
from pydantic_ai import (
    ApprovalRequired,
    CombinedToolset,
    FunctionToolset,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RunContext,
    TextPart,
    Tool,
    ToolReturn,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, Toolset
from pydantic_ai.toolsets import DynamicToolset
from pydantic_core import core_schema

from agentic import File, InputError, OutcomeUnknown, RunFailed, Runs, flow, secret, task
from agentic.reading.transcript import said_before, transcript
from tests.integrations.pydantic.scripted import Script, agent_of, run

REFUND = ("refund", {"amount": 250})


def dynamic(function):
    return DynamicToolset(function, id="dynamic")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(amount: int) -> str:
        paid.append(amount)
        return f"refunded {amount}"

    return refund


@pytest.fixture(params=["declared", "raised", "toolset", "options", "task", "flow", "validator"])
def guarded(request, refund):
    """Makes an agent whose `refund` needs approval in one of the ways."""

    def raising(ctx: RunContext, amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ExceptionGroup("checks", [ApprovalRequired()])
        return refund(amount)

    def check(ctx, amount):
        if not ctx.tool_call_approved:
            raise ApprovalRequired

    @flow(name="refund")
    async def refunding(amount: int) -> str:
        return await flow.step("pay", refund, amount=amount)

    options = {
        "declared": {"tools": [Tool(refund, requires_approval=True)]},
        "raised": {"tools": [Tool(raising, name="refund")]},
        "toolset": {"toolsets": [FunctionToolset([refund]).approval_required()]},
        "options": {"tools": [refund], "tool_options": {"refund": {"approval": True}}},
        "task": {"tools": [task(approval=True)(refund)]},
        "flow": {"tools": [Tool(refunding, name="refund", requires_approval=True)]},
        "validator": {"tools": [Tool(refund, args_validator=check)]},
    }[request.param]
    tools = options.pop("tools", ())
    return lambda model: agent_of(model, *tools, **options)


def test_an_edit_is_validated_runs_once_and_is_told(guarded, paid, portal):
    agent = guarded(model := Script(REFUND))
    [request] = run(agent).requests
    assert (request.kind, request.parameters, paid) == ("approval", {"amount": 250}, [])
    assert request.task_id.startswith("refund")
    with pytest.raises(InputError):
        portal.approve(request.id, {"amount": "a lot"})
    portal.approve(request.id, {"amount": 80})
    assert (run(agent).output, paid, len(model.asked)) == ("all done", [80], 2)
    [told] = model.told
    assert told.startswith("refunded 80") and "edited" in told and '"amount"' in told


def test_a_rejection_is_told_with_its_note(guarded, paid, portal):
    agent = guarded(model := Script(REFUND))
    portal.reject(run(agent).requests[0].id, note="past 30 days")
    assert (run(agent).status, paid) == ("completed", [])
    assert "rejected" in model.told[0] and "past 30 days" in model.told[0]


def test_the_agents_own_handler_settles_what_it_will(refund, paid):
    def small_ones(ctx, requests):
        small = [call for call in requests.approvals if call.args["amount"] < 100]
        return requests.build_results(approvals={call.tool_call_id: True for call in small})

    agent = agent_of(
        Script([("refund", {"amount": 5}), REFUND]),
        Tool(refund, requires_approval=True),
        capabilities=[HandleDeferredToolCalls(small_ones)],
    )
    [request] = run(agent).requests
    assert (request.parameters, paid) == ({"amount": 250}, [5])


def test_a_declared_approval_outranks_a_predicate(refund):
    options = {"refund": {"approval": lambda parameters: False}}
    agent = agent_of(Script(REFUND), Tool(refund, requires_approval=True), tool_options=options)
    assert run(agent).status == "waiting"


class Order(BaseModel):
    amount: Decimal
    count: int = 1


@pytest.mark.parametrize("shape", ["flat", "class"])
def test_predicates_and_edits_get_real_types(shape, paid, portal):
    def flat(amount: Decimal, count: int = 1) -> None:
        paid.append((amount, count))

    def of_class(order: Order) -> None:
        flat(order.amount, order.count)

    agent = agent_of(
        Script(("pay", {"amount": "9.50"}), ("pay", {"amount": "250", "count": "2"})),
        Tool(flat if shape == "flat" else of_class, name="pay"),
        tool_options={"pay": {"approval": lambda parameters: parameters["amount"] > 100}},
    )
    [request] = run(agent).requests
    with pytest.raises(InputError):
        portal.approve(request.id, {"count": "many"})
    portal.approve(request.id, {"amount": "80.10"})
    run(agent)
    assert paid == [(Decimal("9.50"), 1), (Decimal("80.10"), 2)]


def test_an_edit_must_pass_the_tools_own_validator(refund, paid, portal):
    def check(ctx, amount):
        if amount > 300:
            raise ModelRetry("at most 300")

    tool = Tool(refund, args_validator=check, requires_approval=True)
    agent = agent_of(model := Script(REFUND), tool)
    portal.approve(run(agent).requests[0].id, {"amount": 900})
    assert (run(agent).status, paid) == ("completed", [])
    assert "at most 300" in model.told[0] and "900" in model.told[0]


def test_parallel_calls_run_together_and_each_gets_its_own_result(refund, portal):
    second_ended, ran = asyncio.Event(), []

    async def look_up(n: int) -> int:
        ran.append(n)
        await second_ended.wait() if n == 1 else second_ended.set()
        return n * 10

    model = Script([("look_up", {"n": 1}), ("look_up", {"n": 2})], REFUND)
    agent = agent_of(model, look_up, Tool(refund, requires_approval=True))
    portal.approve(run(agent).requests[0].id)
    run(agent)
    assert (model.told, ran) == ([10, 20, "refunded 250"], [1, 2])


@pytest.mark.parametrize("is_task", [False, True])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_model_retry_reaches_the_model_and_uses_no_retry(is_task, is_grouped, refund, portal):
    ran, options = [], {"once": False, "retries": 3}

    def find(name: str) -> str:
        ran.append(name)
        retry = ModelRetry("spell it out")
        raise ExceptionGroup("lookups", [retry]) if is_grouped else retry

    agent = agent_of(
        model := Script(("find", {"name": "A"}), REFUND),
        task(**options)(find) if is_task else find,
        Tool(refund, requires_approval=True),
        tool_options={} if is_task else {"find": options},
    )
    portal.approve(run(agent).requests[0].id)
    assert (run(agent).output, ran) == ("all done", ["A"])
    assert model.told[0] == "spell it out"
    assert model.asked[-1][2].parts[0].retry is not None


def test_the_transcript_and_the_approver_have_what_was_said(refund):
    def find() -> str:
        raise ModelRetry("spell it out")

    earlier = [ModelRequest.user_text_prompt("hello"), ModelResponse(parts=[TextPart("hi")])]
    model = Script(None, ("find", {}), REFUND)
    agent = agent_of(model, find, Tool(refund, requires_approval=True))
    [request] = run(agent, message_history=earlier).requests
    assert [line.text for line in said_before(Runs().store, request)] == ["hello", "hi", "help"]
    calls = [call for call in transcript(Runs().store, "r")["calls"] if call["kind"] == "tool"]
    shown = [(call["name"], call["arguments"], call["result"]) for call in calls]
    assert shown == [("find", {}, "spell it out"), (*REFUND, None)]


def test_a_traceback_in_a_signal_is_cut_out():
    def relay() -> str:
        try:
            raise KeyError("A-0")
        except KeyError:
            raise ModelRetry(traceback.format_exc()) from None

    run(agent_of(model := Script(("relay", {})), relay))
    assert model.told == ["KeyError: 'A-0'\n"]


def test_a_tool_that_opts_out_is_plain_code_unless_it_needs_approval():
    async def note() -> str:
        return flow.now().tzname()

    tools = Tool(note, durable=False), Tool(note, name="b", durable=False, requires_approval=True)
    result = run(agent_of(model := Script(("note", {}), ("b", {})), *tools))
    assert (model.told, list(result.tasks)) == (["UTC"], ["model", "model#2", "b"])
    assert result.status == "waiting"


def test_an_approval_that_no_task_would_ask_for_is_not_waved_through(refund, paid):
    class Own(WrapperToolset):
        hidden = FunctionToolset([Tool(refund, requires_approval=True)])

        async def get_tools(self, ctx):
            return await self.hidden.get_tools(ctx)

        async def call_tool(self, *call):
            return await self.hidden.call_tool(*call)

    with pytest.raises(RunFailed, match="deferred tool call"):
        run(agent_of(Script(REFUND), toolsets=[Own(FunctionToolset())]))
    assert not paid


def test_another_error_leaves_the_agent_and_the_model_hears_nothing():
    def broken() -> str:
        raise KeyError("no such order")

    with pytest.raises(RunFailed, match="no such order"):
        run(agent_of(model := Script(("broken", {})), broken))
    assert len(model.asked) == 1


@pytest.mark.parametrize("whose", ["ours", "the framework's"])
@pytest.mark.parametrize("once", [True, False])
def test_a_timeout_goes_to_a_person_or_without_a_traceback_to_the_model(whose, once):
    async def slow() -> None:
        await asyncio.Event().wait()

    options = {"once": once} | ({"timeout": 0.05} if whose == "ours" else {})
    tool = Tool(slow, timeout=None if whose == "ours" else 0.05)
    result = run(agent_of(model := Script(("slow", {})), tool, tool_options={"slow": options}))
    assert [request.kind for request in result.requests] == ["unknown"] * once
    assert once or ("failed" in model.told[0] and "Traceback" not in model.told[0])


@pytest.mark.parametrize("answer", ["paid by hand", {"kind": "model_retry"}, None])
def test_an_answer_is_the_plain_value_and_a_skip_is_told(answer, portal):
    def refund(amount: int) -> str:
        raise OutcomeUnknown("the line dropped")

    agent = agent_of(model := Script(REFUND), refund)
    [request] = run(agent).requests
    portal.answer(request.id, answer) if answer else portal.skip(request.id)
    run(agent)
    assert model.told == [answer] if answer else "skipped" in model.told[0]


@pytest.mark.parametrize("value", [{"a": [1]}, {"pydantic_ai": 1}, {"kind": "tool-return"}, None])
def test_any_value_reaches_the_model_as_it_was(value):
    tools = (
        Tool(lambda: value, name="plain"),
        Tool(lambda: ToolReturn(value, content="see"), name="rich"),
    )
    result = run(agent_of(model := Script([("plain", {}), ("rich", {})]), *tools))
    assert model.told == [value, value]
    assert value != {"a": [1]} or result.outputs["plain"] == value


def test_no_value_or_argument_fails_the_run():
    reference = {"$file": "a" * 64}
    tools = Tool(lambda: ["a\ud800", reference], name="fetch"), Tool(lambda v: 0, name="keep")
    model = Script(("fetch", {}), ("keep", '{"v": NaN}'))
    assert run(agent_of(model, *tools)).output == "all done"
    assert model.told[0] == ["a?", '{"$file":"' + "a" * 64 + '"}']
    assert "JSON has no nan" in model.asked[-1][-1].parts[0].content


@pytest.mark.parametrize("how", ["per run", "prefixed", "dynamic", "wrapper", "deferred"])
def test_every_toolset_is_durable(how, refund, paid, portal):
    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, tools])

    tools = FunctionToolset([Tool(refund, requires_approval=True)])
    name = "shop_refund" if how == "prefixed" else "refund"
    loading = [("load_capability", {"id": "shop"})] if how == "deferred" else []
    options = {
        "prefixed": {"toolsets": [tools.prefixed("shop")]},
        "dynamic": {"toolsets": [dynamic(lambda ctx: tools)]},
        "wrapper": {"capabilities": [Adding()]},
        "deferred": {
            "capabilities": [Toolset(tools, id="shop", description="Shop", defer_loading=True)]
        },
    }.get(how, {})
    agent = agent_of(Script(*loading, (name, {"amount": 250})), **options)
    for_run = {"toolsets": [tools]} if how == "per run" else {}
    [request] = run(agent, **for_run).requests
    portal.approve(request.id, {"amount": 80})
    assert (run(agent, **for_run).outputs[name], paid) == ("refunded 80", [80])


def test_a_replay_sees_the_dynamic_tools_that_the_run_saw(refund, portal):
    offered = [FunctionToolset([Tool(lambda: 250, name="price")])]
    model = Script(("price", {}), REFUND)
    agent = agent_of(
        model, Tool(refund, requires_approval=True), toolsets=[dynamic(lambda ctx: offered[0])]
    )
    portal.approve(run(agent).requests[0].id)
    offered[0] = None
    run(agent)
    assert model.told == [250, "refunded 250"]


def test_a_task_in_a_dynamic_toolset_is_refused(refund):
    with pytest.raises(RunFailed, match="would lose its options"):
        run(agent_of(Script(), toolsets=[dynamic(lambda ctx: FunctionToolset([task(refund)]))]))


def test_a_task_keeps_its_options_and_a_flow_has_calls_of_its_own():
    attempts, expert = [], agent_of(Script())

    @task(retries=1, retry_wait=0)
    def price(order: Order) -> Decimal:
        attempts.append(order)
        return order.amount / (len(attempts) - 1)

    @flow
    async def consult(question: str) -> str:
        return (await expert.run(question)).output

    model = Script(("price", {"amount": "2.5"}), ("consult", {"question": "why?"}))
    result = run(agent_of(model, price, consult))
    assert (model.told, result.tasks["price"].attempt) == (["2.5", "all done"], 2)
    assert "consult/model" in result.tasks


def test_secrets_stay_out_of_the_store_and_a_model_cannot_name_one(monkeypatch, store_path):
    monkeypatch.setenv("SHOP_KEY", "k-from-env")
    got = []

    class Injecting(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return args | {"key": "k-from-hook"} if call.tool_name == "log_in" else args

    def log_in(ctx: RunContext[str], user: dict, password: SecretStr, key: str = "") -> None:
        got.append((ctx.deps, user, password.get_secret_value(), key))

    @task
    def charge(key: SecretStr) -> None:
        got.append(key.get_secret_value())

    @flow
    async def pay() -> None:
        await charge(secret("SHOP_KEY"))

    named = {"$secret": "SHOP_KEY"}
    model = Script(("log_in", {"user": named, "password": "typed"}), ("pay", {}))
    agent = agent_of(model, log_in, pay, capabilities=[Injecting()], instructions="k-from-prompt")
    run(agent, deps="k-from-deps")
    assert got == [("k-from-deps", named, "typed", "k-from-hook"), "k-from-env"]
    assert Runs().get("r").status == "completed"
    assert not any(b"k-from" in file.read_bytes() for file in store_path.parent.glob("agentic.db*"))


class Parcel(BaseModel):
    parcel_id: int = Field(alias="parcelId")
    kilos: float = Field(serialization_alias="weightKg")


@pytest.mark.parametrize("kind", ["function", "with content", "task", "flow"])
def test_the_model_sees_a_result_under_its_aliases(kind):
    def track() -> list[Parcel]:
        parcels = [Parcel(parcelId=1, kilos=2.5)]
        return ToolReturn(parcels, content="See above.") if kind == "with content" else parcels

    model = Script(("track", {}))
    run(agent_of(model, {"task": task, "flow": flow}.get(kind, Tool)(track)))
    assert model.told == [[{"parcelId": 1, "weightKg": 2.5}]]


def test_a_tasks_result_that_only_its_hint_can_dump_is_shown_as_stored():
    class Code(UserString): ...

    as_text = core_schema.no_info_after_validator_function(
        Code, core_schema.str_schema(), serialization=core_schema.to_string_ser_schema()
    )

    @task
    def label() -> File:
        return File.of(b"to Oslo")

    @task
    def code() -> Annotated[Code, GetPydanticSchema(lambda *_: as_text)]:
        return Code("A1")

    model = Script([("label", {}), ("code", {})])
    run(agent_of(model, label, code))
    assert (model.told[0]["size"], model.told[1]) == (7, "A1")
