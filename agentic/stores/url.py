"""A PostgreSQL URL, and the form of it that may be shown. This needs no psycopg."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from agentic.errors import StoreError

# SQLAlchemy's URLs name a driver, as in postgresql+psycopg://.
_SCHEME = r"postgres(?:ql)?(?:\+\w+)?"
_URL = re.compile(
    rf"{_SCHEME}://(?:(?P<user>[^:@/?]*)(?::[^@/?]*)?@)?"
    r"(?P<place>(?:(?:\[[^@/?\]]*\]|[^:@/?,\[]*)(?::\d{0,5})?(?:,|(?=[/?]|\Z)))*(?:/[^@?]*)?)"
    r"(?:\?(?P<query>[^@]*))?"
)
# Mistyped URLs and keyword strings too: as a file's name, they would show the password.
_MEANT = re.compile(rf"(?i)\s*{_SCHEME}(:/|\b.*:.*@)|(.*\s)?(password|dbname)\s*=", re.DOTALL)
_SECRET = re.compile(r"(?i)password|secret|_key")


class Url(NamedTuple):
    shown: str
    for_libpq: str
    lease: str | None

    def __repr__(self) -> str:
        return f"Url({self.shown!r})"


def is_meant_for_postgres(location: str) -> bool:
    return _MEANT.match(location) is not None


def malformed() -> StoreError:
    return StoreError(
        "the PostgreSQL URL is malformed (it is not shown, as it may hold a password); write "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with libpq's options, "
        "and percent-encode any @ / ? & % or space within a part"
    )


def parse_url(url: str) -> Url:
    """Stricter than libpq, which would take part of an unescaped password for the host."""
    match = _URL.fullmatch(url) if isinstance(url, str) and url.isprintable() else None
    if match is None:
        raise malformed()
    options = [option for option in (match["query"] or "").split("&") if option]
    leases = [option.removeprefix("lease=") for option in options if option.startswith("lease=")]
    public = [option for option in options if not _SECRET.search(unquote(option.split("=")[0]))]
    user = f"{match['user']}@" if match["user"] else ""
    address = url.partition("://")[2].partition("?")[0]
    return Url(
        _with(f"postgresql://{user}{match['place']}", public),
        _with(f"postgresql://{address}", [o for o in options if not o.startswith("lease=")]),
        leases[-1] if leases else None,
    )


def _with(base: str, options: list[str]) -> str:
    return f"{base}?{'&'.join(options)}" if options else base
