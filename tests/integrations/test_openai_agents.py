"""Agents of the OpenAI Agents SDK in flows, with scripted models."""

import asyncio
import json
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from importlib import metadata
from pathlib import Path

import agents
import pytest
from agents import Agent, RunConfig, RunContextWrapper, Runner, function_tool
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel
from openai.types import responses
from openai.types.responses.response_output_item import McpApprovalRequest
from pydantic import BaseModel

from agentic import (
    AgenticError,
    HumanInterventionPortal,
    InputError,
    OutcomeUnknown,
    PlanError,
    RunFailed,
    Runs,
    flow,
    task,
)
from agentic.integrations.openai_agents import durable
from agentic.reading.transcript import transcript
from agentic.testing import check_replay
from tests.integrations.openai_scripts import calls, scripted
from tests.support import python_path

ROOT = Path(__file__).parents[2]
SHOP = Path(__file__).with_name("shop_server.py")


@pytest.fixture
def portal():
    return HumanInterventionPortal()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    @function_tool(needs_approval=True)
    def refund(amount: int, reason: str = "none") -> str:
        """Pay an amount back."""
        paid.append(amount)
        return f"refunded {amount}"

    return refund


def asking(agent, **options):
    @flow
    async def support() -> str:
        return (await Runner.run(agent, "Hello", **options)).final_output

    return support


def heard(result):
    return json.loads(result.output)[1:]


def approve_and_resume(support, edits=None):
    [request] = support.run(run_id="r").requests
    HumanInterventionPortal().approve(request.id, edits)
    return support.run(run_id="r")


def failure(support, cause=PlanError, **options):
    with pytest.raises(RunFailed) as failed:
        support.run(**options)
    assert isinstance(failed.value.__cause__, cause)
    return str(failed.value)


def test_an_approval_is_edited_and_the_model_is_told(portal, refund, paid):
    model = scripted([calls("refund", amount=250)])
    agent = Agent("support", instructions="Be kind.", model=model, tools=[refund])
    [request] = asking(durable(agent)).run(run_id="r").requests
    assert (request.task_id, request.parameters["amount"]) == ("refund", 250)
    with pytest.raises(InputError):
        portal.approve(request.id, {"amount": "a lot"})
    portal.approve(request.id, {"amount": 80})
    result = asking(durable(agent.clone(instructions="Be brief."))).run(run_id="r")
    [told] = heard(result)
    assert told.startswith("refunded 80\n\nA person edited this call") and "80" in told[20:]
    assert [call.system_instructions for call in model.calls] == ["Be kind.", "Be brief."]
    assert (paid, [*result.tasks]) == ([80], ["model", "refund", "model#2"])


def test_a_rejection_is_told_with_its_note(portal, refund, paid):
    model = scripted([calls("refund", amount=250)])
    support = asking(durable(Agent("support", model=model, tools=[refund])))
    portal.reject(support.run(run_id="r").requests[0].id, note="Too late")
    [told] = heard(support.run(run_id="r"))
    assert "rejected" in told and "Too late" in told and not paid


def test_tokens_and_cost_are_spent_and_text_is_a_chunk():
    agent = Agent("support", model=scripted(["Hi"]))
    result = asking(durable(agent, cost=lambda usage: usage.input_tokens / 100)).run(run_id="r")
    assert result.spent == {"tokens": 10, "usd": 0.07}
    assert [chunk.value for chunk in Runs().stream("r")] == ["Hi"]


def test_a_streamed_run_emits_pieces_and_replays_the_same_events(refund, paid):
    class Piecewise(ScriptedModel):
        async def stream_response(self, *args, **kwargs):
            async for event in inner.stream_response(*args, **kwargs):
                if event.type != "response.output_text.delta":
                    yield event
                for word in event.delta.partition(" ") if event.type.endswith("text.delta") else ():
                    yield event.model_copy(update={"delta": word})

    inner = scripted(["One moment", calls("refund", amount=5)], ["All done"])
    agent = durable(Agent("support", model=Piecewise(), tools=[refund]))

    @flow
    async def support() -> list[str]:
        streamed = Runner.run_streamed(agent, "Hello")
        raw = [e.data async for e in streamed.stream_events() if e.type == "raw_response_event"]
        assert streamed.context_wrapper.usage.total_tokens == 20
        return [event.delta for event in raw if event.type == "response.output_text.delta"]

    result, pieces = approve_and_resume(support), ["One", " ", "moment", "All", " ", "done"]
    assert result.output == [chunk.value for chunk in Runs().stream("r")] == pieces
    assert (len(inner.calls), paid, result.spent) == (2, [5], {"tokens": 20})


