"""The SQLite file: how one is recognised and set up."""

import os
import sqlite3
import stat
from pathlib import Path
from typing import NamedTuple

from agentic.errors import StoreError
from agentic.posix import require_posix
from agentic.stores.sqlite.connection import Connection, peek
from agentic.stores.sqlite.migrations import STEPS

APPLICATION_ID = 0x41474E54  # "AGNT"
FORMAT_VERSION = len(STEPS)
ADVANCE_STAMP = "UPDATE store SET checkpoints = checkpoints + 1"

_SMALLEST_DATABASE = 512


class Stamp(NamedTuple):
    """The inode and path that a store was last opened at, and how far its file had got."""

    inode: str
    checkpoints: int
    home: bytes


def read_stamp(path: Path) -> Stamp | None:
    rows = peek(path, "SELECT inode, checkpoints, home FROM store")
    return Stamp(*rows[0]) if rows else None


def ensure_file(path: Path) -> os.stat_result:
    """Create the file, private to its owner, or refuse what can be no database."""
    require_posix("a SQLite store", "a postgresql:// URL or MemoryStore()", StoreError)
    try:
        if not path.exists():
            for folder in reversed([each for each in path.parents if not each.exists()]):
                folder.mkdir(mode=0o700, exist_ok=True)
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        found = path.stat()
        if stat.S_ISDIR(found.st_mode):
            raise StoreError(
                f"the store path {path} is a directory; name a file, such as {path / 'agentic.db'}"
            )
        # SQLite would take a file of one byte for an empty database, and overwrite it.
        if not stat.S_ISREG(found.st_mode) or 0 < found.st_size < _SMALLEST_DATABASE:
            raise StoreError(f"{path} is not a SQLite database; give the store another path")
        if found.st_size == 0:
            path.chmod(0o600)
    except OSError as error:
        raise StoreError(
            f"cannot open the store {path}: {error.strerror}; "
            "choose a path in a folder that you can write to"
        ) from error
    return found


def migrate(connection: Connection) -> None:
    """In a write transaction. Another process may have done the work while we waited for that."""
    if steps := STEPS[format_of(connection) :]:
        # A statement ends with its step, or at a semicolon that ends a line.
        for statement in ";\n".join(steps).split(";\n"):
            connection.run(statement)
        connection.run(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.run(f"PRAGMA user_version = {FORMAT_VERSION}")


def format_of(connection: Connection) -> int:
    """0 for an empty database. Refuses one that this release must not touch."""
    if sqlite3.sqlite_version_info < (3, 37):
        raise StoreError(
            f"this Python has SQLite {sqlite3.sqlite_version}; use one with 3.37 or later"
        )
    [(application, version, objects)] = connection.rows(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    )
    if application == version == objects == 0:
        return 0
    if application != APPLICATION_ID or version < 1:
        raise StoreError(
            f"{connection.name} is another program's SQLite database, not an agentic store; "
            "give the store another path"
        )
    if version > FORMAT_VERSION:
        raise StoreError(
            f"the store {connection.name} has format {version}, newer than format "
            f"{FORMAT_VERSION}, which this release reads; upgrade agentic-plans"
        )
    return int(version)
