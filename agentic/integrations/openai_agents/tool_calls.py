"""An agent's tool calls as calls of the flow, and what its model gets back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agents import RunConfig, RunContextWrapper

from agentic.errors import InputError, Rejected
from agentic.integrations import telling
from agentic.integrations.openai_agents.marking import Settings
from agentic.integrations.openai_agents.steps import Changing, Steps, awaited
from agentic.integrations.serving import Work
from agentic.integrations.tools import always_asking
from agentic.tasks.approval import Approval


@dataclass(frozen=True)
class Asked:
    """What the model asked for."""

    name: str
    arguments: dict[str, Any]
    id: str
    schema: Any = None
    description: str | None = None


@dataclass(frozen=True)
class Ended:
    value: Any = None
    # What a person did, in words for the model.
    note: str | None = None
    has_value: bool = True

    def told(self) -> Any:
        if not self.has_value:
            return self.note
        if self.note is None:
            return self.value
        if is_content(self.value):
            return [*_parts(self.value), {"type": "text", "text": self.note}]
        return f"{self.value}\n\n{self.note}"


def is_content(value: Any) -> bool:
    """Whether the model is given it as texts, images and files."""
    return bool(parts := _parts(value)) and all(map(_is_content_part, parts))


def _parts(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _is_content_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else getattr(part, "type", None)
    return kind in ("text", "image", "file")


@dataclass(frozen=True)
class ToolCalls:
    """Those of one agent."""

    steps: Steps
    agent: str
    settings: Settings
    # As the user gave it.
    config: RunConfig

    async def options(
        self,
        asked: Asked,
        needs_approval: Any,
        context: RunContextWrapper[Any],
        subject: Any,
        approval: Approval | None = None,
    ) -> dict[str, Any]:
        """`approval` is the tool's own, if it is a task."""
        options = dict(self.settings.tool_options.get(asked.name, {}))

        async def ask() -> bool:
            return bool(await awaited(needs_approval(context, subject, asked.id)))

        is_needed = needs_approval
        if callable(needs_approval):
            is_needed = await self.steps.run("needs_approval", ask, call=asked.id)
        if is_needed:
            options["approval"] = always_asking(asked.name, options, approval)
        return options

    async def run(
        self,
        asked: Asked,
        invoke: Callable[[dict[str, Any]], Awaitable[Any] | Any],
        options: Mapping[str, Any],
        load: Callable[[Any], Any] = lambda value: value,
    ) -> Ended:
        """`invoke` gets the arguments, after any edits, inside a task that is `once` by default."""
        changing = Changing(self.steps.state, invoke, self.settings.cost)
        task = self.steps.conversation.serving.task(
            asked.name,
            options,
            owner=self.agent,
            description=asked.description,
            schema=asked.schema or {"type": "object"},
        )
        return await self.call(
            asked, task, lambda output: load(changing.value_of(output)), changing.work
        )

    async def call(
        self, asked: Asked, task: Any, load: Callable[[Any], Any], work: Work | None = None
    ) -> Ended:
        """`task` may be a flow. `work` is for one that serves many calls."""
        conversation = self.steps.conversation
        try:
            call = conversation.start_tool(self.agent, asked.name, task, asked.arguments, asked.id)
        except InputError as error:
            return Ended(note=f"This call did not run: {error}", has_value=False)
        try:
            output = await (call if work is None else conversation.serving.outcome(call, work))
        except Rejected as rejected:
            return Ended(note=telling.of_rejection(rejected), has_value=False)
        if (call.decision or {}).get("action") == "skip":
            return Ended(note=telling.of_decision(call), has_value=False)
        return Ended(load(output), telling.of_decision(call))

    async def approved(self, asked: Asked, approval: Any) -> Ended:
        """For what is no task itself: its arguments, once a person has approved them."""
        return await self.run(asked, lambda arguments: arguments, {"approval": approval})
