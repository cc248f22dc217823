"""One call of a tool as a call of the flow, and what the model then hears of it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import tenacity
from pydantic_ai import RunContext, ToolDenied, ToolReturn
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.toolsets import ToolsetTool
from pydantic_core import PydanticSerializationError, to_jsonable_python

from agentic import strict_json
from agentic.errors import InputError, OutcomeUnknown, OutputError, Rejected, TaskFailed
from agentic.files.references import references_in
from agentic.integrations import telling
from agentic.integrations.pydantic_ai import envelopes
from agentic.integrations.pydantic_ai.agent_run import holding, run_of, task_context, tool_call
from agentic.integrations.serving import Work
from agentic.integrations.tools import always_asking, check_only_approval, validator_of
from agentic.plans.flow import Flow
from agentic.tasks.calls import Call
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.options import Options

# Calls the tool, with the context and the arguments as the framework has validated them.
Invoke = Callable[[RunContext[Any], dict[str, Any]], Awaitable[Any]]


@dataclass
class ToolCall:
    ctx: RunContext[Any]
    tool: ToolsetTool[Any]
    # Validated, and perhaps changed by the agent's hooks, so they may hold what must not be stored.
    arguments: dict[str, Any]

    def __post_init__(self) -> None:
        self._run, self._part = run_of(self.ctx), tool_call.get()
        self._name = self._part.tool_name
        self._calls: list[Call[Any]] = []
        given = self._run.tool_options
        self.options = {**given.get(self.tool.tool_def.name, {}), **given.get(self._name, {})}
        self.must_ask = (
            self.ctx.tool_call_approved and self._part.tool_call_id in self._run.to_approve
        )

    async def of_framework(self, invoke: Invoke, *, is_read_only: bool = False) -> Any:
        """A tool of the framework's, which is `once` unless it is known to be safe."""
        options = self._with_approval({"once": not is_read_only, **self.options})
        return await self._told(envelopes.replayed(self.ctx, partial(self._task, invoke, options)))

    async def of_ours(self, work: AnyDefinition | Flow[..., Any]) -> Any:
        """A task or a flow, under its own options."""
        start = self._sub_flow(work) if isinstance(work, Flow) else self._own_task(work)
        hints = (work.definition if isinstance(work, Flow) else work).function.hints

        async def by_alias() -> Any:
            """Fields are stored under the names that load them, and shown under those that dump."""
            output = await start
            if not references_in(output):
                # A skip has no output, and a class may have a JSON form only through the hint.
                with suppress(OutputError, PydanticSerializationError):
                    return to_jsonable_python(hints.load_output(output), by_alias=True)
            return output

        return await self._told(by_alias())

    async def _task(
        self, invoke: Invoke, options: Mapping[str, Any], record: envelopes.Record
    ) -> Any:
        parameters, schema = self._parameters()

        async def work(context: Context, given: dict[str, Any]) -> Any:
            is_same = strict_json.canonical(given) == strict_json.canonical(parameters)
            with holding(task_context, context):
                return await record(
                    lambda ctx: invoke(ctx, self.arguments if is_same else self._with(given))
                )

        return await self._served(work, parameters, schema, options)

    async def _own_task(self, definition: AnyDefinition) -> Any:
        if options := self.options:
            definition = definition.with_options(**options)
        if self.must_ask:
            approval = always_asking(self._name, {}, definition.options.approval)
            definition = definition.with_options(approval=approval)
        if definition.options.retries or definition.fallback:
            definition = definition.with_options(retry_on=_but_signals(definition.options))
        wanted = definition.wanted((), self.arguments)
        return await self._start(definition, wanted.parameters)

    async def _sub_flow(self, flow: Flow[..., Any]) -> Any:
        check_only_approval(self._name, self.options)
        parameters = flow.definition.wanted((), self.arguments).parameters
        if (options := self._with_approval(self.options)).get("approval"):

            async def approved(context: Context, given: dict[str, Any]) -> dict[str, Any]:
                return given

            schema = flow.definition.input_schema
            parameters = await self._served(approved, parameters, schema, options)
            if parameters is None:  # A person skipped it.
                return None
        return await self._start(flow, parameters)

    async def _served(
        self, work: Work, parameters: Any, schema: Any, options: Mapping[str, Any]
    ) -> Any:
        serving, about = self._run.conversation.serving, self.tool.tool_def.description
        task = serving.task(
            self._name, options, owner=self._run.name, description=about, schema=schema
        )
        return await serving.outcome(self._start(task, parameters), work)

    def _start(self, work: AnyDefinition | Flow[..., Any], parameters: Any) -> Call[Any]:
        start, id = self._run.conversation.start_tool, self._part.tool_call_id
        try:
            self._calls.append(start(self._run.name, self._name, work, parameters, id))
        except InputError as error:
            raise ModelRetry(str(error)) from None
        return self._calls[-1]

    def _parameters(self) -> tuple[dict[str, Any], Any]:
        """The model's arguments, and the schema for edits, if they fit the tool's."""
        sent, schema = self._part.args_as_dict(), self.tool.tool_def.parameters_json_schema
        validator = validator_of(schema)
        if validator is not None and validator.problems(sent):
            # The framework is more lenient: it takes "5" for 5.
            converted = to_jsonable_python(self._typed(sent), fallback=str)
            return (sent, {}) if validator.problems(converted) else (converted, schema)
        return sent, schema

    def _validated(self, parameters: dict[str, Any]) -> dict[str, Any]:
        context, validator = self.ctx.validation_context, self.tool.args_validator
        typed: dict[str, Any] = validator.validate_json(
            strict_json.dumps(parameters), context=context
        )
        return typed

    def _typed(self, parameters: dict[str, Any]) -> dict[str, Any]:
        typed = {}
        with suppress(ValueError):
            typed = self._validated(parameters)
        if len(typed) == 1 and typed.keys().isdisjoint(parameters):
            # Its one parameter is a class, whose fields the model gives.
            typed = getattr(next(iter(typed.values())), "__dict__", {})
        return {name: typed.get(name, value) for name, value in parameters.items()}

    def _with(self, edited: dict[str, Any]) -> dict[str, Any]:
        """What a person did not change stays as the agent's hooks left it."""
        before: dict[str, Any] = {}
        with suppress(ValueError):
            before = self._validated(self._part.args_as_dict())
        after = self._validated(edited).items()
        return self.arguments | {k: v for k, v in after if k not in before or before[k] != v}

    def _with_approval(self, options: dict[str, Any]) -> dict[str, Any]:
        if self.must_ask:
            return {**options, "approval": always_asking(self._name, options)}
        approval = options.get("approval") and Options.of(self._name, options).approval
        if approval and (when := approval.when) is not None:
            approval = replace(approval, when=lambda parameters: when(self._typed(parameters)))
        return {**options, "approval": approval} if approval else options

    async def _told(self, outcome: Awaitable[Any]) -> Any:
        try:
            result = await outcome
        except Rejected as rejected:
            return ToolDenied(telling.of_rejection(rejected))
        except Exception as error:
            if (signal := _as_signal(error)) is None:
                raise
            if isinstance(signal, ModelRetry | ToolFailed):
                message, news = telling.without_traceback(signal.message), self._news()
                signal = type(signal)(_followed(message, news) if news else message)
            raise signal from None
        if not (news := self._news()):
            return result
        if isinstance(result, ToolReturn):
            return replace(result, return_value=_followed(result.return_value, news))
        return _followed(result, news)

    def _news(self) -> str | None:
        return telling.of_decision(self._calls[0]) if self._calls else None


def _followed(value: Any, news: str) -> Any:
    if value is None:
        return news
    return f"{value}\n\n{news}" if isinstance(value, str) else [value, news]


def _as_signal(error: Exception) -> BaseException | None:
    """A task of ours fails with its signal. The framework gets a plain one, without our class."""
    signal = envelopes.signal_in(error)
    if not isinstance(error, TaskFailed):
        return signal
    for told in (ModelRetry, ToolFailed):
        if isinstance(signal, told):
            return told(getattr(signal, "message", str(signal)))
    for deferral in (ApprovalRequired, CallDeferred):
        if isinstance(signal, deferral):
            return deferral(getattr(signal, "metadata", None))
    # In a `once` tool, these went to a person.
    is_unanswered = isinstance(error, TimeoutError | OutcomeUnknown)
    return ToolFailed(telling.of_failure(error)) if is_unanswered else None


def _but_signals(options: Options) -> tenacity.retry_base:
    retry_on = options.retry_on or Exception
    if isinstance(retry_on, type | tuple):
        retry_on = tenacity.retry_if_exception_type(retry_on)
    return tenacity.retry_all(retry_on, tenacity.retry_if_not_exception_type(envelopes.SIGNALS))
