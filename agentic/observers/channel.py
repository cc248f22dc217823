"""What every way of sending notices shares. No error or log has the URL."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from agentic.observers.notices import Notice

BAD_URL = (
    "the webhook's URL is not valid; it must start with https:// or http://, or be one of "
    "Apprise's, such as mailtos:// or discord://"
)
_is_posting = ContextVar("is_posting", default=False)


class Channel(Protocol):
    # With no other name, the cursor is named after this.
    address: str

    def deliver(self, notice: Notice, is_old: bool) -> bool:
        """False if it will never be taken. An outage raises `DeliveryError`.

        A failure that lasts until the notice `is_old` may be the notice's own doing.
        """

    def close(self) -> None: ...


def _is_someone_elses(record: logging.LogRecord) -> bool:
    return not _is_posting.get()


@contextmanager
def unlogged(loggers: Iterable[str]) -> Iterator[None]:
    """Drop what they log meanwhile in this context."""
    for name in loggers:
        logging.getLogger(name).addFilter(_is_someone_elses)
    token = _is_posting.set(True)
    try:
        yield
    finally:
        _is_posting.reset(token)
