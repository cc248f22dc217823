"""What the readers share: the size limit, and errors that say where."""

from agentic.errors import InputError
from agentic.strict_json import MAX_BYTES
from agentic.text import printable


def unreadable(source: str, line: int | None, why: str) -> InputError:
    return InputError(printable(f"{source}, line {line}: {why}" if line else f"{source}: {why}"))


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        why = f"is past the limit of {MAX_BYTES >> 20} MiB; split it, or let a task read the data"
        raise unreadable(source, None, why)
