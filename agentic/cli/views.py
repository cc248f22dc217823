"""Runs, tasks and requests, as lines for people and as documents for `--json`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any

from agentic.cli import causes
from agentic.cli.output import in_full, indented, table
from agentic.journal.state import no_such_task
from agentic.observers.inside import state_of
from agentic.tasks.amounts import TOKENS, in_words
from agentic.tasks.failure import Failure
from agentic.tasks.status import ENDED
from agentic.text import brief, count, shorten

if TYPE_CHECKING:
    from agentic.cli.next_steps import NextSteps
    from agentic.journal.request import Request
    from agentic.journal.result import RunResult
    from agentic.tasks.state import TaskState
    from agentic.tasks.task import Task

# What a list of requests reads of their runs is bounded by these.
_MOST_LEAD_UPS = 20
_RECORDS_SEARCHED = 200
_KINDS = {"unknown": "unknown outcome of", "failure": "failure of"}


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def task_of(run: RunResult, id: str) -> Task:
    if id not in run.tasks:
        raise no_such_task(run.run_id, id, run.tasks)
    return run.tasks[id]


def duration(task: Task) -> str:
    """Of its last attempt, once it has ended."""
    return f"{task.seconds:.2f}s" if task.status in ENDED and task.seconds is not None else ""


def outcome(task: Task) -> str:
    if task.status == "completed":
        return brief(task.output)
    if state_of(task).hold and task.note:
        return task.note
    return shorten(str(task.failure or task.note or ""), 200)


def awaited(state: TaskState) -> str | None:
    is_awaiting = state.status == "waiting" and state.awaits is not None
    return f"for the event {state.awaits!r}" if is_awaiting else None


def tally(statuses: Counter[str]) -> str:
    return ", ".join(f"{n} {status.replace('_', ' ')}" for status, n in statuses.items() if n)


def headline(run: RunResult) -> str:
    statuses: Counter[str] = Counter(task.status for task in run.tasks.values())
    return headline_of(run.run_id, run.status, statuses)


def headline_of(run_id: str, status: str, tasks: Counter[str]) -> str:
    return f"Run {run_id} {_is(status)}" + (f": {tally(tasks)}" if tasks else "")


def standstill_lines(run: RunResult) -> list[str]:
    said = {"Stuck:": run.stuck, "Waits for": run.waits_for}
    return [f"{label} {why}" for label, why in said.items() if why]


def labels_in_words(run: RunResult) -> str:
    return " ".join(f"{name}={text}" for name, text in run.labels.items())


def run_table(runs: list[RunResult]) -> list[str]:
    rows = [
        (run.run_id, run.plan, run.status, local_time(run.created_at), labels_in_words(run))
        for run in runs
    ]
    last = "LABELS" if any(run.labels for run in runs) else ""
    head, *lines = table([("RUN", "PLAN", "STATUS", "STARTED", last), *rows])
    stuck = ([f"  stuck: {shorten(run.stuck, 200)}"] if run.stuck else [] for run in runs)
    return [head, *(one for line, why in zip(lines, stuck, strict=True) for one in (line, *why))]


def spent_lines(spent: dict[str, float], budget: dict[str, float]) -> list[str]:
    return [f"Spent {in_words(spent, budget)}"] if spent or budget else []


def restored_runs(marked: int) -> str:
    return f"{count(marked, 'unfinished run')} will ask before any once task starts."


def _is(status: str) -> str:
    if status in ("completed", "failed"):
        return status
    return f"was {status}" if status in ENDED else f"is {status}"


def _late_lines(late: dict[str, Any] | None) -> list[str]:
    if not late:
        return []
    if "output" in late:
        return in_full("IT FINISHED after the run had given up on it, and returned", late["output"])
    return f"IT FAILED after the run had given up on it: {Failure(**late['failure'])}".split("\n")


def request_lines(request: Request) -> list[str]:
    """Never shortened: this is what a person decides on."""
    lines = [*_late_lines(request.late), *request.question.split("\n")]
    if request.refused:
        lines += in_full("A check refused its output:", request.refused["output"])
    for name, value in request.parameters.items():
        lines += indented(in_full(f"{name} =", value))
    if request.failure is not None:
        lines += f"Failure: {request.failure}".split("\n")
    if request.may_be_running and not request.late and "retry" in request.actions:
        lines.append("Its first start may still be running. While it may, a retry must be forced.")
    lines += causes.evidence_lines(request)
    if "answer" in request.actions and request.answer_schema not in (None, True, {}):
        lines += in_full("An answer must meet:", request.answer_schema)
    if request.suggestion is not None:
        lines += in_full("Suggested, and not yet an answer:", request.suggestion)
    lines += _routing_lines(request)
    if request.count > 1:
        names = ", ".join(vote["by"] for vote in request.approvals) or "nobody yet"
        lines.append(f"Needs {request.count} people; approved by {names}")
    if request.expires_at is not None:
        lines.append(f"Expires at {local_time(request.expires_at)}")
    return [f"{request.id}  {subject(request)}", *indented(lines)]


def subject(request: Request) -> str:
    kind = _KINDS.get(request.kind, f"{request.kind} for")
    return f"{kind} {request.task_id} in run {request.run_id}"


def _routing_lines(request: Request) -> list[str]:
    lists = {"For": request.to, "Not for": request.not_by}
    if request.escalates_at is not None:
        lists[f"From {local_time(request.escalates_at)} also for"] = request.escalate_to
    lines = [f"{label}: {', '.join(names)}" for label, names in lists.items() if names]
    if request.editable is not None:
        lines.append(f"May be edited: {', '.join(request.editable) or 'nothing'}")
    return lines


def edit_lines(before: dict[str, Any], changed: dict[str, Any]) -> list[str]:
    lines = []
    for name, value in changed.items():
        lines += in_full(f"{name} =", value)
        lines += indented(in_full("was", before[name]) if name in before else ["was not given"])
    return lines


def inbox_lines(
    requests: Iterable[Request],
    steps: NextSteps,
    search: int | None = _RECORDS_SEARCHED,
    shown: Container[str] = (),
) -> list[str]:
    """A request that was just `shown` at a prompt gets only its title and its commands."""
    lines: list[str] = []
    failures = 0
    for number, request in enumerate(requests):
        if request.id in shown:
            lines += ["", f"{request.id}  {subject(request)}", *indented(steps.deciding(request))]
            continue
        lines += ["", *request_lines(request)]
        if number < _MOST_LEAD_UPS:
            lines += causes.said_lines(steps.store, request)
        failures += causes.is_about_failure(request)
        if failures <= _MOST_LEAD_UPS:
            lines += causes.lead_up_lines(steps.store, request, search)
        elif causes.is_about_failure(request):
            command = steps.command("show", request.run_id, "--task", request.task_id)
            lines.append(f"  What led up to it: {command}")
        lines += indented(steps.deciding(request))
    return lines


def task_lines(task: Task) -> list[str]:
    took = f", {duration(task)}" if duration(task) else ""
    lines = [f"Task {task.id} {_is(task.status)}: {count(task.attempt, 'attempt')}{took}"]
    if task.cached is not None:
        lines = [f"Task {task.id} {_is(task.status)}: cached by run {task.cached}"]
    envelope = task.input
    if task.description:
        lines += indented(task.description.split("\n"))
    lines += in_full("Parameters:", envelope["parameters"])
    for edit in envelope["metadata"].get("edits", ()):
        label = f"Input version {edit['version']}, by {edit['by'] or 'someone'} at {edit['at']}:"
        lines += in_full(label, edit["parameters"])
    if task.status == "completed":
        lines += in_full("Output:", task.output)
    if event := awaited(state_of(task)):
        lines.append(f"Waits {event}")
    if task.note:
        lines += f"Note: {task.note}".split("\n")
    if task.tokens:
        lines.append(f"Tokens: {task.tokens}")
    if others := {name: amount for name, amount in task.spent.items() if name != TOKENS}:
        lines.append(f"Spent: {in_words(others)}")
    if failure := task.failure:
        lines += f"Failure: {failure}".split("\n") + indented(failure.traceback.splitlines())
    return lines


def own_failure_lines(failure: Failure) -> list[str]:
    return f"The flow raised {failure}".split("\n") + indented(failure.traceback.splitlines())


def run_entry(run: RunResult) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "plan": run.plan,
        "status": run.status,
        "created_at": run.created_at.isoformat(),
        "updated_at": run.updated_at.isoformat(),
        "labels": run.labels,
        "priority": run.priority,
        "order_key": run.order_key,
        "stuck": run.stuck,
    }


def _flow_entry(run: RunResult) -> dict[str, Any]:
    if not run._state.outline.declared.get("flow"):
        return {}
    return {"output": run.output, "failure": run.failure and run.failure.to_dict()}


def run_document(run: RunResult) -> dict[str, Any]:
    return run_entry(run) | {
        "waits_for": run.waits_for,
        "inputs": run.inputs,
        "outputs": run.outputs,
        **_flow_entry(run),
        "spent": run.spent,
        "budget": run.budget,
        "tasks": {id: task_entry(task) for id, task in run.tasks.items()},
        "requests": [request.to_dict() for request in run.requests],
    }


def task_entry(task: Task) -> dict[str, Any]:
    return {
        "id": task.id,
        "status": task.status,
        "attempt": task.attempt,
        "seconds": task.seconds,
        "output": task.output,
        "failure": task.failure and task.failure.to_dict(),
        "note": task.note,
        "cached": task.cached,
        "undone": task.undone,
        "tokens": task.tokens,
        "spent": task.spent,
    }
