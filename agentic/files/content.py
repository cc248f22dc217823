"""The bytes of a large value, wherever they are, read a chunk at a time."""

from __future__ import annotations

import hashlib
import io
import os
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, Protocol

from agentic.errors import NotFound
from agentic.posix import IS_POSIX
from agentic.stores.files import CHUNK_BYTES, chunk_count, damaged


class Content(ABC):
    digest: str
    size: int

    @abstractmethod
    def chunk(self, n: int) -> bytes: ...

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self))

    def chunks(self) -> Iterator[bytes]:
        """All of them. In place of the last it raises, if they do not match the digest."""
        return iter(partial(_Reader(self).read, CHUNK_BYTES), b"")

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (b"".join(self.chunks()),)


class InMemory(Content):
    def __init__(self, data: bytes) -> None:
        self.digest, self.size = hashlib.sha256(data).hexdigest(), len(data)
        self._data = data

    def chunk(self, n: int) -> bytes:
        return self._data[n * CHUNK_BYTES : (n + 1) * CHUNK_BYTES]


class _OnDisk(Content):
    """In a temporary file with no name, which not even a killed process leaves behind."""

    def __init__(self, file: Any) -> None:
        file.seek(0)
        self.digest, self.size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        self._file, self._lock = file, threading.Lock()
        weakref.finalize(self, file.close)

    def chunk(self, n: int) -> bytes:
        if IS_POSIX:  # where a forked child shares the file's position
            return os.pread(self._file.fileno(), CHUNK_BYTES, n * CHUNK_BYTES)
        with self._lock:
            self._file.seek(n * CHUNK_BYTES)
            return bytes(self._file.read(CHUNK_BYTES))


def written(write: Callable[[IO[bytes]], object]) -> Content:
    """What the function writes, kept in this process until a store has it."""
    file = tempfile.TemporaryFile(prefix="agentic-file-")  # noqa: SIM115
    try:
        write(file)
        if file.seek(0, os.SEEK_END) > CHUNK_BYTES:
            return _OnDisk(file)
        file.seek(0)
        with file:
            return InMemory(file.read())
    except BaseException:
        file.close()
        raise


class ChunkSource(Protocol):
    def get_chunk(self, digest: str, n: int) -> bytes | None: ...


class Stored(Content):
    def __init__(self, source: ChunkSource | None, digest: str, size: int) -> None:
        self.digest, self.size = digest, size
        self.source = source

    def chunk(self, n: int) -> bytes:
        if self.source is None:
            raise NotFound("outside a run, open a file's reference with Runs(store).file(...)")
        if (data := self.source.get_chunk(self.digest, n)) is None:
            raise no_such_file(self.digest)
        if len(data) != min(CHUNK_BYTES, self.size - n * CHUNK_BYTES):
            raise damaged(self.digest)
        return data


def no_such_file(digest: str) -> NotFound:
    return NotFound(f"this store has no file {digest}; it goes with the last run that names it")


class _Reader(io.RawIOBase):
    """It checks the hash as long as each new chunk is the next."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._position = self._hashed = 0
        self._n, self._chunk = -1, b""
        self._hash = hashlib.sha256()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._content.size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of a file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._content.size:
            return 0
        n, start = divmod(self._position, CHUNK_BYTES)
        if n != self._n:
            self._chunk, self._n = self._checked(n), n
        part = memoryview(self._chunk)[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def _checked(self, n: int) -> bytes:
        content = self._content
        data = content.chunk(n)
        if n == self._hashed:
            self._hash.update(data)
            self._hashed += 1
        if self._hashed == chunk_count(content.size) and self._hash.hexdigest() != content.digest:
            raise damaged(content.digest)
        return data
