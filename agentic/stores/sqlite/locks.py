"""Locks on bytes of a file, which end with the process and with nothing else that it does.

A process loses its POSIX locks on a file when it closes any descriptor of it, as a task does that
copies the store. These locks stay, and other programs' SQLite sees them as it sees its own.
"""

import errno
import os
import struct
import sys
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Literal, TypeAlias

from agentic.posix import IS_POSIX
from agentic.stores.sqlite.connection import pauses

if IS_POSIX:
    import fcntl

Kind: TypeAlias = Literal["shared", "alone", "free"]
Identity: TypeAlias = tuple[int, int]

# Linux has locks that belong to one open file. Elsewhere a keeper process holds POSIX locks.
HAS_OPEN_FILE_LOCKS = sys.platform == "linux"
# By number, since a Python that was built on an old C library lacks the names.
_F_OFD_GETLK, _F_OFD_SETLK = 36, 37
_FLOCK = struct.Struct("hhqqi0q")
_TYPES = {"shared": 0, "alone": 1, "free": 2}

# Guards what a process knows of its stores' files. A fork takes it too.
guard = threading.RLock()
_in_use: dict[Identity, "Locks"] = {}


def identity_of(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def is_in_use(identity: Identity) -> bool:
    return identity in _in_use


def open_locks(path: str, identity: Identity) -> "Locks":
    """For a file that is not in use, under `guard`."""
    locks = _in_use[identity] = (_OwnLocks if HAS_OPEN_FILE_LOCKS else _KeptLocks)(path, identity)
    return locks


def drop_inherited() -> None:
    """In a forked child, which would keep a dead parent's locks alive."""
    for locks in _in_use.values():
        locks.drop()
    _in_use.clear()
    while _OwnLocks.spare:
        os.close(_OwnLocks.spare.popitem()[1])
    if _KeptLocks.keeper is not None:
        _KeptLocks.keeper.hang_up()


class Locks(ABC):
    """One process's locks on one file. They do not exclude its own threads."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity

    @abstractmethod
    def _set(self, kind: Kind, start: int, length: int) -> None: ...

    @abstractmethod
    def _close(self) -> None: ...

    @abstractmethod
    def drop(self) -> None:
        """Let go of the file, and leave its locks to the parent process."""

    @abstractmethod
    def confirm(self) -> None:
        """Raises `OSError` if the locks have ended."""

    def take(self, kind: Kind, start: int, length: int = 1, seconds: float = 0) -> bool:
        try:
            self._set(kind, start, length)
        except (BlockingIOError, PermissionError):
            return bool(seconds) and any(self.take(kind, start, length) for _ in pauses(seconds))
        return True

    def free(self, start: int, length: int = 1) -> None:
        """A length of 0 has no end."""
        with suppress(OSError):  # Then they have ended already.
            self._set("free", start, length)

    def is_free(self, start: int, length: int) -> bool:
        """Of bytes that this process has not locked."""
        if is_free := self.take("alone", start, length):
            self.free(start, length)
        return is_free

    def is_held(self, byte: int) -> bool:
        """By another process, and for it alone."""
        if is_free := self.take("shared", byte):
            self.free(byte)
        return not is_free

    def close(self) -> None:
        self.free(0, 0)
        del _in_use[self.identity]
        self._close()


class _OwnLocks(Locks):
    # Closing one would end the POSIX locks of the application's own connections to the file.
    # So it stays open while anyone has a lock there.
    spare: dict[Identity, int] = {}  # noqa: RUF012

    def __init__(self, path: str, identity: Identity) -> None:
        super().__init__(identity)
        spare = self.spare.pop(identity, None)
        self._descriptor = os.open(path, os.O_RDWR) if spare is None else spare
        if identity_of(os.fstat(self._descriptor)) != identity:
            self.drop()
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    def _set(self, kind: Kind, start: int, length: int) -> None:
        fcntl.fcntl(self._descriptor, _F_OFD_SETLK, _FLOCK.pack(_TYPES[kind], 0, start, length, 0))

    def is_held(self, byte: int) -> bool:
        found = fcntl.fcntl(self._descriptor, _F_OFD_GETLK, _FLOCK.pack(0, 0, byte, 1, 0))
        return bool(_FLOCK.unpack(found)[0] != _TYPES["free"])

    def _close(self) -> None:
        self.spare[self.identity], self._descriptor = self._descriptor, -1
        whole = _FLOCK.pack(_TYPES["alone"], 0, 0, 0, 0)
        for identity, descriptor in list(self.spare.items()):
            with suppress(OSError):
                if _FLOCK.unpack(fcntl.fcntl(descriptor, _F_OFD_GETLK, whole))[0] == _TYPES["free"]:
                    os.close(self.spare.pop(identity))

    def drop(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        os.close(descriptor)

    def confirm(self) -> None:
        """They cannot have."""


class _Keeper:
    """The line to this process's `keeper.py`."""

    def __init__(self) -> None:
        import socket
        import subprocess
        from importlib.resources import files

        program = files(__package__).joinpath("keeper.py").read_text(encoding="utf-8")
        self._line, theirs = socket.socketpair()
        self._line.settimeout(None)
        self._replies = self._line.makefile("rb")
        self._asked = 0
        with theirs:
            theirs.settimeout(None)
            subprocess.run(
                [sys.executable, "-I", "-S", "-c", program],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                # Out of reach of the terminal's Ctrl-C, after which a driver still commits.
                start_new_session=True,
                check=False,
            )

    def ask(self, request: str) -> int:
        with guard:
            self._asked += 1
            with suppress(OSError):
                self._line.sendall(f"{self._asked} {request}\n".encode())
                # An interrupt may have left an earlier reply unread.
                for reply in self._replies:
                    number, result = map(int, reply.split())
                    if number == self._asked:
                        break
                else:
                    raise ConnectionError
                return result
        raise OSError(errno.EPIPE, "the helper process that holds its locks has ended")

    def is_alive(self) -> bool:
        try:
            return self.ask("ping") == 0
        except OSError:
            return False

    def hang_up(self) -> None:
        self._replies.close()
        self._line.close()


class _KeptLocks(Locks):
    keeper: _Keeper | None = None

    def __init__(self, path: str, identity: Identity) -> None:
        super().__init__(identity)
        if _KeptLocks.keeper is None or not _KeptLocks.keeper.is_alive():
            _KeptLocks.keeper = _Keeper()
        self._keeper = _KeptLocks.keeper
        self._descriptor = self._ask(f"open {os.fsencode(path).hex()} {identity[1]}")

    def _ask(self, request: str) -> int:
        if (result := self._keeper.ask(request)) < 0:
            raise OSError(-result, os.strerror(-result))
        return result

    def _set(self, kind: Kind, start: int, length: int) -> None:
        self._ask(f"{kind} {self._descriptor} {start} {length}")

    def _close(self) -> None:
        with suppress(OSError):
            self._ask(f"close {self._descriptor}")

    def drop(self) -> None:
        self._keeper.hang_up()

    def confirm(self) -> None:
        self._ask("ping")
