"""What the readers share: the size limit, and errors that say where."""

import re

from agentic.errors import InputError
from agentic.strict_json import MAX_BYTES
from agentic.text import printable

NO_BREAK_SPACE = "a no-break space (U+00A0) stands for a space; retype it"
# What pasting from a web page or a chat leaves behind. Parsers stumble over it a line later.
_PASTED = {
    r"^```": "this is a Markdown fence; remove the ``` lines",
    r"(^ *-?|:)\xa0": NO_BREAK_SPACE,
}


def unreadable(source: str, line: int | None, why: str) -> InputError:
    return InputError(printable(f"{source}, line {line}: {why}" if line else f"{source}: {why}"))


def malformed(text: str, source: str, line: int, why: str) -> InputError:
    """A syntax error, put down to pasting if that has left a trace on its line or the one above."""
    for pattern, cause in _PASTED.items():
        found = re.search(pattern, text, re.MULTILINE)
        if found and (at := text.count("\n", 0, found.start()) + 1) in (line - 1, line):
            return unreadable(source, at, cause)
    return unreadable(source, line, why)


def check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        why = f"is past the limit of {MAX_BYTES >> 20} MiB; split it, or let a task read the data"
        raise unreadable(source, None, why)
