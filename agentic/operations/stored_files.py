"""The files in a store, from outside any run: opening, checking and sweeping them."""

from __future__ import annotations

import reprlib
from typing import Any

from agentic.errors import InputError
from agentic.files.content import Stored, no_such_file
from agentic.files.file import UNKNOWN, File
from agentic.files.references import KEY, digests_in, is_reference
from agentic.files.run_files import as_file_store
from agentic.stores import StoreProtocol
from agentic.stores.files import DamagedFile, require_whole
from agentic.stores.fleet import repeated_if_lost

_PAGE = 500
# Far longer than it takes to store a run's inputs.
_ABANDONED_MS = 24 * 3600 * 1000


def stored_file(store: StoreProtocol, reference: Any) -> File:
    if not is_reference(reference):
        raise InputError(
            f"{reprlib.repr(reference)} is no reference to a file; "
            'give one such as result.outputs["report"]'
        )
    files, digest = as_file_store(store), reference[KEY]
    if (size := files.file_size(digest)) is None:
        raise no_such_file(digest)
    name, media_type = reference.get("name", "file"), reference.get("media_type", UNKNOWN)
    return File(Stored(files, str(digest), size), str(name), str(media_type))


def file_problem(store: StoreProtocol, run_id: str) -> str | None:
    """It goes by the run's records, which the chain vouches for, and not by the store's index."""
    digests: dict[str, None] = {}
    after = 0
    while records := store.read(run_id, after, _PAGE):
        digests |= dict.fromkeys(digests_in([record.payload for record in records]))
        after = records[-1].seq
    try:
        for digest in digests:
            require_whole(as_file_store(store), digest)
    except DamagedFile as error:
        return str(error)
    return None


def drop_abandoned_files(store: StoreProtocol) -> None:
    """Those of runs that never got their first record, as when `submit` was killed."""
    if hasattr(store, "keep_file"):
        before_ms = store.clock.now_ms() - _ABANDONED_MS
        for trace_id in as_file_store(store).empty_file_keepers(before_ms):
            _drop(store, trace_id, before_ms)


@repeated_if_lost
def _drop(store: StoreProtocol, trace_id: str, before_ms: int) -> None:
    with store.transaction(trace_id):
        if trace_id in as_file_store(store).empty_file_keepers(before_ms):
            store.delete_trace(trace_id)
