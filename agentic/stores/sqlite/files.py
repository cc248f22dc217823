"""A process's hold on a store's three files: the database, its log and the log's index.

While it lasts, no SQLite takes itself for the last user and deletes the log. It notices files that
are deleted or replaced, and keeps out a process that would use the database with another log.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from hashlib import sha256
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.sqlite import connection as waits
from agentic.stores.sqlite.access import Access
from agentic.stores.sqlite.connection import Connection, busy
from agentic.stores.sqlite.format import format_of, read_stamp
from agentic.stores.sqlite.locks import Identity, Kind, Locks, identity_of, is_in_use, open_locks

# Every SQLite connection shares these bytes of the database, and this one of the index.
_SQLITE_USES_DATABASE = (0x40000002, 510)
_SQLITE_USES_INDEX = (128, 1)
# Our own bytes lie far past a file's end, and are part of the format. Claims have those from 2**62.
_OPENING = 2**60
# Each user shares one byte of this range, which stands for the three files that it uses.
_USERS = 2**61
_USERS_END = _USERS + 2**56 + 2

LOG_PAGES = 1024
_PIECE_BYTES = 65536
_LEAST_LOG_BYTES = 4 * _PIECE_BYTES


class Files:
    """Made and closed under `guard`."""

    def __init__(self, path: Path, identity: Identity) -> None:
        self.path = path
        self._names = (str(path), f"{path}-wal", f"{path}-shm")
        self._problem: str | None = None
        self._is_overwritten = False
        self._version: object = None
        self._checkpoints: int | None = None
        # The bytes of the database that this process has claimed.
        self.claimed: set[int] = set()
        with ExitStack() as undo:
            self.locks = open_locks(self._names[0], identity)
            undo.callback(self.locks.close)
            self._wait(self.locks, "alone", _OPENING, 1)
            self._wait(self.locks, "shared", *_SQLITE_USES_DATABASE)
            self._refuse_alias()
            self._refuse_other_files()
            connection = Connection(path)
            undo.callback(connection.close)
            undo.callback(self.locks.free, *_SQLITE_USES_DATABASE)
            self._open_log(connection)
            self._log = os.open(self._names[1], os.O_RDWR)
            undo.callback(os.close, self._log)
            self._index = open_locks(self._names[2], identity_of(Path(self._names[2]).stat()))
            undo.callback(self._index.close)
            self._identities = [identity, identity_of(os.fstat(self._log)), self._index.identity]
            self._wait(self._index, "shared", *_SQLITE_USES_INDEX)
            for locks in (self.locks, self._index):
                self._wait(locks, "shared", _byte_of(self._identities), 1)
            self.locks.free(_OPENING)
            undo.pop_all()
        self.access = Access(self._index)
        self.first_connection = connection

    def _wait(self, locks: Locks, kind: Kind, start: int, length: int) -> None:
        if not locks.take(kind, start, length, waits.PATIENCE_SECONDS):
            raise busy(self.path)

    def _refuse_alias(self) -> None:
        """Even an idle store has a log under its own name, which a hard link does not lead to."""
        if self.path.stat().st_nlink > 1 and (stamp := read_stamp(self.path)):
            refuse_second_name(self.path, Path(os.fsdecode(stamp.home)))

    def _refuse_other_files(self) -> None:
        found = [_identity_at(name) for name in self._names]
        byte = _byte_of(found)

        def has_other_users(locks: Locks) -> bool:
            below, above = (_USERS, byte - _USERS), (byte + 1, _USERS_END - byte - 1)
            return not (locks.is_free(*below) and locks.is_free(*above))

        if has_other_users(self.locks) or (found[2] and is_in_use(found[2])):
            raise in_use_otherwise(self.path)
        if found[2]:
            # The last user may be removing it.
            with (
                suppress(FileNotFoundError),
                closing(open_locks(self._names[2], found[2])) as index,
            ):
                if has_other_users(index):
                    raise in_use_otherwise(self.path)

    def _open_log(self, connection: Connection) -> None:
        format_of(connection)
        if connection.rows("PRAGMA journal_mode") != [("wal",)]:
            # Under our lock in place of SQLite's, which a task could drop.
            self._wait(self.locks, "alone", *_SQLITE_USES_DATABASE)
            with closing(Connection(self.path, takes_locks=False)) as alone:
                # A commit syncs a page of each index, so small pages make it quicker.
                alone.run("PRAGMA page_size = 2048")
                alone.rows("PRAGMA locking_mode = EXCLUSIVE")
                alone.rows("PRAGMA journal_mode = WAL")
            self._wait(self.locks, "shared", *_SQLITE_USES_DATABASE)
            format_of(connection)
        [(self.page_bytes,)] = connection.rows("PRAGMA page_size")

    def connect(self) -> Connection:
        """SQLite opens the files by name, so it must not meet others there."""
        try:
            for which in range(3):
                self._status(which)
        except OSError as error:
            raise cannot_use(self.path, error) from error
        return Connection(self.path)

    def check(self, with_index: bool = False) -> None:
        """Raises unless the names still lead to our files.

        For a reader or the writer, as no checkpoint may be under way.
        """
        self.check_content(self._status(0))
        if with_index:
            self._status(2)
        if self._name_of_log() != self._names[1]:
            self._status(1)

    def _name_of_log(self) -> str | None:
        """Where the open log is now, if the system says.

        After a `stat`, Linux gives the next write a new time, which makes its sync a third slower.
        """
        try:
            return os.readlink(f"/proc/self/fd/{self._log}")  # noqa: PTH115
        except OSError:
            return None

    def log_status(self) -> os.stat_result:
        return os.fstat(self._log)

    def _status(self, which: int) -> os.stat_result:
        if self._problem is None:
            name = self._names[which]
            try:
                if identity_of(status := os.stat(name)) == self._identities[which]:  # noqa: PTH116
                    return status
                self._problem = f"{name} was replaced"
            except (FileNotFoundError, NotADirectoryError):
                self._problem = f"{name} was deleted or moved"
        raise self._lost()

    def check_content(self, status: os.stat_result | None = None) -> None:
        """A file that was copied over ours has another file's stamp, or an earlier one."""
        if status is None:
            if _identity_at(self._names[0]) != self._identities[0]:
                return
            status = self.path.stat()
        if not self._is_overwritten and (status.st_mtime_ns, status.st_size) != self._version:
            stamp = read_stamp(self.path)
            found = stamp.checkpoints if stamp and stamp.inode == str(status.st_ino) else None
            # A file that is new here has yet to get its stamp.
            if self._checkpoints is None or (found is not None and found >= self._checkpoints):
                self._checkpoints, self._version = found, (status.st_mtime_ns, status.st_size)
            else:
                self._is_overwritten, self._problem = True, f"{self.path} was overwritten"
        if self._is_overwritten:
            raise self._lost()

    def _lost(self) -> StoreError:
        return StoreError(
            f"cannot use the store any more: {self._problem} while it was open; close it in every "
            "process, then open it again. Delete, move or restore a store only while it is closed"
        )

    @property
    def is_lost(self) -> bool:
        return self._problem is not None

    def log_bytes(self) -> int:
        return os.lseek(self._log, 0, os.SEEK_END)

    def lengthen_log(self) -> None:
        """Fill the log up to the next power of two with zeros, which SQLite takes for no frames.

        Syncing a write that lengthens a file takes twice as long. Needs the write lock.
        """
        with suppress(OSError):
            end = self.log_bytes()
            size = max(_LEAST_LOG_BYTES, 1 << (end - 1).bit_length())
            # Linux caches one long write as one block, and then goes through it all at each commit.
            while end < min(size, LOG_PAGES * self.page_bytes):
                end += os.write(self._log, bytes(_PIECE_BYTES - end % _PIECE_BYTES))

    def close(self, close_connections: Callable[[], None]) -> None:
        if self._is_overwritten:
            # Our log would damage the file that is there now.
            with suppress(OSError):
                os.ftruncate(self._log, 0)
        else:
            # So that SQLite removes the log, if nobody else has the store open.
            self._index.free(0, 0)
            self.locks.free(0, 0)
        close_connections()
        os.close(self._log)
        self._index.close()
        self.locks.close()

    def drop(self) -> None:
        """In a forked child."""
        os.close(self._log)


