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


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@options.tasks_option
@options.input_option
@options.inputs_option
@click.option("--run-id", metavar="ID", help="Name the run. The same id queues nothing more.")
@click.option(
    "--priority", type=click.Choice(PRIORITIES), default="normal", help="Default: normal."
)
@click.option(
    "--not-before",
    metavar="TIME",
    help="Start after a delay such as 90m, or at a time with its zone.",
)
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

    \b
    $ agentic submit refund.py --input order_id=A-17 --not-before 90m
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
