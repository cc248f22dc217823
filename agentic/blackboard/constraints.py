"""Which constraints bind a trace."""

from agentic.stores import Record, StoreProtocol

_TRACES_CACHED = 256


class Constraints:
    """Reads them once per revision, so that a gate does not pay for those that were lifted."""

    def __init__(self, store: StoreProtocol) -> None:
        self._store = store
        self._cache: dict[tuple[str, str | None], list[Record]] = {}

    def in_force(self, trace_id: str | None) -> list[Record]:
        """The persistent ones, then the trace's own. The records are shared: do not edit them."""
        revision = self._store.constraints_revision()
        records = self._enabled(revision, None)
        if trace_id is not None and self._store.count(trace_id, "constraints"):
            records = records + self._enabled(revision, trace_id)
        now_ms = self._store.clock.now_ms()
        return [
            record
            for record in records
            if record.prov.ttl_ms is None or now_ms < record.prov.ts_ms + record.prov.ttl_ms
        ]

    def _enabled(self, revision: str, trace_id: str | None) -> list[Record]:
        records = self._cache.get((revision, trace_id))
        if records is None:
            # A trace's own persistent record counts only as the newest of all traces.
            scope = "persistent" if trace_id is None else "episode"
            records = [
                record
                for record in self._store.newest_by_kind(trace_id, "constraints")
                if record.scope == scope
                and record.status == "ACTIVE"
                and record.payload.get("enabled")
            ]
            if len(self._cache) >= _TRACES_CACHED:
                self._cache.clear()
            self._cache[revision, trace_id] = records
        return records
