"""The few payload fields that the kernel gives a meaning to."""

from collections.abc import Mapping
from typing import Any

from agentic.stores.checks import RecordError, check_object
from agentic.stores.record import Slot, WriteMode

PROPOSALS = "_proposals"


def names(payload: Mapping[str, Any], field: str) -> list[str]:
    """The kinds that `depends_on` or `requires_beliefs` lists, once each."""
    listed = payload.get(field)
    if listed is None:
        return []
    if not isinstance(listed, list) or not all(isinstance(name, str) for name in listed):
        raise RecordError(f"{field} must be a list of kinds, such as ['charge']")
    return list(dict.fromkeys(listed))


def steps(plan: Mapping[str, Any]) -> list[dict[str, Any]]:
    listed = plan.get("steps")
    if listed is None:
        return []
    if not isinstance(listed, list):
        raise RecordError("a plan's steps must be a list, such as [{'type': 'refund'}]")
    return [step for step in listed if isinstance(step, dict)]


def check_kind(kind: str) -> None:
    if kind == PROPOSALS:
        raise RecordError(f"the kind {PROPOSALS!r} is where a view lists proposals; pick another")


def check_shape(slot: Slot, mode: WriteMode, payload: dict[str, Any]) -> None:
    """Refuse at the write what a gate would later misread, or silently pass."""
    check_object(payload, "a payload")
    if slot == "beliefs":
        names(payload, "depends_on")
    elif slot == "plans":
        for step in steps(payload):
            names(step, "requires_beliefs")
    elif slot == "constraints":
        if not isinstance(payload.get("blocks_field"), str | None):
            raise RecordError(
                "blocks_field must be the name of one field; write one constraint for each"
            )
    elif mode == "PROPOSE" or slot == "predictions":
        names(payload, "requires_beliefs")
