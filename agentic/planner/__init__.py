"""From a goal in words to a plan that a person has approved."""

from agentic.planner.checking import Proposal
from agentic.planner.drafting import DraftError
from agentic.planner.model import Model, ModelError, Prompt, Reply
from agentic.planner.openai_model import OpenAIModel
from agentic.planner.planner import TaskPlanner

__all__ = [
    "DraftError",
    "Model",
    "ModelError",
    "OpenAIModel",
    "Prompt",
    "Proposal",
    "Reply",
    "TaskPlanner",
]
