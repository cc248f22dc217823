"""What a store keeps: records, and the rows that index runs and requests."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Slot = Literal["percepts", "beliefs", "constraints", "plans", "evidence", "predictions", "actions"]
# The slots whose current records a gate lists, not just looks up by kind.
GateSlot = Literal["beliefs", "constraints", "predictions"]
WriteMode = Literal["PROPOSE", "COMMIT"]
Scope = Literal["episode", "persistent"]
RecordStatus = Literal["ACTIVE", "INVALIDATED", "EXPIRED"]
# A run's priority. The lowest number goes first.
HIGH, NORMAL, LOW = RANKS = range(3)


@dataclass
class Provenance:
    writer_id: str
    trace_id: str
    ts_ms: int
    input_refs: list[str] = field(default_factory=list)
    confidence: float | None = None
    ttl_ms: int | None = None


@dataclass
class Record:
    id: str
    slot: Slot
    mode: WriteMode
    kind: str
    payload: dict[str, Any]
    prov: Provenance
    evidence_refs: list[str] = field(default_factory=list)
    status: RecordStatus = "ACTIVE"
    reason: str | None = None
    scope: Scope = "episode"
    # Its place in the trace's chain, from 1. Invalidations take places too.
    seq: int = field(default=0, compare=False)


@dataclass(frozen=True)
class RunRow:
    """A run's entry in the index. The records of its trace say the same, at length."""

    run_id: str
    plan: str
    status: str
    created_ms: int
    updated_ms: int
    # From when a worker should take the run up. None while only a person can move it.
    wake_ms: int | None = None
    # For a run with held tasks: a fingerprint of the constraints that it last saw.
    held_under: str | None = None
    # These three never change.
    priority: int = NORMAL
    order_key: str | None = None
    # A JSON object of texts.
    labels: str | None = None


class RunSearch(NamedTuple):
    """What a listed run must all match."""

    labels: tuple[tuple[str, str], ...] = ()
    prefix: str = ""
    created: range | None = None


class InLine(NamedTuple):
    """A run that waits with others: for an order key, or for a place in a quota."""

    run_id: str
    plan: str
    has_turn: bool


class WorkerRow(NamedTuple):
    id: str
    # By the store's `real_clock`.
    seen_ms: int
    body: dict[str, Any]


@dataclass(frozen=True)
class RequestRow:
    """A request's entry in the index. `body` is JSON."""

    id: str
    run_id: str
    is_open: bool
    created_ms: int
    body: dict[str, Any]
    kind: str = ""
    expires_ms: int | None = None
