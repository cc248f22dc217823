"""Locks between processes, in a folder beside the SQLite file. The system frees them on death.

These are `flock` locks, which belong to one open file: unlike POSIX record locks they exclude
other threads too, and survive a task that happens to open and close the same file.
"""

import fcntl
import os
import threading
from contextlib import suppress
from pathlib import Path

from agentic.errors import StoreError

# A forked child shares its parent's open files, and would keep a dead parent's locks alive.
_open_files: set["LockFile"] = set()
_no_fork = threading.RLock()


def _close_inherited() -> None:
    for file in list(_open_files):
        file.close()
    _no_fork.release()


os.register_at_fork(
    before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_close_inherited
)


class LockFile:
    """An open file or folder, to lock. In a forked child it is closed: its descriptor is -1."""

    __slots__ = ("_identity", "descriptor", "path")

    def __init__(self, path: str | Path, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        self.path = os.fspath(path)
        with _no_fork:
            self.descriptor = os.open(path, flags, 0o600)
            _open_files.add(self)
        status = os.fstat(self.descriptor)
        self._identity = status.st_ino, status.st_dev

    def lock(self, how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> bool:
        try:
            fcntl.flock(self.descriptor, how)
        except BlockingIOError:
            return False
        return True

    def is_at(self, path: str) -> bool:
        """Whether the path still leads to this file, so that locking it excludes anyone."""
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return False
        return self.descriptor >= 0 and (status.st_ino, status.st_dev) == self._identity

    def has_two_names(self) -> bool:
        try:
            return os.fstat(self.descriptor).st_nlink == 2
        except OSError:
            return False  # It is closed.

    def unlink(self, path: str) -> bool:
        """Take this name from the file. False if it no longer has it, or keeps it."""
        try:
            if is_ours := self.is_at(path):
                os.unlink(path)  # noqa: PTH108
        except OSError:
            return False
        return is_ours

    def discard(self) -> None:
        with _no_fork:
            self.unlink(self.path)
            self.close()

    def close(self) -> None:
        with _no_fork, suppress(OSError):
            if (descriptor := self.descriptor) >= 0:
                self.descriptor = -1
                _open_files.remove(self)
                os.close(descriptor)


def folder_of(database: Path) -> str:
    return f"{database}-locks"


def lock_folder(database: Path) -> Path:
    folder = Path(folder_of(database))
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def cannot_lock(database: Path, error: OSError) -> StoreError:
    return StoreError(
        f"cannot make a lock file beside the store {database}: {error.strerror}; check that its "
        "folder exists and is writable, that the disk has room, and the limit on open files"
    )
