"""A live SQLite store as it stands at one moment, written into a new SQLite file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from agentic.errors import StoreError
from agentic.stores.sqlite.pool import Pool


def write_snapshot(source: Path, file: Path) -> None:
    """Through SQLite, since closing a plain descriptor would drop this process's locks.

    The source is not opened as a store, which would bring an older format up to date.
    """
    with closing(Pool(source)) as pool:
        connection = pool.borrow()
        try:
            # The read holds one moment for the whole copy, and keeps no writer waiting.
            connection.run("BEGIN")
            [(tables,)] = connection.rows(
                "SELECT count(*) FROM sqlite_schema WHERE name = 'traces'"
            )
            if not tables:
                raise StoreError(f"{source} is not an agentic store; name the right file")
            with closing(sqlite3.connect(file)) as copy:
                connection._raw.backup(copy)
        except sqlite3.Error as error:
            raise StoreError(f"cannot back up {source}: {error}; check both disks") from error
        finally:
            pool.give_back(connection)
