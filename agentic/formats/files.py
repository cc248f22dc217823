"""Files that hold one JSON or YAML document."""

import os
import pathlib
from functools import cached_property
from typing import Any

from agentic.formats.json_text import json_places, parse_json
from agentic.formats.source import check_size, unreadable
from agentic.formats.yaml_text import parse_yaml, yaml_places
from agentic.strict_json import MAX_BYTES, Path

YAML_SUFFIXES = (".yaml", ".yml")


class Document:
    """Parsed text that can say on which line a part of it stands."""

    def __init__(self, text: str, source: str, *, is_yaml: bool) -> None:
        self.source = source
        """The name that errors give for it."""
        self.value: Any = parse_yaml(text, source) if is_yaml else parse_json(text, source)
        """The parsed value."""
        self._text = text
        self._is_yaml = is_yaml

    @cached_property
    def _lines(self) -> dict[Path, int]:
        return dict(yaml_places(self._text) if self._is_yaml else json_places(self._text))

    def line_of(self, path: Path) -> int:
        """The line of the part at `path`, or of the nearest part around it that exists."""
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, 1)


def read_text(path: str | os.PathLike[str]) -> str:
    """A UTF-8 file of up to 16 MiB, without its byte-order mark and with plain line ends."""
    source = os.fspath(path)
    try:
        with pathlib.Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise unreadable(source, None, "is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise unreadable(
            source, None, f"cannot read it ({error.strerror}); check the path"
        ) from None
    check_size(len(text), source)
    return text


def open_document(path: str | os.PathLike[str]) -> Document:
    """Read a file as a `Document`. YAML if the name ends in .yaml or .yml, else JSON."""
    source = os.fspath(path)
    return Document(read_text(path), source, is_yaml=source.lower().endswith(YAML_SUFFIXES))


def read_document(path: str | os.PathLike[str]) -> Any:
    """The file's value as strict JSON, or an `InputError` that names the file and the line."""
    return open_document(path).value
