"""Files, tables and arrays on pages. Only a raster image is ever served as anything but bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter
from starlette.responses import StreamingResponse

from agentic.errors import AgenticError, NotFound
from agentic.files.file import PARQUET, UNKNOWN, File
from agentic.files.references import KEY, digests_in, references_in
from agentic.files.run_files import as_file_store
from agentic.files.tables import FirstRows, first_rows
from agentic.journal.request import Request
from agentic.operations.stored_files import stored_file
from agentic.stores import StoreProtocol
from agentic.stores.files import CHUNK_BYTES
from agentic.strict_json import format_path
from agentic.web.arguments import Run, Store
from agentic.web.desk import Desk, UsersDesk

_MOST_LISTED = 50
_MOST_PREVIEWS = 5
# By their first bytes, since a file's name and media type may come from anyone.
_IMAGES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}

router = APIRouter()


@dataclass
class Shown:
    place: str
    digest: str
    name: str
    media_type: str
    size: Any
    is_image: bool = False
    table: FirstRows | None = None


def shown_files(store: StoreProtocol, value: Any) -> Iterator[Shown]:
    for n, (path, reference) in enumerate(islice(references_in(value), _MOST_LISTED)):
        try:
            file = stored_file(store, reference)
            shown = Shown(format_path(path), reference[KEY], file.name, file.media_type, file.size)
            if n < _MOST_PREVIEWS:
                shown.is_image, shown.table = _preview(file)
        except AgenticError:
            continue  # The reference is on the page as JSON, and `verify` says what is wrong.
        yield shown


@lru_cache(maxsize=256)
def _preview(file: File) -> tuple[bool, FirstRows | None]:
    if file.media_type == PARQUET:
        return False, first_rows(file)
    return _image_type(file) is not None, None


def _image_type(file: File) -> str | None:
    with file.open() as stream:
        start = stream.read(12)
    return next((kind for kind, magic in _IMAGES.items() if re.match(magic, start, re.S)), None)


def _of_run(store: StoreProtocol, run_id: str, digest: str) -> File:
    if digest not in as_file_store(store).files_of(run_id):
        raise NotFound(f"run {run_id!r} has no such file")
    return stored_file(store, {KEY: digest})


def _of_request(desk: UsersDesk, id: str, digest: str) -> File:
    request = Request.of(desk.find(id).body)
    if digest not in digests_in(
        [request.parameters, request.late, request.suggestion, request.refused]
    ):
        raise NotFound(f"request {id} shows no such file")
    return stored_file(desk.store, {KEY: digest})


def _as_download(file: File, name: str) -> StreamingResponse:
    safe_name = "".join(c if c.isprintable() and c not in "/\\" else "_" for c in name[:255])
    return _sent(file, UNKNOWN, f"attachment; filename*=UTF-8''{quote(safe_name, safe='')}")


def _as_image(file: File) -> StreamingResponse:
    if (media_type := _image_type(file)) is None:
        raise NotFound("that file is no PNG, JPEG, GIF or WebP image, so it is only a download")
    return _sent(file, media_type, "inline")


def _sent(file: File, media_type: str, disposition: str) -> StreamingResponse:
    def chunks() -> Iterator[bytes]:
        with file.open() as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk

    headers = {"content-length": str(file.size), "content-disposition": disposition}
    return StreamingResponse(chunks(), headers=headers, media_type=media_type)


@router.get("/api/runs/{run_id:path}/files/{digest}", response_class=StreamingResponse)
def download_file(store: Store, run: Run, digest: str, name: str = "file") -> StreamingResponse:
    """The bytes of a file that the run names. `digest` is its reference's `$file`."""
    return _as_download(_of_run(store, run.run_id, digest), name)


@router.get("/api/requests/{id}/files/{digest}", response_class=StreamingResponse)
def download_shown_file(desk: Desk, id: str, digest: str, name: str = "file") -> StreamingResponse:
    """The bytes of a file that the request shows."""
    return _as_download(_of_request(desk, id, digest), name)


@router.get("/runs/{run_id:path}/images/{digest}", include_in_schema=False)
def image(store: Store, run: Run, digest: str) -> StreamingResponse:
    return _as_image(_of_run(store, run.run_id, digest))


@router.get("/requests/{id}/images/{digest}", include_in_schema=False)
def shown_image(desk: Desk, id: str, digest: str) -> StreamingResponse:
    return _as_image(_of_request(desk, id, digest))
