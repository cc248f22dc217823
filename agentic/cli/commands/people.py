"""The inbox, and the decisions on its requests."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import Any

import click

from agentic.cli import completion, options, views
from agentic.cli.editing import edit_answer, edit_parameters
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import indented, say, say_json
from agentic.cli.values import read_answer, read_edits
from agentic.errors import InputError, NotFound
from agentic.intervention import decisions
from agentic.intervention.portal import HumanInterventionPortal
from agentic.intervention.routing import Person
from agentic.journal.request import Request
from agentic.text import count

_SHORTEST_PREFIX = 4
_MOST_LISTED = 10
# How alike two ids must be. Random ones are far less so.
_NEAR = 0.75

_edit_option = click.option(
    "--edit",
    "in_editor",
    is_flag=True,
    help="Edit it as JSON in $VISUAL or $EDITOR. Saving decides.",
)


@click.command()
@click.option(
    "--run-id", metavar="ID", shell_complete=completion.run_ids, help="Only this run's requests."
)
@click.option("--plan", metavar="NAME", help="Only this plan's requests.")
@click.option("--by", metavar="NAME", help="Only those that this person may decide.")
@options.group_option
@options.store_option
@options.json_option
def inbox(store: str | None, as_json: bool, **filters: Any) -> None:
    """List the open requests, oldest first."""
    if filters["groups"] and filters["by"] is None:
        filters["by"] = options.os_user()
    opened = options.store_to_list(store)
    requests = [] if opened is None else HumanInterventionPortal(opened).pending(**filters)
    if as_json:
        say_json([request.to_dict() for request in requests])
    elif requests:
        say(count(len(requests), "open request"), *views.inbox_lines(requests, NextSteps(store)))
    else:
        say(
            "No open request matches."
            if filters["by"] or filters["plan"]
            else "The inbox is empty."
        )


def _decision(function: Callable[..., None]) -> Callable[..., None]:
    """The argument and options of every decision, which `_Desk` takes."""
    shared = (options.json_option, options.store_option, options.note_option)
    signature = (options.group_option, options.by_option)
    for decorate in (
        *shared,
        *signature,
        click.argument("id", shell_complete=completion.request_ids),
    ):
        function = decorate(function)
    return function


def _described(request: Request) -> str:
    return f"{request.id} ({request.kind} for {request.task_id} in run {request.run_id})"


class _Desk:
    """One request, found by its id or a prefix, and the report of what became of it."""

    def __init__(self, id: str, store: str | None, as_json: bool, **signature: Any) -> None:
        self.portal = HumanInterventionPortal(options.existing_store(store))
        self.request = self._find(id)
        self.signature = signature
        self._steps = NextSteps(store)
        self._as_json = as_json

    def _find(self, id: str) -> Request:
        try:
            return self.portal.get(id)
        except NotFound:
            pending = self.portal.pending()
            matches = [request for request in pending if request.id.startswith(id)]
            self._refuse_run_id(id, [request for request in pending if request.run_id == id])
            if not matches:
                if near := get_close_matches(id.lower(), [r.id for r in pending], 1, _NEAR):
                    meant = _described(self.portal.get(near[0]))
                    raise NotFound(f"there is no request {id!r}; did you mean {meant}?") from None
                raise
        if len(id) < _SHORTEST_PREFIX:
            raise InputError(f"{id!r} is too short; give {_SHORTEST_PREFIX} characters of the id")
        if len(matches) > 1:
            ids = ", ".join(request.id for request in matches)
            raise InputError(f"{id!r} starts several ids; give one of {ids}")
        return matches[0]

    def _refuse_run_id(self, id: str, requests: list[Request]) -> None:
        if id.isprintable() and self.portal.store.get_run(id) is not None:
            listed = ", ".join(map(_described, requests[:_MOST_LISTED]))
            has = f"give the id of its request: {listed}" if requests else "it has no open request"
            raise NotFound(f"{id!r} is a run, not a request; {has}") from None

    def require_fit(self, action: str) -> None:
        """The portal would refuse too, but only after the person had done their editing."""
        row = decisions.find_request(store := self.portal.store, self.request.id)
        decisions.require_fit(row, action, store.clock.now_ms())
        person = Person(self.signature["by"], self.signature["groups"])
        person.require_allowed(row.body, store.clock.now_ms())

    def start(self, action: str, edits: tuple[str, ...], in_editor: bool, **more: bool) -> Request:
        """Approve or retry, with the person's changes."""
        self.require_fit(action)
        resolve: Callable[..., Request] = getattr(self.portal, action)
        changes = read_edits(edits, self.request)
        submit = partial(resolve, self.request.id, **self.signature, **more)
        return edit_parameters(self.request, changes, submit) if in_editor else submit(changes)

    def report(self, verb: str, decided: Request) -> None:
        if self._as_json:
            say_json(decided.to_dict())
            return
        say(f"{verb} {self.request.id}: {decided.task_id} in run {decided.run_id}")
        if decided.resolution is None:
            say("It needs another person's approval:", *views.inbox_lines([decided], self._steps))
            return
        say(*indented(views.edit_lines(decided.parameters, decided.resolution.get("edits", {}))))
        if others := self.portal.pending(decided.run_id):
            say(f"The run has {count(len(others), 'more open request')}.")
        run = self.portal.store.get_run(decided.run_id)
        if run is not None and run.status == "cancelled":
            say("That is recorded. The run stays cancelled.")
            return
        if run is not None and run.status == "running":
            say("The run is still going, and picks this up. If its process has died, resume it:")
        else:
            say("A worker or a `run --wait` picks this up. Without one, resume the run:")
        say(f"  {self._steps.resuming(decided.run_id)}")
        say(f"where TARGET is plan {decided.plan}: its file.py:name, or its document and --tasks.")


@click.command()
@_decision
@options.set_option
@_edit_option
def approve(edits: tuple[str, ...], in_editor: bool, **shared: Any) -> None:
    """Let a task start, with any changes to its parameters, or raise a budget."""
    desk = _Desk(**shared)
    desk.report("Approved", desk.start("approve", edits, in_editor))


@click.command()
@_decision
def reject(**shared: Any) -> None:
    """Refuse an approval, a question or a higher budget."""
    desk = _Desk(**shared)
    desk.report("Rejected", desk.portal.reject(desk.request.id, **desk.signature))


@click.command(cls=options.TakesValue)
@_decision
@click.argument("value", required=False)
@_edit_option
def answer(value: str | None, in_editor: bool, **shared: Any) -> None:
    """Answer a question, or give a failed task's output."""
    if value is None and not in_editor:
        raise click.UsageError("give the answer as VALUE, or pass --edit")
    desk = _Desk(**shared)
    desk.require_fit("answer")
    given = None if value is None else read_answer(value, desk.request)

    def submit(answer: Any) -> Request:
        return desk.portal.answer(desk.request.id, answer, **desk.signature)

    desk.report(
        "Answered", edit_answer(desk.request, given, submit) if in_editor else submit(given)
    )


@click.command()
@_decision
@options.set_option
@_edit_option
@click.option("--force", is_flag=True, help="Even if its first start may still be running.")
def retry(edits: tuple[str, ...], in_editor: bool, force: bool, **shared: Any) -> None:
    """Start again a task that failed or was cut off."""
    desk = _Desk(**shared)
    desk.report("Retried" + " by force" * force, desk.start("retry", edits, in_editor, force=force))


@click.command()
@_decision
def skip(**shared: Any) -> None:
    """Leave out a task that failed or was cut off."""
    desk = _Desk(**shared)
    desk.report("Skipped", desk.portal.skip(desk.request.id, **desk.signature))
