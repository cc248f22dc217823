"""`files(root)`: tasks that read and write data files."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agentic import strict_json
from agentic.arguments import is_count
from agentic.connectors.cells import CellReader, ColumnType
from agentic.connectors.csv_text import dump_csv, parse_csv
from agentic.connectors.errors import FileError
from agentic.connectors.file_formats import (
    Format,
    dump_json_lines,
    dump_yaml,
    format_of,
    parse_json_lines,
)
from agentic.errors import InputError, LimitError, PlanError
from agentic.formats import parse_json, parse_yaml
from agentic.formats.source import unreadable
from agentic.posix import sync_to_disk
from agentic.tasks.definition import task


def files(
    root: str | os.PathLike[str] = ".",
    *,
    max_bytes: int = 8 * 2**20,
    overwrite: bool = False,
) -> Files:
    """Files below `root`, and no others. `overwrite` lets a write replace other content."""
    if not is_count(max_bytes):
        raise PlanError(f"max_bytes must be a whole number, 1 or more, not {max_bytes!r}")
    return Files(Path(root).absolute(), max_bytes, overwrite)


class Files:
    """The files below one folder, as `files` gives them. `read` and `write` are tasks."""

    def __init__(self, root: Path, max_bytes: int, overwrite: bool) -> None:
        disk = _Disk(root, max_bytes, overwrite)
        self.read = task(disk.read)
        """The task that reads a JSON, JSON Lines, YAML, CSV or TSV file below the root."""
        self.write = task(disk.write)
        """The task that writes such a file, atomically."""


@dataclass(frozen=True)
class _Disk:
    root: Path
    max_bytes: int
    overwrite: bool

    def read(
        self,
        path: Path,
        format: Format | None = None,
        encoding: str = "utf-8",
        columns: dict[str, ColumnType] | None = None,
        header: int | list[str] | None = None,
        skip: list[int] | None = None,
        delimiter: str | None = None,
        decimal: Literal[".", ","] | None = None,
        date_format: str | None = None,
        quoted: bool | None = None,
    ) -> Any:
        """Read a JSON, JSON Lines, YAML or CSV file."""
        name = os.fspath(path)
        format = format or format_of(name)
        text = self._text(name, encoding)
        if format in ("csv", "tsv"):
            cells = CellReader(decimal, date_format)
            return parse_csv(
                text,
                name,
                columns=columns or {},
                header=header,
                skip=skip,
                delimiter=delimiter,
                quoted=quoted,
                cells=cells,
                is_tsv=format == "tsv",
            )
        if columns or header or skip or delimiter or decimal or date_format or quoted is not None:
            raise InputError(f"{name!r} is {format}; leave out the options that are for CSV")
        parse = {"json": parse_json, "jsonl": parse_json_lines, "yaml": parse_yaml}[format]
        return parse(text, name)

    def write(self, path: Path, data: Any, format: Format | None = None) -> str:
        """Write a JSON, JSON Lines, YAML or CSV file, whole or not at all, and give its path."""
        name = os.fspath(path)
        strict_json.check(data)
        content = _dump(data, format or format_of(name)).encode()
        self._check_size(len(content), name)
        try:
            self._put(self._resolve(name), content, name)
        except OSError as error:
            raise FileError(f"{name!r} cannot be written: {error.strerror}") from None
        return name

    def _resolve(self, name: str) -> Path:
        if "\0" in name:
            raise FileError(f"{name!r} is not a path: it holds a NUL character")
        path = Path(os.path.realpath(self.root / name))
        if Path(os.path.realpath(self.root)) not in path.parents:
            raise FileError(f"{name!r} is outside the root folder; give a path inside it")
        # Opening a pipe or a device could block for ever.
        if path.exists() and not path.is_file():
            raise FileError(f"{name!r} is a folder, pipe or device; give the path of a file")
        return path

    def _check_size(self, size: int, name: str) -> None:
        if size > self.max_bytes:
            raise LimitError(
                f"{name!r} is past max_bytes={self.max_bytes}; split it, or raise that"
            )

    def _text(self, name: str, encoding: str) -> str:
        try:
            path = self._resolve(name)
            self._check_size(path.stat().st_size, name)
            with path.open("rb") as file:
                content = file.read(self.max_bytes + 1)
        except OSError as error:
            raise FileError(f"{name!r} cannot be read: {error.strerror}") from None
        self._check_size(len(content), name)
        fix = 'save it as UTF-8, or name its encoding, as in encoding="cp1252" or "utf-16"'
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise unreadable(name, line, f"is not {encoding.upper()} text; {fix}") from None
        except LookupError:
            raise InputError(f"there is no encoding {encoding!r}; {fix}") from None
        if "\0" in text:
            raise unreadable(
                name, None, f"holds NUL characters, so it is not {encoding.upper()}; {fix}"
            )
        return text.removeprefix("\ufeff")

    def _put(self, path: Path, content: bytes, name: str) -> None:
        if exists := path.exists():
            # An attempt that was cut off may have got this far.
            if path.stat().st_size == len(content) and path.read_bytes() == content:
                return
            if not self.overwrite:
                raise FileError(f"{name!r} exists; to replace it, use files(overwrite=True)")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                if exists:
                    shutil.copymode(path, draft)
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            # A link, unlike a rename, fails if another writer got there first.
            (os.replace if self.overwrite else os.link)(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        # The run is about to record the write.
        sync_to_disk(path.parent)


def _dump(data: Any, format: Format) -> str:
    if format == "json":
        return json.dumps(data, ensure_ascii=False, indent=2) + "\n"
    if format in ("csv", "tsv"):
        return dump_csv(data, "," if format == "csv" else "\t")
    return dump_yaml(data) if format == "yaml" else dump_json_lines(data)
