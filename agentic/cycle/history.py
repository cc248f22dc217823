"""A rolling window of past cycles."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from agentic.cycle.trace import CycleError, CycleTrace


class CycleHistory:
    """The latest cycles' traces.

    When full, it drops its older half. Not for several threads: cycles follow one another.
    """

    def __init__(self, max_size: int = 100) -> None:
        if type(max_size) is not int or max_size < 1:
            raise CycleError(f"max_size must be a whole number, 1 or more, not {max_size!r}")
        self.max_size = max_size
        """The most traces that it keeps."""
        self._traces: list[CycleTrace] = []

    def __len__(self) -> int:
        return len(self._traces)

    def add(self, trace: CycleTrace) -> None:
        """Add the newest trace."""
        if not isinstance(trace, CycleTrace):
            raise CycleError(
                f"a history holds CycleTraces, not a {type(trace).__name__}; "
                "for a run, add Runs().cycle_trace(run_id)"
            )
        while len(self._traces) >= max(1, self.max_size):
            del self._traces[: max(1, self.max_size // 2)]
        self._traces.append(trace)

    def get_n_prev_cycle(self, n: int) -> CycleTrace | None:
        """0 is the latest, 1 the one before it."""
        return self._traces[-1 - n] if 0 <= n < len(self._traces) else None

    def get_latest(self) -> CycleTrace | None:
        """The newest trace, or None if there is none."""
        return self.get_n_prev_cycle(0)

    def get_phase_output_across_cycles(
        self, phase_name: str, n_cycles: int
    ) -> list[dict[str, Any]]:
        """Up to `n_cycles` outputs, newest first. Cycles without the phase are passed over."""
        outputs = (trace.get_phase_output(phase_name) for trace in reversed(self._traces))
        return list(islice((found for found in outputs if found is not None), max(0, n_cycles)))

    def search_cycles(self, predicate: Callable[[CycleTrace], bool]) -> list[CycleTrace]:
        """Oldest first."""
        return [trace for trace in self._traces if predicate(trace)]
