"""Pages from templates, and errors as a page or as JSON."""

from __future__ import annotations

import hashlib
from base64 import b64encode
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from agentic.clock import as_datetime
from agentic.durations import in_short
from agentic.errors import NotAllowed, NotFound, RequestClosed, RunBusy, StoreError
from agentic.reading import story
from agentic.reading.decisions import signatures
from agentic.tasks.amounts import in_words
from agentic.text import brief, count, shorten
from agentic.web import wording
from agentic.web.files import shown_files
from agentic.web.values import as_json, differences, label_of, plain, visible

_LONGEST_VALUE = 20_000
_STATUSES = {NotAllowed: 403, NotFound: 404, RequestClosed: 409, RunBusy: 409, StoreError: 503}


def _clipped(text: str) -> str:
    more = len(text) - _LONGEST_VALUE
    return text if more <= 0 else f"{text[:_LONGEST_VALUE]}\n... and {more:,} more characters"


def _moment(at: datetime | int | str) -> datetime:
    if isinstance(at, str):
        at = datetime.fromisoformat(at)
    return (as_datetime(at) if isinstance(at, int) else at).astimezone(UTC)


_templates = Environment(
    loader=PackageLoader("agentic.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    json=as_json,
    amounts=in_words,
    brief=brief,
    clipped=_clipped,
    counted=count,
    decided=lambda decision: story.decided({**decision, "edits": None}),
    duration=in_short,
    heading=wording.title,
    label=label_of,
    moment=_moment,
    outcome=wording.outcome,
    plain=plain,
    sentence=lambda text: visible(text[:1].upper() + text[1:]),
    signatures=signatures,
    signed=wording.signed,
    shorten=shorten,
    visible=visible,
    words=lambda name: str(name).replace("_", " "),
)
_templates.globals.update(kinds=wording.KINDS, differences=differences)

_OUTSIDE_STYLE = _templates.get_template("outside.css").render().encode()
# For the content policy: the one style that a page may have inline.
OUTSIDE_STYLE_HASH = f"sha256-{b64encode(hashlib.sha256(_OUTSIDE_STYLE).digest()).decode()}"


def link(request: Request, /, *segments: str, **query: Any) -> str:
    """An address in this app, wherever it is mounted."""
    escaped = (quote(segment, safe="") for segment in segments)
    # Browsers resolve "." and "..", even as %2E. The guard drops the NUL, which no id holds.
    path = "/".join(f"%00{part}" if part in (".", "..") else part for part in escaped)
    given = urlencode({k: v for k, v in query.items() if v not in (None, "", [])}, doseq=True)
    return f"{request.scope.get('root_path', '')}/{path}" + f"?{given}" * bool(given)


def page(request: Request, template: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    shared = {"link": partial(link, request), "user": request.scope.get("agentic.user")}
    shared["files_in"] = lambda value: shown_files(request.app.state.store, value)
    shared["sign_out"] = request.scope.get("agentic.sign_out")
    return HTMLResponse(_templates.get_template(template).render(shared | values), code)


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)


def refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    else:
        status, message, headers = status_of(error), str(error), None
    response: Response
    is_api = request.scope["path"].startswith(link(request, "api", ""))
    if is_api or "text/html" not in request.headers.get("accept", ""):
        problems = [asdict(problem) for problem in getattr(error, "problems", ())]
        response = JSONResponse({"error": message, "problems": problems}, status)
    else:
        title = HTTPStatus(status).phrase
        response = page(request, "refusal.html", status, title=title, message=message)
    response.headers.update(headers or {})
    return response
