"""What the planner gives a model, and what it takes back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from agentic.errors import AgenticError


class ModelError(AgenticError):
    """The model could not be reached, refused, or gave something that is no reply."""


@dataclass(frozen=True)
class Prompt:
    # Each with `role` and `content`, as chat endpoints take them.
    messages: list[dict[str, str]]
    # The JSON Schema of a draft, within the rules of strict structured output.
    schema: dict[str, Any]
    # What `token_limit` leaves for the reply; None if there is no limit.
    max_tokens: int | None


@dataclass(frozen=True)
class Reply:
    content: str | dict[str, Any]
    # Prompt and reply together. None has the planner estimate them.
    tokens: int | None = None
    truncated: bool = False
    refusal: str | None = None


Answer = Reply | str | dict[str, Any]
Model = Callable[[Prompt], Answer | Awaitable[Answer]]
