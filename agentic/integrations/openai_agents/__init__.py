"""Makes an agent of the OpenAI Agents SDK durable: `await Runner.run(durable(agent), question)`."""

from agentic.extras import require_extra

require_extra("The OpenAI Agents SDK's adapter", "openai-agents")

from agentic.integrations.openai_agents import runner  # noqa: E402
from agentic.integrations.openai_agents.marking import durable  # noqa: E402

__all__ = ["durable"]

# Not in `durable`: Python has looked up `Runner.run` by the time that its argument is made.
runner.install()
