"""What a webhook is sent for a request: whole, or as a short notice that names only its id."""

from __future__ import annotations

import json
import re
from html import escape
from typing import Any

from agentic.journal.request import Request
from agentic.text import printable

_CUT = " [...cut]"
# Slack takes 3,000 characters in a section. The rest is for the closing line.
_LONGEST_BODY = 2700
_LONGEST_LINE = 900
_LARGEST_REQUEST = 256 * 1024
_PART_OF_ENTITY = re.compile(r"&\w*\Z")


def json_payload(request: Request, is_short: bool) -> dict[str, Any]:
    body = request.to_dict()
    if is_cut := is_short or len(json.dumps(body)) > _LARGEST_REQUEST:
        kept = ("id", "kind") if is_short else ("id", "kind", "run_id", "task_id", "plan")
        body = {key: body[key] for key in kept}
    text = f"{_cut(_body(request, is_short), _LONGEST_BODY)}\n{_closing(request)}"
    return {"event": "intervention_requested", "text": text, "request": body, "cut": is_cut}


def slack_payload(request: Request, is_short: bool) -> dict[str, Any]:
    """Escaping stops `<!channel>` and `<url|label>`; plain text stops markup and bare links."""
    body = escape(_body(request, is_short), quote=False)
    if len(body) > _LONGEST_BODY:
        body = _PART_OF_ENTITY.sub("", body[:_LONGEST_BODY]) + _CUT
    text = f"{body}\n{_closing(request)}"
    section = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    inert = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return {"text": text, "blocks": [section], **inert}


def _body(request: Request, is_short: bool) -> str:
    if is_short:
        return f"A person must decide ({request.kind}). This endpoint refused the details."
    lines = [f"{request.kind} for {request.task_id} in run {request.run_id}", request.question]
    if request.failure is not None:
        lines.append(f"Failure: {request.failure}")
    for name, value in request.parameters.items():
        lines.append(f"  {name} = {json.dumps(value, ensure_ascii=False)}")
    return "\n".join(printable(_cut(line, _LONGEST_LINE)) for line in lines)


def _closing(request: Request) -> str:
    return f"To decide: agentic {'|'.join(request.actions)} {request.id} (in full: agentic inbox)"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + _CUT


PAYLOADS = {"json": json_payload, "slack": slack_payload}
