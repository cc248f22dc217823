"""Credentials: read from the environment for each request, and kept out of all else."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from agentic.connectors.clients import LOGGERS
from agentic.errors import InputError, PlanError
from agentic.inputs.mask import Mask
from agentic.inputs.references import Secret

HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


@dataclass(frozen=True)
class Auth:
    """Names a secret, and says how to send it. It never holds the value."""

    secret: Secret
    header: str = "Authorization"
    prefix: str = ""
    user: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.secret, Secret):
            raise PlanError('a credential must be secret("NAME"), never the value itself')
        if not isinstance(self.header, str) or not HEADER_NAME.fullmatch(self.header):
            raise PlanError('header() takes a name first, as in header("X-Key", secret("KEY"))')


def bearer(token: Secret) -> Auth:
    """`Authorization: Bearer TOKEN`."""
    return Auth(token, prefix="Bearer ")


def header(name: str, value: Secret) -> Auth:
    """The secret as the whole value of a header, such as `X-API-Key`."""
    return Auth(value, header=name)


def basic(user: str, password: Secret) -> Auth:
    """HTTP Basic authentication."""
    if not isinstance(user, str) or ":" in user:
        raise PlanError("basic() takes a user name as text with no colon, then a secret")
    return Auth(password, prefix="Basic ", user=user)


class Credential:
    """The secret's value, for one request. `screen` masks the secrets among the parameters."""

    def __init__(self, auth: Auth | None, screen: Callable[[str], str] | None = None) -> None:
        self._screen = screen or str
        self.headers: dict[str, str] = {}
        self._mask = Mask()
        if auth is None:
            return
        name = auth.secret.name
        sent = value = os.environ.get(name, "").strip("\r\n")
        if not value.strip():
            raise InputError(f"a secret is not set; set the environment variable {name}")
        if auth.user is not None:
            sent = b64encode(os.fsencode(f"{auth.user}:{value}")).decode()
        if not HEADER_VALUE.fullmatch(sent := sent.strip()):
            raise InputError(f"the secret {name} must be one line of ASCII to go in a header")
        self.headers[auth.header] = auth.prefix + sent
        self._mask = Mask([(name, value), (name, sent)])

    def redact(self, text: str) -> str:
        return self._mask.redact_message(self._screen(text))

    def appears_in(self, text: str) -> bool:
        return self._mask.appears_in(text)

    def fingerprint(self, url: str, salt: str) -> str:
        """Tells credentials apart. It is slow to compute, so that it is no help in guessing one."""
        if self._screen(url) != url:
            return _stretch(json.dumps([self.headers, url]), salt)
        return _stretch(json.dumps(self.headers), salt) if self.headers else ""

    @contextmanager
    def hidden_from_logs(self) -> Iterator[None]:
        """The client logs status lines and reply headers, in which a server may echo it."""
        for name in LOGGERS:
            logging.getLogger(name).addFilter(_redact_record)
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)


_in_use: ContextVar[Credential | None] = ContextVar("credential", default=None)


def _redact_record(record: logging.LogRecord) -> bool:
    if credential := _in_use.get():
        message = record.getMessage()
        if (masked := credential.redact(message)) != message:
            record.msg, record.args = masked, ()
    return True


@lru_cache(maxsize=64)
def _stretch(text: str, salt: str) -> str:
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()