def test_parallel_agents_and_calls_get_their_own_results():
    second_is_done = {}

    @function_tool
    async def echo(context: RunContextWrapper, n: int) -> str:
        event = second_is_done.setdefault(context.context, asyncio.Event())
        await event.wait() if n == 1 else event.set()
        return f"{context.context}{n}"

    model = scripted([calls("echo", n=1), calls("echo", n=2)])
    agent, order = durable(Agent("support", model=model, tools=[echo])), ["a", "b"]

    @flow
    async def both() -> dict:
        order.reverse()
        results = await asyncio.gather(*(Runner.run(agent, who, context=who) for who in order))
        await flow.ask("Go on?")
        return {result.input: json.loads(result.final_output) for result in results}

    HumanInterventionPortal().answer(both.run(run_id="r").requests[0].id, "yes")
    assert both.run(run_id="r").output == {"a": ["a", "a1", "a2"], "b": ["b", "b1", "b2"]}
    assert len(model.calls) == 4


def test_errors_are_retried_and_told_as_the_sdk_tells_them():
    def broken() -> str:
        raise ConnectionError("key=hunter2")

    tools = [
        function_tool(broken),
        function_tool(broken, name_override="own", failure_error_function=lambda *_: "Try later"),
        function_tool(task(broken), name_override="ours"),
    ]
    turn = [calls("broken"), calls("own"), calls("ours"), calls("broken", n=1), ("broken", "[")]
    agent = Agent("support", model=scripted(turn), tools=tools)
    options = {"broken": {"retries": 1, "retry_wait": 0, "retry_on": ConnectionError}}
    result = asking(durable(agent, tool_options=options)).run()
    plain = "An error occurred while running the tool."
    assert heard(result)[:3] == [plain, "Try later", plain]
    assert "InputError" in heard(result)[3] and "JSON object" in heard(result)[4]
    assert "Traceback" not in result.output and "hunter2" not in result.output
    assert (result.tasks["broken"].attempt, result.tasks["broken"].status) == (2, "failed")


def test_a_tool_without_an_error_handler_fails_the_run():
    @function_tool(failure_error_function=None)
    def broken() -> str:
        raise ConnectionError("down")

    agent = Agent("support", model=scripted([calls("broken")]), tools=[broken])
    assert "down" in failure(asking(durable(agent)), agents.UserError)


def test_a_failed_model_call_is_resumed_without_its_tool(refund, paid):
    def fail_once(call):
        if len(model.calls) == 2:
            raise ConnectionError("down")

    model = scripted([calls("refund", amount=5)], on_call=fail_once)
    support = asking(durable(Agent("support", model=model, tools=[refund])))
    with pytest.raises(RunFailed, match="down"):
        approve_and_resume(support)
    assert (heard(support.run(run_id="r")), paid, len(model.calls)) == (["refunded 5"], [5], 3)


@pytest.mark.parametrize("how", ["raises", "hangs"])
def test_an_unknown_outcome_goes_to_a_person_whose_answer_is_the_value(portal, how):
    @function_tool(timeout=0.2)
    async def pay() -> str:
        await asyncio.sleep(30 if how == "hangs" else 0)
        raise OutcomeUnknown("no reply")

    support = asking(durable(Agent("support", model=scripted([calls("pay")]), tools=[pay])))
    [request] = support.run(run_id="r").requests
    assert request.kind == "unknown"
    portal.answer(request.id, "paid")
    assert heard(support.run(run_id="r")) == ["paid"]


def test_our_tasks_and_flows_are_tools(paid):
    @task(approval=lambda parameters: parameters["amount"] > 100)
    def pay(amount: Decimal) -> Decimal:
        paid.append(amount)
        return amount

    @flow
    def pay_twice(amount: int) -> str:
        return f"{pay(Decimal(1))} and {pay(Decimal(amount))}"

    model = scripted([calls("pay", amount=2)], [calls("pay_twice", amount=500)])
    support = asking(durable(Agent("support", model=model, tools=[pay, function_tool(pay_twice)])))
    result = approve_and_resume(support)
    assert (heard(result), paid) == (["2", "1 and 500"], [2, 1, 500])
    assert "pay_twice/pay#2" in result.tasks


