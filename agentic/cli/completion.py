"""What the Tab key offers from the store. It never creates one, and never complains."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import click
from click.shell_completion import CompletionItem

from agentic.errors import AgenticError
from agentic.stores import StoreProtocol, open_store
from agentic.text import printable, shorten

# Gives each candidate with a few words about it.
Finder = Callable[[StoreProtocol, click.Context], Iterable[tuple[str, str]]]
Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]

_MOST_SEARCHED = 5000
_MOST_OFFERED = 200


def _completer(find: Finder) -> Completer:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
        try:
            with open_store(ctx.params.get("store"), create=False) as store:
                found = (pair for pair in find(store, ctx) if _fits(pair[0], typed))
                offered = list(islice(found, _MOST_OFFERED))
        except AgenticError:
            return []
        return [CompletionItem(_word(id), help=printable(shorten(text))) for id, text in offered]

    return complete


def _fits(candidate: str, typed: str) -> bool:
    # The scripts would drop a backslash.
    return candidate.startswith(typed) and candidate.isprintable() and "\\" not in candidate


def _word(candidate: str) -> str:
    """Bash puts a candidate on the command line as it is; zsh and fish quote it themselves."""
    is_bash = os.environ.get("_AGENTIC_COMPLETE", "").startswith("bash")
    return shlex.quote(candidate) if is_bash else candidate


@_completer
def run_ids(store: StoreProtocol, ctx: click.Context) -> Iterator[tuple[str, str]]:
    for row in store.list_runs(limit=_MOST_SEARCHED):
        yield row.run_id, f"{row.plan}, {row.status}"


@_completer
def task_ids(store: StoreProtocol, ctx: click.Context) -> Iterator[tuple[str, str]]:
    from agentic.journal.state import RunState

    # While an option lacks its value, click leaves the arguments before it unassigned.
    if run_id := ctx.params.get("run_id") or next(iter(ctx.args), None):
        for task in RunState.load(store, run_id).walk():
            yield task.id, task.ended or task.status


@_completer
def request_ids(store: StoreProtocol, ctx: click.Context) -> Iterator[tuple[str, str]]:
    """Those that the command being typed can decide."""
    from agentic.journal.request import ACTIONS

    for row in store.open_requests(limit=_MOST_SEARCHED):
        if ctx.command.name in ACTIONS[row.body["kind"]]:
            yield row.id, f"{row.body['task_id']} in {row.run_id}"


@_completer
def held_tags(store: StoreProtocol, ctx: click.Context) -> Iterator[tuple[str, str]]:
    from agentic.intervention.holds import Holds

    for hold in Holds(store).list():
        yield hold.tag, "held"
