"""One adapter for each engine. Its `WAYS` names the ways in which it can run each kind of work.

A way is a generator, given the work and a path for the store. It builds the graph and opens the
store, yields the call that is timed, and afterwards checks its connection and closes it.
An adapter that needs a server also has a context manager, `running`.
"""

import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import require

Prepared = Iterator[Callable[[], object]]
_FULL = 2


def make_durable(connection: Any) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.execute("PRAGMA synchronous = FULL")
    cursor.close()


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, check_same_thread=False)
    make_durable(connection)
    return connection


DURABILITY = "SELECT * FROM pragma_journal_mode, pragma_synchronous"


def require_durable(rows: Any) -> None:
    """Takes what `DURABILITY` gave on each of the engine's own connections."""
    settings = {tuple(row) for row in rows}
    require(settings == {("wal", _FULL)}, f"WAL and synchronous=FULL, not {settings}")
