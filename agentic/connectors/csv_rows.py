"""From CSV text to rows of cells. `csv` reads; this settles the delimiter and the quoting."""

from __future__ import annotations

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from agentic.errors import Problem

SAMPLE_ROWS = 200
_DELIMITERS = ",;\t|"
_limit_lock = threading.Lock()


class Row(NamedTuple):
    line: int
    cells: list[str]
    follows_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class Misfit(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.problem = Problem(f"line {line}", message)


def read_rows(
    lines: list[str], delimiter: str | None, quoted: bool | None, *, is_tsv: bool
) -> list[Row]:
    """Every row but the empty ones. One of `""` is written on purpose, so it stays."""
    with _cells_up_to(sum(map(len, lines))):
        dialect: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if quoted is False else {}
        dialect["delimiter"] = delimiter or (_tab if is_tsv else _delimiter)(lines, dialect)
        dialect["skipinitialspace"] = _is_spaced(lines, dialect)
        if quoted is None and dialect["delimiter"] == "\t":
            return _tab_rows(lines, dialect)
        return list(_rows(lines, dialect, strict=True))


@contextmanager
def _cells_up_to(size: int) -> Iterator[None]:
    """The limit belongs to the whole process, so it is put back."""
    with _limit_lock:
        usual = csv.field_size_limit(max(size, csv.field_size_limit()))
        try:
            yield
        finally:
            csv.field_size_limit(usual)


def _rows(lines: list[str], dialect: dict[str, Any], **more: Any) -> Iterator[Row]:
    reader = csv.reader(lines, **dialect | more)
    line, follows_gap = 1, False
    try:
        for cells in reader:
            if is_row := any(cell.strip() for cell in cells) or '"' in lines[line - 1]:
                yield Row(line, cells, follows_gap)
            line, follows_gap = reader.line_num + 1, not is_row
    except csv.Error as error:
        fix = 'close each quoted value, and write a quote inside one as ""'
        raise Misfit(line, f"{error}; {fix}, or pass quoted=False or delimiter=") from None


def _sample(lines: list[str], dialect: dict[str, Any], **more: Any) -> list[Row]:
    try:
        return list(islice(_rows(lines, dialect, **more), SAMPLE_ROWS))
    except Misfit:
        return []


def _likeliest(lines: list[str], dialect: dict[str, Any]) -> list[str]:
    """The delimiters that split the most rows into the same number of cells."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows = _sample(lines, dialect, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if widths and (len(rows[0].cells) > 1 or widths.total() * 2 >= len(rows)):
            scores[delimiter] = max(widths.values())
    return [delimiter for delimiter, score in scores.items() if score == max(scores.values())]


def _delimiter(lines: list[str], dialect: dict[str, Any]) -> str:
    best = _likeliest(lines, dialect)
    if len(best) > 1:
        # Under the wrong one, quotes end in the middle of a cell.
        strictly = {**dialect, "strict": True, "skipinitialspace": True}
        quoted_well = [each for each in best if _sample(lines, strictly, delimiter=each)]
        if len(quoted_well) != 1:
            choices = " or ".join(map(repr, best))
            raise Misfit(1, f"the delimiter could be {choices}; pass delimiter=")
        best = quoted_well
    return best[0] if best else ","


def _tab(lines: list[str], dialect: dict[str, Any]) -> str:
    is_one_column = all(len(row.cells) == 1 for row in _sample(lines, dialect, delimiter="\t"))
    if is_one_column and (others := _likeliest(lines, dialect)):
        fix = f'pass delimiter="{others[0]}", or delimiter="\\t" if it has one column'
        raise Misfit(1, f"no tab divides this TSV file, but {others[0]!r} does; {fix}")
    return "\t"


def _is_spaced(lines: list[str], dialect: dict[str, Any]) -> bool:
    """Whether a space follows every delimiter, and so is no part of the values."""
    # The header decides: no name is meant to start with a space.
    head = next((row for row in _sample(lines, dialect) if len(row.filled) > 1), None)
    return head is not None and all(cell[:1] in " " for cell in head.cells[1:])


def _tab_rows(lines: list[str], dialect: dict[str, Any]) -> list[Row]:
    """Spreadsheets quote TSV as they do CSV. To most other programs a quote is plain text."""
    plain = list(_rows(lines, dialect, quoting=csv.QUOTE_NONE))
    if plain and any(re.fullmatch(r'".*"', cell) for cell in plain[0].cells):
        return list(_rows(lines, dialect, strict=True))
    try:
        rows = list(_rows(lines, dialect, strict=True))
    except Misfit:
        return plain
    if len(rows) < len(plain) and len({len(row.cells) for row in plain}) == 1:
        line = next(row.line for row in rows if re.search("[\r\n]", "".join(row.cells)))
        fix = "pass quoted=True if they are one row, or quoted=False if quotes are plain text"
        raise Misfit(line, f"a quote opens here and closes on a later line; {fix}")
    return rows
