"""The iterators that `Runs.stream` and `Runs.astream` give."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cached_property

from agentic.journal.streams import POLL_SECONDS, Chunk, ChunkReader
from agentic.tasks.status import RunStatus


class _Reading:
    # Once it is exhausted: how the run ended, or the status that it rests in.
    status: RunStatus | None = None
    _end: RunStatus | None = None

    def __init__(self, open_reader: Callable[[], ChunkReader]) -> None:
        self._open_reader = open_reader
        self._unread: deque[Chunk] = deque()
        # A read whose caller was cancelled, as by `wait_for`, goes on beside the next one.
        self._reading = threading.Lock()

    @cached_property
    def _reader(self) -> ChunkReader:
        return self._open_reader()

    def _fill(self) -> None:
        with self._reading:
            self._unread += self._reader.read()
            self._end = self._reader.status

    def _is_exhausted(self) -> bool:
        if self._end is not None and not self._unread:
            self.status = self._end
        return self.status is not None


class Stream(_Reading, Iterator[Chunk]):
    def __next__(self) -> Chunk:
        while not self._unread:
            if self._is_exhausted():
                raise StopIteration
            self._fill()
            if not (self._unread or self._end):
                time.sleep(POLL_SECONDS)
        return self._unread.popleft()


class AsyncStream(_Reading, AsyncIterator[Chunk]):
    async def __anext__(self) -> Chunk:
        import asyncio

        while not self._unread:
            if self._is_exhausted():
                raise StopAsyncIteration
            await asyncio.to_thread(self._fill)
            if not (self._unread or self._end):
                await asyncio.sleep(POLL_SECONDS)
        return self._unread.popleft()
