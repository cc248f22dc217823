"""URLs below a base. The plan's author writes the template; whatever fills it stays data."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from agentic.errors import InputError, PlanError, Problem

_FIELD = re.compile(r"\{([A-Za-z_]\w*)(\*?)\}")
_RESERVED = ("query", "body", "ctx", "self")
_PORTS = {"http": 80, "https": 443}


def checked_base(url: str) -> str:
    try:
        scheme, host, _ = _origin(url)
    except (ValueError, AttributeError):
        scheme = host = ""
    # The URL is not quoted back: it may hold a password.
    if scheme not in _PORTS or not host or re.search(r"[?#{}\s]", url):
        raise PlanError('the base URL must look like "https://host/v1", with no query or fragment')
    if "@" in urlsplit(url).netloc:
        raise PlanError('the base URL holds a user name; use auth=basic("user", secret("NAME"))')
    return url


def is_loopback(url: str) -> bool:
    host = _origin(url)[1]
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_below(url: str, base: str) -> bool:
    parts, root = urlsplit(url), _segments(base.rstrip("/"))
    is_same_server = _origin(url) == _origin(base) and "@" not in parts.netloc
    return is_same_server and _segments(url)[: len(root)] == root and not _climbs(parts.path)


def _segments(url: str) -> list[str]:
    """Split before they are decoded, since %2F divides none."""
    return [unquote(segment) for segment in urlsplit(url).path.split("/")]


def _origin(url: str) -> tuple[str, str, int | None]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname or "", parts.port or _PORTS.get(parts.scheme)


def _climbs(path: str) -> bool:
    # Some servers decode %2F, take a backslash for a slash, or drop ";x" before they resolve "..".
    segments = re.split(r"[/\\]", unquote(path))
    return any(segment.partition(";")[0].strip() in (".", "..") for segment in segments)


class PathTemplate:
    """`users/{id}`. A field is one segment; `{name*}` may be several."""

    def __init__(self, text: str) -> None:
        fixed = _FIELD.sub("x", text) if isinstance(text, str) else "{"
        if re.search(r"[{}?#\s]|://", fixed) or _climbs(fixed):
            raise PlanError(
                f'{text!r} is no path below the base URL; write it like "users/{{id}}", '
                "and give the step id=... and query={...}"
            )
        self.text = text.lstrip("/")
        self._is_base = not text
        self.fields = list(dict.fromkeys(name for name, _ in _FIELD.findall(text)))
        for name in self.fields:
            if name in _RESERVED or keyword.iskeyword(name):
                raise PlanError(f"a path's field cannot be called {name!r}; rename it")

    def url(self, base: str, values: Mapping[str, Any], query: Mapping[str, Any] | None) -> str:
        def fill(field: re.Match[str]) -> str:
            text = str(values[field[1]])
            segments = text.split("/") if field[2] else [text]
            escaped = "/".join(quote(segment, safe="") for segment in segments)
            if not all(segments) or _climbs(escaped):
                problem = Problem(field[1], 'must have no part that is empty, "." or ".."')
                raise InputError(f"a value would lead away from {self.text!r}", [problem])
            return escaped

        url = base if self._is_base else f"{base.rstrip('/')}/{_FIELD.sub(fill, self.text)}"
        pairs = [
            (name, _query_text(name, item))
            for name, value in (query or {}).items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        return f"{url}?{urlencode(pairs, quote_via=quote)}" if pairs else url


def _query_text(name: str, value: Any) -> str:
    if isinstance(value, dict | list):
        problem = Problem(f"query.{name}", "must be text, a number, a boolean, or a list of them")
        raise InputError("the query is not valid", [problem])
    return str(value).lower() if isinstance(value, bool) else str(value)
