"""The default store: one SQLite file, shared by the processes of one machine."""

from agentic.stores.sqlite.store import SqliteStore, resolve

__all__ = ["SqliteStore", "resolve"]
