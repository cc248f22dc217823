"""`agentic show`."""

import click

from agentic.cli import causes, completion, options, views
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import say, say_json
from agentic.operations.runs import Runs


@click.command()
@options.run_argument
@click.option(
    "--task",
    "task_id",
    metavar="ID",
    shell_complete=completion.task_ids,
    help="Show this task alone, with nothing shortened.",
)
@click.option(
    "--page",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Which 100 steps to show. Default: 1.",
)
@options.store_option
@options.json_option
def show(run_id: str, task_id: str | None, page: int, store: str | None, as_json: bool) -> None:
    """Show a run's steps, timeline and open requests.

    \b
    $ agentic show refund-A-17
    $ agentic show refund-A-17 --task pay
    """
    opened, steps = options.existing_store(store), NextSteps(store)
    if task_id is None and not as_json:
        from agentic.cli.run_page import run_page

        say(*run_page(opened, run_id, page, steps))
        return
    run = Runs(opened).get(run_id)
    if task_id is None:
        say_json(views.run_document(run))
        return
    task = views.task_of(run, task_id)
    requests = [request for request in run.requests if request.task_id == task_id]
    if as_json:
        more = {"input": task.input, "requests": [request.to_dict() for request in requests]}
        say_json({"run_id": run_id} | views.task_entry(task) | more)
    else:
        say(*views.task_lines(task), *views.inbox_lines(requests, steps, search=None))
        say(*causes.release_lines([task], steps))
