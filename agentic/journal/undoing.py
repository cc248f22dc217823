"""What a run has to undo, from its stored state alone, so that a cancel needs no code."""

from __future__ import annotations

from typing import Any

from agentic.journal.state import RunState
from agentic.tasks.state import TaskState


def has_undo(run: RunState, task: TaskState) -> bool:
    """As the code last said, or as it said when the task started."""
    if task.group is not None or task.undoes is not None:
        return False
    is_marked = task.may_have_acted is not None or bool(task.kept_outputs)
    return is_marked or "undo" in (task.tool or run.step_of(task))


def is_in_doubt(task: TaskState) -> bool:
    """It has an undo and no output, and its last attempt may have taken effect."""
    return bool(task.may_have_acted) and task.status != "completed"


def completed(run: RunState) -> list[TaskState]:
    """Those with an undo, last completed first. What a fork has kept was completed before it."""
    tasks = [t for t in run.tasks.values() if t.status == "completed" and has_undo(run, t)]
    tasks.sort(
        key=lambda t: (0, t.produced_ms, t.ended_at) if t.kept_outputs else (1, 0, t.ended_at)
    )
    return tasks[::-1]


def ending(run: RunState, status: str, **told: Any) -> dict[str, Any]:
    """The status record for a run that would end so."""
    is_owed = run.may_undo and any(
        is_in_doubt(task) or (_has_output(task) and has_undo(run, task))
        for task in run.tasks.values()
    )
    return {"status": "undoing", "then": status, **told} if is_owed else {"status": status, **told}


def _has_output(task: TaskState) -> bool:
    return task.status == "completed" or (task.decision or {}).get("action") == "answer"


def outputs_of(task: TaskState) -> list[str]:
    """The records that first stored its output, in whichever run: a fork's copy has the same."""
    return list(task.kept_outputs) or [task.output_record]


def given_up(run: RunState) -> set[str]:
    """The outputs that the run has undone, has tried to undo or is about to."""
    tasks = [run.tasks[t.undoes] for t in run.tasks.values() if t.undoes and _was_tried(t)]
    if run.status == "undoing":
        tasks += completed(run)
    return {output for task in tasks for output in outputs_of(task)}


def _was_tried(undo: TaskState) -> bool:
    return undo.attempt > 0 or undo.status == "completed"
