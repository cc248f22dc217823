"""Claims on runs between the processes of one machine: a locked file for each, named after it."""

import fcntl
import os
from contextlib import closing, suppress
from pathlib import Path

from agentic.hashing import sha256
from agentic.stores.claims import claim_lost
from agentic.stores.file_locks import LockFile, cannot_lock, folder_of, lock_folder
from agentic.stores.protocol import Claim

_MOST_SPARES = 8


class FileClaims:
    """A store keeps a few spare files locked, and takes a free run by linking its name to one.

    That is quicker than making a file, and counting its names is quicker than following a path.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._folder = folder_of(database)
        self._held: dict[Claim, LockFile] = {}
        self._spares: list[LockFile] = []
        self._swept = False

    def __del__(self) -> None:
        self._discard_spares()

    def take(self, run_id: str) -> Claim | None:
        claim = _FileClaim(self, f"{self._folder}/{sha256(run_id.encode()).hex()[:40]}.claim")
        try:
            if not self._swept:
                self._sweep()
            file = self._link_spare(claim.path) or self._lock_guarded(claim.path)
        except OSError as error:
            raise cannot_lock(self._database, error) from error
        if file is None:
            return None
        self._held[claim] = file
        return claim

    def _link_spare(self, path: str) -> LockFile | None:
        """None if the name is taken, by the living or the dead, or if no link can be made."""
        spare = None
        try:
            if spare := self._spare():
                os.link(spare.path, path)
                if spare.has_two_names():
                    return spare
                # A copy has replaced the spare. Nobody holds that, as if its holder had died.
                spare.discard()
        except OSError as error:
            if spare and isinstance(error, FileExistsError):
                self._spares.append(spare)
            elif spare:
                spare.discard()
        return None

    def _spare(self) -> LockFile | None:
        try:
            spare = self._spares.pop()
        except IndexError:
            spare = None
        # In a forked child it is closed, and still the parent's.
        if spare is not None and spare.descriptor >= 0:
            return spare
        return _lock_in_place(f"{self._folder}/{os.urandom(8).hex()}.claim")

    def _lock_guarded(self, path: str) -> LockFile | None:
        """A sweep locks files to test them. With the folder locked, it passes for no holder."""
        with closing(LockFile(lock_folder(self._database), os.O_RDONLY)) as guard:
            guard.lock(fcntl.LOCK_SH)
            return _lock_in_place(path)

    def _sweep(self) -> None:
        """Remove the files of holders that were killed."""
        folder = lock_folder(self._database)
        with closing(LockFile(folder, os.O_RDONLY)) as guard:
            if guard.lock():
                for path in folder.iterdir():
                    if path.suffix == ".claim" and (file := _lock_in_place(path)):
                        file.discard()
                self._swept = True

    def check(self, claim: Claim) -> None:
        file = self._held.get(claim)
        if file is None or not isinstance(claim, _FileClaim):
            raise claim_lost()
        is_linked = file.path != claim.path and file.has_two_names()
        if not (is_linked or file.is_at(claim.path)):
            raise claim_lost()

    def release(self, claim: "_FileClaim") -> None:
        if (file := self._held.pop(claim, None)) is None:
            return
        if file.path != claim.path and file.unlink(claim.path) and len(self._spares) < _MOST_SPARES:
            self._spares.append(file)
        else:
            file.discard()

    def release_all(self) -> None:
        for claim in list(self._held):
            claim.release()
        self._discard_spares()

    def _discard_spares(self) -> None:
        with suppress(IndexError):
            while True:
                self._spares.pop().discard()


class _FileClaim:
    __slots__ = ("_claims", "path")

    def __init__(self, claims: FileClaims, path: str) -> None:
        self._claims = claims
        self.path = path

    def release(self) -> None:
        self._claims.release(self)


def _lock_in_place(path: str | Path) -> LockFile | None:
    while True:
        file = LockFile(path)
        kept = False
        try:
            if not file.lock():
                return None
            # The last holder may have removed the file between our opening and locking it.
            if kept := file.is_at(file.path):
                return file
        finally:
            if not kept:
                file.close()
