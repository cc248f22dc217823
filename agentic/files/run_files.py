"""A run's way to the files in its store, from its own process or from another."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any, cast

from agentic.errors import OutputError, Problem, StoreError
from agentic.files.content import Content
from agentic.files.references import KEY, Held, digests_in, held, references_in
from agentic.stores import StoreLike, open_store
from agentic.stores.files import FileStore
from agentic.strict_json import format_path

# Takes the name of a method of `FileStore` and its arguments, but for the trace's id.
Ask = Callable[..., Any]

_OF_TRACE = ("keep_file", "files_of")
_OF_FILE = ("put_chunk", "finish_file", "file_size", "get_chunk")


class RunFiles:
    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        # The digests of the files that the run is known to have.
        self._kept: set[str] = set()

    @classmethod
    def of(cls, store: object, run_id: str) -> RunFiles:
        def ask(name: str, *arguments: Any) -> Any:
            assert name in _OF_TRACE + _OF_FILE
            method = getattr(as_file_store(store), name)
            return method(run_id, *arguments) if name in _OF_TRACE else method(*arguments)

        return cls(ask)

    @classmethod
    def after_run(cls, store: StoreLike, run_id: str) -> RunFiles:
        """For values that outlive the run. The store is opened again if one of them is read."""
        opened = cache(lambda: cls.of(open_store(store, create=False), run_id))
        return cls(lambda *question: opened().ask(*question))

    @cached_property
    def token(self) -> bytes:
        """What another process calls these."""
        return os.urandom(16)

    def get_chunk(self, digest: str, n: int) -> bytes | None:
        return cast(bytes | None, self.ask("get_chunk", digest, n))

    def has(self, digest: str) -> bool:
        return digest in self._kept or self.ask("file_size", digest) is not None

    def put(self, content: Content) -> None:
        digest = content.digest
        if digest not in self._kept and not self.ask("keep_file", digest):
            for n, chunk in enumerate(content.chunks()):
                self.ask("put_chunk", digest, n, chunk)
            self.ask("finish_file", digest, content.size)
        self._kept.add(digest)

    def keep(self, value: Any) -> None:
        """Store the bytes that this process holds for the value, ahead of the record with it."""
        for digest in digests_in(value) if held else ():
            if (found := held.get(digest)) is not None:
                self.put(found.content)

    def foreign(self, value: Any, given: Any) -> list[Problem]:
        """The references, as plain data, to files that are neither in `given` nor the run's."""
        found = [(path, r[KEY]) for path, r in references_in(value) if type(r[KEY]) is not Held]
        spelled = {digest for _, digest in found} - self._kept
        if spelled and (spelled := spelled.difference(digests_in(given))):
            self._kept.update(self.ask("files_of"))
            spelled -= self._kept
        fix = "spells out a reference to a file that this run does not have; give a File"
        return [Problem(format_path(path), fix) for path, digest in found if digest in spelled]

    def keep_output(self, output: Any, parameters: Any) -> None:
        """`keep`, and let go of the bytes. A reference as plain data must be the run's own."""
        if not (found := references_in(output)):
            return
        if problems := self.foreign(output, parameters):
            raise OutputError("the output is not valid", problems)
        for _, reference in found:
            if type(digest := reference[KEY]) is Held:
                self.put(digest.content)
                reference[KEY] = str(digest)


def as_file_store(store: object) -> FileStore:
    if not hasattr(store, "keep_file"):
        raise StoreError(
            f"a {type(store).__name__} cannot hold files; give it the methods of "
            "agentic.stores.FileStore, or use SQLite or PostgreSQL"
        )
    return cast(FileStore, store)


_current: ContextVar[RunFiles | None] = ContextVar("agentic.files", default=None)


def current_files() -> RunFiles | None:
    return _current.get()


class opening_from:
    """A block in which references are opened from these files."""

    __slots__ = ("_files", "_token")

    def __init__(self, files: RunFiles | None) -> None:
        self._files = files

    def __enter__(self) -> None:
        self._token = _current.set(self._files)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
