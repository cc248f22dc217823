"""The contract for files: their chunks, and how long they last."""

from hashlib import sha256
from typing import Any

import pytest

from agentic.clock import ManualClock
from agentic.errors import StoreError
from agentic.stores.contract.support import add
from agentic.stores.files import CHUNK_BYTES, require_whole

DATA = bytes(range(256))
DIGEST = sha256(DATA).hexdigest()


def put(store: Any, trace_id: str) -> None:
    assert not store.keep_file(trace_id, DIGEST)
    store.put_chunk(DIGEST, 0, DATA)
    store.finish_file(DIGEST, len(DATA))


class FileContract:
    @pytest.fixture
    def files(self, store: Any) -> Any:
        """The store, as a fixture. It skips the test if the store holds no files."""
        if not hasattr(store, "keep_file"):
            pytest.skip("the store holds no files")
        return store

    def test_a_file_is_whole_only_once_finished_with_every_chunk(self, files: Any) -> None:
        chunks = [bytes(CHUNK_BYTES), DATA]
        digest, size = sha256(b"".join(chunks)).hexdigest(), CHUNK_BYTES + len(DATA)
        assert not files.keep_file("t", digest)
        files.put_chunk(digest, 0, chunks[0])
        with pytest.raises(StoreError, match="not stored whole"):
            files.finish_file(digest, size)
        assert (files.file_size(digest), files.files_of("t")) == (None, [])

        assert not files.keep_file("other", digest)
        for n, chunk in enumerate(chunks):
            files.put_chunk(digest, n, chunk)
        files.finish_file(digest, size)
        assert files.keep_file("third", digest)
        assert (files.file_size(digest), files.files_of("t")) == (size, [digest])
        assert [files.get_chunk(digest, n) for n in range(3)] == [*chunks, None]

    def test_a_file_lasts_until_the_last_trace_that_names_it_is_deleted(self, files: Any) -> None:
        put(files, "maker")
        add(files, "reader", payload={"output": [{"name": "a", "$file": DIGEST}]})
        add(files, "quoter", payload={"text": f'{{"$file":"{DIGEST}"}}', '"$file': DIGEST})
        assert (files.files_of("reader"), files.files_of("quoter")) == ([DIGEST], [])

        files.delete_trace("maker")
        require_whole(files, DIGEST)
        files.delete_trace("reader")
        assert (files.file_size(DIGEST), files.get_chunk(DIGEST, 0)) == (None, None)

    def test_a_deletion_that_is_undone_keeps_the_file(self, files: Any) -> None:
        put(files, "t")
        with pytest.raises(KeyError), files.transaction("t"):
            files.delete_trace("t")
            raise KeyError
        require_whole(files, DIGEST)
        assert files.files_of("t") == [DIGEST]

    def test_no_chunk_is_stored_after_its_trace_is_deleted(self, files: Any) -> None:
        files.keep_file("t", DIGEST)
        files.delete_trace("t")
        files.put_chunk(DIGEST, 0, DATA)
        assert files.get_chunk(DIGEST, 0) is None
        with pytest.raises(StoreError, match="not stored whole"):
            files.finish_file(DIGEST, len(DATA))

    def test_traces_with_files_and_no_record_are_found(
        self, files: Any, clock: ManualClock
    ) -> None:
        put(files, "empty")
        add(files, "full", payload={"$file": DIGEST})
        assert files.empty_file_keepers(clock.now_ms()) == []
        assert files.empty_file_keepers(clock.now_ms() + 1) == ["empty"]
