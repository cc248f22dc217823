"""Workers: small components that cooperate through the blackboard, alone or as a plan's task."""

from agentic.blackboard import (
    Kernel,
    MemoryStore,
    Record,
    Role,
    Session,
    Slot,
    SqliteStore,
    StoreProtocol,
    WriteMode,
)
from agentic.workers.adaptive import AdaptiveWorker
from agentic.workers.lessons import HoldRule
from agentic.workers.orchestrator import Orchestrator, OrchestratorResult
from agentic.workers.plan_task import WorkersFailed, as_task
from agentic.workers.simulator import SimRule, SimulatorWorker
from agentic.workers.worker import BaseWorker, View, Worker, WorkerError

__all__ = [
    "AdaptiveWorker",
    "BaseWorker",
    "HoldRule",
    "Kernel",
    "MemoryStore",
    "Orchestrator",
    "OrchestratorResult",
    "Record",
    "Role",
    "Session",
    "SimRule",
    "SimulatorWorker",
    "Slot",
    "SqliteStore",
    "StoreProtocol",
    "View",
    "Worker",
    "WorkerError",
    "WorkersFailed",
    "WriteMode",
    "as_task",
]
