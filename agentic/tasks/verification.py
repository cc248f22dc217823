"""A check's verdict on an output."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agentic.tasks.failure import storable


@dataclass(frozen=True)
class VerificationResult:
    """A check's verdict on an output."""

    ok: bool
    """Whether the output is accepted."""
    reason: str = ""
    """Why. If the output is refused, the next attempt is told."""
    confidence: float | None = None
    """How sure the check is, from 0 to 1."""

    def __post_init__(self) -> None:
        if not isinstance(self.ok, bool):
            raise TypeError(f"ok must be True or False, not a {type(self.ok).__name__}")
        if self.confidence is not None and not 0 <= self.confidence <= 1:
            raise ValueError(f"confidence must be from 0 to 1, not {self.confidence}")

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The verdict as JSON values."""
        confidence = None if self.confidence is None else float(self.confidence)
        return {"ok": self.ok, "reason": storable(str(self.reason or "")), "confidence": confidence}
