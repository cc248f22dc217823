"""Claims between the processes of one machine: each is a lock on one byte of the database file.

So there is no other file to delete, and every name of the database leads to the same claims.
"""

from hashlib import sha256

from agentic.stores.claims import claim_lost
from agentic.stores.protocol import Claim
from agentic.stores.sqlite.files import Files, cannot_use
from agentic.stores.sqlite.locks import guard
from agentic.stores.sqlite.pool import FilePool

# Part of the format. Two names that share a byte, by a chance of 1 in 2**61, wait for each other.
_FIRST_BYTE = 2**62


def _byte_of(run_id: str) -> int:
    return _FIRST_BYTE + (int.from_bytes(sha256(run_id.encode()).digest()[:8]) >> 3)


class FileClaims:
    """Those of one store object."""

    def __init__(self, pool: FilePool) -> None:
        self._pool = pool
        self._held: set[_FileClaim] = set()

    def take(self, run_id: str, store: object) -> Claim | None:
        byte = _byte_of(run_id)
        with guard:
            files = self._pool.held_files()
            try:
                if byte in files.claimed or not files.locks.take("alone", byte):
                    return None
            except OSError as error:
                raise cannot_use(files.path, error) from error
            claim = _FileClaim(self, files, byte, store)
            files.claimed.add(byte)
            self._held.add(claim)
        return claim

    def is_held(self, run_id: str) -> bool:
        byte = _byte_of(run_id)
        with guard:
            files = self._pool.held_files()
            try:
                return byte in files.claimed or files.locks.is_held(byte)
            except OSError as error:
                raise cannot_use(files.path, error) from error

    def check(self, claim: Claim) -> None:
        # In a forked child, the files are others.
        if not (
            isinstance(claim, _FileClaim)
            and claim in self._held
            and claim.files is self._pool.files
        ):
            raise claim_lost()

    def release(self, claim: "_FileClaim") -> None:
        with guard:
            if claim in self._held:
                self._held.remove(claim)
                if claim.files is self._pool.files:
                    claim.files.claimed.remove(claim.byte)
                    claim.files.locks.free(claim.byte)

    def release_all(self) -> None:
        for claim in list(self._held):
            claim.release()


class _FileClaim:
    __slots__ = ("_claims", "_store", "byte", "files")

    def __init__(self, claims: FileClaims, files: Files, byte: int, store: object) -> None:
        self._claims = claims
        self.files = files
        self.byte = byte
        # A store that nothing refers to closes, which would end the claim.
        self._store = store

    def release(self) -> None:
        self._claims.release(self)
