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
    """What the planner gives a model."""

    messages: list[dict[str, str]]
    """Each with `role` and `content`, as chat endpoints take them."""
    schema: dict[str, Any]
    """The JSON Schema of a draft, within the rules of strict structured output."""
    max_tokens: int | None
    """What `token_limit` leaves for the reply; None if there is no limit."""


@dataclass(frozen=True)
class Reply:
    """What a model gives the planner."""

    content: str | dict[str, Any]
    """The draft, as JSON text or parsed."""
    tokens: int | None = None
    """Prompt and reply together. None has the planner estimate them."""
    truncated: bool = False
    """Whether the reply was cut off at its token limit."""
    refusal: str | None = None
    """The model's reason, if it declined."""


Answer = Reply | str | dict[str, Any]
Model = Callable[[Prompt], Answer | Awaitable[Answer]]
"""A sync or async function from a `Prompt` to a `Reply`, or to its content."""
