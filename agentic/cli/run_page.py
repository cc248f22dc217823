"""What `agentic show RUN` prints. It reads a page of the run, and not all of it."""

from __future__ import annotations

from collections import Counter
from functools import partial

from agentic.cli import causes, chart, views
from agentic.cli.next_steps import NextSteps
from agentic.clock import as_datetime
from agentic.errors import InputError
from agentic.intervention.holds import Holds
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal import names
from agentic.journal.state import find_run
from agentic.operations.runs import Runs
from agentic.reading.held import may_be_held
from agentic.reading.overview import members, overview, task_detail
from agentic.reading.task_detail import Excerpt
from agentic.stores import StoreProtocol
from agentic.tasks.failure import Failure
from agentic.tasks.status import FINISHED_RUNS
from agentic.text import brief, count, shorten

_MOST_REQUESTS = 50
# Of a folded step's tasks, for each status that needs a look.
_MOST_NOTABLE = 3


def run_page(store: StoreProtocol, run_id: str, page: int, steps: NextSteps) -> list[str]:
    run, canvas = overview(store, run_id, page), chart.Canvas.of_stdout()
    if page > run["pages"]:
        raise InputError(f"run {run_id!r} has {count(run['pages'], 'page')}; lower --page")
    is_finished = run["status"] in FINISHED_RUNS
    lines = [
        views.headline_of(run_id, run["status"], Counter(run["counts"])),
        f"Plan {run['plan']}, started {views.local_time(as_datetime(run['created_ms']))}",
        *_queue_lines(store, run_id),
        *views.spent_lines(run["spent"], run["budget"]),
        *map(canvas.fit, _input_lines(store, run_id)),
        "",
        *chart.tree_lines(run["steps"], partial(_results, store, run_id), canvas),
    ]
    if page < run["pages"]:
        lines.append(f"More steps: {steps.command('show', run_id, '--page', str(page + 1))}")
    if "output" in run:
        lines += ["", canvas.fit(f"Output: {brief(run['output'], 2000)}")]
    elif run.get("failed_at"):
        lines += ["", f"The flow did not catch the failure of {run['failed_at']}."]
    elif "failure" in run:
        lines += ["", *views.own_failure_lines(Failure(**run["failure"]))]
    end_ms = run["updated_ms"] if is_finished else store.clock.now_ms()
    if timeline := chart.timeline_lines(run, end_ms, canvas):
        lines += ["", *timeline]
    requests = HumanInterventionPortal(store).pending(run_id, limit=_MOST_REQUESTS + 1)
    lines += views.inbox_lines(requests[:_MOST_REQUESTS], steps)
    if requests[_MOST_REQUESTS:]:
        lines += ["", f"More requests: {steps.command('inbox', '--run-id', run_id)}"]
    if "waiting" in run["counts"] and may_be_held(find_run(store, run_id)) and Holds(store).list():
        lines += causes.release_lines(Runs(store).get(run_id).tasks.values(), steps)
    return lines


def _queue_lines(store: StoreProtocol, run_id: str) -> list[str]:
    run = Runs(store)._entry(run_id)
    terms = {
        "Labels:": views.labels_in_words(run),
        "Priority:": run.priority != "normal" and run.priority,
        "Order key:": run.order_key,
        "Deadline:": run.deadline and views.local_time(run.deadline),
    }
    return [*(f"{name} {it}" for name, it in terms.items() if it), *views.standstill_lines(run)]


def _input_lines(store: StoreProtocol, run_id: str) -> list[str]:
    record = store.latest(run_id, names.RUN_UPGRADE) or store.latest(run_id, names.RUN_INPUTS)
    if record is None or not (inputs := record.payload["inputs"]):
        return []
    return ["", "Inputs", *(f"  {key} = {brief(value)}" for key, value in inputs.items())]


def _results(store: StoreProtocol, run_id: str, step: chart.Step) -> list[str]:
    if chart.is_plain(step):
        tasks = members(store, run_id, step["path"])["tasks"]
        return [_result(store, run_id, task["id"]) for task in tasks]
    if {"plan", "flow"} & set(step["layers"]):  # its own steps follow
        return []
    return [
        f"{task['id']}: {_result(store, run_id, task['id']) or status}"
        for status in ("failed", "rejected", "retrying", "waiting")
        if status in step["counts"]
        for task in members(store, run_id, step["path"], status)["tasks"][:_MOST_NOTABLE]
    ]


def _result(store: StoreProtocol, run_id: str, task_id: str) -> str:
    task = task_detail(store, run_id, task_id)
    attempt = task["attempts"][-1]["attempt"] if task["attempts"] else 0
    tries = f"({attempt} attempts) " if attempt > 1 else ""
    if task["status"] == "completed":
        mark = "(undone) " if task["undone"] else "(cached) " if task["cached"] else tries
        return mark + brief(task["output"])
    if request := task["request"]:
        return f"{tries}request {request['id']}"
    if task["status"] == "waiting" and (
        event := views.awaited(Excerpt(store, run_id, task_id).task)
    ):
        return f"waits {event}"
    failure = task["failure"] and str(Failure(**task["failure"]))
    return tries + shorten("; ".join(filter(None, [task["note"], failure])), 200)
