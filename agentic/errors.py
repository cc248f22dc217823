"""Every error that the library raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentic.journal.result import RunResult
    from agentic.tasks.failure import Failure

_PROBLEMS_SHOWN = 50


class AgenticError(Exception):
    """The base of all our errors."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than their message, which breaks the default.
        return type(self).__new__, (type(self), *self.args), self.__dict__


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong, and where: `items[2].sku`, or "" for the whole value."""

    path: str
    """Where it is."""
    message: str
    """What is wrong there."""

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


class _ProblemsError(AgenticError, ValueError):
    def __init__(self, summary: str, problems: Iterable[Problem] = ()) -> None:
        self.summary = summary
        """The message, without the list of problems."""
        self.problems = list(problems)
        lines = [f"  - {problem}" for problem in self.problems[:_PROBLEMS_SHOWN]]
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append(f"  ... and {len(self.problems) - _PROBLEMS_SHOWN} more")
        super().__init__("\n".join([f"{summary}:", *lines]) if lines else summary)
        self.problems = self.problems or [Problem("", summary)]
        """Each thing that is wrong, with its `path` and `message`."""


class InputError(_ProblemsError):
    """A value does not meet its schema. `problems` lists everything that is wrong."""


class OutputError(_ProblemsError):
    """A task returned something that breaks its schema or cannot be stored."""


class PlanError(_ProblemsError):
    """A plan, task or schema is defined wrongly. `problems` lists everything that is wrong."""


class PlanChanged(_ProblemsError):
    """The code no longer fits a stored run. Each problem's `path` is a task id."""


class VerificationError(AgenticError):
    """A check refused a task's output."""


class OutcomeUnknown(AgenticError):
    """Raised by a task that cannot tell if it took effect. For `once`, a person decides."""


class LimitError(AgenticError, ValueError):
    """Something is past a stated limit."""


class RunFailed(AgenticError):
    """A run ended as failed. `result` has its tasks; `__cause__` is the task's exception."""

    def __init__(self, message: str, result: RunResult) -> None:
        super().__init__(message)
        self.result = result
        """The failed run."""


class TaskFailed(AgenticError):
    """A flow's call failed for good. It is also an instance of the error's own classes."""

    failure: Failure
    """Why the call's last attempt failed."""
    task_id: str
    """The id of the call."""
    _stored: dict[str, Any]

    def __str__(self) -> str:
        return self.failure.message

    def __reduce__(self) -> tuple[Any, ...]:
        # Its own class was made for it, so pickle cannot find that.
        return TaskFailed.__new__, (TaskFailed,), self.__dict__


class Rejected(AgenticError):
    """A person rejected a flow's call, or its request expired."""

    def __init__(
        self,
        by: str | None = None,
        note: str | None = None,
        expired: bool = False,
        task_id: str | None = None,
    ) -> None:
        how = "its request expired" if expired else f"it was rejected by {by or 'someone'}"
        super().__init__(f"{task_id or 'the call'}: {how}" + (f" ({note})" if note else ""))
        self.by, self.note, self.expired, self.task_id = by, note, expired, task_id


class RunBusy(AgenticError):
    """Another driver holds the run."""


class ClaimLost(RunBusy):
    """This driver no longer holds the run, so it may not write."""


class RequestClosed(AgenticError):
    """The request was already decided, replaced or cancelled, or it expired."""


class NotAllowed(AgenticError):
    """This person may not decide the request. It stays open."""


class NotFound(AgenticError, LookupError):
    """The store holds no run, task, request or record with that id."""


class StoreError(AgenticError):
    """The store cannot be opened, read or written."""


def is_interrupt(error: BaseException) -> bool:
    """As if its process had died there. A stray `sys.exit` or cancellation is only a failure."""
    if isinstance(error, Exception | SystemExit):
        return False
    return type(error).__name__ != "CancelledError"
