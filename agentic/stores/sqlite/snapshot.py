"""A live SQLite store as it stands at one moment, written into a new SQLite file."""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.sqlite.format import format_of
from agentic.stores.sqlite.pool import FilePool


def write_snapshot(source: Path, file: Path) -> None:
    """The source is not opened as a store, which would bring an older format up to date."""
    not_a_store = StoreError(f"{source} is not an agentic store; name the right file")
    if not source.stat().st_size:
        raise not_a_store
    with ExitStack() as stack:
        pool = FilePool.join(source, upgrades=False)
        stack.callback(pool.leave)
        connection = pool.borrow()
        stack.callback(pool.give_back, connection)
        # The read holds one moment for the whole copy, and keeps no writer waiting.
        connection.run("BEGIN")
        if not format_of(connection):
            raise not_a_store
        try:
            with closing(sqlite3.connect(file)) as copy:
                connection._raw.backup(copy)
        except sqlite3.Error as error:
            raise StoreError(f"cannot back up {source}: {error}; check both disks") from error
