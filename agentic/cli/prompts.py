"""Putting requests to the person at the terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial
from select import select
from typing import Any

import click

from agentic.cli.causes import lead_up_lines, said_lines
from agentic.cli.editing import edit_answer, edit_parameters
from agentic.cli.options import os_user
from agentic.cli.output import in_full, indented, say
from agentic.cli.values import read_answer, read_edits
from agentic.cli.views import request_lines
from agentic.errors import InputError, LimitError, NotAllowed, RequestClosed
from agentic.intervention import decisions
from agentic.intervention.portal import HumanInterventionPortal
from agentic.intervention.routing import Person
from agentic.journal.request import Request
from agentic.posix import require_posix
from agentic.stores import StoreProtocol

_POLL_SECONDS = 0.2
# After a prompt is taken away, keys that were meant for it must not reach the next one.
_SETTLE_SECONDS = 1.0


class _RunMoved(Exception):
    """Something else in the run was decided or sent, so it may be able to go on."""


class Interview:
    """Enter alone never decides anything, and what is left for later is not put again."""

    def __init__(self, by: str | None, groups: tuple[str, ...], shown: set[str]) -> None:
        self._shown = shown
        self._person = Person(by or os_user(), groups)
        self._left: set[str] = set()
        self._has_quit = False
        self._settled_at = 0.0

    def put(self, store: StoreProtocol, requests: list[Request]) -> bool:
        """True if any of them has been closed, by anyone, so that the run may go on."""
        portal = HumanInterventionPortal(store)
        for request in requests:
            if self._has_quit or request.id in self._left:
                continue
            if (current := portal.get(request.id)).resolution is None:
                said, lead_up = said_lines(store, current), lead_up_lines(store, current)
                say("", *request_lines(current), *said, *lead_up)
                self._shown.add(current.id)
                time.sleep(max(0, self._settled_at - time.monotonic()))
                try:
                    body = decisions.find_request(store, current.id).body
                    self._person.require_allowed(body, store.clock.now_ms())
                    self._put_one(_Prompt(portal, current, self._person))
                except NotAllowed as error:
                    say(f"  {error}. If that is you, say so with --by or --group.")
                    self._left.add(current.id)
                except (RequestClosed, _RunMoved) as error:
                    say("", f"  Meanwhile, {error}")
                    self._settled_at = time.monotonic() + _SETTLE_SECONDS
                    _drop_typed_keys()
                    if isinstance(error, _RunMoved):
                        return True
                    break
        still_open = {request.id for request in portal.pending(requests[0].run_id)}
        return any(request.id not in still_open for request in requests)

    def _put_one(self, prompt: "_Prompt") -> None:
        while True:
            try:
                decided = prompt.decide()
            except (InputError, LimitError) as error:
                _explain(error)
                continue
            except EOFError:
                say("")
                decided = None
            if decided is None:
                self._has_quit = True
            elif decided.resolution is None:
                self._left.add(decided.id)
            return


class _Prompt:
    """One request. While it waits for a line, it watches what other people do."""

    def __init__(self, portal: HumanInterventionPortal, request: Request, person: Person) -> None:
        self._portal = portal
        self._request = request
        self._signature: dict[str, Any] = {"by": person.name, "groups": person.groups}
        self._seq = portal.store.last_seq(request.run_id)

    def decide(self) -> Request | None:
        """The request as it then stands, or None to quit."""
        portal, request, signature = self._portal, self._request, self._signature
        can_edit = request.actions[0] in ("approve", "retry") and bool(request.parameters)
        can_edit &= request.editable != []
        edits = ["edit", "open editor"] * can_edit
        writes = ["write answer in editor"] * ("answer" in request.actions)
        choices = [*self._first_choices(), *edits, *request.actions[1:], *writes, "later", "quit"]
        match choice := self._choose(choices, is_main=True):
            case "approve" if request.kind == "budget":
                return self._start(choice, read_edits(self._higher_limits(), request))
            case "approve" | "retry" | "force retry":
                return self._start(choice, None)
            case "edit":
                say("  Type KEY=VALUE for each change, then an empty line.")
                return self._confirm(read_edits(iter(lambda: self._read("  set: "), ""), request))
            case "open editor":
                return edit_parameters(request, {}, self._confirm, self._wants_another_try)
            case "skip":
                return portal.skip(request.id, **signature)
            case "reject":
                return portal.reject(
                    request.id, note=self._read("  Why (optional): ") or None, **signature
                )
            case "answer":
                return self._answer()
            case "write answer in editor":
                submit = partial(portal.answer, request.id, **signature)
                return edit_answer(request, None, submit, self._wants_another_try)
            case "quit":
                return None
        return request

    def _higher_limits(self) -> Iterator[str]:
        for name, limit in self._request.parameters.items():
            if text := self._read(f"  New limit for {name} (Enter: {limit}): ").strip():
                yield f"{name}={text}"

    def _confirm(self, edits: dict[str, Any]) -> Request:
        request = self._request
        for name, value in (request.parameters | edits).items():
            say(*indented(indented(in_full(f"{name} =", value))))
        if (choice := self._choose([*self._first_choices(), "back"])) == "back":
            raise InputError("Nothing was changed.")
        return self._start(choice, edits)

    def _first_choices(self) -> list[str]:
        request = self._request
        can_force = request.may_be_running and not request.late and "retry" in request.actions
        return [request.actions[0], *["force retry"] * can_force]

    def _start(self, choice: str, edits: dict[str, Any] | None) -> Request:
        portal, id = self._portal, self._request.id
        if choice == "approve":
            return portal.approve(id, edits, **self._signature)
        if is_forced := choice == "force retry":
            say("  If its first start is still running, it takes effect twice.")
            if self._read("  Type force to retry all the same: ").strip().lower() != "force":
                raise InputError("Nothing was retried.")
            if portal.get(id).late:
                raise _RunMoved("its first start has given a result, so nothing was retried")
        return portal.retry(id, edits, force=is_forced, **self._signature)

    def _wants_another_try(self, error: Exception) -> bool:
        _explain(error)
        return self._choose(["edit it again", "back"]) != "back"

    def _answer(self) -> Request:
        request = self._request
        while text := self._read("  Answer (empty to go back): "):
            try:
                return self._portal.answer(
                    request.id, read_answer(text, request), **self._signature
                )
            except (InputError, LimitError) as error:
                _explain(error)
        raise InputError("Nothing was answered.")

    def _choose(self, choices: Iterable[str], is_main: bool = False) -> str:
        by_key = {choice[0]: choice for choice in choices}
        default = by_key.get("l") or by_key["b"]
        menu = ", ".join(f"[{key}]{choice[1:]}" for key, choice in by_key.items())
        # Keys pressed before this menu appeared were not meant for it.
        _drop_typed_keys()
        while word := self._read(f"  {menu} (Enter: {default}): ", is_main).strip().lower():
            if by_key.get(word[0], "").startswith(word):
                return by_key[word[0]]
            say(f"  Type one of {', '.join(by_key)}.")
        return default

    def _read(self, prompt: str, is_main: bool = False) -> str:
        """Only the main menu gives way to news of other tasks: nothing typed is lost there."""
        store, request = self._portal.store, self._request
        click.echo(prompt, nl=False)
        while not select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            has_moved = store.last_seq(request.run_id) != self._seq
            decisions.require_open(decisions.find_request(store, request.id), store.clock.now_ms())
            if is_main and has_moved:
                raise _RunMoved("the run has had news from elsewhere")
        if not (line := sys.stdin.readline()):
            raise EOFError
        return line.removesuffix("\n")


def _explain(error: Exception) -> None:
    say(*indented(str(error).split("\n")))


def _drop_typed_keys() -> None:
    require_posix("deciding at a prompt", "or `agentic inbox` and `agentic approve`")
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)
