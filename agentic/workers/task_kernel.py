"""The kernel that workers get inside a plan: the run's blackboard, less what is not theirs."""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, cast
from weakref import WeakKeyDictionary

from agentic.blackboard import Kernel, Record, Slot, StoreProtocol, WriteMode
from agentic.blackboard.batch import Batch
from agentic.blackboard.gates import Gates
from agentic.blackboard.permissions import Role
from agentic.journal import names
from agentic.stores import Scope
from agentic.stores.checks import check_name, checked_refs
from agentic.tasks.context import Context
from agentic.workers.run_index import JOURNAL_KINDS, RunIndex, author_name
from agentic.workers.worker import View, WorkerError

# What an attempt holds true. An action, in contrast, has happened, and stays.
_CLAIMS = ("percepts", "beliefs", "evidence", "predictions")
# A driver has one kernel, so its tasks share an index, which goes when it does.
_indexes: WeakKeyDictionary[Kernel, RunIndex] = WeakKeyDictionary()


class TaskKernel(Kernel):
    def __init__(self, context: Context, run_kernel: Kernel) -> None:
        store = run_kernel.store
        super().__init__(run_kernel.min_confidence, run_kernel.conflict_confidence_threshold, store)
        self._run_id, self._author = context.run_id, author_name(context.task_id)
        self._index = _indexes.setdefault(run_kernel, RunIndex())
        self._run_store = store
        self._guard = _GuardedStore(store, context, self._index)
        self.store = cast(StoreProtocol, self._guard)

    def batch(self, trace_id: str) -> Batch:
        return _GuardedBatch(self._run_store, self._gates, trace_id, self._guard)

    def current_view(self, trace_id: str, include_persistent: bool = False) -> View:
        if trace_id != self._run_id:
            return super().current_view(trace_id, include_persistent)
        with self.store.transaction(trace_id):
            self._index.catch_up(self._run_store, trace_id)
            records = self._records(self._index.visible_to(self._author))
            if include_persistent:
                persistent = self.store.list_persistent()
                records[:0] = [r for r in persistent if r.prov.trace_id != trace_id]
            return self.view_of(records)

    def written(self) -> list[Record]:
        """This attempt's records, as they stand now."""
        return self._records(self._guard.written)

    def retract_earlier_attempts(self) -> None:
        with self.store.transaction(self._run_id):
            self._guard.check_wanted()
            self._index.catch_up(self._run_store, self._run_id)
            earlier = self._records(self._index.written_by(self._author))
            retracted = self._retract(earlier, "RETRACTED: its task ran again")
        with self.store.transaction(self._run_id):
            self._index.forget(self._author, retracted)

    def retract_this_attempt(self) -> None:
        with self.store.transaction(self._run_id):
            self._retract(self.written(), "RETRACTED: its task failed")

    def _retract(self, records: list[Record], reason: str) -> list[str]:
        ids = [
            record.id
            for record in records
            if record.scope == "episode" and (record.slot in _CLAIMS or record.mode == "PROPOSE")
        ]
        for id in ids:
            self._run_store.invalidate(id, reason)
        return ids

    def _records(self, ids: Iterable[str]) -> list[Record]:
        return sorted(filter(None, map(self._run_store.get, ids)), key=lambda record: record.seq)


class _GuardedStore:
    """The run's store. It admits every write, those of the kernel's batches included."""

    def __init__(self, store: StoreProtocol, context: Context, index: RunIndex) -> None:
        self.written: list[str] = []
        self._store = store
        self._context = context
        self._index = index
        start = store.latest(context.run_id, names.TASK + context.task_id, "actions")
        assert start is not None
        self._start_id = start.id

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def check_wanted(self) -> None:
        if self._context.cancelled:
            raise WorkerError("the run has given up on this attempt, so it may write no more")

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
        **options: Any,
    ) -> str:
        with self._store.transaction(trace_id):
            scope = options.get("scope", "episode")
            options["input_refs"] = self.admit(trace_id, slot, kind, payload, input_refs, scope)
            id = self._store.append(trace_id, slot, mode, kind, payload, writer_id, **options)
        return self.note(trace_id, id)

    def extend(self, tail: object) -> NoReturn:
        raise WorkerError("a worker cannot add finished records; use kernel.write or kernel.batch")

    def admit(
        self, trace_id: str, slot: Slot, kind: str, payload: Any, refs: Sequence[str], scope: Scope
    ) -> list[str]:
        """In the write's transaction. Gives its `input_refs`, with the task's start first."""
        check_name(kind, "the kind")
        _check_not_the_journals(kind)
        self._check_no_secret([kind, payload])
        self.check_wanted()
        if trace_id == self._context.run_id and scope != "persistent":
            self._check_own(slot, kind)
        return list(dict.fromkeys([self._start_id, *checked_refs(refs, "input_refs")]))

    def note(self, trace_id: str, record_id: str) -> str:
        if trace_id == self._context.run_id:
            self.written.append(record_id)
        return record_id

    def invalidate(self, record_id: str, reason: str) -> None:
        self.check_wanted()
        self._check_no_secret(reason)
        if record := self._store.get(record_id):
            _check_not_the_journals(record.kind)
        self._store.invalidate(record_id, reason)

    def _check_no_secret(self, value: Any) -> None:
        screen = self._context._screen
        if screen is not None and screen(value) != value:
            raise WorkerError("the record contains a secret, and records are stored; leave it out")

    def _check_own(self, slot: Slot, kind: str) -> None:
        if slot == "constraints":
            raise WorkerError(
                f"the constraint {kind!r} would bind this run but not a fork of it; give it "
                'scope="persistent", or commit a belief and name that in requires_beliefs'
            )
        run_id, own = self._context.run_id, author_name(self._context.task_id)
        if slot in _CLAIMS and (last := self._store.latest(run_id, kind, slot)):
            self._index.catch_up(self._store, run_id)
            if (author := self._index.author_of.get(last.id, own)) != own:
                raise WorkerError(
                    f"task {author!r} wrote {kind!r} to {slot}, and would be judged on this "
                    'task\'s record; give each its own kind, as in f"charge {order_id}"'
                )


class _GuardedBatch(Batch):
    def __init__(
        self, store: StoreProtocol, gates: Gates, trace_id: str, guard: _GuardedStore
    ) -> None:
        super().__init__(store, gates, trace_id)
        self._guard = guard

    def append(
        self,
        role: Role,
        slot: Slot,
        mode: WriteMode,
        kind: str,
        payload: dict[str, Any],
        input_refs: Sequence[str] = (),
        evidence_refs: Sequence[str] = (),
        ts_ms: int | None = None,
        ttl_ms: int | None = None,
        confidence: float | None = None,
        scope: Scope = "episode",
    ) -> str:
        refs = self._guard.admit(self.trace_id, slot, kind, payload, input_refs, scope)
        id = super().append(
            role, slot, mode, kind, payload, refs, evidence_refs, ts_ms, ttl_ms, confidence, scope
        )
        return self._guard.note(self.trace_id, id)


def _check_not_the_journals(kind: str) -> None:
    if kind.startswith(JOURNAL_KINDS):
        raise WorkerError(
            f"the kind {kind!r} belongs to the run's journal; "
            f"use one that starts with none of {', '.join(JOURNAL_KINDS)}"
        )
