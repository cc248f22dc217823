"""A run as HTML for notebooks: its steps by status, and what needs attention."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from agentic.plans import notebook
from agentic.plans.notebook import AMBER, BLUE, GREEN, GREY, RED, Card, escaped
from agentic.text import brief, count

if TYPE_CHECKING:
    from agentic.journal.result import RunResult
    from agentic.tasks.task import Task

_MOST_ROWS = 20
# A folded step takes the first of these that any of its tasks has.
_COLOURS = {
    "failed": RED,
    "waiting": AMBER,
    "undoing": AMBER,
    "rejected": RED,
    "in_progress": BLUE,
    "verifying": BLUE,
    "retrying": BLUE,
    "pending": GREY,
    "cancelled": GREY,
    "completed": GREEN,
    "skipped": GREY,
}
_CELL = '<td style="text-align:left;padding:2px 12px 2px 0;overflow-wrap:anywhere">{}</td>'


def run_html(run: RunResult) -> str:
    state = run._state
    steps = state.root.members or []
    cards = {}
    arrows: dict[tuple[str, str], bool] = {}
    latest: dict[str, str] = {}
    for id in steps[: notebook.MOST_BOXES]:
        step = state.tasks[id]
        inside = [run.tasks[task.id] for task in (step, *state.walk(step)) if task.is_task]
        statuses = Counter(str(task.status) for task in inside)
        told = _tally(statuses) if step.group else [_words(run.tasks[id].status)]
        colour = next((_COLOURS[status] for status in _COLOURS if status in statuses), GREY)
        cards[id] = Card([id, *(told or ["empty"])], colour)
        arrows |= {(above.id, id): True for above in state.dependencies(step)}
        called_after = (step.call or {}).get("step", {}).get("after", ())
        arrows |= {(latest[name], id): True for name in called_after if name in latest}
        latest[(step.call or {}).get("name", id)] = id
    tally = ", ".join(_tally(Counter(task.status for task in run.tasks.values())))
    return notebook.figure(
        f"Run {run.run_id}: {run.status}",
        f"plan {run.plan}" + (f"; {tally}" if tally else ""),
        notebook.graph_html(cards, arrows, len(steps)),
        _flow_result(run),
        _table(list(run.tasks.values())),
    )


def _flow_result(run: RunResult) -> str:
    if run.failure is not None:
        return f"<p>The flow raised {escaped(str(run.failure), 2000)}</p>"
    root = run._state.root
    return f"<p>Output: {escaped(brief(root.output, 2000), 2000)}</p>" if root.has_output else ""


def _words(status: str) -> str:
    return status.replace("_", " ")


def _tally(statuses: Counter[str]) -> list[str]:
    return [f"{statuses[status]} {_words(status)}" for status in _COLOURS if status in statuses]


def _table(tasks: list[Task]) -> str:
    urgent_first = sorted(tasks, key=lambda task: task.status not in ("failed", "waiting"))
    rows = "".join(
        "<tr>"
        + "".join(_CELL.format(escaped(cell)) for cell in (t.id, _words(t.status), _outcome(t)))
        + "</tr>"
        for t in urgent_first[:_MOST_ROWS]
    )
    more = len(tasks) - _MOST_ROWS
    rest = f"<p>And {count(more, 'more task')}.</p>" if more > 0 else ""
    return f'<table style="font:inherit;margin-top:12px">{rows}</table>{rest}'


def _outcome(task: Task) -> str:
    if task.status == "completed":
        return brief(task._state.output)
    if request := task._state.request:
        return f"request {request['id']}: {request['question']}"
    return str(task.failure or task.note or "")
