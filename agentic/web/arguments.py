"""What routes take from a request."""

from typing import Annotated
from urllib.parse import parse_qsl, unquote

from fastapi import Depends, Query, Request

from agentic.errors import InputError, NotAllowed
from agentic.journal.state import find_run
from agentic.stores import RunRow, StoreProtocol


async def _store(request: Request) -> StoreProtocol:
    store: StoreProtocol = request.app.state.store
    return store


Store = Annotated[StoreProtocol, Depends(_store)]


async def _by(request: Request) -> str:
    return str(request.scope["agentic.user"].name)


def _run(store: Store, run_id: str) -> RunRow:
    return find_run(store, unquote(run_id))


async def _task_id(task_id: str) -> str:
    return unquote(task_id)


async def _form(request: Request) -> dict[str, str]:
    try:
        text = (await request.body()).decode()
        pairs = parse_qsl(text, keep_blank_values=True, errors="strict", max_num_fields=50_000)
    except ValueError as error:
        raise InputError(f"the form cannot be read: {error}") from None
    # Browsers send every line break as CRLF.
    form = {name: value.replace("\r\n", "\n") for name, value in pairs}
    # Tabs share a cookie, so a page says whose name it shows.
    if (shown := unquote(form.pop("as", ""))) not in ("", name := await _by(request)):
        raise NotAllowed(
            f"this page was opened as {shown}, but {name} is signed in now, so nothing was changed."
        )
    return form


By = Annotated[str, Depends(_by)]
Run = Annotated[RunRow, Depends(_run)]
TaskId = Annotated[str, Depends(_task_id)]
Form = Annotated[dict[str, str], Depends(_form)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Skip = Annotated[int, Query(ge=0, le=10**15)]
Page = Annotated[int, Query(ge=1, le=1_000_000)]
