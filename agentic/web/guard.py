"""The one door: every request passes these checks before any route sees it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from inspect import isawaitable
from urllib.parse import parse_qsl, unquote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentic.errors import AgenticError
from agentic.web.access import SignIn, Tokens, User
from agentic.web.rendering import OUTSIDE_STYLE_HASH, link, page, refusal

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MOST_BODY_BYTES = 4 * 1024 * 1024

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(:[0-9]{1,5})?")
# All that an `inbox_only` user may reach. Each of these routes reads requests through a `Desk`.
_INBOX = re.compile(r"/?|/(api/)?requests(/.*)?|/api/stream|/static/.*")
_READING = ("GET", "HEAD")
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' '{OUTSIDE_STYLE_HASH}'; "
        "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # Under no-referrer, a browser would send our own forms with `Origin: null`.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    def __init__(
        self, app: ASGIApp, sign_in: SignIn, sign_out: str | None, hosts: Iterable[str]
    ) -> None:
        self._app = app
        self._sign_in = sign_in
        self._sign_out = sign_out
        self._hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            request = Request({**scope, "path": _routed_path(scope)}, receive)
            if isinstance(self._sign_in, Tokens) and "token" in request.query_params:
                # In place: the server writes its access log from this very scope.
                scope["query_string"] = urlencode(_without_token(request)).encode()
            await self._admit(request, send)

    async def _admit(self, request: Request, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        handler, receive = self._app, request.receive
        try:
            self._check_host(request)
            if isinstance(self._sign_in, Tokens) and (
                response := await _signing_in(request, self._sign_in)
            ):
                handler = response
            else:
                request.scope["agentic.user"] = user = await self._user(request)
                request.scope["agentic.sign_out"] = self._way_out(request)
                if user.inbox_only:
                    _check_is_inbox(request, user)
                if request.method not in _READING:
                    _check_may_write(request, user)
                receive = _replaying(await _capped_body(request), receive)
        except HTTPException as error:
            handler = refusal(request, error)
        except ClientDisconnect:
            return
        await handler(request.scope, receive, send_guarded)

    def _way_out(self, request: Request) -> tuple[str, str] | None:
        """The method and the address that sign a person out."""
        if isinstance(self._sign_in, Tokens):
            return "post", link(request, "sign-out")
        return ("get", self._sign_out) if self._sign_out else None

    def _check_host(self, request: Request) -> None:
        found = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not found or found[1] not in self._hosts:
            raise HTTPException(
                400, "This server does not go by that name. Add it with --allow-host or hosts=."
            )

    async def _user(self, request: Request) -> User:
        # Without `receive`, so that a sign-in cannot use up the body.
        user = await run_in_threadpool(self._sign_in, Request(request.scope))
        if isawaitable(user):
            user = await user
        if user is None:
            how = "Sign in first."
            if isinstance(self._sign_in, Tokens):
                how = "Sign in with your token in a browser, or send it as a bearer."
            raise HTTPException(401, how, {"www-authenticate": "Bearer"})
        if not isinstance(user, User):
            raise AgenticError(f"sign_in must return a User or None, not a {type(user).__name__}")
        return user


async def _signing_in(request: Request, tokens: Tokens) -> Response | None:
    """The answer to a link, to signing in or out, or the form for a browser with no cookie.

    An empty `token=` asks for the form, and marks its post, whoever is signed in already.
    """
    if request.method == "POST" and request.scope["path"] == link(request, "sign-out"):
        _check_own_site(request)
        return tokens.sign_out(request)
    is_get, given = request.method == "GET", request.query_params.get("token")
    if is_get and given and (redirect := tokens.exchange(request, given)):
        return redirect
    is_browsing = is_get and "text/html" in request.headers.get("accept", "")
    if given != "" and not (is_browsing and tokens(request) is None):
        return None
    if not is_get:
        _check_own_site(request)
        fields = dict(parse_qsl((await _capped_body(request)).decode(errors="replace")))
        if redirect := tokens.exchange(request, fields.get("agentic-token", "").strip()):
            return redirect
    query = urlencode([*_without_token(request), ("token", "")])
    form = page(request, "sign_in.html", 401, is_wrong=not is_get, query=query)
    form.headers["www-authenticate"] = "Bearer"
    return form


def _without_token(request: Request) -> list[tuple[str, str]]:
    return [pair for pair in request.query_params.multi_items() if pair[0] != "token"]


def _check_is_inbox(request: Request, user: User) -> None:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    is_a_runs_stream = path == "/api/stream" and "run_id" in request.query_params
    if is_a_runs_stream or not _INBOX.fullmatch(path):
        raise HTTPException(403, f"You are signed in as {user.name}, who has the inbox only.")


def _check_may_write(request: Request, user: User) -> None:
    _check_own_site(request)
    if not user.can_decide:
        raise HTTPException(403, f"{user.name} may read, but not decide.")


def _check_own_site(request: Request) -> None:
    headers = request.headers
    own = [None, *(f"{scheme}://{headers['host'].lower()}" for scheme in ("http", "https"))]
    is_own_site = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    if not is_own_site or headers.get("origin") not in own:
        raise HTTPException(403, "This came from another site, so nothing was changed.")


async def _capped_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BODY_BYTES:
            raise HTTPException(413, f"A body may have at most {MOST_BODY_BYTES >> 20} MiB.")
    return bytes(body)


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _routed_path(scope: Scope) -> str:
    """Keeps an id's own slashes escaped, so that the run `a/events` is not the events of `a`."""
    raw = (scope.get("raw_path") or b"").decode(errors="replace").partition("?")[0]
    is_usable = unquote(raw) == scope["path"]
    segments = map(unquote, raw.split("/")) if is_usable else scope["path"].split("/")
    ids = (segment[1:] if segment in ("\0.", "\0..") else segment for segment in segments)
    return "/".join(id.replace("%", "%25").replace("/", "%2F") for id in ids)
