"""A record's stored form, and the hash chain over a trace. Every store shares both.

The bytes that are hashed are part of the stored format: changing them breaks every old chain.
"""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple, get_args

from agentic.errors import StoreError
from agentic.stores.record import Provenance, Record, RecordStatus, Scope, Slot, WriteMode

SLOTS: tuple[Slot, ...] = get_args(Slot)
MODES: tuple[WriteMode, ...] = get_args(WriteMode)
SCOPES: tuple[Scope, ...] = get_args(Scope)
STATUSES: tuple[RecordStatus, ...] = get_args(RecordStatus)


class Head(NamedTuple):
    """Where a chain ends. It is stored, so that cutting records off the end shows."""

    length: int = 0
    """How many places the chain has."""
    hash: bytes = bytes(32)
    """The SHA-256 of the chain so far."""
    counts: tuple[int, ...] = (0,) * len(SLOTS)
    """Records so far, in the order of SLOTS."""


EMPTY = Head()
# By the number of fields.
_TEMPLATES = ["\0".join(["%s"] * count) for count in range(15)]


class Entry(NamedTuple):
    """A record as it is stored. Only `status` and `reason` ever change."""

    trace_id: str
    seq: int
    slot: Slot
    n: int
    mode: WriteMode
    kind: str
    scope: Scope
    writer_id: str
    ts_ms: int
    ttl_ms: int | None
    confidence: float | None
    input_refs: str
    evidence_refs: str
    payload: str
    status: RecordStatus
    reason: str | None
    hash: bytes

    @property
    def id(self) -> str:
        return f"{self.slot}:{self.trace_id}:{self.n}"

    def status_at(self, now_ms: int) -> RecordStatus:
        expired = self.ttl_ms is not None and now_ms >= self.ts_ms + self.ttl_ms
        return "EXPIRED" if expired and self.status == "ACTIVE" else self.status

    def decode(self, now_ms: int) -> Record:
        try:
            payload = json.loads(self.payload)
            input_refs = _decode_refs(self.input_refs)
            evidence_refs = _decode_refs(self.evidence_refs)
        except (ValueError, RecursionError) as error:
            raise StoreError(
                f"record {self.id!r} is damaged: it is not JSON; restore the store from a backup"
            ) from error
        status = self.status_at(now_ms)
        return Record(
            self.id,
            self.slot,
            self.mode,
            self.kind,
            payload,
            Provenance(
                self.writer_id, self.trace_id, self.ts_ms, input_refs, self.confidence, self.ttl_ms
            ),
            evidence_refs,
            status,
            "TTL_EXPIRED" if status == "EXPIRED" else self.reason,
            self.scope,
            self.seq,
        )


class Invalidation(NamedTuple):
    """A place in the chain that ends the record at `target_seq`."""

    seq: int
    target_seq: int
    ts_ms: int
    reason: str
    hash: bytes


class Audit(NamedTuple):
    """A chain's stored head, and the first thing wrong with the chain, if anything is."""

    head: Head
    problem: str | None = None
    seq: int | None = None
    record_id: str | None = None


def _decode_refs(text: str) -> list[str]:
    return [] if text == "[]" else json.loads(text)


def split_id(record_id: object) -> tuple[str, str, int] | None:
    """The trace, slot and number of a well-formed id. A trace id may hold colons."""
    if not isinstance(record_id, str):
        return None
    slot, _, rest = record_id.partition(":")
    trace_id, _, n = rest.rpartition(":")
    if n.isascii() and n.isdecimal() and len(n) <= 18 and n[0] != "0":
        return trace_id, slot, int(n)
    return None


def link(previous: bytes, fields: tuple[object, ...]) -> bytes:
    """The hash of the next place. No field holds a NUL, so joining on it is unambiguous."""
    return sha256(previous + (_TEMPLATES[len(fields)] % fields).encode()).digest()


def audit(
    trace_id: str,
    head: Head,
    entries: Iterable[Entry],
    invalidations: Iterable[Invalidation],
    kept: bytes | None = None,
) -> Audit:
    """Replay a chain. `entries` come in the order in which the store holds them."""
    at_seq = {invalidation.seq: invalidation for invalidation in invalidations}
    of_target = {invalidation.target_seq: invalidation for invalidation in at_seq.values()}
    ids: dict[int, str] = {}
    counts = dict.fromkeys(SLOTS, 0)
    seq, digest = 0, EMPTY.hash
    remaining, has_kept = iter(entries), kept is None
    while True:
        while invalidation := at_seq.pop(seq + 1, None):
            seq, digest = seq + 1, link(digest, (trace_id, *invalidation[:-1]))
            if digest != invalidation.hash or seq > head.length:
                target = ids.get(invalidation.target_seq)
                return Audit(head, f"the invalidation of {target!r} was changed", seq, target)
            has_kept |= digest == kept
        if (entry := next(remaining, None)) is None:
            break
        seq, digest = seq + 1, link(digest, entry[:-3])
        if problem := _problem(entry, seq, digest, of_target.get(seq)):
            return Audit(head, f"record {entry.id!r} {problem}", seq, entry.id)
        if seq > head.length:
            return Audit(head, f"record {entry.id!r} is past the chain's end", seq, entry.id)
        has_kept |= digest == kept
        counts[entry.slot] = counts.get(entry.slot, 0) + 1
        if seq in of_target:
            ids[seq] = entry.id
    ending = _audit_end(trace_id, head, Head(seq, digest, tuple(counts.values())), bool(at_seq))
    if ending.problem or has_kept:
        return ending
    return Audit(head, "the head given is not in it: it was rewritten, cut short, or is another's")


def _problem(entry: Entry, seq: int, digest: bytes, ended: Invalidation | None) -> str | None:
    if entry.seq != seq:
        return f"is out of place: what belongs at place {seq} was deleted or moved"
    if entry.hash != digest:
        return "was changed after it was written"
    if (entry.status, entry.reason) != (
        ("INVALIDATED", ended.reason) if ended else ("ACTIVE", None)
    ):
        return "has a status or reason that the chain does not account for"
    return None


def _audit_end(trace_id: str, head: Head, found: Head, has_strays: bool) -> Audit:
    if found == head and not has_strays:
        return Audit(head)
    seq = found.length + 1
    for slot, stored, seen in zip(SLOTS, head.counts, found.counts, strict=False):
        if stored > seen:
            missing = f"{slot}:{trace_id}:{seen + 1}"
            return Audit(head, f"record {missing!r} is missing from the chain's end", seq, missing)
    return Audit(head, f"the chain's end, after place {found.length}, is not as it was stored", seq)
