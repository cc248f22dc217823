"""Tables as Parquet and arrays as `.npy`. No library is imported before a value of it is met."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from itertools import islice
from typing import IO, Any

from agentic import strict_json
from agentic.errors import AgenticError, PlanError, StoreError
from agentic.extras import needs_extra
from agentic.files.content import written
from agentic.files.file import NPY, PARQUET, File, core_schema_for

_FIRST_ROWS, _FIRST_COLUMNS = 10, 30
_ROWS_AT_A_TIME = 65_536
# NumPy writes a header of any length, and by default reads that of only some 400 fields.
_LONGEST_HEADER = 2**20
# By the id of each live value that was loaded.
_origins: dict[int, File] = {}


class Unstorable(ValueError):
    """The value would not come back equal. The message has the fix."""


def parquet() -> Any:
    try:
        return import_module("pyarrow.parquet")
    except ImportError:
        raise PlanError(needs_extra("a DataFrame or a Table", "arrow")) from None


def _write_pandas(frame: Any, file: IO[bytes]) -> None:
    import pyarrow

    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    for label, column in (*frame.items(), *(("index", level) for level in levels)):
        if column.dtype == object:
            kinds = set(map(type, column.dropna()))
            is_nested = any(hasattr(k, "__len__") and not issubclass(k, str | bytes) for k in kinds)
            if is_nested or len({str if issubclass(k, str) else k for k in kinds}) > 1:
                names = " and ".join(sorted(kind.__name__ for kind in kinds))
                raise Unstorable(
                    f"the column {label!r} holds {names}, which Parquet would change; give it one "
                    "plain type, as with .astype(str) or .map(json.dumps)"
                )
        # Parquet keeps only the categories of text, and the others would sort by their values.
        if getattr(column.dtype, "ordered", False):
            _check_order(label, column.dtype.categories)
    if not _is_plain_json(frame.attrs):
        raise Unstorable("its attrs are no plain JSON, so they would change; convert or clear them")
    if frame.columns.dtype == "category":
        raise Unstorable("its columns' labels are categories; convert them with .astype(str)")
    if len(set(map(type, frame.columns))) > 1 or not frame.columns.is_unique:
        raise Unstorable("its columns' labels repeat or are of several types; rename them")
    parquet().write_table(pyarrow.Table.from_pandas(frame), file)


def _check_order(label: Any, categories: Any) -> None:
    if categories.inferred_type != "string" and not categories.is_monotonic_increasing:
        raise Unstorable(
            f"the column {label!r} would lose the order of its categories; make them text, as "
            "with .cat.rename_categories(str)"
        )


def _is_plain_json(value: Any) -> bool:
    try:
        strict_json.check(value)
    except strict_json.NotJson:
        return False
    return True


def _pandas_difference(given: Any, back: Any) -> str | None:
    if given.shape != back.shape:
        return "its shape"
    if given.attrs != back.attrs:
        return "its attrs (they need pyarrow 22)"
    for what, ours, theirs in (
        ("its columns' labels", given.columns, back.columns),
        ("its index", given.index, back.index),
    ):
        is_named_alike = list(ours.names) == list(theirs.names)
        levels = [(ours.get_level_values(n), n) for n in range(ours.nlevels)]
        if not is_named_alike or not all(_same(a, theirs.get_level_values(n)) for a, n in levels):
            return what
    for (label, ours), (_, theirs) in zip(given.items(), back.items(), strict=True):
        if not _same(ours, theirs):
            return f"the column {label!r}"
    return None


def _same(ours: Any, theirs: Any) -> bool:
    """Of two columns or indexes. As Python's objects, a large integer is not its nearest float."""
    if ours.dtype == theirs.dtype and ours.array.equals(theirs.array):
        return True
    return bool((ours.array.isna() == theirs.array.isna()).all()) and (
        ours.dropna().tolist() == theirs.dropna().tolist()
    )


def _write_polars(frame: Any, file: IO[bytes]) -> None:
    for label, dtype in frame.schema.items():
        if dtype.is_object():
            raise Unstorable(f"the column {label!r} holds Python objects; give it a plain type")
    frame.write_parquet(file)


def _polars_difference(given: Any, back: Any) -> str | None:
    if (given.shape, given.columns) != (back.shape, back.columns):
        return "its shape"
    return next((f"the column {c.name!r}" for c in given if not c.equals(back[c.name])), None)


def _arrow_difference(given: Any, back: Any) -> str | None:
    import pyarrow

    if (given.shape, given.column_names) != (back.shape, back.column_names):
        return "its shape"
    for label, ours, theirs in zip(given.column_names, given.columns, back.columns, strict=True):
        # To Arrow, NaN is not equal to itself.
        is_float = pyarrow.types.is_floating(ours.type) and ours.type == theirs.type
        if not (is_float or ours.equals(theirs)):
            for start in range(0, len(ours), _ROWS_AT_A_TIME):
                one, other = (c.slice(start, _ROWS_AT_A_TIME).to_pylist() for c in (ours, theirs))
                if one != other and repr(one) != repr(other):
                    return f"the column {label!r}"
    return None


