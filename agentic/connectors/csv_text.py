"""CSV as people save it. What has two readings is refused, with the option that settles it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from itertools import dropwhile
from typing import Any

from agentic import strict_json
from agentic.connectors.cells import CellReader, ColumnType
from agentic.connectors.csv_rows import SAMPLE_ROWS, Misfit, Row, read_rows
from agentic.errors import InputError, Problem
from agentic.text import suggest

_MOST_PROBLEMS = 100
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_NUMERIC = re.compile(r"[-+]?[0-9][0-9.,/:-]*")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")
# Also after a semicolon or tab, where a spreadsheet in another locale would start a cell.
_FORMULA = re.compile(r'(^\s*|[;\t])(?="?[=+\-@\uff1d\uff0b\uff0d\uff20])')
_OR_KEEP = "to leave it out, or pass skip=[] to keep it"
_NAME_THE_HEADER = "pass header=LINE for the header's line, or header=[names] if there is none"


def parse_csv(
    text: str,
    source: str,
    *,
    columns: Mapping[str, ColumnType],
    header: int | list[str] | None,
    skip: list[int] | None,
    delimiter: str | None,
    quoted: bool | None,
    cells: CellReader,
    is_tsv: bool,
) -> list[dict[str, Any]]:
    """One object for each row that is not empty."""
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f'delimiter must be one character, such as ";", not {delimiter!r}')
    if stated := _SEP_LINE.match(text):
        text, delimiter = text[stated.end() :], delimiter or stated[1]
    lines = io.StringIO(text, newline="").readlines()
    if isinstance(header, int):
        # Blanked and not cut, which keeps the line numbers.
        lines = ["\n" if number < header else line for number, line in enumerate(lines, 1)]
    try:
        rows = read_rows(lines, delimiter, quoted, is_tsv=is_tsv)
        if skip:
            left_out = {*skip, *(rows[n].line for n in skip if -len(rows) <= n < 0)}
            rows = [row for row in rows if row.line not in left_out]
        if isinstance(header, list):
            head, body = Row(1, header, False), rows
        elif not (rows := list(dropwhile(lambda row: not row.filled, rows))):
            if text and (header or 1) == 1:  # as a table with no rows is written
                return []
            raise Misfit(header or 1, "there is no header: the file is empty from here on")
        else:
            start = 0 if header else _header_index(rows, columns)
            head, body = rows[start], rows[start + 1 :]
        names = _names(head, body, is_stated=header is not None)
        _match_columns(names, columns, head.line)
        if skip != []:
            _refuse_repeated_header(head, body)
        if skip is None:
            _refuse_notes([row for row in body if row.filled])
        records, problems = _records(head, body, names, columns, cells)
    except Misfit as misfit:
        problems = [misfit.problem]
    if problems:
        raise InputError(f"{source} cannot be read as CSV", problems)
    return records


def _header_index(rows: list[Row], columns: Mapping[str, ColumnType]) -> int:
    for index, row in enumerate(rows[:SAMPLE_ROWS] if columns else ()):
        if set(map(str.casefold, columns)) <= set(map(str.casefold, row.filled)):
            return index
    index = next((n for n, row in enumerate(rows) if len(row.cells) > 1), 0)
    head, titles, below = rows[index], rows[:index], rows[index + 1 : index + 2]
    # Only one bare line, set off from the table, is surely no row of it.
    if titles and not (index == 1 and head.follows_gap and below and not below[0].follows_gap):
        what = f"has one cell and line {head.line} has {len(head.cells)}"
        fix = f"if it is a title, pass header={head.line}; if not, delimiter= or header=[names]"
        raise Misfit(titles[-1].line, f"{what}; {fix}")
    if any(_NUMERIC.fullmatch(cell.strip()) for cell in head.cells[: None if titles else 1]):
        raise Misfit(head.line, f"looks like data, not a header; {_NAME_THE_HEADER}")
    # A title with as many cells as the table shows only in the one gap below it.
    gaps = [row for row in rows[index + 1 : index + SAMPLE_ROWS] if row.follows_gap]
    if len(gaps) == 1 and (row := gaps[0]) in rows[index + 1 : index + 4] and row is not rows[-1]:
        has_figures = re.search(r"\d", "".join(row.cells))
        if len(row.filled) >= len(head.filled) and not has_figures:
            raise Misfit(head.line, f"this or line {row.line} is the header; {_NAME_THE_HEADER}")
    return index


def _names(head: Row, body: list[Row], is_stated: bool) -> dict[int, str]:
    """By position. A column with neither a name nor a value is left out."""
    used = {n for row in body for n, cell in enumerate(row.cells) if cell.strip()}
    positions: dict[str, int] = {}
    for position, cell in enumerate(head.cells):
        if not (name := cell.strip()):
            if position not in used:
                continue
            name = f"column_{position + 1}"
            # pandas and R leave the column of row labels unnamed.
            if position and not is_stated:
                what = f"column {position + 1} has values but no name"
                fix = f"pass header=LINE for the header's line (header={head.line} calls it {name})"
                raise Misfit(head.line, f"{what}; {fix}")
        if name in positions:
            both = f"columns {positions[name] + 1} and {position + 1}"
            raise Misfit(head.line, f"{both} are both called {name!r}; rename one")
        positions[name] = position
    return {position: name for name, position in positions.items()}


def _match_columns(names: dict[int, str], columns: Mapping[str, ColumnType], line: int) -> None:
    """A declared column is found in any letter case, and takes the declared spelling."""
    for wanted in columns:
        if wanted in names.values():
            continue
        alike = [n for n, name in names.items() if name.casefold() == wanted.casefold()]
        if len(alike) != 1 or names[alike[0]] in columns:
            raise Misfit(line, f"has no column {wanted!r}; {suggest(wanted, names.values())}")
        names[alike[0]] = wanted


def _refuse_repeated_header(head: Row, body: list[Row]) -> None:
    heading = head.filled
    if len(heading) > 1 and (lines := [row.line for row in body if row.filled == heading]):
        raise Misfit(lines[0], f"repeats the header; add {lines[:20]} to skip= {_OR_KEEP}")


def _refuse_notes(body: list[Row]) -> None:
    """Rows of units or totals would pass for data, and a total would be counted twice."""
    if len(body) < 3:
        return
    first, last = body[0], body[-1]
    if _TOTAL.fullmatch(last.filled[0]) and not _TOTAL.fullmatch(body[-2].filled[0]):
        raise Misfit(last.line, f"looks like a row of totals; pass skip=[-1] {_OR_KEEP}")
    above_figures = [
        top.strip()
        for top, *rest in zip(*(row.cells for row in body[:SAMPLE_ROWS]), strict=False)
        if all(_NUMERIC.fullmatch(cell.strip()) for cell in rest)
    ]
    if len(above_figures) > 1 and any(above_figures) and not re.search(r"\d", "".join(first.cells)):
        raise Misfit(first.line, f"looks like a row of units; pass skip=[{first.line}] {_OR_KEEP}")


def _records(
    head: Row,
    body: list[Row],
    names: dict[int, str],
    columns: Mapping[str, ColumnType],
    cells: CellReader,
) -> tuple[list[dict[str, Any]], list[Problem]]:
    records, problems = [], list[Problem]()
    needed, width = max(names, default=0) + 1, len(head.cells)
    # A spare empty cell on only some rows may be an unquoted delimiter that moved the values.
    is_even = len({len(row.cells) for row in body}) == 1
    for row in body:
        where, count = f"line {row.line}", len(row.cells)
        if len(problems) >= _MOST_PROBLEMS:
            break
        if count < needed or (
            count > width and (not is_even or "".join(row.cells[width:]).strip())
        ):
            what = f"has {count} cells and the header (line {head.line}) has {width}"
            fix = "give each row every cell, and quote values that hold the delimiter"
            problems.append(Problem(where, f"{what}; {fix}, or pass header=LINE or delimiter="))
        else:
            record = {}
            for position, name in names.items():
                try:
                    record[name] = cells.read(row.cells[position], columns.get(name, "text"))
                except ValueError as error:
                    shown = row.cells[position][:60]
                    problems.append(Problem(where, f"{shown!r} in column {name!r} {error}"))
            records.append(record)
    return records, problems


def dump_csv(rows: Any, delimiter: str) -> str:
    """The header is every key of every row, in the order first met."""
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise InputError("CSV takes a list of objects, one for each row; or write .json")
    names = list(dict.fromkeys(name for row in rows for name in row))
    if rows and not any(name.strip() for name in names):
        raise InputError("CSV needs a column with a name; or write .json")
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_inert, names))
    for index, row in enumerate(rows):
        for name, value in row.items():
            if isinstance(value, dict | list):
                problem = Problem(f"data[{index}].{name}", "is nested; flatten it, or write .jsonl")
                raise InputError("a CSV cell holds one value", [problem])
        writer.writerow(_inert(row.get(name)) for name in names)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """An apostrophe makes a spreadsheet show what it would otherwise run."""
    if isinstance(value, bool):
        return strict_json.dumps(value)
    if not isinstance(value, str) or _PLAIN_NUMBER.fullmatch(value):
        return value
    return _FORMULA.sub(r"\1'", value)
