"""One run of an agent in a flow: copies of its agents, whose every effect is a call."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    Model,
    OpenAIConversationsSession,
    RunConfig,
    RunContextWrapper,
    RunState,
    Tool,
)
from agents.lifecycle import AgentHooksBase, RunHooksBase

from agentic.errors import PlanError
from agentic.integrations.conversation import Conversation
from agentic.integrations.openai_agents import callbacks, handoffs
from agentic.integrations.openai_agents.local_tools import durable_tool
from agentic.integrations.openai_agents.marking import SOURCE, Settings, marked, settings_of
from agentic.integrations.openai_agents.model import ModelCalls, lines_of
from agentic.integrations.openai_agents.servers import durable_server
from agentic.integrations.openai_agents.sessions import DurableSession
from agentic.integrations.openai_agents.steps import Steps
from agentic.integrations.openai_agents.tool_calls import ToolCalls
from agentic.integrations.tools import check_names


def source_of(agent: Any) -> Any:
    """A result's `last_agent` is a copy that belongs to the run that is over."""
    return getattr(agent, SOURCE, agent)


class AgentRun:
    def __init__(self, given: dict[str, Any]) -> None:
        """`given` are the arguments of `Runner.run`, by name."""
        self._given = given
        config = given.get("run_config") or {}
        self._config = config if isinstance(config, RunConfig) else RunConfig(**config)
        self._refuse_what_cannot_be_kept()
        names = [given["starting_agent"].name, given.get("conversation_id")]
        names += [getattr(given.get("session"), "session_id", None)]
        conversation = Conversation(repr(names), lines_of(given["input"]))
        self._steps = Steps(conversation, given.get("context"))
        self._model = ModelCalls(conversation)
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def _refuse_what_cannot_be_kept(self) -> None:
        refused = {
            "a RunState": isinstance(self._given["input"], RunState),
            "RunConfig(input_queue=)": self._config.input_queue is not None,
            "RunConfig(sandbox=)": self._config.sandbox is not None,
            "a session that compacts": hasattr(self._given.get("session"), "run_compaction"),
        }
        if isinstance(self._given.get("session"), OpenAIConversationsSession):
            raise PlanError(
                "a flow cannot replay an agent that is run with an OpenAIConversationsSession; "
                "give Runner.run its conversation_id= instead"
            )
        if what := next((what for what, is_given in refused.items() if is_given), None):
            raise PlanError(
                f"a flow cannot replay an agent that is run with {what}; "
                "leave that out, or run the agent inside one task"
            )

    def arguments(self) -> dict[str, Any]:
        given, config, steps = self._given, self._config, self._steps
        session = given.get("session")
        return given | {
            "starting_agent": self._copy_of(given["starting_agent"], None),
            "session": None if session is None else DurableSession(session, steps),
            "hooks": callbacks.hooks(steps, given.get("hooks"), RunHooksBase),
            "run_config": replace(
                config,
                model=self._durable_model(config.model),
                model_provider=self._model.provider(config.model_provider),
                input_guardrails=callbacks.guardrails(steps, config.input_guardrails),
                output_guardrails=callbacks.guardrails(steps, config.output_guardrails),
            ),
        }

    def _durable_model(self, model: str | Model | None) -> str | Model | None:
        # A name stays one, since the SDK takes its default settings from it.
        return self._model.wrap(model) if isinstance(model, Model) else model

    def _copy_of(self, agent: Agent[Any], inherited: Settings | None) -> Agent[Any]:
        """An agent that is handed off to has the settings of the one before, under its own."""
        agent = source_of(agent)
        if id(agent) not in self._copies:
            settings = (settings_of(agent) or Settings({}, {}, None)).over(inherited)
            source = agent if inherited is None else marked(agent, settings)
            self._copies[id(agent)] = agent, self._new_copy(source, settings)
        return self._copies[id(agent)][1]

    def _new_copy(self, source: Agent[Any], settings: Settings) -> Agent[Any]:
        steps, made = self._steps, copy.copy(source)
        calls = ToolCalls(steps, source.name, settings, self._config)

        async def get_all_tools(run_context: RunContextWrapper[Any]) -> list[Tool]:
            # The SDK asks for these before each model call.
            self._model.turn_to(source.name, settings)
            tools = await type(source).get_all_tools(made, run_context)
            if settings.named:
                check_names(settings.named, handoffs.tool_names(source, tools))
            return [durable_tool(calls, tool) for tool in tools]

        made.model = self._durable_model(source.model)
        made.tools = [callbacks.with_stored_switch(steps, tool) for tool in source.tools]
        made.mcp_servers = [
            durable_server(steps, server, source.name, number)
            for number, server in enumerate(source.mcp_servers, 1)
        ]
        made.handoffs = [
            handoffs.durable_handoff(steps, each, lambda agent: self._copy_of(agent, settings))
            for each in source.handoffs
        ]
        made.input_guardrails = callbacks.guardrails(steps, source.input_guardrails)
        made.output_guardrails = callbacks.guardrails(steps, source.output_guardrails)
        made.hooks = callbacks.hooks(steps, source.hooks, AgentHooksBase)
        if callable(source.instructions):
            vars(made)["get_system_prompt"] = steps.stored("instructions", source.get_system_prompt)
        if callable(source.prompt):
            vars(made)["get_prompt"] = steps.stored("prompt", source.get_prompt)
        vars(made).update(get_all_tools=get_all_tools, clone=source.clone, as_tool=source.as_tool)
        setattr(made, SOURCE, source)
        return made
