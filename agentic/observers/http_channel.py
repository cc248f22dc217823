"""Notices as JSON, posted to an HTTP endpoint."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from agentic.connectors.clients import LOGGERS, LONGEST_RETRY_AFTER, new_client, retry_after
from agentic.connectors.urls import is_loopback
from agentic.errors import InputError
from agentic.observers.channel import BAD_URL, unlogged
from agentic.observers.notices import PAYLOADS, Notice
from agentic.observers.subscription import DeliveryError

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger("agentic.webhook")

# These fault the payload. Any other status faults the endpoint, and would meet the next one too.
_REFUSALS = (400, 413, 415, 422)


class HttpChannel:
    def __init__(self, url: str, format: str, timeout: float, headers: Mapping[str, str]) -> None:
        self._url = _parsed(url)
        self.address = str(self._url)
        texts = (*headers, *headers.values())
        if not all(isinstance(t, str) and t.isascii() and t.isprintable() for t in texts):
            raise InputError("headers must be printable ASCII text, with no line break")
        self._payload, self._timeout, self._headers = PAYLOADS[format], timeout, headers

    @cached_property
    def _client(self) -> httpx.Client:
        return new_client(
            is_local=is_loopback(self.address),
            headers=dict(self._headers),
            timeout=self._timeout,
            follow_redirects=False,
        )

    def close(self) -> None:
        if (client := vars(self).pop("_client", None)) is not None:
            client.close()

    def deliver(self, notice: Notice, is_old: bool) -> bool:
        response = self._post(notice, is_short=False)
        first = response.status_code
        # A firewall answers 403 to text that it dislikes.
        if is_short := first in (*_REFUSALS, 403) or (first == 500 and is_old):
            response = self._post(notice, is_short=True)
        if response.status_code in _REFUSALS:
            logger.error(
                "The webhook refuses %s (HTTP %d), so it is not announced; it stays in "
                "`agentic %s`. Check that the format fits the endpoint",
                *(notice, response.status_code, "inbox" if notice.noun == "request" else "runs"),
            )
            return False
        if not response.is_success:
            raise _outage(notice, response)
        if is_short:
            logger.warning("Posted only the id of %s, after HTTP %d", notice, first)
        else:
            logger.info("Posted %s", notice)
        return True

    def _post(self, notice: Notice, is_short: bool) -> httpx.Response:
        import httpx

        headers = {"Idempotency-Key": notice.key + "-short" * is_short}
        payload = self._payload(notice, is_short)
        try:
            # The body is never read: it may be endless, or quote the URL.
            with (
                unlogged(LOGGERS),
                self._client.stream("POST", self._url, json=payload, headers=headers) as response,
            ):
                return response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = type(error).__name__
        # Raised out here, so that no `__context__` holds the URL.
        raise DeliveryError(f"cannot reach the webhook ({cause}), so {notice} is kept")


def _parsed(url: str) -> httpx.URL:
    import httpx

    with suppress(httpx.InvalidURL, UnicodeError):
        if (parsed := httpx.URL(url)).host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise InputError(BAD_URL)


def _outage(notice: Notice, response: httpx.Response) -> DeliveryError:
    status = response.status_code
    message = f"the webhook answered HTTP {status}, so {notice} is kept"
    if response.is_redirect:
        message += "; redirects are not followed, so give the final URL"
    elif status in (401, 403, 404, 405, 410):
        message += "; check the URL and its credentials"
    return DeliveryError(message, min(retry_after(response.headers) or 0, LONGEST_RETRY_AFTER))
