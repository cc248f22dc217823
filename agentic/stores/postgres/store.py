"""`PostgresStore`: opening it, its claims, and its indexes of runs, requests and cursors."""

import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from agentic.clock import Clock
from agentic.durations import Seconds, as_seconds
from agentic.errors import StoreError
from agentic.stores import checks
from agentic.stores.base import in_turn
from agentic.stores.chain import EMPTY
from agentic.stores.postgres.claims import COUNT_CLAIMED, Claims
from agentic.stores.postgres.file_chunks import PostgresFiles
from agentic.stores.postgres.format import key_of, keys_of, prepare
from agentic.stores.postgres.pool import Pool
from agentic.stores.protocol import Claim
from agentic.stores.record import RequestRow, RunRow
from agentic.stores.url import parse_url

LEASE_SECONDS = 30.0

# Two ranges, because `<>` would read every run that is rightly held.
_DUE = """
    SELECT due.* FROM unnest(%s::text[]) p, LATERAL (
        SELECT waking.* FROM generate_series(0, 2) rank, LATERAL (
            SELECT * FROM runs WHERE plan = p AND priority = rank AND wake_ms <= %s
            ORDER BY wake_ms, run_id LIMIT %s
        ) waking
        UNION ALL (SELECT * FROM runs WHERE plan = p AND held_under < %s LIMIT %s)
        UNION ALL (SELECT * FROM runs WHERE plan = p AND held_under > %s LIMIT %s)
    ) due"""


class PostgresStore(PostgresFiles):
    """A store on a PostgreSQL server, for any number of machines.

    Keeps its tables in the schema `agentic` of the URL's database.

    `lease` is the seconds for which a frozen or cut-off process keeps its runs; the URL may give
    it as `?lease=`. `connections` bounds the pool. The default clock follows the server's.
    """

    def __init__(
        self,
        url: str,
        clock: Clock | None = None,
        *,
        lease: Seconds | None = None,
        connections: int = 8,
        create: bool = True,
    ) -> None:
        parsed = parse_url(url)
        seconds = _checked_lease(parsed.lease if lease is None else lease)
        if type(connections) is not int or connections < 1:
            raise StoreError(f"connections must be 1 or more, not {connections!r}")
        pool = Pool(parsed, connections, seconds)
        super().__init__(pool, Claims(pool, seconds), clock)
        self.path = parsed.shown
        """The URL without its password, as commands are printed with it."""
        weakref.finalize(self, self._claims.stop).atexit = False
        try:
            prepare(pool, create)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"PostgresStore({self.path!r})"

    def _announce(self, run_id: str) -> None:
        # A driver's own turns wake nobody.
        if not self._open.is_claimed:
            self._open.wakes.add(key_of(run_id))

    def claim(self, run_id: str) -> Claim | None:
        checks.check_name(run_id, "the run id")
        return self._claims.take([run_id], waits=True)[0]

    def claim_many(self, run_ids: Sequence[str]) -> list[Claim | None]:
        for run_id in run_ids:
            checks.check_name(run_id, "the run id")
        return self._claims.take(run_ids, waits=False)

    def release_many(self, claims: Iterable[Claim]) -> None:
        self._claims.release(claims)

    def count_claimed(self, names: Sequence[str]) -> int:
        return int(self._rows(COUNT_CLAIMED, keys_of(names))[0][0])

    def claim_due(
        self,
        plans: Collection[str],
        holds: str,
        limit: int,
        but: Collection[str] = (),
        favoured: int | None = None,
    ) -> list[tuple[RunRow, Claim]]:
        """Claim up to `limit` of the `due_runs` that are free and unfinished, and not in `but`."""
        checks.check_whole(limit, "limit")
        now_ms = self.clock.now_ms()
        return self._claims.take_due(plans, holds, now_ms, limit, but, favoured) if limit else []

    def start_turns(self, claim: Claim) -> bool:
        """Promise to start over any transaction under the claim that raises `TransactionLost`.

        Those need then not lock first. Gives True if the trace was empty when it was claimed.
        """
        held = self._claims.checked(claim)
        held.takes_turns = True
        return held.head.last == EMPTY

    def watch(self, run_id: str | None, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """Call `wake`, on another thread, at news for the run, or for any. Some may be missed."""
        return self._claims.watch(run_id, wake)

    def put_run(self, row: RunRow) -> None:
        checks.check_run(row)
        with self.transaction(row.run_id):
            self._open.put_run(row)
            self._announce(row.run_id)

    def due_runs(
        self, plans: Collection[str], holds: str, limit: int, favoured: int | None = None
    ) -> list[RunRow]:
        now_ms, limit = self.clock.now_ms(), checks.checked_limit(limit)
        rows = self._rows(_DUE, list(plans), now_ms, limit, holds, limit, holds, limit)
        return in_turn((RunRow(*row) for row in rows), now_ms, limit, favoured)

    def get_summary(self, run_id: str, part: str) -> dict[str, Any] | None:
        sql = "SELECT body FROM summaries WHERE trace = %s AND part_key = %s"
        rows = self._rows(sql, key_of(run_id), key_of(part))
        return checks.decode_summary(run_id, rows[0][0]) if rows else None

    def put_summary(self, run_id: str, part: str, body: dict[str, Any]) -> None:
        text = checks.encode_summary(run_id, part, body)
        self._execute(
            run_id,
            "INSERT INTO summaries VALUES (?, ?, ?, ?)"
            " ON CONFLICT (trace, part_key) DO UPDATE SET body = excluded.body",
            *(key_of(run_id), key_of(part), part, text),
        )

    def put_request(self, row: RequestRow) -> None:
        with self.transaction(row.run_id):
            super().put_request(row)
            self._announce(row.run_id)


def _checked_lease(lease: Seconds | str | None) -> float:
    if lease is None:
        return LEASE_SECONDS
    with suppress(TypeError, ValueError):
        if 1 <= (seconds := float(as_seconds(lease))) <= 3600:
            return seconds
    raise StoreError("the lease must be from 1 to 3600 seconds, as in lease=30")
