"""`agentic mcp`."""

import sys
from contextlib import redirect_stdout

import click

from agentic.cli import options
from agentic.cli.targets import load_together
from agentic.operations.worker import RunWorker
from agentic.stores import open_store


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("targets", metavar="TARGET...", nargs=-1, required=True)
@click.option("--decide-as", metavar="NAME", help="Let the client decide requests, by this name.")
@options.tasks_option
@options.resources_option
@options.store_option
def mcp(
    targets: tuple[str, ...],
    decide_as: str | None,
    tasks: str | None,
    resources: str | None,
    store: str | None,
) -> None:
    """Serve plans as tools to an MCP client, on stdio.

    It is a worker for their runs too. The client can start a run, read one and list the inbox. It
    decides only with --decide-as.

    \b
    $ agentic mcp refund.py
    """
    from agentic.integrations.mcp_server import PlanTools

    # isort: split
    import anyio
    from mcp import stdio_server

    async def serve() -> None:
        async with stdio_server() as (reading, writing):
            # What plans print must stay out of the protocol.
            with redirect_stdout(sys.stderr), RunWorker(plans, opened, resources=given):
                await server.run(reading, writing, server.create_initialization_options())

    if decide_as is not None and not decide_as.strip():
        raise click.BadParameter("it takes the name to store", param_hint="--decide-as")
    with redirect_stdout(sys.stderr):
        plans, given = load_together(targets, tasks, resources)
    with open_store(store) as opened:
        server = PlanTools(plans, opened, decide_as).server()
        anyio.run(serve)
