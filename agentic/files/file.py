"""`File`: bytes of any size, as a value."""

from __future__ import annotations

import io
import os
import re
import shutil
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from agentic.errors import InputError
from agentic.files.content import Content, InMemory, Stored, written
from agentic.files.references import DIGEST, KEY, held, hold, is_being_loaded
from agentic.files.run_files import current_files
from agentic.stores.files import CHUNK_BYTES

PARQUET = "application/vnd.apache.parquet"
NPY = "application/x-npy"
# In a core schema's metadata: the class whose JSON form is a reference.
KIND = "agentic_kind"
UNKNOWN = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+( *;[ -~]*)?", re.ASCII)
_LONGEST_NAME = 255


class File:
    """Bytes of any size, as a task's parameter or output.

    It never changes. Two are equal if their bytes, name and media type are.
    """

    __slots__ = ("_content", "_media_type", "_name")

    def __init__(self, content: Content, name: str = "", media_type: str = UNKNOWN) -> None:
        if not isinstance(content, Content):
            raise InputError("make a File with File.of(bytes or path)")
        self._content, self._name, self._media_type = content, name, media_type

    @classmethod
    def of(
        cls,
        source: bytes | bytearray | memoryview | str | os.PathLike[str],
        name: str | None = None,
        media_type: str | None = None,
    ) -> File:
        """A copy, made now. The name defaults to the path's, and the media type goes by that."""
        if isinstance(source, str | os.PathLike):
            content, usual_name = _copy_of(Path(source)), Path(source).name
        elif isinstance(source, bytes | bytearray | memoryview):
            content, usual_name = InMemory(bytes(source)), "file"
        else:
            raise InputError(f"File.of takes bytes or a path, not a {type(source).__name__}")
        name = usual_name if name is None else name
        if not _is_name(name):
            raise InputError(
                f"a file's name is 1 to {_LONGEST_NAME} characters of text, none of them a "
                'control character; give one, as in name="report.pdf"'
            )
        if media_type is None:
            media_type = _media_types().get(Path(name).suffix.lower(), UNKNOWN)
        if not (isinstance(media_type, str) and _MEDIA_TYPE.fullmatch(media_type)):
            raise InputError(f'{media_type!r} is no media type; write it as in "text/csv"')
        return File(content, name, media_type)

    @property
    def name(self) -> str:
        """Its file name."""
        return self._name

    @property
    def media_type(self) -> str:
        """Its media type, such as `text/csv`."""
        return self._media_type

    @property
    def size(self) -> int:
        """Its length in bytes."""
        return self._content.size

    def open(self) -> io.BufferedReader:
        """A binary stream that can seek, and that holds 1 MiB at a time."""
        return self._content.open()

    def read(self) -> bytes:
        """All of its bytes. For a large file, use `open`."""
        with self.open() as stream:
            return stream.read(self.size)

    def _facts(self) -> tuple[str, str, str]:
        return self._content.digest, self.name, self.media_type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self._facts() == other._facts()

    def __hash__(self) -> int:
        return hash(self._facts())

    def __deepcopy__(self, memo: Any) -> File:
        return self

    def __repr__(self) -> str:
        return f"<File {self.name!r}: {self.media_type}, {self.size:,} bytes>"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema_for(File, None, lambda file: file, lambda file: file)


def _is_name(name: Any) -> bool:
    is_text = isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME
    return is_text and not re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", name)


def _copy_of(path: Path) -> Content:
    try:
        with path.open("rb") as original:
            return written(partial(shutil.copyfileobj, original, length=CHUNK_BYTES))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is no path"
        raise InputError(
            f"File.of cannot copy {str(path)[:200]!r}: {cause}; "
            "give the path of a file, or bytes, as in text.encode()"
        ) from None


@cache
def _media_types() -> dict[str, str]:
    """Python's own table, and not the machine's: a reference must be the same everywhere."""
    import mimetypes

    more = {".parquet": PARQUET, ".npy": NPY, ".webp": "image/webp", ".md": "text/markdown"}
    return mimetypes.MimeTypes().types_map[True] | more


def reference_to(file: File) -> dict[str, Any]:
    digest = hold(file._content)
    return {KEY: digest, "name": file.name, "media_type": file.media_type, "size": file.size}


def file_at(reference: dict[str, Any]) -> File:
    """It reads nothing yet."""
    files, digest = current_files(), held.get(reference[KEY])
    content: Content = Stored(files, reference[KEY], reference["size"])
    if digest is not None and not (files and files.has(reference[KEY])):
        content = digest.content
    return File(content, reference["name"], reference["media_type"])


def core_schema_for(
    kind: type, media_type: str | None, load: Callable[[File], Any], dump: Callable[[Any], File]
) -> Any:
    """For pydantic: an instance in Python, and a reference in JSON."""
    from pydantic_core import PydanticSerializationUnexpectedValue
    from pydantic_core import core_schema as core

    def validate(value: Any, as_reference: Any) -> Any:
        if isinstance(value, kind):
            return value
        if not is_being_loaded(value):
            raise ValueError(f"must be a {kind.__name__}")
        return load(file_at(as_reference(value)))

    def serialize(value: Any) -> Any:
        if not isinstance(value, kind):
            raise PydanticSerializationUnexpectedValue(f"expected a {kind.__name__}")
        return reference_to(dump(value))

    fields = {
        KEY: core.str_schema(pattern=f"^{DIGEST}$"),
        "name": core.str_schema(),
        "media_type": core.literal_schema([media_type]) if media_type else core.str_schema(),
        "size": core.int_schema(ge=0),
    }
    reference = core.typed_dict_schema({n: core.typed_dict_field(s) for n, s in fields.items()})
    return core.no_info_wrap_validator_function(
        validate,
        reference,
        serialization=core.plain_serializer_function_ser_schema(serialize, when_used="json"),
        metadata={"pydantic_js_updates": {"title": kind.__name__}, KIND: kind},
    )
