"""What the HTTP connector and the webhook share."""

from __future__ import annotations

import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx

# They log the URL, the host, status lines and reply headers, any of which may hold a credential.
LOGGERS = ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks")
LONGEST_RETRY_AFTER = 3600


def new_client(*, is_local: bool, **options: Any) -> httpx.Client:
    import httpx

    # httpx would hand even a local URL to $HTTP_PROXY, and `trust_env=False` alone would also
    # drop $SSL_CERT_FILE.
    return httpx.Client(trust_env=not is_local, verify=httpx.create_ssl_context(), **options)


def retry_after(headers: httpx.Headers) -> float | None:
    """The seconds that a reply asks us to wait, given as such or as a date."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    if (due := timestamp(value)) is None:
        return None
    # By the server's own clock, where it gives one.
    return max(0.0, due - (timestamp(headers.get("date", "")) or time.time()))


def timestamp(text: str) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None
