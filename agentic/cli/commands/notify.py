"""`agentic notify`."""

import logging
from typing import Any, Literal

import click

from agentic.cli import options
from agentic.cli.logs import show_log
from agentic.cli.output import FAILED, complain, say, say_json
from agentic.errors import InputError
from agentic.observers.subscription import DeliveryError
from agentic.observers.webhook import WebhookNotifier
from agentic.text import count

_URL_VARIABLE = "AGENTIC_WEBHOOK_URL"


@click.command()
@click.option(
    "--url",
    metavar="URL",
    envvar=_URL_VARIABLE,
    help=f"A webhook's, or one of Apprise's. Default: ${_URL_VARIABLE}, which `ps` does not show.",
)
@click.option("--slack", is_flag=True, help="Post in Slack's format.")
@click.option("--link", metavar="BASE", help="The web inbox's address, to link to each page.")
@click.option("--to", metavar="NAME", help="Only the requests addressed to this name or group.")
@click.option("--runs", is_flag=True, help="Also post failed and stuck runs.")
@click.option("--once", is_flag=True, help="Post what is new, and exit.")
@click.option(
    "--name",
    metavar="NAME",
    help="Where it remembers what it has posted. Default: one for each URL, format and --to.",
)
@options.store_option
@options.json_option
def notify(
    url: str | None, slack: bool, once: bool, store: str | None, as_json: bool, **more: Any
) -> None:
    """Post new requests to a webhook, chat or email.

    It goes on until it is stopped, and posts each request and reminder at least once.

    \b
    $ agentic notify --slack --link https://ops.example.com
    """
    if not url:
        raise InputError(f"there is no webhook to post to; set ${_URL_VARIABLE}, or pass --url")
    if as_json and not once:
        raise InputError("--json prints the counts at the end, so it needs --once")
    context = click.get_current_context()
    format: Literal["json", "slack"] = "slack" if slack else "json"
    notifier = WebhookNotifier(url, format, store=options.existing_store(store), **more)
    context.with_resource(notifier)
    show_log(logging.getLogger("agentic"), complain)
    if not once:
        notifier.follow()
    outage = None
    try:
        notifier.poll()
    except DeliveryError as error:
        complain(f"Error: {(outage := str(error))}")
    posted, skipped, refused = notifier.posted, notifier.skipped, notifier.refused
    if as_json:
        say_json({"posted": posted, "skipped": skipped, "refused": refused, "error": outage})
    else:
        say(f"Posted {count(posted, 'notice')}; {skipped} already closed; {len(refused)} refused.")
    if outage or refused:
        context.exit(FAILED)
