"""`Journal`: applies a run's changes at once, and writes all of a turn in one transaction."""

from __future__ import annotations

import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from blinker import Signal

from agentic import strict_json
from agentic.blackboard import Kernel, ValidationResult
from agentic.blackboard.batch import Batch
from agentic.clock import as_iso
from agentic.errors import AgenticError, ClaimLost, RunBusy
from agentic.files.references import held
from agentic.files.run_files import RunFiles
from agentic.journal import changes, lines, links, logs, names, progress, streams
from agentic.journal.entries import TaskEntry, write_change, write_for_run, write_start
from agentic.journal.events import RunChanged, RunOrTaskChanged, TaskChanged, absorb, budget_event
from agentic.journal.packer import Packer
from agentic.journal.state import RunState
from agentic.journal.summary_keeper import SummaryKeeper
from agentic.stores import Claim, Record, RunRow, StoreProtocol
from agentic.stores.chain import EMPTY, Head
from agentic.stores.fleet import repeated_if_lost, start_turns
from agentic.stores.tail import Tail
from agentic.tasks.state import TaskState
from agentic.tasks.status import ENDED, FINISHED_RUNS, TRANSITIONS, RunStatus

# A run with more tasks than this keeps a summary; a smaller one is quick to fold.
LARGE_RUN = 150
_UNHEARD = Signal()
_RUN_RECORDS = frozenset(
    (names.RUN_INPUTS, names.RUN_UPGRADE, names.RUN_CONTEXT, names.RUN_OUTLINE, names.RUN_STATUS)
) | {names.RUN_FLOW, names.RUN_RESULT, names.RUN_QUOTAS, names.RUN_UNDO}


class IdleStatus(NamedTuple):
    """Where a run stands once its driver has nothing more to do."""

    status: RunStatus
    wake_ms: int | None
    held_by: Collection[str]
    # What its status record says besides.
    told: Mapping[str, Any] = {}

    @property
    def payload(self) -> dict[str, Any]:
        return {**self.told, "status": str(self.status)}


class Turn:
    """One commit of a run: what is staged, each start that the kernel allows, and `idle`."""

    # What writing it gave. There is no verdict if the run was cancelled meanwhile.
    verdicts: list[ValidationResult]
    news: list[Record]  # what others wrote on the trace since the last turn
    is_idle: bool  # whether `idle` held
    is_cancelled: bool
    head: Head
    is_done = False
    error: BaseException | None = None

    def __init__(
        self, journal: Journal, starts: Sequence[TaskEntry], idle: IdleStatus | None, now_ms: int
    ) -> None:
        self.journal = journal
        self.starts = starts
        self.idle = idle
        self.now_ms = now_ms


