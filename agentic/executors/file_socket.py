"""A run's files for the processes of a pool, which has no connection back to the driver.

They ask over a local socket that only this user can open, and only with this process's key.
"""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any
from weakref import WeakValueDictionary

from agentic.errors import AgenticError, StoreError
from agentic.files.run_files import RunFiles
from agentic.posix import at_fork


@dataclass
class _Asker:
    address: Any
    key: bytes
    run: bytes

    def __call__(self, *question: Any) -> Any:
        try:
            with Client(self.address, authkey=self.key) as connection:
                connection.send((self.run, question))
                answer = connection.recv()
        except (OSError, EOFError) as error:
            raise AgenticError(
                f"this process cannot reach its run's files ({error}); the run has stopped, or "
                "its executor is on another machine, for which there is DaskExecutor"
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer


class _Server:
    def __init__(self) -> None:
        self._start_afresh()
        at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._key = os.urandom(32)
        self._listener: Listener | None = None
        self._runs: WeakValueDictionary[bytes, RunFiles] = WeakValueDictionary()

    def offer(self, files: RunFiles) -> RunFiles:
        """The same files, in a form that can be sent to another process."""
        with self._lock:
            if self._listener is None:
                self._listener = Listener(backlog=128, authkey=self._key)
                threading.Thread(target=self._accept, name="agentic-files", daemon=True).start()
            self._runs[files.token] = files
            return RunFiles(_Asker(self._listener.address, self._key, files.token))

    def _accept(self) -> None:
        while self._listener is not None:
            with suppress(AuthenticationError, EOFError, ConnectionError):
                asker = self._listener.accept()
                threading.Thread(target=self._answer, args=(asker,), daemon=True).start()

    def _answer(self, asker: Connection[Any, Any]) -> None:
        with asker, suppress(EOFError, OSError):
            token, question = asker.recv()
            try:
                if (files := self._runs.get(token)) is None:
                    raise StoreError("the run has stopped, so its files are out of reach")
                answer = files.ask(*question)
            except Exception as error:
                answer = error
            asker.send(answer)


offer = _Server().offer
