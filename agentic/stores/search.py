"""Listing runs by label, prefix and time, on both databases.

No one index serves every search, so a bounded count first tells which has the fewest to read.
"""

from collections.abc import Callable
from typing import Any

from agentic.stores.listings import LATEST_MS, Statement
from agentic.stores.record import RunRow, RunSearch

# Past so many, a prefix is common enough to look for among the newest runs.
_FEW = 500
_HAS_LABEL = "FROM labels WHERE name = ? AND value = ?"
_HAS_PREFIX = "FROM runs WHERE run_id >= ? AND run_id < ?"

Query = Callable[[str, list[object]], list[Any]]


def search_runs(
    query: Query,
    status: str | None,
    plan: str | None,
    limit: int,
    before: RunRow | None,
    search: RunSearch,
) -> list[RunRow]:
    source, values, newest = _source(query, search)
    conditions = ["true"] if newest == "r" else ["r.run_id = l.run_id"]

    def require(sql: str, *given: object) -> None:
        conditions.append(sql)
        values.extend(given)

    # As expressions, so that the planner keeps to the index that was chosen.
    for column, value in (("status", status), ("plan", plan)):
        if value is not None:
            require(f"r.{column} || '' = ?", str(value))
    if search.prefix:
        require("substr(r.run_id, 1, ?) = ?", len(search.prefix), search.prefix)
    for label in search.labels:
        own = "created_ms = r.created_ms AND run_id = r.run_id"
        require(f"(SELECT 1 {_HAS_LABEL} AND {own}) = 1", *label)
    if (created := search.created) is not None:
        require(f"{newest}.created_ms >= ?", created.start)
        require(f"{newest}.created_ms < ?", created.stop)
    if before is not None:
        last = before.created_ms, before.run_id
        require(f"({newest}.created_ms, {newest}.run_id) < (?, ?)", *last)
    rows = query(
        f"SELECT r.* FROM {source} WHERE {' AND '.join(conditions)}"
        f" ORDER BY {newest}.created_ms DESC, {newest}.run_id DESC LIMIT ?",
        [*values, limit],
    )
    return [RunRow(*row) for row in rows]


def _source(query: Query, search: RunSearch) -> tuple[str, list[object], str]:
    """What to read the runs `r` from, its values, and the table that gives their order."""
    indexes: list[Statement] = [(_HAS_LABEL, [*label]) for label in search.labels]
    if search.prefix:
        # No id holds this last character, which is not printable.
        indexes.append((_HAS_PREFIX, [search.prefix, f"{search.prefix}\U0010ffff"]))
    counts = [0]
    if search.prefix or len(indexes) > 1:
        each = [f"(SELECT count(*) FROM (SELECT 1 {sql} LIMIT {_FEW}) few)" for sql, _ in indexes]
        found = query(f"SELECT {', '.join(each)}", [v for _, own in indexes for v in own])
        counts = list(found[0]) if found else counts
    sql, values = indexes[counts.index(min(counts))] if indexes else ("", [])
    if sql == _HAS_LABEL:
        return f"(SELECT * {sql}) l CROSS JOIN runs r", values, "l"
    if sql == _HAS_PREFIX and min(counts) < _FEW:
        return f"(SELECT * {sql} LIMIT {LATEST_MS}) r", values, "r"
    return "runs r", [], "r"
