"""`TaskLogger`: one log line for each thing that happens in a run."""

from __future__ import annotations

import json
import logging
import sys
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TextIO

from agentic.errors import PlanError
from agentic.text import printable

if TYPE_CHECKING:
    from agentic.journal.result import RunResult
    from agentic.tasks.failure import Failure
    from agentic.tasks.task import Task

_FORMAT = logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S")
# Their messages quote the values that were refused.
_QUOTING_FAILURES = frozenset({"InputError", "OutputError", "ValidationError"})


class TaskLogger:
    """Logs statuses, failures and requests, but no parameters, outputs or answers.

    Lines go to the logger `agentic.tasks`, or to stderr while logging has no handler. Give
    `logger` to use another, or `stream` to write there and nowhere else. With `format="json"`,
    each line is one JSON object.
    """

    def __init__(
        self,
        logger: logging.Logger | None = None,
        stream: TextIO | None = None,
        *,
        format: Literal["text", "json"] = "text",
    ) -> None:
        if format not in ("text", "json"):
            raise PlanError(f'the format of a TaskLogger is "text" or "json", not {format!r}')
        if not isinstance(logger, logging.Logger | logging.LoggerAdapter | None):
            raise PlanError(
                "TaskLogger takes logger=logging.getLogger(name) or stream=sys.stdout, "
                f"not a {type(logger).__name__} as its logger"
            )
        if logger is not None and stream is not None:
            raise PlanError("give TaskLogger a logger or a stream, not both")
        self._logger = logger
        self._is_json = format == "json"
        self._handler = None if stream is None else self._handler_for(stream)

    def update(self, event_type: str, task: Task, *args: Any) -> None:
        """As an observer: log a task's event."""
        level = logging.INFO
        facts: dict[str, Any]
        match event_type, args:
            case "status_change", (old, new):
                news = f"transitioned from {old} to {new}"
                facts = {"old": old, "new": new}
            case "failure_occurred", (failure,):
                level, news = logging.WARNING, f"failed attempt {task.attempt}: {_cause(failure)}"
                facts = {"failure_type": failure.type}
            case "verification_complete", (result,):
                news = "passed its checks" if result.ok else "did not pass its checks"
                facts = {"ok": result.ok}
            case "intervention_requested", (request,):
                news = f"needs a person: {request.kind} request {request.id}"
                facts = {"request_id": request.id, "kind": request.kind}
            case "intervention_reminded", (request,):
                news = f"still needs a person: {request.kind} request {request.id}"
                facts = {"request_id": request.id, "kind": request.kind}
            case "intervention_resolved", (request,):
                action, by = request.resolution["action"], request.resolution["by"]
                news = f"had request {request.id} resolved: {action}" + (f" by {by}" if by else "")
                facts = {"request_id": request.id, "kind": request.kind, "action": action, "by": by}
            case _:
                return
        fields = {"event_type": event_type, "run_id": task.run_id, "task_id": task.id}
        self._log(
            level,
            f"[{task.run_id}] Task {task.id} {news}",
            fields,
            task.updated_at,
            {"attempt": task.attempt, **facts},
        )

    def run_changed(self, run: RunResult, old: str, new: str) -> None:
        """As an observer: log a change of the run's status."""
        fields = {"event_type": "run_changed", "run_id": run.run_id, "task_id": None}
        self._log(
            logging.INFO,
            f"[{run.run_id}] Run of {run.plan} is {new}",
            fields,
            run.updated_at,
            {"plan": run.plan, "old": old, "new": new},
        )

    def _log(
        self,
        level: int,
        line: str,
        fields: dict[str, Any],
        at: datetime | None,
        facts: dict[str, Any],
    ) -> None:
        if self._is_json:
            time = at and at.isoformat(timespec="milliseconds")
            head = {"time": time, "level": logging.getLevelName(level), "message": line}
            line = json.dumps(head | fields | facts)
        else:
            line = printable(line)
        if self._logger is not None:
            self._logger.log(level, line, extra=fields)
            return
        logger = logging.getLogger("agentic.tasks")
        record = logger.makeRecord(logger.name, level, __file__, 0, line, (), None, extra=fields)
        if self._handler is not None:
            self._handler.handle(record)
        elif _is_wanted(logger, level):
            # Decided for each line, and no handler is installed: logging may be set up later.
            (logger if logger.hasHandlers() else self._handler_for(sys.stderr)).handle(record)

    def _handler_for(self, stream: TextIO) -> logging.Handler:
        handler = logging.StreamHandler(stream)
        handler.setFormatter(None if self._is_json else _FORMAT)
        return handler


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    """Passing a TaskLogger asks for its lines, so the root's default of WARNING does not count."""
    threshold = logger.level or logging.getLogger("agentic").level
    return level >= threshold and level > logger.manager.disable


def _cause(failure: Failure) -> str:
    if failure.type in _QUOTING_FAILURES:
        return f"{failure.type} (`agentic show` has the details)"
    return str(failure)
