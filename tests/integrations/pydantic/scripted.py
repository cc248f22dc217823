"""A scripted model, and an agent in a flow."""

import json

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from agentic import flow
from agentic.integrations.pydantic_ai import Durable


class Script(FunctionModel):
    """Makes each turn's tool calls, `(name, arguments)` or a list of them, then says "all done"."""

    def __init__(self, *turns):
        super().__init__(self.reply, stream_function=self.pieces)
        self.turns, self.asked = turns, []

    @property
    def told(self):
        """The tools' results in the last request."""
        parts = (part for message in self.asked[-1] for part in message.parts)
        return [part.content for part in parts if part.part_kind == "tool-return"]

    async def reply(self, messages, info):
        self.asked.append(list(messages))
        number = sum(message.kind == "response" for message in messages)
        if number >= len(self.turns):
            return ModelResponse(parts=[TextPart("all done")])
        calls = turn if isinstance(turn := self.turns[number], list) else [turn]
        return ModelResponse(parts=[ToolCallPart(*call) for call in calls])

    async def pieces(self, messages, info):
        for index, part in enumerate((await self.reply(messages, info)).parts):
            if isinstance(part, TextPart):
                yield "all "
                yield "done"
            else:
                yield {index: DeltaToolCall(part.tool_name, json.dumps(part.args))}


def agent_of(model, *tools, tool_options=None, capabilities=(), **options):
    capabilities = [Durable(tool_options=tool_options), *capabilities]
    return Agent(model, name="support", tools=tools, capabilities=capabilities, **options)


def flow_of(agent, **run_options):
    @flow
    async def support() -> str:
        return (await agent.run("help", **run_options)).output

    return support


def run(agent, **run_options):
    """Starts or resumes the test's one run."""
    return flow_of(agent, **run_options).run(run_id="r")
