"""`/metrics` for Prometheus, and `/healthz`. Both read the store each time."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from agentic.journal.request import ACTIONS
from agentic.operations.presence import live_workers
from agentic.operations.standstill import queue_age
from agentic.reading.overview import totals
from agentic.stores import StoreProtocol
from agentic.web.arguments import Store

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

router = APIRouter()


class _Totals(Collector):
    def __init__(self, store: StoreProtocol) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        found = totals(self._store)
        runs = GaugeMetricFamily("agentic_runs", "Stored runs.", labels=["plan", "status"])
        for row in found["runs"]:
            runs.add_metric([row["plan"], row["status"]], row["count"])
        yield runs
        by_kind = {row["kind"]: row for row in found["requests"]}
        for name, meaning, key in (
            ("agentic_open_requests", "Requests that wait for a person.", "count"),
            ("agentic_oldest_request_age_seconds", "The longest such wait.", "oldest_seconds"),
        ):
            family = GaugeMetricFamily(name, meaning, labels=["kind"])
            for kind in ACTIONS:
                family.add_metric([kind], by_kind.get(kind, {}).get(key, 0))
            yield family
        yield GaugeMetricFamily("agentic_holds", "Holds in force.", found["holds"])
        yield GaugeMetricFamily("agentic_workers", "Live workers.", len(live_workers(self._store)))
        meaning = "How long the longest due run has waited for a worker."
        yield GaugeMetricFamily("agentic_queue_age_seconds", meaning, queue_age(self._store))


@router.get("/metrics", response_class=Response)
def metrics(store: Store) -> Response:
    """In Prometheus' text format."""
    return Response(generate_latest(_Totals(store)), media_type=_CONTENT_TYPE)


@router.get("/healthz")
def healthz(store: Store) -> dict[str, Any]:
    """It fails only if the store cannot be read."""
    workers = [worker.to_dict() for worker in live_workers(store)]
    return {"status": "ok", "workers": workers, "queue_age_seconds": queue_age(store)}
