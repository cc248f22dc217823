"""Where records are kept: in memory, in SQLite or in PostgreSQL, behind one protocol."""

from agentic.errors import ClaimLost
from agentic.stores.base import TraceInUse
from agentic.stores.chain import Head
from agentic.stores.checks import RecordError
from agentic.stores.files import FileStore
from agentic.stores.fleet import TransactionLost
from agentic.stores.memory import MemoryStore
from agentic.stores.opening import StoreLike, open_store
from agentic.stores.protocol import Claim, StoreProtocol
from agentic.stores.record import (
    InLine,
    Provenance,
    Record,
    RequestRow,
    RunRow,
    RunSearch,
    Scope,
    Slot,
    WorkerRow,
    WriteMode,
)
from agentic.stores.sqlite import SqliteStore
from agentic.stores.tail import Tail

__all__ = [
    "Claim",
    "ClaimLost",
    "FileStore",
    "Head",
    "InLine",
    "MemoryStore",
    "Provenance",
    "Record",
    "RecordError",
    "RequestRow",
    "RunRow",
    "RunSearch",
    "Scope",
    "Slot",
    "SqliteStore",
    "StoreLike",
    "StoreProtocol",
    "Tail",
    "TraceInUse",
    "TransactionLost",
    "WorkerRow",
    "WriteMode",
    "open_store",
]
