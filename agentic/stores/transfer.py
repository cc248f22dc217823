"""Traces in their stored form, taken from one store and put into another unchanged."""

import json
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from agentic.stores import chain
from agentic.stores.chain import SLOTS, Entry, Head, Invalidation
from agentic.stores.files import chunk_count, require_whole
from agentic.stores.record import RequestRow, RunRow
from agentic.stores.sqlite import SqliteStore

if TYPE_CHECKING:
    from agentic.stores.postgres import PostgresStore

SqlStore: TypeAlias = "SqliteStore | PostgresStore"


@dataclass
class Trace:
    id: str
    # Oldest first. Entries are as they were written, before any invalidation.
    places: list[Entry | Invalidation]
    run: RunRow | None
    requests: list[RequestRow]
    summaries: dict[str, dict[str, Any]]
    problem: str | None


def trace_ids(store: SqlStore) -> list[str]:
    return sorted(name for (name,) in store._rows("SELECT name FROM traces"))


def hash_at(store: SqlStore, trace_id: str, seq: int) -> bytes | None:
    sql = " UNION ALL ".join(
        f"SELECT hash FROM {table} WHERE trace = :trace AND seq = {seq:d}"
        for table in ("records", "invalidations")
    )
    return next((digest for (digest,) in _select(store, sql, trace_id)), None)


def _select(store: SqlStore, sql: str, trace_id: str) -> list[Any]:
    """In `sql`, `:name` is the trace's id, and `:trace` what the store's tables call it."""
    if isinstance(store, SqliteStore):
        sql = sql.replace(":trace", "(SELECT id FROM traces WHERE name = :name)")
        return store._rows(sql.replace(":name", "?1"), (trace_id,))
    sql = sql.replace(":trace", "key_of(:name)")
    return store._rows(sql.replace(":name", "%s"), *[trace_id] * sql.count(":name"))


def export(store: SqlStore, trace_id: str) -> Trace:
    """Needs a transaction on the trace."""

    def select(columns: Iterable[str], rest: str) -> list[Any]:
        return _select(store, f"SELECT {', '.join(columns)} FROM {rest}", trace_id)

    in_order = "WHERE trace = :trace ORDER BY seq"
    entries = [Entry(trace_id, *row) for row in select(Entry._fields[1:], f"records {in_order}")]
    ends = [Invalidation(*row) for row in select(Invalidation._fields, f"invalidations {in_order}")]
    places: list[Entry | Invalidation] = [*ends]
    places += [entry._replace(status="ACTIVE", reason=None) for entry in entries]
    requests = select(["id"], "requests WHERE run_id = :name ORDER BY pos")
    of_run = "run_id = :name" if isinstance(store, SqliteStore) else "trace = :trace"
    summaries = select(["part", "body"], f"summaries WHERE {of_run}")
    return Trace(
        trace_id,
        sorted(places, key=lambda place: place.seq),
        store.get_run(trace_id),
        [row for (id,) in requests if (row := store.get_request(id))],
        {part: json.loads(body) for part, body in summaries},
        chain.audit(trace_id, store.head(trace_id), entries, ends).problem,
    )


def copy_files(source: SqlStore, target: SqlStore, trace_id: str) -> None:
    """Ahead of the trace's records. Raises `DamagedFile`."""
    for digest in source.files_of(trace_id):
        if (size := source.file_size(digest)) is None or target.keep_file(trace_id, digest):
            continue
        # Checked first, since a wrong chunk would stay in the target.
        require_whole(source, digest)
        for n in range(chunk_count(size)):
            if (chunk := source.get_chunk(digest, n)) is not None:
                target.put_chunk(digest, n, chunk)
        target.finish_file(digest, size)


def extend(store: SqlStore, traces: Mapping[str, Trace], order: Iterable[tuple[str, int]]) -> None:
    """Add what the store lacks of each trace. Needs a transaction on them all.

    The places in `order`, as trace and `seq`, are written in that order across traces.
    """
    to_write = {id: deque(trace.places[store.last_seq(id) :]) for id, trace in traces.items()}
    for id, seq in [*order, *((id, len(trace.places)) for id, trace in traces.items())]:
        while to_write.get(id) and to_write[id][0].seq <= seq:
            _write(store, traces[id], to_write[id].popleft())
    for trace in traces.values():
        if trace.run is not None:
            store.put_run(trace.run)
        for request in trace.requests:
            store.put_request(request)
        for part, body in trace.summaries.items():
            store.put_summary(trace.id, part, body)


def _write(store: SqlStore, trace: Trace, place: Entry | Invalidation) -> None:
    counts = list(store.head(trace.id).counts)
    entry = place if isinstance(place, Entry) else trace.places[place.target_seq - 1]
    assert isinstance(entry, Entry)
    if isinstance(place, Entry):
        counts[SLOTS.index(place.slot)] += 1
        store._insert([place], Head(place.seq, place.hash, tuple(counts)))
    else:
        store._end(entry, place, Head(place.seq, place.hash, tuple(counts)))
    if entry.slot == "constraints":
        store._revise_constraints()
