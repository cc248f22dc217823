"""The governed blackboard: who may write what, and what must hold before a commit."""

from agentic.blackboard.kernel import Kernel
from agentic.blackboard.permissions import PERMISSIONS, Role, WriteDenied
from agentic.blackboard.session import Session
from agentic.blackboard.validators import EvidenceValidator, SymbolicValidator, ValidationResult
from agentic.stores import (
    MemoryStore,
    Provenance,
    Record,
    RecordError,
    Slot,
    SqliteStore,
    StoreProtocol,
    WriteMode,
)

__all__ = [
    "PERMISSIONS",
    "EvidenceValidator",
    "Kernel",
    "MemoryStore",
    "Provenance",
    "Record",
    "RecordError",
    "Role",
    "Session",
    "Slot",
    "SqliteStore",
    "StoreProtocol",
    "SymbolicValidator",
    "ValidationResult",
    "WriteDenied",
    "WriteMode",
]
