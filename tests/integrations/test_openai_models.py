"""In a flow, the SDK's own model sends and gives what it does outside one."""

import asyncio
import json
import math
import random

import httpx
import openai
import pytest
from agents import (
    Agent,
    Model,
    ModelBehaviorError,
    OpenAIResponsesModel,
    Runner,
    SQLiteSession,
    function_tool,
)
from agents.models.interface import _StreamResponseControl
from agents.testing import ScriptedModel, assistant_message

from agentic import RunFailed, Runs, flow
from agentic.integrations import serving
from agentic.integrations.openai_agents import durable
from tests.integrations.openai_scripts import calls, scripted

REFERENCE = {"$file": "a" * 64}


class Provider(OpenAIResponsesModel):
    """It says "one", and then "two". With `goes_on`, it keeps the turn after the first."""

    def __init__(self, goes_on):
        self.sent, self.goes_on = [], goes_on
        transport = httpx.AsyncClient(transport=httpx.MockTransport(self.answer))
        super().__init__("gpt-5", openai.AsyncOpenAI(api_key="none", http_client=transport))

    def answer(self, request):
        self.sent.append(body := json.loads(request.content))
        body["prompt_cache_key"] = "prompt_cache_key" in body  # It is drawn for each run.
        message = assistant_message("two" if self.sent[1:] else "one").model_dump()
        reply = {"id": "r", "status": "completed", "output": [message]}
        event = json.dumps({"type": "response.completed", "response": reply})
        content = {"text": f"data: {event}\n\n"} if body.get("stream") else {"json": reply}
        return httpx.Response(200, headers={"x-request-id": "request-1"}, **content)

    async def stream_response(self, *args, **kwargs):
        async for event in super().stream_response(*args, **kwargs):
            is_cut = self.goes_on and not self.sent[1:]
            yield Model.with_turn_decision(event, end_turn=False) if is_cut else event


@pytest.mark.parametrize(("streams", "goes_on"), [(False, False), (True, False), (True, True)])
def test_requests_and_results_are_the_same(streams, goes_on):
    async def ask() -> list:
        agent = durable(Agent("support", model=(model := Provider(goes_on))))
        if streams:
            async for _ in (result := Runner.run_streamed(agent, "Hello")).stream_events():
                pass
        else:
            result = await Runner.run(agent, "Hello")
        return [result.final_output, result.raw_responses[0].request_id, model.sent]

    plain = asyncio.run(ask())
    assert plain[:2] == ["two" if goes_on else "one", "request-1"]
    assert plain[2][0]["prompt_cache_key"]
    assert flow(ask).run().output == plain


def test_no_value_or_argument_fails_the_run():
    @function_tool
    def fetch():
        return [math.nan, "a\ud800", REFERENCE]

    @function_tool(strict_mode=False)
    def keep(value: dict):
        raise AssertionError

    @flow
    async def support() -> str:
        model = scripted([calls("fetch"), calls("keep", value=REFERENCE), "cut \ud83d"])
        agent = Agent("support", model=model, tools=[fetch, keep])
        return (await Runner.run(durable(agent), "Hello")).final_output

    _, fetched, kept = json.loads(support.run().output)
    assert fetched == str([math.nan, "a\ud800", REFERENCE])
    assert kept.startswith("This call did not run") and "spells out a reference" in kept


def test_a_conversation_with_a_session_holds_each_reply_once():
    replies = [random.Random(n).randbytes(250).hex() for n in range(5)]
    agent = durable(Agent("chat", model=ScriptedModel([[assistant_message(r)] for r in replies])))
    session = SQLiteSession("chat")

    @flow
    async def chat() -> None:
        for reply in replies:
            assert (await Runner.run(agent, "Go on", session=session)).final_output == reply

    chat.run(run_id="r")
    session.close()
    stored = json.dumps([record.payload for record in Runs().store.read("r")])
    assert [stored.count(reply) for reply in replies] == [1] * 5
    assert Runs().get("r").outputs["model"]["output"][0]["content"][0]["text"] == replies[0]


def test_one_task_is_defined_for_all_calls_of_a_tool(monkeypatch):
    defined, define = [], serving.as_task
    monkeypatch.setattr(
        serving,
        "as_task",
        lambda fn, name, **rest: defined.append(name) or define(fn, name, **rest),
    )

    @function_tool
    def double(n: int) -> int:
        return 2 * n

    @flow
    async def support() -> str:
        model = scripted([calls("double", n=n) for n in range(3)], [calls("double", n=3)])
        agent = Agent("support", model=model, tools=[double])
        return (await Runner.run(durable(agent), "Hello")).final_output

    assert json.loads(support.run().output) == ["Hello", "0", "2", "4", "6"]
    assert defined == ["model", "double"]


def test_a_streamed_response_that_the_sdk_rejects_is_no_reply():
    class Rejecting(Provider):
        async def stream_response(self, *args, **kwargs):
            async for event in super().stream_response(*args, **kwargs):
                object.__setattr__(event, "_agents_control", _StreamResponseControl(rejected=True))
                yield event

    async def ask() -> None:
        agent = durable(Agent("support", model=Rejecting(False)))
        async for _ in Runner.run_streamed(agent, "Hello").stream_events():
            pass

    with pytest.raises(ModelBehaviorError):
        asyncio.run(ask())
    with pytest.raises(RunFailed, match="no response"):
        flow(ask).run()
