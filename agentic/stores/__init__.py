"""Where records are kept: in memory or in SQLite, behind one protocol."""

from agentic.stores.base import TraceInUse
from agentic.stores.checks import RecordError
from agentic.stores.memory import MemoryStore
from agentic.stores.opening import StoreLike, open_store
from agentic.stores.protocol import Claim, StoreProtocol
from agentic.stores.record import Provenance, Record, RequestRow, RunRow, Scope, Slot, WriteMode
from agentic.stores.sqlite import SqliteStore

__all__ = [
    "Claim",
    "MemoryStore",
    "Provenance",
    "Record",
    "RecordError",
    "RequestRow",
    "RunRow",
    "Scope",
    "Slot",
    "SqliteStore",
    "StoreLike",
    "StoreProtocol",
    "TraceInUse",
    "WriteMode",
    "open_store",
]
