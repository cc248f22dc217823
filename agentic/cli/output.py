"""All that the commands write goes through here, so that users' text stays text."""

import json
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from functools import partial
from typing import Any, TextIO

import click

from agentic.text import printable

DONE, FAILED, BAD_INPUT, WAITING, INTERRUPTED = 0, 1, 2, 3, 130
WIDEST_COLUMN = 48


def _write(stream: TextIO, text: str) -> bool:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except BrokenPipeError:
        # A run goes on without its reader, and Python must not complain at exit.
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())
        return False
    return True


def _joined(lines: Iterable[str]) -> str:
    return "".join(printable(line) + "\n" for line in lines)


def say(*lines: str) -> bool:
    """Each argument on a line of its own. False at the write that finds the pipe closed."""
    return _write(sys.stdout, _joined(lines))


def complain(message: str) -> None:
    _write(sys.stderr, _joined(message.split("\n")))


def say_json(document: Any, stream: TextIO | None = None) -> None:
    _write(stream or sys.stdout, json.dumps(document, indent=2) + "\n")


def reserve_stdout() -> Callable[[Any], None]:
    """Send all further output to stderr, and give the one way left to print JSON on stdout."""
    stdout: TextIO = sys.stdout
    if sys.__stdout__ and stdout is sys.__stdout__:
        # Never undone: a task's child process, or a thread past its timeout, may print later.
        _write(sys.stdout, "")
        stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    click.get_current_context().with_resource(redirect_stdout(sys.stderr))
    return partial(say_json, stream=stdout)


def in_full(label: str, value: Any) -> list[str]:
    """A JSON value with nothing left out, on one line if it fits."""
    if len(line := f"{label} {json.dumps(value, ensure_ascii=False)}") <= 100:
        return [line]
    first, *rest = json.dumps(value, ensure_ascii=False, indent=2).split("\n")
    return [f"{printable(label)} {first}", *rest]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def padded(text: str, width: int) -> str:
    from rich.cells import cell_len

    return text + " " * (width - cell_len(text))


def table(rows: Iterable[Iterable[str]]) -> list[str]:
    """Aligned columns. A very long cell pushes its own row out, not all the others."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(cell_len, column)), WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    return ["  ".join(map(padded, row, widths)).rstrip() for row in cells]
