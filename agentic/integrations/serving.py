"""Tasks whose work differs from call to call, as that of a model or of another library's tool."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from agentic.integrations.tools import as_task
from agentic.tasks.calls import Call
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition

# Takes the task's context and its parameters, and gives its output.
Work = Callable[[Context, dict[str, Any]], Awaitable[Any]]


class Serving:
    """A task takes long to define, so one serves all calls. It finds their work by their ids."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[str, str], tuple[Any, AnyDefinition]] = {}
        self._work: dict[str, Work] = {}

    def task(
        self,
        name: str,
        options: Mapping[str, Any],
        *,
        owner: str,
        description: str | None = None,
        schema: Any = None,
    ) -> AnyDefinition:
        described, latest = (options, description, schema), self._tasks.get((owner, name))
        if latest is not None and latest[0] == described:
            return latest[1]
        work = self._work

        # A model names the other parameters, and may well name one `context`.
        async def serve(agentic_context: Context, **parameters: Any) -> Any:
            return await work[agentic_context.task_id](agentic_context, parameters)

        task = as_task(
            serve, name, owner=owner, description=description, schema=schema, options=options
        )
        self._tasks[owner, name] = described, task
        return task

    async def outcome(self, call: Call[Any], work: Work) -> Any:
        """Await it at once after the call's start, so that the task finds its work."""
        self._work[call.id] = work
        output = await call
        del self._work[call.id]
        return output
