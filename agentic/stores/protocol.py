"""What every store provides. A store keeps facts; the policy lives above it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, runtime_checkable

from agentic.clock import Clock
from agentic.stores.chain import Audit, Head
from agentic.stores.record import (
    GateSlot,
    InLine,
    Record,
    RecordStatus,
    RequestRow,
    RunRow,
    RunSearch,
    Scope,
    Slot,
    WorkerRow,
    WriteMode,
)
from agentic.stores.tail import Tail


class Claim(Protocol):
    """The sole right to drive one run. It ends with `release`, or with its process."""

    def release(self) -> None:
        """Give the run up."""


@runtime_checkable
class StoreProtocol(Protocol):
    """What every store provides.

    Thread-safe. Values are copied in and out, and every read applies TTLs.
    """

    clock: Clock
    """The time of records, timers and TTLs."""
    real_clock: Clock
    """The time that all of the store's processes share, whatever `clock` is."""

    def transaction(
        self, trace_id: str, claim: Claim | None = None
    ) -> AbstractContextManager[None]:
        """Make this thread's calls one atomic, durable change, with no other writer on the trace.

        Reads inside it see its writes, and a nested transaction joins it. A write made outside
        one is its own. Raises `ClaimLost` if `claim` no longer holds.
        """

    def shared_transaction(
        self, claims: Mapping[str, Claim | None]
    ) -> AbstractContextManager[None]:
        """One `transaction` on all these traces, under the claims given. Calls inside it join it.

        If it raises `ClaimLost` or `TransactionLost`, on entry or later, nothing is stored.
        """

    def close(self) -> None:
        """Release the store's claims and files. Closing again does nothing."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    # Records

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
        """Add a record to the trace's chain and give its id. `ts_ms` defaults to now."""

    def head(self, trace_id: str) -> Head:
        """Where the trace's chain ends."""

    def extend(self, tail: Tail) -> None:
        """Add one or more records. Needs the transaction that read the tail's head."""

    def invalidate(self, record_id: str, reason: str) -> None:
        """End the record, as the next place in its chain. The first reason stands."""

    def get(self, record_id: str) -> Record | None:
        """The record with that id, in any status; None if there is none."""

    def read(self, trace_id: str, after: int = 0, limit: int | None = None) -> list[Record]:
        """The trace's records whose `seq` is above `after`, oldest first, in any status."""

    def read_kind(self, trace_id: str, kind: str) -> list[Record]:
        """The trace's COMMITs of that kind, oldest first, at no cost by its other records."""

    def last_seq(self, trace_id: str) -> int:
        """The last place taken in the trace's chain; 0 if it is empty."""

    def last_seqs(self, trace_ids: Sequence[str]) -> list[int]:
        """`last_seq` of each, in order."""

    def latest(self, trace_id: str, kind: str, slot: Slot | None = None) -> Record | None:
        """The newest COMMIT of that kind, in any status."""

    def count(self, trace_id: str, slot: Slot) -> int:
        """How many records the trace has in that slot, at no cost by their number."""

    def newest_by_kind(self, trace_id: str | None, slot: GateSlot) -> list[Record]:
        """Each kind's newest COMMIT, in any status, in write order.

        With no trace: each kind's newest persistent COMMIT, from all traces.
        """

    def constraints_revision(self) -> str:
        """A value that is new after every change to a constraint record, in any trace."""

    def read_with_persistent(self, trace_id: str) -> list[Record]:
        """The trace's records and other traces' persistent ones, in write order."""

    def list_slot(self, slot: Slot) -> list[Record]:
        """The records of all traces in this slot, in any status."""

    def list_by_status(self, status: RecordStatus) -> list[Record]:
        """The records of all traces that have this status."""

    def list_persistent(self, slot: Slot | None = None) -> list[Record]:
        """In any status, in write order."""

    def count_invalidated_by_reason(self) -> dict[str, int]:
        """For each reason, how many records of all traces were invalidated with it."""

    def audit(self, trace_id: str, kept: bytes | None = None) -> Audit:
        """Replay the trace's hash chain, as it stands at one moment. `kept` must be in it."""

    def feed(self, cursor: str | None, limit: int) -> list[tuple[str, Record]]:
        """Records of all traces past the cursor, each with the cursor that follows it.

        A reader that goes on from the last cursor misses none, and sees each trace in order.
        """

    def delete_trace(self, trace_id: str) -> None:
        """Remove the trace's records, its run, summary and request rows, and its lines.

        Raises `TraceInUse`, and removes nothing, while a persistent record of it is in force.
        """

    def delete_traces(self, trace_ids: Sequence[str]) -> None:
        """`delete_trace` of them all, or of none."""

    def traces_with(
        self, trace_ids: Sequence[str], kinds: Collection[str], keys: Collection[str]
    ) -> list[str]:
        """Those with a record of one of the kinds, or with one of the keys in a payload.

        It only saves reading the rest, so it may give any of those too.
        """

    # Runs

    def claim(self, run_id: str) -> Claim | None:
        """Take the run, which need not exist yet, without waiting. None if someone holds it."""

    def claim_many(self, run_ids: Sequence[str]) -> list[Claim | None]:
        """`claim` of each, in order. If it raises, it has taken none.

        It may also give None where it would take time to tell whether the holder has died.
        """

    def release_many(self, claims: Iterable[Claim]) -> None:
        """`release` each of this store's claims."""

    def count_claimed(self, names: Sequence[str]) -> int:
        """How many of these a live process holds. It takes none of them."""

    def get_run(self, run_id: str) -> RunRow | None:
        """The run's row, or None if there is none."""

    def put_run(self, row: RunRow) -> None:
        """Add or replace the run's row."""

    def get_runs(self, run_ids: Sequence[str]) -> list[RunRow | None]:
        """`get_run` of each, in order."""

    def list_runs(
        self,
        status: str | None = None,
        plan: str | None = None,
        limit: int | None = None,
        before: RunRow | None = None,
        search: RunSearch | None = None,
    ) -> list[RunRow]:
        """Newest first. `before` is the last row of the previous page."""

    def due_runs(
        self, plans: Collection[str], holds: str, limit: int, favoured: int | None = None
    ) -> list[RunRow]:
        """Runs of these plans whose `wake_ms` has come, or held under anything but `holds`.

        By priority, then longest due first; but one run of the priority `favoured` goes ahead of
        all. The cost does not grow with the runs that are not due.
        """

    def first_wake_ms(self, statuses: Collection[str]) -> int | None:
        """The least `wake_ms` of the runs with these statuses."""

    def count_runs(self) -> list[tuple[str, str, int]]:
        """Each plan and status that has runs, with their number, sorted."""

    def get_summary(self, run_id: str, part: str) -> dict[str, Any] | None:
        """A part of a large run's summary, which can be rebuilt from the run's records."""

    def put_summary(self, run_id: str, part: str, body: dict[str, Any]) -> None:
        """Add or replace the part."""

    # Lines and workers

    def join_line(self, name: str, run_id: str, has_turn: bool = False) -> None:
        """Put the run last. One that is in the line keeps its place, and any turn that it has."""

    def leave_line(self, name: str, run_id: str) -> None:
        """Take the run out of the line, if it is there."""

    def read_line(
        self, name: str, limit: int | None = None, plans: Collection[str] | None = None
    ) -> list[InLine]:
        """Those that have the turn, then the others as they joined. Only runs of these plans."""

    def put_worker(self, id: str, body: dict[str, Any] | None) -> None:
        """Note that the worker was seen just now. With None, forget it."""

    def list_workers(self) -> list[WorkerRow]:
        """Every worker that was noted and not forgotten, live or not."""

    # Requests

    def get_request(self, request_id: str) -> RequestRow | None:
        """The request's row, open or not; None if there is none."""

    def put_request(self, row: RequestRow) -> None:
        """Add or replace the request's row."""

    def open_requests(
        self,
        run_id: str | None = None,
        limit: int | None = None,
        after: str | None = None,
        unexpired: bool = False,
    ) -> list[RequestRow]:
        """In the order that they were first put.

        `after` is the id of the previous page's last, open or not; an unknown id gives nothing.
        `unexpired` leaves out those whose `expires_ms` has come.
        """

    def runs_with_open_requests(self, run_ids: Sequence[str]) -> list[str]:
        """Those of these runs, in order."""

    def count_requests(self, run_id: str | None = None) -> list[tuple[str, int, int]]:
        """Of the open, unexpired requests: each kind, its count and its least `created_ms`."""

    def listed_open(
        self, keys: Collection[str], plan: str | None, limit: int, after: str | None = None
    ) -> list[RequestRow]:
        """As unexpired `open_requests`, of those that `listings_of` has under a key by now.

        The cost does not grow with the requests under other keys, or of other plans.
        """

    def listed_closed(
        self,
        keys: Collection[str],
        plan: str | None,
        limit: int,
        after: str | None = None,
        *,
        span: range,
    ) -> list[RequestRow]:
        """Likewise those that closed within `span`, in milliseconds. Last closed first."""

    # Subscriptions

    def get_cursor(self, name: str) -> str | None:
        """How far the subscription of that name has read the feed, or None."""

    def put_cursor(self, name: str, cursor: str) -> None:
        """Keep the subscription's place in the feed."""