class Journal:
    def __init__(self, store: StoreProtocol, run_id: str, claim: Claim | None = None) -> None:
        self.store = store
        self.kernel = Kernel(store=store)
        self.state = RunState(run_id)
        self.claim = claim
        self.files = RunFiles.of(store, run_id)
        # A driver gives these, to steer the run: as a change is applied, and inside its commit.
        self.status_change = self.intervention_requested = _UNHEARD
        # The last place in the chain that the state reflects, and whether there are later ones.
        self.seq = 0
        self.has_news = False
        # Where its last commit left the chain.
        self._head = EMPTY
        self.staged: list[tuple[TaskEntry | tuple[str, dict[str, Any]], int]] = []
        # They go with the next commit, which is due by then, by `time.monotonic`.
        self.chunks: list[streams.Emitted] = []
        self.logs: list[logs.Stored] = []
        self.chunks_due_at = math.inf
        self.progress = progress.Reports()
        # What observers are yet to hear, if any listens.
        self.is_heard = True
        self.unheard: list[RunOrTaskChanged] = []
        self._summary = SummaryKeeper(store, self.state)
        self._overwritten: list[tuple[TaskState, str, str]] = []
        self._packer = Packer(self.state.stored)
        # What the turn has written that has large values.
        self._large: list[tuple[TaskEntry | None, links.Stored]] = []

    def load(self, *, is_new: bool = False) -> None:
        """Read the run so far. Decisions that no driver has announced yet will be."""
        if start_turns(self.store, self.claim) or is_new:
            return
        records = self.store.read(self.state.run_id)
        heard = len(records)
        while heard and _is_from_outside(records[heard - 1]):
            heard -= 1
        for record in records[:heard]:
            self.state.absorb(record)
        self._absorb(records[heard:])
        self.seq = records[-1].seq if records else 0

    def go_on(self, claim: Claim) -> list[Record] | None:
        """Under a new claim, read what came since the last one. None if another driver came."""
        run_id = self.state.run_id
        head = self.store.head(run_id)
        news = [record for record in self.store.read(run_id, self.seq) if record.seq <= head.length]
        # The trace may have been begun again, or have lost its end in a failover.
        if not all(map(_is_from_outside, news)) or _head_after(self._head, run_id, news) != head:
            return None
        self.claim, self.seq = claim, head.length
        start_turns(self.store, claim)
        self._absorb_news(news)
        # The first start need not wait for it.
        self._summary.put_off()
        return news

    @property
    def size(self) -> int:
        """What it costs to read the run again."""
        return self.seq + len(self.state.tasks)

    def _absorb(self, records: list[Record]) -> None:
        self.unheard[:0] = filter(None, [absorb(self.state, record) for record in records])

    def _absorb_news(self, news: list[Record]) -> None:
        self._absorb(news)
        self._summary.changed.update(t.id for t in map(self.state.subject_of, news) if t)

    def look_for_news(self) -> bool:
        self.has_news |= self.store.last_seq(self.state.run_id) != self.seq
        return self.has_news

    @repeated_if_lost
    def may_still_start(self) -> bool:
        """False if the run has been cancelled. Raises if the claim is lost."""
        with self.store.transaction(self.state.run_id, self.claim):
            row = self.store.get_run(self.state.run_id)
        stopped = ("cancelled",) if self.state.is_undoing else ("cancelled", "undoing")
        is_cancelled = row is not None and row.status in stopped
        self.has_news |= is_cancelled
        return not is_cancelled

    @property
    def owes_summary(self) -> bool:
        """A commit, even an empty one, would bring the stored summary up to date."""
        return self.keeps_summary and self._summary.is_due()

    @property
    def keeps_summary(self) -> bool:
        return len(self.state.tasks) > LARGE_RUN or self._summary.is_kept

    # Staging

    def stage_for_run(self, kind: str, payload: dict[str, Any]) -> None:
        now, old = self.store.clock.now_ms(), self.state.status
        if asked := budget_event(self.state, kind, payload):
            self.unheard.append(asked)
        self.state.apply_to_run(kind, payload, now)
        self.staged.append(((kind, payload), now))
        if kind == names.RUN_STATUS:
            self.unheard.append(RunChanged(old, self.state.status))

    def stage(self, entry: TaskEntry) -> None:
        self.mark_running()
        now = self.store.clock.now_ms()
        self.staged.append((_introduced(entry), now))
        self._apply(entry, now)

    def stage_chunk(self, task: TaskState, value: Any) -> None:
        if not self.chunks:
            self._store_within(streams.BATCH_SECONDS)
        self.chunks.append((task.id, task.attempt, value))

    def stage_logs(self, task: TaskState, entries: Iterable[tuple[int, str, str]]) -> None:
        self._store_within(logs.BATCH_SECONDS)
        self.logs += [(task.id, task.attempt, *entry) for entry in entries]

    def _store_within(self, seconds: float) -> None:
        self.chunks_due_at = min(self.chunks_due_at, time.monotonic() + seconds)

    def mark_running(self) -> None:
        if self.state.status not in ("running", "undoing", "cancelled"):
            self.stage_for_run(names.RUN_STATUS, {"status": "running"})

    def _apply(self, entry: TaskEntry, now: int) -> None:
        task, change = entry.task, entry.change
        old = task.status
        new = change.get("status", old)
        if new != old and new not in TRANSITIONS[old]:
            raise AgenticError(f"task {task.id!r} cannot go from {old} to {new}")
        if "members" in change:
            # A loop's list grows after it is staged; the record must not.
            change = {**change, "members": list(change["members"])}
        self._summary.changed.add(task.id)
        before = task.snapshot() if self.is_heard else None
        self.state.apply(task, change, now)
        if before is not None:
            self.unheard.append(TaskChanged(before, task.snapshot(), change))
        if new != old:
            self.status_change.send(task, old=old, new=task.status)

    # Committing: `turn`, then `write` in a transaction, perhaps more than once, then `stored`

    def turn(self, starts: Sequence[TaskEntry] = (), idle: IdleStatus | None = None) -> Turn:
        if starts:
            self.mark_running()
        if held:
            changed = [*starts, *(staged for staged, _ in self.staged)]
            self.files.keep([c.change if isinstance(c, TaskEntry) else c[1] for c in changed])
        return Turn(self, [*map(_introduced, starts)], idle, self.store.clock.now_ms())

    @repeated_if_lost
    def commit(self) -> None:
        """What is staged, for a caller that is no driver."""
        turn = self.turn()
        with self.store.transaction(self.state.run_id, self.claim):
            self.write(turn)
        self.stored(turn)

    def write(self, turn: Turn) -> None:
        state, summary = self.state, self._summary
        if self._overwritten:
            # The last try stored nothing, and the ids that it noted may now be others'.
            for task, record, output_record in reversed(self._overwritten):
                task.record, task.output_record = record, output_record
            summary.forget()
            for _, large in self._large:
                state.stored.pop(large.id, None)
            self._packer, self._large = Packer(state.stored), []
        self._overwritten = [(state.root, state.root.record, "")]
        with self.kernel.batch(state.run_id) as batch:
            has_news = batch.length != self.seq
            turn.news = news = self._read_news() if has_news else []
            turn.is_cancelled = state.is_cancelled or any(map(_is_cancel, news))
            has_moved = self._write_staged(batch, turn.is_cancelled)
            # News and starts reach the state after this commit, and the summary with a later one.
            if self.keeps_summary and (turn.idle or turn.is_cancelled or summary.is_due()):
                summary.write(batch.length)
            starts = () if turn.is_cancelled else turn.starts
            turn.verdicts = [self._write_start(batch, start, turn.now_ms) for start in starts]
            turn.is_idle = not has_news and self._write_idle(batch, turn)
        turn.head = batch.head()
        if self.chunks:
            streams.write(self.store, state.run_id, self.chunks)
        # No status tells an undoing run at work from one at rest, so its row must.
        has_moved |= state.is_undoing and bool(self.staged or starts)
        if self.logs:
            logs.write(self.store, state.run_id, self.logs)
        if self.progress.is_due:
            self.progress.write(self.store, state.run_id)
        if has_moved and not turn.is_idle:
            is_queued, moved_ms = state.status == "queued", state.updated_ms
            self._put_row(state.status, state.terms.due_ms(moved_ms) if is_queued else moved_ms)

    def _write_staged(self, batch: Batch, is_cancelled: bool) -> bool:
        """Gives whether the run's row must follow."""
        has_moved = False
        for staged, ts_ms in self.staged:
            if isinstance(staged, TaskEntry):
                task = staged.task
                self._overwritten.append((task, task.record, task.output_record))
                if is_cancelled and task.once:
                    staged = self._after_cancel(staged, ts_ms)
                payload, large = self._packer.pack(dict(staged.change))
                write_change(batch, staged, payload, ts_ms)
                if large is not None:
                    self._keep(staged, task.record, large, payload)
                if (request := staged.change.get("request")) and not is_cancelled:
                    if large is not None:
                        request = {**request, links.PARAMETERS_IN: large.id}
                    self.intervention_requested.send(task, store=self.store, request=request)
            elif not is_cancelled:
                write_for_run(batch, self.state.root, *staged, ts_ms)
                if request := staged[1].get("request"):
                    self.intervention_requested.send(
                        self.state.root, store=self.store, request=request
                    )
                has_moved |= staged[0] in (names.RUN_STATUS, names.RUN_INPUTS)
                if staged[0] == names.RUN_QUOTAS:
                    self._move_in_lines(**staged[1])
                if "inputs" in staged[1]:
                    self._keep(None, self.state.root.record, inputs := links.Stored(), staged[1])
                    self._packer.learn(inputs)
        return has_moved

    def _move_in_lines(self, tags: Sequence[str], left: Sequence[str]) -> None:
        for tag in left:
            self.store.leave_line(names.quota_line(tag), self.state.run_id)
        for tag in tags:
            self.store.join_line(names.quota_line(tag), self.state.run_id)

    def _write_start(self, batch: Batch, start: TaskEntry, ts_ms: int) -> ValidationResult:
        payload, large = self._packer.pack(dict(start.change))
        verdict = write_start(batch, start, payload, ts_ms)
        if large is not None and verdict.ok:
            self._keep(start, verdict.context["record_id"], large, payload)
        return verdict

    def _keep(
        self, entry: TaskEntry | None, record_id: str, large: links.Stored, payload: dict[str, Any]
    ) -> None:
        self.state.keep(record_id, large, payload)
        self._large.append((entry, large))

    def _share_values(self) -> None:
        """Let go of the tasks' own copies of what the run held already."""
        for entry, large in self._large:
            if entry is not None and not entry.task.secrets:
                self.state.share(entry.task, entry.change, large)
        self._large = []

    def stored(self, turn: Turn) -> None:
        state, idle = self.state, turn.idle
        self._head, self.seq = turn.head, turn.head.length
        self.has_news, self.staged, self._overwritten = False, [], []
        self.chunks, self.logs, self.chunks_due_at = [], [], math.inf
        if turn.is_cancelled:
            self.unheard = [changed for changed in self.unheard if isinstance(changed, TaskChanged)]
        if turn.news:
            self._absorb_news(turn.news)
        for start, verdict in zip(turn.starts, turn.verdicts, strict=False):
            if verdict.ok:
                start.task.record = verdict.context["record_id"]
                self._apply(start, turn.now_ms)
        self._share_values()
        if idle is not None and turn.is_idle and idle.status != state.status:
            self.unheard.append(RunChanged(state.status, idle.status))
            state.apply_to_run(names.RUN_STATUS, idle.payload, turn.now_ms)

    def _after_cancel(self, entry: TaskEntry, ts_ms: int) -> TaskEntry:
        """The cancel has asked about the task. An end settles that; a new request yields to it."""
        change = entry.change.copy()
        change.pop("request", None)
        if change.get("status") in ENDED:
            for row in self.store.open_requests(self.state.run_id):
                if row.body["task_id"] == entry.task.id:
                    closed = {"request": row.id, "action": "withdraw", "by": None}
                    closed |= {"note": "The task has ended.", "at": as_iso(ts_ms)}
                    body = {**row.body, "resolution": closed}
                    self.store.put_request(replace(row, is_open=False, body=body))
                    change.update(changes.decided(closed))
        return replace(entry, change=change)

    def _read_news(self) -> list[Record]:
        state = self.state
        news = self.store.read(state.run_id, self.seq)
        for record in news:
            if record.kind == names.RUN_INPUTS:
                raise RunBusy(f"run {state.run_id!r} was submitted just now; run it again")
            is_ours = record.kind == names.RUN_STATUS or state.subject_of(record)
            # Only a store that has granted a second claim lets this happen.
            if is_ours and "status" in record.payload and not _is_cancel(record):
                raise ClaimLost(f"another driver has taken run {state.run_id!r}; leave it to that")
        return news

    def _write_idle(self, batch: Batch, turn: Turn) -> bool:
        if (idle := turn.idle) is None:
            return False
        state, held_under = self.state, None
        if idle.held_by:
            in_force = self.kernel.constraints_in_force(state.run_id)
            if not {record.id for record in in_force}.issuperset(idle.held_by):
                return False
            held_under = fingerprint(in_force)
        updated_ms = state.updated_ms
        if idle.status != state.status:
            updated_ms = turn.now_ms
            write_for_run(batch, state.root, names.RUN_STATUS, idle.payload, updated_ms)
        if state.quotas and idle.status in FINISHED_RUNS:
            self._move_in_lines([], left=state.quotas)
        batch.flush()
        self._put_row(idle.status, idle.wake_ms, held_under, updated_ms)
        return True

    def _put_row(
        self, status: str, wake_ms: int | None, held_under: str | None = None, updated_ms: int = 0
    ) -> None:
        state = self.state
        times = state.created_ms, updated_ms or state.updated_ms
        rest = *times, wake_ms, held_under, *state.terms.for_row()
        row = RunRow(state.run_id, state.plan or "", str(status), *rest)
        # A resume that finds nothing to do writes nothing.
        if self.staged or row != self.store.get_run(state.run_id):
            lines.put_run(self.store, row)


