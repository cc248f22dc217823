"""Where notices go: an HTTP endpoint, or any service of Apprise's. No error or log has the URL."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Protocol

from agentic.connectors.clients import LOGGERS, LONGEST_RETRY_AFTER, new_client, retry_after
from agentic.connectors.urls import is_loopback
from agentic.errors import InputError
from agentic.extras import needs_extra
from agentic.observers.notices import PAYLOADS, Notice
from agentic.observers.subscription import DeliveryError
from agentic.text import shorten

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger("agentic.webhook")

_BAD_URL = (
    "the webhook's URL is not valid; it must start with https:// or http://, or be one of "
    "Apprise's, such as mailtos:// or discord://"
)
# These fault the payload. Any other status faults the endpoint, and would meet the next one too.
_REFUSALS = (400, 413, 415, 422)
_APPRISE_LOGGERS = ("apprise", "urllib3.connectionpool", "urllib3.connection")
# Where chat services start a mention, or a link under another name.
_CHAT_MARKUP = re.compile(r"[<@]|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"
_is_posting = ContextVar("is_posting", default=False)


class Channel(Protocol):
    # With no other name, the cursor is named after this.
    address: str

    def deliver(self, notice: Notice, is_old: bool) -> bool:
        """False if it will never be taken. An outage raises `DeliveryError`.

        A failure that lasts until the notice `is_old` may be the notice's own doing.
        """

    def close(self) -> None: ...


def channel_for(
    url: str, format: Literal["json", "slack"], timeout: float, headers: Mapping[str, str]
) -> Channel:
    if format not in PAYLOADS:
        raise InputError('format must be "json" or "slack"')
    if not (isinstance(url, str) and (scheme := re.match(r"\s*([a-z0-9]+)://", url.lower()))):
        raise InputError(_BAD_URL)
    if scheme[1] in ("http", "https"):
        return _Endpoint(url.strip(), format, timeout, headers)
    if format != "json" or headers:
        raise InputError("--slack, format and headers are for an https:// URL, not Apprise's")
    return _Apprise(url.strip(), is_email=scheme[1] in ("mailto", "mailtos"))


def _is_someone_elses(record: logging.LogRecord) -> bool:
    return not _is_posting.get()


@contextmanager
def _unlogged(loggers: Iterable[str]) -> Iterator[None]:
    for name in loggers:
        logging.getLogger(name).addFilter(_is_someone_elses)
    token = _is_posting.set(True)
    try:
        yield
    finally:
        _is_posting.reset(token)


class _Endpoint:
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
                _unlogged(LOGGERS),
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
    raise InputError(_BAD_URL)


def _outage(notice: Notice, response: httpx.Response) -> DeliveryError:
    status = response.status_code
    message = f"the webhook answered HTTP {status}, so {notice} is kept"
    if response.is_redirect:
        message += "; redirects are not followed, so give the final URL"
    elif status in (401, 403, 404, 405, 410):
        message += "; check the URL and its credentials"
    return DeliveryError(message, min(retry_after(response.headers) or 0, LONGEST_RETRY_AFTER))


class _Apprise:
    def __init__(self, url: str, *, is_email: bool) -> None:
        try:
            import apprise
        except ImportError:
            raise InputError(
                needs_extra("a URL that is not https:// or http://", "notify")
            ) from None
        self.address, self._is_email = url, is_email
        # On this thread, where its log is kept quiet.
        self._services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        with _unlogged(_APPRISE_LOGGERS):
            if not self._services.add(url):
                raise InputError(_BAD_URL)

    def close(self) -> None:
        pass

    def deliver(self, notice: Notice, is_old: bool) -> bool:
        if self._send(notice, is_short=False):
            logger.info("Posted %s", notice)
        elif is_old and self._send(notice, is_short=True):
            logger.warning("Posted only the id of %s, after its details were not taken", notice)
        else:
            raise DeliveryError(
                f"Apprise could not deliver {notice}, so it is kept; "
                "to see why, run: apprise -vv -b test URL"
            )
        return True

    def _send(self, notice: Notice, is_short: bool) -> bool:
        details, _, last_line = notice.text(is_short).rpartition("\n")
        if not self._is_email:
            details = _CHAT_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", details)
        title = shorten(details.partition("\n")[0], 200)
        with _unlogged(_APPRISE_LOGGERS):
            return bool(self._services.notify(f"{details}\n{last_line}", title, body_format="text"))
