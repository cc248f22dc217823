"""Which role may write to which slot, and how."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal

from agentic.errors import AgenticError
from agentic.stores.record import Slot, WriteMode

Role = Literal[
    "kernel", "tool", "planner", "symbolic_validator", "evidence_validator", "sim_validator"
]
"""Who writes a record. The caller names its own."""


class WriteDenied(AgenticError, PermissionError):
    """The role may not write to that slot in that mode."""


def _may(mode: WriteMode, *slots: Slot) -> Mapping[Slot, frozenset[WriteMode]]:
    return MappingProxyType(dict.fromkeys(slots, frozenset([mode])))


PERMISSIONS: Mapping[Role, Mapping[Slot, frozenset[WriteMode]]] = MappingProxyType(
    {
        "tool": _may("COMMIT", "percepts"),
        "planner": _may("PROPOSE", "beliefs", "plans", "predictions", "actions"),
        "symbolic_validator": _may("COMMIT", "constraints"),
        "evidence_validator": _may("COMMIT", "evidence"),
        "sim_validator": _may("COMMIT", "evidence", "predictions"),
        "kernel": _may("COMMIT", "beliefs", "predictions", "actions"),
    }
)
"""For each role, the modes in which it may write to each slot."""


def check_permission(role: Role, slot: Slot, mode: WriteMode) -> None:
    if role not in PERMISSIONS:
        raise WriteDenied(f"unknown role {role!r}; use one of {', '.join(PERMISSIONS)}")
    if mode not in PERMISSIONS[role].get(slot, ()):
        allowed = ", ".join(
            f"{how} to {where}" for where, modes in PERMISSIONS[role].items() for how in modes
        )
        raise WriteDenied(f"role {role!r} may not {mode} to {slot!r}; it may only {allowed}")
