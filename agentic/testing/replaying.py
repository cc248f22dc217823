"""Finds the flow that would not survive a pause."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Unpack

from agentic.engine.entry import Engine
from agentic.engine.settings import RunSettings
from agentic.errors import InputError
from agentic.journal.result import RunResult
from agentic.plans.plan import Plan, RunOptions
from agentic.tasks.status import ENDED
from agentic.tasks.task import Task


def check_replay(flow: Plan, inputs: Any = None, **options: Unpack[RunOptions]) -> RunResult:
    """Run it, and replay it after every call. Raises `PlanChanged` at the first difference.

    No task runs twice.
    """
    errors: list[Exception] = []

    def replay(event_type: str, task: Task, *args: Any) -> None:
        if event_type == "status_change" and args[1] in (*ENDED, "waiting") and not errors:
            try:
                Engine.preview(flow, run.run_id, settings.store, None, must_fit=True)
            except Exception as error:
                # A run would only log an observer's error.
                errors.append(error)
                run.control.stop()

    if not isinstance(given := options.get("observers", ()), Iterable):
        raise InputError("observers takes a list, as in observers=[Recorder()]")
    observers = [replay, *given]
    settings = RunSettings.of({**options, "observers": observers})
    run = Engine.prepare(flow.blueprint(), inputs, settings)
    try:
        return Engine.execute(run)
    finally:
        if errors:
            raise errors[0]
