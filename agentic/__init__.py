"""Task plans that are observable, durable and steerable by people, with no server to run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentic import signals as signals
    from agentic.blackboard import Kernel as Kernel
    from agentic.engine.orchestrator import PlanOrchestrator as PlanOrchestrator
    from agentic.engine.verification import VerificationHub as VerificationHub
    from agentic.errors import AgenticError as AgenticError
    from agentic.errors import InputError as InputError
    from agentic.errors import LimitError as LimitError
    from agentic.errors import NotAllowed as NotAllowed
    from agentic.errors import NotFound as NotFound
    from agentic.errors import OutcomeUnknown as OutcomeUnknown
    from agentic.errors import OutputError as OutputError
    from agentic.errors import PlanChanged as PlanChanged
    from agentic.errors import PlanError as PlanError
    from agentic.errors import Rejected as Rejected
    from agentic.errors import RequestClosed as RequestClosed
    from agentic.errors import RunBusy as RunBusy
    from agentic.errors import RunFailed as RunFailed
    from agentic.errors import StoreError as StoreError
    from agentic.errors import TaskFailed as TaskFailed
    from agentic.errors import VerificationError as VerificationError
    from agentic.files.file import File as File
    from agentic.inputs.envelope import ContextManager as ContextManager
    from agentic.inputs.references import carry as carry
    from agentic.inputs.references import each as each
    from agentic.inputs.references import secret as secret
    from agentic.inputs.templates import InputTemplate as InputTemplate
    from agentic.inputs.templates import interpolate as interpolate
    from agentic.inputs.transformer import InputTransformer as InputTransformer
    from agentic.inputs.validator import InputValidator as InputValidator
    from agentic.intervention.holds import Holds as Holds
    from agentic.intervention.portal import HumanInterventionPortal as HumanInterventionPortal
    from agentic.intervention.quotas import Quotas as Quotas
    from agentic.journal.events import Event as Event
    from agentic.journal.logs import LogEntry as LogEntry
    from agentic.journal.request import Request as Request
    from agentic.journal.result import RunResult as RunResult
    from agentic.journal.streams import Chunk as Chunk
    from agentic.observers.background import Background as Background
    from agentic.observers.history import ExecutionHistoryStore as ExecutionHistoryStore
    from agentic.observers.logger import TaskLogger as TaskLogger
    from agentic.observers.metrics import MetricsCollector as MetricsCollector
    from agentic.observers.subscription import DeliveryError as DeliveryError
    from agentic.observers.subscription import Subscription as Subscription
    from agentic.observers.telemetry import OpenTelemetryObserver as OpenTelemetryObserver
    from agentic.observers.webhook import WebhookNotifier as WebhookNotifier
    from agentic.operations.presence import LiveWorker as LiveWorker
    from agentic.operations.runs import Runs as Runs
    from agentic.operations.schedules.managing import Schedules as Schedules
    from agentic.operations.worker import RunWorker as RunWorker
    from agentic.planner import OpenAIModel as OpenAIModel
    from agentic.planner import TaskPlanner as TaskPlanner
    from agentic.plans.builtins import ask as ask
    from agentic.plans.builtins import choose as choose
    from agentic.plans.builtins import sleep as sleep
    from agentic.plans.builtins import wait_for as wait_for
    from agentic.plans.flow import Flow as Flow
    from agentic.plans.flow_words import flow as flow
    from agentic.plans.plan import Plan as Plan
    from agentic.plans.resolver import DependencyResolver as DependencyResolver
    from agentic.plans.step import Step as Step
    from agentic.tasks.calls import Call as Call
    from agentic.tasks.context import Context as Context
    from agentic.tasks.definition import task as task
    from agentic.tasks.failure import Failure as Failure
    from agentic.tasks.options import Approval as Approval
    from agentic.tasks.status import RunStatus as RunStatus
    from agentic.tasks.status import TaskStatus as TaskStatus
    from agentic.tasks.task import Task as Task
    from agentic.tasks.verification import VerificationResult as VerificationResult

# Each name loads its module on first use, which keeps `import agentic` quick.
_NAMES = {
    "blackboard": "Kernel",
    "errors": "AgenticError InputError LimitError NotAllowed NotFound OutputError "
    "PlanChanged PlanError Rejected TaskFailed "
    "OutcomeUnknown RequestClosed RunBusy RunFailed StoreError VerificationError",
    "inputs.envelope": "ContextManager",
    "files.file": "File",
    "inputs.references": "carry each secret",
    "inputs.templates": "InputTemplate interpolate",
    "inputs.transformer": "InputTransformer",
    "inputs.validator": "InputValidator",
    "intervention.holds": "Holds",
    "intervention.portal": "HumanInterventionPortal",
    "intervention.quotas": "Quotas",
    "journal.events": "Event",
    "journal.request": "Request",
    "journal.result": "RunResult",
    "journal.logs": "LogEntry",
    "journal.streams": "Chunk",
    "observers.background": "Background",
    "observers.history": "ExecutionHistoryStore",
    "observers.logger": "TaskLogger",
    "observers.metrics": "MetricsCollector",
    "observers.subscription": "DeliveryError Subscription",
    "observers.telemetry": "OpenTelemetryObserver",
    "observers.webhook": "WebhookNotifier",
    "planner": "OpenAIModel TaskPlanner",
    "plans.builtins": "ask choose sleep wait_for",
    "plans.flow": "Flow",
    "plans.flow_words": "flow",
    "plans.plan": "Plan",
    "tasks.calls": "Call",
    "plans.resolver": "DependencyResolver",
    "plans.step": "Step",
    "engine.verification": "VerificationHub",
    "engine.orchestrator": "PlanOrchestrator",
    "operations.presence": "LiveWorker",
    "operations.runs": "Runs",
    "operations.schedules.managing": "Schedules",
    "operations.worker": "RunWorker",
    "tasks.context": "Context",
    "tasks.definition": "task",
    "tasks.failure": "Failure",
    "tasks.options": "Approval",
    "tasks.status": "RunStatus TaskStatus",
    "tasks.task": "Task",
    "tasks.verification": "VerificationResult",
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
_SUBMODULES = (
    "blackboard",
    "connectors",
    "cycle",
    "executors",
    "signals",
    "stores",
    "testing",
    "workers",
)

if not TYPE_CHECKING:
    __all__ = sorted([*_MODULE_OF, "signals"])

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return import_module(f"agentic.{name}")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'agentic' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"agentic.{_MODULE_OF[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
