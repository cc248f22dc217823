"""`agentic fork`."""

import click

from agentic.cli import completion, options
from agentic.cli.driving import drive, exit_as
from agentic.cli.executor import executor_option, open_executor
from agentic.cli.output import reserve_stdout
from agentic.cli.targets import load_plan, target_words
from agentic.cli.values import read_budget
from agentic.plans.plan import RunOptions


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@click.argument("source", metavar="RUN", shell_complete=completion.run_ids)
@options.tasks_option
@click.option(
    "--redo", metavar="STEP", multiple=True, help="Run this step again, and all that depend on it."
)
@click.option("--run-id", metavar="ID", help="Name the new run.")
@options.wait_option
@options.budget_option
@executor_option
@options.by_option
@options.group_option
@options.store_option
@options.json_option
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
    """Start a new run that keeps another's outputs.

    \b
    $ agentic fork refund.py refund-A-17 --redo price
    """
    print_json = reserve_stdout() if as_json else None
    given: RunOptions = {"run_id": run_id, "store": store, "wait": wait}
    plan, words = load_plan(target, tasks), target_words(target, tasks, executor)
    given["budget"] = read_budget(budget)
    given["executor"] = open_executor(executor, [target, tasks])
    result = drive(
        plan, None, words, given, is_plain=as_json, by=by, groups=groups, fork=(source, redo)
    )
    exit_as(result, print_json)
