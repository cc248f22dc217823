"""The commands that pass on stored events."""

import json
import logging
from typing import Literal

import click

from agentic.cli import completion
from agentic.cli.options import existing_store, json_option, store_option
from agentic.cli.output import FAILED, complain, say, say_json
from agentic.cli.views import local_time
from agentic.errors import InputError
from agentic.journal.events import Event
from agentic.observers.subscription import DeliveryError
from agentic.observers.webhook import WebhookNotifier, logger
from agentic.runs.registry import Runs
from agentic.text import brief, count, shorten

_URL_VARIABLE = "AGENTIC_WEBHOOK_URL"


@click.command()
@click.argument("run_id", metavar="RUN", shell_complete=completion.run_ids)
@click.option("--follow", is_flag=True, help="Stay until the run ends. JSON is one event a line.")
@store_option
@json_option
def events(run_id: str, follow: bool, store: str | None, as_json: bool) -> None:
    """List a run's stored events, in order."""
    runs = Runs(existing_store(store))
    if as_json and not follow:
        say_json([event.to_dict() for event in runs.events(run_id)])
        return
    for event in runs.follow(run_id) if follow else runs.events(run_id):
        if not say(json.dumps(event.to_dict()) if as_json else _line(event)):
            return


def _line(event: Event) -> str:
    return f"{local_time(event.at)}  {event.type:<22}  {event.task_id or '-'}  {_detail(event)}"


def _detail(event: Event) -> str:
    match event.data:
        case {"old": old, "new": new}:
            return f"{old} > {new}"
        case {"failure": failure}:
            return shorten(f"{failure['type']}: {failure['message']}", 200)
        case {"request": {"id": id, "resolution": {"action": action, "by": by}}}:
            return f"{id} {action}" + (f" by {by}" if by else "")
        case {"request": request}:
            return f"{request['id']} {request['kind']}: {brief(request['question'])}"
    return " ".join(map(brief, event.data.values()))


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record))


@click.command()
@click.option(
    "--url", envvar=_URL_VARIABLE, help=f"Default: ${_URL_VARIABLE}, which `ps` does not show."
)
@click.option("--slack", is_flag=True, help="Post in Slack's format.")
@click.option("--once", is_flag=True, help="Post what is new, and exit.")
@click.option("--name", help="Names the stored cursor. Default: one for each URL and format.")
@store_option
@json_option
def notify(
    url: str | None, slack: bool, once: bool, name: str | None, store: str | None, as_json: bool
) -> None:
    """Post each request to a webhook, at least once."""
    if not url:
        raise InputError(f"there is no webhook to post to; set ${_URL_VARIABLE}, or pass --url")
    if as_json and not once:
        raise InputError("--json prints the counts at the end, so it needs --once")
    context = click.get_current_context()
    format: Literal["json", "slack"] = "slack" if slack else "json"
    notifier = WebhookNotifier(url, format, store=existing_store(store), name=name)
    context.with_resource(notifier)
    _show_log(context)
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
        say(f"Posted {count(posted, 'request')}; {skipped} already closed; {len(refused)} refused.")
    if outage or refused:
        context.exit(FAILED)


def _show_log(context: click.Context) -> None:
    library, handler, level = logging.getLogger("agentic"), _ToStderr(), logger.level
    library.addHandler(handler)
    logger.setLevel(logging.INFO)
    context.call_on_close(lambda: library.removeHandler(handler))
    context.call_on_close(lambda: logger.setLevel(level))
