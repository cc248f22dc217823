"""The commands that a person can paste to move a run on."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from agentic.stores.url import is_meant_for_postgres, parse_url

if TYPE_CHECKING:
    from agentic.journal.request import Request
    from agentic.stores import StoreLike


def _program() -> list[str]:
    if shutil.which("agentic"):
        return ["agentic"]
    if Path(sys.argv[0]).stem == "agentic":
        return [sys.argv[0]]
    return [sys.executable, "-m", "agentic"]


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
        self._target = target if isinstance(target, list) else [target or "TARGET"]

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
        if run_id.startswith("-"):
            return f"{self.command('fork', *self._target, *again)} -- {shlex.quote(run_id)}"
        return self.command("fork", *self._target, run_id, *again)

    def resuming(self, run_id: str, *more: str) -> str:
        return self.command("run", *self._target, *_option("--run-id", run_id), *more)
