"""Handoffs: the agent that takes over is durable too, and `on_handoff` runs once."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from agents import Agent, Handoff, HostedMCPTool, RunContextWrapper, Tool, handoff

from agentic.errors import PlanError
from agentic.integrations.openai_agents.callbacks import with_stored_switch
from agentic.integrations.openai_agents.steps import Steps

_DEEPEST = 5


def durable_handoff(
    steps: Steps, given: Agent[Any] | Handoff[Any, Any], copy_of: Callable[[Agent[Any]], Agent[Any]]
) -> Handoff[Any, Any]:
    made = handoff(given) if isinstance(given, Agent) else copy.copy(given)
    own, targets = made.on_invoke_handoff, _targets(given)

    async def choose(context: RunContextWrapper[Any], arguments: str) -> str:
        chosen: Agent[Any] = await own(context, arguments)
        if targets.get(chosen.name) is not chosen:
            raise _cannot_follow(made)
        return chosen.name

    async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        if isinstance(given, Agent):
            return copy_of(given)
        return copy_of(targets[await steps.stored(made.tool_name, choose)(context, arguments)])

    if not targets:
        raise _cannot_follow(made)
    made.on_invoke_handoff = invoke
    stored: Handoff[Any, Any] = with_stored_switch(steps, made)
    return stored


def _cannot_follow(given: Handoff[Any, Any]) -> PlanError:
    return PlanError(
        f"a replay could not tell which agent {given.tool_name} leads to; "
        "make it with agents.handoff(agent, on_handoff=...)"
    )


def _targets(given: Agent[Any] | Handoff[Any, Any]) -> dict[str, Agent[Any]]:
    """By name. A `Handoff` tells only by being invoked, so look at what its function holds."""
    level: list[Any] = [given if isinstance(given, Agent) else given.on_invoke_handoff]
    for _ in range(_DEEPEST):
        if found := {each.name: each for each in level if isinstance(each, Agent)}:
            return found
        level = [held for each in level for held in _held_by(each)]
    return {}


def _held_by(fn: Any) -> list[Any]:
    if isinstance(fn, partial):
        return [fn.func, *fn.args, *fn.keywords.values()]
    if inspect.isfunction(fn):
        with suppress(ValueError):  # a variable that has no value yet
            held = inspect.getclosurevars(fn)
            return [*held.nonlocals.values(), *held.globals.values()]
    return []


def name_of(tool: Tool) -> str:
    return tool.tool_config["server_label"] if isinstance(tool, HostedMCPTool) else tool.name


def tool_names(agent: Agent[Any], listed: Iterable[Tool]) -> set[str]:
    """Those of its listed tools, and of the tools of every agent that it may hand off to."""
    names, agents = set(map(name_of, listed)), [agent]
    for each in agents:
        names.update(map(name_of, each.tools))
        for target in (t for given in each.handoffs for t in _targets(given).values()):
            if not any(target is seen for seen in agents):
                agents.append(target)
    return names