@dataclass
class Desk:
    seats: list[Decimal] = field(default_factory=list)
    flight: str | None = None
    log: object = sys.stdin


def test_a_handoff_its_callback_and_changes_to_the_context_survive_a_replay(refund, paid):
    seen = []

    @function_tool
    def book(context: RunContextWrapper[Desk]) -> str:
        context.context.seats.append(Decimal("1.5"))
        return "booked"

    def on_handoff(context):
        seen.append("handoff")
        context.context.flight = "AB1"

    turns = [calls("book")], [calls("transfer_to_desk")], [calls("transfer_to_billing")]
    model = scripted(*turns, [calls("refund", amount=5)])
    billing = Agent("billing", model=model, tools=[refund])
    desk = Agent("desk", model=model, handoffs=[billing])
    to_desk = agents.handoff(desk, on_handoff=on_handoff)
    triage = Agent("triage", model=model, tools=[book], handoffs=[to_desk])
    triage = durable(triage, tool_options={"book": {"once": False}, "refund": {"approval": True}})
    refund.needs_approval = False
    desk.handoffs.append(triage)

    @flow
    async def support() -> str:
        result = await Runner.run(triage, "Hello", context=(state := Desk()))
        assert (state.seats, state.flight) == ([Decimal("1.5")], "AB1")
        again = result.last_agent.clone(model=scripted(["Bye"]))
        return again.name + (await Runner.run(again, "Thanks")).final_output

    assert approve_and_resume(support).output == "billingBye"
    assert (seen, paid, len(model.calls)) == (["handoff"], [5], 5)


@pytest.mark.parametrize("is_durable", [True, False])
def test_an_agent_as_a_tool_has_calls_of_its_own_if_it_is_durable(is_durable):
    clerk = Agent("clerk", model=scripted(["Found it"]))
    tool = (durable(clerk) if is_durable else clerk).as_tool("ask", "Ask.", needs_approval=True)
    agent = Agent("support", model=scripted([calls("ask", input="Where?")]), tools=[tool])
    result = approve_and_resume(asking(durable(agent)), {"input": "When?"})
    assert heard(result)[0].startswith("Found it\n\nA person edited")
    assert clerk.model.calls[0].input[0]["content"] == "When?"
    assert (len(result.tasks), result.spent) == (3 + is_durable, {"tokens": 30})


def test_an_approval_inside_an_agent_tool_is_asked_or_refused(refund, paid):
    clerk = Agent("clerk", model=scripted([calls("refund", amount=5)], ["Done"]), tools=[refund])

    def support(inner):
        model, tool = scripted([calls("ask", input="Pay")]), inner.as_tool("ask", "Ask.")
        return asking(durable(Agent("support", model=model, tools=[tool])))

    assert "as_tool" in failure(support(clerk), agents.UserError)
    assert (heard(approve_and_resume(support(durable(clerk)))), paid) == (["Done"], [5])


def test_a_nested_model_that_is_down_fails_the_run():
    clerk = durable(Agent("clerk", model=ScriptedModel([ConnectionError("down")])))
    model, tool = scripted([calls("ask", input="Where?")]), clerk.as_tool("ask", "Ask.")
    support = asking(durable(Agent("support", model=model, tools=[tool])))
    assert "down" in failure(support, agents.UserError)


def test_a_tool_runs_while_another_of_its_turn_waits_and_a_skip_is_told(portal, refund, paid):
    @function_tool
    def notify() -> None:
        paid.append("notified")
        raise OutcomeUnknown("no reply")

    model = scripted([calls("refund", amount=5), calls("notify")])
    support = asking(durable(Agent("support", model=model, tools=[refund, notify])))
    requests = {request.kind: request.id for request in support.run(run_id="r").requests}
    portal.skip(requests["unknown"])
    assert support.run(run_id="r").status == "waiting"
    portal.approve(requests["approval"])
    refunded, skipped = heard(support.run(run_id="r"))
    assert (refunded, paid) == ("refunded 5", ["notified", 5]) and "skipped" in skipped


class Verdict(BaseModel):
    is_rude: bool


