"""What a worker is."""

from collections.abc import Collection
from dataclasses import dataclass
from inspect import iscoroutinefunction
from typing import Any, Protocol, runtime_checkable

from agentic.arguments import is_count
from agentic.blackboard import PERMISSIONS, Kernel, Role, Slot
from agentic.errors import AgenticError
from agentic.stores.chain import SLOTS
from agentic.text import suggest

View = dict[str, dict[str, Any]]
"""For each slot, the payloads of its current records by kind."""


class WorkerError(AgenticError, ValueError):
    """A worker or one of its rules is defined wrongly, or writes what it may not."""


@runtime_checkable
class Worker(Protocol):
    """What `Orchestrator` needs of a blackboard worker."""

    worker_id: str
    """Its name in logs and errors."""
    role: Role
    """The role that describes it. Permissions go by the role given in each write."""
    reads: frozenset[Slot]
    """The slots that it reads."""
    writes: frozenset[Slot]
    """The slots that it writes, which set its turn."""

    def should_activate(self, view: View) -> bool:
        """Whether there is work to do."""

    def step(self, kernel: Any, trace_id: str, view: View) -> bool:
        """Do one unit of work. True if it wrote something."""


@dataclass
class BaseWorker:
    """A worker that does nothing until a subclass overrides both methods."""

    worker_id: str = ""
    """Its name in logs and errors."""
    role: Role = "tool"
    """The role that describes it. Permissions go by the role given in each write."""
    reads: frozenset[Slot] = frozenset()
    """The slots that it reads."""
    writes: frozenset[Slot] = frozenset()
    """The slots that it writes, which set its turn."""

    def __post_init__(self) -> None:
        check_worker(self)

    def should_activate(self, view: View) -> bool:
        """Whether it has something to do, given the view."""
        return False

    def step(self, kernel: Any, trace_id: str, view: View) -> bool:
        """Write through the kernel, and say whether it wrote."""
        return False


def check_worker(worker: Any) -> None:
    if isinstance(worker, type):
        raise WorkerError(f"got the class {worker.__name__}; pass {worker.__name__}()")
    members = ("worker_id", "role", "reads", "writes", "should_activate", "step")
    if missing := [name for name in members if not hasattr(worker, name)]:
        raise WorkerError(
            f"a {type(worker).__name__} is no worker: it lacks {', '.join(missing)}; "
            "subclass BaseWorker"
        )
    if not isinstance(worker.worker_id, str):
        raise WorkerError(
            f"a worker's first argument is its id, which is text, not a "
            f"{type(worker.worker_id).__name__}; name the others, as in SimulatorWorker(rules=...)"
        )
    who = f"worker {worker.worker_id!r}"
    if not isinstance(worker.role, str) or worker.role not in PERMISSIONS:
        fix = suggest(str(worker.role), PERMISSIONS)
        raise WorkerError(f"{who} has the unknown role {worker.role!r}; {fix}")
    for name in ("reads", "writes"):
        slots = getattr(worker, name)
        if isinstance(slots, str) or not isinstance(slots, Collection):
            raise WorkerError(f'{who}: {name} must be a set of slots, as frozenset(["percepts"])')
        for slot in slots:
            if slot not in SLOTS:
                fix = suggest(str(slot), SLOTS)
                raise WorkerError(f"{who} {name} the unknown slot {slot!r}; {fix}")
    if iscoroutinefunction(worker.step) or iscoroutinefunction(worker.should_activate):
        raise WorkerError(f"{who} has an async method, which nothing would await; use a plain def")


def check_kernel(kernel: object) -> None:
    if not isinstance(kernel, Kernel):
        raise WorkerError(
            f"expected a Kernel, not a {type(kernel).__name__}; use Kernel(store=...)"
        )


def check_count(value: object, name: str) -> None:
    if not is_count(value):
        raise WorkerError(f"{name} must be a whole number, 1 or more, not {value!r}")
