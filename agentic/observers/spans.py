"""Spans whose ids follow from the run, so that every process arrives at the same ones."""

from __future__ import annotations

import copy
import hashlib
import json
import logging
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator

from agentic.errors import PlanError
from agentic.journal.state import RunState

# What tells a span from the others of its run.
Key = tuple[object, ...]

_ROOT: Key = ("root",)
_NS_PER_MS = 1_000_000

logger = logging.getLogger("agentic")


def _number(run: RunState, key: Key, size: int) -> int:
    # With the time, since a run id comes again after a prune or in another store.
    text = json.dumps([run.plan, run.run_id, run.created_ms, *key])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:size])


def trace_id_of(run: RunState) -> int:
    return _number(run, (), 16)


class _Ids(IdGenerator):
    def __init__(self, run: RunState, key: Key) -> None:
        self._run = run
        self._key = key

    def generate_trace_id(self) -> int:
        return trace_id_of(self._run)

    def generate_span_id(self) -> int:
        return _number(self._run, self._key, 8)


class Spans:
    def __init__(self, provider: trace.TracerProvider | None) -> None:
        if not isinstance(provider, trace.TracerProvider | None):
            raise PlanError(
                "tracer_provider takes an opentelemetry.sdk.trace.TracerProvider, "
                f"not a {type(provider).__name__}"
            )
        self._provider = provider
        self._found: Tracer | None = None
        self._has_warned = False

    def _tracer(self) -> Tracer | None:
        """Looked for until there is one: the global provider may be set after the observer."""
        if self._found is None:
            tracer = trace.get_tracer("agentic", tracer_provider=self._provider)
            if isinstance(tracer, Tracer):
                self._found = tracer
            elif not (self._has_warned or isinstance(tracer, trace.NoOpTracer)):
                self._has_warned = True
                logger.warning(
                    "No spans are sent: pass OpenTelemetryObserver an "
                    "opentelemetry.sdk.trace.TracerProvider, or set one as the global provider"
                )
        return self._found

    def enter(self, run: RunState, key: Key) -> None:
        """Make the span, which is sent when it ends, the parent of those begun in this context."""
        if tracer := self._tracer():
            context.attach(trace.set_span_in_context(_stand_in(tracer, run, key)))

    def send_root(self, run: RunState) -> None:
        self.send(run, _ROOT, _root_name(run), (run.created_ms, run.updated_ms), {})

    def send(
        self,
        run: RunState,
        key: Key,
        name: str,
        times_ms: tuple[int, int],
        attributes: dict[str, Any],
        error: str | None = None,
    ) -> None:
        if (shared := self._tracer()) is None:
            return
        # The API has no way to choose a span's id, and the provider's tracer is not ours to change.
        tracer = copy.copy(shared)
        tracer.id_generator = _Ids(run, key)
        parent, links = context.Context(), []
        if key != _ROOT:
            parent = trace.set_span_in_context(_stand_in(tracer, run, _ROOT), parent)
        elif (caller := trace.get_current_span().get_span_context()).is_valid:
            links.append(trace.Link(caller))
        attributes = {**_about(run), **attributes, "error.type": error}
        span = tracer.start_span(
            name,
            parent,
            attributes={name: value for name, value in attributes.items() if value is not None},
            links=links,
            start_time=times_ms[0] * _NS_PER_MS,
        )
        if error is not None:
            span.set_status(trace.StatusCode.ERROR, error)
        span.end(max(times_ms) * _NS_PER_MS)


def _root_name(run: RunState) -> str:
    return f"run {run.plan}"


def _about(run: RunState) -> dict[str, str]:
    return {"agentic.plan": run.plan or "", "agentic.run.id": run.run_id}


def _stand_in(tracer: Tracer, run: RunState, key: Key) -> trace.Span:
    """It is sampled if the root is, which each process asks its sampler anew."""
    trace_id = trace_id_of(run)
    verdict = tracer.sampler.should_sample(
        context.Context(), trace_id, _root_name(run), trace.SpanKind.INTERNAL, _about(run)
    )
    flags = trace.TraceFlags(int(verdict.decision.is_sampled()))  # type: ignore[no-untyped-call]
    span_id = _number(run, key, 8)
    return trace.NonRecordingSpan(
        trace.SpanContext(trace_id, span_id, False, flags, verdict.trace_state)
    )
