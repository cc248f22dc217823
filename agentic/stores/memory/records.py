"""Transactions and records in this process's memory."""

import itertools
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TypeVar

from agentic.clock import Clock
from agentic.errors import StoreError
from agentic.stores import chain, checks
from agentic.stores.base import BaseStore
from agentic.stores.chain import EMPTY, SLOTS, STATUSES, Audit, Entry, Head, Invalidation
from agentic.stores.claims import LocalClaims
from agentic.stores.protocol import Claim
from agentic.stores.record import GateSlot, Record, RecordStatus, Slot

Key = TypeVar("Key")
Value = TypeVar("Value")

_JOINED = nullcontext()


class _Trace:
    """Positions in the log, by what they are looked up by."""

    def __init__(self) -> None:
        self.positions: list[int] = []
        self.by_slot: dict[str, list[int]] = {slot: [] for slot in SLOTS}
        self.newest: dict[str, dict[str, int]] = {slot: {} for slot in SLOTS}
        # For a COMMIT that replaced one of its slot and kind: where that one is.
        self.earlier: dict[int, int] = {}
        self.invalidations: list[Invalidation] = []


_NO_TRACE = _Trace()


class MemoryRecords(BaseStore):
    """The log of a `MemoryStore`. Every change notes how to undo itself."""

    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self._lock = threading.RLock()
        self._closed = False
        self._claims = LocalClaims()
        self._writer: int | None = None
        self._undo: list[Callable[[], object]] = []
        self._log: dict[int, Entry] = {}
        self._last_position = 0
        self._traces: dict[str, _Trace] = {}
        self._heads: dict[str, Head] = {}
        self._persistent: dict[int, Slot] = {}
        self._persistent_commits: dict[str, dict[str, list[int]]] = {slot: {} for slot in SLOTS}
        self._revision = 0
        self._revisions = itertools.count(1)

    def close(self) -> None:
        self._closed = True
        self._claims.release_all()

    def _check_open(self) -> None:
        if self._closed and self._writer != threading.get_ident():
            raise StoreError("the memory store is closed; make a new one")

    @property
    def _locked(self) -> AbstractContextManager[object]:
        self._check_open()
        return self._lock

    def transaction(
        self, trace_id: str, claim: Claim | None = None
    ) -> AbstractContextManager[None]:
        if self._writer != threading.get_ident():
            return self._begin(claim)
        if claim is not None:
            self._claims.check(claim)
        return _JOINED

    @property
    def in_transaction(self) -> bool:
        return self._writer == threading.get_ident()

    @contextmanager
    def _begin(self, claim: Claim | None) -> Iterator[None]:
        with self._locked:
            if claim is not None:
                self._claims.check(claim)
            try:
                self._writer = threading.get_ident()
                yield
            except BaseException:
                for undo in reversed(self._undo):
                    undo()
                raise
            finally:
                self._writer = None
                self._undo.clear()

    def _set(self, mapping: dict[Key, Value], key: Key, value: Value) -> None:
        if key in mapping:
            self._undo.append(partial(mapping.__setitem__, key, mapping[key]))
        else:
            self._undo.append(partial(mapping.__delitem__, key))
        mapping[key] = value

    def _drop(self, mapping: dict[Key, Value], key: Key) -> None:
        if key in mapping:
            self._undo.append(partial(mapping.__setitem__, key, mapping.pop(key)))

    def _push(self, items: list[Value], item: Value) -> None:
        items.append(item)
        self._undo.append(items.pop)

    def _trace(self, trace_id: str) -> _Trace:
        return self._traces.get(trace_id, _NO_TRACE)

    def _at(self, positions: Iterable[int]) -> list[Record]:
        return self._decode(self._log[position] for position in positions)

    def head(self, trace_id: str) -> Head:
        with self._locked:
            return self._heads.get(trace_id, EMPTY)

    def _entry(self, trace_id: str, slot: str, n: int) -> Entry | None:
        with self._locked:
            positions = self._trace(trace_id).by_slot.get(slot, [])
            return self._log[positions[n - 1]] if n <= len(positions) else None

    def _persistent_entries(self, trace_id: str) -> list[Entry]:
        positions = self._trace(trace_id).positions
        return [self._log[position] for position in positions if position in self._persistent]

    def _newest_persistent(self, slot: Slot, kind: str) -> Entry | None:
        positions = self._persistent_commits[slot].get(kind)
        return self._log[positions[-1]] if positions else None

    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        trace_id = entries[0].trace_id
        if trace_id not in self._traces:
            self._set(self._traces, trace_id, _Trace())
        self._set(self._heads, trace_id, head)
        for entry in entries:
            self._file(entry, self._traces[trace_id])

    def _file(self, entry: Entry, trace: _Trace) -> None:
        self._last_position = position = self._last_position + 1
        self._set(self._log, position, entry)
        self._push(trace.positions, position)
        self._push(trace.by_slot[entry.slot], position)
        if entry.mode == "COMMIT":
            if earlier := trace.newest[entry.slot].get(entry.kind):
                self._set(trace.earlier, position, earlier)
            self._set(trace.newest[entry.slot], entry.kind, position)
        if entry.scope == "persistent":
            self._set(self._persistent, position, entry.slot)
            if entry.mode == "COMMIT":
                commits = self._persistent_commits[entry.slot]
                self._push(commits.setdefault(entry.kind, []), position)

    def _end(self, entry: Entry, invalidation: Invalidation, head: Head) -> None:
        trace = self._traces[entry.trace_id]
        ended = entry._replace(status="INVALIDATED", reason=invalidation.reason)
        self._set(self._log, trace.by_slot[entry.slot][entry.n - 1], ended)
        self._set(self._heads, entry.trace_id, head)
        self._push(trace.invalidations, invalidation)

    def _remove(self, trace_id: str) -> None:
        kinds = {(entry.slot, entry.kind) for entry in self._persistent_entries(trace_id)}
        for position in self._trace(trace_id).positions:
            self._drop(self._log, position)
            self._drop(self._persistent, position)
        for slot, kind in kinds:
            commits = self._persistent_commits[slot]
            self._set(commits, kind, [each for each in commits.get(kind, []) if each in self._log])
        self._drop(self._traces, trace_id)
        self._drop(self._heads, trace_id)

    def _revise_constraints(self) -> None:
        self._undo.append(partial(setattr, self, "_revision", self._revision))
        self._revision = next(self._revisions)

    def constraints_revision(self) -> str:
        with self._locked:
            return str(self._revision)

    def read(self, trace_id: str, after: int = 0, limit: int | None = None) -> list[Record]:
        with self._locked:
            positions = self._trace(trace_id).positions
            start = bisect_right(positions, after, key=lambda position: self._log[position].seq)
            return self._at(positions[start : start + checks.checked_limit(limit)])

    def read_kind(self, trace_id: str, kind: str) -> list[Record]:
        with self._locked:
            positions = []
            for newest in self._trace(trace_id).newest.values():
                position = newest.get(kind, 0)
                while position:
                    positions.append(position)
                    position = self._trace(trace_id).earlier.get(position, 0)
            return self._at(sorted(positions))

    def read_with_persistent(self, trace_id: str) -> list[Record]:
        with self._locked:
            return self._at(sorted({*self._trace(trace_id).positions, *self._persistent}))

    def latest(self, trace_id: str, kind: str, slot: Slot | None = None) -> Record | None:
        with self._locked:
            newest = self._trace(trace_id).newest
            slots = SLOTS if slot is None else (slot,)
            position = max(newest.get(each, {}).get(kind, 0) for each in slots)
            return self._log[position].decode(self.clock.now_ms()) if position else None

    def newest_by_kind(self, trace_id: str | None, slot: GateSlot) -> list[Record]:
        with self._locked:
            if trace_id is not None:
                return self._at(sorted(self._trace(trace_id).newest[slot].values()))
            kinds = self._persistent_commits[slot].values()
            return self._at(sorted(positions[-1] for positions in kinds if positions))

    def list_slot(self, slot: Slot) -> list[Record]:
        checks.check_choice(slot, SLOTS, "slot")
        with self._locked:
            return self._at(sorted(p for t in self._traces.values() for p in t.by_slot[slot]))

    def list_by_status(self, status: RecordStatus) -> list[Record]:
        checks.check_choice(status, STATUSES, "status")
        with self._locked:
            now_ms = self.clock.now_ms()
            entries = (self._log[position] for position in sorted(self._log))
            return [entry.decode(now_ms) for entry in entries if entry.status_at(now_ms) == status]

    def list_persistent(self, slot: Slot | None = None) -> list[Record]:
        if slot is not None:
            checks.check_choice(slot, SLOTS, "slot")
        with self._locked:
            return self._at(sorted(p for p, its in self._persistent.items() if slot in (None, its)))

    def count_invalidated_by_reason(self) -> dict[str, int]:
        with self._locked:
            traces = self._traces.values()
            return dict(Counter(each.reason for trace in traces for each in trace.invalidations))

    def feed(self, cursor: str | None, limit: int) -> list[tuple[str, Record]]:
        with self._locked:
            later = range(checks.feed_position(cursor) + 1, self._last_position + 1)
            kept = filter(self._log.__contains__, later)
            positions = list(itertools.islice(kept, checks.checked_limit(limit)))
            return list(zip(map(str, positions), self._at(positions), strict=True))

    def audit(self, trace_id: str, kept: bytes | None = None) -> Audit:
        checks.check_name(trace_id, "the trace id")
        with self._locked:
            trace = self._trace(trace_id)
            entries = (self._log[position] for position in trace.positions)
            return chain.audit(trace_id, self.head(trace_id), entries, trace.invalidations, kept)