def _introduced(entry: TaskEntry) -> TaskEntry:
    """A flow's call is in no outline, so its first record describes it."""
    if entry.task.call is not None and entry.task.is_new:
        entry.change = {**entry.change, "call": entry.task.call}
    return entry


def fingerprint(constraints: list[Record]) -> str:
    """Changes whenever the persistent constraints in force do."""
    return strict_json.digest(sorted(c.id for c in constraints if c.scope == "persistent"))


def _head_after(head: Head, trace_id: str, records: Iterable[Record]) -> Head:
    tail = Tail(trace_id, head)
    for record in records:
        prov = record.prov
        tail.add(
            record.slot, record.mode, record.kind, record.payload, prov.writer_id, prov.ts_ms,
            prov.input_refs, record.evidence_refs, prov.ttl_ms, prov.confidence, record.scope,
        )  # fmt: skip
    return tail.head()


def _is_cancel(record: Record) -> bool:
    payload = record.payload
    return record.kind == names.RUN_STATUS and payload.get("then", payload["status"]) == "cancelled"


def _is_from_outside(record: Record) -> bool:
    if record.kind.startswith(names.TASK):
        return "request" in record.payload and record.payload.keys().isdisjoint(
            ("status", "reminder")
        )
    if record.kind == names.RUN_BUDGET:
        return "decision" in record.payload
    return record.kind not in _RUN_RECORDS
