"""`SqliteStore`: its path, and its indexes of runs, requests and cursors."""

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from agentic.clock import Clock
from agentic.errors import StoreError
from agentic.stores import checks
from agentic.stores.base import in_turn
from agentic.stores.listings import Statement
from agentic.stores.record import RANKS, RunRow
from agentic.stores.sqlite.file_chunks import SqliteFiles
from agentic.stores.tables import names_as_json
from agentic.strict_json import dumps

_RUNS = "SELECT * FROM runs"
_WAKING = " UNION ALL ".join(
    f"SELECT * FROM ({_RUNS} WHERE plan = ?1 AND priority = {rank} AND wake_ms <= ?2"
    " ORDER BY wake_ms, run_id LIMIT ?3)"
    for rank in RANKS
)
# Two ranges, because `!=` would read every run that is rightly held.
_HELD = (
    " UNION ALL ".join(
        f"{_RUNS} INDEXED BY runs_held WHERE plan = ?1 AND held_under {side} ?2" for side in "<>"
    )
    + " LIMIT ?3"
)


def _any(column: str, among: str = "1") -> str:
    """One index serves a status, a plan or both. For the one that is not given, hop through it."""
    return f"""{column} IN (
        WITH RECURSIVE found (name) AS (
            SELECT min({column}) FROM runs WHERE {among}
            UNION ALL
            SELECT (SELECT min({column}) FROM runs WHERE {among} AND {column} > name)
            FROM found WHERE name IS NOT NULL
        ) SELECT name FROM found)"""


def resolve(path: str | os.PathLike[str]) -> Path | None:
    """The real, absolute path, so that links and `chdir` change nothing. None for ":memory:"."""
    text = os.fsdecode(path)
    if text == ":memory:":
        return None
    # One slash too, since `Path` turns `://` into `:/`. The rest may hold a password.
    if url := re.match(r"\s*([A-Za-z][\w+.:-]+):/", text):
        raise StoreError(
            f"a {url[1].partition(':')[0]}:// URL is not supported as a store; "
            "give the path of a SQLite file, such as .agentic/agentic.db, or a postgresql:// URL"
        )
    if not text or "\0" in text:
        raise StoreError("the store path is empty or holds a NUL; name a file, such as agentic.db")
    try:
        return Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111
    except OSError as error:
        raise StoreError(
            f"cannot find the store {text}: {error.strerror}; give an absolute path"
        ) from error


class SqliteStore(SqliteFiles):
    """A store in a SQLite file, for the processes of one machine.

    Every commit is on disk before it returns. `":memory:"` keeps nothing.
    """

    def __init__(
        self, path: str | os.PathLike[str] = "blackboard.db", clock: Clock | None = None
    ) -> None:
        super().__init__(resolve(path), clock)

    def __repr__(self) -> str:
        return f"SqliteStore({self.path!r})"

    def _remove(self, trace_id: str) -> None:
        super()._remove(trace_id)
        for table in ("runs", "summaries", "requests", "lines"):
            self._open.connection.run(f"DELETE FROM {table} WHERE run_id = ?", (trace_id,))

    def traces_with(
        self, trace_ids: Sequence[str], kinds: Collection[str], keys: Collection[str]
    ) -> list[str]:
        texts = [dumps(key) for key in keys]
        rows = self._rows(
            f"SELECT name FROM traces WHERE name {self._AMONG} AND EXISTS ("
            f" SELECT 1 FROM records WHERE trace = id AND (kind IN (NULL{', ?' * len(kinds)})"
            f"{' OR instr(payload, ?)' * len(texts)}))",
            (names_as_json(trace_ids), *kinds, *texts),
        )
        return [name for (name,) in rows]

    def put_run(self, row: RunRow) -> None:
        checks.check_run(row)
        with self.transaction(row.run_id):
            self._open.put_run(row)

    def _runs_with(self, status: str | None, plan: str | None) -> Statement:
        if status is None and plan is None:
            return super()._runs_with(status, plan)
        conditions = (
            _any("status") if status is None else "status = ?1",
            _any("plan", "status = ?1") if plan is None else "plan = ?",
        )
        given: list[object] = [value for value in (status, plan) if value is not None]
        return f"runs INDEXED BY runs_by_status WHERE {' AND '.join(conditions)}", given

    def due_runs(
        self, plans: Collection[str], holds: str, limit: int, favoured: int | None = None
    ) -> list[RunRow]:
        now_ms, limit = self.clock.now_ms(), checks.checked_limit(limit)
        rows = []
        with self._snapshot() as connection:
            for plan in plans:
                rows += connection.rows(_WAKING, (plan, now_ms, limit))
                rows += connection.rows(_HELD, (plan, holds, limit))
        return in_turn((RunRow(*row) for row in rows), now_ms, limit, favoured)

    def get_summary(self, run_id: str, part: str) -> dict[str, Any] | None:
        sql = "SELECT body FROM summaries WHERE run_id = ? AND part = ?"
        rows = self._rows(sql, (run_id, part))
        return checks.decode_summary(run_id, rows[0][0]) if rows else None

    def put_summary(self, run_id: str, part: str, body: dict[str, Any]) -> None:
        text = checks.encode_summary(run_id, part, body)
        self._execute(run_id, "REPLACE INTO summaries VALUES (?, ?, ?)", run_id, part, text)
