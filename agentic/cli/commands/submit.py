"""`agentic submit`."""

from typing import Any

import click

from agentic.cli import options, views
from agentic.cli.output import reserve_stdout, say
from agentic.cli.run_filters import moment
from agentic.cli.targets import load_plan
from agentic.cli.values import read_budget, read_inputs
from agentic.journal.terms import labels_from
from agentic.operations.runs import Runs
from agentic.tasks.options import PRIORITIES


@click.command()
@click.argument("target")
@options.tasks_option
@click.option("--input", "pairs", metavar="KEY=VALUE", multiple=True, help="One input.")
@click.option("--inputs", "file", metavar="FILE", help="A JSON or YAML file; - for JSON on stdin.")
@click.option("--run-id", metavar="ID", help="Names the run. The same id queues nothing more.")
@click.option("--priority", type=click.Choice(PRIORITIES), default="normal")
@click.option("--not-before", metavar="TIME", help="A delay such as 90m, or a time with a zone.")
@click.option("--order-key", metavar="KEY", help="Runs with one key go one at a time, in order.")
@options.label_option
@options.deadline_option
@options.budget_option
@options.store_option
@options.json_option
def submit(
    target: str,
    tasks: str | None,
    pairs: tuple[str, ...],
    file: str | None,
    not_before: str | None,
    labels: tuple[str, ...],
    deadline: float | None,
    budget: tuple[str, ...],
    as_json: bool,
    **more: Any,
) -> None:
    """Queue a run for a worker, and print its id.

    TARGET is file.py:name, module:name or a plan document.
    """
    print_json = reserve_stdout() if as_json else None
    plan = load_plan(target, tasks)
    run_id = plan.submit(
        read_inputs(plan, pairs, file),
        not_before=moment(not_before, "--not-before"),
        labels=labels_from(labels),
        deadline=deadline,
        budget=read_budget(budget),
        **more,
    )
    if print_json:
        print_json(views.run_entry(Runs(options.existing_store(more["store"])).get(run_id)))
    else:
        say(run_id)
