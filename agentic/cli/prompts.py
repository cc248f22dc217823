"""Putting requests to the person at the terminal."""

import sys
import termios
from collections.abc import Iterable

from agentic.cli.options import os_user
from agentic.cli.output import in_full, indented, say
from agentic.cli.values import read_answer, read_edits
from agentic.cli.views import request_lines
from agentic.errors import InputError, LimitError, RequestClosed
from agentic.intervention.portal import HumanInterventionPortal
from agentic.journal.request import Request
from agentic.stores import StoreProtocol


class Interview:
    """Enter alone never decides anything, and what is left for later is not put again."""

    def __init__(self, by: str | None) -> None:
        self._by = by or os_user()
        self._left: set[str] = set()
        self._has_quit = False

    def put(self, store: StoreProtocol, requests: list[Request]) -> bool:
        """True if any of them has been closed, by anyone, so that the run may go on."""
        portal = HumanInterventionPortal(store)
        for request in requests:
            if self._has_quit or request.id in self._left:
                continue
            if (current := portal.get(request.id)).resolution is None:
                say("", *request_lines(current))
                self._put_one(portal, current)
        still_open = {request.id for request in portal.pending(requests[0].run_id)}
        return any(request.id not in still_open for request in requests)

    def _put_one(self, portal: HumanInterventionPortal, request: Request) -> None:
        while True:
            try:
                decided = self._decide(portal, request)
            except (InputError, LimitError) as error:
                say(*indented(str(error).split("\n")))
                continue
            except RequestClosed as error:
                say(f"  Too late: {error}")
            except EOFError:
                say("")
                self._has_quit = True
            else:
                if decided.resolution is None:
                    self._left.add(decided.id)
            return

    def _decide(self, portal: HumanInterventionPortal, request: Request) -> Request:
        id, by = request.id, self._by
        can_edit = request.kind != "question" and bool(request.parameters)
        first, *others = request.actions
        action = _choose([first, *["edit"] * can_edit, *others, "later", "quit"])
        edits = None
        if action == "edit":
            say("  Type KEY=VALUE for each change, then an empty line.")
            edits = read_edits(iter(lambda: input("  set: "), ""), request)
            for name, value in (request.parameters | edits).items():
                say(*indented(indented(in_full(f"{name} =", value))))
            if (action := _choose([first, "back"])) == "back":
                raise InputError("Nothing was changed.")
        match action:
            case "approve":
                return portal.approve(id, edits, by=by)
            case "retry":
                return portal.retry(id, edits, by=by)
            case "skip":
                return portal.skip(id, by=by)
            case "reject":
                return portal.reject(id, by=by, note=input("  Why (optional): ") or None)
            case "answer":
                return self._answer(portal, request)
        self._has_quit = action == "quit"
        return request

    def _answer(self, portal: HumanInterventionPortal, request: Request) -> Request:
        while text := input("  Answer (empty to go back): "):
            try:
                return portal.answer(request.id, read_answer(text, request), by=self._by)
            except (InputError, LimitError) as error:
                say(*indented(str(error).split("\n")))
        raise InputError("Nothing was answered.")


def _choose(choices: Iterable[str]) -> str:
    by_key = {choice[0]: choice for choice in choices}
    default = by_key.get("l") or by_key["b"]
    menu = ", ".join(f"[{key}]{choice[1:]}" for key, choice in by_key.items())
    # Keys pressed before this menu appeared were not meant for it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    while word := input(f"  {menu} (Enter: {default}): ").strip().lower():
        if by_key.get(word[0], "").startswith(word):
            return by_key[word[0]]
        say(f"  Type one of {', '.join(by_key)}.")
    return default
