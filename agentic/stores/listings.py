"""The index that finds one person's requests, and the closed ones, among any number of others.

It gives candidates, which the portal then judges. The SQL here is for both databases.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from agentic.stores.record import RequestRow
from agentic.text import as_name

OPEN = "open"
FOR_ANYONE = "anyone"
# Open in a cancelled run, with people to remind.
OUTLIVING = "outliving"
CLOSED = "closed"
# Closed before there was this index. SQL cannot compare names as `as_name` does.
BY_SOMEONE = "someone"
LATEST_MS = 2**62

_LONGEST_KEY = 200
_COLUMNS = "r.id, r.run_id, r.is_open, r.created_ms, r.body, r.kind, r.expires_ms"
_CLOSED_LAST = "ORDER BY ms DESC, tie DESC, pos DESC"

Statement = tuple[str, list[object]]


class Listing(NamedTuple):
    key: str
    # When a closed request closed. From when an open one is listed, or 0.
    ms: int = 0


def key_for(role: str, name: str) -> str:
    return f"{role}:{as_name(name)}".replace("\0", " ")[:_LONGEST_KEY]


def plan_of(row: RequestRow) -> str:
    return str(row.body.get("plan", ""))


def listings_of(row: RequestRow) -> list[Listing]:
    body = row.body
    if not row.is_open:
        if not (closed := body.get("resolution")):
            return []
        ms = round(datetime.fromisoformat(closed["at"]).timestamp() * 1000)
        people = (closed, *closed.get("approvals", ()), *body.get("approvals", ()))
        keys = {CLOSED, *(key_for("by", person["by"]) for person in people if person["by"])}
        return [Listing(key, ms) for key in sorted(keys)]
    routing = body.get("routing", {})
    listed = [Listing(OPEN)]
    if body.get("run_cancelled") and routing.keys() & {"remind", "escalate_ms"}:
        listed.append(Listing(OUTLIVING))
    if "to" not in routing:
        return [*listed, Listing(FOR_ANYONE)]
    from_ms = 0 if body.get("escalated") else routing.get("escalate_ms", 0)
    times = {key_for("to", name): from_ms for name in routing.get("escalate_to", ())}
    times |= {key_for("to", name): 0 for name in routing["to"]}
    return [*listed, *map(Listing._make, times.items())]


def relisting(row: RequestRow) -> Iterable[Statement]:
    """To follow the writing of the row."""
    yield "DELETE FROM listings WHERE id = ?", [row.id]
    if not (listings := listings_of(row)):
        return
    # `tie` keeps the order of those that close in one millisecond.
    tie = f"SELECT tie + 1 FROM listings WHERE key = '{CLOSED}' AND ms = ? {_CLOSED_LAST} LIMIT 1"
    given = " UNION ALL ".join(
        ["SELECT CAST(? AS text) AS key, CAST(? AS bigint) AS ms"] * len(listings)
    )
    yield (
        f"INSERT INTO listings SELECT r.id, given.key, r.plan, given.ms, coalesce(({tie}), 0),"
        f" r.pos, r.expires_ms FROM requests r, ({given}) given WHERE r.id = ?",
        [-1 if row.is_open else listings[0].ms, *(v for each in listings for v in each), row.id],
    )


def finding_open(
    keys: Collection[str], plan: str | None, after: str | None, limit: int, now_ms: int
) -> Statement:
    where = "(expires_ms IS NULL OR expires_ms > ?)"
    values: list[object] = [now_ms]
    if after is not None:
        where += " AND pos > (SELECT pos FROM requests WHERE id = ?)"
        values.append(after)
    # Escalations that no driver has stored yet are not in the order of the rest.
    ranges = [
        (f"ms = 0 AND tie = 0 AND {where} ORDER BY pos", values),
        (f"ms > 0 AND ms <= ? AND {where} ORDER BY pos + 0", [now_ms, *values]),
    ]
    return _merged(keys, plan, ranges, "ORDER BY pos", limit)


def finding_closed(
    keys: Collection[str], plan: str | None, after: str | None, limit: int, span: range
) -> Statement:
    where = "ms >= ? AND ms < ?"
    values: list[object] = [span.start, span.stop]
    if after is not None:
        last = f"SELECT ms, tie, pos FROM listings WHERE id = ? AND key = '{CLOSED}'"
        where += f" AND (ms, tie, pos) < ({last})"
        values.append(after)
    return _merged(keys, plan, [(f"{where} {_CLOSED_LAST}", values)], _CLOSED_LAST, limit)


def _merged(
    keys: Collection[str], plan: str | None, ranges: list[Statement], order: str, limit: int
) -> Statement:
    """Reads no more than `limit` of each key's ranges."""
    of_plan = [] if plan is None else [plan]
    start = f"SELECT id, ms, tie, pos FROM listings WHERE key = ?{' AND plan = ?' * len(of_plan)}"
    parts = [f"SELECT * FROM ({start} AND {sql} LIMIT ?) part" for _ in keys for sql, _ in ranges]
    values = [v for key in keys for _, own in ranges for v in (key, *of_plan, *own, limit)]
    found = (
        "SELECT id, min(ms) AS ms, min(tie) AS tie, min(pos) AS pos"
        f" FROM ({' UNION ALL '.join(parts)}) parts GROUP BY id {order} LIMIT ?"
    )
    joined = f"SELECT {_COLUMNS} FROM ({found}) found JOIN requests r ON r.id = found.id"
    return f"{joined} {order.replace('pos', 'found.pos')}", [*values, limit]
