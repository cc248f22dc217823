"""`agentic run`."""

import click

from agentic.cli import completion, options
from agentic.cli.driving import drive, exit_as
from agentic.cli.executor import executor_option, open_executor
from agentic.cli.output import reserve_stdout, say, table
from agentic.cli.targets import load_plan, target_words
from agentic.cli.values import read_budget, read_inputs
from agentic.journal.terms import labels_from
from agentic.plans.plan import RunOptions


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("target")
@options.tasks_option
@options.input_option
@options.inputs_option
@click.option(
    "--run-id",
    metavar="ID",
    shell_complete=completion.run_ids,
    help="Name the run. The same id resumes it.",
)
@options.wait_option
@click.option("--dry-run", is_flag=True, help="Say what each task would do, and write nothing.")
@options.label_option
@options.deadline_option
@options.budget_option
@executor_option
@options.by_option
@options.group_option
@options.store_option
@options.json_option
def run(
    target: str,
    tasks: str | None,
    pairs: tuple[str, ...],
    file: str | None,
    run_id: str | None,
    wait: bool,
    dry_run: bool,
    labels: tuple[str, ...],
    deadline: float | None,
    budget: tuple[str, ...],
    executor: str,
    by: str | None,
    groups: tuple[str, ...],
    store: str | None,
    as_json: bool,
) -> None:
    """Start a run, or resume one.

    On a terminal it shows progress and asks you the run's questions. Elsewhere, a run that needs a
    person exits with 3 and prints what to do next.

    \b
    $ agentic run refund.py --input order_id=A-17 --run-id refund-A-17
    $ agentic run refund.py --run-id refund-A-17 --wait
    """
    print_json = reserve_stdout() if as_json else None
    plan = load_plan(target, tasks)
    inputs = read_inputs(plan, pairs, file)
    if dry_run:
        actions = plan.preview(run_id, store, inputs=inputs)
        if print_json:
            print_json(actions)
        else:
            say(*table((action, id) for id, action in actions.items()))
        return
    given: RunOptions = {"run_id": run_id, "store": store, "wait": wait}
    given["labels"], given["deadline"] = labels_from(labels), deadline
    given["budget"] = read_budget(budget)
    given["executor"] = open_executor(executor, [target, tasks])
    words = target_words(target, tasks, executor)
    result = drive(plan, inputs, words, given, is_plain=as_json, by=by, groups=groups)
    exit_as(result, print_json)
