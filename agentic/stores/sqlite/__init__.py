"""The default store: one SQLite file, shared by the processes of one machine."""

from agentic.stores.sqlite.store import SqliteStore as SqliteStore
from agentic.stores.sqlite.store import resolve as resolve
