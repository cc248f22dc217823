"""Refuses a pooler that shares server sessions: settings, locks and LISTEN belong to a session.

No pooler tells its mode, so this looks at what it does, with reads alone.
"""

from collections.abc import Callable
from contextlib import closing
from secrets import choice

from agentic.errors import StoreError
from agentic.stores.postgres.connection import Connection, Interrupted

# A pooler that shares sessions cannot foresee which client asks next, however idle or busy it is.
# So each try halves the chance that both seem to keep their own.
_TRIES = 30
_WAIT_SECONDS = 10.0


def require_own_session(connection: Connection, dial: Callable[[], Connection]) -> None:
    own = _session_of(connection)
    # A pooler makes up the process id that it gives a client on connecting.
    if own == connection.raw.info.backend_pid:
        return
    with closing(dial()) as other:
        others = _session_of(other)
        pairs = [(connection, own), (other, others)]
        tries = (choice(pairs) for _ in range(_TRIES))
        if own == others or any(_session_of(client) != first for client, first in tries):
            raise StoreError(
                f"cannot use the store {connection.name}: it is behind a pooler in transaction or "
                "statement mode, which would share its locks and settings with other clients; "
                "connect to the server's own port, or in session mode (pool_mode=session)"
            )


def _session_of(connection: Connection) -> int:
    with connection.dropped_after(_WAIT_SECONDS) as is_late:
        try:
            return int(connection.run([("SELECT pg_backend_pid()", ())])[0][0])
        except Interrupted:
            if not is_late.is_set():
                raise
    raise Interrupted(
        f"cannot reach the store {connection.name}: it gave no answer in {_WAIT_SECONDS:g} s; "
        "if it is behind a pooler, use session mode and raise pool_size"
    )