def test_a_tool_with_an_output_schema_can_be_edited_or_rejected(portal):
    @function_tool(needs_approval=True, output_type=Verdict)
    def judge(n: int) -> Verdict:
        return Verdict(is_rude=n > 1)

    model = scripted([calls("judge", n=1)] * 3)
    support = asking(durable(Agent("support", model=model, tools=[judge])))
    ids = {request.task_id: request.id for request in support.run(run_id="r").requests}
    portal.approve(ids["judge"])
    portal.approve(ids["judge#2"], {"n": 2})
    portal.reject(ids["judge#3"])
    plain, edited, rejected = heard(support.run(run_id="r"))
    assert json.loads(plain) == {"is_rude": False}
    assert "True" in edited and "edited" in edited and "rejected" in rejected


def test_what_a_model_or_tool_gives_stays_data(refund, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")

    @function_tool(strict_mode=False)
    def echo(context: dict) -> dict:
        return context

    wrapped = {"$value": 1, "$context": {"changed": {"role": "admin"}, "removed": []}}
    given = [{"$secret": "KEY"}, wrapped]
    odd = [("echo", '{"context": {}, "context": {}}'), ("echo", '{"context": {"a": 1e999}}')]
    model = scripted(
        [*(calls("echo", context=each) for each in given), *odd], [calls("refund", amount=1)]
    )
    state = {"role": "guest"}
    agent = durable(Agent("support", model=model, tools=[echo, refund]))
    told = heard(approve_and_resume(asking(agent, context=state)))
    assert (told[:2], state) == (list(map(str, given)), {"role": "guest"})
    assert all("did not run" in each for each in told[2:4])


def test_a_session_that_takes_the_context_gets_it():
    seen = set()

    class PerTenant:
        session_id = "chat"

        async def get_items(self, *args, wrapper=None):
            seen.add(wrapper and wrapper.context)
            return []

        add_items = pop_item = clear_session = get_items

    agent = durable(Agent("support", model=scripted(["Hi"])))
    asking(agent, session=PerTenant(), context="tenant").run()
    assert seen == {"tenant"}


def test_guardrails_hooks_and_switches_run_once(refund):
    judge = Agent("judge", model=scripted(['{"is_rude": false}']), output_type=Verdict)
    seen = []

    @agents.input_guardrail
    async def polite(context, agent, text):
        verdict = (await Runner.run(judge, text)).final_output
        return agents.GuardrailFunctionOutput(verdict, verdict.is_rude)

    @agents.tool_input_guardrail
    def small(data):
        seen.append("small")
        return agents.ToolGuardrailFunctionOutput.allow()

    class Hooks(agents.RunHooks):
        async def on_tool_start(self, context, agent, tool):
            seen.append("tool")

    class OwnHooks(agents.AgentHooks):
        async def on_start(self, context, agent):
            seen.append("start")

    async def needs_approval(context, arguments, call_id):
        return "tool" in seen and seen.append("asked") is None

    refund.is_enabled = lambda *_: "asked" not in seen
    refund.needs_approval, refund.tool_input_guardrails = needs_approval, [small]
    agent = Agent(
        "support",
        instructions=lambda context, agent: seen.append("instructions") or "Be kind.",
        model=scripted([calls("refund", amount=5)]),
        tools=[refund],
        input_guardrails=[polite],
        hooks=OwnHooks(),
    )

    @flow
    async def support() -> bool:
        result = await Runner.run(durable(agent), "Hello", hooks=Hooks())
        return result.input_guardrail_results[0].output.output_info.is_rude

    result = approve_and_resume(support)
    assert sorted(seen) == ["asked", "instructions", "instructions", "small", "start", "tool"]
    assert (result.output, len(judge.model.calls), result.spent) == (False, 1, {"tokens": 30})


def test_a_tripped_guardrail_stands_on_replay():
    tripped = agents.InputGuardrail(lambda *_: agents.GuardrailFunctionOutput(None, True), "rude")
    agent = durable(Agent("support", model=scripted(["Hi"]), input_guardrails=[tripped]))

    @flow
    async def support() -> str:
        try:
            return (await Runner.run(agent, "Hello")).final_output
        except agents.InputGuardrailTripwireTriggered:
            return await flow.step("apologise", lambda: "Sorry")

    assert support.run().output == "Sorry"
    check_replay(support, {})


@pytest.mark.parametrize("way", ["model", "provider", "dict"])
def test_a_model_from_the_config_is_durable(refund, way):
    model = scripted([calls("refund", amount=5)])

    class Provider(agents.ModelProvider):
        def get_model(self, model_name):
            return {"small": model}[model_name]

    config = {
        "model": RunConfig(model=model),
        "provider": RunConfig(model_provider=Provider()),
        "dict": {"model": "small", "model_provider": Provider()},
    }[way]
    support = asking(durable(Agent("support", model="small", tools=[refund])), run_config=config)
    assert (heard(approve_and_resume(support)), len(model.calls)) == (["refunded 5"], 2)


def test_a_session_is_read_and_written_once(refund, tmp_path):
    session = agents.SQLiteSession("chat", tmp_path / "chat.db")
    asyncio.run(session.add_items([{"role": "assistant", "content": "Welcome"}]))
    model = scripted([calls("refund", amount=5)], ["Done"])
    support = asking(durable(Agent("support", model=model, tools=[refund])), session=session)
    result = approve_and_resume(support)
    kinds = [item.get("role") or item["type"] for item in asyncio.run(session.get_items())]
    session.close()
    assert kinds == ["assistant", "user", "function_call", "function_call_output", "assistant"]
    assert len(model.calls[1].input) == 4
    assert result.tasks["model"].input["parameters"]["earlier"] == [["assistant", "Welcome"]]


def test_a_model_call_with_effects_at_the_provider_is_once():
    def lost(call):
        raise OutcomeUnknown("no reply")

    server = agents.HostedMCPTool({"type": "mcp", "server_label": "shop"})
    agent = Agent("support", model=scripted(on_call=lost), tools=[agents.WebSearchTool()])
    served = agent.clone(tools=[server])
    failure(asking(durable(agent)), OutcomeUnknown)
    failure(asking(durable(served, tool_options={"shop": {"once": False}})), OutcomeUnknown)
    for support in (asking(durable(served)), asking(durable(agent), conversation_id="c")):
        assert [request.kind for request in support.run().requests] == ["unknown"]


def test_a_hosted_servers_approval_reaches_the_inbox(portal):
    asked = McpApprovalRequest(
        id="a", type="mcp_approval_request", server_label="shop", name="pay", arguments='{"n": 5}'
    )
    model = ScriptedModel([[asked], [agents.testing.assistant_message("Sorry")]])
    server = agents.HostedMCPTool({"type": "mcp", "server_label": "shop"})
    support = asking(durable(Agent("support", model=model, tools=[server])))
    [request] = support.run(run_id="r").requests
    assert (request.task_id, request.parameters, request.editable) == ("pay", {"n": 5}, [])
    portal.reject(request.id, note="No")
    assert support.run(run_id="r").output == "Sorry"
    assert model.calls[1].input[-1]["approve"] is False


@pytest.mark.parametrize("kind", ["shell", "custom", "patch"])
def test_local_tools_are_tasks_that_can_be_edited(kind):
    ran = []

    class Editor:
        def delete_file(self, operation):
            ran.append(operation.path)

    def shell(request):
        ran.extend(request.data.action.commands)
        return agents.ShellResult([agents.ShellCommandOutput(stdout="ok")])

    ids = {"id": "i", "call_id": "c", "status": "completed"}
    tool, item, edits = {
        "shell": (
            agents.ShellTool(shell),
            responses.ResponseFunctionShellToolCall(
                type="shell_call", action={"commands": ["old"]}, **ids
            ),
            {"commands": ["new"]},
        ),
        "custom": (
            agents.CustomTool("note", "Note it.", lambda _, text: ran.append(text)),
            responses.ResponseCustomToolCall(
                type="custom_tool_call", name="note", input="old", call_id="c"
            ),
            {"input": "new"},
        ),
        "patch": (
            agents.ApplyPatchTool(Editor()),
            responses.ResponseApplyPatchToolCall(
                type="apply_patch_call", operation={"type": "delete_file", "path": "old"}, **ids
            ),
            {"path": "new"},
        ),
    }[kind]
    tool.needs_approval = True
    support = asking(durable(Agent("support", model=scripted([item]), tools=[tool])))
    assert "A person edited" in approve_and_resume(support, edits).output
    assert ran == ["new"]


def test_what_cannot_be_durable_is_refused_before_any_model_call(refund):
    agent = Agent("support", model=scripted(["Hi"]), tools=[refund])

    async def invent(context, arguments):
        return Agent("new")

    @flow
    def blocking() -> str:
        return Runner.run_sync(durable(agent), "Hello").final_output

    @flow
    async def unwrapped() -> None:
        await Runner.run.__wrapped__(Runner, durable(agent), "Hello")

    conversation = agents.OpenAIConversationsSession(openai_client=object())
    unknowable = agents.Handoff("transfer", "Go.", {}, invent, "new")
    hosted = agent.clone(tools=[agents.WebSearchTool()])
    cases = {
        "durable(agent)": asking(agent),
        "run_sync": blocking,
        "not started through Runner.run": unwrapped,
        "conversation_id=": asking(durable(agent), session=conversation),
        "did you mean 'refund'": asking(durable(agent, tool_options={"refnud": {"once": False}})),
        "input_queue": asking(durable(agent), run_config={"input_queue": agents.RunInputQueue()}),
        "LocalShellTool": asking(durable(agent.clone(tools=[agents.LocalShellTool(print)]))),
        "which agent": asking(durable(agent.clone(handoffs=[unknowable]))),
        "no tool_options": asking(durable(hosted, tool_options={"web_search": {"approval": True}})),
    }
    for words, support in cases.items():
        assert words in failure(support)
    assert not agent.model.calls
    with pytest.raises(PlanError, match="no such option"):
        durable(agent, tool_options={"refund": {"aproval": True}})


def test_outside_a_flow_nothing_changes(refund, paid):
    agent = Agent("support", model=scripted([calls("refund", amount=5)]), tools=[refund])

    async def run():
        result = await Runner.run(starting_agent=(made := durable(agent)), input="Hello")
        (state := result.to_state()).approve(result.interruptions[0])
        return await Runner.run(made, state)

    assert json.loads(asyncio.run(run()).final_output) == ["Hello", "refunded 5"]
    assert (type(agent), paid, Runs().list()) == (Agent, [5], [])


@pytest.mark.parametrize("version", ["0.9.1", None])
def test_a_missing_or_old_framework_gives_the_command(monkeypatch, version):
    def installed(name):
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(metadata, "version", installed)
    monkeypatch.delitem(sys.modules, "agentic.integrations.openai_agents")
    with pytest.raises(AgenticError, match=r"pip install 'openai-agents>=0\.30'"):
        __import__("agentic.integrations.openai_agents")


def shopping(ledger, model, tool_options=None, **options):
    @flow
    async def support() -> str:
        arguments = [str(SHOP), str(ledger)]
        server = MCPServerStdio(
            {"command": sys.executable, "args": arguments},
            client_session_timeout_seconds=None,
            **options,
        )
        async with server:
            agent = Agent("support", model=model, mcp_servers=[server])
            return (await Runner.run(durable(agent, tool_options=tool_options), "Hi")).final_output

    return support


def test_a_servers_tools_are_listed_once_and_approved(tmp_path):
    model = scripted([calls("price", order_id="A-17")], [calls("refund", amount=250)])
    support = shopping(tmp_path / "ledger", model, require_approval={"refund": "always"})
    result = approve_and_resume(support, {"amount": 80})
    assert [*result.tasks] == ["list_tools", "model", "price", "model#2", "refund", "model#3"]
    assert "refunded 80" in result.output and "A person edited" in result.output
    assert (tmp_path / "ledger").read_text() == "80\n"


def test_a_server_that_dies_goes_to_a_person_whatever_its_error_handler(tmp_path):
    model = scripted([calls("refund", amount=5, then="die")])
    support = shopping(tmp_path / "ledger", model, failure_error_function=lambda *_: "Oops")
    assert [request.kind for request in support.run().requests] == ["unknown"]
    assert ((tmp_path / "ledger").read_text(), len(model.calls)) == ("5\n", 1)


@pytest.mark.parametrize("then", ["die", "hang"])
def test_the_model_is_told_when_a_safe_call_gets_no_answer(tmp_path, then):
    model = scripted([calls("refund", amount=5, then=then)])
    options = {"refund": {"once": False, "timeout": 1}}
    [told] = heard(shopping(tmp_path / "ledger", model, options).run())
    assert told.startswith("This call failed")


def test_a_tool_that_was_fetched_by_hand_is_unknown_when_its_server_dies(tmp_path):
    @flow
    async def support() -> str:
        arguments = [str(SHOP), str(tmp_path / "ledger")]
        async with MCPServerStdio({"command": sys.executable, "args": arguments}) as server:
            tools = await Agent("lister", mcp_servers=[server]).get_mcp_tools(RunContextWrapper(0))
            model = scripted([calls("refund", amount=5, then="die")])
            await Runner.run(durable(Agent("support", model=model, tools=tools)), "Hi")
        return "went on"

    assert [request.kind for request in support.run().requests] == ["unknown"]


def test_a_server_may_not_resend_a_once_call(tmp_path):
    model = scripted([calls("refund", amount=5)])
    support = shopping(tmp_path / "ledger", model, max_retry_attempts=2)
    assert "twice" in failure(support, agents.UserError)
    assert not (tmp_path / "ledger").exists()


KILLED = """
import os, signal
from pathlib import Path
from agents import Agent, Runner, function_tool
from agentic import flow
from agentic.integrations.openai_agents import durable
from tests.integrations.openai_scripts import calls, scripted

def note(what, is_fatal=False):
    log = Path("log")
    before = log.read_text().split() if log.exists() else []
    log.write_text(" ".join([*before, what]))
    if is_fatal and what not in before:
        os.kill(os.getpid(), signal.SIGKILL)

@function_tool
def look() -> str:
    note("look", is_fatal=True)
    return "seen"

@function_tool
def refund() -> str:
    note("refund", is_fatal=True)
    return "again"

model = scripted([calls("look")], [calls("refund")], on_call=lambda call: note("model"))
agent = Agent("support", model=model, tools=[look, refund])

@flow
async def support() -> str:
    made = durable(agent, tool_options={"look": {"once": False}})
    return (await Runner.run(made, "Hi")).final_output

if __name__ == "__main__":
    support.run(run_id="r")
"""


def test_kills_repeat_neither_a_model_call_nor_a_once_tool(tmp_path, monkeypatch, portal):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", python_path(ROOT))
    Path("killed.py").write_text(KILLED)
    for _ in range(2):
        ended = subprocess.run([sys.executable, "killed.py"], check=False)
        assert ended.returncode == -signal.SIGKILL
    monkeypatch.syspath_prepend(tmp_path)
    support = __import__("killed").support
    [request] = support.run(run_id="r").requests
    assert (request.kind, request.task_id) == ("unknown", "refund")
    portal.answer(request.id, "refunded")
    assert heard(support.run(run_id="r")) == ["seen", "refunded"]
    assert Path("log").read_text() == "model look look model refund model"


class Parcel(BaseModel):
    kilos: float


@pytest.mark.parametrize(
    ("value", "hint", "shown"),
    [
        (Parcel(kilos=2), None, {"kilos": 2}),
        (Parcel(kilos=2), Parcel, {"kilos": 2}),
        ((1, Decimal("2.5")), None, [1, "2.5"]),
        ({"due": date(2030, 1, 2)}, dict, {"due": "2030-01-02"}),
        (b"abc", None, "YWJj"),
        ({"$value": 1, "$text": "mine"}, None, {"$value": 1, "$text": "mine"}),
        (agents.ToolOutputText(text="hi"), None, {"type": "text", "text": "hi"}),
    ],
)
def test_the_model_sees_a_result_as_it_does_outside_a_flow(value, hint, shown):
    def track():
        return value

    track.__annotations__ = {"return": hint} if hint else {}
    agent = Agent("support", model=scripted([calls("track")]), tools=[function_tool(track)])
    outside = asyncio.run(Runner.run(agent, "Hello")).final_output
    assert asking(durable(agent)).run(run_id="r").output == outside
    assert transcript(Runs().store, "r")["calls"][1]["result"] == shown


def test_no_text_is_stored_beside_content_or_a_result_with_a_schema():
    @function_tool(output_type=Parcel)
    def weigh():
        return Parcel(kilos=2)

    @function_tool
    def greet():
        return agents.ToolOutputText(text="hi")

    model = scripted([calls("weigh"), calls("greet")])
    outputs = asking(durable(Agent("support", model=model, tools=[weigh, greet]))).run().outputs
    assert (outputs["weigh"], outputs["greet"]) == ({"kilos": 2}, {"type": "text", "text": "hi"})
