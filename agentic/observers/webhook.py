"""`WebhookNotifier`: posts each request to a URL, through a `Subscription`."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from agentic.connectors.clients import LOGGERS, LONGEST_RETRY_AFTER, new_client, retry_after
from agentic.connectors.urls import is_loopback
from agentic.durations import is_seconds
from agentic.errors import InputError
from agentic.intervention.decisions import has_expired
from agentic.journal import links
from agentic.journal.request import Request
from agentic.observers.subscription import DeliveryError, Subscription
from agentic.observers.webhook_payloads import PAYLOADS
from agentic.stores import StoreLike
from agentic.tasks.task import Task

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger("agentic.webhook")

# These fault the payload. Any other status faults the endpoint, and would meet the next one too.
_REFUSALS = (400, 413, 415, 422)
# A 500 that lasts this long may be the payload's doing as well.
_PATIENCE_MS = 10 * 60 * 1000
_is_posting = ContextVar("is_posting", default=False)


def _is_someone_elses(record: logging.LogRecord) -> bool:
    return not _is_posting.get()


class WebhookNotifier(Subscription):
    """Call `poll` or `follow`, in any process. The URL shows in no error or log.

    `posted` and `skipped` (closed before their turn) count requests; `refused` lists the ids
    of those that the endpoint would not take.
    """

    def __init__(
        self,
        url: str,
        format: Literal["json", "slack"] = "json",
        *,
        store: StoreLike = None,
        name: str | None = None,
        timeout: float = 10,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._url = _parsed(url)
        if format not in PAYLOADS:
            raise InputError('format must be "json" or "slack"')
        if not is_seconds(timeout) or not timeout:
            raise InputError("timeout must be a number of seconds, above 0")
        self._headers = dict(headers or {})
        texts = (*self._headers, *self._headers.values())
        if not all(isinstance(t, str) and t.isascii() and t.isprintable() for t in texts):
            raise InputError("headers must be printable ASCII text, with no line break")
        self._payload = PAYLOADS[format]
        self._timeout = timeout
        self.posted = self.skipped = 0
        self.refused: list[str] = []
        if name is None:
            name = f"webhook-{format}-{hashlib.sha256(str(self._url).encode()).hexdigest()[:12]}"
        super().__init__(store, name, self._hear)

    def poll(self) -> int:
        """Post the new requests, and give how many. An outage raises `DeliveryError`."""
        before = self.posted
        super().poll()
        return self.posted - before

    def close(self) -> None:
        if (client := vars(self).pop("_client", None)) is not None:
            client.close()
        super().close()

    @cached_property
    def _client(self) -> httpx.Client:
        for name in LOGGERS:
            logging.getLogger(name).addFilter(_is_someone_elses)
        return new_client(
            is_local=is_loopback(str(self._url)),
            headers=self._headers,
            timeout=self._timeout,
            follow_redirects=False,
        )

    def _hear(self, event_type: str, task: Task, *args: Any) -> None:
        if event_type != "intervention_requested":
            return
        row, now = self.store.get_request(args[0].id), self.store.clock.now_ms()
        if row is None or not row.is_open or has_expired(row.body, now):
            self.skipped += 1
            logger.info("Request %s is already closed, so it is not posted", args[0].id)
        else:
            request = Request.of(links.with_parameters(self.store, row).body)
            self._announce(request, is_old=now - row.created_ms >= _PATIENCE_MS)

    def _announce(self, request: Request, is_old: bool) -> None:
        response = self._post(request, is_short=False)
        first = response.status_code
        # A firewall answers 403 to text that it dislikes.
        if is_short := first in (*_REFUSALS, 403) or (first == 500 and is_old):
            response = self._post(request, is_short=True)
        if response.status_code in _REFUSALS:
            self.refused.append(request.id)
            logger.error(
                "The webhook refuses request %s (HTTP %d), so it is not announced; it stays in "
                "`agentic inbox`. Check that the format fits the endpoint",
                request.id,
                response.status_code,
            )
            return
        if not response.is_success:
            raise _outage(request, response)
        self.posted += 1
        if is_short:
            logger.warning("Posted only the id of request %s, after HTTP %d", request.id, first)
        else:
            logger.info("Posted request %s", request.id)

    def _post(self, request: Request, is_short: bool) -> httpx.Response:
        import httpx

        headers = {"Idempotency-Key": request.id + "-short" * is_short}
        payload, token = self._payload(request, is_short), _is_posting.set(True)
        try:
            # The body is never read: it may be endless, or quote the URL.
            with self._client.stream("POST", self._url, json=payload, headers=headers) as response:
                return response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = type(error).__name__
        finally:
            _is_posting.reset(token)
        # Raised out here, so that no `__context__` holds the URL.
        raise DeliveryError(f"cannot reach the webhook ({cause}), so request {request.id} is kept")


def _parsed(url: str) -> httpx.URL:
    import httpx

    with suppress(httpx.InvalidURL, UnicodeError):
        parsed = httpx.URL(url.strip() if isinstance(url, str) else "")
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    raise InputError("the webhook's URL is not valid; it must start with https:// or http://")


def _outage(request: Request, response: httpx.Response) -> DeliveryError:
    status = response.status_code
    message = f"the webhook answered HTTP {status}, so request {request.id} is kept"
    if response.is_redirect:
        message += "; redirects are not followed, so give the final URL"
    elif status in (401, 403, 404, 405, 410):
        message += "; check the URL and its credentials"
    return DeliveryError(message, min(retry_after(response.headers) or 0, LONGEST_RETRY_AFTER))
