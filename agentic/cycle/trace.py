"""What one cycle did, phase by phase."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NoReturn

from agentic.errors import AgenticError
from agentic.text import suggest


class CycleError(AgenticError, ValueError):
    """An argument to a cycle's class is not valid."""


class OODAPhase(StrEnum):
    """The four parts of a cycle."""

    OBSERVE = "OBSERVE"
    """Taking in the world."""
    ORIENT = "ORIENT"
    """Making sense of what was observed."""
    DECIDE = "DECIDE"
    """Choosing what to do."""
    ACT = "ACT"
    """Doing what was chosen."""

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        hint = suggest(str(value).upper(), cls.__members__)
        raise CycleError(f"there is no OODA phase {value!r}; {hint}")


def _now() -> datetime:
    return datetime.now(UTC)


def _in_utc(moment: datetime, name: str) -> datetime:
    if not isinstance(moment, datetime):
        raise CycleError(f"{name} must be a datetime, such as datetime.now(UTC), not {moment!r}")
    return moment.astimezone(UTC)


@dataclass
class PhaseResult:
    """What one phase of a cycle produced. `ooda_phase` may be given by name."""

    phase_name: str
    """The name by which `CycleTrace.get_phase_output` finds it."""
    ooda_phase: OODAPhase
    """The part of the cycle that it belongs to."""
    output: dict[str, Any] = field(default_factory=dict)
    """What the phase produced."""
    recorded_at: datetime = field(default_factory=_now)
    """When it was recorded, in UTC."""

    def __post_init__(self) -> None:
        self.ooda_phase = OODAPhase(self.ooda_phase)
        self.recorded_at = _in_utc(self.recorded_at, "recorded_at")
        if not isinstance(self.output, dict):
            raise CycleError(
                f"the output of phase {self.phase_name!r} must be a dict; "
                "wrap it, as in {'value': ...}"
            )


@dataclass
class CycleTrace:
    """What one cycle did, phase by phase."""

    cycle_id: str
    """The cycle's name."""
    phase_results: list[PhaseResult] = field(default_factory=list)
    """Its phases, oldest first."""
    achieved_goals: list[str] = field(default_factory=list)
    """The goals that it reached."""
    started_at: datetime = field(default_factory=_now)
    """When it began, in UTC."""
    finalized_at: datetime | None = None
    """When it ended, in UTC; None until then."""

    def __post_init__(self) -> None:
        if not isinstance(self.phase_results, list | tuple) or not all(
            isinstance(phase, PhaseResult) for phase in self.phase_results
        ):
            raise CycleError('phase_results must be a list, as [PhaseResult("sense", "OBSERVE")]')
        self.started_at = _in_utc(self.started_at, "started_at")
        if self.finalized_at is not None:
            self.finalized_at = _in_utc(self.finalized_at, "finalized_at")

    def get_phase_output(self, phase_name: str) -> dict[str, Any] | None:
        """The output of the first phase with that name."""
        return next((p.output for p in self.phase_results if p.phase_name == phase_name), None)
