"""When commits move from the log into the database: as the log fills, and once writing stops."""

import threading
from collections.abc import Callable
from contextlib import suppress

from agentic.errors import StoreError
from agentic.stores.sqlite.connection import Connection
from agentic.stores.sqlite.files import Files
from agentic.stores.sqlite.format import ADVANCE_STAMP
from agentic.stores.sqlite.locks import guard

QUIET_SECONDS = 0.1


def checkpoint(files: Files, connection: Connection, *, empties_log: bool) -> bool:
    """For the writer, between transactions. False if a reader was in the way.

    It works on deleted files too, which saves the commits in a deleted log.
    """
    files.check_content()
    if not files.log_bytes():
        return True
    with files.access.without_readers() as is_alone:
        if not is_alone:
            return False
        connection.run(ADVANCE_STAMP)
        mode = "TRUNCATE" if empties_log else "PASSIVE"
        [(is_busy, frames, moved)] = connection.rows(f"PRAGMA wal_checkpoint({mode})")
    files.check_content()
    return not is_busy and frames == moved


class IdleWatch:
    """Empties the log once commits have stopped, so that the one file is the whole store.

    Its thread lives only until then, and is no daemon: a process that ends waits for it.
    """

    def __init__(self, empty_log: Callable[[], bool]) -> None:
        self._empty_log = empty_log
        self._commits = self._commits_moved = 0
        self._thread: threading.Thread | None = None
        self._stop = threading.Lock()

    def note_commit(self) -> bool:
        """False if there can be no thread, so that the caller has to empty the log."""
        with guard:
            self._commits += 1
            if self._thread is None and threading.main_thread().is_alive():
                # A lock, since setting an Event from a finalizer can deadlock.
                stop = threading.Lock()
                stop.acquire()
                thread = threading.Thread(
                    target=self._watch, args=(stop,), name="agentic-checkpoint", daemon=False
                )
                with suppress(RuntimeError):
                    thread.start()
                    self._thread, self._stop = thread, stop
            return self._thread is not None

    def note_leftovers(self) -> None:
        """The log holds commits of a process that was killed."""
        if self._thread is None:
            self.note_commit()

    def finish(self) -> None:
        with guard:
            if (thread := self._thread) is not None:
                self._thread = None
                self._stop.release()
        if thread is not None and thread is not threading.current_thread():
            thread.join(QUIET_SECONDS)
        self._move()

    def _watch(self, stop: threading.Lock) -> None:
        seen, pause = self._commits, QUIET_SECONDS
        while not stop.acquire(timeout=pause):
            is_exiting = not threading.main_thread().is_alive()
            if seen == self._commits or is_exiting:
                self._move()
                # Another program may be reading for a long time.
                pause = min(2 * pause, 10 * QUIET_SECONDS)
            else:
                pause = QUIET_SECONDS
            with guard:
                seen = self._commits
                if seen == self._commits_moved or is_exiting:
                    if self._thread is threading.current_thread():
                        self._thread = None
                    break
        else:
            return
        self._move()

    def _move(self) -> None:
        if (commits := self._commits) != self._commits_moved:
            # The commits are safe in the log, and the next caller meets the same error.
            with suppress(StoreError, OSError):
                if not self._empty_log():
                    return
            self._commits_moved = commits
