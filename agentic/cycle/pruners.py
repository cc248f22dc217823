"""Pruners cut a trace down to the phases worth reasoning over."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol, runtime_checkable

from agentic.cycle.trace import CycleError, CycleTrace, PhaseResult

_ANOMALY_KEYS = ("anomaly", "anomalies", "anomaly_event")
_EXPECTATION_KEYS = ("expectations", "expectation_violations", "expectation_fired")


@runtime_checkable
class TracePruner(Protocol):
    """Cuts a trace down."""

    def prune(self, trace: CycleTrace) -> CycleTrace:
        """A trace with only the phases that matter."""


class SinceAnomalyPruner:
    """Keeps the last phase with an anomaly and all after it; with `first=True`, the first."""

    def __init__(self, anomaly_keys: Iterable[str] | None = None, *, first: bool = False) -> None:
        self.anomaly_keys = _keys(_ANOMALY_KEYS if anomaly_keys is None else anomaly_keys)
        """The keys of a phase's output that mark an anomaly."""
        self.first = first
        """Whether it cuts at the first anomaly, not the last."""

    def prune(self, trace: CycleTrace) -> CycleTrace:
        """A copy from the anomaly on. With no anomaly, it has no phases."""
        phases = _phases(trace)
        places = [n for n, phase in enumerate(phases) if _flags(phase, self.anomaly_keys)]
        return _keeping(trace, phases[places[0 if self.first else -1] :] if places else [])


class WhereExpectationFiredPruner:
    """Keeps the phases that flagged an expectation. `expectation_keys` adds to the usual keys."""

    def __init__(self, expectation_keys: Iterable[str] | None = None) -> None:
        self.expectation_keys = _EXPECTATION_KEYS + _keys(expectation_keys or ())
        """The keys of a phase's output that mark an expectation."""

    def prune(self, trace: CycleTrace) -> CycleTrace:
        """A copy with only the phases that flagged an expectation."""
        return _keeping(trace, [p for p in _phases(trace) if _flags(p, self.expectation_keys)])


def _phases(trace: CycleTrace) -> list[PhaseResult]:
    if not isinstance(trace, CycleTrace):
        raise CycleError(
            f"a pruner takes a CycleTrace, not a {type(trace).__name__}; "
            "for a run, pass Runs().cycle_trace(run_id)"
        )
    return trace.phase_results


def _keys(keys: Iterable[str]) -> tuple[str, ...]:
    if isinstance(keys, str):
        raise CycleError(f"give the keys as a list: [{keys!r}]")
    return tuple(keys)


def _flags(phase: PhaseResult, keys: tuple[str, ...]) -> bool:
    return any(phase.output.get(key) for key in keys)


def _keeping(trace: CycleTrace, phases: list[PhaseResult]) -> CycleTrace:
    copies = [replace(phase, output=dict(phase.output)) for phase in phases]
    return replace(trace, phase_results=copies, achieved_goals=list(trace.achieved_goals))