def _write_array(array: Any, file: IO[bytes]) -> None:
    if array.dtype.hasobject:
        raise Unstorable("an array of objects needs pickle; convert it with .astype(...)")
    sys.modules["numpy"].lib.format.write_array(file, array, allow_pickle=False)


def _array_difference(given: Any, back: Any) -> str | None:
    return None if (given.shape, given.dtype) == (back.shape, back.dtype) else "its dtype"


def _read_arrow(stream: IO[bytes]) -> Any:
    # Arrow's own threads would call back into Python, which can hang the interpreter's exit.
    return parquet().ParquetFile(stream, pre_buffer=False).read(use_threads=False)


def _read_array(stream: IO[bytes]) -> Any:
    read = sys.modules["numpy"].lib.format.read_array
    return read(stream, allow_pickle=False, max_header_size=_LONGEST_HEADER)


@dataclass(frozen=True)
class Format:
    module: str
    class_name: str
    media_type: str
    _write: Callable[[Any, IO[bytes]], object]
    _read: Callable[[IO[bytes]], Any]
    # What would come back changed, if anything.
    difference: Callable[[Any, Any], str | None]

    @property
    def kind(self) -> Any:
        return getattr(sys.modules.get(self.module), self.class_name, None)

    def dump(self, value: Any) -> File:
        """One that is as it was loaded gives the file that it came from.

        Its own bytes may differ, as after an upgrade, when a flow's replay must still match.
        """
        file, origin = self._encoded(value), _origins.get(id(value))
        if origin is not None and origin != file:
            with suppress(AgenticError):
                if self._encoded(self.load(origin)) == file:
                    return origin
        return file

    def _encoded(self, value: Any) -> File:
        if type(value) is not self.kind:
            plain = f"{self.module}.{self.class_name}"
            name = type(value).__name__
            raise Unstorable(f"a {name} would come back as a plain {plain}; convert it to one")
        if self.media_type == PARQUET:
            parquet()
        try:
            content = written(partial(self._write, value))
        except (Unstorable, AgenticError, OSError, MemoryError):
            raise
        except Exception as error:
            raise Unstorable(f"it cannot be written ({error}); convert that column") from None
        name = "table.parquet" if self.media_type == PARQUET else "array.npy"
        return File(content, name, self.media_type)

    def load(self, file: File) -> Any:
        with file.open() as stream:
            value = self._read(stream)
        _origins[id(value)] = file
        weakref.finalize(value, _origins.pop, id(value), None)
        return value

    def core_schema(self) -> Any:
        if self.media_type == PARQUET:
            parquet()
        return core_schema_for(self.kind, self.media_type, self.load, self.dump)


def _read_pandas(stream: IO[bytes]) -> Any:
    # A copy, since Arrow's buffers are read-only.
    return _read_arrow(stream).to_pandas(integer_object_nulls=True).copy()


def _read_polars(stream: IO[bytes]) -> Any:
    return sys.modules["polars"].read_parquet(stream.read())


def _write_arrow(table: Any, file: IO[bytes]) -> None:
    parquet().write_table(table, file)


_FORMATS = (
    Format("pandas", "DataFrame", PARQUET, _write_pandas, _read_pandas, _pandas_difference),
    Format("polars", "DataFrame", PARQUET, _write_polars, _read_polars, _polars_difference),
    Format("pyarrow", "Table", PARQUET, _write_arrow, _read_arrow, _arrow_difference),
    Format("numpy", "ndarray", NPY, _write_array, _read_array, _array_difference),
)


def _format_of(kind: Any) -> Format | None:
    """The answer lasts: a table's class exists only once its library is loaded."""
    return next((each for each in _FORMATS if each.kind and issubclass(kind, each.kind)), None)


format_of: Callable[[type], Format | None] = lru_cache(1024)(_format_of)


@dataclass(frozen=True)
class FirstRows:
    columns: list[str]
    rows: list[list[Any]]
    row_count: int
    column_count: int


def first_rows(file: File) -> FirstRows | None:
    """None if it is no Parquet, or the extra is missing. It reads only the start of each column."""
    try:
        with file.open() as stream:
            table = parquet().ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
            names = table.schema_arrow.names
            shown = names[:_FIRST_COLUMNS]
            batches = table.iter_batches(_FIRST_ROWS, columns=shown, use_threads=False)
            columns = [
                column.to_pylist() for batch in islice(batches, 1) for column in batch.columns
            ]
            rows = [list(row) for row in zip(*columns, strict=True)]
            return FirstRows(shown, rows, table.metadata.num_rows, len(names))
    except StoreError:
        raise
    except Exception:
        return None
