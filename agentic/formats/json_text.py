"""JSON text. `strict_json` reads it; this module finds the lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentic import strict_json
from agentic.formats.source import check_size, malformed, unreadable
from agentic.strict_json import NotJson, Path

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],\n]|[^\s{}\[\],:"]+')
_SYNTAX = "JSON has double quotes, commas between items but not after the last, and no comments"


def parse_json(text: str, source: str = "the JSON text") -> Any:
    """The value, or an `InputError` that names `source` and the line."""
    check_size(len(text), source)
    if not text.strip():
        raise unreadable(source, None, "is empty; write a JSON value, such as {}")
    try:
        return strict_json.parse(text)
    except NotJson as error:
        if isinstance(syntax := error.__context__, json.JSONDecodeError):
            why = f"{syntax.msg.removesuffix(' at')} at column {syntax.colno}; {_SYNTAX}"
            raise malformed(text, source, syntax.lineno, why) from None
        raise unreadable(source, _line_of(error, text), str(error)) from None


def _line_of(error: NotJson, text: str) -> int | None:
    """Where the refused value is, or else the first key that is repeated."""
    seen: set[Path] = set()
    for path, line in json_places(text):
        if path in seen or (error.path and path == error.path):
            return line
        seen.add(path)
    return None


def json_places(text: str) -> Iterator[tuple[Path, int]]:
    """The path and line of each key and list item, as far as the text is well formed."""
    path: list[str | int] = []
    line, starts_member = 1, False
    for found in _TOKEN.finditer(text):
        token = found[0]
        if token == "\n":
            line += 1
        elif token in "]},":
            if not path:
                return
            starts_member = token == ","
            if not starts_member:
                path.pop()
        else:
            if starts_member:
                try:
                    path[-1] = path[-1] + 1 if isinstance(path[-1], int) else str(json.loads(token))
                except ValueError:
                    return
                yield tuple(path), line
            if starts_member := token in "[{":
                path.append(-1 if token == "[" else "")
            if len(path) > strict_json.MAX_DEPTH:
                return
