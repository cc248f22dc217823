"""Function tools: the SDK's own, those of MCP servers, agents as tools, and our tasks and flows."""

from __future__ import annotations

import copy
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from agents import (
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrail,
    ToolOutputGuardrailData,
    ToolTimeoutError,
    default_tool_error_function,
)
from agents.run_config import ToolErrorFormatterArgs
from agents.tool_context import ToolContext

from agentic import strict_json
from agentic.errors import InputError, OutcomeUnknown, PlanError, TaskFailed
from agentic.integrations import telling
from agentic.integrations.mcp import unknown_if_unanswered
from agentic.integrations.openai_agents import callbacks, tool_results
from agentic.integrations.openai_agents.marking import makes_calls
from agentic.integrations.openai_agents.steps import awaited, running_step
from agentic.integrations.openai_agents.tool_calls import Asked, Ended, ToolCalls
from agentic.integrations.tools import check_only_approval, is_ours
from agentic.plans.flow import Flow
from agentic.tasks.definition import is_definition

# On an error that the SDK would have told the model of: its words.
_TOLD = "told_to_model"
_NOT_AN_OBJECT = "This call did not run: its arguments must be a valid JSON object."


def durable_function_tool(calls: ToolCalls, tool: FunctionTool) -> FunctionTool:
    made, in_words = copy.copy(tool), dict[str, str]()
    # Both become the task's options, so that no clock runs while a person decides.
    made.needs_approval, made.timeout_seconds = False, None
    made.tool_input_guardrails = callbacks.guardrails(calls.steps, tool.tool_input_guardrails)
    made.tool_output_guardrails = callbacks.guardrails(calls.steps, tool.tool_output_guardrails)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        ended = await _Invocation(calls, tool, context).result(text)
        if ended.note is not None and tool.output_json_schema is not None:
            in_words[context.tool_call_id] = str(ended.told())
        return ended.told()

    def let_words_pass(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
        """Only a guardrail may give the model what the tool's output schema does not allow."""
        if (words := in_words.pop(data.context.tool_call_id, None)) is None:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(words)

    if tool.output_json_schema is not None:
        made.tool_output_guardrails.append(ToolOutputGuardrail(let_words_pass))
    made.on_invoke_tool = invoke
    return made


class _Invocation:
    def __init__(self, calls: ToolCalls, tool: FunctionTool, context: ToolContext[Any]) -> None:
        self._calls, self._tool, self._context = calls, tool, context
        self._fn: Any = getattr(tool, "__wrapped__", None)

    async def result(self, text: str) -> Ended:
        tool, arguments = self._tool, None
        with suppress(ValueError):
            arguments = strict_json.parse(text or "{}")
        if not isinstance(arguments, dict):
            return Ended(note=_NOT_AN_OBJECT, has_value=False)
        schema = _as_accepted(tool.params_json_schema)
        asked = Asked(tool.name, arguments, self._context.tool_call_id, schema, tool.description)
        try:
            return await self._ended(asked)
        except TaskFailed as error:
            return Ended(note=await self._told_of(error), has_value=False)

    async def _ended(self, asked: Asked) -> Ended:
        calls, tool, fn = self._calls, self._tool, self._fn
        approval = fn.options.approval if is_definition(fn) else None
        options = await calls.options(
            asked, tool.needs_approval, self._context, asked.arguments, approval
        )
        if tool.timeout_seconds is not None:
            options.setdefault("timeout", tool.timeout_seconds)
        if is_definition(fn):
            return await calls.call(
                asked, fn.with_options(**options), fn.function.hints.load_output
            )
        if isinstance(fn, Flow) or makes_calls(tool):
            return await self._with_own_calls(asked, options)
        if (marks := tool.mcp_annotations) is not None:
            options = {"once": not marks.read_only_hint, **options}
        return await calls.run(asked, self._in_task, options, partial(tool_results.value_of, fn))

    async def _with_own_calls(self, asked: Asked, options: dict[str, Any]) -> Ended:
        check_only_approval(asked.name, options)
        approved = Ended(asked.arguments)
        if options.get("approval"):
            approved = await self._calls.approved(asked, options["approval"])
        if not approved.has_value:
            return approved
        if isinstance(self._fn, Flow):
            load = self._fn.definition.function.hints.load_output
            ended = await self._calls.call(replace(asked, arguments=approved.value), self._fn, load)
            return replace(ended, note=ended.note or approved.note)
        return Ended(await self._invoke(approved.value, []), approved.note)

    async def _in_task(self, arguments: dict[str, Any]) -> Any:
        step = running_step()
        assert step is not None
        with unknown_if_unanswered(self._tool.name):
            value = await self._invoke(arguments, step.errors)
            if step.errors:
                vars(step.errors[0])[_TOLD] = value
                raise step.errors[0]
        # As for a server's tool that was fetched by hand, whose error nothing shows.
        is_hidden = self._fn is None and not step.has_run_agent and isinstance(value, str)
        if is_hidden and value == default_tool_error_function(self._context, Exception()):
            raise OutcomeUnknown(f"{self._tool.name} failed, and the SDK does not say how")
        # With an output schema, the model is given JSON.
        return value if self._tool.output_json_schema else tool_results.output_of(self._fn, value)

    async def _invoke(self, arguments: dict[str, Any], errors: list[Exception]) -> Any:
        """The SDK turns an error into text, and shows it only to the config's formatter."""
        config, context = self._calls.config, copy.copy(self._context)

        def note_error(args: ToolErrorFormatterArgs[Any]) -> Any:
            if args.error is not None and args.run_context is context:
                errors.append(args.error)
            return config.tool_error_formatter(args) if config.tool_error_formatter else None

        context.run_config = replace(config, tool_error_formatter=note_error)
        context.tool_arguments = json.dumps(arguments, ensure_ascii=False)
        return await self._tool.on_invoke_tool(context, context.tool_arguments)

    async def _told_of(self, error: TaskFailed) -> Any:
        """As the SDK would: an error's own message may hold what a provider should not see."""
        tool = self._tool
        if isinstance(error, PlanError) or (
            makes_calls(tool) and not isinstance(error, InputError)
        ):
            raise error
        if isinstance(error, InputError | OutcomeUnknown):
            return telling.of_failure(error)
        if hasattr(error, _TOLD):
            return getattr(error, _TOLD)
        if isinstance(error, TimeoutError):
            timeout = ToolTimeoutError(tool.name, tool.timeout_seconds or 0)
            if tool.timeout_behavior == "raise_exception":
                raise timeout from error
            if tool.timeout_error_function is not None:
                return await awaited(tool.timeout_error_function(self._context, timeout))
            return telling.of_failure(error)
        if is_ours(self._fn):
            return await self._formatted(error)
        raise error

    async def _formatted(self, error: TaskFailed) -> str:
        context, formatter = self._context, self._calls.config.tool_error_formatter
        message = default_tool_error_function(context, error)
        args = ToolErrorFormatterArgs(
            "tool_exception",
            "function",
            self._tool.name,
            context.tool_call_id,
            message,
            context,
            error,
        )
        return (formatter and await awaited(formatter(args))) or message


def _as_accepted(schema: dict[str, Any]) -> dict[str, Any]:
    """A strict schema requires every parameter, though the function has defaults for some."""

    def is_optional(name: str) -> bool:
        its = schema.get("properties", {}).get(name)
        return isinstance(its, dict) and (
            "default" in its or {"type": "null"} in its.get("anyOf", ())
        )

    return {**schema, "required": [n for n in schema.get("required", ()) if not is_optional(n)]}
