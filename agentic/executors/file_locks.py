"""Locked files that show other processes that this one lives. The system frees them on death.

These are `flock` locks, which belong to one open file: unlike POSIX record locks they exclude
other threads too, and survive a task that happens to open and close the same file.
"""

import fcntl
import os
import threading
from contextlib import suppress
from pathlib import Path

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

    __slots__ = ("descriptor", "path")

    def __init__(self, path: str | Path, flags: int = os.O_RDWR | os.O_CREAT) -> None:
        self.path = os.fspath(path)
        with _no_fork:
            self.descriptor = os.open(path, flags, 0o600)
            _open_files.add(self)

    def lock(self, how: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> bool:
        try:
            fcntl.flock(self.descriptor, how)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        with _no_fork, suppress(OSError):
            if (descriptor := self.descriptor) >= 0:
                self.descriptor = -1
                _open_files.remove(self)
                os.close(descriptor)
