"""`agentic show`."""

import click

from agentic.cli import causes, completion, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.options import existing_store, json_option, store_option
from agentic.cli.output import say, say_json
from agentic.errors import NotFound
from agentic.operations.runs import Runs
from agentic.text import suggest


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
