"""Each kind of tool that runs in this process, as a task. Hosted ones are part of a model call."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import agents
from agents import Tool
from pydantic import TypeAdapter

from agentic.errors import PlanError
from agentic.integrations.openai_agents.function_tools import durable_function_tool
from agentic.integrations.openai_agents.handoffs import name_of
from agentic.integrations.openai_agents.tool_calls import Asked, Ended, ToolCalls
from agentic.tasks.approval import Approval
from agentic.tasks.options import Options

_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
_ACTION = TypeAdapter(agents.ShellActionRequest)
_SHELL_RESULT = TypeAdapter(agents.ShellResult)


def durable_tool(calls: ToolCalls, tool: Tool) -> Tool:
    if isinstance(tool, agents.FunctionTool):
        return durable_function_tool(calls, tool)
    if isinstance(tool, agents.HostedMCPTool):
        return _hosted_server(calls, tool)
    if isinstance(tool, _HOSTED) or (isinstance(tool, agents.ShellTool) and not tool.executor):
        if calls.settings.tool_options.get(tool.name):
            raise PlanError(
                f"{tool.name} runs inside the model's call, so it takes no tool_options"
            )
        return tool
    if isinstance(tool, agents.ShellTool):
        return _changed(calls, tool, executor=partial(_shell, calls, tool))
    if isinstance(tool, agents.CustomTool):

        async def invoke(context: Any, text: str) -> Any:
            return await _custom(calls, tool, context, text)

        return _changed(calls, tool, on_invoke_tool=invoke)
    if isinstance(tool, agents.ApplyPatchTool):
        methods = ("create_file", "update_file", "delete_file")
        editor = SimpleNamespace(**{name: partial(_patch, calls, tool, name) for name in methods})
        return _changed(calls, tool, editor=editor)
    raise PlanError(
        f"a flow cannot replay a {type(tool).__name__}; run its agent inside one task, "
        "or use ShellTool or a function tool"
    )


def _changed(calls: ToolCalls, tool: Any, **fields: Any) -> Tool:
    """An `on_approval` handler settles approvals itself; without one, the inbox does."""
    made: agents.ShellTool = copy.copy(tool)
    vars(made).update(fields)
    if tool.on_approval is None:
        made.needs_approval = False
        return made
    made.on_approval = calls.steps.stored("on_approval", tool.on_approval, tool=tool.name)
    if callable(tool.needs_approval):
        made.needs_approval = calls.steps.stored(
            "needs_approval", tool.needs_approval, tool=tool.name
        )
    return made


async def _run(
    calls: ToolCalls,
    tool: Any,
    asked: Asked,
    context: Any,
    subject: Any,
    invoke: Callable[..., Any],
) -> Ended:
    needs_approval = tool.on_approval is None and tool.needs_approval
    return await calls.run(
        asked, invoke, await calls.options(asked, needs_approval, context, subject)
    )


async def _custom(calls: ToolCalls, tool: agents.CustomTool, context: Any, text: str) -> Any:
    schema = {"type": "object", "properties": {"input": {"type": "string"}}}
    asked = Asked(tool.name, {"input": text}, context.tool_call_id, schema, tool.description)

    def invoke(arguments: dict[str, Any]) -> Any:
        return tool.on_invoke_tool(context, arguments["input"])

    return (await _run(calls, tool, asked, context, text, invoke)).told()


async def _shell(calls: ToolCalls, tool: Any, request: agents.ShellCommandRequest) -> Any:
    data = request.data
    asked = Asked(tool.name, asdict(data.action), data.call_id, _ACTION.json_schema())

    def invoke(arguments: dict[str, Any]) -> Any:
        edited = replace(data, action=_ACTION.validate_python(arguments))
        return tool.executor(replace(request, data=edited))

    ended = await _run(calls, tool, asked, request.ctx_wrapper, data.action, invoke)
    if not isinstance(ended.value, dict):
        return str(ended.told())
    result = _SHELL_RESULT.validate_python(ended.value)
    if ended.note:
        result.output.append(agents.ShellCommandOutput(stdout=ended.note))
    return result


async def _patch(
    calls: ToolCalls, tool: Any, method: str, given: agents.ApplyPatchOperation
) -> Any:
    shown = {"type": given.type, "path": given.path, "diff": given.diff, "move_to": given.move_to}
    text = {"type": ["string", "null"]}
    fields = {
        "type": {"const": given.type},
        "path": {"type": "string"},
        "diff": text,
        "move_to": text,
    }
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    asked = Asked(tool.name, shown, given.call_id or "", schema)

    def invoke(arguments: dict[str, Any]) -> Any:
        return getattr(tool.editor, method)(replace(given, **arguments))

    assert given.ctx_wrapper is not None
    ended = await _run(calls, tool, asked, given.ctx_wrapper, given, invoke)
    result = ended.value if isinstance(ended.value, dict) else {"output": ended.value}
    output = "\n\n".join(str(part) for part in (result.get("output"), ended.note) if part)
    return agents.ApplyPatchResult(result.get("status") if ended.has_value else "failed", output)


def _hosted_server(calls: ToolCalls, tool: agents.HostedMCPTool) -> agents.HostedMCPTool:
    """The provider makes the call as the model asked for it, so nobody can edit it."""
    label, own = name_of(tool), tool.on_approval_request
    approval = Options.of(label, calls.settings.tool_options.get(label, {})).approval
    if approval and (own or tool.tool_config.get("require_approval", "always") != "always"):
        raise PlanError(
            f'an approval for {label} needs require_approval="always" in its tool_config, '
            "and no on_approval_request"
        )

    async def decide(request: agents.MCPToolApprovalRequest) -> Any:
        data = request.data
        if own is not None:
            return await calls.steps.run("on_approval_request", lambda: own(request), call=data.id)
        asked = Asked(data.name, json.loads(data.arguments or "{}"), data.id)
        ended = await calls.approved(asked, replace(approval or Approval(), editable=()))
        return {"approve": True} if ended.has_value else {"approve": False, "reason": ended.note}

    made = copy.copy(tool)
    made.on_approval_request = decide
    return made
