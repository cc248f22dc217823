"""Model calls: replayed, matched, streamed and paid for."""

import asyncio
from decimal import Decimal
from importlib import metadata, reload

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, ModelHTTPError, ModelResponse, RequestUsage, TextPart, Tool
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

from agentic import AgenticError, PlanChanged, PlanError, RunFailed, Runs, flow
from agentic.engine.flows import async_function
from agentic.integrations import pydantic_ai
from agentic.integrations.pydantic_ai import Durable
from tests.integrations.pydantic.scripted import Script, agent_of, flow_of, run


def refund(amount: int) -> str:
    return f"refunded {amount}"


def chunks():
    return [(chunk.task_id, chunk.value) for chunk in Runs().stream("r")]


def test_new_instructions_do_not_stop_a_waiting_run_and_a_new_prompt_does(portal, monkeypatch):
    model, tool = Script(("refund", {"amount": 5})), Tool(refund, requires_approval=True)
    [request] = run(agent_of(model, tool, instructions="Be brief")).requests
    portal.approve(request.id)
    agent = agent_of(model, tool, instructions="Be kind")

    @flow(name="support")
    async def changed() -> str:
        return (await agent.run("something else")).output

    with monkeypatch.context() as patch, pytest.raises(PlanChanged):
        patch.setattr(async_function, "REPLAY_SECONDS", 0.1)
        changed.run(run_id="r")
    assert (run(agent).output, len(model.asked)) == ("all done", 2)
    assert model.asked[-1][-1].instructions == "Be kind"


def test_parallel_agents_keep_their_replies_when_they_start_in_another_order():
    asked, order = [], ["a", "b", "c"]

    async def echo(messages, info):
        asked.append(messages[0].parts[0].content)
        return ModelResponse(parts=[TextPart(asked[-1].upper())])

    agent = agent_of(FunctionModel(echo))

    @flow
    async def several() -> dict[str, str]:
        results = await asyncio.gather(*(agent.run(prompt) for prompt in order))
        await flow.wait_for("go")
        return {prompt: result.output for prompt, result in zip(order, results, strict=True)}

    several.run(run_id="r")
    order.reverse()
    Runs().send("r", "go", None)
    assert (several.run(run_id="r").output, len(asked)) == ({"a": "A", "b": "B", "c": "C"}, 3)


@pytest.mark.parametrize("how", ["run", "run_stream", "run_stream_events"])
def test_text_is_emitted_once_and_in_pieces_if_the_run_streams(how):
    agent = agent_of(Script(("refund", {"amount": 5})), refund)

    @flow
    async def streaming() -> None:
        if how == "run":
            await agent.run("help")
        elif how == "run_stream":
            async with agent.run_stream("help") as result:
                assert await result.get_output() == "all done"
        else:
            async with agent.run_stream_events("help") as events:
                assert [event async for event in events][-1].result.output == "all done"
        await flow.wait_for("go")

    streaming.run(run_id="r")
    Runs().send("r", "go", None)
    assert streaming.run(run_id="r").status == "completed"
    pieces = ["all done"] if how == "run" else ["all ", "done"]
    assert chunks() == [("model#2", piece) for piece in pieces]


def test_its_own_event_handler_hears_each_event_once(portal):
    heard = []

    async def handler(ctx, events):
        heard.extend([event.event_kind async for event in events])

    agent = Agent(
        Script(("refund", {"amount": 5})),
        name="support",
        tools=[Tool(refund, requires_approval=True)],
        capabilities=[Durable(event_stream_handler=handler)],
    )
    portal.approve(run(agent).requests[0].id)
    assert run(agent).output == "all done"
    assert (heard.count("function_tool_result"), heard.count("part_start")) == (1, 2)
    assert [value for _, value in chunks()] == ["all ", "done"]


def test_tokens_and_prices_count_as_spent_also_inside_a_tool():
    async def priced(messages, info):
        usage = RequestUsage(input_tokens=100, output_tokens=20, cost=Decimal("0.5"))
        return ModelResponse(parts=[TextPart("yes")], usage=usage)

    expert = agent_of(FunctionModel(priced))

    async def consult() -> str:
        return (await expert.run("well?")).output

    assert flow_of(expert).run().spent == {"tokens": 120, "usd": 0.5}
    result = run(agent_of(Script(("consult", {})), consult))
    assert list(result.tasks) == ["model", "consult", "model#2"]
    assert result.tasks["consult"].spent == {"tokens": 120, "usd": 0.5}


def test_a_model_that_fails_after_a_tool_is_all_that_runs_again():
    sent, model = [], Script(("email", {}))

    async def flaky(messages, info):
        if len(messages) > 1 and len(model.asked) < 3:
            model.asked.append(messages)
            raise ModelHTTPError(503, "scripted")
        return await model.reply(messages, info)

    def email() -> None:
        sent.append(1)

    with pytest.raises(RunFailed, match="503"):
        run(agent_of(FunctionModel(flaky), email))
    patient = Durable(model_options={"retries": 1, "retry_wait": 0})
    result = run(Agent(FunctionModel(flaky), name="support", tools=[email], capabilities=[patient]))
    assert (result.output, sent, result.tasks["model"].attempt) == ("all done", [1], 1)


def test_a_typed_output_comes_back_typed():
    class Verdict(BaseModel):
        score: int

    agent = agent_of(TestModel(), output_type=Verdict)

    @flow
    async def judging() -> list[int]:
        async with agent.run_stream("judge") as streamed:
            return [(await streamed.get_output()).score, (await agent.run("judge")).output.score]

    assert judging.run().output == [0, 0]


def test_outside_a_flow_nothing_changes(store_path):
    def unstreamed():
        return FunctionModel(Script(("refund", {"amount": 5})).reply)

    def parts(agent):
        messages = agent.run_sync("help").all_messages()
        return [getattr(part, "content", None) for message in messages for part in message.parts]

    durable = agent_of(unstreamed(), refund, tool_options={"refund": {"approval": True}})
    assert parts(durable) == parts(Agent(unstreamed(), tools=[refund]))
    assert not store_path.exists()


def test_a_sync_flow_is_refused():
    @flow
    def blocking() -> str:
        return agent_of(Script()).run_sync("help").output

    with pytest.raises(RunFailed, match="needs an async flow"):
        blocking.run()


def test_bad_options_are_refused():
    with pytest.raises(PlanError, match="did you mean 'retries'"):
        Durable(model_options={"retrys": 1})
    with pytest.raises(RunFailed, match="did you mean 'refund'"):
        run(agent_of(model := Script(), refund, tool_options={"refnud": {"approval": True}}))
    assert not model.asked


def test_a_framework_that_is_too_old_gives_the_command(monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "2.9.0")
    with pytest.raises(AgenticError, match=r"pip install 'pydantic-ai-slim>=2\.85'"):
        reload(pydantic_ai)
