"""One HTTP request on the wire, and what its reply or its silence means."""

from __future__ import annotations

import gzip
import io
import math
import os
import time
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx

from agentic import strict_json
from agentic.connectors.auth import Credential
from agentic.connectors.clients import LONGEST_RETRY_AFTER, new_client, retry_after
from agentic.connectors.errors import (
    AuthenticationError,
    HttpError,
    PermissionDeniedError,
    ServiceUnavailable,
)
from agentic.connectors.freshness import fresh_for
from agentic.connectors.urls import is_below, is_loopback
from agentic.errors import AgenticError, OutcomeUnknown
from agentic.text import printable

_MOST_REDIRECTS = 5
_EXCERPT = 300
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
# The request was not carried out, and may be sent again; the others, if they say when.
_PASSING, _PASSING_IF_TOLD = (408, 421, 425, 429), (403, 413)
_REFUSALS = {401: AuthenticationError, 403: PermissionDeniedError}


class _Unreadable(Exception):
    """A body came, and cannot be used."""


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: Any
    # The most seconds that it, and the redirects that led to it, may be kept.
    fresh_for: float


@cache
def _client(process: int, reuses_connections: bool, is_local: bool) -> httpx.Client:
    """One for each process, since sockets must not cross a fork."""
    idle = 32 if reuses_connections else 0
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=idle)
    return new_client(is_local=is_local, limits=limits)


