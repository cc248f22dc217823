"""A set of workers as one task of a plan."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, wraps
from inspect import Parameter
from typing import Any

from agentic.arguments import signature_of
from agentic.blackboard.payloads import PROPOSALS
from agentic.errors import AgenticError
from agentic.tasks.context import Context
from agentic.tasks.definition import AnyDefinition, task
from agentic.tasks.function import TaskFunction
from agentic.workers.lessons import code_of
from agentic.workers.orchestrator import Orchestrator, OrchestratorResult
from agentic.workers.task_kernel import TaskKernel
from agentic.workers.worker import Worker, WorkerError, check_count

_CONTEXT = "_workers_context"
_REPORTED = ("percepts", "beliefs", "predictions", "actions")


class WorkersFailed(AgenticError):
    """A worker raised, or the workers never came to rest. `result` has the log."""

    def __init__(self, message: str, result: OrchestratorResult) -> None:
        super().__init__(message)
        self.result = result
        """What the blackboard workers did, with their errors."""


def as_task(
    make_workers: Callable[..., Iterable[Worker]],
    /,
    *,
    max_rounds: int = 20,
    include_persistent: bool = False,
    strict: bool = True,
    **options: Any,
) -> AnyDefinition:
    """A task that runs `make_workers(**parameters)` on the run's trace. `options` are `@task`'s.

    Each attempt has new workers, and first retracts what the task held true before. Unless
    `strict` is False, a worker's error or a lack of quiescence fails the attempt.
    """
    if not callable(make_workers) or inspect.iscoroutinefunction(make_workers):
        raise WorkerError(
            "as_task takes a plain function that makes new workers for each attempt, "
            "as in as_task(lambda order_id: [Sensor(order_id=order_id), Analyst()])"
        )
    check_count(max_rounds, "max_rounds")

    @wraps(make_workers)
    def run_workers(**parameters: Any) -> dict[str, Any]:
        context: Context = parameters[own_context] if own_context else parameters.pop(_CONTEXT)
        if context.kernel is None:
            raise WorkerError("workers need the run's store; run this task on threads, the default")
        kernel, raised = TaskKernel(context, context.kernel), []
        kernel.retract_earlier_attempts()
        context.on_discard(kernel.retract_this_attempt)
        workers = make_workers(**parameters)
        orchestrator = Orchestrator(kernel, workers, max_rounds, lambda _, e: raised.append(e))
        result = orchestrator.run(context.run_id, include_persistent)
        if strict and (problem := _problem(result)):
            raise WorkersFailed(problem, result) from next(iter(raised), None)
        return _report(kernel, context, result)

    # The task takes the parameters of `make_workers`, with their hints, and a context.
    bound = make_workers.keywords if isinstance(make_workers, partial) else {}
    taken = [p for p in signature_of(make_workers).parameters.values() if p.name not in bound]
    vars(run_workers)["__signature__"] = inspect.Signature(taken)
    own_context = TaskFunction(run_workers).hints.context_parameter
    if own_context is None:
        taken.append(Parameter(_CONTEXT, Parameter.KEYWORD_ONLY, annotation=Context))
        vars(run_workers)["__signature__"] = inspect.Signature(sorted(taken, key=lambda p: p.kind))
    return task(run_workers, **options)


def _problem(result: OrchestratorResult) -> str | None:
    if result.errors:
        return "worker {worker!r} raised {type} in {phase}: {error}".format(**result.errors[0])
    if not result.quiescent:
        last = (line for line in result.worker_log if line["round"] == result.rounds)
        busy = ", ".join(repr(line["worker"]) for line in last if line["produced"])
        return (
            f"{busy} still produced in round {result.rounds}; "
            "make should_activate false once the work is done, or raise max_rounds"
        )
    return None


def _report(kernel: TaskKernel, context: Context, result: OrchestratorResult) -> dict[str, Any]:
    """It holds no record id or time, so the same evidence gives the same output."""
    written = kernel.written()
    view = kernel.view_of(written)
    refused = {
        record.kind: code_of(record.reason)
        for record in written
        if record.mode == "PROPOSE" and record.reason not in (None, "SUPERSEDED_BY_COMMIT")
    }
    context.cite(*(record.id for record in written if record.reason != "SUPERSEDED_BY_COMMIT"))
    return {
        "trace_id": result.trace_id,
        **{slot: {k: v for k, v in view[slot].items() if k != PROPOSALS} for slot in _REPORTED},
        "refused": refused,
        "errors": result.errors,
        "quiescent": result.quiescent,
    }
