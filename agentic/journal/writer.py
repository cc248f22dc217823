"""A driver's pen: it applies changes at once, and writes a whole turn in one transaction."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from blinker import Signal

from agentic import strict_json
from agentic.blackboard import Kernel, ValidationResult
from agentic.errors import AgenticError, RunBusy
from agentic.journal import names
from agentic.journal.events import Happening, RunChanged, TaskChanged, absorb
from agentic.journal.state import RunState
from agentic.journal.summary_keeper import SummaryKeeper
from agentic.stores import Claim, Record, RequestRow, RunRow, StoreProtocol
from agentic.stores.fleet import repeated_if_lost, start_turns
from agentic.tasks.state import Change, TaskState
from agentic.tasks.status import TRANSITIONS, RunStatus

# A run with more tasks than this keeps a summary; a smaller one is quick to fold.
LARGE_RUN = 150

_RUN_RECORDS: dict[str, Any] = {
    names.RUN_INPUTS: ("tool", "percepts", "COMMIT"),
    names.RUN_UPGRADE: ("tool", "percepts", "COMMIT"),
    names.RUN_CONTEXT: ("tool", "percepts", "COMMIT"),
    names.RUN_OUTLINE: ("planner", "plans", "PROPOSE"),
    names.RUN_STATUS: ("evidence_validator", "evidence", "COMMIT"),
}


@dataclass(slots=True)
class Entry:
    """A change to a task, on its way to a record."""

    task: TaskState
    change: Change
    # The tasks whose latest records it rests on, and the ids of any other records.
    sources: Sequence[TaskState | str] = ()
    # Stored over the change's own fields: its parameters, with links for the large parts.
    packed: Change | None = None
    ttl_ms: int | None = None
    # For a start: what the kernel checks.
    action: dict[str, Any] = field(default_factory=dict)
    needs_prediction: bool = False


class Rest(NamedTuple):
    """Where a run stands once its driver has nothing more to do."""

    status: RunStatus
    wake_ms: int | None
    held_by: Collection[str]


class Committed(NamedTuple):
    # The kernel's verdict on each start; none if the run was cancelled meanwhile.
    verdicts: list[ValidationResult]
    # What others wrote on the trace since the last turn.
    news: list[Record]
    is_at_rest: bool


class Journal:
    def __init__(self, store: StoreProtocol, run_id: str, claim: Claim | None = None) -> None:
        self.store = store
        self.kernel = Kernel(store=store)
        self.state = RunState(run_id)
        # The observers that steer the run hear these, before the turn commits.
        self.status_change = Signal()
        self.intervention_requested = Signal()
        self.request_rows: list[RequestRow] = []
        # Whether anyone will want the happenings.
        self.is_heard = True
        self._claim = claim
        self._seq = 0
        self._keeper: SummaryKeeper | None = None
        self._staged: list[tuple[Entry | tuple[str, Change], int]] = []
        self._happenings: list[Happening] = []
        self._overwritten: list[tuple[TaskState, str, str]] = []

    def load(self) -> None:
        """Read the run so far. Decisions that no driver has announced yet will be."""
        is_new = start_turns(self.store, self._claim)
        records = [] if is_new else self.store.read(self.state.run_id)
        heard = len(records)
        while heard and _is_from_outside(records[heard - 1]):
            heard -= 1
        for record in records[:heard]:
            self.state.absorb(record)
        self._absorb(records[heard:])
        self._seq = records[-1].seq if records else 0

    def _absorb(self, records: list[Record]) -> None:
        self._happenings[:0] = filter(None, [absorb(self.state, record) for record in records])

    @property
    def has_staged(self) -> bool:
        return bool(self._staged)

    def has_news(self) -> bool:
        return self.store.last_seq(self.state.run_id) != self._seq

    @property
    def owes_summary(self) -> bool:
        """A commit, even an empty one, would bring the stored summary up to date."""
        return self._keeper is not None and self._keeper.is_due

    def take_happenings(self) -> list[Happening]:
        happenings, self._happenings = self._happenings, []
        return happenings

    def stage_for_run(self, kind: str, payload: Change) -> None:
        now, old = self.store.clock.now_ms(), self.state.status
        self.state.apply_to_run(kind, payload, now)
        self._staged.append(((kind, payload), now))
        if kind == names.RUN_STATUS:
            self._happenings.append(RunChanged(old, self.state.status))

    def stage(self, entry: Entry) -> None:
        self._mark_running()
        now = self.store.clock.now_ms()
        self._staged.append((entry, now))
        self._apply(entry, now)

    def _mark_running(self) -> None:
        if self.state.status not in ("running", "cancelled"):
            self.stage_for_run(names.RUN_STATUS, {"status": "running"})

    def _apply(self, entry: Entry, now: int) -> None:
        task, change = entry.task, entry.change
        old, new = task.status, change.get("status", task.status)
        if new != old and new not in TRANSITIONS[old]:
            raise AgenticError(f"task {task.id!r} cannot go from {old} to {new}")
        if "members" in change:
            # A loop's list grows after it is staged; the record must not.
            change = {**change, "members": list(change["members"])}
        before = task.snapshot() if self.is_heard else None
        self.state.apply(task, change, now)
        if before is not None:
            self._happenings.append(TaskChanged(before, task.snapshot(), change))
        if change.get("request"):
            self.intervention_requested.send(task, request=change["request"])
        if new != old:
            # `send` would first ask of each receiver whether it is async; ours never are.
            for receiver in self.status_change.receivers.values():
                receiver(task, old=old, new=task.status)  # type: ignore[call-arg]

    def commit(self, starts: Sequence[Entry] = (), rest: Rest | None = None) -> Committed:
        """Write what is staged, each start that the kernel allows, and `rest` if it holds."""
        if starts:
            self._mark_running()
        state, now = self.state, self.store.clock.now_ms()
        (verdicts, news, is_at_rest), is_cancelled = self._write(starts, rest, now)
        if is_cancelled:
            self._happenings = [h for h in self._happenings if isinstance(h, TaskChanged)]
        if news:
            self._absorb(news)
        for start, verdict in zip(starts, verdicts, strict=False):
            if verdict.ok:
                start.task.record = verdict.context["record_id"]
                self._apply(start, now)
        if rest is not None and is_at_rest and rest.status != state.status:
            self._happenings.append(RunChanged(state.status, rest.status))
            state.apply_to_run(names.RUN_STATUS, {"status": rest.status}, now)
        return Committed(verdicts, news, is_at_rest)

    @repeated_if_lost
    def _write(
        self, starts: Sequence[Entry], rest: Rest | None, now: int
    ) -> tuple[Committed, bool]:
        """The transaction. Also gives whether the run is cancelled."""
        store, state, verdicts = self.store, self.state, []
        if self._overwritten:
            # The last try stored nothing, and the ids that it noted may now be others'.
            for task, record, output_record in reversed(self._overwritten):
                task.record, task.output_record = record, output_record
            self._keeper = None
        self._overwritten = [(state.root, state.root.record, "")]
        with store.transaction(state.run_id, self._claim):
            news = store.read(state.run_id, self._seq) if (has_news := self.has_news()) else []
            is_cancelled = self._is_cancel(news) if news else state.status == "cancelled"
            has_moved = self._write_staged(is_cancelled)
            if self._keeper or len(state.tasks) > LARGE_RUN:
                self._summarise(starts, news, is_last=rest is not None or is_cancelled)
            if not is_cancelled:
                verdicts = [self._write_start(start, now) for start in starts]
            is_at_rest = rest is not None and not has_news and self._write_rest(rest, now)
            if has_moved and not is_at_rest:
                self._put_row(state.status, wake_ms=now)
            seq = store.last_seq(state.run_id)
        self._seq, self._staged, self.request_rows, self._overwritten = seq, [], [], []
        return Committed(verdicts, news, is_at_rest), is_cancelled

    def _summarise(self, starts: Sequence[Entry], news: list[Record], is_last: bool) -> None:
        keeper = self._keeper = self._keeper or SummaryKeeper(self.store, self.state)
        for staged, _ in self._staged:
            if isinstance(staged, Entry):
                keeper.changed.add(staged.task.id)
        # News and starts reach the state after this commit, and the summary with a later one.
        # The news is only decisions, events or a cancel, which the summary does not show.
        if is_last or keeper.is_due:
            keeper.write()
        for start in starts:
            keeper.changed.add(start.task.id)
        for record in news:
            if task := self.state.subject_of(record):
                keeper.changed.add(task.id)

    def _is_cancel(self, news: list[Record]) -> bool:
        if any(record.kind == names.RUN_INPUTS for record in news):
            raise RunBusy(f"run {self.state.run_id!r} was submitted just now; run it again")
        # Only a cancel sets the status from outside.
        return self.state.status == "cancelled" or any(r.kind == names.RUN_STATUS for r in news)

    def _write_staged(self, is_cancelled: bool) -> bool:
        has_moved = False
        for staged, ts_ms in self._staged:
            if isinstance(staged, Entry):
                self._write_entry(staged, ts_ms)
            elif not is_cancelled:
                self._write_for_run(*staged, ts_ms)
                has_moved |= staged[0] in (names.RUN_STATUS, names.RUN_INPUTS)
        for row in () if is_cancelled else self.request_rows:
            self.store.put_request(row)
        return has_moved

    def _write_for_run(self, kind: str, payload: Change, ts_ms: int) -> None:
        role, slot, mode = _RUN_RECORDS[kind]
        run_id, root = self.state.run_id, self.state.root
        refs = [root.record] if kind == names.RUN_UPGRADE else []
        id = self.kernel.append(
            role, slot, mode, kind, payload, run_id, input_refs=refs, ts_ms=ts_ms
        )
        if kind in (names.RUN_INPUTS, names.RUN_UPGRADE):
            root.record = id

    def _write_entry(self, entry: Entry, ts_ms: int) -> None:
        task, change = entry.task, entry.change
        inputs, evidence = _cited(entry)
        is_output = "output" in change
        self._overwritten.append((task, task.record, task.output_record))
        task.record = self.kernel.append(
            "tool" if is_output else "evidence_validator",
            "percepts" if is_output else "evidence",
            "COMMIT",
            names.TASK + task.id,
            change | entry.packed if entry.packed else change,
            self.state.run_id,
            input_refs=inputs,
            evidence_refs=evidence,
            ttl_ms=entry.ttl_ms,
            ts_ms=ts_ms,
        )
        if is_output or change.get("ended"):
            task.output_record = task.record

    def _write_start(self, start: Entry, now: int) -> ValidationResult:
        inputs, evidence = _cited(start)
        verdict = self.kernel.commit_action(
            names.TASK + start.task.id,
            start.action,
            self.state.run_id,
            detail=start.change | start.packed if start.packed else start.change,
            input_refs=inputs,
            evidence_refs=evidence,
            require_prediction=start.needs_prediction,
            ts_ms=now,
        )
        if not verdict.ok and "constraint" not in verdict.context:
            # As a refused proposal, which is what a learning worker counts.
            kind, run_id = names.REFUSED + start.task.id, self.state.run_id
            id = self.kernel.append(
                "planner", "actions", "PROPOSE", kind, start.action, run_id, input_refs=inputs
            )
            self.kernel.invalidate(id, f"{verdict.code}: {verdict.detail}")
        return verdict

    def _write_rest(self, rest: Rest, now: int) -> bool:
        held_under = None
        if rest.held_by:
            in_force = self.kernel.constraints_in_force(self.state.run_id)
            if not {record.id for record in in_force}.issuperset(rest.held_by):
                return False
            held_under = fingerprint(in_force)
        updated_ms = self.state.updated_ms
        if rest.status != self.state.status:
            self._write_for_run(names.RUN_STATUS, {"status": rest.status.value}, updated_ms := now)
        self._put_row(rest.status, rest.wake_ms, held_under, updated_ms)
        return True

    def _put_row(
        self, status: str, wake_ms: int | None, held_under: str | None = None, updated_ms: int = 0
    ) -> None:
        state = self.state
        times = state.created_ms, updated_ms or state.updated_ms
        row = RunRow(state.run_id, state.plan or "", str(status), *times, wake_ms, held_under)
        # A resume that finds nothing to do writes nothing.
        if self._staged or row != self.store.get_run(state.run_id):
            self.store.put_run(row)


def fingerprint(constraints: list[Record]) -> str:
    """Changes whenever the persistent constraints in force do."""
    return strict_json.digest(sorted(c.id for c in constraints if c.scope == "persistent"))


def _cited(entry: Entry) -> tuple[list[str], list[str]]:
    """The entry's `input_refs` and `evidence_refs`: its sources, and its task's last record."""
    inputs, previous = [], entry.task.record
    for source in entry.sources:
        if id := source if isinstance(source, str) else source.record:
            inputs.append(id)
    if previous.startswith("evidence:"):
        return inputs, [previous]
    return [previous, *inputs] if previous else inputs, []


def _is_from_outside(record: Record) -> bool:
    if record.kind.startswith(names.TASK):
        return "request" in record.payload and "status" not in record.payload
    return record.kind not in _RUN_RECORDS
