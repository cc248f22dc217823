"""What a failed run's error says, besides where it failed."""

from __future__ import annotations

from agentic.errors import (
    RunFailed,
)
from agentic.journal.result import RunResult
from agentic.journal.state import RunState
from agentic.text import count, shorten


def run_failed(result: RunResult, where: str) -> RunFailed:
    rest = _undos(result._state) or _past_retrying(result)
    return RunFailed(f"run {result.run_id!r} failed {where}{rest}", result)


def _past_retrying(result: RunResult) -> str:
    if not (redo := result._acted_on[:10]):
        return ""
    return (
        f". A resume cannot retry {redo[0]!r}, since later tasks have acted on its failure; "
        f"use plan.fork({result.run_id!r}, redo={redo})"
    )


def _undos(state: RunState) -> str:
    if not state.has_undos:
        return ""
    tasks = [state.tasks[task.undoes] for task in state.tasks.values() if task.undoes]
    if left := [task.id for task in tasks if not task.undone]:
        return f". Not undone: {shorten(', '.join(left), 500)}"
    return f". It has undone {count(len(tasks), 'task')}"
