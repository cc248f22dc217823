"""What people are told about a request or a run: in whole, or as a short notice without values."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from hashlib import sha256
from html import escape
from itertools import islice
from typing import Any
from urllib.parse import quote

from agentic.clock import as_ms
from agentic.errors import InputError
from agentic.journal.request import Request
from agentic.journal.result import RunResult
from agentic.text import count, printable

_CUT = " [...cut]"
# Slack takes 3,000 characters in a section. The rest is for the closing line.
_LONGEST_BODY = 2700
_LONGEST_LINE = 900
_LARGEST_REQUEST = 256 * 1024
_MOST_NAMED = 10
_PART_OF_ENTITY = re.compile(r"&\w*\Z")
# No query, so that the link that `agentic serve` prints cannot spread its token.
_BASE = re.compile(r"https?://[\w.:\[\]-]+(/[\w.~%/-]*)?", re.ASCII)


@dataclass(frozen=True)
class Notice:
    event: str
    # "request" or "run", and its id.
    noun: str
    id: str
    # The same for a repeat of this notice, and for no other.
    key: str
    lines: list[str]
    data: dict[str, Any]
    closing: str
    link: str | None
    at_ms: int
    # What stands for `lines` and `data` at an endpoint that refuses those.
    short_line: str
    short_data: dict[str, Any]
    is_cut: bool = False

    def __str__(self) -> str:
        return f"{self.noun} {self.id}"

    def shown(self, is_short: bool) -> list[str]:
        if is_short:
            return [f"{self.short_line} This endpoint refused the details."]
        return [printable(cut(line, _LONGEST_LINE)) for line in self.lines]

    @property
    def last_line(self) -> str:
        return printable(self.closing) if self.link is None else f"Open it: {self.link}"

    def text(self, is_short: bool) -> str:
        body = "\n".join(self.shown(is_short))
        return f"{cut(body, _LONGEST_BODY)}\n{self.last_line}"


def checked_base(link: str | None) -> str | None:
    if link is not None and not (isinstance(link, str) and _BASE.fullmatch(link)):
        raise InputError(
            "link must be the inbox's address with no query, such as https://ops.example.com/inbox"
        )
    return link and link.rstrip("/")


def of_request(event: str, heard: Request, request: Request, base: str | None) -> Notice:
    """`heard` is the request as the event had it, and `request` as it stands."""
    key, title = request.id, f"{request.kind} for {request.task_id} in run {request.run_id}"
    if event == "intervention_reminded":
        key += f"-reminder-{heard.reminders}"
        title = f"{'Escalated' if heard.escalated else 'Reminder'}: {title}"
    lines = [title, request.question]
    if addressees := addressed_to(heard):
        lines.append(f"For: {', '.join(addressees)}")
    if request.failure is not None:
        lines.append(f"Failure: {request.failure}")
    for name, value in request.parameters.items():
        lines.append(f"  {name} = {json.dumps(value, ensure_ascii=False)}")
    data = request.to_dict()
    if is_cut := len(json.dumps(data)) > _LARGEST_REQUEST:
        data = {name: data[name] for name in ("id", "kind", "run_id", "task_id", "plan")}
    return Notice(
        event=event,
        noun="request",
        id=request.id,
        key=key,
        lines=lines,
        data=data,
        closing=(
            f"To decide: agentic {'|'.join(request.actions)} {request.id} (in full: agentic inbox)"
        ),
        link=base and f"{base}/requests/{request.id}",
        at_ms=as_ms(request.created_at),
        short_line=f"A person must decide ({request.kind}).",
        short_data={"id": request.id, "kind": request.kind},
        is_cut=is_cut,
    )


def addressed_to(request: Request) -> list[str]:
    return [*(request.to or ()), *((request.escalated and request.escalate_to) or ())]


def of_failed_run(run: RunResult, occasion: str, base: str | None) -> Notice:
    failed = (task for task in run.tasks.values() if task.status == "failed")
    causes = [f"  {task.id}: {task.failure}" for task in islice(failed, _MOST_NAMED)]
    return _of_run(run, "failed", causes, occasion, base)


def of_stuck_runs(runs: list[RunResult], cause: str, occasion: str, base: str | None) -> Notice:
    """One for all the runs of a plan that stand still for one cause."""
    first, *others = runs
    lines = [f"  {cause}"]
    if others:
        named = ", ".join(run.run_id for run in others[:_MOST_NAMED])
        lines.append(f"  and {count(len(others), 'more run')}, such as {named}")
    notice = _of_run(first, "stuck", lines, occasion, base)
    more = {"stuck": cause, "others": [run.run_id for run in others]}
    return replace(notice, data=notice.data | more)


def _of_run(
    run: RunResult, news: str, causes: list[str], occasion: str, base: str | None
) -> Notice:
    """`occasion` tells this time that it happened to the run from the others."""
    # An id may hold what a header cannot.
    digest = sha256(f"{run.run_id}\n{occasion}".encode()).hexdigest()[:20]
    return Notice(
        event=f"run_{news}",
        noun="run",
        id=run.run_id,
        key=f"run-{news}-{digest}",
        lines=[f"{news.capitalize()}: run {run.run_id} of {run.plan}", *causes],
        data={"run_id": run.run_id, "plan": run.plan, "status": run.status},
        closing=f"To see which and why: agentic runs --status {run.status}",
        link=base and f"{base}/runs/{quote(run.run_id, safe='')}",
        at_ms=as_ms(run.updated_at),
        short_line=f"A run needs attention ({news}).",
        short_data={"run_id": run.run_id, "status": run.status},
    )


def json_payload(notice: Notice, is_short: bool) -> dict[str, Any]:
    payload = {
        "event": notice.event,
        "text": notice.text(is_short),
        notice.noun: notice.short_data if is_short else notice.data,
        "cut": is_short or notice.is_cut,
    }
    return payload | ({"link": notice.link} if notice.link else {})


def slack_payload(notice: Notice, is_short: bool) -> dict[str, Any]:
    """Escaping stops `<!channel>` and `<url|label>`; plain text stops markup and bare links."""
    body = escape("\n".join(notice.shown(is_short)), quote=False)
    if len(body) > _LONGEST_BODY:
        body = _PART_OF_ENTITY.sub("", body[:_LONGEST_BODY]) + _CUT
    text = f"{body}\n{notice.last_line}"
    parts = [{"type": "plain_text", "text": body if notice.link else text, "emoji": False}]
    if notice.link:
        # The only markup. It holds our own address, and an id that is percent-encoded.
        parts.append({"type": "mrkdwn", "text": f"<{notice.link}|Open the {notice.noun}>"})
    inert = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
    return {"text": text, "blocks": [{"type": "section", "text": part} for part in parts], **inert}


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + _CUT


PAYLOADS = {"json": json_payload, "slack": slack_payload}
