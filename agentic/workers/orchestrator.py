"""Runs workers in rounds, until none has anything to add."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from agentic.blackboard import Kernel
from agentic.stores.chain import SLOTS
from agentic.stores.checks import check_name
from agentic.workers.worker import (
    View,
    Worker,
    WorkerError,
    check_count,
    check_kernel,
    check_worker,
)


@dataclass
class OrchestratorResult:
    """What the blackboard workers did on a trace."""

    trace_id: str
    """The trace that they worked on."""
    view: View
    """The trace's final view."""
    rounds: int
    """How many rounds ran, with the last, idle one."""
    worker_log: list[dict[str, Any]] = field(default_factory=list)
    """`round`, `worker` and `produced`, for each step."""
    errors: list[dict[str, Any]] = field(default_factory=list)
    """`worker`, `phase`, `error` and `type`, for each exception."""
    quiescent: bool = True
    """False if the last round that `max_rounds` allows still produced."""


class Orchestrator:
    """Runs blackboard workers in rounds, until none has anything to add.

    Workers take turns in the order of the earliest slot that each writes.
    """

    def __init__(
        self,
        kernel: Kernel,
        workers: Iterable[Worker],
        max_rounds: int = 20,
        on_error: Callable[[str, Exception], None] | None = None,
    ) -> None:
        check_kernel(kernel)
        if not isinstance(workers, Iterable):
            raise WorkerError(f"expected a list of workers, not a {type(workers).__name__}")
        if on_error is not None and not callable(on_error):
            raise WorkerError("on_error must be a function of the worker's id and the exception")
        check_count(max_rounds, "max_rounds")
        self.kernel = kernel
        """The kernel that the blackboard workers write through."""
        self.workers = list(workers)
        """The blackboard workers."""
        self.max_rounds = max_rounds
        """The most rounds in one `run`."""
        self.on_error = on_error
        """Hears `(worker_id, exception)` for each error."""
        for worker in self.workers:
            check_worker(worker)
        self.workers.sort(key=lambda worker: min(map(SLOTS.index, worker.writes), default=0))

    def run(self, trace_id: str, include_persistent: bool = False) -> OrchestratorResult:
        """Run rounds on the trace until one produces nothing, or `max_rounds` is reached."""
        check_name(trace_id, "the trace id")
        view = self.kernel.current_view(trace_id, include_persistent)
        result = OrchestratorResult(trace_id, view, rounds=0, quiescent=False)
        while not result.quiescent and result.rounds < self.max_rounds:
            result.rounds += 1
            result.quiescent = True
            for worker in self.workers:
                if self._activates(worker, result):
                    self._step(worker, result)
                    # Also after a step that raised or reported nothing: it may have written.
                    result.view = self.kernel.current_view(trace_id, include_persistent)
        return result

    def _activates(self, worker: Worker, result: OrchestratorResult) -> bool:
        try:
            return bool(worker.should_activate(result.view))
        except Exception as error:
            self._report(worker, "should_activate", error, result)
            return False

    def _step(self, worker: Worker, result: OrchestratorResult) -> None:
        try:
            produced = bool(worker.step(self.kernel, result.trace_id, result.view))
        except Exception as error:
            produced = False
            self._report(worker, "step", error, result)
        result.quiescent &= not produced
        result.worker_log.append(
            {"round": result.rounds, "worker": worker.worker_id, "produced": produced}
        )

    def _report(
        self, worker: Worker, phase: str, error: Exception, result: OrchestratorResult
    ) -> None:
        id, name = worker.worker_id, type(error).__name__
        result.errors.append({"worker": id, "phase": phase, "error": str(error), "type": name})
        if self.on_error is not None:
            self.on_error(id, error)
