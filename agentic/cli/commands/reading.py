"""The commands that read runs, without their plans' code."""

from dataclasses import asdict

import click

from agentic.cli import causes, story, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.options import existing_store, json_option, store_option, store_to_list
from agentic.cli.output import say, say_json, table
from agentic.errors import NotFound
from agentic.runs.registry import Runs
from agentic.tasks.status import RunStatus
from agentic.text import suggest

_PAGE = 50


@click.command()
@click.option("--status", type=click.Choice([str(status) for status in RunStatus]))
@click.option("--plan", metavar="NAME", help="Only this plan's runs.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help=f"At most so many. Default: {_PAGE}, or all with --json.",
)
@store_option
@json_option
def runs(
    status: str | None, plan: str | None, limit: int | None, store: str | None, as_json: bool
) -> None:
    """List runs, newest first."""
    opened, page = store_to_list(store), limit or _PAGE
    found = (
        [] if opened is None else Runs(opened).list(status, plan, limit if as_json else page + 1)
    )
    if as_json:
        say_json([views.run_entry(run) for run in found])
    elif not found:
        say("No run matches." if status or plan else "There are no runs: the store is empty.")
    else:
        rows = [(r.run_id, r.plan, r.status, views.local_time(r.created_at)) for r in found[:page]]
        say(*table([("RUN", "PLAN", "STATUS", "STARTED"), *rows]))
        if len(found) > page:
            say("There are older runs; raise --limit to see them.")


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--task", "task_id", metavar="ID", help="One task, with nothing shortened.")
@store_option
@json_option
def show(run_id: str, task_id: str | None, store: str | None, as_json: bool) -> None:
    """Show a run's inputs, tasks and open requests."""
    run, steps = Runs(existing_store(store)).get(run_id), NextSteps(store)
    if task_id is None:
        if as_json:
            say_json(views.run_document(run))
        else:
            say(*views.run_lines(run), *views.inbox_lines(run.requests, steps))
            say(*causes.release_lines(run.tasks.values(), steps))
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
@click.argument("run_id", metavar="RUN")
@click.argument("task_id", metavar="TASK")
@store_option
@json_option
def why(run_id: str, task_id: str, store: str | None, as_json: bool) -> None:
    """Tell the records behind a task, oldest first."""
    records = story.oldest_first(Runs(existing_store(store)).why(run_id, task_id), run_id)
    if as_json:
        by_id = {record.id: record for record in records}
        say_json([asdict(record) | {"text": story.sentence(record, by_id)} for record in records])
    else:
        say(*story.story_lines(records) or [f"Nothing has happened to {task_id} or above it yet."])
