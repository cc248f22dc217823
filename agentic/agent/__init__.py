"""An agent that learns its environment, under hard checks, with every decision on record."""

from agentic.agent.action_model import Vocabulary
from agentic.agent.agent import Agent
from agentic.agent.environment import Environment, Outcome
from agentic.agent.errors import PartFailed
from agentic.agent.gym import GymEnvironment
from agentic.agent.knowledge import Knowledge
from agentic.agent.log import Decision
from agentic.agent.person import AskPerson
from agentic.agent.plan_task import as_task
from agentic.agent.risk import Protect, RiskBudget
from agentic.agent.slow_path import Budget, SlowPath

__all__ = [
    "Agent",
    "AskPerson",
    "Budget",
    "Decision",
    "Environment",
    "GymEnvironment",
    "Knowledge",
    "Outcome",
    "PartFailed",
    "Protect",
    "RiskBudget",
    "SlowPath",
    "Vocabulary",
    "as_task",
]
