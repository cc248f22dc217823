"""What a store provides for large values: their bytes, in chunks, and who names them."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Protocol

from agentic.errors import StoreError
from agentic.stores.chain import Entry

# Part of the format: every chunk of a file but its last has this size.
CHUNK_BYTES = 1024 * 1024

# Inside a string these quotes would be escaped, so only a real key matches.
_REFERENCE = re.compile(r'[{,]"\$file":"([0-9a-f]{64})"')


class FileStore(Protocol):
    """What a store adds in order to hold files.

    A file is known by its SHA-256, and lasts until `delete_trace` of the last trace to name it.

    A trace names what it gave to `keep_file`, and each `{"$file": DIGEST}` in its records.
    """

    def keep_file(self, trace_id: str, digest: str) -> bool:
        """Make the trace name the file. Gives whether the store has it whole."""

    def put_chunk(self, digest: str, n: int, data: bytes) -> None:
        """Add chunk `n`, from 0, of a file that was kept. One that is there already stays."""

    def finish_file(self, digest: str, size: int) -> None:
        """From now on it is whole. Raises `StoreError` if a chunk is missing."""

    def file_size(self, digest: str) -> int | None:
        """None unless it is whole."""

    def get_chunk(self, digest: str, n: int) -> bytes | None:
        """The file's chunk of that number, or None if there is none."""

    def files_of(self, trace_id: str) -> list[str]:
        """The whole files that the trace names, sorted."""

    def empty_file_keepers(self, before_ms: int) -> list[str]:
        """The traces that have no record, and last named a file before then."""


def named_in(entries: Iterable[Entry]) -> list[str]:
    payloads = [entry.payload for entry in entries if '"$file"' in entry.payload]
    return sorted({found for text in payloads for found in _REFERENCE.findall(text)})


def chunk_count(size: int) -> int:
    return -(-size // CHUNK_BYTES)


class DamagedFile(StoreError):
    """Its bytes are missing, or are not those that were stored."""


def require_whole(store: FileStore, digest: str) -> None:
    if (size := store.file_size(digest)) is None:
        raise DamagedFile(f"the file {digest} is missing; restore it from a backup")
    found, length = sha256(), 0
    for n in range(chunk_count(size)):
        found.update(chunk := store.get_chunk(digest, n) or b"")
        length += len(chunk)
    if (found.hexdigest(), length) != (digest, size):
        raise damaged(digest)


def damaged(digest: str) -> DamagedFile:
    return DamagedFile(f"the file {digest} does not match its hash; restore it from a backup")


def unfinished(digest: str) -> StoreError:
    return StoreError(f"the file {digest} was not stored whole: its run was deleted meanwhile")
