"""Bringing a file to this release's format, safely beside a process of an older one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentic.errors import StoreError
from agentic.posix import IS_POSIX
from agentic.stores.sqlite.connection import Connection
from agentic.stores.sqlite.format import FORMAT_VERSION, format_of, migrate

if IS_POSIX:
    import fcntl


def is_ready(connection: Connection, path: Path, inode: int) -> bool:
    if format_of(connection) != FORMAT_VERSION:
        return False
    return connection.rows("SELECT home, inode FROM store") == [(os.fsencode(path), str(inode))]


def make_ready(connection: Connection, path: Path, inode: int) -> None:
    """Needs the write lock."""
    with _without_older_processes(path):
        connection.run("BEGIN IMMEDIATE")
        migrate(connection)
        connection.run("UPDATE store SET home = ?, inode = ?", (os.fsencode(path), str(inode)))
        connection.run("COMMIT")


@contextmanager
def _without_older_processes(path: Path) -> Iterator[None]:
    """Up to format 3, writers and drivers locked files in a folder, which this then removes."""
    folder = Path(f"{path}-locks")
    files = [*folder.glob("turn"), *folder.glob("queue"), *folder.glob("*.claim")]
    with ExitStack() as held:
        for file in files:
            try:
                with ExitStack() as tested:
                    # Holding the writers' lock keeps a driver that comes now from starting a task.
                    stack = held if file.name == "turn" else tested
                    fcntl.flock(stack.enter_context(file.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except FileNotFoundError:
                continue
            except BlockingIOError:
                raise StoreError(
                    f"the store {path} is in use by an older release of agentic, which must not "
                    "run beside this one; stop that process, then try again"
                ) from None
        yield
    with suppress(OSError):
        for file in files:
            file.unlink(missing_ok=True)
        folder.rmdir()
