"""`Runs`: the runs in a store, from any process and without the plans' code."""

from __future__ import annotations

import builtins
import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from agentic import strict_json
from agentic.arguments import LONGEST_NAME, is_name
from agentic.blackboard import Kernel, ValidationResult
from agentic.cycle import CycleTrace
from agentic.durations import Seconds, as_seconds, is_seconds
from agentic.errors import InputError, RunBusy
from agentic.files.file import File
from agentic.files.references import digests_in
from agentic.files.run_files import RunFiles
from agentic.inputs import traits
from agentic.inputs.hints import to_json
from agentic.intervention.cancel import cancel_run
from agentic.intervention.decisions import wake
from agentic.intervention.finding import as_ms
from agentic.intervention.holds import hold_note
from agentic.intervention.requeue import requeue
from agentic.journal import links, names
from agentic.journal.events import Event, EventReader
from agentic.journal.logs import BATCH_SECONDS, LogEntry, LogReader
from agentic.journal.phases import cycle_trace
from agentic.journal.result import RunResult
from agentic.journal.state import RunState, find_run, no_such_task
from agentic.journal.streams import ChunkReader
from agentic.journal.terms import checked_labels
from agentic.operations import pruning
from agentic.operations.backup import back_up
from agentic.operations.presence import LiveWorker, live_workers
from agentic.operations.standstill import Standstill
from agentic.operations.stored_files import drop_abandoned_files, file_problem, stored_file
from agentic.operations.streams import AsyncStream, Stream
from agentic.stores import Record, RunSearch, StoreLike, open_store
from agentic.stores.fleet import repeated_if_lost
from agentic.stores.listings import LATEST_MS
from agentic.tasks.status import FINAL_RUNS, FINISHED_RUNS, RunStatus
from agentic.text import suggest

_POLL_SECONDS = 0.2


