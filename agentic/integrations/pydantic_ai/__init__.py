"""Makes a Pydantic AI agent durable in a flow: `Agent(..., capabilities=[Durable()])`."""

from agentic.extras import require_extra

require_extra("Pydantic AI", "pydantic-ai")

from agentic.integrations.pydantic_ai.capability import Durable  # noqa: E402

__all__ = ["Durable"]
