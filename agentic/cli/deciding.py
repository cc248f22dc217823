"""What the commands that decide a request share."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import Any

import click

from agentic.cli import completion, options, views
from agentic.cli.editing import edit_parameters
from agentic.cli.going_on import going_on_lines
from agentic.cli.next_steps import NextSteps
from agentic.cli.output import indented, say, say_json
from agentic.cli.values import read_edits
from agentic.errors import InputError, NotFound
from agentic.intervention import decisions, finding
from agentic.intervention.portal import HumanInterventionPortal
from agentic.intervention.routing import Person
from agentic.journal.request import Request
from agentic.text import count

_SHORTEST_PREFIX = 4
_MOST_LISTED = 10
# How alike two ids must be. Random ones are far less so.
_NEAR = 0.75

edit_option = click.option(
    "--edit",
    "in_editor",
    is_flag=True,
    help="Edit it as JSON in $VISUAL or $EDITOR. Saving decides.",
)


def decision_options(function: Callable[..., None]) -> Callable[..., None]:
    """The argument and options of every decision, which `Decision` takes."""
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
    return f"{request.id} ({views.subject(request)})"


class Decision:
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
            self._refuse_run_id(id)
            ids = [row.id for row in finding.open_rows(self.portal.store)]
            if not (matches := [each for each in ids if each.startswith(id)]):
                if near := get_close_matches(id.lower(), ids, 1, _NEAR):
                    meant = _described(self.portal.get(near[0]))
                    raise NotFound(f"there is no request {id!r}; did you mean {meant}?") from None
                raise
        if len(id) < _SHORTEST_PREFIX:
            raise InputError(f"{id!r} is too short; give {_SHORTEST_PREFIX} characters of the id")
        if len(matches) > 1:
            raise InputError(f"{id!r} starts several ids; give one of {', '.join(matches)}")
        return self.portal.get(matches[0])

    def _refuse_run_id(self, id: str) -> None:
        if id.isprintable() and self.portal.store.get_run(id) is not None:
            listed = ", ".join(map(_described, self.portal.pending(id, limit=_MOST_LISTED)))
            has = f"give the id of its request: {listed}" if listed else "it has no open request"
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
        edits = decided.resolution.get("edits", {})
        say(*indented(views.edit_lines(decided.parameters, edits)))
        if edits and decided.kind == "approval":
            say("Any rules of the task judge this edit when the run goes on, and may ask again.")
        if others := self.portal.pending(decided.run_id):
            say(f"The run has {count(len(others), 'more open request')}.")
        say(*going_on_lines(self.portal.store, decided.run_id, self._steps))
