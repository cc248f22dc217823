"""`agentic worker`."""

import click

from agentic.cli.executor import executor_option, open_executor
from agentic.cli.logs import keep_prints, print_log
from agentic.cli.options import store_option, tasks_option
from agentic.cli.output import DONE, FAILED
from agentic.cli.targets import load_together
from agentic.observers.logger import TaskLogger
from agentic.operations.worker import DEFAULT_RUNS, RunWorker, logger


@click.command()
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@tasks_option
@click.option(
    "--runs",
    type=click.IntRange(1),
    default=DEFAULT_RUNS,
    help=f"Most runs at once. Default: {DEFAULT_RUNS}.",
)
@click.option("--resources", metavar="MODULE:NAME", help="A dict, for tasks' Context.resources.")
@click.option("--until-idle", is_flag=True, help="Leave once no run can go on now.")
@executor_option
@store_option
def worker(
    targets: tuple[str, ...],
    tasks: str | None,
    runs: int,
    resources: str | None,
    until_idle: bool,
    executor: str,
    store: str | None,
) -> None:
    """Drive queued runs, and those that can go on.

    TARGET is file.py:name, module:name or a plan document. Any number of workers may share a store.
    """
    plans, given = load_together(targets, tasks, resources, executor)
    keep_prints()
    run_worker = RunWorker(
        plans,
        store,
        runs=runs,
        observers=[TaskLogger(logger)],
        resources=given,
        executor=open_executor(executor, [*targets, tasks]),
    )
    print_log(logger)
    if until_idle:
        click.get_current_context().exit(FAILED if run_worker.run_until_idle() else DONE)
    run_worker.run()
