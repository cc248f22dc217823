"""`agentic worker`."""

import click

from agentic.cli import options
from agentic.cli.executor import executor_option, open_executor
from agentic.cli.logs import print_log
from agentic.cli.output import DONE, FAILED
from agentic.cli.targets import load_together
from agentic.observers.logger import TaskLogger
from agentic.operations.worker import DEFAULT_RUNS, RunWorker, logger


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@options.tasks_option
@click.option(
    "--runs",
    type=click.IntRange(1),
    default=DEFAULT_RUNS,
    metavar="N",
    help=f"Most runs at once. Default: {DEFAULT_RUNS}.",
)
@options.resources_option
@click.option("--until-idle", is_flag=True, help="Exit once no run can go on.")
@executor_option
@options.store_option
def worker(
    targets: tuple[str, ...],
    tasks: str | None,
    runs: int,
    resources: str | None,
    until_idle: bool,
    executor: str,
    store: str | None,
) -> None:
    """Start a worker, which drives its plans' runs.

    It takes up queued runs, and waiting ones as soon as they can go on. Any number of workers may
    share a store.

    \b
    $ agentic worker refund.py orders.py
    """
    plans, given = load_together(targets, tasks, resources, executor)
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
