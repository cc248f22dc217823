"""The half of a store that is the same everywhere: checking, encoding and chaining."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Self

from agentic.clock import Clock
from agentic.errors import NotFound, StoreError
from agentic.stores import checks
from agentic.stores.chain import SLOTS, Entry, Head, Invalidation, link, split_id
from agentic.stores.protocol import Claim
from agentic.stores.record import Record, RequestRow, RunRow, Scope, Slot, WriteMode
from agentic.stores.tail import Tail


class TraceInUse(StoreError):
    """The trace holds a persistent record that other traces still go by."""


class BaseStore(ABC):
    """The validation, encoding and hash chain that stores share.

    Subclasses keep entries and heads. The hooks that write are called inside a transaction.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        self.clock = Clock() if clock is None else clock
        self.real_clock = Clock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def transaction(
        self, trace_id: str, claim: Claim | None = None
    ) -> AbstractContextManager[None]: ...

    @abstractmethod
    def claim(self, run_id: str) -> Claim | None: ...

    @property
    @abstractmethod
    def in_transaction(self) -> bool:
        """Whether the calling thread has one open."""

    @abstractmethod
    def head(self, trace_id: str) -> Head: ...

    @abstractmethod
    def get_run(self, run_id: str) -> RunRow | None: ...

    @abstractmethod
    def open_requests(
        self,
        run_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        unexpired: bool = False,
    ) -> list[RequestRow]: ...

    @abstractmethod
    def _entry(self, trace_id: str, slot: str, n: int) -> Entry | None: ...

    @abstractmethod
    def _persistent_entries(self, trace_id: str) -> list[Entry]: ...

    @abstractmethod
    def _newest_persistent(self, slot: Slot, kind: str) -> Entry | None:
        """The newest persistent COMMIT of that kind, in any trace and status."""

    @abstractmethod
    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        """Store one trace's next entries, and the head that follows them."""

    @abstractmethod
    def _end(self, entry: Entry, invalidation: Invalidation, head: Head) -> None:
        """Store the invalidation, and set the entry's status and reason."""

    @abstractmethod
    def _remove(self, trace_id: str) -> None: ...

    @abstractmethod
    def _revise_constraints(self) -> None:
        """Make `constraints_revision` give a value that it never gave before."""

    def shared_transaction(
        self, claims: Mapping[str, Claim | None]
    ) -> AbstractContextManager[None]:
        return self._nested_transactions(claims)

    @contextmanager
    def _nested_transactions(self, claims: Mapping[str, Claim | None]) -> Iterator[None]:
        with ExitStack() as joined:
            # In one order, so that two of these never wait for each other.
            for trace_id in sorted(claims):
                joined.enter_context(self.transaction(trace_id, claims[trace_id]))
            yield

    def claim_many(self, run_ids: Sequence[str]) -> list[Claim | None]:
        claims: list[Claim | None] = []
        try:
            for run_id in run_ids:
                claims.append(self.claim(run_id))
        except BaseException:
            self.release_many(claim for claim in claims if claim is not None)
            raise
        return claims

    def release_many(self, claims: Iterable[Claim]) -> None:
        for claim in claims:
            claim.release()

    def append(
        self,
        trace_id: str,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        writer_id: str,
        *,
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        confidence: float | None = None,
        ttl_ms: int | None = None,
        scope: Scope = "episode",
        ts_ms: int | None = None,
    ) -> str:
        checks.check_name(trace_id, "the trace id")
        with self.transaction(trace_id):
            ts_ms = self.clock.now_ms() if ts_ms is None else ts_ms
            tail = Tail(trace_id, self.head(trace_id))
            record_id = tail.add(
                slot,
                mode,
                kind,
                payload,
                writer_id,
                ts_ms,
                input_refs,
                evidence_refs,
                ttl_ms,
                confidence,
                scope,
            )
            self.extend(tail)
        return record_id

    def extend(self, tail: Tail) -> None:
        self._insert(tail.entries, tail.head())
        if tail.has_constraints:
            self._revise_constraints()

    def invalidate(self, record_id: str, reason: str) -> None:
        checks.check_text(reason, "the reason")
        parts = split_id(record_id)
        if parts is None:
            raise unknown_record(record_id)
        with self.transaction(parts[0]):
            entry = self._entry(*parts)
            if entry is None:
                raise unknown_record(record_id)
            if entry.status == "INVALIDATED":
                return
            head = self.head(entry.trace_id)
            fields = (head.length + 1, entry.seq, self.clock.now_ms(), reason)
            ending = Invalidation(*fields, link(head.hash, (entry.trace_id, *fields)))
            self._end(entry, ending, Head(ending.seq, ending.hash, head.counts))
            if entry.slot == "constraints":
                self._revise_constraints()

    def get(self, record_id: str) -> Record | None:
        parts = split_id(record_id)
        entry = self._entry(*parts) if parts else None
        return entry.decode(self.clock.now_ms()) if entry else None

    def last_seq(self, trace_id: str) -> int:
        return self.head(trace_id).length

    def last_seqs(self, trace_ids: Sequence[str]) -> list[int]:
        return [self.last_seq(trace_id) for trace_id in trace_ids]

    def count(self, trace_id: str, slot: Slot) -> int:
        checks.check_choice(slot, SLOTS, "slot")
        return self.head(trace_id).counts[SLOTS.index(slot)]

    def get_runs(self, run_ids: Sequence[str]) -> list[RunRow | None]:
        return [self.get_run(run_id) for run_id in run_ids]

    def runs_with_open_requests(self, run_ids: Sequence[str]) -> list[str]:
        return [run_id for run_id in run_ids if self.open_requests(run_id, 1)]

    def traces_with(
        self, trace_ids: Sequence[str], kinds: Collection[str], keys: Collection[str]
    ) -> list[str]:
        return list(trace_ids)

    def delete_trace(self, trace_id: str) -> None:
        self.delete_traces([trace_id])

    def delete_traces(self, trace_ids: Sequence[str]) -> None:
        for trace_id in trace_ids:
            checks.check_name(trace_id, "the trace id")
        if not trace_ids:
            return
        with self.shared_transaction(dict.fromkeys(trace_ids)):
            now_ms = self.clock.now_ms()
            newest = [
                entry
                for trace_id in self._maybe_persistent(trace_ids)
                for entry in self._persistent_entries(trace_id)
                if entry.mode == "PROPOSE"
                or entry == self._newest_persistent(entry.slot, entry.kind)
            ]
            for entry in newest:
                if entry.status_at(now_ms) == "ACTIVE":
                    raise TraceInUse(
                        f"trace {entry.trace_id!r} was not deleted: its persistent record "
                        f"{entry.id!r} ({entry.kind!r}) is still in force; invalidate or replace "
                        "that first"
                    )
            if any(self.count(trace_id, "constraints") for trace_id in trace_ids):
                self._revise_constraints()
            self._remove_many(trace_ids)
            # What these had replaced in other traces must not come back into force.
            for entry in newest:
                if entry.mode == "COMMIT" and (
                    uncovered := self._newest_persistent(entry.slot, entry.kind)
                ):
                    self.invalidate(uncovered.id, "REPLACED")

    def _maybe_persistent(self, trace_ids: Sequence[str]) -> Sequence[str]:
        """It may leave out those that have no persistent record."""
        return trace_ids

    def _remove_many(self, trace_ids: Sequence[str]) -> None:
        for trace_id in trace_ids:
            self._remove(trace_id)

    def _decode(self, entries: Iterable[Entry]) -> list[Record]:
        now_ms = self.clock.now_ms()
        return [entry.decode(now_ms) for entry in entries]


def unknown_record(record_id: object) -> NotFound:
    return NotFound(
        f"the store holds no record {record_id!r}; an id reads slot:trace:n, as in record.id"
    )


def in_turn(runs: Iterable[RunRow], now_ms: int, limit: int, favoured: int | None) -> list[RunRow]:
    """A run is due since its wake time or, when it is only held, since its last change."""

    def rank(run: RunRow) -> tuple[int, int, str]:
        if run.wake_ms is not None and run.wake_ms <= now_ms:
            return run.priority, run.wake_ms, run.run_id
        return run.priority, run.updated_ms, run.run_id

    ranked = sorted(set(runs), key=rank)
    if first := next((run for run in ranked if run.priority == favoured), None):
        ranked.remove(first)
        ranked.insert(0, first)
    return ranked[:limit]
