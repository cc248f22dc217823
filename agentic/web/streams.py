"""Server-sent events, read from the store, so that they show every process's work."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from agentic import strict_json
from agentic.errors import NotFound
from agentic.journal.events import EventReader
from agentic.journal.state import find_run
from agentic.journal.streams import POLL_SECONDS, ChunkReader
from agentic.reading import overview
from agentic.stores import StoreProtocol
from agentic.tasks.status import FINISHED_RUNS
from agentic.web.arguments import Run, Store
from agentic.web.desk import Desk
from agentic.web.filters import Filters
from agentic.web.listing import Listing, version_of

_POLL_SECONDS = 0.25
_KEEP_ALIVE_SECONDS = 10
# A page then reconnects, which checks its sign-in again, and lets a host app shut down.
_PAGE_STREAM_SECONDS = 25


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


router = APIRouter(prefix="/api", default_response_class=EventStream)


@router.get("/stream")
def changes(
    request: Request,
    desk: Desk,
    filters: Filters,
    request_id: Annotated[str | None, Query(alias="request")] = None,
) -> EventStream:
    """A `change` with a `version`, at once and whenever the run, request or inbox changes."""

    def version() -> str:
        if filters.run_id:
            return overview.version(desk.store, filters.run_id)
        if request_id is not None:
            return version_of(desk, [desk.find(request_id)])
        # A search may read every request, which is too much to repeat.
        return Listing(desk, replace(filters, q="", kind="")).version

    version()  # What is missing is a 404, not an empty stream.
    return _respond(request, _changes(version))


@router.get("/runs/{run_id:path}/stream")
def events(
    request: Request, store: Store, run: Run, last_event_id: Annotated[int, Header()] = 0
) -> EventStream:
    """The run's events, stored and then new, and `end` once it has finished."""
    return _respond(request, _events(store, run.run_id, last_event_id))


@router.get("/chunks/{run_id:path}")
def chunks(
    request: Request,
    store: Store,
    run: Run,
    after: str | None = None,
    last_event_id: Annotated[str | None, Header()] = None,
) -> EventStream:
    """Each `chunk` that the run's tasks emit, and `end` once the run has ended or rests."""
    reader = ChunkReader(store, run.run_id, last_event_id or after)
    return _respond(request, _chunks(reader), POLL_SECONDS)


def _message(type: str, data: Any, id: int | None = None) -> str:
    return f"id: {id}\n" * (id is not None) + f"event: {type}\ndata: {strict_json.dumps(data)}\n\n"


def _changes(version: Callable[[], str]) -> Iterator[str]:
    seen, end = None, time.monotonic() + _PAGE_STREAM_SECONDS
    while time.monotonic() < end:
        if seen != (seen := version()):
            yield "retry: 500\n" + _message("change", {"version": seen})
        yield ""


def _events(store: StoreProtocol, run_id: str, skip: int) -> Iterator[str]:
    reader, number = EventReader(store, run_id), 0
    while True:
        status = find_run(store, run_id).status
        for found in reader.batches():
            numbered = enumerate(found, number + 1)
            if text := "".join(_message(e.type, e.to_dict(), n) for n, e in numbered if n > skip):
                yield text
            number += len(found)
        if status in FINISHED_RUNS:
            yield _message("end", {"status": status})
            return
        yield ""


def _chunks(reader: ChunkReader) -> Iterator[str]:
    while (found := reader.read()) or reader.status is None:
        yield "".join(_message("chunk", chunk.to_dict(), chunk.cursor) for chunk in found)
    yield _message("end", {"status": str(reader.status)})


def _respond(
    request: Request, messages: Iterator[str], pause: float = _POLL_SECONDS
) -> EventStream:
    """An empty message means that there is no news. The wait for more holds no thread."""

    def read() -> str | None:
        try:
            return next(messages, None)
        except NotFound:  # the run was pruned
            return None

    async def paced() -> AsyncIterator[str]:
        sent_at, stopping = time.monotonic(), request.app.state.stopping
        while not stopping.is_set() and (text := await run_in_threadpool(read)) is not None:
            if text or time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                yield text or ":\n\n"
                sent_at = time.monotonic()
            else:
                await asyncio.sleep(pause)

    return EventStream(paced(), headers={"x-accel-buffering": "no"})
