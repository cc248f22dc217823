"""From what a caller passes as `store=` to a store."""

import os
from typing import TypeAlias

from agentic.errors import StoreError
from agentic.stores.base import BaseStore
from agentic.stores.protocol import StoreProtocol
from agentic.stores.sqlite import SqliteStore, resolve
from agentic.stores.url import is_meant_for_postgres

StoreLike: TypeAlias = str | os.PathLike[str] | StoreProtocol | None
"""What `store=` takes: a path, a `postgresql://` URL, a store, or None for the default."""

DEFAULT_PATH = ".agentic/agentic.db"


def open_store(store: StoreLike = None, *, create: bool = True) -> StoreProtocol:
    """Open the store at a path or a `postgresql://` URL.

    A store object is returned as it is. None means $AGENTIC_STORE, else the default path.
    """
    # The base class first: checking a protocol member by member is slow.
    if isinstance(store, BaseStore):
        return store
    if store is None:
        store = os.environ.get("AGENTIC_STORE") or DEFAULT_PATH
    if not isinstance(store, str | os.PathLike):
        if isinstance(store, type) or not isinstance(store, StoreProtocol):
            raise StoreError(
                f"store= got a value of type {type(store).__name__}; "
                "pass a path, a postgresql:// URL, or a store such as MemoryStore()"
            )
        return store
    if is_meant_for_postgres(location := os.fsdecode(store)):
        from agentic.stores.postgres import PostgresStore

        return PostgresStore(location, create=create)
    if not create and (path := resolve(store)) and not os.path.lexists(path):
        raise StoreError(
            f"there is no store at {path}; run a plan first, or name the right file with "
            "--store, store= or $AGENTIC_STORE"
        )
    return SqliteStore(store)
