"""The commands that read runs, without their plans' code."""

from dataclasses import asdict
from typing import Any

import click

from agentic.cli import causes, completion, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.options import existing_store, json_option, store_option, store_to_list
from agentic.cli.output import indented, say, say_json, table
from agentic.cli.run_filters import run_filters, wanted
from agentic.errors import InputError, NotFound
from agentic.journal.result import RunResult
from agentic.observers.inside import state_of
from agentic.operations.runs import Runs
from agentic.reading import story
from agentic.reading.explanation import explain
from agentic.tasks.status import RunStatus
from agentic.text import count, suggest

_PAGE = 50


@click.command()
@click.option("--status", type=click.Choice([str(status) for status in RunStatus]))
@run_filters
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"At most so many. Default: {_PAGE}, or all with --json.",
)
@store_option
@json_option
def runs(limit: int | None, store: str | None, as_json: bool, **filters: Any) -> None:
    """List runs, newest first."""
    given, opened, page = wanted(filters), store_to_list(store), limit or _PAGE
    most = limit if as_json else page + 1
    found = [] if opened is None else Runs(opened).list(limit=most, **given)
    if as_json:
        say_json([views.run_entry(run) for run in found])
    elif not found:
        say(
            "No run matches." if any(filters.values()) else "There are no runs: the store is empty."
        )
    else:
        say(*views.run_table(found[:page]))
        if len(found) > page:
            say("There are older runs; raise --limit to see them.")


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@click.option(
    "--task",
    "task_id",
    metavar="ID",
    shell_complete=completion.task_ids,
    help="One task, with nothing shortened.",
)
@click.option("--page", type=click.IntRange(1), default=1, metavar="N", help="Of 100 steps each.")
@store_option
@json_option
def show(run_id: str, task_id: str | None, page: int, store: str | None, as_json: bool) -> None:
    """Show a run's inputs, steps, timeline and open requests."""
    opened, steps = existing_store(store), NextSteps(store)
    if task_id is None and not as_json:
        from agentic.cli.run_page import run_page

        say(*run_page(opened, run_id, page, steps))
        return
    run = Runs(opened).get(run_id)
    if task_id is None:
        say_json(views.run_document(run))
        return
    if (task := run.tasks.get(task_id)) is None:
        raise NotFound(f"run {run_id!r} has no task {task_id!r}; {suggest(task_id, run.tasks)}")
    requests = [request for request in run.requests if request.task_id == task_id]
    if as_json:
        more = {"input": task.input, "requests": [request.to_dict() for request in requests]}
        say_json({"run_id": run_id} | views.task_entry(task) | more)
    else:
        say(*views.task_lines(task), *views.inbox_lines(requests, steps, search=None))
        say(*causes.release_lines([task], steps))


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@click.argument("task_id", metavar="[TASK]", required=False, shell_complete=completion.task_ids)
@click.option("--all", "is_whole", is_flag=True, help="Every record behind it, however many.")
@store_option
@json_option
def why(run_id: str, task_id: str | None, is_whole: bool, store: str | None, as_json: bool) -> None:
    """Explain why a task ran, waits, failed or was skipped.

    Without TASK, it is the one that failed, or else the one that waits.
    """
    opened = existing_store(store)
    task_id = _task_in_question(Runs(opened).get(run_id)) if task_id is None else task_id
    if as_json:
        records = story.oldest_first(Runs(opened).why(run_id, task_id), run_id)
        by_id = {record.id: record for record in records}
        say_json([asdict(record) | {"text": story.sentence(record, by_id)} for record in records])
        return
    told = explain(opened, run_id, task_id, whole=is_whole)
    say(told.answer, *told.details)
    if told.history:
        rest = f" ({count(told.left_out, 'record')} left out; --all tells them)"
        rows = [(views.local_time(at), id, text) for at, id, text in told.history]
        say("", "What led to it" + rest * bool(told.left_out), *indented(table(rows)))


def _task_in_question(run: RunResult) -> str:
    if (left_flow := (run._state.root.error or {}).get("task")) and run.failure:
        return str(left_flow)
    states = {id: state_of(task) for id, task in run.tasks.items()}
    for status in ("failed", "rejected", "waiting"):
        ids = [id for id, task in states.items() if task.status == status and not task.tolerated]
        if len(ids) == 1 and not run.failure:
            return ids[0]
        if ids:
            break
    if run.failure:
        raise InputError(f"no task ended run {run.run_id!r}: its flow raised {run.failure}")
    ids = ids or [id for id, task in states.items() if task.status == "failed"]
    if len(ids) == 1:
        return ids[0]
    told = "; ".join([views.headline(run), *views.standstill_lines(run)])
    raise InputError(f"{told}. Name a task: {suggest('', ids or states)}")