def _identity_at(name: str) -> Identity | None:
    try:
        return identity_of(Path(name).stat())
    except (FileNotFoundError, NotADirectoryError):
        return None


def _byte_of(identities: list[Identity] | list[Identity | None]) -> int:
    # Without the devices, which containers may number differently.
    inodes = [identity and identity[1] for identity in identities]
    return _USERS + 1 + int.from_bytes(sha256(repr(inodes).encode()).digest()[:7])


def refuse_second_name(path: Path, home: Path) -> None:
    """A folder may have two paths, and a file system may ignore case: neither gives another log."""
    with suppress(OSError):
        is_same_entry = path.parent.samefile(home.parent) and (
            path.name == home.name
            or not {path.name, home.name} <= {each.name for each in path.parent.iterdir()}
        )
        if path.samefile(home) and not is_same_entry:
            raise StoreError(
                f"{path} is a hard link to the store {home}, and using both names would damage "
                f"it; open {home}, or make a store of your own with `agentic backup`"
            )


def in_use_otherwise(path: Path) -> StoreError:
    return StoreError(
        f"cannot open the store {path}: it is open under another name, or one of its files was "
        "deleted or replaced while it was open; close it in every process, then open it again"
    )


def cannot_use(path: Path, error: OSError) -> StoreError:
    return StoreError(
        f"cannot use the store {path}: {error.strerror}; check that you may write to its files, "
        "that they are on a local disk, and the limit on open files; then open it again"
    )
