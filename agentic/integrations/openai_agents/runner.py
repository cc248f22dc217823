"""Sees what `Runner` is given in a flow. The SDK shows an agent neither its session nor its config.

Outside a flow, each call is passed on as it came.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from agents import Runner, RunResult

from agentic.errors import PlanError
from agentic.integrations.openai_agents.agent_run import AgentRun, source_of
from agentic.integrations.openai_agents.marking import settings_of
from agentic.integrations.openai_agents.steps import running_step
from agentic.tasks.guards import current_flow


def install() -> None:
    for name, wrap in (("run", _run), ("run_streamed", _run_streamed), ("run_sync", _run_sync)):
        own = getattr(Runner, name).__func__
        setattr(Runner, name, classmethod(wraps(own)(wrap(own))))


def _run(own: Callable[..., Any]) -> Callable[..., Any]:
    async def run(cls: type, /, starting_agent: Any, *args: Any, **kwargs: Any) -> RunResult:
        result: RunResult = await _call(own, cls, starting_agent, args, kwargs)
        if (step := running_step()) is not None:
            step.spend(response.usage for response in result.raw_responses)
        if result.interruptions and (step is not None or current_flow() is not None):
            error = PlanError(
                f"agent {starting_agent.name!r} stopped for an approval that cannot reach the "
                "inbox. In a tool, use durable(agent).as_tool(...), or make the tool a @flow"
            )
            if step is not None:
                step.errors.append(error)
            raise error
        return result

    return run


def _run_streamed(own: Callable[..., Any]) -> Callable[..., Any]:
    def run_streamed(cls: type, /, starting_agent: Any, *args: Any, **kwargs: Any) -> Any:
        return _call(own, cls, starting_agent, args, kwargs)

    return run_streamed


def _run_sync(own: Callable[..., Any]) -> Callable[..., Any]:
    def run_sync(cls: type, /, starting_agent: Any, *args: Any, **kwargs: Any) -> Any:
        if current_flow() is not None:
            raise PlanError(
                "a flow cannot use Runner.run_sync; make it async, and await Runner.run"
            )
        return own(cls, source_of(starting_agent), *args, **kwargs)

    return run_sync


def _call(own: Callable[..., Any], cls: type, agent: Any, args: Any, kwargs: Any) -> Any:
    agent = source_of(agent)
    if (step := running_step()) is not None:
        step.has_run_agent = True
    if current_flow() is None:
        return own(cls, agent, *args, **kwargs)
    if settings_of(agent) is None:
        raise PlanError(
            f"agent {agent.name!r} would call its model and tools again on each replay of the "
            "flow; run durable(agent), or run it inside a task"
        )
    bound = inspect.signature(own).bind(cls, agent, *args, **kwargs)
    given = dict(list(bound.arguments.items())[1:])
    return own(cls, **AgentRun(given).arguments())
