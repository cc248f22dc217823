"""The files of a `MemoryStore`."""

from collections import defaultdict
from collections.abc import Sequence

from agentic.clock import Clock
from agentic.stores.chain import Entry, Head
from agentic.stores.files import chunk_count, named_in, unfinished
from agentic.stores.memory.records import MemoryRecords


class MemoryFiles(MemoryRecords):
    def __init__(self, clock: Clock | None = None) -> None:
        super().__init__(clock)
        self._chunks: dict[str, dict[int, bytes]] = {}
        self._sizes: dict[str, int] = {}
        # When each was named: by trace and digest, and by digest and trace.
        self._files_of: defaultdict[str, dict[str, int]] = defaultdict(dict)
        self._keepers: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def _insert(self, entries: Sequence[Entry], head: Head) -> None:
        super()._insert(entries, head)
        for digest in named_in(entries):
            self.keep_file(entries[0].trace_id, digest)

    def _remove(self, trace_id: str) -> None:
        super()._remove(trace_id)
        for digest in self._files_of.get(trace_id, ()):
            self._drop(self._keepers[digest], trace_id)
            if not self._keepers[digest]:
                self._drop(self._keepers, digest)
                self._drop(self._chunks, digest)
                self._drop(self._sizes, digest)
        self._drop(self._files_of, trace_id)

    def keep_file(self, trace_id: str, digest: str) -> bool:
        with self.transaction(trace_id):
            now_ms = self.clock.now_ms()
            self._set(self._files_of[trace_id], digest, now_ms)
            self._set(self._keepers[digest], trace_id, now_ms)
            self._set(self._chunks, digest, self._chunks.get(digest, {}))
            return digest in self._sizes

    def put_chunk(self, digest: str, n: int, data: bytes) -> None:
        with self.transaction(digest):
            if (chunks := self._chunks.get(digest)) is not None and n not in chunks:
                self._set(chunks, n, data)

    def finish_file(self, digest: str, size: int) -> None:
        with self.transaction(digest):
            if digest not in self._chunks or len(self._chunks[digest]) != chunk_count(size):
                raise unfinished(digest)
            self._set(self._sizes, digest, size)

    def file_size(self, digest: str) -> int | None:
        with self._locked:
            return self._sizes.get(digest)

    def get_chunk(self, digest: str, n: int) -> bytes | None:
        with self._locked:
            return self._chunks.get(digest, {}).get(n)

    def files_of(self, trace_id: str) -> list[str]:
        with self._locked:
            return sorted(self._files_of.get(trace_id, {}).keys() & self._sizes.keys())

    def empty_file_keepers(self, before_ms: int) -> list[str]:
        with self._locked:
            return sorted(
                trace_id
                for trace_id, named in self._files_of.items()
                if trace_id not in self._heads and named and max(named.values()) < before_ms
            )
