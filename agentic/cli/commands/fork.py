"""`agentic fork`."""

import click

from agentic.cli import completion, views
from agentic.cli.driving import drive
from agentic.cli.executor import executor_option, open_executor
from agentic.cli.logs import keep_prints
from agentic.cli.options import (
    budget_option,
    by_option,
    group_option,
    json_option,
    store_option,
    tasks_option,
)
from agentic.cli.output import exit_code, reserve_stdout
from agentic.cli.targets import load_plan, target_words
from agentic.cli.values import read_budget
from agentic.plans.plan import RunOptions


@click.command()
@click.argument("target")
@click.argument("source", metavar="RUN", shell_complete=completion.run_ids)
@tasks_option
@click.option("--redo", metavar="STEP", multiple=True, help="Run it again, and all below it.")
@click.option("--run-id", metavar="ID", help="Names the new run.")
@click.option("--wait", is_flag=True, help="Stay while the new run is waiting.")
@budget_option
@executor_option
@by_option
@group_option
@store_option
@json_option
def fork(
    target: str,
    source: str,
    tasks: str | None,
    redo: tuple[str, ...],
    run_id: str | None,
    wait: bool,
    budget: tuple[str, ...],
    executor: str,
    by: str | None,
    groups: tuple[str, ...],
    store: str | None,
    as_json: bool,
) -> None:
    """Start a new run that keeps another's outputs."""
    print_json = reserve_stdout() if as_json else None
    options: RunOptions = {"run_id": run_id, "store": store, "wait": wait}
    plan, words = load_plan(target, tasks), target_words(target, tasks, executor)
    options["budget"] = read_budget(budget)
    options["executor"] = open_executor(executor, [target, tasks])
    keep_prints()
    result = drive(
        plan, None, words, options, is_plain=as_json, by=by, groups=groups, fork=(source, redo)
    )
    if print_json:
        print_json(views.run_document(result))
    click.get_current_context().exit(exit_code(result.status))
