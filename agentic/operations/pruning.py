"""Deleting finished runs, many to a commit."""

import math
from collections.abc import Iterator, Mapping, Sequence

from agentic.engine.rules import family
from agentic.journal import names
from agentic.stores import Claim, RunRow, StoreProtocol, TraceInUse
from agentic.stores.fleet import repeated_if_lost
from agentic.tasks.status import FINISHED_RUNS

# These bound one commit, and so how long other writers wait. A longer run has one to itself.
MOST_RUNS = 500
MOST_RECORDS = 10_000


def prune(store: StoreProtocol, cutoff_ms: float, dry_run: bool) -> int:
    """Gives how many runs it deleted, or would."""
    pages = _finished_by(store, cutoff_ms)
    if dry_run:
        return sum(map(len, pages))
    return sum(_prune(store, batch) for page in pages for batch in _batches(store, page))


def not_asking(store: StoreProtocol, rows: Sequence[RunRow]) -> list[RunRow]:
    """Of finished runs, only a cancelled one can have an open request."""
    cancelled = [row.run_id for row in rows if row.status == "cancelled"]
    asking = set(store.runs_with_open_requests(cancelled) if cancelled else ())
    return [row for row in rows if row.run_id not in asking]


def _finished_by(store: StoreProtocol, cutoff_ms: float) -> Iterator[list[RunRow]]:
    # Runs that were created since then need not be read.
    start = RunRow("", "", "", math.floor(max(cutoff_ms, -1)) + 1, 0)
    for status in sorted(FINISHED_RUNS):
        last = start
        while rows := store.list_runs(status, None, MOST_RUNS, last):
            yield not_asking(store, [row for row in rows if row.updated_ms <= cutoff_ms])
            last = rows[-1]


def _batches(store: StoreProtocol, rows: list[RunRow]) -> Iterator[list[RunRow]]:
    ids = [row.run_id for row in rows]
    lengths = store.last_seqs(ids), store.last_seqs([names.stream_trace(id) for id in ids])
    batch, records = list[RunRow](), 0
    for row, own, streamed in zip(rows, *lengths, strict=True):
        if batch and records + own + streamed > MOST_RECORDS:
            yield batch
            batch, records = [], 0
        batch.append(row)
        records += own + streamed
    if batch:
        yield batch


def _prune(store: StoreProtocol, rows: list[RunRow]) -> int:
    try:
        return delete_runs(store, rows)
    except TraceInUse:
        half = len(rows) // 2
        return _prune(store, rows[:half]) + _prune(store, rows[half:]) if half else 0


def delete_runs(store: StoreProtocol, rows: Sequence[RunRow]) -> int:
    """In one commit. Gives how many: a run stays if someone holds it, or if it has changed."""
    listed = {row.run_id: row for row in rows}
    # The claim keeps out a failed run that someone is just resuming.
    taken = dict(zip(listed, store.claim_many(list(listed)), strict=True))
    try:
        for id in listed:
            # Only `claim` waits to tell whether the holder has died.
            taken[id] = taken[id] or store.claim(id)
        claims = {id: claim for id, claim in taken.items() if claim is not None}
        return _delete_claimed(store, listed, claims) if claims else 0
    finally:
        store.release_many(claim for claim in taken.values() if claim is not None)


@repeated_if_lost
def _delete_claimed(
    store: StoreProtocol, listed: Mapping[str, RunRow], claims: Mapping[str, Claim]
) -> int:
    ids = list(claims)
    # Before the transaction, which would keep writers waiting, and hold all that it has read.
    lengths = store.last_seqs(ids)
    kept = family.starts_to_keep(store, ids)
    with store.shared_transaction(claims):
        rows = [
            listed[id]
            for id, row, length in zip(ids, store.get_runs(ids), lengths, strict=True)
            if row == listed[id] and store.head(id).length == length
        ]
        unchanged = [row.run_id for row in not_asking(store, rows)]
        # A stream is written only in a transaction of its run, so an empty one stays empty.
        streams = [names.stream_trace(id) for id in unchanged]
        written = [id for id, n in zip(streams, store.last_seqs(streams), strict=True) if n]
        family.keep_starts(store, {id: kept[id] for id in unchanged if id in kept})
        store.delete_traces([*unchanged, *written])
    return len(unchanged)
