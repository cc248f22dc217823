"""Does for an attempt what Django does for a request, since threads and processes are reused.

Django keeps a connection for each thread, and never replaces one that has dropped by itself.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

# The connections that attempts opened, and in which process. Any other may be a parent's.
_opened_in: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


class fresh_connections:
    """Around a sync attempt. Not a `contextmanager`, through which a frozen error cannot pass."""

    def __enter__(self) -> None:
        self._others = [each for each in _open_connections() if _opened_in.get(each) != os.getpid()]
        _close_old(self._others)

    def __exit__(self, *exception: object) -> None:
        _close_old(self._others)


async def close_dropped_connections() -> None:
    """After an async attempt has failed. Others share its queries' thread, so the rest stay."""
    if _is_in_use():
        on_its_thread = import_module("asgiref.sync").sync_to_async
        with suppress(Exception):
            await on_its_thread(lambda: _close_old(_open_connections()))()


def _is_in_use() -> bool:
    return "django.db" in sys.modules and import_module("django.conf").settings.configured


def _open_connections() -> list[Any]:
    if not _is_in_use():
        return []
    every = import_module("django.db").connections.all(True)
    return [each for each in every if each.connection is not None and not each.in_atomic_block]


def _close_old(others: Collection[Any]) -> None:
    for connection in _open_connections():
        with suppress(Exception):  # the attempt's own result matters more
            if connection not in others:
                _opened_in[connection] = os.getpid()
                connection.close_if_unusable_or_obsolete()
            elif connection.errors_occurred and not connection.is_usable():
                connection.close()
