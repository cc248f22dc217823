"""`VerificationHub`: checks each output before its task completes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import Context
from functools import partial
from typing import Any, NamedTuple

from agentic.errors import PlanError
from agentic.executors.loop import EventLoop
from agentic.executors.threads import Threads
from agentic.inputs.values import plain_scalar
from agentic.journal.writer import Journal
from agentic.tasks.definition import AnyDefinition
from agentic.tasks.failure import Failure
from agentic.tasks.state import TaskState
from agentic.tasks.task import Task
from agentic.tasks.verification import VerificationResult

# A check's name, and the check with its argument bound.
BoundCheck = tuple[str, Callable[[], Any]]


class Verification(NamedTuple):
    definition: AnyDefinition
    hubs: list[VerificationHub]
    output: Any
    variables: Callable[[], Context]
    done: Callable[[VerificationResult], None]


class VerificationHub:
    """As a run's observer, it applies each `check(task)` to every task, after the task's own.

    A check sees the output under test as `task.output`. It may be async, and answers True,
    False or a `VerificationResult`. Raising, or any other answer, fails the attempt.
    """

    def __init__(self, *checks: Callable[[Task], Any]) -> None:
        if not all(map(callable, checks)):
            raise PlanError("VerificationHub takes functions, as in VerificationHub(check, other)")
        self.checks = checks
        """The functions that it applies to every task."""

    def attach(self, journal: Journal, threads: Threads, loop: EventLoop) -> None:
        """Make this the run's own hub, which applies each task's checks and the other hubs'."""
        # By task id: the outputs that are about to be `verifying`.
        self.expected: dict[str, Verification] = {}
        self._threads, self._loop = threads, loop
        journal.status_change.connect(self.on_status_change, weak=False)

    def on_status_change(self, task: TaskState, old: str, new: str) -> None:
        """Start a task's checks as soon as it is `verifying`, before the turn commits."""
        if new == "verifying":
            definition, hubs, output, variables_for, done = self.expected.pop(task.id)
            checks, variables = _bind_checks(definition, hubs, task, output), variables_for()
            self._threads.submit(lambda: done(variables.run(judge, checks, self._loop.resolve)))


def _bind_checks(
    definition: AnyDefinition, hubs: Iterable[VerificationHub], task: TaskState, output: Any
) -> list[BoundCheck]:
    """The task's own checks, which see the typed output, and then the hubs', which see the task."""

    def with_typed_output(check: Callable[[Any], Any]) -> Any:
        return check(definition.function.hints.load_output(output))

    shown = task.snapshot()
    shown.output = output
    own = [(check, partial(with_typed_output, check)) for check in definition.options.verify]
    shared = [(check, partial(check, Task._showing(shown))) for hub in hubs for check in hub.checks]
    return [(getattr(fn, "__name__", type(fn).__name__), call) for fn, call in (*own, *shared)]


def judge(checks: Iterable[BoundCheck], resolve: Callable[[Any], Any]) -> VerificationResult:
    """The first refusal; or a pass, with the lowest confidence that a check gave."""
    passes = []
    for name, check in checks:
        result = _ask(name, check, resolve)
        if not result.ok:
            reason = result.reason or f"the check {name} refused the output"
            return VerificationResult(False, reason, result.confidence)
        passes.append(result)
    confidences = [result.confidence for result in passes if result.confidence is not None]
    reason = "; ".join(str(result.reason) for result in passes if result.reason)
    return VerificationResult(True, reason, min(confidences, default=None))


def _ask(name: str, check: Callable[[], Any], resolve: Callable[[Any], Any]) -> VerificationResult:
    try:
        answer = plain_scalar(resolve(check()))
    except BaseException as error:
        return VerificationResult(False, f"the check {name} raised {Failure.of(error)}")
    if isinstance(answer, bool):
        return VerificationResult(answer)
    if isinstance(answer, VerificationResult):
        return answer
    got = type(answer).__name__
    return VerificationResult(
        False, f"the check {name} returned a {got}; return True, False or a VerificationResult"
    )
