"""`agentic serve`."""

import os
import secrets
from contextlib import ExitStack

import click

from agentic.cli import options
from agentic.cli.logs import print_log
from agentic.cli.output import complain, say
from agentic.cli.targets import load_together
from agentic.engine import interrupts
from agentic.observers.logger import TaskLogger
from agentic.operations.worker import RunWorker, logger
from agentic.stores import open_store

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "[::1]"}


@click.command(epilog=options.ABOUT_TARGET)
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8321,
    metavar="N",
    help="Default: 8321. 0 picks a free port.",
)
@click.option(
    "--host",
    metavar="ADDRESS",
    default="127.0.0.1",
    help="The address to bind. Default: 127.0.0.1.",
)
@click.option("--allow-host", metavar="NAME", multiple=True, help="Another host name to answer to.")
@click.option(
    "--tokens-file", metavar="PATH", help="A token for each person. Default: $AGENTIC_TOKENS."
)
@options.tasks_option
@options.resources_option
@options.store_option
def serve(
    targets: tuple[str, ...],
    port: int,
    host: str,
    allow_host: tuple[str, ...],
    tokens_file: str | None,
    tasks: str | None,
    resources: str | None,
    store: str | None,
) -> None:
    """Serve the inbox and the runs to a browser.

    It prints the link to open, and also serves a JSON API and metrics. Given targets, it is a
    worker for their runs too. Each line of a tokens file is NAME:ROLE:TOKEN, where ROLE is read,
    decide or inbox.

    \b
    $ agentic serve refund.py
    """
    from agentic.web import Tokens, User, access, create_app, guard, server

    # Taken out, so that no task's child process inherits the means to approve.
    listed = os.environ.pop("AGENTIC_TOKENS", None)
    named = {}
    if tokens_file is not None:
        named = access.read_tokens(tokens_file)
    elif listed is not None:
        named = access.parse_tokens(listed, "$AGENTIC_TOKENS")
    # Beside named tokens the link only reads, or whoever sees it could approve twice.
    token, owner = secrets.token_urlsafe(), User(options.os_user() or "owner", can_decide=not named)
    sign_in = Tokens({**named, token: owner})
    name = _EVERY_ADDRESS.get(host, f"[{host}]" if ":" in host else host)
    plans, given = load_together(targets, tasks, resources) if targets else ([], None)

    with ExitStack() as stack:
        listener = stack.enter_context(server.listen(host, port))
        opened = stack.enter_context(open_store(store))
        app = create_app(opened, sign_in=sign_in, hosts=[*guard.LOOPBACK, name, *allow_host])
        sign_in_page = f"http://{name}:{listener.getsockname()[1]}/?token="
        address = sign_in_page + token
        if name not in guard.LOOPBACK or host in _EVERY_ADDRESS:
            complain("Warning: plain HTTP shows tokens to the network; put a TLS proxy in front.")
        worker = None
        if plans:
            worker = RunWorker(plans, opened, observers=[TaskLogger(logger)], resources=given)
            print_log(logger)

        def begin() -> None:
            how = f"That link only reads; named tokens decide, and sign in at {sign_in_page}"
            say(address, *[how] * bool(named))
            if worker is not None:
                stack.enter_context(interrupts.deferred(worker.stop))
                stack.enter_context(worker)

        server.serve(app, listener, begin)