class Runs:
    """The runs in a store, from any process and without the plans' code."""

    def __init__(self, store: StoreLike = None) -> None:
        self.store = open_store(store)
        """The store that it acts on."""

    def list(
        self,
        status: str | None = None,
        plan: str | None = None,
        limit: int | None = None,
        *,
        before: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: datetime | Seconds | None = None,
        until: datetime | Seconds | None = None,
        search: str | None = None,
    ) -> builtins.list[RunResult]:
        """Newest first, those that match all. `before` is the id of the previous page's last run.

        `since` and `until` are times of creation, or ages. `search` is a prefix of the id.
        """
        if status is not None and status not in (known := [str(s) for s in RunStatus]):
            raise InputError(f"a run has no status {status!r}; {suggest(status, known)}")
        if not isinstance(search, str | None):
            raise InputError(f"search must be text, the start of a run's id, not {search!r}")
        store, created = self.store, None
        if since is not None or until is not None:
            created = range(
                -LATEST_MS if since is None else as_ms(store, since, "since"),
                LATEST_MS if until is None else as_ms(store, until, "until"),
            )
        pairs = () if labels is None else tuple(checked_labels(labels).items())
        last = None if before is None else find_run(store, before)
        if not (wanted := RunSearch(pairs, search or "", created)).prefix.isprintable():
            return []
        found = None if wanted == RunSearch() else wanted
        rows, queue = (
            store.list_runs(status and str(status), plan, limit, last, found),
            Standstill(store),
        )
        return [RunResult(r, partial(self._load, r.run_id), queue) for r in rows]

    def get(self, run_id: str) -> RunResult:
        """The run as it stands now. Raises `NotFound` if there is none."""
        state = self._load(find_run(self.store, run_id).run_id)
        return RunResult.of(state, queue=Standstill(self.store))

    def _load(self, run_id: str) -> RunState:
        state, notes = RunState.load(self.store, run_id), {}
        for task in state.tasks.values():
            if task.hold is not None:
                if task.hold not in notes:
                    notes[task.hold] = hold_note(self.store, task)
                task.note = notes[task.hold]
        return state

    def _entry(self, run_id: str) -> RunResult:
        """As `list` gives it: its records are read only if its tasks are."""
        load = partial(self._load, run_id)
        return RunResult(find_run(self.store, run_id), load, Standstill(self.store))

    def result(self, run_id: str, timeout: Seconds | None = None) -> RunResult:
        """Wait until the run has ended, well or not. Raises `TimeoutError`."""
        pauses = _pauses(run_id, timeout)
        while (ended := self._if_ended(run_id)) is None:
            time.sleep(next(pauses))
        return ended

    async def aresult(self, run_id: str, timeout: Seconds | None = None) -> RunResult:
        """`result`. It reads the store on a thread."""
        import asyncio

        pauses = _pauses(run_id, timeout)
        while (ended := await asyncio.to_thread(self._if_ended, run_id)) is None:
            await asyncio.sleep(next(pauses))
        return ended

    def _if_ended(self, run_id: str) -> RunResult | None:
        if find_run(self.store, run_id).status not in FINISHED_RUNS:
            return None
        # It may have been resumed just now.
        return run if (run := self.get(run_id)).status in FINISHED_RUNS else None

    def resume(self, run_id: str, *, by: str | None = None, note: str | None = None) -> RunResult:
        """Queue a failed run for a worker, last among those with its order key."""
        requeue(self.store, run_id, by, note)
        return self.get(run_id)

    def workers(self) -> builtins.list[LiveWorker]:
        """The live ones, in the order that they started."""
        return live_workers(self.store)

    def events(self, run_id: str) -> builtins.list[Event]:
        """Every stored event of the run, in order."""
        reader = EventReader(self.store, find_run(self.store, run_id).run_id)
        return [event for batch in reader.batches() for event in batch]

    def follow(self, run_id: str) -> Iterator[Event]:
        """`events`, and then each new one as it is stored, until the run has finished."""
        reader = EventReader(self.store, run_id)
        while True:
            is_finished = find_run(self.store, run_id).status in FINISHED_RUNS
            for batch in reader.batches():
                yield from batch
            if is_finished:
                return
            time.sleep(_POLL_SECONDS)

    def stream(self, run_id: str, after: int | str | None = None) -> Stream:
        """What the run's tasks emit, past the cursor `after`, until the run ends or rests.

        The iterator's `status` then says which.
        """
        reader = ChunkReader(self.store, run_id, after)
        return Stream(lambda: reader)

    def astream(self, run_id: str, after: int | str | None = None) -> AsyncStream:
        """`stream`, for `async for`. It reads the store on a thread."""
        return AsyncStream(partial(ChunkReader, self.store, run_id, after))

    def logs(self, run_id: str, task_id: str | None = None) -> builtins.list[LogEntry]:
        """What the run's tasks logged, or only this one and those inside it."""
        find_run(self.store, run_id)
        found = builtins.list(LogReader(self.store, run_id, task_id).read())
        if not found and task_id is not None:
            self._state_with(run_id, task_id)
        return found

    def follow_logs(self, run_id: str, task_id: str | None = None) -> Iterator[LogEntry]:
        """`logs`, and then each new entry, until the run has ended."""
        reader, is_over = LogReader(self.store, run_id, task_id), False
        while not is_over:
            is_over = find_run(self.store, run_id).status in FINISHED_RUNS
            yield from reader.read()
            time.sleep(0 if is_over else BATCH_SECONDS)
        if task_id is not None:
            self._state_with(run_id, task_id)

    def _state_with(self, run_id: str, task_id: str) -> RunState:
        state = RunState.load(self.store, run_id)
        if task_id not in state.tasks:
            raise no_such_task(run_id, task_id, state.tasks)
        return state

    def why(self, run_id: str, task_id: str) -> builtins.list[Record]:
        """The task's latest record, and then every record that it rests on."""
        return builtins.list(links.made_whole(self.store, self._why_as_stored(run_id, task_id)))

    def _why_as_stored(self, run_id: str, task_id: str) -> builtins.list[Record]:
        latest = self.store.latest(find_run(self.store, run_id).run_id, names.TASK + task_id)
        if latest is not None:
            return Kernel(store=self.store).why(latest.id)
        return self._why_pending(self._state_with(run_id, task_id), task_id)

    def _why_pending(self, state: RunState, task_id: str) -> builtins.list[Record]:
        """A task with no record of its own is explained by the nearest above it that have one."""
        kernel, stack, seen = Kernel(store=self.store), [state.tasks[task_id]], set()
        found: dict[str, Record] = {}
        while stack:
            if (task := stack.pop()).id in seen:
                continue
            seen.add(task.id)
            if not task.record:
                stack += state.dependencies(task)
            elif task.record not in found:
                found |= {record.id: record for record in kernel.why(task.record)}
        return builtins.list(found.values())

    def cycle_trace(self, run_id: str) -> CycleTrace:
        """The run so far, for `agentic.cycle`'s history and pruners."""
        return cycle_trace(find_run(self.store, run_id).run_id, self.store.read(run_id))

    def file(self, reference: Mapping[str, Any]) -> File:
        """Open the reference to a file, table or array that an input or output has in JSON form."""
        return stored_file(self.store, reference)

    def backup(self, path: str | os.PathLike[str]) -> int:
        """Copy the store into a new SQLite file, where unfinished runs ask before a `once` start.

        Gives how many runs those are.
        """
        return back_up(self.store, path)

    def verify(self, run_id: str, head: str | None = None) -> ValidationResult:
        """Check the run's hash chain and files, and that an earlier `head` is in the chain."""
        if head is not None and not re.fullmatch("[0-9a-fA-F]{64}", str(head)):
            raise InputError("a head is the 64 hexadecimal digits that an earlier check gave")
        result = Kernel(store=self.store).verify(names.check_run_id(run_id))
        if not result.ok:
            return result
        if not result.context["length"]:
            return _broken(f"every record of run {find_run(self.store, run_id).run_id!r} is gone")
        if problem := file_problem(self.store, run_id):
            return ValidationResult(False, "FILE_BROKEN", problem, {"record_id": None, "seq": None})
        if head is None:
            return result
        if head.lower() == result.context["head"]:
            result.detail += ", and ends at the head given"
        elif problem := self.store.audit(run_id, bytes.fromhex(head)).problem:
            return _broken(problem)
        else:
            result.detail += ", and has grown since the head given"
        return result

    @repeated_if_lost
    def send(self, run_id: str, name: str, value: Any = None, key: str | None = None) -> bool:
        """Send an event to `wait_for(name)`. Gives False if that `key` was sent before."""
        if not is_name(name) or not (key is None or is_name(key)):
            raise InputError(f"a name or key must be 1 to {LONGEST_NAME} printable characters")
        value = to_json(value, what="the event")
        strict_json.check_size(value, "the event")
        kind = names.EVENT + strict_json.dumps([name] if key is None else [name, key])
        if digests_in(value):
            RunFiles.of(self.store, find_run(self.store, run_id).run_id).keep(value)
        with self.store.transaction(names.check_run_id(run_id)):
            status = find_run(self.store, run_id).status
            if key is not None and self.store.latest(run_id, kind) is not None:
                return False
            is_undone = status == "failed" and RunState.load(self.store, run_id).is_final
            if status in FINAL_RUNS or is_undone:
                raise InputError(f"run {run_id!r} is {status}, so nothing will take this event")
            payload = traits.as_stored({"name": name, "value": value})
            Kernel(store=self.store).append("tool", "percepts", "COMMIT", kind, payload, run_id)
            wake(self.store, run_id)
        return True

    def cancel(self, run_id: str, *, by: str | None = None, note: str | None = None) -> RunResult:
        """Stop the run for good, wherever it is being driven. A finished run stays as it is.

        With tasks to undo it is `undoing`, until a driver with its code has undone them.
        """
        cancel_run(self.store, names.check_run_id(run_id), by, note)
        return self.get(run_id)

    def prune(self, older_than: float | timedelta, *, dry_run: bool = False) -> int:
        """Delete the runs that finished more than so many seconds ago. Gives how many.

        A run with an open request stays. Which `once` tasks a run started stays known.
        """
        seconds = as_seconds(older_than)
        if not is_seconds(seconds):
            raise InputError(f"older_than must be seconds or a timedelta, not {older_than!r}")
        pruned = pruning.prune(self.store, self.store.clock.now_ms() - seconds * 1000, dry_run)
        if not dry_run:
            drop_abandoned_files(self.store)
        return pruned

    def delete(self, run_id: str) -> None:
        """Erase an ended run, and the files that no other names. Its `once` starts stay known."""
        row = find_run(self.store, run_id)
        if row.status not in FINISHED_RUNS:
            raise InputError(f"run {run_id!r} is {row.status}; let it end or cancel it first")
        if not pruning.not_asking(self.store, [row]):
            raise InputError(
                f"run {run_id!r} still asks whether a task took effect; decide that request first"
            )
        if not pruning.delete_runs(self.store, [row]):
            raise RunBusy(f"run {run_id!r} is being driven or has just changed; try again")


def _pauses(run_id: str, timeout: Seconds | None) -> Iterator[float]:
    """Short at first. Raises `TimeoutError` once the time is up."""
    if timeout is not None and not is_seconds(as_seconds(timeout)):
        raise InputError(f"timeout must be seconds or a timedelta, not {timeout!r}")
    seconds = math.inf if timeout is None else as_seconds(timeout)
    began = time.monotonic()

    def pause() -> float:
        if (waited := time.monotonic() - began) >= seconds:
            raise TimeoutError(
                f"run {run_id!r} has not ended within {seconds:g} s; `agentic show` says why"
            )
        return min(0.005 + waited / 10, _POLL_SECONDS, seconds - waited)

    return iter(pause, None)


def _broken(problem: str) -> ValidationResult:
    return ValidationResult(False, "CHAIN_BROKEN", problem, {"record_id": None, "seq": None})