@dataclass(repr=False)
class Exchange:
    method: str
    url: str
    headers: dict[str, str]
    content: bytes | None
    credential: Credential
    base_url: str
    timeout: float
    max_bytes: int
    as_text: bool
    # Whether sending it twice could do something twice.
    has_effect: bool

    def perform(self) -> Reply:
        try:
            with self.credential.hidden_from_logs():
                return self._follow(time.monotonic() + self.timeout)
        except AgenticError as error:
            failure = error
        # The frames and errors below this one hold the credential.
        failure.__context__ = None
        raise failure.with_traceback(None)

    def _follow(self, deadline: float) -> Reply:
        url, keep = self.url, math.inf
        try:
            for _ in range(_MOST_REDIRECTS + 1):
                with closing(self._send(url, deadline)) as response:
                    keep = min(keep, fresh_for(response))
                    if response.is_success:
                        return self._reply(response, deadline, keep)
                    if not response.has_redirect_location:
                        raise self._refusal(response, deadline)
                    url = self._redirect(url, response)
                self._wait_to_follow(response, deadline)
        except httpx.TransportError as error:
            what = f"failed with {type(error).__name__}: {error}"
            if isinstance(error, httpx.TimeoutException):
                what = f"passed its timeout of {self.timeout} s"
            if self.has_effect and not isinstance(error, _NEVER_SENT):
                raise OutcomeUnknown(self._say(f"was sent, then {what}")) from None
            raise ServiceUnavailable(self._say(what)) from None
        except httpx.InvalidURL as error:
            raise self._failure(f"met a URL that is not valid: {error}") from None
        raise HttpError(self._say(f"was redirected more than {_MOST_REDIRECTS} times"))

    def _send(self, url: str, deadline: float) -> httpx.Response:
        # Built here and not by the client, which would add cookies from other credentials' replies.
        timeout = httpx.Timeout(max(deadline - time.monotonic(), 0.01))
        try:
            request = httpx.Request(
                self.method,
                url,
                headers={**self.headers, **self.credential.headers},
                content=self.content,
                extensions={"timeout": timeout.as_dict()},
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise HttpError(self._say(f"was not sent: its URL is not valid: {error}")) from None
        # On a kept connection, one that the server had just closed would look like a lost reply.
        client = _client(os.getpid(), not self.has_effect, is_loopback(url))
        return client.send(request, stream=True)

    def _redirect(self, url: str, response: httpx.Response) -> str:
        status, location = response.status_code, response.headers["location"]
        what = f"got {status}, a redirect to {self._excerpt(location)}"
        if self.method != "GET" and status not in (307, 308):
            raise self._failure(f"{what}, which only a GET follows", status)
        with suppress(ValueError, httpx.InvalidURL):
            # Compared as they would be sent: dot segments resolved, and the host in ASCII.
            target = str(httpx.URL(urljoin(url, location)))
            if is_below(target, str(httpx.URL(self.base_url))):
                return target
        raise HttpError(self._say(f"{what}, which is outside the base URL"), status)

    def _wait_to_follow(self, redirect: httpx.Response, deadline: float) -> None:
        wait = retry_after(redirect.headers) or 0
        if wait and time.monotonic() + wait > deadline:
            what = f"got {redirect.status_code}, to be followed after {wait:.0f} s; raise timeout="
            raise HttpError(self._say(what), redirect.status_code, wait)
        time.sleep(wait)

    def _reply(self, response: httpx.Response, deadline: float, keep: float) -> Reply:
        status = response.status_code
        try:
            text = self._text(response, deadline)
            body = text if self.as_text else strict_json.parse(text) if text.strip() else None
        except _Unreadable as error:
            raise self._failure(f"got {status}, but {error}", status) from None
        except strict_json.NotJson as error:
            what = f"got {status}, but the body is not JSON ({error}); for text, pass text=True"
            raise self._failure(what, status) from None
        if self.credential.appears_in(strict_json.dumps(body)):
            what = f"got {status}, but the body contains the secret, and outputs are stored"
            raise self._failure(what, status)
        headers = {
            name: self.credential.redact(value)
            for name, value in response.headers.items()
            if name != "set-cookie"
        }
        return Reply(status, headers, body, keep)

    def _text(self, response: httpx.Response, deadline: float) -> str:
        too_large = _Unreadable(f"the body is past max_bytes={self.max_bytes}; ask for less")
        received = bytearray()
        # Raw, because httpx would inflate a whole chunk before its size could be checked.
        for chunk in response.iter_raw():
            received += chunk
            if len(received) > self.max_bytes:
                raise too_large
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("the body came too slowly")
        data, listed = bytes(received), response.headers.get_list("content-encoding", True)
        codings = [name.lower() for name in listed if data and name.lower() not in ("", "identity")]
        if len(codings) > 1 or not {"gzip", "x-gzip"}.issuperset(codings):
            named = ", ".join(codings)
            raise _Unreadable(f"the body is encoded as {named}, though only gzip was accepted")
        try:
            if codings:
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(self.max_bytes + 1)
            if len(data) > self.max_bytes:
                raise too_large
            return data.decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
        except (OSError, EOFError, zlib.error, UnicodeError, LookupError) as error:
            raise _Unreadable(f"the body cannot be decoded: {error}") from None

    def _refusal(self, response: httpx.Response, deadline: float) -> AgenticError:
        status, text = response.status_code, ""
        with suppress(_Unreadable, httpx.TransportError, strict_json.NotJson):
            text = self._text(response, deadline)
            # Written again, so that the server's escapes cannot disguise the secret.
            text = strict_json.dumps(strict_json.parse(text))
        what = f"got {status} {httpx.codes.get_reason_phrase(status)}".strip()
        what += f": {self._excerpt(text)}" if text else ""
        if self.has_effect and status >= 500:
            return OutcomeUnknown(self._say(what))
        wait = retry_after(response.headers)
        is_passing = status in _PASSING or (status in _PASSING_IF_TOLD and wait is not None)
        if status < 500 and not is_passing:
            return _REFUSALS.get(status, HttpError)(self._say(what), status)
        if wait is not None and wait > LONGEST_RETRY_AFTER:
            what += f"; it asks for a wait of {wait:.0f} s, so resume the run then"
            return HttpError(self._say(what), status, wait)
        return ServiceUnavailable(self._say(what), status, wait)

    def _failure(self, what: str, status: int | None = None) -> AgenticError:
        """For a request that the server may have carried out."""
        message = self._say(what)
        return OutcomeUnknown(message) if self.has_effect else HttpError(message, status)

    def _excerpt(self, text: str) -> str:
        return self.credential.redact(text)[:_EXCERPT]

    def _say(self, what: str) -> str:
        where = self._excerpt(urlsplit(self.url)._replace(query="").geturl())
        return printable(self.credential.redact(f"{self.method} {where} {what}"))
