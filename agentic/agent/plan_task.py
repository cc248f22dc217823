"""An episode as one task of a plan."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from agentic.agent.agent import Agent
from agentic.agent.errors import AgentTypeError, AgentValueError
from agentic.stores import StoreProtocol
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition, task


def as_task(make_agent: Callable[[StoreProtocol], Agent], /, **options: Any) -> AnyDefinition:
    """A task that takes `seed`, `steps` and `map`, and gives the episode's numbers.

    `make_agent` gets the run's store, to pass on as `storage=`. `options` are `@task`'s. An
    episode acts on the world, so it is `once` unless they say otherwise.
    """
    if not callable(make_agent):
        raise AgentTypeError(
            "as_task takes a function that makes the agent, as in "
            "as_task(lambda store: Agent(env, knowledge=knowledge, storage=store))"
        )
    # The environment and the knowledge may well be shared, and serve one episode at a time.
    one_at_a_time = Lock()

    def episode(
        context: Context, seed: int | None = None, steps: int = 100, map: str | None = None
    ) -> dict[str, Any]:
        if context.kernel is None:
            raise AgentValueError("an episode needs the run's store; run this task on threads")
        with one_at_a_time:
            agent = make_agent(context.kernel.store)
            if not isinstance(agent, Agent):
                raise AgentTypeError(f"as_task's function gave {agent!r:.80}; return an Agent")
            if agent.log.kernel.store is not context.kernel.store:
                raise AgentValueError("pass the store that as_task's function gets as storage=")
            _stop_if_cancelled(context)
            for step in agent.play(seed, steps, map):
                context.progress(step["step"], steps)
                context.emit(step)
                _stop_if_cancelled(context)
            played = agent.episodes[-1]
        if played.last_id:
            context.cite(played.last_id)
        return played.result()

    return task(episode, **{"once": True, **options})


def _stop_if_cancelled(context: Context) -> None:
    if context.cancelled:
        raise AgentValueError("the run has given up on this episode, so it takes no more steps")
