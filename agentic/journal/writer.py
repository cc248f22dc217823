"""A driver's pen: it applies changes at once, and writes a whole turn in one transaction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from blinker import Signal

from agentic import strict_json
from agentic.blackboard import Kernel
from agentic.blackboard.scribe import Scribe
from agentic.clock import as_iso
from agentic.errors import AgenticError, ClaimLost, RunBusy
from agentic.journal import names
from agentic.journal.entries import Entry, Verdict, write_change, write_for_run, write_start
from agentic.journal.events import Happening, RunChanged, TaskChanged, absorb
from agentic.journal.state import RunState
from agentic.journal.summary_keeper import SummaryKeeper
from agentic.stores import Claim, Record, RequestRow, RunRow, StoreProtocol
from agentic.stores.fleet import TransactionLost, repeated_if_lost, start_turns
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import ENDED, TRANSITIONS, RunStatus

# A run with more tasks than this keeps a summary; a smaller one is quick to fold.
LARGE_RUN = 150

_RUN_RECORDS = frozenset(
    (names.RUN_INPUTS, names.RUN_UPGRADE, names.RUN_CONTEXT, names.RUN_OUTLINE, names.RUN_STATUS)
)


class Rest(NamedTuple):
    """Where a run stands once its driver has nothing more to do."""

    status: RunStatus
    wake_ms: int | None
    held_by: Collection[str]


class Journal:
    def __init__(self, store: StoreProtocol, run_id: str, claim: Claim | None = None) -> None:
        self.store = store
        self.state = RunState(run_id)
        # The observers that steer the run hear these, before the turn commits.
        self.status_change = Signal()
        self.intervention_requested = Signal()
        self.request_rows: list[RequestRow] = []
        # Whether anyone will want the happenings.
        self.is_heard = True
        self._claim = claim
        self._scribe = Scribe(store, run_id)
        self._seq = 0
        self._summary = SummaryKeeper(store, self.state)
        self.staged: list[tuple[Entry | tuple[str, Change], int]] = []
        self.happenings: list[Happening] = []
        self._overwritten: list[tuple[TaskState, str, str]] = []

    @property
    def kernel(self) -> Kernel:
        return self._scribe.kernel

    def load(self, *, is_new: bool = False) -> None:
        """Read the run so far. Decisions that no driver has announced yet will be."""
        if start_turns(self.store, self._claim) or is_new:
            return
        records = self.store.read(self.state.run_id)
        heard = len(records)
        while heard and _is_from_outside(records[heard - 1]):
            heard -= 1
        for record in records[:heard]:
            self.state.absorb(record)
        self._absorb(records[heard:])
        self._seq = records[-1].seq if records else 0

    def _absorb(self, records: list[Record]) -> None:
        self.happenings[:0] = filter(None, [absorb(self.state, record) for record in records])

    @repeated_if_lost
    def require_claim(self) -> None:
        with self.store.transaction(self.state.run_id, self._claim):
            self.store.get_run(self.state.run_id)  # Without a read, a server might not be asked.

    def has_news(self) -> bool:
        return self.store.last_seq(self.state.run_id) != self._seq

    @property
    def owes_summary(self) -> bool:
        """A commit, even an empty one, would bring the stored summary up to date."""
        return self._keeps_summary() and self._summary.is_due()

    def _keeps_summary(self) -> bool:
        return len(self.state.tasks) > LARGE_RUN or self._summary.is_kept

    def take_happenings(self) -> list[Happening]:
        happenings, self.happenings = self.happenings, []
        return happenings

    def stage_for_run(self, kind: str, payload: Change) -> None:
        now, old = self.store.clock.now_ms(), self.state.status
        self.state.apply_to_run(kind, payload, now)
        self.staged.append(((kind, payload), now))
        if kind == names.RUN_STATUS:
            self.happenings.append(RunChanged(old, self.state.status))

    def stage(self, entry: Entry) -> None:
        self._mark_running()
        now = self.store.clock.now_ms()
        self.staged.append((entry, now))
        self._apply(entry, now)

    def _mark_running(self) -> None:
        if self.state.status not in ("running", "cancelled"):
            self.stage_for_run(names.RUN_STATUS, {"status": "running"})

    def _apply(self, entry: Entry, now: int) -> None:
        task, change = entry.task, entry.change
        old = task.status
        new = change.get("status", old)
        if new != old and new not in TRANSITIONS[old]:
            raise AgenticError(f"task {task.id!r} cannot go from {old} to {new}")
        if "members" in change:
            # A loop's list grows after it is staged; the record must not.
            change = {**change, "members": list(change["members"])}
        self._summary.changed.add(task.id)
        if self.is_heard:
            before = task.snapshot()
            self.state.apply(task, change, now)
            self.happenings.append(TaskChanged(before, task.snapshot(), change))
        else:
            self.state.apply(task, change, now)
        if change.get("request"):
            self.intervention_requested.send(task, request=change["request"])
        if new != old:
            # `send` would first ask of each receiver whether it is async; ours never are.
            for receiver in self.status_change.receivers.values():
                receiver(task, old, task.status)  # type: ignore[call-arg]

    def commit(
        self, starts: Sequence[Entry] = (), rest: Rest | None = None
    ) -> tuple[list[Verdict], list[Record], bool]:
        """Write what is staged, each start that the kernel allows, and `rest` if it holds.

        Gives a verdict on each start, or none if the run was cancelled meanwhile; what others
        wrote on the trace since the last turn; and whether `rest` held.
        """
        if starts:
            self._mark_running()
        state, now = self.state, self.store.clock.now_ms()
        try:
            written = self._write(starts, rest, now)
        except TransactionLost:
            # Only now, since the wrapper would slow every turn.
            written = repeated_if_lost(self._write)(starts, rest, now)
        verdicts, news, is_at_rest, is_cancelled = written
        if is_cancelled:
            self.happenings = [h for h in self.happenings if isinstance(h, TaskChanged)]
        if news:
            self._absorb(news)
            self._summary.changed.update(task.id for task in map(state.subject_of, news) if task)
        for start, verdict in zip(starts, verdicts):  # noqa: B905
            if isinstance(verdict, str):
                start.task.record = verdict
                self._apply(start, now)
        if rest is not None and is_at_rest and rest.status != state.status:
            self.happenings.append(RunChanged(state.status, rest.status))
            state.apply_to_run(names.RUN_STATUS, {"status": rest.status}, now)
        return verdicts, news, is_at_rest

    def _write(
        self, starts: Sequence[Entry], rest: Rest | None, now: int
    ) -> tuple[list[Verdict], list[Record], bool, bool]:
        """The transaction. Also gives whether the run is cancelled."""
        store, state, summary, scribe = self.store, self.state, self._summary, self._scribe
        verdicts: list[Verdict] = []
        if self._overwritten:
            # The last try stored nothing, and the ids that it noted may now be others'.
            for task, record, output_record in reversed(self._overwritten):
                task.record, task.output_record = record, output_record
            summary.forget()
        self._overwritten = [(state.root, state.root.record, "")]
        with store.transaction(state.run_id, self._claim):
            scribe.begin()
            has_news = scribe.length != self._seq
            news = self._read_news() if has_news else []
            is_cancelled = state.status == "cancelled" or any(map(_is_cancel, news))
            has_moved = False
            for staged, ts_ms in self.staged:
                if isinstance(staged, Entry):
                    task = staged.task
                    self._overwritten.append((task, task.record, task.output_record))
                    if is_cancelled and task.once:
                        staged = self._after_cancel(staged, ts_ms)
                    write_change(scribe, staged, ts_ms)
                elif not is_cancelled:
                    write_for_run(scribe, state.root, *staged, ts_ms)
                    has_moved |= staged[0] in (names.RUN_STATUS, names.RUN_INPUTS)
            for row in () if is_cancelled else self.request_rows:
                store.put_request(row)
            # News and starts reach the state after this commit, and the summary with a later one.
            if self._keeps_summary() and (rest is not None or is_cancelled or summary.is_due()):
                summary.write(scribe.flush())
            for start in () if is_cancelled else starts:
                verdicts.append(write_start(scribe, start, now))
            is_at_rest = rest is not None and not has_news and self._write_rest(scribe, rest, now)
            seq = scribe.flush()
            if has_moved and not is_at_rest:
                self._put_row(state.status, wake_ms=now)
        self._seq, self.staged, self._overwritten = seq, [], []
        self.request_rows.clear()
        return verdicts, news, is_at_rest, is_cancelled

    def _after_cancel(self, entry: Entry, ts_ms: int) -> Entry:
        """The cancel has asked about the task. An end settles that; a new request yields to it."""
        change = {name: value for name, value in entry.change.items() if name != "request"}
        if change.get("status") in ENDED:
            for row in self.store.open_requests(self.state.run_id):
                if row.body["task_id"] == entry.task.id:
                    closed = {"request": row.id, "action": "withdraw", "by": None}
                    closed |= {"note": "The task has ended.", "at": as_iso(ts_ms)}
                    body = {**row.body, "resolution": closed}
                    self.store.put_request(replace(row, is_open=False, body=body))
                    change |= {"request": None, "decision": closed}
        return replace(entry, change=change)

    def _read_news(self) -> list[Record]:
        state = self.state
        news = self.store.read(state.run_id, self._seq)
        for record in news:
            if record.kind == names.RUN_INPUTS:
                raise RunBusy(f"run {state.run_id!r} was submitted just now; run it again")
            is_ours = record.kind == names.RUN_STATUS or state.subject_of(record)
            # Moving the store's lock files away lets a second driver in.
            if is_ours and "status" in record.payload and not _is_cancel(record):
                raise ClaimLost(f"another driver has taken run {state.run_id!r}; leave it to that")
        return news

    def _write_rest(self, scribe: Scribe, rest: Rest, now: int) -> bool:
        held_under = None
        if rest.held_by:
            in_force = self.kernel.constraints_in_force(self.state.run_id)
            if not {record.id for record in in_force}.issuperset(rest.held_by):
                return False
            held_under = fingerprint(in_force)
        updated_ms = self.state.updated_ms
        if rest.status != self.state.status:
            scribe.status(names.RUN_STATUS, str(rest.status), updated_ms := now)
        self._put_row(rest.status, rest.wake_ms, held_under, updated_ms)
        return True

    def _put_row(
        self, status: str, wake_ms: int | None, held_under: str | None = None, updated_ms: int = 0
    ) -> None:
        state = self.state
        times = state.created_ms, updated_ms or state.updated_ms
        row = RunRow(state.run_id, state.plan or "", str(status), *times, wake_ms, held_under)
        # A resume that finds nothing to do writes nothing.
        if self.staged or row != self.store.get_run(state.run_id):
            self.store.put_run(row)


def fingerprint(constraints: list[Record]) -> str:
    """Changes whenever the persistent constraints in force do."""
    return strict_json.digest(sorted(c.id for c in constraints if c.scope == "persistent"))


def _is_cancel(record: Record) -> bool:
    return record.kind == names.RUN_STATUS and record.payload["status"] == "cancelled"


def _is_from_outside(record: Record) -> bool:
    if record.kind.startswith(names.TASK):
        return "request" in record.payload and "status" not in record.payload
    return record.kind not in _RUN_RECORDS
