"""The envelope: a task's parameters with their context, constraints and metadata."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from agentic import strict_json
from agentic.clock import as_iso


class ContextManager:
    """Holds what a run's tasks have in common, and gives each the part that it may see."""

    def __init__(
        self,
        plan_id: str,
        goal: str = "",
        user_context: Mapping[str, Any] | None = None,
        environment: Mapping[str, Any] | None = None,
    ) -> None:
        self.plan_id = plan_id
        """The name that envelopes give for the plan."""
        self.goal = goal
        """The plan's goal."""
        self.user_context = dict(user_context or {})
        """The run's whole user context."""
        self.environment = dict(environment or {})
        """What every envelope says of the surroundings."""

    def context_for(
        self, previous: Mapping[str, str] | None = None, keys: Collection[str] | None = None
    ) -> dict[str, Any]:
        """`previous` maps task ids to their outputs' record ids; `keys` filters `user_context`."""
        visible = {k: v for k, v in self.user_context.items() if keys is None or k in keys}
        return {
            "plan_id": self.plan_id,
            "goal": self.goal,
            "previous_task_outputs": {
                task_id: {"$ref": record_id} for task_id, record_id in (previous or {}).items()
            },
            "user_context": strict_json.copy(visible),
            "environment": dict(self.environment),
        }

    def envelope(
        self,
        parameters: Mapping[str, Any],
        *,
        options: Mapping[str, Any],
        created_ms: int,
        previous: Mapping[str, str] | None = None,
        edits: Sequence[Mapping[str, Any]] = (),
    ) -> dict[str, Any]:
        """A fresh copy. `options` are the task's; `edits` are people's, oldest first."""
        timeout = options.get("timeout")
        return {
            "parameters": strict_json.copy(dict(parameters)),
            "context": self.context_for(previous, options.get("context")),
            "constraints": {
                "time_limit_ms": None if timeout is None else max(1, round(timeout * 1000)),
                "token_limit": options.get("token_limit"),
                "required_outputs": list(options.get("required_outputs", ())),
            },
            "metadata": {
                "created_at": edits[-1]["at"] if edits else as_iso(created_ms),
                "creator_id": (edits[-1]["by"] or "unnamed") if edits else self.plan_id,
                "version": f"{len(edits) + 1}.0",
                "priority": options.get("priority", "normal"),
                "edits": strict_json.copy(list(edits)),
            },
        }
