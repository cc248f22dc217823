"""How a process's threads take turns with the connection that writes."""

import threading

from agentic.errors import StoreError
from agentic.stores.sqlite import connection as waits


class Queue:
    """Whoever is first in line keeps that place, so the last thread cannot slip back in."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._first_in_line = threading.Lock()
        self._served = threading.Lock()

    def enter(self) -> None:
        with self._first_in_line:
            if not self.try_enter(waits.PATIENCE_SECONDS):
                raise StoreError(
                    f"another writer in this process has kept a transaction on the store "
                    f"{self._name} open for a minute; do slow work outside transactions"
                )

    def try_enter(self, seconds: float) -> bool:
        return self._served.acquire(True, seconds)

    def leave(self) -> None:
        self._served.release()
