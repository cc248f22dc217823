"""Looks for text in a large value, without loading all of it."""

from collections.abc import Collection, Iterable, Iterator

from agentic.files.content import Content
from agentic.files.file import PARQUET
from agentic.files.tables import parquet

# NumPy keeps text as UTF-32.
_ENCODINGS = ("utf-8", "utf-16-le", "utf-32-le")


def holds_any(content: Content, texts: Collection[str], *, media_type: str) -> bool:
    wanted = {text.encode(name, "replace") for text in texts for name in _ENCODINGS}
    if _found(wanted, content.chunks()):
        return True
    is_table = media_type == PARQUET and content.size > 0 and content.chunk(0)[:4] == b"PAR1"
    return is_table and _found(wanted, _unpacked(content))


def _found(wanted: Collection[bytes], pieces: Iterable[bytes]) -> bool:
    overlap, window = max(map(len, wanted)), b""
    for piece in pieces:
        window = window[-overlap:] + piece
        if any(each in window for each in wanted):
            return True
    return False


def _unpacked(content: Content) -> Iterator[bytes]:
    """Parquet is compressed, and Arrow's own format is not."""
    reader = parquet()
    import pyarrow

    with content.open() as stream:
        for batch in reader.ParquetFile(stream, pre_buffer=False).iter_batches(use_threads=False):
            sink = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield sink.getvalue().to_pybytes()
