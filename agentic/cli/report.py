"""How a run ended or why it waits, with the commands that move it on."""

from collections.abc import Container

from agentic.cli import causes, views
from agentic.cli.going_on import going_on_lines
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import indented
from agentic.journal.result import RunResult
from agentic.observers.inside import state_of
from agentic.stores.borrowing import borrowed
from agentic.tasks.status import RESTING_RUNS
from agentic.tasks.task import Task
from agentic.text import brief, count, shorten

_MOST_LISTED = 10
_LONGEST_OUTPUT = 2000


def _reason(task: Task) -> str:
    return task.note or views.awaited(state_of(task)) or task.description or "for its time"


def after_cancel(run: RunResult, steps: NextSteps) -> list[str]:
    if run.status == "undoing":
        with borrowed(steps.store) as opened:
            going_on = going_on_lines(opened, run.run_id, steps)
        return [*views.inbox_lines(run.requests, steps), "", *going_on]
    if not run.requests:
        return []
    told = f"{count(len(run.requests), 'task')} had started, and may have taken effect:"
    return ["", told, *views.inbox_lines(run.requests, steps)]


def _undo_lines(run: RunResult) -> list[str]:
    subjects = [run.tasks[id] for task in run.tasks.values() if (id := state_of(task).undoes)]
    lists = {
        "Undone": [task.id for task in subjects if task.undone],
        "Not undone": [task.id for task in subjects if not task.undone],
    }
    return [f"  {name}: {shorten(', '.join(ids), 500)}" for name, ids in lists.items() if ids]


def fork_lines(run: RunResult, steps: NextSteps) -> list[str]:
    if not (ids := run._acted_on[:_MOST_LISTED]):
        return []
    told = f"A resume cannot retry {', '.join(ids)}: later tasks have acted on that failure."
    return [f"{told} To start again from there:", f"  {steps.forking(run.run_id, ids)}"]


def report(run: RunResult, steps: NextSteps, shown: Container[str] = ()) -> list[str]:
    lines = ["", views.headline(run), *indented(views.spent_lines(run.spent, run.budget))]
    is_flow = run._state.outline.declared.get("flow")
    if run.status == "completed" and is_flow:
        lines.append(f"  output = {brief(run.output, _LONGEST_OUTPUT)}")
    elif run.status == "completed":
        outputs = list(run.outputs.items())
        lines += ["  ..."] * (len(outputs) > _MOST_LISTED)
        lines += [f"  {id} = {brief(output)}" for id, output in outputs[-_MOST_LISTED:]]
    lost = [task for task in run.tasks.values() if task.status in ("failed", "rejected")]
    if is_flow:
        # Only the failure that left the function counts: it has dealt with the others.
        is_rejected = run._state.outcome == "rejected"
        cause = (run._state.root.error or {}).get("task") if run.failure else None
        lost = [
            task for task in lost if task.id == cause or (is_rejected and task.status == "rejected")
        ]
        if run.failure and not lost:
            lines += indented(views.own_failure_lines(run.failure))
    for task in lost[:_MOST_LISTED]:
        lines.append(f"  {task.id} {task.status}: {views.outcome(task)}".removesuffix(": "))
    if len(lost) > _MOST_LISTED:
        lines.append(f"  ... and {len(lost) - _MOST_LISTED} more")
    lines += _undo_lines(run)
    if run.status == "cancelled":
        return lines + after_cancel(run, steps)
    if run.requests:
        held = [task for task in run.tasks.values() if state_of(task).hold]
        lines += [f"  {task.id} waits: {task.note}" for task in held[:_MOST_LISTED]]
    if run.status == "failed":
        details = ["--task", lost[0].id] if lost else []
        lines += ["", "For details:", f"  {steps.command('show', run.run_id, *details)}"]
        if run._state.is_final:
            lines.append("It has been undone, so it cannot be resumed. Fork it, or use a new id.")
        else:
            lines += fork_lines(run, steps)
            if not run._acted_on or any(task.id not in run._acted_on for task in lost):
                lines += ["To try again:", f"  {steps.resuming(run.run_id)}"]
    elif run.status == "queued":
        why = run.waits_for or "its time, or its turn"
        lines += [f"  It waits for {why}. A worker will then take it up."]
    elif run.requests:
        lines += views.inbox_lines(run.requests, steps, shown=shown)
        lines += ["", "Then resume:", f"  {steps.resuming(run.run_id)}"]
    elif run.status in RESTING_RUNS:
        waiting = [task for task in run.tasks.values() if task.status == "waiting"]
        lines += indented(f"{task.id} waits: {_reason(task)}" for task in waiting[:_MOST_LISTED])
        lines += ["", "To resume, and stay until it can go on:"]
        lines.append(f"  {steps.resuming(run.run_id, '--wait')}")
    return lines + causes.release_lines(run.tasks.values(), steps)
