"""What a run's tasks emit, stored in batches on a trace beside the run's own."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from agentic import strict_json
from agentic.errors import InputError
from agentic.journal import names
from agentic.journal.state import RunState, find_run, no_such_run
from agentic.stores import RunRow, StoreProtocol
from agentic.tasks.status import RUNNING, RunStatus

CHUNKS = "chunks"
# With a reader's pause, this keeps a chunk's way under 0.2 s.
BATCH_SECONDS = 0.05
POLL_SECONDS = 0.05

# A cursor is its record's `seq` times this, plus its place in the record.
_BATCH_CHUNKS = 1000
_BATCH_CHARACTERS = 1_000_000
_PAGE = 20
# The driver of a cancelled run has left by then, so tasks that still show as running have none.
_CANCEL_SECONDS = 12

# A task's id, its attempt and the value.
Emitted = tuple[str, int, Any]


@dataclass(frozen=True)
class Chunk:
    """One `context.emit`. To go on from it, pass its `cursor` as `after`."""

    cursor: int
    """Its place in the run's stream."""
    task_id: str
    """The task that emitted it."""
    attempt: int
    """The attempt that emitted it."""
    value: Any
    """What was emitted."""

    def to_dict(self) -> dict[str, Any]:
        """The chunk as JSON values."""
        return dict(vars(self))


def write(store: StoreProtocol, run_id: str, chunks: Sequence[Emitted]) -> None:
    """In a transaction of the run, so that no chunk is stored after what followed it."""
    for batch in _batches(chunks):
        store.append(
            names.stream_trace(run_id), "percepts", "COMMIT", CHUNKS, {CHUNKS: batch}, "tool"
        )


def _batches(chunks: Sequence[Emitted]) -> Iterator[list[list[Any]]]:
    batch, size = list[list[Any]](), 0
    for chunk in chunks:
        batch.append([*chunk])
        size += len(strict_json.dumps(chunk[2]))
        if len(batch) == _BATCH_CHUNKS or size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class ChunkReader:
    """It never waits: its caller decides how to pause."""

    # Set once every chunk has been given: how the run ended, or the status that it rests in.
    status: RunStatus | None = None

    def __init__(self, store: StoreProtocol, run_id: str, after: int | str | None) -> None:
        self._store = store
        self._run = find_run(store, run_id)
        self._trace = names.stream_trace(run_id)
        self._after = _cursor(after)
        self._seq = max(0, self._after // _BATCH_CHUNKS - 1)
        if self._after // _BATCH_CHUNKS > store.last_seq(self._trace):
            raise InputError(f"run {run_id!r} has no chunk at {after}; start with no cursor")
        # Read only if the run is cancelled.
        self._state, self._state_seq = RunState(run_id), 0
        self._patient_until: float | None = None

    def read(self) -> list[Chunk]:
        """The next chunks, if there are any yet."""
        chunks: list[Chunk] = []
        # First, so that what was stored with the run's end is found below.
        is_over = self._is_over(run := self._same_run())
        while not chunks and (records := self._store.read(self._trace, self._seq, _PAGE)):
            self._seq = records[-1].seq
            chunks = [
                Chunk(cursor, *emitted)
                for record in records
                for cursor, emitted in enumerate(
                    record.payload.get(CHUNKS, ()), record.seq * _BATCH_CHUNKS
                )
                if cursor > self._after
            ]
        if is_over and not chunks:
            # A run that was deleted meanwhile took unread chunks with it.
            self._same_run()
            self.status = RunStatus(run.status)
        return chunks

    def _same_run(self) -> RunRow:
        run = find_run(self._store, self._run.run_id)
        if run.created_ms != self._run.created_ms:
            raise no_such_run(run.run_id)
        return run

    def _is_over(self, run: RunRow) -> bool:
        if run.status == "undoing":
            # It rests, for a person or a hold, unless it is due.
            return run.wake_ms is None or run.wake_ms > self._store.clock.now_ms()
        if run.status != "cancelled":
            return run.status not in ("queued", "running")
        # A cancel comes from outside. The driver stores its last chunks as it ends its tasks.
        if self._patient_until is None:
            passed = max(0, self._store.clock.now_ms() - run.updated_ms) / 1000
            self._patient_until = time.monotonic() + _CANCEL_SECONDS - passed
        if time.monotonic() >= self._patient_until:
            return True
        self._state_seq = self._state.catch_up(self._store, self._state_seq)
        return not any(task.status in RUNNING for task in self._state.tasks.values())


def _cursor(after: int | str | None) -> int:
    if after is None:
        return 0
    is_digits = isinstance(after, str) and after.isascii() and after.isdigit() and len(after) < 19
    if not (is_digits or (type(after) is int and 0 <= after < 10**18)):
        raise InputError("after takes the cursor of the last chunk that you read, or None")
    return int(after)
