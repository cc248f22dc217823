"""What a store keeps: records, and the rows that index runs and requests."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Slot = Literal["percepts", "beliefs", "constraints", "plans", "evidence", "predictions", "actions"]
"""The seven parts of the blackboard."""
# The slots whose current records a gate lists, not just looks up by kind.
GateSlot = Literal["beliefs", "constraints", "predictions"]
WriteMode = Literal["PROPOSE", "COMMIT"]
"""Whether a record is a proposal or a commit."""
Scope = Literal["episode", "persistent"]
"""Whether a record holds for its own trace, or for all."""
RecordStatus = Literal["ACTIVE", "INVALIDATED", "EXPIRED"]
# A run's priority. The lowest number goes first.
HIGH, NORMAL, LOW = RANKS = range(3)


@dataclass
class Provenance:
    """Where a record came from."""

    writer_id: str
    """Who wrote it."""
    trace_id: str
    """The trace that it belongs to."""
    ts_ms: int
    """When it was written, in milliseconds since the Unix epoch."""
    input_refs: list[str] = field(default_factory=list)
    """The ids of the records that it was made from."""
    confidence: float | None = None
    """How sure its writer was, from 0 to 1."""
    ttl_ms: int | None = None
    """How long after `ts_ms` it expires. None is never."""


@dataclass
class Record:
    """One entry on the blackboard."""

    id: str
    """`slot:trace_id:n`, where `n` counts from 1 in each slot of a trace."""
    slot: Slot
    """The part of the blackboard that it is in."""
    mode: WriteMode
    """Whether it is a proposal or a commit."""
    kind: str
    """What it is about. The newest commit of a kind is the current one."""
    payload: dict[str, Any]
    """Its content, as strict JSON."""
    prov: Provenance
    """Where it came from."""
    evidence_refs: list[str] = field(default_factory=list)
    """The ids of the records that were examined before its commit."""
    status: RecordStatus = "ACTIVE"
    """`ACTIVE`, `INVALIDATED` or `EXPIRED`."""
    reason: str | None = None
    """Why it was invalidated."""
    scope: Scope = "episode"
    """`episode`, or `persistent` if it reaches other traces."""
    seq: int = field(default=0, compare=False)
    """Its place in the trace's chain, from 1. Invalidations take places too."""


@dataclass(frozen=True)
class RunRow:
    """A run's entry in the index. The records of its trace say the same, at length."""

    run_id: str
    """The run's id, which is also its trace's."""
    plan: str
    """The name of its plan."""
    status: str
    """The value of its `RunStatus`."""
    created_ms: int
    """When the run was first stored."""
    updated_ms: int
    """When the run last changed."""
    wake_ms: int | None = None
    """From when a worker should take the run up. None while only a person can move it."""
    held_under: str | None = None
    """For a run with held tasks: a fingerprint of the constraints that it last saw."""
    priority: int = NORMAL
    """0 is high, 1 normal and 2 low. It never changes."""
    order_key: str | None = None
    """Runs with the same key go one at a time. It never changes."""
    labels: str | None = None
    """A JSON object of texts. It never changes."""


class RunSearch(NamedTuple):
    """What a listed run must all match."""

    labels: tuple[tuple[str, str], ...] = ()
    """The names and values of labels that it has."""
    prefix: str = ""
    """What its id starts with."""
    created: range | None = None
    """The milliseconds within which it was created."""


class InLine(NamedTuple):
    """A run that waits with others: for an order key, or for a place in a quota."""

    run_id: str
    """The run that waits."""
    plan: str
    """The name of its plan."""
    has_turn: bool
    """Whether it may go ahead."""


class WorkerRow(NamedTuple):
    """A worker's last report to the store."""

    id: str
    """The worker's id."""
    seen_ms: int
    """When it reported, by the store's `real_clock`."""
    body: dict[str, Any]
    """What it reported, as JSON."""


@dataclass(frozen=True)
class RequestRow:
    """A request's entry in the index. `body` is JSON."""

    id: str
    """The request's id."""
    run_id: str
    """The run that asks."""
    is_open: bool
    """Whether it still waits for a decision."""
    created_ms: int
    """When it opened."""
    body: dict[str, Any]
    """The whole request."""
    kind: str = ""
    """The request's kind."""
    expires_ms: int | None = None
    """When it expires."""
