"""The commands that a person can paste to move a run on."""

from __future__ import annotations

import os
import shlex
import shutil
import socket
import sys
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from agentic.stores.url import is_meant_for_postgres, parse_url

if TYPE_CHECKING:
    from agentic.journal.request import Request
    from agentic.stores import StoreLike, StoreProtocol

# The part of a run's summary that says how it was last run from a shell.
_STARTED = "command"


def _program() -> list[str]:
    if shutil.which("agentic"):
        return ["agentic"]
    if Path(sys.argv[0]).stem == "agentic":
        return [sys.argv[0]]
    return [sys.executable, "-m", "agentic"]


def _as_text(word: str) -> str:
    """A path need not be UTF-8."""
    return quote(word, errors="surrogateescape")


def _folder() -> str:
    return _as_text(f"{socket.gethostname()}:{Path.cwd()}")


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value]


def _store_option(store: StoreLike) -> list[str]:
    if store is None:
        # Another terminal may not have the variable. A URL stays in it, with its password.
        location = os.environ.get("AGENTIC_STORE", "")
        return _option("--store", location) if location and "://" not in location else []
    path = store if isinstance(store, str | os.PathLike) else getattr(store, "path", None)
    if path and is_meant_for_postgres(os.fspath(path)):
        path = parse_url(os.fspath(path)).shown
    return _option("--store", os.fspath(path)) if path else []


def _to_fill_in(request: Request, action: str) -> list[str]:
    if request.kind == "budget" and action == "approve":
        reached = (k for k, rule in request.schema["properties"].items() if "minimum" not in rule)
        return [word for name in reached for word in _option("--set", f"{name}=LIMIT")]
    return ["VALUE"] * (action == "answer")


class NextSteps:
    def __init__(self, store: StoreLike, target: str | list[str] | None = None) -> None:
        self.store = store
        self._program = _program()
        self._store = _store_option(store)
        target = [target] if isinstance(target, str) else target
        # The words that resume a run, but for its id. None if its code is not known.
        self._running = ["run", *target] if target else None

    def note_in(self, store: StoreProtocol, run_id: str) -> None:
        """For the commands that have only the store, and should print this one."""
        started = {"folder": _folder(), "words": [_as_text(w) for w in self._running or ()]}
        if self._running and store.get_summary(run_id, _STARTED) != started:
            store.put_summary(run_id, _STARTED, started)

    def as_started(self, store: StoreProtocol, run_id: str) -> NextSteps:
        """With the run's own target, if that was given in this folder. Its paths are relative."""
        started, twin = store.get_summary(run_id, _STARTED), copy(self)
        if self._running is None and started and started["folder"] == _folder():
            twin._running = [unquote(word, errors="surrogateescape") for word in started["words"]]
        return twin

    def command(self, *words: str) -> str:
        return shlex.join([*self._program, *words, *self._store])

    def deciding(self, request: Request) -> list[str]:
        """The first is never one that may repeat an effect."""
        last = "retry" if request.kind == "unknown" else None
        return [
            self.command(action, request.id, *_to_fill_in(request, action))
            for action in sorted(request.actions, key=lambda action: action == last)
        ]

    def releasing(self, tag: str, only: str | None = None) -> str:
        which = [] if only is None else _option("--only", only)
        if tag.startswith("-"):
            return f"{self.command('release', *which)} -- {shlex.quote(tag)}"
        return self.command("release", tag, *which)

    def forking(self, run_id: str, redo: list[str]) -> str:
        again = [word for step in redo for word in _option("--redo", step)]
        target = self._running[1:] if self._running and self._running[0] == "run" else ["TARGET"]
        if run_id.startswith("-"):
            return f"{self.command('fork', *target, *again)} -- {shlex.quote(run_id)}"
        return self.command("fork", *target, run_id, *again)

    def resuming(self, run_id: str, *more: str) -> str:
        words = self._running or ["run", "TARGET"]
        return self.command(*words, *_option("--run-id", run_id), *more)

    def known_resuming(self, run_id: str) -> str | None:
        return self.resuming(run_id) if self._running else None
