"""Who is calling: `User`, and the sign-in by `Tokens`."""

from __future__ import annotations

import hashlib
import hmac
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from agentic.errors import InputError
from agentic.intervention.decisions import check_signature
from agentic.intervention.routing import Person, checked_groups

_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
_MAKE_ONE = 'python -c "import secrets; print(secrets.token_urlsafe())"'


@dataclass(frozen=True)
class User:
    """Someone who has signed in to the web inbox.

    `name` is stored as `by` with all that they decide.

    An `inbox_only` user sees the requests that they may decide, and nothing else.
    """

    name: str
    """Who they are."""
    can_decide: bool = False
    """Whether they may act, and not only read."""
    groups: Collection[str] = ()
    """The groups that a request's `to` and `not_by` are matched against."""
    inbox_only: bool = False
    """Whether they see only the requests that they may decide."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise InputError('a User needs a name, as in User("finance", can_decide=True)')
        for name in ("can_decide", "inbox_only"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {value!r}")
        check_signature(self.name, None)
        object.__setattr__(self, "groups", checked_groups(self.groups))

    @property
    def person(self) -> Person:
        """Internal: their name and groups."""
        return Person(self.name, tuple(self.groups))


SignIn = Callable[[Request], User | Awaitable[User | None] | None]


class Tokens:
    """A sign-in that takes a token as a bearer, or once in a form or link, for a cookie."""

    def __init__(self, users: Mapping[str, User]) -> None:
        for token, user in users.items():
            if not _TOKEN.fullmatch(token):
                raise InputError(
                    f"the token of {user.name!r} must be 16 or more letters, digits, - or _; "
                    f"make one with: {_MAKE_ONE}"
                )
        self._by_token = [(_digest(token), user) for token, user in users.items()]
        self._by_cookie = [(_digest(_cookie(token)), user) for token, user in users.items()]

    def __call__(self, request: Request) -> User | None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _find(self._by_token, token.strip())
        return _find(self._by_cookie, request.cookies.get(_cookie_name(request), ""))

    def exchange(self, request: Request, token: str) -> Response | None:
        """For a good token: the cookie, and the same address without the token."""
        if _find(self._by_token, token) is None:
            return None
        rest = urlencode(
            [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
        )
        # One leading slash, since two would name another host.
        path = "/" + quote(request.scope["path"], safe="/%").lstrip("/")
        response = RedirectResponse(f"{path}?{rest}" if rest else path, 303)
        response.set_cookie(
            _cookie_name(request),
            _cookie(token),
            path=request.scope.get("root_path") or "/",
            secure=request.scope["scheme"] == "https",
            httponly=True,
            samesite="lax",
        )
        return response

    def sign_out(self, request: Request) -> Response:
        """Internal: drop the cookie, and go to the first page."""
        root = request.scope.get("root_path", "")
        response = RedirectResponse(f"{root}/", 303)
        response.delete_cookie(_cookie_name(request), path=root or "/")
        return response


def parse_tokens(text: str, source: str) -> dict[str, User]:
    """`NAME:ROLE:TOKEN` entries, apart by commas or lines. No error quotes one.

    A role may have groups after it, as in `inbox+finance+leads`.
    """
    users: dict[str, User] = {}
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    entries = filter(None, (entry.strip() for line in lines for entry in line.split(",")))
    for number, entry in enumerate(entries, 1):
        parts = [part.strip() for part in entry.rsplit(":", 2)]
        name, roles, token = parts if len(parts) == 3 else ("", "", "")
        role, *groups = (part.strip() for part in roles.split("+"))
        if not (name and role in ("read", "decide", "inbox") and all(groups)):
            raise InputError(
                f"entry {number} of {source} is not NAME:read:TOKEN or NAME:decide:TOKEN or "
                "NAME:inbox:TOKEN; any groups follow the role, as in NAME:inbox+finance:TOKEN"
            )
        if token in users:
            raise InputError(
                f"{users[token].name!r} and {name!r} share a token; give each their own"
            )
        users[token] = User(name, role != "read", groups, inbox_only=role == "inbox")
    if not users:
        raise InputError(f"{source} names no token; write entries as NAME:decide:TOKEN")
    return users


def read_tokens(path: str) -> dict[str, User]:
    try:
        if os.name == "posix" and Path(path).stat().st_mode & 0o077:
            raise InputError(f"other users have access to {path}; run chmod 600 on it")
        return parse_tokens(Path(path).read_text("utf-8-sig"), path)
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise InputError(f"cannot read the tokens in {path}: {cause}") from None


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _cookie(token: str) -> str:
    return _digest(f"cookie:{token}").hex()


def _cookie_name(request: Request) -> str:
    """Browsers share a host's cookies between its ports."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"agentic-{port}" if port.isdigit() else "agentic"


def _find(known: list[tuple[bytes, User]], given: str) -> User | None:
    digest = _digest(given)
    matches = [user for other, user in known if hmac.compare_digest(other, digest)]
    return matches[0] if matches else None
