"""What a tool gave, as a task's output.

That is its plain value, so that a person can read it or give it. A signal such as `ModelRetry`, or
a value that comes with events, is kept in the framework's own envelope. The framework makes those
only for the function toolsets of an agent, so every tool is called through one such toolset.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import Agent, RunContext, ToolDefinition
from pydantic_ai.durable_exec import JSON_CODEC, BaseDurabilityCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.toolsets import FunctionToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from agentic.integrations.conversation import storable
from agentic.integrations.pydantic_ai.operations import SPEC, Backend, Operation, perform
from agentic.tasks.exceptions import leaves

SIGNALS = (ApprovalRequired, CallDeferred, ModelRetry, ToolFailed)
ANYTHING = SchemaValidator(core_schema.any_schema())
_KEY = "pydantic_ai"

# Runs a tool. Its context records the events that it emits, and the messages that it enqueues.
Body = Callable[[RunContext[Any]], Awaitable[Any]]
# For use in a task: runs the body, and gives the task's output.
Record = Callable[[Body], Awaitable[Any]]


async def replayed(ctx: RunContext[Any], call: Callable[[Record], Awaitable[Any]]) -> Any:
    """Return or raise as the tool did. `call` makes the task, and gives its output."""
    return await _recording.call_tool("call", {"call": call}, ctx, _TOOL)


def signal_in(error: BaseException) -> BaseException | None:
    found = leaves(error)
    return found[0] if all(isinstance(leaf, SIGNALS) for leaf in found) else None


def _envelope_of(value: Any) -> dict[str, Any]:
    # With no digests, nothing in the value is taken for a file.
    return {"result": value, "kind": "tool_return", "content_file_digests": []}


def _is_kept(output: Any) -> bool:
    return isinstance(output, dict) and output.keys() == {_KEY}


async def _dispatch(operation: Operation, params: Any) -> Any:
    async def record(body: Body) -> Any:
        result = await perform(operation, replace(params, tool_args={"body": body}))
        envelope: Any = storable(operation.result_codec.dump(result))
        value = envelope.get("result")
        is_plain = {"content_file_digests": [], **envelope} == _envelope_of(value)
        return value if is_plain and not _is_kept(value) else {_KEY: envelope}

    output = await params.tool_args["call"](record)
    return output[_KEY] if _is_kept(output) else _envelope_of(output)


class _Bodies(FunctionToolset[Any]):
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        try:
            return await tool_args["body"](ctx)
        except ExceptionGroup as group:
            if signal := signal_in(group):
                raise signal from group
            raise


class _ByAlias:
    """The framework's codec, but that a tool's result has the names that a model is shown."""

    load = staticmethod(JSON_CODEC.load)
    _adapter = staticmethod(cache(TypeAdapter))

    def dump(self, tp: Any, value: Any) -> Any:
        envelope = JSON_CODEC.dump(tp, value)
        if "result" in envelope:
            aliased = self._adapter(tp).dump_python(value, mode="json", by_alias=True)
            envelope["result"] = aliased["result"]
        return envelope


class _Recorder(BaseDurabilityCapability[Any]):
    engine_spec = replace(SPEC, codec=_ByAlias(), wrapped_toolset_kinds=frozenset({"function"}))
    in_durable_context = True

    def get_durable_operation_backend(self) -> Backend:
        return Backend(_dispatch)


def _record_calls_of(toolset: _Bodies) -> Any:
    agent = Agent("test", name="tools", toolsets=[toolset], capabilities=[_Recorder()])
    recorder = _Recorder.from_agent(agent)
    assert recorder is not None
    return recorder.get_wrapper_toolset(toolset)


_bodies = _Bodies(id="tools")
_recording = _record_calls_of(_bodies)
_TOOL = ToolsetTool(
    toolset=_bodies, tool_def=ToolDefinition(name="call"), max_retries=0, args_validator=ANYTHING
)
