"""How long HTTP lets a private cache keep a reply (RFC 9111)."""

from __future__ import annotations

import math
import re
import time
from typing import TYPE_CHECKING

from agentic.connectors.clients import timestamp

if TYPE_CHECKING:
    import httpx

_DIRECTIVE = re.compile(r'([^\s,;=]+)(?:\s*=\s*("(?:[^"\\]|\\.)*"|[^\s,;]*))?')
# These may be kept though the server names no lifetime.
_KEPT_BY_DEFAULT = (200, 203, 204, 206, 301, 308)


def fresh_for(response: httpx.Response) -> float:
    """In seconds from now; infinite if neither the request nor the reply sets a limit."""
    headers = response.headers
    asked, given = _lifetime(response.request.headers), _lifetime(headers)
    if "*" in headers.get_list("vary", split_commas=True):
        return 0
    now = time.time()
    sent = timestamp(headers.get("date", "")) or now
    if given is None and "expires" in headers:
        given = min(timestamp(text) or 0 for text in headers.get_list("expires")) - sent
    if given is None:
        given = math.inf if response.status_code in _KEPT_BY_DEFAULT else 0
    age = max(now - sent, _seconds(headers.get("age", "").partition(",")[0]))
    return max(0, min(given, math.inf if asked is None else asked) - age)


def _lifetime(headers: httpx.Headers) -> float | None:
    """By `Cache-Control`. Of several limits the shortest holds, and one that is malformed is 0."""
    limits = [
        _seconds(value.strip('"')) if name == "max-age" else 0
        for name, value in _DIRECTIVE.findall(headers.get("cache-control", "").lower())
        if name in ("max-age", "no-cache", "no-store")
    ]
    return min(limits, default=None)


def _seconds(text: str) -> float:
    return min(float(text), 2**31) if re.fullmatch(r"\s*[0-9]+\s*", text) else 0
