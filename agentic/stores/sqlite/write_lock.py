"""The processes that write to one SQLite file take turns, in the order that they came.

A turn outlasts SQLite's own lock, which ends before a commit's checkpoint. Before 3.51.3, SQLite
can lose commits if another connection writes during a checkpoint.
"""

from contextlib import ExitStack, closing
from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.file_locks import LockFile, cannot_lock, lock_folder
from agentic.stores.sqlite import connection as sqlite_connection
from agentic.stores.sqlite.connection import pauses

# How long a process that is suspended while first in line can delay each write.
_QUEUE_SECONDS = 5.0
_AT_ONCE = LOCK_EX | LOCK_NB


class Turns:
    """For one thread at a time."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._files: tuple[LockFile, LockFile] | None = None

    def take(self) -> None:
        try:
            if self._files is None or self._files[0].descriptor < 0:
                self._files = self._open()
            queue, turn = self._files
            # Whoever is first in line holds the queue, so the last writer cannot slip back in.
            try:
                flock(queue.descriptor, _AT_ONCE)
                flock(turn.descriptor, _AT_ONCE)
            except BlockingIOError:
                self._wait(queue, turn)
            finally:
                flock(queue.descriptor, LOCK_UN)
        except OSError as error:
            raise cannot_lock(self._database, error) from error

    def end(self) -> None:
        if self._files is not None and (descriptor := self._files[1].descriptor) >= 0:
            flock(descriptor, LOCK_UN)

    def close(self) -> None:
        for file in self._files or ():
            file.close()

    def _open(self) -> tuple[LockFile, LockFile]:
        folder = lock_folder(self._database)
        with ExitStack() as undo:
            files = (
                undo.enter_context(closing(LockFile(folder / "queue"))),
                LockFile(folder / "turn"),
            )
            undo.pop_all()
        return files

    def _wait(self, queue: LockFile, turn: LockFile) -> None:
        _lock_within(queue, _QUEUE_SECONDS)
        if not _lock_within(turn, sqlite_connection.PATIENCE_SECONDS):
            raise StoreError(f"cannot use the store {self._database}: {sqlite_connection.KEPT}")


def _lock_within(file: LockFile, seconds: float) -> bool:
    return file.lock() or any(file.lock() for _ in pauses(seconds))
