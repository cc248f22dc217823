"""The cognitive cycle: state shared by its phases, a history of traces, and pruners."""

from agentic.cycle.blackboard import BlackboardKey, BlackboardSnapshot, CognitiveBlackboard
from agentic.cycle.history import CycleHistory
from agentic.cycle.pruners import SinceAnomalyPruner, TracePruner, WhereExpectationFiredPruner
from agentic.cycle.trace import CycleError, CycleTrace, OODAPhase, PhaseResult

__all__ = [
    "BlackboardKey",
    "BlackboardSnapshot",
    "CognitiveBlackboard",
    "CycleError",
    "CycleHistory",
    "CycleTrace",
    "OODAPhase",
    "PhaseResult",
    "SinceAnomalyPruner",
    "TracePruner",
    "WhereExpectationFiredPruner",
]
